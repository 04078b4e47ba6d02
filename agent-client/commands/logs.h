/* Reading a session's events or topics, a page at a time. */
#pragma once

#include "agent-client/commands/command.h"

struct log_reader {
    bool is_topics;
    const char *pattern;
    struct number cursor;
    bool has_ended; /* The session is closed, and everything has been read. */
    bool has_gap;
    struct buffer page; /* The caller frees it. */
};

/* Waits some seconds at most. `items` is an array, valid until the next read; what has expired is one "gap" in it. */
bool log_read(struct invocation *invocation, struct log_reader *reader, uint64_t until_ms, struct json *items);
