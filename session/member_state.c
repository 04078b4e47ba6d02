/* How records change members, and the records that rebuild them. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "session/internal.h"

struct member *member_add(struct session *session, struct slice name, enum phase phase)
{
    struct member *member = memory_zeroed(sizeof *member);
    member->name = slice_copy(name);
    member->phase = phase;
    table_insert(&session->members, &member->entry, member->name);
    return member;
}

static void clear_completion(struct member *member)
{
    slice_free(&member->completion.status);
    slice_free(&member->completion.summary);
    slice_free(&member->completion.reason);
    member->completion = (struct completion){ 0 };
}

static void remove_member(struct session *session, struct member *member)
{
    session->live_sandboxes -= member_has_sandbox(member);
    table_remove(&session->members, &member->entry);
    mailbox_clear(session, member);
    clear_completion(member);
    struct slice *owned[] = { &member->name,        &member->sandbox_id, &member->provider,    &member->plan,
                              &member->description, &member->parent,     &member->stop_reason, &member->ending.reason };
    for (size_t index = 0; index < COUNT_OF(owned); index++)
        slice_free(owned[index]);
    slice_free(&member->turns.last_words);
    slice_free(&member->turns.collected);
    free(member);
}

static void set_phase(struct session *session, struct member *member, enum phase phase)
{
    session->live_sandboxes -= member_has_sandbox(member);
    member->phase = phase;
    session->live_sandboxes += member_has_sandbox(member);
}

static void apply_join(struct session *session, const struct record *record)
{
    struct member *member = member_add(session, record->name, PHASE_REGISTERED);
    member->serial = record->id;
    member->joined_ms = record->time_ms;
    member->sandbox_id = slice_copy(record->key);
    session->last_member_serial = greater(session->last_member_serial, record->id);
    if (record->type == RECORD_REGISTERED)
        return;
    member->provider = slice_copy(record->label);
    member->plan = slice_copy(record->value);
    member->parent = slice_copy(record->target);
    member->attempt = record->count;
    member->attempts_max = record->limit;
    member->deadline_ms = record->deadline_ms;
    member->flags = record->flags;
    member->idle_ms = record->duration_ms;
    member->home = record->code;
    member->description = slice_copy(record->detail);
    set_phase(session, member, PHASE_STARTING);
}

static void apply_completed(struct member *member, const struct record *record)
{
    clear_completion(member);
    member->completion = (struct completion){ .time_ms = record->time_ms,
                                              .status = slice_copy(record->label),
                                              .summary = slice_copy(record_text(record->value)),
                                              .reason = slice_copy(record->key),
                                              .is_final = record->flags & FLAG_SETTLES };
}

static void apply_ended(struct session *session, struct member *member, const struct record *record)
{
    slice_replace(&member->ending.reason, record->key);
    member->ending.has_exit_code = record->code;
    member->ending.exit_code = record->code ? record->code - 1 : 0;
    member->ending.signal = record->signal;
    member->ended_ms = record->time_ms;
    member->completion.is_final = true;
    /* The plan holds the agent's environment, which nothing needs any more. */
    slice_free(&member->plan);
    set_phase(session, member, PHASE_ENDED);
}

void member_apply(struct session *session, const struct record *record)
{
    struct member *member = member_find(session, record->name);
    bool is_join = record->type == RECORD_REGISTERED || record->type == RECORD_SPAWNED;
    if (member == session->orchestrator || !record->name.size || (!member && !is_join))
        return;
    switch (record->type) {
    case RECORD_STARTED:
        set_phase(session, member, PHASE_RUNNING);
        break;
    case RECORD_STOP_ASKED:
        slice_replace(&member->stop_reason, record->key);
        break;
    case RECORD_COMPLETED:
        apply_completed(member, record);
        break;
    case RECORD_ENDED:
        apply_ended(session, member, record);
        break;
    case RECORD_RESTARTED:
        clear_completion(member);
        member->attempt = record->count;
        member->attempts_max = record->limit ?: member->attempts_max;
        member->flags &= ~(uint64_t)FLAG_ASLEEP;
        set_phase(session, member, PHASE_STARTING);
        break;
    case RECORD_SETTLED:
        member->completion.is_final = true;
        break;
    case RECORD_SANDBOX_CHANGED:
        member->flags = record->flags;
        member->deadline_ms = record->deadline_ms;
        break;
    default:
        if (member)
            remove_member(session, member);
        if (is_join)
            apply_join(session, record);
    }
}

static void save_member(const struct member *member, struct snapshot *snapshot)
{
    const struct completion *completion = &member->completion;
    const struct ending *ending = &member->ending;
    struct slice name = member->name;
    snapshot_add(snapshot, (struct record){ .type = member_is_spawned(member) ? RECORD_SPAWNED : RECORD_REGISTERED,
                                            .time_ms = member->joined_ms,
                                            .name = name,
                                            .id = member->serial,
                                            .key = member->sandbox_id,
                                            .label = member->provider,
                                            .value = member->plan,
                                            .target = member->parent,
                                            .count = member->attempt,
                                            .limit = member->attempts_max,
                                            .code = member->home,
                                            .deadline_ms = member->deadline_ms,
                                            .duration_ms = member->idle_ms,
                                            .detail = member->description,
                                            .flags = member->flags });
    if (member->phase == PHASE_RUNNING)
        snapshot_add(snapshot, (struct record){ .type = RECORD_STARTED, .name = name });
    if (member->stop_reason.size)
        snapshot_add(snapshot, (struct record){ .type = RECORD_STOP_ASKED, .name = name, .key = member->stop_reason });
    if (completion->time_ms)
        snapshot_add(snapshot, (struct record){ .type = RECORD_COMPLETED,
                                                .time_ms = completion->time_ms,
                                                .name = name,
                                                .label = completion->status,
                                                .value = completion->summary,
                                                .key = completion->reason,
                                                .flags = completion->is_final ? FLAG_SETTLES : 0 });
    if (member->phase == PHASE_ENDED)
        snapshot_add(snapshot, (struct record){ .type = RECORD_ENDED,
                                                .time_ms = member->ended_ms,
                                                .name = name,
                                                .key = ending->reason,
                                                .code = ending->has_exit_code ? ending->exit_code + 1 : 0,
                                                .signal = ending->signal });
}

void members_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct member, member, &session->members)
        if (member != session->orchestrator)
            save_member(member, snapshot);
}

void members_clear(struct session *session)
{
    TABLE_EACH (struct member, member, &session->members)
        remove_member(session, member);
    table_fini(&session->members);
}
