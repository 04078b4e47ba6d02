/* The agents of a session and how each one ended. The orchestrator is a member too, so that it has a mailbox. */
#pragma once

#include "session/lane.h"
#include "session/session.h"
#include "session/turn_state.h"

enum phase {
    PHASE_ORCHESTRATOR,
    PHASE_REGISTERED, /* Runs somewhere that Shoal does not manage. */
    PHASE_STARTING,
    PHASE_RUNNING,
    PHASE_ENDED,
};

enum lane_kind {
    LANE_STEER,
    LANE_NORMAL,
    LANE_PARKED, /* Dead letters. They are never offered, and count against the mailbox's limits. */
    LANE_COUNT,
};

static inline enum lane_kind lane_kind_of(uint64_t flags)
{
    return flags & FLAG_PARKED ? LANE_PARKED : flags & FLAG_STEER ? LANE_STEER : LANE_NORMAL;
}

struct mailbox {
    struct lane lanes[LANE_COUNT];
    size_t count, bytes;
    uint64_t due_ms; /* No fetched message is due back before this; 0 if none is out. */
};

/* How a sandbox ended. */
struct ending {
    struct slice reason;
    bool has_exit_code;
    uint64_t exit_code, signal;
};

struct completion {
    uint64_t time_ms; /* 0 until there is one. */
    struct slice status, summary, reason;
    bool is_final; /* Not while a failed attempt may still be restarted, or its work has yet to be stored. */
};

struct member {
    struct table_entry entry;
    struct slice name, sandbox_id;
    uint64_t serial; /* Its token derives from this, so a later agent of the same name has another. */
    uint64_t joined_ms;
    enum phase phase;
    struct mailbox mailbox;
    struct completion completion;
    struct turn_state turns;

    /* Spawned agents only. */
    struct slice provider, plan, description, parent, stop_reason;
    uint64_t attempt, attempts_max, deadline_ms, idle_ms, flags, ended_ms;
    uint64_t home; /* The node that has its sandbox; 0 where there is only one. */
    struct ending ending;
    /* The host's own, and not stored: when it last worked, the job that watches it, and why it did not start. */
    uint64_t active_ms, watcher;
    bool is_unsupported;
};

struct spawn {
    struct slice name, sandbox_id, provider, parent;
    struct slice plan;        /* Opaque here: what the provider needs, sealed by the host. */
    struct slice description; /* The same for the part that may be shown, in clear. */
    uint64_t attempts_max, deadline_ms, idle_ms, home;
    /* For a driven agent. The prompt is JSON, and becomes its first message. */
    struct tally tally;
    struct slice prompt;
    bool may_spawn, has_secrets, has_workspace, has_no_command;
};

/* Finds the orchestrator too. */
struct member *member_find(const struct session *session, struct slice name);
/* An agent, or NULL with an error that lists the names there are. */
struct member *member_require(const struct session *session, struct slice name, struct error *error);
void members_list_names(const struct session *session, struct buffer *out);

static inline bool member_is_spawned(const struct member *member)
{
    return member->phase >= PHASE_STARTING;
}

static inline bool member_has_sandbox(const struct member *member)
{
    return member->phase == PHASE_STARTING || member->phase == PHASE_RUNNING;
}

static inline bool member_never_ran(const struct member *member)
{
    return member->phase == PHASE_ENDED && slice_is(member->ending.reason, "spawn_failed");
}

bool member_descends_from(const struct session *session, const struct member *member, const struct member *ancestor);

/* Whether `name` is free, with a seat for it after `joining` others. A name whose spawn failed is free again. */
bool member_check_joinable(const struct session *session, struct slice name, size_t joining, struct error *error);
struct member *member_register(struct session *session, struct slice name, struct slice sandbox_id,
                               struct error *error);
/* Call member_check_joinable first. */
struct member *member_spawn(struct session *session, const struct spawn *spawn);
/* Frees the member. It must have no sandbox. */
void member_unregister(struct session *session, struct member *member);

/* The rest are safe to repeat, and ignore news of an attempt that is over. */
void member_complete(struct session *session, struct member *member, struct slice status, struct slice summary);
/* The same, for a reason other than the agent's own report. */
void member_conclude(struct session *session, struct member *member, struct slice status, struct slice reason,
                     struct slice summary);
void member_started(struct session *session, struct member *member, uint64_t attempt);
void member_change(struct session *session, struct member *member, uint64_t attempt, bool is_asleep,
                   uint64_t deadline_ms);
/* Whether it has reported, and its result waits for nothing but its workspace. */
bool member_awaits_settling(const struct session *session, const struct member *member);
/* Makes that result final. A `merge_failure` that is not empty makes it a failure, whatever was or was not reported. */
void member_settle(struct session *session, struct member *member, uint64_t attempt, struct slice merge_failure);
/* What member_ended would make of an ending: whether no attempt follows, and whether the work is to be merged. */
bool member_would_end(const struct session *session, const struct member *member, struct ending ending, bool *merges);
/* `reason` is "killed", "cancelled" or "idle". */
void member_ask_stop(struct session *session, struct member *member, struct slice reason);
/* Restarts the agent if it failed and has attempts left, or ended as "restored". `detail` becomes the summary if it
 * reported none. */
void member_ended(struct session *session, struct member *member, uint64_t attempt, struct ending ending,
                  struct slice detail);
