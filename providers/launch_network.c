/* Every way into and out of a sandbox: to the broker, through the gateway, to services, and from exposed ports. */
#include <fcntl.h>
#include <unistd.h>

#include "common/address.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"
#include "providers/gateway/gateway.h"
#include "providers/launch.h"
#include "providers/services/binding.h"
#include "providers/site.h"

enum {
    /* On the sandbox's own loopback. */
    BROKER_PORT = 7462,
    GATEWAY_PORT = 7463,
    FIRST_SERVICE_PORT = 7470,
};

bool launch_has_own_network(const struct launch *launch)
{
    unsigned capabilities = launch->order->provider->capabilities;
    return capabilities & CAN_RUN_REMOTELY || (capabilities & CAN_ISOLATE && !plan_has_host_network(launch->plan));
}

void launch_set_variable(struct launch *launch, const char *name, const char *value)
{
    words_add(&launch->identity, arena_format(launch->arena, "%s=%s", name, value), launch->arena);
}

static const char *loopback_url(struct launch *launch, unsigned port)
{
    return arena_format(launch->arena, "http://127.0.0.1:%u", port);
}

static void forward_to_socket(struct launch *launch, unsigned port, const char *socket)
{
    emit_open(&launch->forwards, NULL, '{');
    emit_number(&launch->forwards, "port", port);
    emit_text(&launch->forwards, "socket", socket);
    emit_close(&launch->forwards, '}');
}

static void introduce_broker(struct launch *launch)
{
    const struct order *order = launch->order;
    const char *url = launch_has_own_network(launch) ? loopback_url(launch, BROKER_PORT) : site_read(launch->sandbox->data_dir, launch->arena).url ?: order->url;
    const char *socket = order->provider->capabilities & CAN_ISOLATE
                             ? GUEST_SOCKETS "/" BROKER_SOCKET_NAME
                             : arena_format(launch->arena, "%s/" BROKER_SOCKET, launch->sandbox->data_dir);
    const char *const variables[][2] = {
        { "SHOAL_URL", url },
        { "SHOAL_SOCKET", socket },
        { "SHOAL_SESSION", order->session_id },
        { "SHOAL_AGENT", order->name },
        { "SHOAL_TOKEN", order->token },
        { "SANDBANK_RELAY_URL", url },
        { "SANDBANK_WS_URL", arena_format(launch->arena, "ws%s", url + strlen("http")) },
        { "SANDBANK_SESSION_ID", order->session_id },
        { "SANDBANK_SANDBOX_NAME", order->name },
        { "SANDBANK_AUTH_TOKEN", order->token },
    };
    for (size_t index = 0; index < COUNT_OF(variables); index++)
        launch_set_variable(launch, variables[index][0], variables[index][1]);
    if (launch->plan->workspace.name)
        launch_set_variable(launch, "SHOAL_WORKSPACE", launch->plan->workspace.name);
    if (launch_has_own_network(launch))
        forward_to_socket(launch, BROKER_PORT, socket);
}

static size_t bind_secrets(struct launch *launch, struct gateway_binding *bindings)
{
    size_t count = 0;
    for (const struct secret *secret = launch->plan->secrets;
         secret < launch->plan->secrets + launch->plan->secret_count; secret++) {
        char digits[33];
        random_hex(digits, sizeof digits - 1);
        const char *shown =
            secret->upstream ? arena_format(launch->arena, "shoal-placeholder-%s", digits) : secret->value;
        launch_set_variable(launch, secret->name, shown);
        if (secret->upstream)
            bindings[count++] = (struct gateway_binding){ secret->name, secret->value, shown, secret->upstream };
    }
    return count;
}

static void introduce_gateway(struct launch *launch, const struct gateway_plan *plan, unsigned port)
{
    const char *url = loopback_url(launch, port);
    for (const struct gateway_binding *binding = plan->bindings; binding < plan->bindings + plan->binding_count;
         binding++)
        launch_set_variable(launch, plan_url_variable(binding->name, launch->arena),
                            arena_format(launch->arena, "%s/%s", url, binding->name));
    if (launch_has_own_network(launch))
        forward_to_socket(launch, port, GUEST_LINK "/" GATEWAY_SOCKET);
    if (!plan->hosts.count)
        return;
    /* Programs differ in the case they look for, and Node.js has to be told to look. */
    const char *const variables[][2] = { { "HTTPS_PROXY", url },
                                         { "https_proxy", url },
                                         { "HTTP_PROXY", url },
                                         { "http_proxy", url },
                                         { "NO_PROXY", "localhost,127.0.0.1,::1" },
                                         { "no_proxy", "localhost,127.0.0.1,::1" },
                                         { "NODE_USE_ENV_PROXY", "1" } };
    for (size_t index = 0; index < COUNT_OF(variables); index++)
        launch_set_variable(launch, variables[index][0], variables[index][1]);
}

static int listen_in_link(struct launch *launch, const char *name, struct error *error)
{
    const char *path = SANDBOX_PATH(launch->sandbox, LINK_DIRECTORY "/%s", name);
    unlink(path);
    return directory_make(SANDBOX_PATH(launch->sandbox, LINK_DIRECTORY), error) ? listen_at_path(path, error) : -1;
}

/* All of a sandbox's gateways watch one lifeline, whose reading end is the caller's to close. */
static bool run_gateway(struct launch *launch, struct gateway_plan *plan, int *lifeline, struct error *error)
{
    int ends[2];
    if (*lifeline < 0) {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno(error, "cannot start the gateway");
        *lifeline = ends[0];
        launch->descriptors[DESCRIPTOR_LIFELINE] = ends[1];
    }
    plan->lifeline = *lifeline;
    return gateway_start(plan, error);
}

static bool start_gateway(struct launch *launch, int *lifeline, struct error *error)
{
    struct gateway_binding bindings[SECRETS_MAX];
    struct gateway_plan plan = { launch->plan->hosts, bindings, bind_secrets(launch, bindings),
                                 plan_secret_values(launch->plan, launch->arena), launch->sandbox->directory };
    unsigned port = launch_has_own_network(launch) ? GATEWAY_PORT : 0;
    if (!plan.hosts.count && !plan.binding_count)
        return true;
    DESCRIPTOR_AUTO int listener = plan.listener =
        port ? listen_in_link(launch, GATEWAY_SOCKET, error) : listen_on_loopback(&port, error);
    if (listener < 0)
        return false;
    introduce_gateway(launch, &plan, port);
    return run_gateway(launch, &plan, lifeline, error);
}

/* Changes `dsn` to where the sandbox finds the database. */
static bool relay_service(struct launch *launch, struct dsn *dsn, unsigned port, int *lifeline, struct error *error)
{
    struct arena *arena = launch->arena;
    const char *name = arena_format(arena, "service.%u.sock", port);
    struct gateway_plan plan = { .directory = launch->sandbox->directory, .database = dsn_url(dsn, arena) };
    DESCRIPTOR_AUTO int listener = plan.listener = listen_in_link(launch, name, error);
    forward_to_socket(launch, port, arena_format(arena, GUEST_LINK "/%s", name));
    *dsn = (struct dsn){ "127.0.0.1", arena_format(arena, "%u", port), dsn->user, dsn->database, dsn->password };
    WORDS_ADD(&dsn->settings, arena, "sslmode", "disable");
    return listener >= 0 && run_gateway(launch, &plan, lifeline, error);
}

static bool introduce_services(struct launch *launch, int *lifeline, struct error *error)
{
    bool is_closed = launch->order->provider->capabilities & CAN_CLOSE_NETWORK && !plan_has_host_network(launch->plan);
    unsigned port = FIRST_SERVICE_PORT;
    SCAN_EACH (entry, launch->plan->services) {
        struct binding binding = binding_of(entry.value, launch->arena);
        struct dsn dsn;
        if (!dsn_read(binding.url, &dsn, launch->arena, error) ||
            (is_closed && !relay_service(launch, &dsn, port++, lifeline, error)))
            return false;
        struct words variables = binding_variables(&binding, &dsn, launch->arena);
        for (size_t index = 0; index < variables.count; index += 2)
            launch_set_variable(launch, variables.items[index], variables.items[index + 1]);
    }
    return true;
}

/* Bound now, so that a port that is taken fails the spawn before anything runs. */
static bool expose(struct launch *launch, struct port port, struct error *error)
{
    struct sandbox before = *launch->sandbox;
    before.attempt--;
    /* A later attempt keeps the URL. */
    port.host = port.host ?: sandbox_exposed_port(&before, port.guest);
    struct site site = site_read(launch->sandbox->data_dir, launch->arena);
    int listener = site_expose(&site, &port.host, error);
    if (listener < 0)
        return false;
    emit_open(&launch->forwards, NULL, '{');
    emit_number(&launch->forwards, "descriptor", (uint64_t)launch_pass(launch, listener));
    emit_number(&launch->forwards, "toPort", port.guest);
    emit_close(&launch->forwards, '}');
    return sandbox_record_port(launch->sandbox, port, error);
}

bool launch_open_network(struct launch *launch, struct error *error)
{
    for (size_t index = 0; index < launch->plan->port_count; index++)
        if (!expose(launch, launch->plan->ports[index], error))
            return false;
    DESCRIPTOR_AUTO int lifeline = -1;
    if (!start_gateway(launch, &lifeline, error) || !introduce_services(launch, &lifeline, error))
        return false;
    /* Last, so that no secret takes the place of the agent's identity. */
    if (*launch->order->token)
        introduce_broker(launch);
    return true;
}
