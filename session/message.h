/* A message, encoded once and shared by every mailbox that holds it. It never changes. */
#pragma once

#include "session/record.h"

enum {
    MESSAGE_ENDING_SIZE_MAX = 96,
};

struct message {
    uint32_t references; /* Mailboxes and snapshots. */
    uint32_t mailboxes, size_class, flags;
    uint64_t id, time_ms;
    struct slice from, to, type, payload; /* `to` is absent in a broadcast. */
    struct slice json;                    /* The protocol 1 object, still without its closing brace. */
    char bytes[];
};

/* With one reference. `scratch` is overwritten. */
struct message *message_new(const struct record *record, struct buffer *scratch);
struct message *message_ref(struct message *message);
void message_unref(struct message *message);
/* Adds the message as a JSON element; with `deliveries`, in the form of protocol 2. */
void message_emit(const struct message *message, uint64_t deliveries, struct buffer *out);
/* Writes only what follows `json` in that element, and returns the end. */
char *message_put_ending(const struct message *message, uint64_t deliveries, char *at);
const char *message_priority(uint64_t flags);
