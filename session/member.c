/* The rules of an agent's life. */
#include "session/member.h"

#include <inttypes.h>

#include "common/memory.h"
#include "session/internal.h"
#include "session/turn.h"

enum {
    NAMES_LISTED_SIZE = 300,
};

struct member *member_find(const struct session *session, struct slice name)
{
    return table_find(&session->members, name);
}

void members_list_names(const struct session *session, struct buffer *out)
{
    size_t unlisted = 0;
    TABLE_EACH (struct member, member, &session->members) {
        if (out->size + member->name.size > NAMES_LISTED_SIZE)
            unlisted++;
        else
            buffer_format(out, "%s%s", out->size ? ", " : "", member->name.data);
    }
    if (unlisted)
        buffer_format(out, " and %zu more", unlisted);
}

struct member *member_require(const struct session *session, struct slice name, struct error *error)
{
    struct member *member = member_find(session, name);
    if (member && member != session->orchestrator)
        return member;
    BUFFER_AUTO struct buffer names = { 0 };
    members_list_names(session, &names);
    error_set(error, STATUS_NOT_FOUND, "no agent is named '%.*s'; the session has: %s",
              SLICE_ARGS(slice_head(name, NAME_SIZE_MAX)), buffer_text(&names));
    return NULL;
}

bool member_descends_from(const struct session *session, const struct member *member, const struct member *ancestor)
{
    /* A parent is older than its child, which also keeps a later holder of its name out of the line. */
    for (const struct member *parent;
         (parent = member_find(session, member->parent)) && parent->serial < member->serial; member = parent)
        if (parent == ancestor)
            return true;
    return false;
}

bool member_check_joinable(const struct session *session, struct slice name, size_t joining, struct error *error)
{
    if (!name_check(name, "name", error))
        return false;
    const struct member *holder = member_find(session, name);
    if (holder == session->orchestrator)
        return fail(error, STATUS_NAME_IN_USE, "Reserved name: " ORCHESTRATOR);
    if (holder && !member_never_ran(holder))
        return fail(error, STATUS_NAME_IN_USE, "Sandbox already registered: %.*s", SLICE_ARGS(name));
    if (!holder && session->members.count + joining > session->limits->agents)
        return fail(error, STATUS_LIMIT_REACHED, "Max sandboxes per session reached (%" PRIu64 ")",
                    session->limits->agents);
    return true;
}

static struct member *join(struct session *session, struct record *record)
{
    struct member *failed = member_find(session, record->name);
    if (failed)
        member_unregister(session, failed);
    record->id = session->last_member_serial + 1;
    session_commit(session, record);
    return member_find(session, record->name);
}

struct member *member_register(struct session *session, struct slice name, struct slice sandbox_id, struct error *error)
{
    if (!member_check_joinable(session, name, 0, error) || !name_check(sandbox_id, "sandboxId", error))
        return NULL;
    return join(session, &(struct record){ .type = RECORD_REGISTERED, .name = name, .key = sandbox_id });
}

struct member *member_spawn(struct session *session, const struct spawn *spawn)
{
    struct member *member =
        join(session, &(struct record){ .type = RECORD_SPAWNED,
                                        .name = spawn->name,
                                        .key = spawn->sandbox_id,
                                        .label = spawn->provider,
                                        .value = spawn->plan,
                                        .target = spawn->parent,
                                        .count = 1,
                                        .code = spawn->home,
                                        .limit = spawn->attempts_max,
                                        .deadline_ms = spawn->deadline_ms,
                                        .duration_ms = spawn->idle_ms,
                                        .detail = spawn->description,
                                        .flags = (spawn->may_spawn ? FLAG_MAY_SPAWN : 0) |
                                                 (spawn->has_secrets ? FLAG_HAS_SECRETS : 0) |
                                                 (spawn->has_workspace ? FLAG_HAS_WORKSPACE : 0) |
                                                 (spawn->has_no_command ? FLAG_HAS_NO_COMMAND : 0) });
    if (spawn->tally.flags)
        turn_enlist(session, member, spawn);
    return member;
}

/* Lets others go on without waiting for an agent that has stopped working. */
static void release_holdings(struct session *session, const struct member *member)
{
    context_release_claims(session, member->name);
    queues_release_leases(session, member->name);
}

void member_unregister(struct session *session, struct member *member)
{
    release_holdings(session, member);
    questions_abandon(session, member->name, "was unregistered");
    if (member->phase != PHASE_ENDED)
        mail_report_unread(session, member, "unregistered");
    mail_drop(session, member);
    /* The record outlives the member, so it cannot borrow from it. */
    ARENA_AUTO struct arena arena = { 0 };
    struct record record = { .type = RECORD_UNREGISTERED,
                             .name = slice_of(arena_text(&arena, member->name)),
                             .code = member->home };
    if (member_is_spawned(member))
        record.key = slice_of(arena_text(&arena, member->sandbox_id));
    session_commit(session, &record);
}

static bool may_restart(const struct session *session, const struct member *member, struct slice status)
{
    bool has_time = !member->deadline_ms || session->now_ms < member->deadline_ms;
    return slice_is(status, "failure") && member->attempt < member->attempts_max && !member->stop_reason.size &&
           has_time;
}

void member_complete(struct session *session, struct member *member, struct slice status, struct slice summary)
{
    member_conclude(session, member, status, SLICE("reported"), summary);
}

void member_conclude(struct session *session, struct member *member, struct slice status, struct slice reason,
                     struct slice summary)
{
    if (member->completion.time_ms)
        return;
    /* A driven agent has its turn to finish, and then its cost and its files to hand in. */
    bool settles =
        !may_restart(session, member, status) && !(member->flags & FLAG_HAS_WORKSPACE) && !member_is_driven(member);
    session_commit(session, &(struct record){ .type = RECORD_COMPLETED,
                                              .name = member->name,
                                              .label = status,
                                              .value = summary,
                                              .key = reason,
                                              .flags = settles ? FLAG_SETTLES : 0 });
    /* This is the only end that Shoal learns of for an agent it did not spawn. */
    if (!member_is_spawned(member))
        release_holdings(session, member);
}

bool member_awaits_settling(const struct session *session, const struct member *member)
{
    const struct completion *completion = &member->completion;
    return member->flags & FLAG_HAS_WORKSPACE && !member_is_driven(member) && completion->time_ms &&
           !completion->is_final && !may_restart(session, member, completion->status);
}

static void fail_merge(struct session *session, const struct member *member, struct slice failure)
{
    BUFFER_AUTO struct buffer summary = { 0 };
    buffer_append(&summary, failure);
    if (member->completion.summary.size)
        buffer_format(&summary, "; it had reported: %.*s", SLICE_ARGS(member->completion.summary));
    if (!slice_is(member->completion.reason, "merge_conflict"))
        session_commit(session, &(struct record){ .type = RECORD_COMPLETED,
                                                  .name = member->name,
                                                  .label = SLICE("failure"),
                                                  .value = buffer_slice(&summary),
                                                  .key = SLICE("merge_conflict"),
                                                  .flags = FLAG_SETTLES });
}

void member_settle(struct session *session, struct member *member, uint64_t attempt, struct slice merge_failure)
{
    if (!member_has_sandbox(member) || attempt != member->attempt)
        return;
    if (merge_failure.size)
        fail_merge(session, member, merge_failure);
    else if (member_awaits_settling(session, member))
        session_commit(session,
                       &(struct record){ .type = RECORD_SETTLED, .name = member->name, .flags = FLAG_SETTLES });
}

void member_started(struct session *session, struct member *member, uint64_t attempt)
{
    if (member->phase == PHASE_STARTING && attempt == member->attempt)
        session_commit(session, &(struct record){ .type = RECORD_STARTED, .name = member->name, .count = attempt });
}

void member_change(struct session *session, struct member *member, uint64_t attempt, bool is_asleep,
                   uint64_t deadline_ms)
{
    uint64_t flags =
        (member->flags & ~(uint64_t)FLAG_ASLEEP) | (is_asleep && attempt == member->attempt ? FLAG_ASLEEP : 0);
    if (member_has_sandbox(member))
        session_commit(session, &(struct record){ .type = RECORD_SANDBOX_CHANGED,
                                                  .name = member->name,
                                                  .flags = flags,
                                                  .deadline_ms = deadline_ms });
}

void member_ask_stop(struct session *session, struct member *member, struct slice reason)
{
    if (member_has_sandbox(member) && !member->stop_reason.size)
        session_commit(session, &(struct record){ .type = RECORD_STOP_ASKED, .name = member->name, .key = reason });
}

static struct slice status_of(const struct member *member, struct ending ending)
{
    if (member->completion.time_ms)
        return member->completion.status;
    if (slice_is(ending.reason, "cancelled"))
        return SLICE("cancelled");
    bool succeeded = slice_is(ending.reason, "exited") && ending.has_exit_code && ending.exit_code == 0;
    return succeeded ? SLICE("success") : SLICE("failure");
}

bool member_would_end(const struct session *session, const struct member *member, struct ending ending, bool *merges)
{
    struct slice status = status_of(member, ending);
    bool is_hopeless = slice_is(ending.reason, "spawn_failed") || slice_is(ending.reason, "timed_out");
    /* Being destroyed is the one good end that a sandbox without a command has. */
    *merges =
        slice_is(status, "success") || (member->flags & FLAG_HAS_NO_COMMAND && slice_is(member->stop_reason, "killed"));
    if (slice_is(ending.reason, "restored"))
        return member->stop_reason.size;
    return is_hopeless || slice_is(member->completion.reason, "merge_conflict") ||
           !may_restart(session, member, status);
}

void member_ended(struct session *session, struct member *member, uint64_t attempt, struct ending ending,
                  struct slice detail)
{
    if (!member_has_sandbox(member) || attempt != member->attempt)
        return;
    release_holdings(session, member);
    /* Whoever asked for its end comes before a restore, and before a shortage of memory that it had survived. */
    if (member->stop_reason.size && (slice_is(ending.reason, "restored") || slice_is(ending.reason, "out_of_memory"))) {
        ending.reason = slice_is(member->stop_reason, "cancelled") ? SLICE("cancelled") : SLICE("killed");
        detail = NO_SLICE;
    }
    bool is_restored = slice_is(ending.reason, "restored");
    struct slice status = status_of(member, ending);
    struct record record = { .name = member->name,
                             .key = ending.reason,
                             .code = ending.has_exit_code ? ending.exit_code + 1 : 0,
                             .signal = ending.signal };
    bool merges;
    if (!member_would_end(session, member, ending, &merges)) {
        record.type = RECORD_RESTARTED;
        record.count = attempt + 1;
        record.limit = member->attempts_max + is_restored;
        session_commit(session, &record);
        return;
    }
    if (!member->completion.time_ms) {
        struct record completed = record;
        completed.type = RECORD_COMPLETED;
        completed.label = status;
        completed.value = detail;
        completed.flags = FLAG_SETTLES;
        session_commit(session, &completed);
    }
    record.type = RECORD_ENDED;
    record.flags = member->completion.is_final ? 0 : FLAG_SETTLES;
    session_commit(session, &record);
    questions_abandon(session, member->name, "has ended");
    mail_report_unread(session, member, "ended");
}

void members_cancel(struct session *session)
{
    TABLE_EACH (struct member, member, &session->members) {
        member_ask_stop(session, member, SLICE("cancelled"));
        if (member->phase == PHASE_REGISTERED && !member->completion.time_ms)
            session_commit(session, &(struct record){ .type = RECORD_COMPLETED,
                                                      .name = member->name,
                                                      .label = SLICE("cancelled"),
                                                      .key = SLICE("cancelled"),
                                                      .flags = FLAG_SETTLES });
    }
}
