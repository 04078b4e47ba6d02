#include "broker/call.h"

#include <inttypes.h>

#include "broker/cluster/errands.h"
#include "broker/cluster/relay.h"
#include "broker/delivery.h"
#include "broker/reply.h"
#include "common/clock.h"
#include "common/emit.h"

enum {
    BATCH_REQUESTS_MAX = 1000,
    UNREAD_BYTES_MAX = 32 << 20,
    RESULT_KEPT = 1 << 20,
    /* A waiting call keeps its text. This allows a peer about 2,000 short ones. */
    PARKED_OVERHEAD_BYTES = 16 * 1024,
    PARKED_BYTES_MAX = 32 << 20,
};

/* Where a reply goes, and what it has to wait for. */
struct destination {
    struct peer *peer;
    struct batch *batch;
    struct slice id; /* Absent for a notification. */
    uint64_t ticket;
};

static void send_nothing(struct peer *peer, uint64_t ticket)
{
    if (!peer->door->is_socket)
        peer_send(peer, ticket, &SLICE(REPLY_NOTHING), 1);
}

static void batch_count_answer(struct peer *peer, struct batch *batch, bool is_wanted)
{
    if (--batch->unanswered)
        return;
    const struct slice parts[] = { SLICE("["), buffer_slice(&batch->replies), SLICE("]") };
    const struct store *store = &peer->broker->store;
    /* If the store has failed since the batch began, some of it may be undone, even if the store is back by now. */
    bool is_doubtful = batch->ticket && batch->failures_before != store->failure_count;
    uint64_t ticket = is_doubtful ? TICKET_LOST : store_pending(store, batch->ticket);
    if (is_wanted && batch->replies.size)
        peer_send(peer, ticket, parts, COUNT_OF(parts));
    else if (is_wanted)
        send_nothing(peer, ticket);
    if (is_wanted && ticket != TICKET_LOST) {
        delivery_expect(peer, buffer_slice(&batch->handed));
    } else if (is_wanted && peer->room) {
        delivery_rewind(peer);
        seat_touch(peer->seat);
    }
    peer->batched_bytes -= batch->replies.size;
    buffer_fini(&batch->replies);
    buffer_fini(&batch->handed);
    free(batch);
}

static void add_to_batch(const struct destination *to, const struct slice *parts, size_t part_count,
                         struct slice handed)
{
    struct batch *batch = to->batch;
    to->peer->batched_bytes -= batch->replies.size;
    if (to->id.data)
        emit_key(&batch->replies, NULL);
    for (size_t index = 0; to->id.data && index < part_count; index++)
        buffer_append(&batch->replies, parts[index]);
    to->peer->batched_bytes += batch->replies.size;
    buffer_append(&batch->handed, handed);
    batch->ticket = greater(batch->ticket, to->ticket);
    batch_count_answer(to->peer, batch, true);
}

static HOT_INLINE void deliver(const struct destination *to, const struct slice *parts, size_t part_count,
                               struct slice handed)
{
    if (to->batch) {
        add_to_batch(to, parts, part_count, handed);
    } else if (to->id.data) {
        peer_send(to->peer, to->ticket, parts, part_count);
        if (handed.size)
            delivery_expect(to->peer, handed);
    } else {
        send_nothing(to->peer, to->ticket);
    }
}

static HOT_INLINE void deliver_result(const struct destination *to, struct slice result, struct slice handed)
{
    const struct slice parts[] = { SLICE(REPLY_START), to->id, SLICE(",\"result\":"), result, SLICE("}") };
    deliver(to, parts, COUNT_OF(parts), handed);
}

__attribute__((cold)) static void deliver_error(const struct destination *to, const struct error *error,
                                                struct slice details)
{
    BUFFER_AUTO struct buffer text = { 0 };
    to->peer->broker->counters.errors[error->status]++;
    reply_emit_error(&text, to->id, error, details, to->peer->protocol);
    struct slice part = buffer_slice(&text);
    deliver(to, &part, 1, NO_SLICE);
}

void calls_refuse(struct peer *peer, const struct error *error)
{
    peer->refusal = error->status;
    deliver_error(&(struct destination){ .peer = peer, .id = SLICE("null") }, error, NO_SLICE);
}

bool call_wait(struct call *call, struct link *waitlist, uint64_t wait_ms)
{
    if (!wait_ms || call->is_overdue)
        return false;
    call->waitlist = waitlist;
    call->wait_ms = wait_ms;
    return true;
}

static void parked_free(struct parked *parked)
{
    parked->peer->parked_bytes -= parked->request.size + PARKED_OVERHEAD_BYTES;
    list_remove(&parked->waiting);
    list_remove(&parked->of_peer);
    handle_free(parked->timer);
    detour_free(parked->detour);
    slice_free(&parked->request);
    slice_free(&parked->id);
    slice_free(&parked->advice);
    free(parked);
}

static void on_overdue(uv_timer_t *timer)
{
    struct parked *parked = timer->data;
    parked->is_overdue = true;
    list_remove(&parked->waiting);
    list_append(&parked->peer->broker->ready_calls, &parked->waiting);
}

__attribute__((noinline)) static struct parked *parked_new(const struct call *call, const struct destination *to,
                                                           struct slice request)
{
    struct parked *parked = memory_zeroed(sizeof *parked);
    *parked = (struct parked){ .peer = call->peer,
                               .batch = to->batch,
                               .method = call->method,
                               .request = slice_copy(request),
                               .id = slice_copy(to->id) };
    call->peer->parked_bytes += request.size + PARKED_OVERHEAD_BYTES;
    list_append(&call->peer->calls, &parked->of_peer);
    return parked;
}

static void park(const struct call *call, struct parked *parked)
{
    parked->progress = call->progress;
    parked->consults = call->consults;
    list_append(call->waitlist, &parked->waiting);
    if (parked->timer)
        return;
    parked->timer = timer_new(&call->broker->loop, parked);
    uv_timer_start(parked->timer, on_overdue, call->wait_ms, 0);
}

static bool check_may_park(const struct call *call)
{
    return call->parked || call->peer->parked_bytes <= PARKED_BYTES_MAX ||
           fail(call->error, STATUS_LIMIT_REACHED, "too many of this connection's calls are waiting");
}

/* Whether a call that has failed goes on elsewhere. session.auth cannot: its whole socket has to, through a relay. */
__attribute__((cold)) static bool is_diverted(const struct call *call)
{
    if (call->error->status != STATUS_ELSEWHERE)
        return false;
    call->peer->refusal = STATUS_OK;
    return !(call->method && call->method->flags & METHOD_AUTHENTICATES && call->peer->door->is_socket) &&
           check_may_park(call);
}

static uint64_t ticket_if_usable(const struct room *room)
{
    return room && room_is_usable(room) ? room_ticket(room) : 0;
}

/* Even an error can show what is not stored yet, so it waits like a result. */
static uint64_t ticket_of(const struct call *call)
{
    const struct store *store = &call->broker->store;
    if (call->method && call->method->flags & METHOD_SHOWS_ALL)
        return store_pending(store, store->latest_ticket);
    return ticket_if_usable(call->room ?: call->peer->room);
}

static void call_init(struct call *call, struct peer *peer, const struct envelope *envelope,
                      const struct parked *parked, struct error *error)
{
    *call = (struct call){ .broker = peer->broker,
                           .peer = peer,
                           .envelope = envelope,
                           .result = &peer->broker->result,
                           .error = error,
                           .progress = parked ? parked->progress : 0,
                           .is_overdue = parked && parked->is_overdue,
                           .parked = parked };
    buffer_reset(call->result, RESULT_KEPT);
    buffer_append_byte(call->result, '{');
}

static void call_fini(struct call *call)
{
    /* Most calls have allocated nothing. */
    if (!call->arena.blocks && !call->details.data && !call->handed.data)
        return;
    arena_fini(&call->arena);
    buffer_fini(&call->details);
    buffer_fini(&call->handed);
}

static bool execute(struct call *call, struct envelope *envelope, bool is_in_batch, bool has_waited)
{
    struct peer *peer = call->peer;
    if (!envelope_check(envelope, call->error)) {
        peer->refusal = is_in_batch ? peer->refusal : call->error->status;
        return false;
    }
    /* A peer that does not read is not read from, but calls that it has made already could still answer at length. */
    if ((is_in_batch || has_waited) && outbox_size(&peer->outbox) + peer->batched_bytes > UNREAD_BYTES_MAX)
        return fail(call->error, STATUS_LIMIT_REACHED, "not run: over %d bytes of replies are waiting",
                    UNREAD_BYTES_MAX);
    return call_dispatch(call) && (!call->waitlist || check_may_park(call));
}

/* `parked` is the call's earlier self, if it has waited before. */
static void run(struct peer *peer, struct batch *batch, struct envelope *envelope, struct slice request,
                struct parked *parked)
{
    struct error error;
    struct call call;
    call_init(&call, peer, envelope, parked, &error);
    bool succeeded = execute(&call, envelope, batch, parked), goes_on = !succeeded && is_diverted(&call);
    /* A refusal at the door is said even to a notification: there may be no other way to learn of it. */
    struct destination to = { peer, batch, envelope->id.text, ticket_of(&call) };
    if (!to.id.data && !batch && !succeeded && peer->refusal && !peer->door->is_socket)
        to.id = SLICE("null");
    if (succeeded && call.waitlist) {
        park(&call, parked ?: parked_new(&call, &to, request));
        parked = NULL;
    } else if (succeeded) {
        buffer_append_byte(call.result, '}');
        deliver_result(&to, buffer_slice(call.result), buffer_slice(&call.handed));
    } else if (goes_on) {
        detour_begin(parked ?: parked_new(&call, &to, request));
        parked = NULL;
    } else {
        deliver_error(&to, &error, buffer_slice(&call.details));
    }
    if (parked)
        parked_free(parked);
    call_fini(&call);
}

static void run_checked(struct peer *peer, struct batch *batch, struct slice request, struct parked *parked)
{
    struct scanner scanner = scan_begin(request, SCAN_DEPTH_MAX);
    struct envelope envelope;
    envelope_scan(&scanner, &envelope);
    run(peer, batch, &envelope, request, parked);
}

void parked_resume(struct parked *parked)
{
    list_remove(&parked->waiting);
    run_checked(parked->peer, parked->batch, parked->request, parked);
}

void parked_answer(struct parked *parked, struct slice result, const struct error *error, uint64_t ticket)
{
    struct destination to = { parked->peer, parked->batch, parked->id, ticket };
    if (error)
        deliver_error(&to, error, NO_SLICE);
    else
        deliver_result(&to, result, NO_SLICE);
    parked_free(parked);
}

void parked_pass_on(struct parked *parked, struct slice reply, enum status refusal)
{
    struct peer *peer = parked->peer;
    bool is_said_anyway = refusal && !parked->batch && !peer->door->is_socket;
    peer->refusal = refusal ?: peer->refusal;
    deliver(&(struct destination){ peer, parked->batch, is_said_anyway ? SLICE("null") : parked->id }, &reply, 1,
            NO_SLICE);
    parked_free(parked);
}

void parked_dismiss(struct parked *parked, const struct error *error)
{
    bool ends_empty = parked->method && parked->method->flags & METHOD_POLLS && error->status == STATUS_UNAUTHORIZED;
    parked_answer(parked, SLICE("{\"messages\":[]}"), ends_empty ? NULL : error, ticket_if_usable(parked->peer->room));
}

void parked_cancel(struct parked *parked)
{
    if (parked->batch)
        batch_count_answer(parked->peer, parked->batch, false);
    parked_free(parked);
}

void waitlist_wake(struct broker *broker, struct link *waitlist)
{
    LIST_EACH (struct parked, parked, waitlist, waiting) {
        list_remove(&parked->waiting);
        list_append(&broker->ready_calls, &parked->waiting);
    }
}

void waitlist_answer(struct link *waitlist, struct slice result, const struct error *error)
{
    LIST_EACH (struct parked, parked, waitlist, waiting) {
        if (error || !parked->consults) {
            parked_answer(parked, result, error, 0);
            continue;
        }
        slice_replace(&parked->advice, result);
        list_remove(&parked->waiting);
        list_append(&parked->peer->broker->ready_calls, &parked->waiting);
    }
}

static void run_batch(struct peer *peer, struct json requests)
{
    struct error error;
    size_t count = scan_count(requests);
    if (!count || count > BATCH_REQUESTS_MAX) {
        error_set(&error, count ? STATUS_TOO_LARGE : STATUS_INVALID_REQUEST,
                  "Invalid Request: a batch holds 1 to %d requests", BATCH_REQUESTS_MAX);
        calls_refuse(peer, &error);
        return;
    }
    struct batch *batch = memory_zeroed(sizeof *batch);
    *batch = (struct batch){ .unanswered = count, .failures_before = peer->broker->store.failure_count };
    SCAN_EACH (entry, requests) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the batch is freed at its last answer, and no sooner. */
        run_checked(peer, batch, entry.value.text, NULL);
        broker_settle(peer->broker);
    }
}

static void refuse_unreadable(struct peer *peer, const struct scanner *scanner, struct slice text, struct json id)
{
    struct destination to = { .peer = peer, .id = SLICE("null") };
    struct error error;
    error_set(&error, STATUS_PARSE_ERROR, "Parse error");
    if (scanner->failure == SCAN_TOO_DEEP) {
        error_set(&error, STATUS_TOO_LARGE, "the request is nested more than %" PRIu64 " levels deep",
                  peer->broker->settings.depth.value);
        to.id = id.kind == KIND_NUMBER || id.kind == KIND_STRING ? id.text : to.id;
    }
    BUFFER_AUTO struct buffer details = { 0 };
    buffer_format(&details, ",\"offset\":%zu%s", text.size - (size_t)(scanner->end - scanner->at),
                  scanner->failure == SCAN_ENCODING ? ",\"detail\":\"invalid UTF-8\"" : "");
    peer->refusal = STATUS_PARSE_ERROR;
    deliver_error(&to, &error, buffer_slice(&details));
}

enum scan_failure calls_receive(struct peer *peer, struct slice text)
{
    struct scanner scanner = scan_begin(text, (unsigned)peer->broker->settings.depth.value);
    struct envelope envelope;
    struct json whole = { 0 };
    if (!envelope_scan(&scanner, &envelope) || !scan_finish(&scanner))
        refuse_unreadable(peer, &scanner, text, envelope.id);
    else if (!envelope.is_object && scan_document(text, &whole) == SCAN_FINE && whole.kind == KIND_ARRAY)
        run_batch(peer, whole);
    else
        run(peer, NULL, &envelope, text, NULL);
    broker_settle(peer->broker);
    return scanner.failure;
}

enum scan_failure calls_receive_message(struct peer *peer, struct slice text)
{
    bool is_relayed = !peer->credential && peer->broker->cluster && relay_take_message(peer, text);
    return is_relayed ? SCAN_FINE : calls_receive(peer, text);
}
