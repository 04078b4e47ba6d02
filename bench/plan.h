/* What the command line asks of one run. */
#pragma once

#include "common/options.h"

struct plan {
    const char *url, *token, *driver, *session, *prefix;
    struct number pairs, in_flight, payload_bytes, duration_ms, count;
    struct number idle, recipients, sessions, backlog, watched_process;
    struct words command;
};
