/* The public interface: arguments in, JSON out, and the descriptor for the host's own loop. */
#include "agent-client/shoal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "agent-client/lib/ask.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/utf8.h"

struct shoal {
    struct client client;
    int poller, timer;
    uint64_t subscribed_on; /* The connection on which pushes were last asked for. */
    struct buffer result;
    struct shoal_message message;
    struct arena message_arena;
};

/* Makes the descriptor readable exactly when shoal_receive has something to do. */
static void arm(struct shoal *shoal)
{
    const struct client *client = &shoal->client;
    if (shoal->poller < 0)
        return;
    struct epoll_event events = { .events = EPOLLIN | (client->wire.output.size ? EPOLLOUT : 0) };
    if (client->state && epoll_ctl(shoal->poller, EPOLL_CTL_MOD, client->wire.socket, &events) < 0)
        epoll_ctl(shoal->poller, EPOLL_CTL_ADD, client->wire.socket, &events);
    uint64_t due_ms = client->inbox.size ? 1 : greater(client->retry_ms, !client->state);
    struct itimerspec due = { .it_value = { (time_t)(due_ms / 1000), (long)(due_ms % 1000) * 1000000 } };
    timerfd_settime(shoal->timer, TFD_TIMER_ABSTIME, &due, NULL);
}

static enum shoal_result conclude(struct shoal *shoal, bool succeeded)
{
    arm(shoal);
    switch (succeeded ? STATUS_OK : shoal->client.error.status) {
    case STATUS_OK:
        return SHOAL_OK;
    case STATUS_TIMED_OUT:
        return shoal->client.state == CLIENT_READY ? SHOAL_TIMEOUT : SHOAL_UNREACHABLE;
    case STATUS_UNAVAILABLE:
    case STATUS_STORE_UNAVAILABLE:
        return SHOAL_UNREACHABLE;
    case STATUS_INVALID_PARAMS:
        return SHOAL_INVALID;
    case STATUS_NO_MEMORY:
        return SHOAL_NO_MEMORY;
    default:
        return SHOAL_REFUSED;
    }
}

static bool check_memory(struct shoal *shoal, bool has_failed)
{
    return !has_failed || fail(&shoal->client.error, STATUS_NO_MEMORY, "out of memory");
}

enum shoal_result shoal_open(struct shoal **client, const struct shoal_options *options)
{
    struct shoal *shoal = *client = memory_zeroed(sizeof *shoal);
    if (!shoal)
        return SHOAL_NO_MEMORY;
    *shoal = (struct shoal){ .client.wire = NO_WIRE, .poller = -1, .timer = -1 };
    struct shoal_options given = options ? *options : (struct shoal_options){ 0 };
    struct client_options chosen = { given.url, given.session, given.agent, given.token,
                                     given.patience_ms > 0 ? (uint64_t)given.patience_ms : 0 };
    ARENA_AUTO struct arena arena = { 0 };
    return conclude(shoal, client_options_complete(&chosen, &arena, &shoal->client.error) &&
                               client_init(&shoal->client, &chosen) && client_connect(&shoal->client));
}

void shoal_close(struct shoal *client)
{
    if (!client)
        return;
    client_fini(&client->client);
    descriptor_close(&client->poller);
    descriptor_close(&client->timer);
    buffer_fini(&client->result);
    arena_fini(&client->message_arena);
    free(client);
}

const char *shoal_error(const struct shoal *client)
{
    return client ? client->client.error.text : "out of memory";
}

const char *shoal_error_reason(const struct shoal *client)
{
    return status_reason(client ? client->client.error.status : STATUS_NO_MEMORY);
}

/* Checked here, since text that is not one JSON value could change the meaning of the request around it. */
static bool add_value(struct shoal *shoal, struct buffer *params, const char *key, const char *value, unsigned flags)
{
    struct json json = { 0 };
    if (flags & SHOAL_TEXT ? !utf8_is_valid(slice_of(value)) : value && scan_document(slice_of(value), &json))
        return fail(&shoal->client.error, STATUS_INVALID_PARAMS, "the %s is not valid %s", key,
                    flags & SHOAL_TEXT ? "UTF-8" : "JSON");
    if (flags & SHOAL_TEXT)
        emit_text(params, key, value);
    else
        emit_raw(params, key, json.text);
    if (flags & SHOAL_STEER)
        emit_text(params, "priority", "steer");
    return true;
}

/* Closes the object in `params` and calls a method that is safe to repeat. */
static bool call(struct shoal *shoal, const char *method, struct buffer *params, struct json *result)
{
    struct json unwanted;
    emit_close(params, '}');
    return check_memory(shoal, params->failed) &&
           client_call(&shoal->client, &(struct request){ method, buffer_slice(params), true }, result ?: &unwanted);
}

static bool give_result(struct shoal *shoal, struct json json, const char **out)
{
    buffer_reset(&shoal->result, 64 * 1024);
    buffer_append(&shoal->result, json.text);
    const char *text = buffer_text(&shoal->result);
    if (out)
        *out = text;
    return check_memory(shoal, shoal->result.failed);
}

static enum shoal_result post(struct shoal *shoal, const char *method, const char *to, const char *type,
                              const char *payload, unsigned flags, uint64_t *id)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json result;
    client_open_keyed(&shoal->client, NULL, &params);
    emit_string_if(&params, "to", slice_of(to));
    emit_text(&params, "type", type);
    bool sent = add_value(shoal, &params, "payload", payload, flags) && call(shoal, method, &params, &result);
    if (id)
        *id = sent ? scan_number(scan_get(result, "id")) : 0;
    return conclude(shoal, sent);
}

enum shoal_result shoal_send(struct shoal *client, const char *to, const char *type, const char *payload,
                             unsigned flags, uint64_t *id)
{
    return post(client, "message.send", to, type, payload, flags, id);
}

enum shoal_result shoal_broadcast(struct shoal *client, const char *type, const char *payload, unsigned flags,
                                  uint64_t *id)
{
    return post(client, "message.broadcast", NULL, type, payload, flags, id);
}

/* Pushes start only now, so that a program that only sends takes no mail from another under the same name. */
static void want_pushes(struct shoal *shoal)
{
    struct client *client = &shoal->client;
    client->wants_pushes = true;
    if (client->state == CLIENT_READY && shoal->subscribed_on != client->connection_count) {
        shoal->subscribed_on = client->connection_count;
        client_notify(client, "message.subscribe", NO_SLICE);
    }
}

static struct json inbox_item(const struct client *client, size_t offset)
{
    return (struct json){ slice_of(client->inbox.data + offset), KIND_OBJECT, false };
}

static const char *own_text(struct shoal *shoal, struct json string, bool *has_failed)
{
    const char *text = string.kind == KIND_STRING ? scan_string(string, &shoal->message_arena).data : NULL;
    if (text && !string.escaped)
        text = arena_text(&shoal->message_arena, (struct slice){ text, string.text.size - 2 });
    *has_failed |= string.kind == KIND_STRING && !text;
    return text;
}

static bool take_message(struct shoal *shoal)
{
    struct client *client = &shoal->client;
    struct json json = inbox_item(client, client->inbox_taken), payload = scan_get(json, "payload");
    bool has_failed = false;
    arena_fini(&shoal->message_arena);
    shoal->message = (struct shoal_message){
        .id = scan_number(scan_get(json, "id")),
        .from = own_text(shoal, scan_get(json, "from"), &has_failed),
        .to = own_text(shoal, scan_get(json, "to"), &has_failed),
        .type = own_text(shoal, scan_get(json, "type"), &has_failed),
        .payload = arena_text(&shoal->message_arena, payload.text),
        .text = own_text(shoal, payload, &has_failed),
        .timestamp = own_text(shoal, scan_get(json, "timestamp"), &has_failed),
        .deliveries = (unsigned)scan_number(scan_get(json, "deliveries")),
        .is_steer = scan_string_is(scan_get(json, "priority"), SLICE("steer")),
        .expects_reply = scan_is_true(scan_get(json, "expectsReply")),
    };
    if (!check_memory(shoal, has_failed || !shoal->message.payload))
        return false;
    client->inbox_taken += json.text.size + 1;
    if (2 * client->inbox_taken >= client->inbox.size) {
        buffer_drop_front(&client->inbox, client->inbox_taken);
        client->inbox_taken = 0;
    }
    char params[48];
    snprintf(params, sizeof params, "{\"ids\":[%" PRIu64 "]}", shoal->message.id);
    client_notify(client, "message.seen", slice_of(params));
    return true;
}

static uint64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? CLOCK_NEVER : clock_steady_ms() + (uint64_t)timeout_ms;
}

enum shoal_result shoal_receive(struct shoal *client, int timeout_ms, const struct shoal_message **message)
{
    struct client *inner = &client->client;
    uint64_t until_ms = deadline_after(timeout_ms);
    *message = NULL;
    for (bool has_time = true; !inner->inbox.size; has_time = clock_left_ms(until_ms)) {
        want_pushes(client);
        if (!has_time) {
            if (inner->state == CLIENT_READY)
                error_set(&inner->error, STATUS_TIMED_OUT, "no message came in time");
            arm(client);
            return SHOAL_TIMEOUT;
        }
        if (!client_step(inner, until_ms))
            return conclude(client, false);
    }
    bool taken = take_message(client);
    *message = taken ? &client->message : NULL;
    return conclude(client, taken);
}

/* A reconnection between receiving and acknowledging brings the message again, and the host need not see that. */
static void forget_repeat(struct client *client, uint64_t id)
{
    for (size_t offset = client->inbox_taken; offset < client->inbox.size;) {
        struct json json = inbox_item(client, offset);
        size_t size = json.text.size + 1;
        if (scan_number(scan_get(json, "deliveries")) < 2)
            return;
        if (scan_number(scan_get(json, "id")) != id) {
            offset += size;
            continue;
        }
        memmove(client->inbox.data + offset, client->inbox.data + offset + size, client->inbox.size - offset - size);
        client->inbox.size -= size;
        if (client->inbox.size == client->inbox_taken)
            client->inbox.size = client->inbox_taken = 0;
    }
}

enum shoal_result shoal_ack(struct shoal *client, uint64_t id)
{
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_format(&params, "{\"ids\":[%" PRIu64 "]", id);
    bool acknowledged = call(client, "message.ack", &params, NULL);
    if (acknowledged)
        forget_repeat(&client->client, id);
    return conclude(client, acknowledged);
}

int shoal_fd(struct shoal *client)
{
    if (client->poller < 0) {
        client->poller = epoll_create1(EPOLL_CLOEXEC);
        client->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        if (epoll_ctl(client->poller, EPOLL_CTL_ADD, client->timer, &(struct epoll_event){ .events = EPOLLIN }) < 0) {
            error_set_errno(&client->client.error, "cannot make a descriptor");
            descriptor_close(&client->poller);
            descriptor_close(&client->timer);
        }
    }
    want_pushes(client);
    arm(client);
    return client->poller;
}

static struct buffer keyed(const char *key)
{
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "key", key);
    return params;
}

enum shoal_result shoal_context_get(struct shoal *client, const char *key, const char **value)
{
    BUFFER_AUTO struct buffer params = keyed(key);
    struct json result;
    return conclude(client, call(client, "context.get", &params, &result) &&
                                give_result(client, scan_get(result, "value"), value));
}

enum shoal_result shoal_context_set(struct shoal *client, const char *key, const char *value)
{
    BUFFER_AUTO struct buffer params = keyed(key);
    return conclude(client,
                    add_value(client, &params, "value", value, 0) && call(client, "context.set", &params, NULL));
}

enum shoal_result shoal_context_delete(struct shoal *client, const char *key)
{
    BUFFER_AUTO struct buffer params = keyed(key);
    return conclude(client, call(client, "context.delete", &params, NULL));
}

enum shoal_result shoal_ask(struct shoal *client, const char *to, const char *payload, unsigned flags, int timeout_ms,
                            const char **answer)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json json;
    client_open_keyed(&client->client, NULL, &params);
    emit_text(&params, "to", to);
    bool is_valid = add_value(client, &params, "payload", payload, flags);
    emit_close(&params, '}');
    return conclude(client, is_valid && check_memory(client, params.failed) &&
                                client_ask(&client->client, buffer_slice(&params), deadline_after(timeout_ms), &json) &&
                                give_result(client, json, answer));
}

enum shoal_result shoal_reply(struct shoal *client, uint64_t id, const char *payload, unsigned flags)
{
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_format(&params, "{\"id\":%" PRIu64, id);
    return conclude(client, add_value(client, &params, "payload", payload, flags) &&
                                call(client, "question.reply", &params, NULL));
}

enum shoal_result shoal_complete(struct shoal *client, const char *status, const char *summary)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "status", status);
    emit_text(&params, "summary", summary);
    return conclude(client, call(client, "sandbox.complete", &params, NULL));
}

enum shoal_result shoal_call(struct shoal *client, const char *method, const char *params, const char **result)
{
    struct json object = { 0 }, json;
    if (!method || (params && (scan_document(slice_of(params), &object) || object.kind != KIND_OBJECT)))
        return conclude(client,
                        fail(&client->client.error, STATUS_INVALID_PARAMS, "a call takes a method and a JSON object"));
    return conclude(client, client_call(&client->client, &(struct request){ method, object.text }, &json) &&
                                give_result(client, json, result));
}
