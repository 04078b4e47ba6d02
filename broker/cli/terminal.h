/* The user's terminal, for commands that take it over. */
#pragma once

#include <termios.h>

#include "common/error.h"

struct terminal {
    struct termios before;
    bool is_changed;
    int signals; /* Reads SIGINT, SIGTERM, SIGHUP and SIGWINCH, which no longer end the program. */
    int wakers;  /* Readable when one of those has come, or watched input has: a client's `interrupt`. */
};

enum terminal_mode {
    TERMINAL_KEYS, /* Each key comes at once and is not echoed. Ctrl-C is still a signal, and lines still end. */
    TERMINAL_RAW,
};

struct terminal_size {
    unsigned columns, rows;
};

bool terminal_open(struct terminal *terminal, struct error *error);
/* Does nothing unless standard input is a terminal. */
void terminal_set_mode(struct terminal *terminal, enum terminal_mode mode);
void terminal_watch_input(const struct terminal *terminal, bool is_watched);
bool terminal_has_input(void);
void terminal_restore(struct terminal *terminal);
/* 80 by 24 where there is no terminal. */
struct terminal_size terminal_size(void);
