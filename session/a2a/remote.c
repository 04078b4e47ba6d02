#include "session/a2a/remote.h"

#include <inttypes.h>

#include "common/emit.h"
#include "session/a2a/forms.h"
#include "session/internal.h"
#include "session/turn.h"

enum {
    /* How far into a lane another sender's message is looked for. */
    LOOK_AHEAD_MAX = 256,
};

struct member *a2a_remote_member(const struct session *session, struct slice name)
{
    struct member *member = member_find(session, name);
    return member && slice_is(member->sandbox_id, A2A_REMOTE) ? member : NULL;
}

bool a2a_remote_set(struct session *session, const struct a2a_remote *wanted, struct error *error)
{
    struct slice name = wanted->entry.key;
    if (!a2a_remote_member(session, name) && !member_register(session, name, SLICE(A2A_REMOTE), error))
        return false;
    session_commit(session, &(struct record){ .type = RECORD_A2A_REMOTE,
                                              .name = name,
                                              .value = wanted->endpoint,
                                              .detail = wanted->token,
                                              .duration_ms = wanted->timeout_ms });
    return true;
}

void a2a_remote_forget(struct session *session, const struct a2a_remote *remote)
{
    /* The record outlives the remote, so it cannot borrow from it. */
    ARENA_AUTO struct arena arena = { 0 };
    struct slice name = slice_of(arena_text(&arena, remote->entry.key));
    session_commit(session, &(struct record){ .type = RECORD_A2A_REMOTE, .name = name });
}

static void assign_lane(struct a2a_remote *remote, const struct lane *lane)
{
    size_t count = 0;
    for (struct slot *slot = lane_from(lane, 0); slot && count++ < LOOK_AHEAD_MAX; slot = lane_next(lane, slot)) {
        struct a2a_thread *thread = a2a_thread_get(remote, slot->message->from);
        thread->message_id = thread->message_id ?: slot->id;
    }
}

void a2a_remote_assign(struct session *session, struct a2a_remote *remote)
{
    const struct member *member = a2a_remote_member(session, remote->entry.key);
    for (int kind = 0; kind < LANE_PARKED; kind++)
        assign_lane(remote, &member->mailbox.lanes[kind]);
    TABLE_EACH (struct a2a_thread, thread, &remote->threads)
        if (!thread->message_id && !member_find(session, thread->entry.key))
            a2a_thread_free(remote, thread);
}

const struct message *a2a_thread_message(const struct session *session, const struct a2a_remote *remote,
                                         const struct a2a_thread *thread)
{
    struct member *member = a2a_remote_member(session, remote->entry.key);
    struct lane *lane;
    const struct slot *slot = member ? mailbox_find(member, thread->message_id, &lane) : NULL;
    if (!slot || lane == &member->mailbox.lanes[LANE_PARKED] || slot->message->flags & FLAG_SYSTEM)
        return NULL;
    const struct question *question = question_find(session, slot->id);
    bool is_wanted = !(slot->message->flags & FLAG_EXPECTS_REPLY) || (question && question_is_open(question));
    return is_wanted ? slot->message : NULL;
}

static void store_thread(struct session *session, const struct a2a_remote *remote, const struct a2a_thread *thread,
                         struct record record)
{
    record.type = RECORD_A2A_THREAD;
    record.name = remote->entry.key;
    record.target = thread->entry.key;
    session_commit(session, &record);
    /* This member's mail may have been all that kept the team from being idle. */
    team_notice_idleness(session);
}

static bool answer_question(struct session *session, const struct message *message, const struct a2a_news *news,
                            struct error *error)
{
    if (news->phase <= A2A_COMPLETED)
        return question_answer(session, message->id, message->to, news->payload, error);
    struct error why;
    error_set(&why, STATUS_FAILED, "gave %s: %.*s", a2a_phase_name(news->phase), SLICE_ARGS(news->payload));
    question_abandon(session, message->id, message->to, why.text);
    return true;
}

static bool answer_message(struct session *session, const struct a2a_remote *remote, const struct message *message,
                           const struct a2a_news *news, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *kind = news->phase <= A2A_COMPLETED ? "answer to" : "failure of";
    struct letter letter = { remote->entry.key, message->from,
                             slice_of(arena_format(&arena, "%s message %" PRIu64, kind, message->id)), news->payload };
    /* Any other refusal means that the sender has gone. */
    return mail_send(session, &letter, error) || error->status != STATUS_MAILBOX_FULL;
}

bool a2a_thread_advance(struct session *session, struct a2a_remote *remote, struct a2a_thread *thread,
                        const struct a2a_news *news, struct error *error)
{
    const struct message *message = a2a_thread_message(session, remote, thread);
    struct member *member = a2a_remote_member(session, remote->entry.key);
    uint64_t id = thread->message_id;
    if (!thread->is_accepted && news->task_id.size) {
        BUFFER_AUTO struct buffer ids = { 0 };
        varint_append(&ids, id);
        mail_mark_seen(session, member, buffer_slice(&ids));
        store_thread(session, remote, thread,
                     (struct record){ .id = id, .key = news->task_id, .label = news->context_id });
    }
    if (!message || !a2a_is_at_rest(news->phase))
        return true;
    if (message->flags & FLAG_EXPECTS_REPLY ? !answer_question(session, message, news, error)
                                            : !answer_message(session, remote, message, news, error))
        return false;
    mail_acknowledge_one(session, member, id);
    /* A task that awaits input is kept, and the sender's next message goes to it. */
    store_thread(
        session, remote, thread,
        (struct record){ .key = a2a_is_final(news->phase) ? NO_SLICE : news->task_id, .label = news->context_id });
    return true;
}

void a2a_thread_drop(struct session *session, struct a2a_remote *remote, struct a2a_thread *thread, const char *why)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct member *member = a2a_remote_member(session, remote->entry.key);
    if (why)
        mail_park(session, member, thread->message_id, why);
    else
        mail_acknowledge_one(session, member, thread->message_id);
    /* The remote agent may have failed for having forgotten the context, so a failure starts a new one. */
    struct slice context_id =
        why || !thread->context_id.size ? NO_SLICE : slice_of(arena_text(&arena, thread->context_id));
    store_thread(session, remote, thread, (struct record){ .label = context_id });
}
