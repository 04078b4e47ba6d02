/* Named settings, read from a command line or a file into a struct, by a table. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "common/buffer.h"
#include "common/fields.h"

enum option_type {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* const char * */
    OPTION_LIST,     /* struct words; may be repeated */
    OPTION_COUNT,    /* struct number, as are the next two */
    OPTION_DURATION, /* in milliseconds */
    OPTION_SIZE,     /* in bytes */
};

struct words {
    const char **items; /* NULL after the last, unless there are none. */
    size_t count;
};

struct option_row {
    const char *name; /* Without dashes. NULL ends the table. */
    const char *placeholder;
    enum option_type type;
    size_t offset;
    const char *help;
    char letter;
};

void words_add(struct words *words, const char *word, struct arena *arena);
/* Adds each of its arguments. */
#define WORDS_ADD(words, arena, ...) words_add_all(words, (const char *const[]){ __VA_ARGS__, NULL }, arena)
void words_add_all(struct words *words, const char *const *others, struct arena *arena);
bool words_have(struct words words, const char *word);
/* In place, by bytes. */
void words_sort(struct words words);
/* The strings of a JSON array. */
struct words words_of(struct json array, struct arena *arena);
/* As a JSON array. */
void words_emit(struct words words, const char *key, struct buffer *out);

/* Whether `given` is the key `name`: imageCatalog may also be written image-catalog or image_catalog. */
bool is_spelled(const char *name, const char *given);
/* Ignores case, and takes '_' for '-'. NULL if there is no such row. */
const struct option_row *options_find(const struct option_row *rows, struct slice name);
/* `text` must outlive the target. */
bool option_store(const struct option_row *row, const char *text, void *target, struct arena *arena,
                  struct error *error);

struct command_line {
    struct words operands;
    struct words command; /* What follows "--". */
    bool wants_help;
};

/* Options may stand anywhere before "--", as `--name value` or `--name=value`. `tables` ends with NULL. */
bool options_parse(const struct option_row *const *tables, struct words arguments, void *target,
                   struct command_line *line, struct arena *arena, struct error *error);
void options_describe(const struct option_row *rows, FILE *out);

/* An environment variable; NULL if it is unset or empty. */
static inline const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
