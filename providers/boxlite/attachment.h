/* The WebSocket on which a BoxLite execution takes its input and gives its output. */
#pragma once

#include "providers/hosted/vendor.h"

/* Zeroed is the start of the reply. Parsing is apart from I/O, so it can be fuzzed. */
struct attachment {
    struct buffer unread, unsent; /* From and to the service. */
    struct buffer message, output;
    enum {
        MESSAGE_NONE,
        MESSAGE_TEXT,
        MESSAGE_BINARY
    } kind;
    int exit_code;
    bool is_upgraded, has_ended;
};

#define ATTACHMENT_AUTO __attribute__((cleanup(attachment_fini)))

bool attachment_read(struct attachment *attachment, struct slice bytes, struct error *error);
void attachment_fini(struct attachment *attachment);

/* Both return once the command has ended. The second joins it to a socket, whose end is also enough. */
bool attachment_exec(struct remote *remote, const char *url, struct remote_exec *exec);
bool attachment_stream(struct remote *remote, const char *url, int socket);
