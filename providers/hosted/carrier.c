#include "providers/hosted/carrier.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/outpost_files.h"
#include "common/units.h"

enum {
    POLL_MS = 20000,
    EXCHANGE_SECONDS = 50,
    SILENCE_MS = 50000,
    /* A command is dear, so it waits this long for what the last one's answer will prompt, or for more to carry. */
    IDLE_GATHER_MS = 15,
    GATHER_MS = 2,
    /* Past this an exchange comes back at once, so that its bytes are not sent again with the next. */
    BRIEF_BYTES = 16 * 1024,
    EXEC_SIZE_MIN = 4096,
    RETRY_FIRST_MS = 50,
    RETRY_MAX_MS = 5000,
    FIRST_PATIENCE_MS = 20000,
    /* After a 429, exchanges keep their distance for a while. That also lets each carry more. */
    PACE_MS = 1000,
    PACE_MAX_MS = 5 * 60 * 1000,
    PACED_MS = 60000,
    SILENT_STREAMS_MAX = 3,
    LEASE_RENEWAL_MS = LEASE_SECONDS * 1000 / 5,
};

void carrier_init(struct carrier *carrier, const struct tenancy *tenancy, struct duplex *duplex)
{
    const struct vendor *vendor = tenancy->remote.vendor;
    *carrier = (struct carrier){ tenancy,
                                 duplex,
                                 .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .recall = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .courier.socket = -1,
                                 .input_max = vendor->input_max,
                                 .output_max = vendor->output_max,
                                 .departure_ms = CLOCK_NEVER,
                                 .renewed_ms = clock_wall_ms() };
    struct trip *const trips[] = { &carrier->lanes[0], &carrier->lanes[1], &carrier->lease };
    for (size_t index = 0; index < COUNT_OF(trips); index++) {
        struct trip *trip = trips[index];
        trip->remote = remote_twin(&tenancy->remote, &trip->arena, &trip->error);
        trip->remote.http.cancelled = carrier->recall;
        trip->remote.retries_itself = trip != &carrier->lease;
        trip->doorbell = carrier->doorbell;
        trip->socket = -1;
    }
}

static bool make_trip(struct trip *trip)
{
    struct remote *remote = &trip->remote;
    const struct vendor *vendor = remote->vendor;
    /* A service pauses or stops a sandbox whose lease ran out while this machine slept. */
    if (trip->resumes_first && vendor->resume && !vendor->resume(remote) && trip->error.status == STATUS_NOT_FOUND)
        return false;
    return trip->kind == TRIP_LEASE    ? vendor->keep_alive(remote)
           : trip->kind == TRIP_STREAM ? vendor->stream(remote, trip->exec.command, trip->socket)
                                       : vendor->exec(remote, &trip->exec);
}

static void *travel(void *argument)
{
    struct trip *trip = argument;
    trip->has_succeeded = make_trip(trip);
    trip->is_back = true;
    eventfd_write(trip->doorbell, 1);
    return NULL;
}

static void depart(struct trip *trip, enum trip_kind kind)
{
    trip->kind = kind;
    trip->is_back = false;
    if (pthread_create(&trip->thread, NULL, travel, trip))
        abort();
}

static void unpack(struct trip *trip)
{
    pthread_join(trip->thread, NULL);
    descriptor_close(&trip->socket);
    buffer_fini(&trip->exec.output);
    arena_fini(&trip->arena);
    trip->kind = TRIP_NONE;
}

void carrier_recall(struct carrier *carrier)
{
    struct trip *const trips[] = { &carrier->lanes[0], &carrier->lanes[1], &carrier->lease };
    eventfd_write(carrier->recall, 1);
    courier_fini(&carrier->courier);
    for (size_t index = 0; index < COUNT_OF(trips); index++)
        if (trips[index]->kind)
            unpack(trips[index]);
    eventfd_read(carrier->recall, &(eventfd_t){ 0 });
    eventfd_read(carrier->doorbell, &(eventfd_t){ 0 });
    carrier->departure_ms = CLOCK_NEVER;
}

uint64_t carrier_watch(const struct carrier *carrier, struct pollfd watched[CARRIER_WATCH_COUNT])
{
    watched[0] = (struct pollfd){ carrier->doorbell, POLLIN, 0 };
    watched[1] = (struct pollfd){ carrier->courier.socket, courier_events(&carrier->courier), 0 };
    return carrier->departure_ms;
}

static void note_heard(struct carrier *carrier)
{
    carrier->has_heard = true;
    carrier->heard_ms = clock_steady_ms();
    carrier->failures = 0;
}

static bool take_answer(struct carrier *carrier, struct trip *trip)
{
    struct parcel parcel;
    for (struct slice rest = buffer_slice(&trip->exec.output); rest.size;)
        if (parcel_read(carrier->duplex, slice_split(&rest, '\n'), &parcel) == PARCEL_TAKEN)
            return true;
    if (trip->exec.exit_code != EXIT_NO_OUTPOST)
        return fail_exec(&trip->error, &trip->exec, "shoal-agent gives no answer");
    if (carrier->has_heard)
        return fail(&trip->error, STATUS_NOT_FOUND,
                    "shoal-agent no longer runs there: it was killed, or the sandbox restarted");
    return fail(&trip->error, STATUS_NOT_FOUND,
                "%s ends shoal-agent with the command that starts it, so there is no way to carry the sandbox's "
                "traffic, over exec or to a public URL",
                trip->remote.vendor->title);
}

/* Says whether to try again. */
static bool note_failure(struct carrier *carrier, const struct error *failure)
{
    uint64_t now_ms = clock_steady_ms();
    if (failure->status == STATUS_TOO_LARGE) {
        carrier->input_max = greater(carrier->input_max / 2, EXEC_SIZE_MIN);
        carrier->output_max = greater(carrier->output_max / 2, EXEC_SIZE_MIN);
    }
    carrier->failing_since_ms = carrier->failures ? carrier->failing_since_ms : now_ms;
    carrier->retry_ms = now_ms + lesser((uint64_t)RETRY_FIRST_MS << lesser(carrier->failures++, 8), RETRY_MAX_MS);
    carrier->courier.sent = 0;
    return failure->status != STATUS_NOT_FOUND &&
           now_ms < carrier->failing_since_ms + (carrier->has_heard ? hosted_patience_ms() : FIRST_PATIENCE_MS);
}

static void slow_down(struct carrier *carrier, const struct remote *remote)
{
    const char *asked = remote_header(remote, "Retry-After");
    uint64_t pause_ms = PACE_MS;
    if (asked && !units_duration_ms(asked, &pause_ms, &(struct error){ 0 }))
        pause_ms = PACE_MS;
    carrier->pace_ms = lesser(pause_ms, PACE_MS);
    carrier->paced_until_ms = clock_steady_ms() + PACED_MS;
    carrier->retry_ms = clock_steady_ms() + lesser(greater(pause_ms, RETRY_FIRST_MS), PACE_MAX_MS);
}

/* Whatever ended it, an exchange comes next, and finds out whether the outpost is still there. */
static void end_stream(struct carrier *carrier)
{
    carrier_recall(carrier);
    note_failure(carrier, &(struct error){ STATUS_UNAVAILABLE });
}

static void follow_stream(struct carrier *carrier)
{
    struct parcel parcel;
    int count = courier_receive(&carrier->courier, carrier->duplex, &parcel);
    if (count > 0) {
        note_heard(carrier);
        carrier->silent_streams = 0;
    }
    if (count < 0 || carrier->lanes[0].is_back || !clock_left_ms(carrier->heard_ms + SILENCE_MS))
        end_stream(carrier);
}

bool carrier_receive(struct carrier *carrier, struct error *error)
{
    eventfd_read(carrier->doorbell, &(eventfd_t){ 0 });
    if (carrier->lanes[0].kind == TRIP_STREAM)
        follow_stream(carrier);
    if (carrier->lease.kind && carrier->lease.is_back)
        unpack(&carrier->lease);
    for (struct trip *trip = carrier->lanes; trip < carrier->lanes + LANE_COUNT; trip++) {
        if (trip->kind != TRIP_EXCHANGE || !trip->is_back)
            continue;
        bool is_answered = trip->has_succeeded && take_answer(carrier, trip);
        bool goes_on = is_answered || note_failure(carrier, &trip->error);
        if (is_answered)
            note_heard(carrier);
        else if (trip->remote.reply.status == 429)
            slow_down(carrier, &trip->remote);
        unpack(trip);
        if (!goes_on)
            return fail(error, STATUS_UNAVAILABLE, "%s", trip->error.text);
    }
    return true;
}

static size_t bytes_within(size_t line_size)
{
    return lesser((line_size - PARCEL_OVERHEAD) / 4 * 3, PARCEL_BYTES_MAX);
}

/* Each has all that is unconfirmed, so the order in which two arrive does not matter. */
static void start_exchange(struct carrier *carrier, struct trip *trip)
{
    BUFFER_AUTO struct buffer line = { 0 };
    size_t size_max = bytes_within(carrier->input_max);
    trip->is_brief = carrier->duplex->outgoing.size > lesser(size_max, BRIEF_BYTES) || carrier->failures;
    struct parcel terms = { 0, trip->is_brief ? 0 : trip->remote.vendor->poll_ms ?: POLL_MS,
                            bytes_within(carrier->output_max) };
    carrier->courier.sent = parcel_write(carrier->duplex, terms, size_max, &line);
    trip->exec = (struct remote_exec){ outpost_command(carrier->tenancy, "carry", &trip->arena),
                                       slice_of(arena_text(&trip->arena, buffer_slice(&line))), EXCHANGE_SECONDS };
    trip->resumes_first = carrier->failures > 1 && trip->remote.reply.status != 429;
    if (clock_left_ms(carrier->paced_until_ms))
        carrier->retry_ms = clock_steady_ms() + carrier->pace_ms;
    depart(trip, TRIP_EXCHANGE);
}

static void start_stream(struct carrier *carrier, struct trip *trip)
{
    int ends[2] = { -1, -1 };
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    carrier->courier = (struct courier){ ends[0] };
    carrier->heard_ms = clock_steady_ms();
    carrier->heartbeat_ms = 0;
    carrier->silent_streams++;
    trip->socket = ends[1];
    trip->exec = (struct remote_exec){ outpost_command(carrier->tenancy, "carry", &trip->arena) };
    trip->resumes_first = false;
    depart(trip, TRIP_STREAM);
}

/* The heartbeat also shows up a parcel that was lost, as a gap. */
static void feed_stream(struct carrier *carrier)
{
    struct courier *courier = &carrier->courier;
    courier_flush(courier);
    if (courier_is_due(courier, carrier->duplex) || (!courier->output.size && !clock_left_ms(carrier->heartbeat_ms))) {
        courier_load(courier, carrier->duplex, (struct parcel){ .wait_ms = POLL_MS }, PARCEL_BYTES_MAX);
        carrier->heartbeat_ms = clock_steady_ms() + POLL_MS;
    }
}

/* The lane that should leave soon, if any. */
static struct trip *find_lane(struct carrier *carrier, bool has_news)
{
    struct trip *first = &carrier->lanes[0], *second = &carrier->lanes[1], *out = first->kind ? first : second;
    if (!out->kind)
        return first;
    return has_news && !out->is_brief && !(first->kind && second->kind) ? (out == first ? second : first) : NULL;
}

static void send_lane(struct carrier *carrier)
{
    const struct duplex *duplex = carrier->duplex;
    bool has_news = duplex_end(duplex) > greater(carrier->courier.sent, duplex->confirmed);
    struct trip *trip = find_lane(carrier, has_news);
    uint64_t soon_ms = clock_steady_ms() + (has_news ? GATHER_MS : IDLE_GATHER_MS);
    carrier->departure_ms = trip ? greater(lesser(carrier->departure_ms, soon_ms), carrier->retry_ms) : CLOCK_NEVER;
    if (!trip || clock_left_ms(carrier->departure_ms))
        return;
    carrier->departure_ms = CLOCK_NEVER;
    if (trip->remote.vendor->stream && !carrier->failures && carrier->silent_streams < SILENT_STREAMS_MAX &&
        trip == carrier->lanes && !carrier->lanes[1].kind)
        start_stream(carrier, trip);
    else
        start_exchange(carrier, trip);
}

/* By the wall clock, since the lease also runs while this machine sleeps. A step back makes it due as well. */
static void renew_lease(struct carrier *carrier)
{
    if (!carrier->lease.remote.vendor->keep_alive || carrier->lease.kind ||
        clock_wall_ms() - carrier->renewed_ms < lesser(LEASE_RENEWAL_MS, hosted_patience_ms() / 3))
        return;
    carrier->renewed_ms = clock_wall_ms();
    depart(&carrier->lease, TRIP_LEASE);
}

void carrier_send(struct carrier *carrier)
{
    if (carrier->lanes[0].kind != TRIP_STREAM)
        send_lane(carrier);
    if (carrier->lanes[0].kind == TRIP_STREAM)
        feed_stream(carrier);
    renew_lease(carrier);
}
