/* The outpost's loop: what comes through the tunnel goes to the supervisor, and the reverse. */
#include "agent-client/remote/outpost.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/address.h"
#include "common/clock.h"
#include "common/conduit.h"
#include "common/file.h"
#include "common/process.h"

#define MIRROR_SOCKET PRIVATE_DIRECTORY "/listener.%u"

enum watch {
    WATCH_SIGNALS,
    WATCH_CHANNEL,
    WATCH_OUTPUT,
    WATCH_ERRORS,
    WATCH_WAYS,
    WATCH_DEPOT = WATCH_WAYS + WAYS_MAX,
    WATCH_COUNT = WATCH_DEPOT + COURIERS_MAX + 1,
};

enum {
    MIRROR_CHECK_MS = 1000,
    ANSWER_PATIENCE_MS = 1000,
};

int outpost_mirror(struct outpost *outpost, uint32_t number)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = arena_format(&arena, MIRROR_SOCKET, number);
    struct error ignored;
    unlink(path);
    BUFFER_PUSH(&outpost->mirrors, number);
    return listen_at_path(path, &ignored);
}

/* A socket of the wrong type finds out whether anything listens, without being a caller that it would have to serve. */
static bool is_unheard(const char *path)
{
    struct address address;
    struct error ignored;
    DESCRIPTOR_AUTO int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return address_of_path(path, &address, &ignored) &&
           connect(probe, (struct sockaddr *)&address.storage, address.size) < 0 && errno == ECONNREFUSED;
}

static void check_mirrors(struct outpost *outpost)
{
    ARENA_AUTO struct arena arena = { 0 };
    uint32_t *numbers = BUFFER_ITEMS(&outpost->mirrors, uint32_t);
    size_t kept = 0;
    for (size_t index = 0; index < BUFFER_COUNT(&outpost->mirrors, uint32_t); index++) {
        const char *path = arena_format(&arena, MIRROR_SOCKET, numbers[index]);
        if (is_unheard(path) && unlink(path) == 0)
            tunnel_send(&outpost->tunnel, (struct passage){ PASSAGE_UNHEARD, .number = numbers[index] }, NO_SLICE);
        else
            numbers[kept++] = numbers[index];
    }
    outpost->mirrors.size = kept * sizeof *numbers;
}

/* A URL that cannot be reached leaves the tunnel as the way. One that answers and is not to be trusted is an error. */
static bool open_way(int *way, const char *path, const char *public_url, struct error *remark)
{
    unlink(path);
    if ((*way = listen_at_path(path, remark)) < 0)
        return false;
    chmod(path, 0666);
    if (!*public_url || strcmp(path, GUEST_SOCKETS "/" BROKER_SOCKET_NAME) != 0)
        return true;
    if (!public_url_serve(public_url, *way, remark))
        return remark->status == STATUS_UNAVAILABLE;
    *way = -1;
    return true;
}

static bool launch(struct outpost *outpost, struct json request, struct error *remark)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *url = scan_text(scan_get(request, "publicUrl"), &arena);
    struct json description;
    if (outpost->tenant.stage != STAGE_BEFORE)
        return true;
    scan_document(buffer_slice(&outpost->tenant.launch), &description);
    struct entries forwards = scan_entries(scan_get(description, "forwards"));
    for (size_t way = 0; way < WAYS_MAX && scan_next_entry(&forwards); way++) {
        const char *path = scan_text(scan_get(forwards.value, "socket"), &arena);
        if (*path && !open_way(&outpost->ways[way], path, url, remark))
            return false;
    }
    return tenant_launch(outpost, description, remark);
}

static int answer_launch(struct outpost *outpost, struct json request)
{
    int ends[2] = { -1, -1 };
    struct error remark = { 0 }, ignored;
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    CONDUIT_AUTO struct conduit conduit = conduit_on(ends[1], -1, ANSWER_PATIENCE_MS);
    if (launch(outpost, request, &remark))
        conduit_send(&conduit, CONDUIT_DONE, slice_of(remark.text), NO_SLICE, &ignored);
    else
        conduit_conclude(&conduit, &remark);
    return ends[0];
}

/* Returns the socket on which the answer will come. */
static int pass_request(struct outpost *outpost, uint32_t mirror, struct slice text)
{
    struct json request;
    struct error ignored;
    scan_document(text, &request);
    if (scan_string_is(scan_get(request, "do"), SLICE("launch")))
        return answer_launch(outpost, request);
    struct conduit conduit = conduit_on(-1, -1, -1);
    DESCRIPTOR_AUTO int file = descriptor_holding(text), listener = mirror ? outpost_mirror(outpost, mirror) : -1;
    if (!conduit_connect(&conduit, SERVICE_SOCKET, &ignored) ||
        !descriptors_send(conduit.socket, (int[]){ file, listener }, listener < 0 ? 1 : 2))
        conduit_fini(&conduit);
    return conduit.socket;
}

static void obey(struct outpost *outpost, struct passage passage, struct slice bytes)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (passage.kind == PASSAGE_CHANNEL) {
        tenant_tell(outpost, bytes);
    } else if (passage.kind == PASSAGE_OPEN) {
        tunnel_dial(&outpost->tunnel, passage.connection, arena_format(&arena, MIRROR_SOCKET, passage.number), 0);
    } else if (passage.kind == PASSAGE_REQUEST) {
        tunnel_join(&outpost->tunnel, passage.connection, pass_request(outpost, passage.number, bytes));
    } else if (passage.kind == PASSAGE_LAUNCH) {
        buffer_append(&outpost->tenant.launch, bytes);
        outpost->tenant.extra_count = lesser(passage.number, PROCESS_DESCRIPTORS_MAX - DESCRIPTOR_FIRST_EXTRA);
    }
}

static void await_work(struct outpost *outpost, int signals, struct pollfd watched[WATCH_COUNT])
{
    bool has_room = tunnel_has_room(&outpost->tunnel);
    watched[WATCH_SIGNALS] = (struct pollfd){ signals, POLLIN, 0 };
    watched[WATCH_CHANNEL] = (struct pollfd){ outpost->tenant.channel, POLLIN, 0 };
    watched[WATCH_OUTPUT] = (struct pollfd){ has_room ? outpost->tenant.outputs[0] : -1, POLLIN, 0 };
    watched[WATCH_ERRORS] = (struct pollfd){ has_room ? outpost->tenant.outputs[1] : -1, POLLIN, 0 };
    for (uint32_t way = 0; way < WAYS_MAX; way++)
        watched[WATCH_WAYS + way] = (struct pollfd){ has_room ? outpost->ways[way] : -1, POLLIN, 0 };
    depot_watch(&outpost->depot, &watched[WATCH_DEPOT]);
    tunnel_wait(&outpost->tunnel, watched, WATCH_COUNT,
                clock_left_ms(lesser(outpost->depot.due_ms, clock_steady_ms() + OUTPOST_TICK_MS)));
}

static void step(struct outpost *outpost, const struct pollfd watched[WATCH_COUNT])
{
    struct tunnel *tunnel = &outpost->tunnel;
    struct passage passage;
    /* Output first: what an agent printed before it called the broker is kept by the time of that call. */
    tenant_listen(outpost);
    tunnel_move(tunnel);
    for (uint32_t way = 0; way < WAYS_MAX; way++) {
        int caller = watched[WATCH_WAYS + way].revents ? accept4(outpost->ways[way], NULL, NULL, SOCK_CLOEXEC) : -1;
        if (caller >= 0)
            tunnel_offer(tunnel, caller, (struct passage){ PASSAGE_OPEN, .number = way }, NO_SLICE);
    }
    depot_receive(&outpost->depot, &tunnel->duplex, &watched[WATCH_DEPOT]);
    for (struct slice bytes; tunnel_next(tunnel, &passage, &bytes);)
        obey(outpost, passage, bytes);
    depot_answer(&outpost->depot, &tunnel->duplex);
}

void outpost_serve(struct outpost *outpost)
{
    struct pollfd watched[WATCH_COUNT] = { 0 };
    struct error ignored;
    int signals = -1;
    memset(outpost->ways, -1, sizeof outpost->ways);
    process_take_stop_signals(&signals, &ignored);
    for (uint64_t check_ms = 0; !outpost->tunnel.is_broken && !watched[WATCH_SIGNALS].revents;) {
        if (!clock_left_ms(check_ms)) {
            check_mirrors(outpost);
            check_ms = clock_steady_ms() + MIRROR_CHECK_MS;
        }
        await_work(outpost, signals, watched);
        step(outpost, watched);
    }
}
