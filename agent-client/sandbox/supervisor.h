/* What the parts of the supervisor share. */
#pragma once

#include "agent-client/sandbox/account.h"
#include "agent-client/sandbox/channel.h"
#include "common/conduit.h"

struct supervisor {
    struct arena arena;
    struct json launch;
    struct account account; /* The sandbox's own user. */
    pid_t command;          /* 0 if there is none. */
    uint64_t deadline_ms;   /* For the next step: asking the command to end, or else killing it. */
    enum stop_cause cause;
    bool is_asleep, awaits_files;
    int holder;            /* The connection that keeps every process stopped, or -1. */
    struct buffer workers; /* Of pid_t. */
};

/* One request of common/sandbox_service.h. */
struct service_call {
    struct supervisor *supervisor;
    struct arena arena;
    struct json request;
    struct conduit conduit;
    int listener;
    struct account account; /* Whom a worker acts as. */
    struct error error;
};

/* setup.c: everything that comes before the command. */
bool setup_take_descriptors(struct error *error);
bool setup_sandbox(struct supervisor *supervisor, struct error *error);

/* service.c */
void service_accept(struct supervisor *supervisor);
void service_release_hold(struct supervisor *supervisor);
/* For any child that waitpid has told of. */
void service_note_child(struct supervisor *supervisor, pid_t process, int wait_status);
/* Keeps the sandbox from counting as idle. */
void note_activity(void);

/* Each runs in a worker, a process of its own. files.c: */
bool serve_stat(struct service_call *call);
bool serve_read(struct service_call *call);
bool serve_write(struct service_call *call);
bool serve_pack(struct service_call *call);
bool serve_unpack(struct service_call *call);
bool serve_list(struct service_call *call);
bool serve_pack_some(struct service_call *call);
bool serve_remove(struct service_call *call);
/* exec.c. It answers the call itself once the command runs, and then lasts as long as that is of interest. */
bool serve_exec(struct service_call *call);
