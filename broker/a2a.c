#include "broker/a2a.h"

#include <inttypes.h>

#include "broker/actors.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/log.h"
#include "session/a2a/forms.h"
#include "session/a2a/published.h"
#include "session/a2a/remote.h"
#include "session/harness/harness_actor.h"

enum {
    JOBS_AT_ONCE = 16, /* For one remote member. */
    /* Between looks at a task, or tries: the pause grows by half each time. */
    PAUSE_FIRST_MS = 20,
    PAUSE_WORKING_MAX_MS = 2000,
    PAUSE_FAILING_MAX_MS = 15000,
    PAUSE_UNREADY_MS = 100,
    UNREACHABLE_MAX_MS = 10 * 60 * 1000,
};

static void pause_thread(struct a2a_thread *thread, uint64_t now_ms, uint64_t pause_max_ms)
{
    thread->pause_ms = lesser(greater(thread->pause_ms * 3 / 2, PAUSE_FIRST_MS), pause_max_ms);
    thread->due_ms = now_ms + thread->pause_ms;
}

/* It leaves the object open. */
static void open_job(struct room *room, const struct a2a_remote *remote, const struct a2a_thread *thread,
                     struct buffer *params)
{
    BUFFER_AUTO struct buffer token = { 0 };
    keyring_open(&room->broker->keyring, remote->token, &token);
    emit_open(params, NULL, '{');
    emit_raw(params, "endpoint", remote->endpoint);
    emit_string_if(params, "token", buffer_slice(&token));
    emit_string_if(params, "taskId", thread->task_id);
    emit_string_if(params, "contextId", thread->context_id);
}

/* Nobody waits for the answer: the task is of no use here whether or not the remote agent stops. */
static void cancel_task(struct room *room, const struct a2a_remote *remote, const struct a2a_thread *thread)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct error ignored;
    if (!thread->task_id.size)
        return;
    open_job(room, remote, thread, &params);
    emit_close(&params, '}');
    actor_post(room->broker, &room->tenant, HARNESS_ACTOR, "a2a.cancelRemote", buffer_slice(&params), &ignored);
}

static void restart_clocks(struct a2a_thread *thread)
{
    thread->job_id = thread->due_ms = thread->pause_ms = thread->started_ms = 0;
}

static void drop(struct room *room, struct a2a_remote *remote, struct a2a_thread *thread, const char *why)
{
    cancel_task(room, remote, thread);
    a2a_thread_drop(room_session(room), remote, thread, why);
    restart_clocks(thread);
}

static void note_failure(struct room *room, struct a2a_remote *remote, struct a2a_thread *thread,
                         const struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    uint64_t now_ms = broker_now_ms(room->broker);
    bool may_pass = error->status == STATUS_UNAVAILABLE || error->status == STATUS_MAILBOX_FULL ||
                    error->status == STATUS_INTERRUPTED || error->status == STATUS_STORE_UNAVAILABLE;
    if (!remote->last_error.size)
        log_warning("remote member '%s' of session '%s': %s", remote->entry.key.data, room->id.data, error->text);
    slice_replace(&remote->last_error, slice_of(error->text));
    if (may_pass && now_ms < thread->reached_ms + UNREACHABLE_MAX_MS)
        pause_thread(thread, now_ms, PAUSE_FAILING_MAX_MS);
    else if (a2a_thread_message(room->session, remote, thread))
        drop(room, remote, thread, arena_format(&arena, "could not be asked: %s", error->text));
}

static void take_news(struct room *room, struct a2a_remote *remote, struct a2a_thread *thread, struct json result)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct error error;
    struct a2a_news news = { a2a_phase_of(scan_get(result, "state")), scan_string(scan_get(result, "taskId"), &arena),
                             scan_string(scan_get(result, "contextId"), &arena), scan_get(result, "payload").text };
    thread->reached_ms = broker_now_ms(room->broker);
    if (!a2a_thread_advance(room_session(room), remote, thread, &news, &error)) {
        note_failure(room, remote, thread, &error);
        return;
    }
    slice_free(&remote->last_error);
    if (thread->message_id)
        pause_thread(thread, thread->reached_ms, PAUSE_WORKING_MAX_MS);
    else
        restart_clocks(thread);
}

static bool may_change(const struct room *room)
{
    struct error ignored;
    return room_is_usable(room) && !room->broker->is_stopping && store_check_growable(&room->broker->store, &ignored);
}

/* News that cannot be stored now is fetched again. */
static void end_job(struct room *room, struct a2a_remote *remote, struct a2a_thread *thread, const struct job *job,
                    const struct error *error)
{
    thread->job_id = 0;
    room_touch(room);
    if (!may_change(room) || !a2a_remote_member(room->session, remote->entry.key))
        return;
    if (error)
        note_failure(room, remote, thread, error);
    else
        take_news(room, remote, thread, (struct json){ job->result, KIND_OBJECT });
}

static void on_done(struct broker *broker, const struct job *job, const struct error *error)
{
    struct room *room = room_find(broker, &job->tenant, job->session_id);
    if (!room || !room->session->a2a)
        return;
    TABLE_EACH (struct a2a_remote, remote, &room->session->a2a->remotes)
        TABLE_EACH (struct a2a_thread, thread, &remote->threads)
            if (thread->job_id == job->id)
                end_job(room, remote, thread, job, error);
}

/* The id is the same at every try, so a remote agent can tell a repeat. */
static void emit_message(struct room *room, const struct a2a_remote *remote, const struct message *message,
                         struct buffer *params)
{
    ARENA_AUTO struct arena arena = { 0 };
    uint64_t serial = a2a_remote_member(room->session, remote->entry.key)->serial;
    emit_open(params, "message", '{');
    emit_text(params, "messageId",
              arena_format(&arena, "shoal-%.16s-%" PRIu64 "-%" PRIu64, room->session->nonce.data, serial, message->id));
    emit_text(params, "role", "ROLE_USER");
    a2a_emit_parts(message->payload, params);
    emit_open(params, "metadata", '{');
    emit_string(params, "from", message->from);
    emit_string(params, "type", record_text(message->type));
    buffer_append_text(params, "}}");
}

static void post(struct room *room, struct a2a_remote *remote, struct a2a_thread *thread, const struct message *message)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct error error;
    open_job(room, remote, thread, &params);
    if (!thread->is_accepted)
        emit_message(room, remote, message, &params);
    emit_close(&params, '}');
    struct job *job =
        actor_post(room->broker, &room->tenant, HARNESS_ACTOR, "a2a.stepRemote", buffer_slice(&params), &error);
    if (!job) {
        note_failure(room, remote, thread, &error);
        return;
    }
    job->on_done = on_done;
    job->session_id = slice_copy(room->id);
    thread->job_id = job->id;
}

/* Before a message is let go, a job that sends it is waited for: the task that it makes has to be canceled. */
static void serve_thread(struct room *room, struct a2a_remote *remote, struct a2a_thread *thread, bool may_post)
{
    uint64_t now_ms = room->session->now_ms;
    const struct message *message = a2a_thread_message(room->session, remote, thread);
    if (!thread->started_ms)
        thread->started_ms = thread->reached_ms = now_ms;
    if (message && now_ms >= thread->started_ms + remote->timeout_ms) {
        ARENA_AUTO struct arena arena = { 0 };
        drop(room, remote, thread,
             arena_format(&arena, "did not answer in time%s%.*s", remote->last_error.size ? ": " : "",
                          SLICE_ARGS(remote->last_error)));
    } else if (!message && (!thread->job_id || thread->task_id.size)) {
        drop(room, remote, thread, NULL);
    } else if (message && !thread->job_id && may_post && thread->due_ms <= now_ms) {
        post(room, remote, thread, message);
    }
}

static uint64_t serve_remote(struct room *room, struct a2a_remote *remote)
{
    uint64_t due_ms = CLOCK_NEVER, now_ms = room->session->now_ms;
    size_t job_count = 0;
    a2a_remote_assign(room->session, remote);
    TABLE_EACH (struct a2a_thread, thread, &remote->threads)
        job_count += thread->job_id > 0;
    TABLE_EACH (struct a2a_thread, thread, &remote->threads) {
        bool had_job = thread->job_id;
        if (thread->message_id)
            serve_thread(room, remote, thread, job_count < JOBS_AT_ONCE);
        job_count += thread->job_id && !had_job;
        if (thread->message_id)
            due_ms = lesser(due_ms, thread->due_ms > now_ms ? thread->due_ms : thread->started_ms + remote->timeout_ms);
    }
    return due_ms;
}

static void retire(struct room *room, const struct a2a_remote *remote)
{
    TABLE_EACH (struct a2a_thread, thread, &remote->threads)
        cancel_task(room, remote, thread);
    a2a_remote_forget(room->session, remote);
}

uint64_t a2a_serve(struct room *room)
{
    struct session *session = room_session(room);
    if (!room->broker->is_serving || !may_change(room))
        return session->now_ms + PAUSE_UNREADY_MS;
    uint64_t due_ms = a2a_tasks_tend(session);
    TABLE_EACH (struct a2a_remote, remote, &session->a2a->remotes) {
        if (a2a_remote_member(session, remote->entry.key) && !session->closed_ms)
            due_ms = lesser(due_ms, serve_remote(room, remote));
        else
            retire(room, remote);
    }
    return due_ms;
}
