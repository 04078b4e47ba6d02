/*
 * What a sandbox's monitor keeps in its directory, for the provider actor to read. A monitor may be older than the
 * broker, so this is a stored format.
 */
#pragma once

#include <stdint.h>

/* In the data directory. Sandboxes are shown the socket's own directory, and nothing else of it. */
#define BROKER_SOCKET_DIRECTORY "run"
#define BROKER_SOCKET BROKER_SOCKET_DIRECTORY "/broker.sock"

/* A FIFO for each attempt. The monitor reads it for as long as it lives, so it also shows whether it does. */
#define CONTROL_FILE "control.%u"
/* JSON, written once: reason, and exitCode, signal and detail where known. */
#define ENDING_FILE "ending.%u"
/* The output of all attempts: pieces, each after its header. */
#define OUTPUT_FILE "output"

enum control {
    CONTROL_KILL = 'k',
    CONTROL_CANCEL = 'c',
    CONTROL_SYNC = 's', /* Does nothing, but is read only after the output that came before it has been kept. */
};

enum stream {
    STREAM_OUTPUT = 1,
    STREAM_ERROR = 2,
    STREAM_OMITTED = 3, /* A uint64_t: how many bytes were left out here, past the limit. */
};

struct piece_header {
    uint32_t stream, size;
};

enum {
    PIECE_SIZE_MAX = 64 * 1024,

    /* What the monitor is started with. It closes the first once the command runs, or has failed to. */
    DESCRIPTOR_STARTED = 3,
    DESCRIPTOR_LAUNCH = 4, /* JSON for the supervisor: command, env, cwd, deadline and forwardPort. */
    DESCRIPTOR_FIRST_EXTRA = 5,
};
