/* What a session stores for A2A: its published agents and their tasks, and its remote members and their threads. */
#pragma once

#include "session/member.h"

/* The sandbox ids of the members that stand for a task's caller and for a remote agent. */
#define A2A_CALLER "a2a-caller"
#define A2A_REMOTE "a2a-remote"

enum a2a_phase {
    A2A_SUBMITTED,
    A2A_WORKING,
    A2A_INPUT_REQUIRED,
    A2A_AUTH_REQUIRED,
    /* These are final. */
    A2A_COMPLETED,
    A2A_FAILED,
    A2A_CANCELED,
    A2A_REJECTED,
    A2A_PHASE_COUNT,
};

struct publication {
    struct table_entry entry; /* Owns the agent's name. */
    struct slice nonce;       /* The callers' token derives from it. */
    struct slice card;        /* JSON: the members of the agent card that the publisher chose. */
    uint64_t timeout_ms;
};

/* One change to a task. A stream is a position in the list of these, so it can have no gap. */
struct a2a_step {
    struct table_entry entry; /* Owns the key of a caller's message; listed only if there is one. */
    struct a2a_task *task;
    enum a2a_phase phase;
    uint64_t seq, time_ms;
    struct slice message, artifact; /* JSON, or absent. */
};

struct a2a_task {
    struct table_entry entry; /* Owns the id, which is also the name of the member that stands for the caller. */
    struct link open;
    struct slice agent, context_id;
    uint64_t question_id; /* The caller's open question to the agent; 0 while it is the caller's turn. */
    uint64_t inquiry_id;  /* The agent's open question to the caller, or 0. */
    struct buffer steps;  /* Of struct a2a_step *; never empty. */
};

/* One sender's conversation with a remote member: one message at a time, in one context. */
struct a2a_thread {
    struct table_entry entry; /* Owns the sender's name. */
    struct slice context_id;
    struct slice task_id; /* The task of the message, once that is accepted; before, one that awaits input. */
    uint64_t message_id;  /* 0 when there is none. */
    bool is_accepted;

    /* The host's own, and not stored. */
    uint64_t job_id, due_ms, pause_ms, started_ms, reached_ms;
};

struct a2a_remote {
    struct table_entry entry; /* Owns the member's name. */
    struct slice endpoint;    /* JSON: url, binding and tenant. */
    struct slice token;       /* Sealed by the host. */
    uint64_t timeout_ms;
    struct table threads;
    struct slice last_error; /* The host's own. */
};

/* Made by the first record that needs it, so that other sessions pay nothing. */
struct a2a {
    struct table publications, remotes, messages;
    struct table tasks; /* The one changed longest ago first. */
    struct link open_tasks;
    size_t open_count, finished_bytes;
};

/* NULL when absent. */
struct publication *publication_find(const struct session *session, struct slice agent);
struct a2a_task *a2a_task_find(const struct session *session, struct slice id);
struct a2a_remote *a2a_remote_find(const struct session *session, struct slice name);
/* Makes it if there is none. */
struct a2a_thread *a2a_thread_get(struct a2a_remote *remote, struct slice sender);
void a2a_thread_free(struct a2a_remote *remote, struct a2a_thread *thread);

/* Such a member never reports a result, so nothing waits for one. */
static inline bool a2a_is_stand_in(const struct member *member)
{
    return slice_is(member->sandbox_id, A2A_CALLER) || slice_is(member->sandbox_id, A2A_REMOTE);
}

static inline size_t a2a_step_count(const struct a2a_task *task)
{
    return BUFFER_COUNT(&task->steps, struct a2a_step *);
}

static inline struct a2a_step *a2a_step_at(const struct a2a_task *task, size_t index)
{
    return BUFFER_ITEMS(&task->steps, struct a2a_step *)[index];
}

static inline struct a2a_step *a2a_last_step(const struct a2a_task *task)
{
    return a2a_step_at(task, a2a_step_count(task) - 1);
}

static inline bool a2a_is_final(enum a2a_phase phase)
{
    return phase >= A2A_COMPLETED;
}

/* Final, or waiting for the caller. */
static inline bool a2a_is_at_rest(enum a2a_phase phase)
{
    return phase >= A2A_INPUT_REQUIRED;
}
