/* Every way into and out of a sandbox: to the broker, through the gateway, and from exposed ports. */
#include <fcntl.h>
#include <unistd.h>

#include "common/address.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"
#include "providers/gateway/gateway.h"
#include "providers/launch.h"

enum {
    /* On the sandbox's own loopback. */
    BROKER_PORT = 7462,
    GATEWAY_PORT = 7463,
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
    const char *url = launch_has_own_network(launch) ? loopback_url(launch, BROKER_PORT) : order->url;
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

static int listen_for_gateway(struct launch *launch, unsigned *port, struct error *error)
{
    const char *path = SANDBOX_PATH(launch->sandbox, LINK_DIRECTORY "/" GATEWAY_SOCKET);
    *port = launch_has_own_network(launch) ? GATEWAY_PORT : 0;
    if (!*port)
        return listen_on_loopback(port, error);
    unlink(path);
    return directory_make(SANDBOX_PATH(launch->sandbox, LINK_DIRECTORY), error) ? listen_at_path(path, error) : -1;
}

static bool start_gateway(struct launch *launch, struct error *error)
{
    struct gateway_binding bindings[SECRETS_MAX];
    struct gateway_plan plan = { launch->plan->hosts, bindings, bind_secrets(launch, bindings),
                                 plan_secret_values(launch->plan, launch->arena), launch->sandbox->directory };
    int lifeline[2];
    unsigned port;
    if (!plan.hosts.count && !plan.binding_count)
        return true;
    DESCRIPTOR_AUTO int listener = plan.listener = listen_for_gateway(launch, &port, error);
    if (listener < 0 || (pipe2(lifeline, O_CLOEXEC) < 0 && !fail_errno(error, "cannot start the gateway")))
        return false;
    DESCRIPTOR_AUTO int watched = plan.lifeline = lifeline[0];
    launch->descriptors[DESCRIPTOR_LIFELINE] = lifeline[1];
    introduce_gateway(launch, &plan, port);
    return gateway_start(&plan, error);
}

/* Bound now, so that a port that is taken fails the spawn before anything runs. */
static bool expose(struct launch *launch, struct port port, struct error *error)
{
    struct sandbox before = *launch->sandbox;
    before.attempt--;
    /* A later attempt keeps the URL. */
    port.host = port.host ?: sandbox_exposed_port(&before, port.guest);
    int listener = listen_on_loopback(&port.host, error);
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
    if (!start_gateway(launch, error))
        return false;
    /* Last, so that no secret takes the place of the agent's identity. */
    if (*launch->order->token)
        introduce_broker(launch);
    return true;
}
