#include "broker/tenants/rights.h"

#include "broker/tenants/quotas.h"
#include "common/destination.h"

enum {
    NEVER = 1 << 30, /* No grant opens it. */
    /* git runs on the host, with the operator's credentials, and takes a path as well as any URL. */
    FETCHES = GRANT_HOST_FILES | GRANT_HOST_NETWORK,
};

/* Those with which a workspace's method touches nothing but the workspace and transfers. */
#define WORKSPACE_PARAMETERS                                                                                           \
    "sessionId workspace area agent op type encoding transferId progressId kind label ref lock action branch mode "    \
    "resolution as host message offer data path from to start text targetPath payload metadata operations read "       \
    "write injected removed conflictRoot ifMatch limit offset length after startLine wait ttlMs recursive missingOk "  \
    "overwrite executable patch force dryRun revoke git merge partial deleteMissing automatic"
#define HOST_PATH_PARAMETERS "directory upper file repository gitBranch"
/* An actor stores what these add, and an actor's own calls are not held to the quota. */
#define GROWING_JOBS                                                                                                   \
    "workspace.write workspace.append workspace.mkdir workspace.move workspace.transaction workspace.checkpoint "      \
    "workspace.log workspace.lock workspace.create workspace.import workspace.begin skill.add"

bool rights_include(const struct call *call, enum grant grant)
{
    struct error ignored;
    if (tenant_is_operator(&call->peer->tenant))
        return true;
    const struct account *account = account_find(call->broker, &call->peer->tenant, &ignored);
    return account && account->terms.grants & grant;
}

static bool require(struct call *call, unsigned needed, const char *what)
{
    const struct account *account = account_find(call->broker, &call->peer->tenant, call->error);
    if (!account)
        return false;
    unsigned missing = needed & ~account->terms.grants;
    if (missing & NEVER)
        return fail(call->error, STATUS_FORBIDDEN, "%s is for the broker's operator, and not for a tenant", what);
    return !missing || fail(call->error, STATUS_FORBIDDEN, "%s takes the grant %s, which tenant '%s' lacks", what,
                            grant_name(missing), account->tenant.name);
}

static unsigned needs_of_provider(const struct provider *provider)
{
    return provider->capabilities & CAN_RUN_REMOTELY ? GRANT_HOSTED
           : !(provider->capabilities & CAN_ISOLATE) ? GRANT_PROCESS
           : strcmp(provider->name, "local") != 0    ? GRANT_DOCKER
                                                     : 0;
}

/* Each is looked at, since a parameter may be given twice. */
static bool check_parameters(struct call *call, unsigned (*needs_of)(struct slice name, struct slice value))
{
    SCAN_EACH (entry, call->envelope->params) {
        struct slice name = scan_string(entry.key, &call->arena);
        unsigned needed = entry.value.kind == KIND_NULL ? 0 : needs_of(name, scan_string(entry.value, &call->arena));
        if (needed && !require(call, needed,
                               arena_format(&call->arena, "%s with %.*s", call->method->name.data,
                                            SLICE_ARGS(slice_head(name, 100)))))
            return false;
    }
    return true;
}

static unsigned needs_of_workspace(struct slice name, struct slice value)
{
    if (slice_lists(SLICE(HOST_PATH_PARAMETERS), ' ', name))
        return GRANT_HOST_FILES;
    return slice_lists(SLICE(WORKSPACE_PARAMETERS), ' ', name) ? 0 : NEVER;
}

static unsigned needs_of_skill(struct slice name, struct slice value)
{
    return slice_is(name, "url") ? FETCHES : 0;
}

/* A name that is no provider's is left for the job to refuse. */
static unsigned needs_of_volume(struct slice name, struct slice value)
{
    ARENA_AUTO struct arena arena = { 0 };
    const struct provider *provider = slice_is(name, "provider") ? provider_find(arena_text(&arena, value)) : NULL;
    return provider ? needs_of_provider(provider) : 0;
}

/* The first row that fits counts. A name that ends with a dot covers that family. */
static const struct right {
    const char *name;
    unsigned needed;
    unsigned (*needs_of)(struct slice name, struct slice value); /* Optional: what a parameter adds to that. */
} rights[] = {
    { "message." },
    { "context." },
    { "queue." },
    { "topic." },
    { "question." },
    { "events." },
    { "turn." },
    { "session." },
    { "transfer." },
    { "workspace.bind", NEVER },
    { "workspace.", .needs_of = needs_of_workspace },
    { "sandbox.gc", NEVER },
    { "sandbox.exposePort", GRANT_PORTS },
    { "sandbox." },
    { "snapshot." },
    { "volume.", .needs_of = needs_of_volume },
    { "skill.", .needs_of = needs_of_skill },
    { "container.setKey", NEVER },
    { "container." },
    { "webhook.add", GRANT_HOST_NETWORK },
    { "webhook." },
    { "a2a.add", GRANT_HOST_NETWORK },
    { "a2a." },
    { "harness.", GRANT_HARNESS },
    { "memory.", GRANT_HARNESS },
    { "tool.", GRANT_HARNESS },
    { "audit.", GRANT_HARNESS },
    { "provider.list" },
    { "broker.status" },
};

static const struct right *right_to(struct slice method)
{
    static const struct right unlisted = { .needed = NEVER };
    for (const struct right *right = rights; right < rights + COUNT_OF(rights); right++) {
        struct slice name = slice_of(right->name);
        if (name.data[name.size - 1] == '.' ? slice_starts_with(method, name) : slice_equals(method, name))
            return right;
    }
    return &unlisted;
}

bool rights_check_call(struct call *call)
{
    const struct method *method = call->method;
    /* These carry out what has been allowed already. */
    if (call->peer->credential & (CREDENTIAL_ACTOR | CREDENTIAL_BROKER) || method->flags & METHOD_AUTHENTICATES)
        return true;
    const struct right *right = right_to(method->name);
    const struct account *account = account_find(call->broker, &call->peer->tenant, call->error);
    if (!account || (right->needed && !require(call, right->needed, method->name.data)) ||
        (right->needs_of && !check_parameters(call, right->needs_of)))
        return false;
    bool grows = method->flags & METHOD_GROWS ||
                 (method->flags & METHOD_GLOBAL && slice_lists(SLICE(GROWING_JOBS), ' ', method->name));
    return !grows || quota_check(account, QUOTA_BYTES, account->bytes, call->error);
}

/* The gateway itself refuses a name that leads to such an address. */
static bool names_private_address(struct words hosts)
{
    for (size_t index = 0; index < hosts.count; index++) {
        struct destination host;
        struct error ignored;
        if (destination_read(slice_of(hosts.items[index]), 0, &host, &ignored) && host.is_address &&
            !destination_is_public(&host))
            return true;
    }
    return false;
}

static bool is_brokers_upstream(struct call *call, const struct secret *secret)
{
    return rights_include(call, GRANT_MODEL) &&
           slice_is(slice_of(variable(plan_url_variable(secret->name, &call->arena))), secret->upstream);
}

/* The gateway dials an upstream wherever that is, so a tenant has only those that the operator has named. */
static bool chooses_upstream(struct call *call, const struct plan *plan)
{
    for (const struct secret *secret = plan->secrets; secret < plan->secrets + plan->secret_count; secret++)
        if (secret->upstream && !adapters_name_upstream(&call->broker->settings.adapters, secret->upstream) &&
            !is_brokers_upstream(call, secret))
            return true;
    return false;
}

bool rights_check_sandbox(struct call *call, const struct provider *provider, const struct plan *plan)
{
    if (tenant_is_operator(&call->peer->tenant))
        return true;
    const struct {
        bool is_asked;
        unsigned needed;
        const char *what;
    } ways[] = {
        { plan->mount_count, GRANT_HOST_FILES, "a mount" },
        { plan->image && strcmp(provider->name, "local") == 0, GRANT_HOST_FILES, "an image directory" },
        { plan_has_host_network(plan), GRANT_HOST_NETWORK, "the host's network" },
        { names_private_address(plan->hosts), GRANT_HOST_NETWORK, "allowing an address that is not public" },
        { chooses_upstream(call, plan), GRANT_HOST_NETWORK, "an upstream that no adapter names" },
        { plan->port_count, GRANT_PORTS, "exposing a port" },
        { scan_count(scan_get(plan->sidecar, "repositories")), FETCHES, "a skill repository" },
        { scan_string_is(scan_get(plan->driven, "protocol"), SLICE(PLANNER_PROTOCOL)), GRANT_HARNESS, "the planner" },
        { scan_count(plan->services), NEVER, "a service" },
    };
    for (size_t index = 0; index < COUNT_OF(ways); index++)
        if (ways[index].is_asked && !require(call, ways[index].needed, ways[index].what))
            return false;
    return require(call, needs_of_provider(provider), arena_format(&call->arena, "the %s provider", provider->name));
}
