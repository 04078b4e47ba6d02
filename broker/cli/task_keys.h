/* Reading the mappings of a task file by tables of their keys, so that any other key is refused with its line. */
#pragma once

#include "broker/cli/task_request.h"
#include "broker/document.h"

struct task_reader {
    struct task_request *request;
    struct document document;
    struct arena *arena;
    struct error *error;
    const char *key; /* The innermost, for errors. */
};

typedef bool value_reader(struct task_reader *reader, const struct node *node, void *place);

struct key {
    const char *name; /* NULL ends the table. */
    value_reader *read;
    size_t offset;
};

#define REFUSE(node, ...) document_fail(&reader->document, node, reader->error, __VA_ARGS__)
#define KEYS(...) ((const struct key[]){ __VA_ARGS__, { 0 } })

const struct key *key_find(const struct key *keys, const struct item *item);
bool key_check_kind(struct task_reader *reader, const struct node *node, enum node_kind kind);
/* A null value is as good as none. */
bool key_read_mapping(struct task_reader *reader, const struct node *node, const struct key *keys, void *target);
/* Into a const char *, a struct words, and for the last three a struct number. */
value_reader key_read_text, key_read_words, key_read_count, key_read_duration, key_read_switch;
