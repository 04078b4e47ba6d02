/*
 * `shoal bridge MODE DATA ID ATTEMPT`: one detached process for each hosted sandbox, which outlives the broker as the
 * monitor does. To `attend`, it takes a supervisor's descriptors from the monitor. To `salvage` a workspace it needs
 * no monitor, and only passes on requests.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/outpost_files.h"
#include "providers/hosted/carrier.h"

enum {
    DESCRIPTOR_CHANNEL = 3,
    MESSAGE_SIZE_MAX = 64,
    REQUEST_PATIENCE_MS = 5000,
    /* A client that knows nothing of restarts is kept waiting through one, as it is in any sandbox. */
    BROKER_PATIENCE_MS = 25000,
    CONNECTIONS_OUT_MAX = 512,
};

enum watch {
    WATCH_CHANNEL,
    WATCH_SERVICE,
    WATCH_CARRIER,
    WATCH_LISTENERS = WATCH_CARRIER + CARRIER_WATCH_COUNT,
};

struct listener {
    uint32_t number;
    int socket;
};

struct bridge {
    struct arena arena;
    struct sandbox sandbox;
    struct tenancy tenancy;
    struct tunnel tunnel;
    struct carrier carrier;
    struct error error;
    const char *record, *ways[WAYS_MAX]; /* NULL for a way that the sandbox was not given. */
    struct buffer listeners;
    uint32_t last_listener;
    int channel;
    uint64_t leave_ms;
    bool is_paused, has_work;
};

static uint32_t add_listener(struct bridge *bridge, uint32_t number, int socket)
{
    struct listener listener = { number, socket };
    BUFFER_PUSH(&bridge->listeners, listener);
    return number;
}

static void drop_listener(struct bridge *bridge, uint32_t number)
{
    struct listener *all = BUFFER_ITEMS(&bridge->listeners, struct listener);
    for (size_t count = BUFFER_COUNT(&bridge->listeners, struct listener), index = 0; index < count; index++)
        if (all[index].number == number) {
            close(all[index].socket);
            all[index] = all[count - 1];
            bridge->listeners.size -= sizeof *all;
            return;
        }
}

/* The socket that a local sandbox would have mounted there; NULL for any other path. */
static const char *host_path_of(struct bridge *bridge, const char *guest)
{
    if (strcmp(guest, GUEST_SOCKETS "/" BROKER_SOCKET_NAME) == 0)
        return arena_format(&bridge->arena, "%s/" BROKER_SOCKET, bridge->sandbox.data_dir);
    return path_is_within(guest, GUEST_LINK)
               ? SANDBOX_PATH(&bridge->sandbox, LINK_DIRECTORY "%s", guest + strlen(GUEST_LINK))
               : NULL;
}

static void introduce(struct bridge *bridge, int descriptor_count)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json launch;
    lseek(DESCRIPTOR_LAUNCH, 0, SEEK_SET);
    descriptor_read_all(DESCRIPTOR_LAUNCH, SIZE_MAX, &text, &bridge->error);
    scan_document(buffer_slice(&text), &launch);
    bridge->has_work = scan_is_true(scan_get(launch, "awaitsFiles"));
    struct entries forwards = scan_entries(scan_get(launch, "forwards"));
    for (size_t way = 0; way < WAYS_MAX && scan_next_entry(&forwards); way++)
        bridge->ways[way] = host_path_of(bridge, scan_text(scan_get(forwards.value, "socket"), &bridge->arena));
    for (int descriptor = DESCRIPTOR_FIRST_EXTRA; descriptor < descriptor_count; descriptor++)
        add_listener(bridge, (uint32_t)descriptor, descriptor);
    tunnel_send(&bridge->tunnel,
                (struct passage){ PASSAGE_LAUNCH, .number = (uint32_t)(descriptor_count - DESCRIPTOR_FIRST_EXTRA) },
                launch.text);
}

static bool attend(struct bridge *bridge)
{
    struct conduit conduit = conduit_on(-1, -1, -1);
    int descriptors[PROCESS_DESCRIPTORS_MAX];
    if (!conduit_connect(&conduit, SANDBOX_PATH(&bridge->sandbox, LINK_DIRECTORY "/" RENDEZVOUS_SOCKET),
                         &bridge->error))
        return false;
    fcntl(conduit.socket, F_SETFL, 0);
    int count = descriptors_receive(conduit.socket, descriptors, PROCESS_DESCRIPTORS_MAX);
    if (count < DESCRIPTOR_FIRST_EXTRA || !process_place_descriptors(descriptors, count))
        return fail_errno(&bridge->error, "cannot take descriptors from the monitor");
    bridge->channel = DESCRIPTOR_CHANNEL;
    bridge->leave_ms = CLOCK_NEVER;
    introduce(bridge, count);
    return true;
}

/* After the command's end, for a broker to come and release the sandbox. Leaving may be the end of its files. */
static void linger(struct bridge *bridge)
{
    bool guards_work = bridge->has_work && bridge->tenancy.remote.vendor->deletes_when_left;
    bridge->leave_ms = clock_steady_ms() + greater(hosted_patience_ms(), guards_work ? UNSAVED_WORK_SECONDS * 1000 : 0);
}

static bool salvage(struct bridge *bridge)
{
    const char *path = SANDBOX_PATH(&bridge->sandbox, SERVICE_FILE, bridge->sandbox.attempt);
    int descriptors[DESCRIPTOR_FIRST_EXTRA];
    memset(descriptors, -1, sizeof descriptors);
    unlink(path);
    bridge->has_work = true;
    linger(bridge);
    return (descriptors[DESCRIPTOR_SERVICE] = listen_at_path(path, &bridge->error)) >= 0 &&
           process_place_descriptors(descriptors, DESCRIPTOR_FIRST_EXTRA);
}

static bool can_pause(const struct remote *remote)
{
    return remote->vendor->pause && (!remote->vendor->can_pause || remote->vendor->can_pause(remote));
}

static bool set_paused(struct bridge *bridge, bool is_paused)
{
    struct remote *remote = &bridge->tenancy.remote;
    if (is_paused)
        carrier_recall(&bridge->carrier);
    if (is_paused != bridge->is_paused && !(is_paused ? remote->vendor->pause : remote->vendor->resume)(remote))
        return false;
    bridge->is_paused = is_paused;
    return true;
}

/* A paused sandbox can answer nothing, so the bridge does. False if the request is also the supervisor's to see. */
static bool answer_for_pause(struct bridge *bridge, struct json action, struct conduit *conduit)
{
    bool sleeps = scan_string_is(action, SLICE("sleep")), renews = scan_string_is(action, SLICE("renew"));
    if (sleeps || scan_string_is(action, SLICE("wake")))
        conduit_conclude(conduit, set_paused(bridge, sleeps) ? NULL : &bridge->error);
    else if (bridge->is_paused)
        conduit_conclude(conduit,
                         renews ? NULL : &(struct error){ STATUS_WRONG_STATE, "the sandbox is asleep; wake it first" });
    else
        return false;
    return !renews;
}

static void accept_request(struct bridge *bridge)
{
    CONDUIT_AUTO struct conduit conduit =
        conduit_on(accept4(DESCRIPTOR_SERVICE, NULL, NULL, SOCK_CLOEXEC), -1, REQUEST_PATIENCE_MS);
    BUFFER_AUTO struct buffer text = { 0 };
    struct json request;
    int received[2] = { -1, -1 };
    setsockopt(conduit.socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ REQUEST_PATIENCE_MS / 1000 },
               sizeof(struct timeval));
    descriptors_receive(conduit.socket, received, COUNT_OF(received));
    DESCRIPTOR_AUTO int file = received[0];
    if (!descriptor_read_all(file, SIZE_MAX, &text, &bridge->error) || scan_document(buffer_slice(&text), &request) ||
        (can_pause(&bridge->tenancy.remote) && answer_for_pause(bridge, scan_get(request, "do"), &conduit))) {
        descriptor_close(&received[1]);
        return;
    }
    uint32_t number = received[1] < 0 ? 0 : add_listener(bridge, ++bridge->last_listener, received[1]);
    tunnel_offer(&bridge->tunnel, conduit.socket, (struct passage){ PASSAGE_REQUEST, .number = number }, request.text);
    conduit.socket = -1;
}

/* Whatever the monitor says ends the sandbox, whose work must then be fetched. If resuming fails, the carrier retries.
 */
static void pass_control(struct bridge *bridge)
{
    char control;
    ssize_t size = read(bridge->channel, &control, 1);
    tunnel_send(&bridge->tunnel, (struct passage){ PASSAGE_CHANNEL }, (struct slice){ &control, size > 0 });
    if (size <= 0)
        descriptor_close(&bridge->channel);
    if (bridge->is_paused)
        set_paused(bridge, false);
    bridge->is_paused = false;
}

static void open_way(struct bridge *bridge, struct passage passage)
{
    const char *path = passage.number < WAYS_MAX ? bridge->ways[passage.number] : NULL;
    bridge->tunnel.is_broken |= passage.connection % 2;
    if (path && tunnel_count_joined(&bridge->tunnel) < CONNECTIONS_OUT_MAX)
        tunnel_dial(&bridge->tunnel, passage.connection, path, BROKER_PATIENCE_MS);
    else
        tunnel_join(&bridge->tunnel, passage.connection, -1);
}

static void obey(struct bridge *bridge, struct passage passage, struct slice bytes)
{
    if (passage.kind == PASSAGE_OUTPUT)
        descriptor_write_all(passage.number == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO, bytes);
    else if (passage.kind == PASSAGE_CHANNEL && bytes.size)
        send(bridge->channel, bytes.data, lesser(bytes.size, MESSAGE_SIZE_MAX), MSG_NOSIGNAL | MSG_DONTWAIT);
    else if (passage.kind == PASSAGE_CHANNEL)
        descriptor_close(&bridge->channel);
    else if (passage.kind == PASSAGE_ACTIVITY)
        futimens(DESCRIPTOR_ACTIVITY, NULL);
    else if (passage.kind == PASSAGE_UNHEARD)
        drop_listener(bridge, passage.number);
    else if (passage.kind == PASSAGE_OPEN)
        open_way(bridge, passage);
}

static void await_work(struct bridge *bridge)
{
    const struct listener *listeners = BUFFER_ITEMS(&bridge->listeners, struct listener);
    size_t count = BUFFER_COUNT(&bridge->listeners, struct listener);
    ARENA_AUTO struct arena arena = { 0 };
    struct pollfd *watched = arena_zeroed(&arena, (WATCH_LISTENERS + count) * sizeof *watched);
    watched[WATCH_CHANNEL] = (struct pollfd){ bridge->channel, POLLIN, 0 };
    watched[WATCH_SERVICE] = (struct pollfd){ DESCRIPTOR_SERVICE, POLLIN, 0 };
    for (size_t index = 0; index < count; index++)
        watched[WATCH_LISTENERS + index] =
            (struct pollfd){ bridge->is_paused ? -1 : listeners[index].socket, POLLIN, 0 };
    uint64_t due_ms =
        lesser(carrier_watch(&bridge->carrier, &watched[WATCH_CARRIER]), clock_steady_ms() + OUTPOST_TICK_MS);
    tunnel_wait(&bridge->tunnel, watched, WATCH_LISTENERS + count, clock_left_ms(due_ms));
    for (size_t index = 0; index < count; index++) {
        int caller =
            watched[WATCH_LISTENERS + index].revents ? accept4(listeners[index].socket, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (caller >= 0)
            tunnel_offer(&bridge->tunnel, caller, (struct passage){ PASSAGE_OPEN, .number = listeners[index].number },
                         NO_SLICE);
    }
    if (watched[WATCH_CHANNEL].revents)
        pass_control(bridge);
    if (watched[WATCH_SERVICE].revents)
        accept_request(bridge);
}

static bool step(struct bridge *bridge)
{
    struct passage passage;
    if (!bridge->is_paused)
        carrier_send(&bridge->carrier);
    await_work(bridge);
    tunnel_move(&bridge->tunnel);
    if (!carrier_receive(&bridge->carrier, &bridge->error))
        return false;
    for (struct slice bytes; tunnel_next(&bridge->tunnel, &passage, &bytes);)
        obey(bridge, passage, bytes);
    /* Not while a large workspace is on its way out. What the sandbox itself holds open does not count. */
    if (bridge->channel < 0 && (bridge->leave_ms == CLOCK_NEVER || tunnel_count_offered(&bridge->tunnel)))
        linger(bridge);
    return !bridge->tunnel.is_broken || fail(&bridge->error, STATUS_FAILED, "what it sends makes no sense");
}

static void serve(struct bridge *bridge)
{
    struct remote *remote = &bridge->tenancy.remote;
    const char *post = SANDBOX_PATH(&bridge->sandbox, BRIDGE_FILE, bridge->sandbox.attempt);
    DESCRIPTOR_AUTO int held = open(post, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    bool is_in_touch = flock(held, LOCK_SH) == 0 || fail_file(&bridge->error, "cannot lock", post);
    carrier_init(&bridge->carrier, &bridge->tenancy, &bridge->tunnel.duplex);
    while (is_in_touch && clock_left_ms(bridge->leave_ms) && access(bridge->record, F_OK) == 0 &&
           access(post, F_OK) == 0)
        is_in_touch = step(bridge);
    carrier_recall(&bridge->carrier);
    if (!is_in_touch)
        fprintf(stderr, "shoal: cannot reach the sandbox: %s\n", bridge->error.text);
    /* No broker has come. The bill ends here, unless that would lose work. */
    else if (!clock_left_ms(bridge->leave_ms) && !bridge->has_work)
        remote->vendor->destroy(remote);
    else if (!clock_left_ms(bridge->leave_ms) && can_pause(remote))
        remote->vendor->pause(remote);
}

static bool open_bridge(struct bridge *bridge, struct words words)
{
    if (words.count != 4)
        return fail(&bridge->error, STATUS_INVALID_PARAMS, "this command is only for the broker to run");
    if (!sandbox_locate(&bridge->sandbox, words.items[1], words.items[2], (unsigned)strtoul(words.items[3], NULL, 10),
                        &bridge->arena, &bridge->error) ||
        !tenancy_open(&bridge->tenancy, &bridge->sandbox, &bridge->error))
        return false;
    bridge->record = tenancy_path(&bridge->sandbox);
    return strcmp(words.items[0], "salvage") == 0 ? salvage(bridge) : attend(bridge);
}

int bridge_main(struct words arguments)
{
    static struct bridge bridge = { .tunnel.last_id = 1, .last_listener = PROCESS_DESCRIPTORS_MAX, .channel = -1 };
    signal(SIGPIPE, SIG_IGN);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    if (!open_bridge(&bridge, arguments)) {
        fputs(bridge.error.text, stderr);
        return 1;
    }
    pid_t detached = fork();
    if (detached == 0)
        serve(&bridge);
    _exit(detached < 0);
}
