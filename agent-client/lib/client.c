#include "agent-client/lib/client.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/options.h"

enum {
    BACKOFF_FIRST_MS = 20,
    BACKOFF_MAX_MS = 1000,
    PATIENCE_MS = 30000,
    PATIENCE_IN_SANDBOX_MS = 10 * 60 * 1000,
    WAIT_AT_ONCE_MS = 25000,
    /* How long past the end of a wait its reply may take. */
    REPLY_GRACE_MS = 5000,
    /* Given a list of URLs: a silent broker is pinged after this long, and left after as long again. */
    DOUBT_MS = 2000,
};

bool client_options_complete(struct client_options *options, struct arena *arena, struct error *error)
{
    /* A spawned agent has the broker's socket, and knows that a broker will be there again. */
    const char *socket = options->url ? NULL : variable("SHOAL_SOCKET");
    options->url = options->url ?: socket ? arena_format(arena, "unix://%s", socket)
                                          : variable("SHOAL_URL") ?: variable("SANDBANK_RELAY_URL") ?: variable("SANDBANK_WS_URL");
    options->session = options->session ?: variable("SHOAL_SESSION") ?: variable("SANDBANK_SESSION_ID");
    options->agent = options->agent ?: variable("SHOAL_AGENT") ?: variable("SANDBANK_SANDBOX_NAME");
    options->token = options->token ?: variable("SHOAL_TOKEN") ?: variable("SANDBANK_AUTH_TOKEN");
    options->patience_ms = options->patience_ms ?: socket ? PATIENCE_IN_SANDBOX_MS : PATIENCE_MS;
    options->waits_for_first = socket;
    options->waits_for_store = true;
    const char *missing = !options->url       ? "SHOAL_URL (or SANDBANK_RELAY_URL)"
                          : !options->session ? "SHOAL_SESSION (or SANDBANK_SESSION_ID)"
                          : !options->token   ? "SHOAL_TOKEN (or SANDBANK_AUTH_TOKEN)"
                                              : NULL;
    return !missing || fail(error, STATUS_INVALID_PARAMS, "Missing %s", missing);
}

/* Moves on to the list's next URL. A socket's path may have commas, so it ends the list. */
static bool turn_to_next(struct client *client)
{
    char url[sizeof client->endpoint.path + sizeof "unix://"];
    struct slice rest = slice_trimmed(client->untried.size ? client->untried : slice_of(client->options.url));
    struct slice next = slice_split(&rest, slice_starts_with(rest, SLICE("unix:")) ? '\0' : ',');
    *slice_put(url, slice_head(slice_trimmed(next), sizeof url - 1)) = '\0';
    client->untried = rest;
    return endpoint_parse(url, &client->endpoint, &client->error);
}

bool client_init(struct client *client, const struct client_options *options)
{
    *client = (struct client){ .options = *options, .wire = NO_WIRE, .interrupt = -1 };
    const char **texts[] = { &client->options.url, &client->options.session, &client->options.agent,
                             &client->options.token };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        if (*texts[index] && !(*texts[index] = arena_text(&client->arena, slice_of(*texts[index]))))
            return fail(&client->error, STATUS_NO_MEMORY, "out of memory");
    do {
        if (!turn_to_next(client))
            return false;
        client->has_choice |= client->untried.size > 0;
    } while (client->untried.size);
    return true;
}

void client_fini(struct client *client)
{
    wire_close(&client->wire);
    buffer_fini(&client->reply);
    buffer_fini(&client->inbox);
    arena_fini(&client->arena);
}

/* With jitter, so that a thousand agents do not all return in the same instant. */
static uint64_t next_pause_ms(uint64_t *backoff_ms)
{
    uint16_t jitter = 0;
    random_fill(&jitter, sizeof jitter);
    *backoff_ms = lesser(greater(2 * *backoff_ms, BACKOFF_FIRST_MS), BACKOFF_MAX_MS);
    return *backoff_ms / 2 + jitter % (*backoff_ms / 2);
}

static void disconnect(struct client *client)
{
    wire_close(&client->wire);
    client->state = CLIENT_DOWN;
    client->retry_ms = clock_steady_ms() + next_pause_ms(&client->backoff_ms);
    /* The broker offers these again. */
    buffer_fini(&client->inbox);
    client->inbox_taken = 0;
}

static void lose_connection(struct client *client)
{
    client->error.status = STATUS_UNAVAILABLE;
    error_add_context(&client->error, "cannot reach the broker at %s", client->options.url);
    disconnect(client);
}

static void queue_request(struct client *client, uint64_t id, const char *method, struct slice params)
{
    BUFFER_AUTO struct buffer text = { 0 };
    rpc_open_request(&text, id, method, params);
    emit_close(&text, '}');
    wire_queue(&client->wire, buffer_slice(&text));
    client->wire.output.failed |= text.failed;
}

static void authenticate(struct client *client)
{
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_append_text(&params, "{\"protocol\":2,\"create\":false");
    emit_text(&params, "sessionId", client->options.session);
    emit_text(&params, "sandboxName", client->options.agent);
    emit_text(&params, "token", client->options.token);
    emit_boolean(&params, "push", client->wants_pushes);
    emit_close(&params, '}');
    queue_request(client, ++client->last_id, "session.auth", buffer_slice(&params));
}

static void finish_authentication(struct client *client, const struct rpc_message *reply)
{
    if (!rpc_check_result(reply, &client->error)) {
        client->is_refused = client->error.status != STATUS_STORE_UNAVAILABLE;
        disconnect(client);
        return;
    }
    client->request_bytes_max = scan_number(scan_get(reply->result, "maxRequestBytes")) ?: UINT64_MAX;
    client->state = CLIENT_READY;
    client->connection_count++;
    client->backoff_ms = 0;
}

static void take_message(struct client *client, struct slice text)
{
    struct rpc_message message;
    rpc_read(text, &message);
    if (scan_string_is(message.method, SLICE("message"))) {
        buffer_append(&client->inbox, message.params.text);
        buffer_append_byte(&client->inbox, '\0');
    } else if (message.method.kind != KIND_ABSENT) {
        return;
    } else if (client->state == CLIENT_CONNECTING) {
        finish_authentication(client, &message);
    } else if (client->awaited_id &&
               (message.id.kind != KIND_NUMBER || scan_number(message.id) == client->awaited_id)) {
        /* A batch has no id, and neither has the refusal of a request that could not be read. */
        buffer_append(&client->reply, text);
        client->awaited_id = 0;
    }
    if (client->inbox.failed) {
        error_set(&client->error, STATUS_NO_MEMORY, "out of memory");
        disconnect(client);
    }
}

static void trust_for_now(struct client *client)
{
    client->is_doubted = false;
    client->retry_ms = client->has_choice ? clock_steady_ms() + DOUBT_MS : 0;
}

static void doubt(struct client *client)
{
    if (client->is_doubted) {
        error_set(&client->error, STATUS_UNAVAILABLE, "it does not answer");
        lose_connection(client);
        return;
    }
    trust_for_now(client);
    client->is_doubted = true;
    wire_ping(&client->wire);
}

static void take_input(struct client *client)
{
    trust_for_now(client);
    bool is_open = wire_read(&client->wire, &client->error);
    struct slice text;
    for (enum wire_event event;
         is_open && client->state && (event = wire_next(&client->wire, &text, &client->error));) {
        if (event == WIRE_UPGRADED)
            authenticate(client);
        else if (event == WIRE_MESSAGE)
            take_message(client, text);
        else
            is_open = false;
    }
    if (!is_open)
        lose_connection(client);
}

static void write_output(struct client *client)
{
    if (client->state && !wire_write(&client->wire, &client->error))
        lose_connection(client);
}

bool client_step(struct client *client, uint64_t until_ms)
{
    bool was_up = client->state;
    client->is_refused = false;
    if (!was_up && clock_steady_ms() >= client->retry_ms) {
        was_up = true;
        client->state = CLIENT_CONNECTING;
        turn_to_next(client);
        trust_for_now(client);
        if (!wire_open(&client->wire, &client->endpoint, &client->error))
            lose_connection(client);
    }
    write_output(client);
    if (was_up && !client->state)
        return true;
    struct pollfd watched[] = { { client->wire.socket, POLLIN | (client->wire.output.size ? POLLOUT : 0), 0 },
                                { client->interrupt, POLLIN, 0 } };
    poll(watched, COUNT_OF(watched), clock_left_ms(lesser(until_ms, client->retry_ms ?: CLOCK_NEVER)));
    if (watched[1].revents)
        return fail(&client->error, STATUS_INTERRUPTED, "interrupted");
    if (watched[0].revents & ~POLLOUT)
        take_input(client);
    else if (client->state && client->has_choice && clock_steady_ms() >= client->retry_ms)
        doubt(client);
    write_output(client);
    return !client->is_refused;
}

static bool connect_by(struct client *client, uint64_t deadline_ms, bool waits_for_store)
{
    while (client->state != CLIENT_READY) {
        if (!client_step(client, deadline_ms))
            return false;
        bool is_store = client->error.status == STATUS_STORE_UNAVAILABLE;
        if (!client->state && !client->untried.size &&
            (is_store ? !waits_for_store : !client->connection_count && !client->options.waits_for_first))
            return false;
        if (client->state != CLIENT_READY && clock_steady_ms() >= deadline_ms)
            return client->state &&
                   fail(&client->error, STATUS_UNAVAILABLE, "the broker at %s does not answer", client->options.url);
    }
    return true;
}

bool client_connect(struct client *client)
{
    return connect_by(client, clock_steady_ms() + client->options.patience_ms, client->options.waits_for_store);
}

/* Returns how long the broker was asked to wait. */
static uint64_t compose(struct client *client, const struct request *request, struct buffer *text)
{
    uint64_t wait_ms = request->wait_key ? lesser((uint64_t)clock_left_ms(request->until_ms), WAIT_AT_ONCE_MS) : 0;
    client->awaited_id = ++client->last_id;
    if (!request->method) {
        buffer_append(text, request->params);
        return 0;
    }
    rpc_open_request(text, client->awaited_id, request->method, request->params.size ? request->params : SLICE("{}"));
    if (request->wait_key && !text->failed) {
        text->size--;
        emit_number(text, request->wait_key, wait_ms);
        emit_close(text, '}');
    }
    emit_close(text, '}');
    return wait_ms;
}

/* When to stop trying: patience runs from the start of the trouble, and a wait gives up soon after its own end. */
static uint64_t give_up_ms(const struct client *client, const struct request *request, uint64_t wait_ms)
{
    uint64_t patience_ms =
        greater(client->options.patience_ms, request->wait_key ? client->options.waiting_patience_ms : 0);
    uint64_t now_ms = clock_steady_ms(), deadline_ms = now_ms + wait_ms + patience_ms;
    bool is_bounded = request->wait_key && request->until_ms != CLOCK_NEVER && !client->options.waits_for_first;
    return is_bounded ? lesser(deadline_ms, greater(request->until_ms, now_ms) + REPLY_GRACE_MS) : deadline_ms;
}

/* Sends the request once. STATUS_UNAVAILABLE with no reply means that its outcome is unknown. */
static bool exchange(struct client *client, const struct request *request, struct json *result)
{
    BUFFER_AUTO struct buffer text = { 0 };
    uint64_t deadline_ms = give_up_ms(client, request, compose(client, request, &text));
    if (text.failed)
        return fail(&client->error, STATUS_NO_MEMORY, "out of memory");
    if (text.size > client->request_bytes_max)
        return fail(&client->error, STATUS_TOO_LARGE,
                    "Payload too large: the request has %zu bytes, and the limit is %" PRIu64, text.size,
                    client->request_bytes_max);
    wire_queue(&client->wire, buffer_slice(&text));
    while (client->awaited_id && client->state == CLIENT_READY) {
        if (!client_step(client, deadline_ms))
            return false;
        if (client->awaited_id && client->state && clock_steady_ms() >= deadline_ms) {
            disconnect(client);
            return fail(&client->error, STATUS_TIMED_OUT, "the broker at %s does not answer", client->options.url);
        }
    }
    if (client->awaited_id)
        return false;
    if (client->reply.failed)
        return fail(&client->error, STATUS_NO_MEMORY, "out of memory");
    if (!request->method && scan_document(buffer_slice(&client->reply), result) == SCAN_FINE &&
        result->kind == KIND_ARRAY)
        return true;
    struct rpc_message reply;
    rpc_read(buffer_slice(&client->reply), &reply);
    *result = reply.result;
    return rpc_check_result(&reply, &client->error);
}

bool client_call(struct client *client, const struct request *request, struct json *result)
{
    bool waits_for_store = client->options.waits_for_store || (request->wait_key && clock_left_ms(request->until_ms));
    uint64_t deadline_ms = 0, backoff_ms = 0;
    /* A connection that was lost while idle is found before anything is trusted to it. */
    if (client->state == CLIENT_READY && !request->is_repeatable && !client_step(client, 0))
        return false;
    while (connect_by(client, deadline_ms ?: give_up_ms(client, request, 0), waits_for_store)) {
        buffer_reset(&client->reply, 64 * 1024);
        bool succeeded = exchange(client, request, result);
        client->awaited_id = 0;
        enum status status = client->error.status;
        bool is_passing = status == STATUS_UNAVAILABLE || (status == STATUS_STORE_UNAVAILABLE && waits_for_store);
        if (!succeeded && !request->is_repeatable && !client->reply.size && client->state != CLIENT_READY)
            error_add_context(&client->error, "%s may or may not have been done", request->method ?: "the batch");
        deadline_ms = deadline_ms ?: give_up_ms(client, request, 0);
        if (succeeded || !is_passing || !request->is_repeatable || clock_steady_ms() >= deadline_ms)
            return succeeded;
        if (client->state == CLIENT_READY && !client_step(client, clock_steady_ms() + next_pause_ms(&backoff_ms)))
            return false;
    }
    return false;
}

void client_notify(struct client *client, const char *method, struct slice params)
{
    if (client->state != CLIENT_READY)
        return;
    queue_request(client, 0, method, params);
    write_output(client);
}

void client_open_keyed(struct client *client, const char *key, struct buffer *params)
{
    uint64_t unique[2] = { clock_wall_ms() << 22 ^ (uint64_t)getpid(), (uintptr_t)client << 24 ^ client->last_id };
    char digits[2 * sizeof unique + 1];
    random_fill(unique, sizeof unique);
    hex_encode(unique, sizeof unique, digits);
    emit_open(params, NULL, '{');
    emit_text(params, "key", key ?: digits);
}
