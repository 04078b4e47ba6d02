/* A YAML or JSON file that a person wrote, as a tree that remembers its lines. */
#pragma once

#include "common/options.h"

enum node_kind {
    NODE_SCALAR,
    NODE_SEQUENCE,
    NODE_MAPPING,
};

struct node {
    enum node_kind kind;
    size_t line;
    struct slice text; /* A scalar's; followed by a NUL. */
    bool is_plain;     /* Unquoted, so it may be a number, a boolean or null. */
    struct item *items;
    size_t count;
};

struct item {
    const struct node *key; /* NULL in a sequence. */
    const struct node *value;
};

struct document {
    const char *path;
    const struct node *root;
    struct arena *arena;
};

/* Aliases and merge keys are resolved, and a repeated key is an error. An empty file gives a null scalar. */
bool document_load(struct document *document, const char *path, struct arena *arena, struct error *error);
/* The same for a text. `name` stands for the path in errors. */
bool document_read(struct document *document, const char *name, struct slice text, struct arena *arena,
                   struct error *error);
/* Puts "PATH:LINE: " before the error, and returns false. */
bool document_blame(const struct document *document, const struct node *node, struct error *error);
#define document_fail(document, node, error, ...)                                                                      \
    (error_set(error, STATUS_INVALID_PARAMS, __VA_ARGS__), document_blame(document, node, error), false)

/* A new list of both, as when one layer of settings adds to another. */
struct words words_joined(struct words first, struct words second, struct arena *arena);

bool node_is_null(const struct node *node);
/* Adds the node as a JSON element. Numbers that JSON allows keep their spelling. */
void node_emit(const struct node *node, struct buffer *out);
/* Stores one entry of a mapping in its row. For an unknown key, the error lists the rows, and then `other_keys`. */
bool document_store(const struct document *document, const struct item *item, const struct option_row *rows,
                    const char *other_keys, void *target, struct error *error);
