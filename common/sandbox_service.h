/*
 * What the provider actor asks of a sandbox's supervisor. The supervisor may be older than the broker, so this is a
 * stored format.
 *
 * The actor connects to SERVICE_FILE and sends descriptors: first a file of JSON, whose `do` is one of the words below,
 * and then a listening socket if the request has one. The rest is a conduit.
 *
 *   exec    command, env, cwd, user, timeoutMs, columns, rows; a socket, which then takes struct exec_ask
 *   stat    path, user       struct file_facts comes back
 *   read    path, user       the same, and then the content
 *   write   path, user, mode the content follows
 *   pack    path, user       a stream of files comes back
 *   unpack  path, user       a stream of files follows; its tally comes back, as JSON
 *   list    path, user       a stream of stamps comes back
 *   packSome, remove         path, user; one piece of names follows, each with its NUL
 *   go      lets the command start, where the launch has awaitsFiles
 *   expose  port; a socket, whose connections go to that port
 *   renew   deadline
 *   sleep, wake
 *   hold    stops every process until the connection is closed
 *
 * An empty path is the workspace. With asSupervisor, a worker stays the supervisor's own user.
 */
#pragma once

#include <stdint.h>

struct file_facts {
    uint64_t mode, size;
};

/* Followed by input. */
struct exec_ask {
    uint64_t offset; /* Output before this has been received, and is forgotten. */
    uint64_t wait_ms, input_offset;
    uint32_t columns, rows, signal;
    uint32_t ends_input, is_last; /* The last says that the ending is stored. */
    uint32_t unused;
};

/* Followed by pieces of output, from the offset that was asked for. */
struct exec_answer {
    uint64_t input_offset, duration_ms;
    uint32_t has_ended; /* Only once all output has been received. */
    uint32_t has_timed_out, wait_status, unused;
};
