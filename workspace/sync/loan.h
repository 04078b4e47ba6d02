/*
 * Borrowing the right to read. A sandbox's files belong to the broker's user, so a slip such as `chmod -R 644 .` need
 * not cost the work in them.
 */
#pragma once

#include <sys/stat.h>

#define LOAN_AUTO __attribute__((cleanup(loan_return)))
#define NO_LOAN ((struct loan){ -1 })

struct loan {
    int place;
    mode_t mode;
};

/* The bits that its owner lacks to read a file or a directory of this mode. */
mode_t loan_rights_missing(mode_t mode);
/* Adds those bits if it can, and never through a link. */
struct loan loan_take(int parent, const char *name);
/* Puts the mode back, since the sandbox may still be running. */
void loan_return(struct loan *loan);
