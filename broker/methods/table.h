/* The method table: every operation, who may call it, and its parameters. Every door leads here. */
#pragma once

#include "common/fields.h"

struct call;

/* The parameters of all methods. Those that a method's row does not name stay zero. */
struct arguments {
    struct slice session_id, token, name, sandbox_id, to, type, key, status, summary, reason;
    struct slice queue, lease, pattern, until, url, secret, kind, after_id, merge_failure;
    struct number protocol, create, push, window, limit, wait, timeout, id, after, if_version, ttl, lease_ms;
    struct number attempts, attempt, exit_code, signal, offset, until_drained, dry_run, is_asleep, is_working,
        until_idle;
    struct json payload, priority, role, list, error;
};

enum {
    /* With the bits of enum credential: an agent that was granted spawn. */
    CALLER_SPAWNER = 1 << 7,
};

enum method_flag {
    METHOD_GLOBAL = 1 << 0,     /* Needs no session. */
    METHOD_WRITES = 1 << 1,     /* Refused while the store is down. */
    METHOD_NEEDS_OPEN = 1 << 2, /* Refused in a closed session. */
    METHOD_SHOWS_ALL = 1 << 3,  /* Its reply waits for the changes of every session. */
    METHOD_AUTHENTICATES = 1 << 4,
    METHOD_REGISTERS = 1 << 5,    /* Over HTTP, it creates an unknown session. */
    METHOD_POLLS = 1 << 6,        /* If its caller is unregistered meanwhile, it ends with no messages. */
    METHOD_GROWS = 1 << 7,        /* Refused while the store is full, too. */
    METHOD_STANDS_ALONE = 1 << 8, /* Without a session, it is about the standalone sandboxes. */
};

struct method {
    struct slice name;
    bool (*run)(struct call *call);
    unsigned callers, flags;
    const struct field *parameters;
};

/* NULL if there is none. */
const struct method *method_find(struct json name);
