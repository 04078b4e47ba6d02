/* The gateway's process. Each connection has a thread, so resolving a name or waiting for a reader delays no other. */
#include "providers/gateway/gateway.h"

#include <errno.h>
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "providers/gateway/bound.h"
#include "providers/gateway/limits.h"
#include "providers/gateway/route.h"
#include "providers/services/relay.h"

enum {
    LISTENER = 3,
    LIFELINE = 4,
    PLAN_SIZE_MAX = 16 * 1024 * 1024,
    STACK_SIZE = 512 * 1024,
    ACCEPT_PAUSE_MS = 100,
};

struct gateway {
    struct gateway_plan plan;
    struct arena arena;
    struct refusals refusals;
    atomic_uint connection_count;
};

struct admission {
    struct gateway *gateway;
    struct guest guest;
};

static const struct field binding_fields[] = {
    { FIELD("name", FIELD_TEXT, struct gateway_binding, name), true },
    { FIELD("value", FIELD_TEXT, struct gateway_binding, value), true },
    { FIELD("placeholder", FIELD_TEXT, struct gateway_binding, placeholder), true },
    { FIELD("upstream", FIELD_TEXT, struct gateway_binding, upstream), true },
    { 0 },
};

static bool read_bindings(struct json list, struct gateway_plan *plan, struct arena *arena, struct error *error)
{
    struct gateway_binding *bindings = arena_zeroed(arena, scan_count(list) * sizeof *bindings);
    plan->bindings = bindings;
    SCAN_EACH (entry, list) {
        struct gateway_binding *binding = &bindings[plan->binding_count++];
        if (!fields_read(binding_fields, entry.value, binding, arena, error) || !bound_check(binding, error))
            return false;
        words_add(&plan->secrets, binding->value, arena);
    }
    return true;
}

static bool read_plan(struct gateway_plan *plan, struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json document;
    if (isatty(STDIN_FILENO) || !descriptor_read_all(STDIN_FILENO, PLAN_SIZE_MAX, &text, error) ||
        scan_document(buffer_slice(&text), &document) != SCAN_FINE)
        return fail(error, STATUS_INVALID_PARAMS, "there is no plan on standard input: the broker starts this command");
    SCAN_EACH (entry, scan_get(document, "secrets"))
        words_add(&plan->secrets, scan_text(entry.value, arena), arena);
    SCAN_EACH (entry, scan_get(document, "hosts")) {
        const char *rule = scan_text(entry.value, arena);
        if (!gateway_check_host(rule, error))
            return false;
        words_add(&plan->hosts, rule, arena);
    }
    plan->database = scan_get(document, "database").kind ? scan_text(scan_get(document, "database"), arena) : NULL;
    return read_bindings(scan_get(document, "bindings"), plan, arena, error);
}

static bool prepare(struct gateway *gateway, struct error *error)
{
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot protect the process");
    prctl(PR_SET_NAME, "shoal-gateway");
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 1);
    /* A forwarded request takes several descriptors. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });
    return read_plan(&gateway->plan, &gateway->arena, error) &&
           refusals_init(&gateway->refusals, gateway->plan.secrets, &gateway->arena, error);
}

/* Not at the start: it costs memory, which a sandbox that never connects need not pay. */
static void prepare_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static void *host_guest(void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_curl);
    struct admission *admission = argument;
    struct gateway *gateway = admission->gateway;
    if (gateway->plan.database)
        relay_serve(gateway->plan.database, &admission->guest);
    else
        route_requests(&gateway->plan, &gateway->refusals, &admission->guest);
    guest_close(&admission->guest, GATEWAY_SETUP_MS);
    free(admission);
    if (--gateway->connection_count == 0)
        malloc_trim(0);
    return NULL;
}

static bool start_thread(struct admission *admission)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int result = pthread_create(&thread, &attributes, host_guest, admission);
    pthread_attr_destroy(&attributes);
    return result == 0;
}

static void admit(struct gateway *gateway)
{
    int descriptor = accept4(LISTENER, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) {
        if (errno != EAGAIN)
            clock_sleep_ms(ACCEPT_PAUSE_MS);
        return;
    }
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    struct admission *admission = memory_zeroed(sizeof *admission);
    *admission = (struct admission){ gateway, { .socket = descriptor } };
    if (++gateway->connection_count <= GATEWAY_CONNECTIONS_MAX && start_thread(admission))
        return;
    gateway->connection_count--;
    const struct error crowded = { STATUS_LIMIT_REACHED, "this sandbox has too many connections open" };
    if (gateway->plan.database)
        relay_refuse(&admission->guest, &crowded);
    else
        guest_refuse(&admission->guest, "503 Service Unavailable", crowded.text);
    guest_close(&admission->guest, 0);
    free(admission);
}

static void serve(struct gateway *gateway)
{
    for (char byte;;) {
        struct pollfd events[] = { { LIFELINE, POLLIN }, { gateway->refusals.timer, POLLIN }, { LISTENER, POLLIN } };
        poll(events, COUNT_OF(events), -1);
        if (events[0].revents && read(LIFELINE, &byte, 1) <= 0)
            return;
        if (events[1].revents)
            refusals_flush(&gateway->refusals);
        if (events[2].revents)
            admit(gateway);
    }
}

int gateway_main(void)
{
    struct gateway gateway = { 0 };
    struct error error;
    pid_t child = -1;
    if (prepare(&gateway, &error) && (child = fork()) < 0)
        error_set_errno(&error, "cannot detach");
    if (child < 0)
        fprintf(stderr, "%s\n", error.text);
    if (child == 0) {
        serve(&gateway);
        refusals_flush(&gateway.refusals);
    }
    /* Other threads may be inside libraries whose exit handlers would free what they use. */
    _exit(child < 0);
}
