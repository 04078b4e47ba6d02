/* Reading a session's two logs, events and topics, by cursor; and webhooks, which are cursors that the broker keeps. */
#include <inttypes.h>
#include <strings.h>

#include "broker/feed.h"
#include "broker/methods/handlers.h"
#include "broker/webhooks.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "session/event.h"
#include "session/topic.h"
#include "session/webhook.h"

enum {
    READ_AT_ONCE = 1000,
    SUBSCRIPTIONS_MAX = 256,
    URL_SIZE_MAX = 2048,
};

static bool fail_gap(struct call *call, uint64_t after, uint64_t last_missing)
{
    buffer_format(&call->details, ",\"firstMissing\":%" PRIu64 ",\"lastMissing\":%" PRIu64, after + 1, last_missing);
    return fail(call->error, STATUS_GAP, "gap: %" PRIu64 " to %" PRIu64 " are no longer kept; resume after %" PRIu64,
                after + 1, last_missing, last_missing);
}

static bool check_cursor(struct call *call, const struct history *history, uint64_t after)
{
    if (call->args.pattern.data && !topic_check_pattern(call->args.pattern, call->error))
        return false;
    if (after > history->last_seq)
        return fail(call->error, STATUS_INVALID_PARAMS, "after is %" PRIu64 ", but the log ends at %" PRIu64, after,
                    history->last_seq);
    return after >= history->floor || fail_gap(call, after, history->floor);
}

bool call_read_log(struct call *call, const struct history *history, const char *key, record_filter *emit)
{
    uint64_t cursor = call->progress ?: number_or(call->args.after, history->floor), count = 0;
    if (!check_cursor(call, history, cursor))
        return false;
    struct history_reader reader = history_read(history, cursor);
    emit_open(call->result, key, '[');
    for (struct record record;
         count < number_or(call->args.limit, READ_AT_ONCE) && call_has_room(call) && history_next(&reader, &record);
         cursor = record.seq) {
        /* What lies before a hole is returned first; the next read then meets it. */
        if (record.seq != cursor + 1 && !count)
            return fail_gap(call, cursor, record.seq - 1);
        if (record.seq != cursor + 1)
            break;
        count += emit(call, &record);
    }
    emit_close(call->result, ']');
    emit_number(call->result, "cursor", call->progress = cursor);
    if (call->session->closed_ms && !call->session->live_sandboxes && cursor == history->last_seq)
        emit_boolean(call->result, "ended", true);
    else if (!count)
        call_wait(call, &call->room->waiting[CHANGE_EVENTS], call->args.wait.value);
    return true;
}

static bool emit_event(struct call *call, const struct record *event)
{
    bool is_wanted = event_is_visible(event, feed_viewer(call->peer)) &&
                     (!call->args.pattern.data || topic_matches(call->args.pattern, event_type(event)));
    if (is_wanted)
        event_emit(event, call->result);
    return is_wanted;
}

bool handle_events(struct call *call)
{
    return call_read_log(call, &call->session->events, "events", emit_event);
}

static bool emit_publication(struct call *call, const struct record *publication)
{
    if (!topic_matches(call->args.pattern, publication->target))
        return false;
    emit_open(call->result, NULL, '{');
    topic_emit(publication, call->result);
    emit_close(call->result, '}');
    return true;
}

bool handle_topic_read(struct call *call)
{
    return call_read_log(call, &call->session->topics, "messages", emit_publication);
}

bool handle_publish(struct call *call)
{
    struct letter letter = call_letter(call);
    uint64_t seq = topic_publish(call->session, &letter, call->error);
    call_ok(call);
    emit_number(call->result, "seq", seq);
    return seq;
}

bool handle_topic_subscribe(struct call *call)
{
    struct peer *peer = call->peer;
    if (!peer->door->is_socket || call->room != peer->room)
        return fail(call->error, STATUS_UNSUPPORTED, "subscribing needs a WebSocket in the session; use topic.read");
    size_t count = 0;
    LIST_EACH (struct follower, follower, &peer->followers, of_peer)
        count++;
    if (count >= SUBSCRIPTIONS_MAX)
        return fail(call->error, STATUS_LIMIT_REACHED, "a connection may have %d subscriptions", SUBSCRIPTIONS_MAX);
    uint64_t after = number_or(call->args.after, call->session->topics.last_seq);
    if (!check_cursor(call, &call->session->topics, after))
        return false;
    call_ok(call);
    emit_number(call->result, "subscription", feed_follow(peer, after, call->args.pattern, feed_serve_topics)->id);
    emit_number(call->result, "cursor", after);
    return true;
}

bool handle_topic_unsubscribe(struct call *call)
{
    LIST_EACH (struct follower, follower, &call->peer->followers, of_peer)
        if (follower->id == call->args.id.value)
            feed_unfollow(follower);
    return call_ok(call);
}

static bool is_web_url(const char *url, size_t size)
{
    size_t scheme = strncasecmp(url, "http://", 7) == 0 ? 7 : strncasecmp(url, "https://", 8) == 0 ? 8 : 0;
    for (size_t index = 0; index < size; index++)
        if ((unsigned char)url[index] <= ' ')
            return false;
    return scheme && size > scheme && size <= URL_SIZE_MAX;
}

bool handle_webhook_add(struct call *call)
{
    const struct arguments *args = &call->args;
    if (!is_web_url(arena_text(&call->arena, args->url), args->url.size) || args->secret.size > NAME_SIZE_MAX)
        return fail(call->error, STATUS_INVALID_PARAMS,
                    "url must be an http:// or https:// URL of at most %d bytes, and secret at most %d", URL_SIZE_MAX,
                    NAME_SIZE_MAX);
    uint64_t after = number_or(args->after, call->session->events.last_seq);
    if (!check_cursor(call, &call->session->events, after))
        return false;
    BUFFER_AUTO struct buffer secret = { 0 }, sealed = { 0 };
    char random[49];
    random_hex(random, sizeof random - 1);
    buffer_append(&secret, args->secret.size ? args->secret : SLICE("whsec_"));
    if (!args->secret.size)
        base64_encode(&secret, slice_of(random));
    keyring_seal(&call->broker->keyring, buffer_slice(&secret), &sealed);
    struct webhook wanted = {
        .url = args->url, .pattern = args->pattern, .secret = buffer_slice(&sealed), .cursor = after
    };
    const struct webhook *webhook = webhook_add(call->session, &wanted, call->error);
    if (!webhook)
        return false;
    emit_number(call->result, "id", webhook->id);
    emit_string(call->result, "secret", buffer_slice(&secret));
    return true;
}

bool handle_webhook_list(struct call *call)
{
    emit_open(call->result, "webhooks", '[');
    TABLE_EACH (struct webhook, webhook, &call->session->webhooks) {
        emit_open(call->result, NULL, '{');
        emit_number(call->result, "id", webhook->id);
        emit_string(call->result, "url", webhook->url);
        emit_string_if(call->result, "types", webhook->pattern);
        emit_number(call->result, "cursor", webhook->cursor);
        webhooks_render_health(call->room, webhook->id, call->result);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    return true;
}

bool handle_webhook_remove(struct call *call)
{
    if (!webhook_find(call->session, call->args.id.value))
        return fail(call->error, STATUS_NOT_FOUND, "there is no webhook %" PRIu64, call->args.id.value);
    webhook_remove(call->session, call->args.id.value);
    return call_ok(call);
}
