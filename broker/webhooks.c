#include "broker/webhooks.h"

#include <inttypes.h>

#include "broker/actors.h"
#include "broker/feed.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/log.h"
#include "session/webhook.h"

enum {
    RETRY_FIRST_MS = 250,
    RETRY_MAX_MS = 5 * 60 * 1000,
};

/* How one webhook is doing. Only its cursor is stored, so after a restart the last event may be posted again. */
struct posting {
    struct link link;
    uint64_t webhook_id, job_id;
    uint64_t seq;     /* Of the event on its way. */
    uint64_t scanned; /* Nothing up to here is still to be posted. */
    uint64_t failures, retry_ms;
    struct slice last_error;
};

static struct posting *posting_of(struct room *room, uint64_t webhook_id)
{
    LIST_EACH (struct posting, posting, &room->postings, link)
        if (posting->webhook_id == webhook_id)
            return posting;
    struct posting *posting = memory_zeroed(sizeof *posting);
    posting->webhook_id = webhook_id;
    list_append(&room->postings, &posting->link);
    return posting;
}

static void posting_free(struct posting *posting)
{
    list_remove(&posting->link);
    slice_free(&posting->last_error);
    free(posting);
}

static void note_failure(struct room *room, struct posting *posting, const struct error *error)
{
    if (!posting->failures && !room->broker->is_stopping)
        log_warning("webhook %" PRIu64 " of session '%s' will be retried: %s", posting->webhook_id, room->id.data,
                    error->text);
    uint64_t delay_ms = lesser((uint64_t)RETRY_FIRST_MS << lesser(posting->failures++, 20), RETRY_MAX_MS);
    posting->retry_ms = broker_now_ms(room->broker) + delay_ms;
    slice_replace(&posting->last_error, slice_of(error->text));
}

static void on_posted(struct broker *broker, const struct job *job, const struct error *error)
{
    struct room *room = room_find(broker, &job->tenant, job->session_id);
    struct posting *posting = room ? posting_of(room, job->subject) : NULL;
    if (!posting || posting->job_id != job->id)
        return;
    posting->job_id = 0;
    room_touch(room);
    const struct webhook *webhook = webhook_find(room->session, job->subject);
    if (error) {
        note_failure(room, posting, error);
    } else if (webhook) {
        posting->failures = 0;
        webhook_advance(room_session(room), webhook, posting->seq);
    }
}

static void post(struct room *room, const struct webhook *webhook, struct posting *posting, struct slice event)
{
    BUFFER_AUTO struct buffer params = { 0 }, secret = { 0 }, body = { 0 };
    ARENA_AUTO struct arena arena = { 0 };
    keyring_open(&room->broker->keyring, webhook->secret, &secret);
    buffer_append(&body, slice_head(event, event.size - 1));
    emit_string(&body, "sessionId", room->id);
    emit_close(&body, '}');
    emit_open(&params, NULL, '{');
    emit_string(&params, "url", webhook->url);
    emit_string(&params, "secret", buffer_slice(&secret));
    emit_text(&params, "id", arena_format(&arena, "msg_%.16s_%" PRIu64, room->session->nonce.data, posting->seq));
    emit_raw(&params, "body", buffer_slice(&body));
    emit_close(&params, '}');
    struct error error;
    struct job *job =
        actor_post(room->broker, &room->tenant, WEBHOOK_ACTOR, "webhook.post", buffer_slice(&params), &error);
    if (!job) {
        note_failure(room, posting, &error);
        return;
    }
    job->on_done = on_posted;
    job->session_id = slice_copy(room->id);
    job->subject = webhook->id;
    posting->job_id = job->id;
}

static void serve(struct room *room, const struct webhook *webhook, struct posting *posting)
{
    BUFFER_AUTO struct buffer event = { 0 };
    struct feed feed = feed_open(room, greater(webhook->cursor, posting->scanned), NO_SLICE, webhook->pattern);
    if (feed_next(&feed, &event)) {
        posting->seq = feed.cursor;
        post(room, webhook, posting, buffer_slice(&event));
        return;
    }
    posting->scanned = feed.cursor;
    /* Events that the pattern skips move the stored cursor too, now and then, or a restart would report a gap. */
    if (feed.cursor - webhook->cursor > room->session->limits->history_items / 16)
        webhook_advance(room_session(room), webhook, feed.cursor);
}

uint64_t webhooks_serve(struct room *room)
{
    uint64_t due_ms = CLOCK_NEVER, now_ms = broker_now_ms(room->broker);
    LIST_EACH (struct posting, posting, &room->postings, link)
        if (!webhook_find(room->session, posting->webhook_id))
            posting_free(posting);
    if (!room->broker->is_serving || !store_is_writable(&room->broker->store))
        return room->session->webhooks.count ? now_ms + RETRY_FIRST_MS : due_ms;
    TABLE_EACH (struct webhook, webhook, &room->session->webhooks) {
        struct posting *posting = posting_of(room, webhook->id);
        if (!posting->job_id && posting->retry_ms <= now_ms)
            serve(room, webhook, posting);
        if (posting->retry_ms > now_ms)
            due_ms = lesser(due_ms, posting->retry_ms);
    }
    return due_ms;
}

void webhooks_render_health(struct room *room, uint64_t id, struct buffer *out)
{
    const struct posting *posting = posting_of(room, id);
    emit_number(out, "failures", posting->failures);
    emit_string(out, "lastError", posting->failures ? posting->last_error : NO_SLICE);
}

void webhooks_forget(struct room *room)
{
    LIST_EACH (struct posting, posting, &room->postings, link)
        posting_free(posting);
}
