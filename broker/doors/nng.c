/*
 * Each request has an nng context of its own, so one that waits delays no other and no reply is dropped. nng calls
 * back on its own threads; those only queue a note and wake the loop.
 */
#include "broker/doors/nng.h"

#include <netinet/in.h>
#include <nng/nng.h>
#include <nng/protocol/pubsub0/pub.h>
#include <nng/protocol/reqrep0/rep.h>

#include "broker/actors.h"
#include "broker/auth.h"
#include "broker/cluster/cluster.h"
#include "broker/data_directory.h"
#include "broker/harness.h"
#include "broker/logins.h"
#include "common/actor_close.h"
#include "common/clock.h"

enum {
    REQUESTS_MAX = 10000, /* In progress at one socket; further ones wait their turn. */
    REPLY_PATIENCE_MS = 30000,
    ACTOR_MESSAGE_MAX = 32 << 20,
    PUBLISHED_QUEUE_MAX = 8192,
};

/* One REP socket. Actors have their own, so that no client can starve them. */
struct gate {
    struct nng_door *door;
    nng_socket socket;
    size_t request_count;
    uint64_t size_max;
    bool is_open, is_receiving;
};

struct pipe {
    struct table_entry entry;
    uint64_t id;
    struct link requests;
};

struct request {
    struct peer peer;
    struct link of_door, of_pipe;
    struct gate *gate;
    nng_ctx context;
    nng_aio *operation;
    struct slice credentials; /* As they were shown. */
    bool is_replying;
};

struct note {
    struct request *request; /* Its operation has finished. If NULL, a pipe has come or gone. */
    uint64_t pipe_id;
    bool has_come;
};

struct nng_door {
    struct broker *broker;
    struct gate inside, outside;
    nng_socket publisher;
    struct address actor_address, event_address;
    struct table pipes;
    struct link requests;
    uv_async_t *wake;
    uv_mutex_t lock;
    struct buffer notes;
};

static const struct door nng_request_door;

static void leave_note(struct nng_door *door, struct note note)
{
    uv_mutex_lock(&door->lock);
    BUFFER_PUSH(&door->notes, note);

    uv_async_send(door->wake);
    uv_mutex_unlock(&door->lock);
}

static void on_operation(void *argument)
{
    struct request *request = argument;
    leave_note(request->gate->door, (struct note){ .request = request });
}

static void on_pipe(nng_pipe pipe, nng_pipe_ev event, void *door)
{
    leave_note(door, (struct note){ .pipe_id = pipe.id, .has_come = event == NNG_PIPE_EV_ADD_PRE });
}

static void receive_next(struct gate *gate)
{
    if (!gate->is_open || gate->is_receiving || gate->request_count >= REQUESTS_MAX)
        return;
    struct request *request = memory_zeroed(sizeof *request);
    request->gate = gate;
    if (nng_ctx_open(&request->context, gate->socket) != 0 ||
        nng_aio_alloc(&request->operation, on_operation, request) != 0)
        abort();
    peer_init(&request->peer, gate->door->broker, &nng_request_door);
    list_append(&gate->door->requests, &request->of_door);
    gate->request_count++;
    gate->is_receiving = true;
    nng_ctx_recv(request->context, request->operation);
}

static void request_free(struct request *request)
{
    struct gate *gate = request->gate;
    peer_fini(&request->peer);
    nng_aio_stop(request->operation);
    nng_msg_free(request->is_replying && !nng_aio_result(request->operation) ? NULL
                                                                             : nng_aio_get_msg(request->operation));
    nng_aio_free(request->operation);
    nng_ctx_close(request->context);
    list_remove(&request->of_door);
    list_remove(&request->of_pipe);
    slice_free(&request->credentials);
    free(request);
    gate->request_count--;
    receive_next(gate);
}

static uint64_t source_of(nng_pipe pipe)
{
    nng_sockaddr given = { 0 };
    nng_pipe_get_addr(pipe, NNG_OPT_REMADDR, &given);
    struct sockaddr_in four = { AF_INET, .sin_addr.s_addr = given.s_in.sa_addr };
    struct sockaddr_in6 six = { given.s_family == NNG_AF_INET6 ? AF_INET6 : AF_UNIX };
    memcpy(&six.sin6_addr, given.s_in6.sa_addr, sizeof six.sin6_addr);
    return login_source(given.s_family == NNG_AF_INET ? (struct sockaddr *)&four : (struct sockaddr *)&six);
}

static void run(struct request *request)
{
    struct gate *gate = request->gate;
    nng_msg *message = nng_aio_result(request->operation) ? NULL : nng_aio_get_msg(request->operation);
    uint64_t pipe_id = message ? nng_msg_get_pipe(message).id : 0;
    struct pipe *pipe = table_find(&gate->door->pipes, table_number_key(&pipe_id));
    gate->is_receiving = false;
    if (!pipe) {
        request_free(request);
        return;
    }
    receive_next(gate);
    nng_aio_set_msg(request->operation, NULL);
    list_append(&pipe->requests, &request->of_pipe);
    request->peer.connection_id = (uint32_t)pipe_id;
    if (gate == &gate->door->outside)
        request->peer.source = source_of(nng_msg_get_pipe(message));
    struct error too_large = { STATUS_TOO_LARGE, "Payload too large" };
    if (nng_msg_len(message) > gate->size_max)
        calls_refuse(&request->peer, &too_large);
    else
        calls_receive(&request->peer, (struct slice){ nng_msg_body(message), nng_msg_len(message) });
    nng_msg_free(message);
}

static void note_pipe(struct nng_door *door, const struct note *note)
{
    struct pipe *pipe = table_find(&door->pipes, table_number_key(&note->pipe_id));
    if (note->has_come) {
        pipe = memory_zeroed(sizeof *pipe);
        pipe->id = note->pipe_id;
        list_init(&pipe->requests);
        table_insert(&door->pipes, &pipe->entry, table_number_key(&pipe->id));
    } else if (pipe) {
        LIST_EACH (struct request, request, &pipe->requests, of_pipe)
            request_free(request);
        actors_detach(door->broker, (uint32_t)pipe->id);
        table_remove(&door->pipes, &pipe->entry);
        free(pipe);
    }
}

static void on_wake(uv_async_t *wake)
{
    struct nng_door *door = wake->data;
    uv_mutex_lock(&door->lock);
    BUFFER_AUTO struct buffer notes = door->notes;
    door->notes = (struct buffer){ 0 };
    uv_mutex_unlock(&door->lock);
    cluster_check_lease(door->broker->cluster);
    for (size_t index = 0; index < BUFFER_COUNT(&notes, struct note); index++) {
        const struct note *note = &BUFFER_ITEMS(&notes, struct note)[index];
        struct request *request = note->request;
        if (!request) {
            note_pipe(door, note);
        } else if (!request->is_replying) {
            run(request);
        } else {
            if (nng_aio_result(request->operation) == 0)
                peer_wrote(&request->peer);
            request_free(request);
        }
    }
}

static void flush(struct peer *peer)
{
    struct request *request = CONTAINER_OF(peer, struct request, peer);
    struct slice reply = outbox_released(&peer->outbox);
    nng_msg *message;
    if (!reply.size || request->is_replying)
        return;
    if (nng_msg_alloc(&message, 0) != 0 || nng_msg_append(message, reply.data, reply.size) != 0)
        abort();
    outbox_take(&peer->outbox, reply.size);
    /* From here the request ends when its operation does, whatever becomes of the pipe. */
    list_remove(&request->of_pipe);
    request->is_replying = true;
    nng_aio_set_msg(request->operation, message);
    nng_aio_set_timeout(request->operation, REPLY_PATIENCE_MS);
    nng_ctx_send(request->context, request->operation);
}

/* An actor's call is made in the tenant of its job. */
static bool enter_tenant(struct peer *peer, struct slice name, struct error *error)
{
    if (peer->credential == CREDENTIAL_ACTOR && !peer->room
            ? tenant_read(name, &peer->tenant, error)
            : fail(error, STATUS_FORBIDDEN, "only an actor may name a tenant"))
        return true;
    peer_unseat(peer);
    return false;
}

static bool admit(struct peer *peer, struct call *call)
{
    struct credentials {
        struct slice token, session_id, name, tenant;
        struct number protocol;
        struct json acts_for;
    } shown = { 0 };
    static const struct field fields[] = {
        { FIELD("token", FIELD_STRING, struct credentials, token), true },
        { FIELD("sessionId", FIELD_STRING, struct credentials, session_id) },
        { FIELD("sandboxName", FIELD_STRING, struct credentials, name) },
        { FIELD("protocol", FIELD_NUMBER, struct credentials, protocol) },
        { FIELD("tenant", FIELD_STRING, struct credentials, tenant) },
        { FIELD("actsFor", FIELD_OBJECT, struct credentials, acts_for) },
        { 0 },
    };
    struct slice *first = &CONTAINER_OF(peer, struct request, peer)->credentials, text = call->envelope->auth.text;
    if (peer->credential && !text.size)
        return true;
    if (peer->credential && !slice_equals(*first, text))
        return fail(call->error, STATUS_INVALID_REQUEST,
                    "Invalid Request: a batch has one auth; leave it out of the rest");
    slice_replace(first, text);
    if (!fields_read(fields, call->envelope->auth, &shown, &call->arena, call->error))
        return fail(call->error, STATUS_UNAUTHORIZED,
                    "Must authenticate: add \"auth\":{\"token\":...,\"sessionId\":...} to the request");
    bool was_admitted = peer->credential;
    return auth_admit_call(call, (struct claim){ shown.token, shown.session_id, shown.name,
                                                 (unsigned)lesser(number_or(shown.protocol, 2), 3) }) &&
           (!shown.tenant.data || was_admitted || enter_tenant(peer, shown.tenant, call->error)) &&
           (!shown.acts_for.kind || was_admitted || harness_admit_for(peer, shown.acts_for, call->error));
}

static const struct door nng_request_door = { .admits_actors = true, .admit = admit, .flush = flush };

static bool listen_at(nng_socket socket, const char *url, struct error *error)
{
    nng_listener listener;
    int result = nng_listener_create(&listener, socket, url);
    if (result == 0 && strncmp(url, "ipc:", 4) == 0)
        result = nng_listener_set_int(listener, NNG_OPT_IPC_PERMISSIONS, 0600);
    result = result ?: nng_listener_start(listener, 0);
    return result == 0 || fail(error, STATUS_FAILED, "cannot listen on %s: %s", url, nng_strerror(result));
}

static bool listen_in_data_directory(struct nng_door *door, nng_socket socket, const char *name,
                                     struct address *address, struct error *error)
{
    struct arena *arena = &door->broker->arena;
    return address_of_path(arena_format(arena, "%s/%s", door->broker->settings.data_dir, name), address, error) &&
           listen_at(socket, arena_format(arena, "ipc://%s", address_path(address)), error);
}

static bool open_gate(struct nng_door *door, struct gate *gate, uint64_t size_max, const char *url, struct error *error)
{
    *gate = (struct gate){ .door = door, .size_max = size_max };
    int result = nng_rep0_open(&gate->socket);
    if (result != 0)
        return fail(error, STATUS_FAILED, "cannot open an nng socket: %s", nng_strerror(result));
    gate->is_open = true;
    /* nng drops the connection past this size, so up to it a request that is too large can be told why. */
    nng_socket_set_size(gate->socket, NNG_OPT_RECVMAXSZ, 2 * size_max);
    nng_pipe_notify(gate->socket, NNG_PIPE_EV_ADD_PRE, on_pipe, door);
    nng_pipe_notify(gate->socket, NNG_PIPE_EV_REM_POST, on_pipe, door);
    receive_next(gate);
    return listen_at(gate->socket, url, error);
}

static bool is_on_loopback(const char *host_and_port)
{
    struct host_and_port where;
    struct address address;
    struct error ignored;
    return address_split(slice_of(host_and_port), "0", &where, &ignored) &&
           address_resolve(&where, &address, &ignored) && address_is_loopback(&address);
}

static bool open_to_clients(struct nng_door *door, const char *url, struct error *error)
{
    if (strncmp(url, "ipc://", 6) != 0 && strncmp(url, "tcp://", 6) != 0)
        return fail(error, STATUS_INVALID_PARAMS, "--nng must be ipc://PATH or tcp://HOST:PORT");
    if (door->broker->settings.open_sessions && strncmp(url, "tcp://", 6) == 0 && !is_on_loopback(url + 6))
        return fail(error, STATUS_INVALID_PARAMS,
                    "--open-sessions lets anyone in, so it is refused on %s: use a loopback address", url);
    if (!open_gate(door, &door->outside, door->broker->settings.request_bytes.value, url, error))
        return false;
    if (nng_pub0_open(&door->publisher) != 0)
        return fail(error, STATUS_FAILED, "cannot open an nng socket");
    nng_socket_set_int(door->publisher, NNG_OPT_SENDBUF, PUBLISHED_QUEUE_MAX);
    /* PUB cannot ask who is listening, so it is only ever a file that the broker's own user alone can open. */
    return listen_in_data_directory(door, door->publisher, DATA_EVENT_SOCKET, &door->event_address, error);
}

bool nng_door_start(struct broker *broker, struct error *error)
{
    struct nng_door *door = broker->nng = memory_zeroed(sizeof *door);
    door->broker = broker;
    table_init(&door->pipes);
    list_init(&door->requests);
    uv_mutex_init(&door->lock);
    door->wake = memory_zeroed(sizeof *door->wake);
    uv_async_init(&broker->loop, door->wake, on_wake);
    door->wake->data = door;
    return open_gate(door, &door->inside, ACTOR_MESSAGE_MAX, NNG_INSIDE_URL, error) &&
           listen_in_data_directory(door, door->inside.socket, DATA_ACTOR_SOCKET, &door->actor_address, error) &&
           (!broker->settings.nng || open_to_clients(door, broker->settings.nng, error));
}

void nng_door_publish(struct broker *broker, struct slice session_id, struct slice event)
{
    BUFFER_AUTO struct buffer text = { 0 };
    buffer_format(&text, "%.*s %.*s", SLICE_ARGS(session_id), SLICE_ARGS(event));
    nng_send(broker->nng->publisher, text.data, text.size, NNG_FLAG_NONBLOCK);
}

void nng_door_stop(struct broker *broker)
{
    struct nng_door *door = broker->nng;
    if (!door)
        return;
    door->inside.is_open = door->outside.is_open = false;
    LIST_EACH (struct request, request, &door->requests, of_door)
        request_free(request);
    close_nng_socket(door->inside.socket);
    close_nng_socket(door->outside.socket);
    close_nng_socket(door->publisher);
    handle_free(door->wake);
    TABLE_EACH (struct pipe, pipe, &door->pipes)
        free(pipe);
    table_fini(&door->pipes);
    address_fini(&door->actor_address);
    address_fini(&door->event_address);
    buffer_fini(&door->notes);
    uv_mutex_destroy(&door->lock);
    free(door);
    broker->nng = NULL;
}
