/* envd, the daemon in an E2B sandbox. Its `url` and `token` are among the sandbox's facts. */
#pragma once

#include "providers/hosted/vendor.h"

enum {
    ENVD_PORT = 49983,
};

/* A reply of the Connect protocol, read as it arrives. */
struct envd_reader {
    struct buffer unread, output;
    uint64_t process; /* 0 until it has started. */
    int exit_code;
    bool has_ended;
};

/* Fails for a trailer with an error, or for what is no such reply. */
bool envd_read(struct envd_reader *reader, struct slice bytes, struct error *error);
void envd_reader_fini(struct envd_reader *reader);

bool envd_exec(struct remote *remote, struct remote_exec *exec);
bool envd_stream(struct remote *remote, struct words command, int socket);
bool envd_upload(struct remote *remote, const char *path, struct slice content);
