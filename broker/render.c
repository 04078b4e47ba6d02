#include "broker/render.h"

#include "broker/nodes/nodes.h"
#include "broker/peer.h"
#include "common/clock.h"
#include "common/emit.h"
#include "providers/plan.h"
#include "session/turn.h"

void render_reason(const struct member *member, struct buffer *out)
{
    emit_string(out, "reason", member->completion.reason);
    if (member->ending.has_exit_code)
        emit_number(out, "exitCode", member->ending.exit_code);
    emit_number_if(out, "signal", member->ending.signal);
}

struct json member_workspace(const struct member *member, struct arena *arena)
{
    struct slice text =
        slice_of(member->flags & FLAG_HAS_WORKSPACE ? arena_format(arena, "{%s}", member->description.data) : "{}");
    return scan_get((struct json){ text, KIND_OBJECT }, "workspace");
}

static void render_branch(const struct member *member, bool names_workspace, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (!(member->flags & FLAG_HAS_WORKSPACE))
        return;
    if (names_workspace)
        emit_raw(out, "workspace", scan_get(member_workspace(member, &arena), "name").text);
    emit_text(out, "branch", plan_branch_name(member->name, member->sandbox_id, &arena));
}

void render_completion(const struct member *member, const char *key, struct buffer *out)
{
    emit_open(out, key, '{');
    emit_string(out, "sandboxName", member->name);
    emit_string(out, "status", member->completion.status);
    emit_string(out, "summary", member->completion.summary);
    render_reason(member, out);
    render_branch(member, true, out);
    emit_time(out, "timestamp", member->completion.time_ms);
    emit_close(out, '}');
}

void render_mailbox(const struct room *room, const struct member *member, struct buffer *out)
{
    size_t parked = member->mailbox.lanes[LANE_PARKED].count;
    uint64_t oldest_ms = mail_oldest_unseen_ms(member);
    emit_number(out, "mail", member->mailbox.count - parked);
    emit_number(out, "parked", parked);
    if (oldest_ms)
        emit_number(out, "oldestUnseenMs", greater(room->session->now_ms, oldest_ms) - oldest_ms);
}

static const char *turn_state_of(const struct session *session, const struct member *member)
{
    const struct tally *tally = &member->turns.tally;
    if (member_awaits_person(session, member))
        return "waiting";
    return tally->flags & TURN_IDLE ? "idle" : tally->turns ? "working" : "starting";
}

static const char *state_of(const struct session *session, const struct member *member)
{
    if (member->phase == PHASE_ENDED)
        return "ended";
    if (member->flags & FLAG_ASLEEP)
        return "asleep";
    if (member->completion.is_final)
        return "completed";
    if (member_is_driven(member) && member->phase == PHASE_RUNNING)
        return turn_state_of(session, member);
    return member->phase == PHASE_STARTING ? "starting" : member->phase == PHASE_RUNNING ? "running" : "registered";
}

void render_agent(const struct room *room, const struct member *member, struct buffer *out)
{
    const struct seat *seat = table_find(&room->seats, member->name);
    emit_open(out, NULL, '{');
    emit_string(out, "name", member->name);
    emit_string(out, "sandboxId", member->sandbox_id);
    emit_text(out, "state", state_of(room->session, member));
    emit_boolean(out, "connected", seat && !list_is_empty(&seat->peers));
    emit_string_if(out, "provider", member->provider);
    emit_string_if(out, "parent", member->parent);
    emit_number_if(out, "attempt", member->attempt);
    render_branch(member, true, out);
    emit_time(out, "joinedAt", member->joined_ms);
    emit_number(out, "ageMs",
                greater(member->ended_ms ?: room->session->now_ms, member->joined_ms) - member->joined_ms);
    render_mailbox(room, member, out);
    if (member_is_driven(member)) {
        emit_open(out, "usage", '{');
        turns_emit(&member->turns.tally, out);
        emit_close(out, '}');
    }
    if (member->completion.is_final)
        render_completion(member, "completion", out);
    if (member->phase == PHASE_ENDED)
        emit_string(out, "endReason", member->ending.reason);
    emit_close(out, '}');
}

const char *sandbox_state(const struct member *member)
{
    if (member->phase == PHASE_ENDED)
        return member_never_ran(member) || slice_is(member->ending.reason, "lost") ? "error" : "terminated";
    return member->phase == PHASE_STARTING ? "creating" : member->flags & FLAG_ASLEEP ? "stopped" : "running";
}

void render_sandbox(const struct member *member, struct buffer *out)
{
    emit_string(out, "name", member->name);
    emit_string(out, "sandboxId", member->sandbox_id);
    emit_text(out, "state", sandbox_state(member));
    emit_string(out, "provider", member->provider);
    ARENA_AUTO struct arena arena = { 0 };
    if (member->home)
        emit_text(out, "node", node_id_text(member->home, &arena));
    emit_time(out, "createdAt", member->joined_ms);
    if (member->deadline_ms)
        emit_time(out, "expiresAt", member->deadline_ms);
    emit_number_if(out, "idleTimeoutMs", member->idle_ms);
    if (member->description.size)
        emit_raw(out, NULL, member->description);
    render_branch(member, false, out);
    if (member->phase != PHASE_ENDED)
        return;
    emit_time(out, "endedAt", member->ended_ms);
    render_reason(member, out);
    emit_string_if(out, "summary", member->completion.summary);
    if (member->turns.collected.size)
        emit_raw(out, "collected", member->turns.collected);
}

void render_session(const struct room *room, struct buffer *out)
{
    const struct session *session = room->session;
    emit_string(out, "sessionId", room->id);
    if (!room_is_usable(room)) {
        emit_text(out, "state", room->ledger.damage.size ? "damaged" : "unavailable");
        return;
    }
    emit_text(out, "state", session->closed_ms ? "closed" : "open");
    emit_time(out, "createdAt", session->created_ms);
    if (session->closed_ms)
        emit_time(out, "closedAt", session->closed_ms);
    emit_number(out, "agentCount", session->members.count - 1);
    emit_number(out, "sandboxCount", session->live_sandboxes);
    emit_number(out, "mailCount", session->mail_count);
    emit_number(out, "questionCount", session->questions.count - session->closed_question_count);
}
