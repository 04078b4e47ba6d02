#include "broker/nodes/placement.h"

#include <inttypes.h>

#include "broker/nodes/census.h"
#include "common/clock.h"

struct wish {
    struct call *call;
    const struct provider *provider;
    const struct plan *plan;
    struct slice wanted;
    const struct machine *anchor; /* The only one that will do; or NULL. */
    const char *tie;              /* What holds it there. */
};

static bool is_called(const struct machine *machine, struct slice wanted, struct arena *arena)
{
    return slice_equals(machine->name, wanted) || slice_is(wanted, node_id_text(machine->id, arena));
}

struct machine *placement_find(struct call *call, struct slice wanted)
{
    struct machine *found = NULL;
    TABLE_EACH (struct machine, machine, &call->broker->nodes->machines)
        if (is_called(machine, wanted, &call->arena) && !(found && machine_is_up(found)))
            found = machine;
    if (!found)
        error_set(call->error, STATUS_NOT_FOUND, "there is no node '%.*s'", SLICE_ARGS(slice_head(wanted, 100)));
    return found;
}

static bool has_in_stock(struct call *call, const struct machine *machine, enum shelf shelf, const char *name)
{
    const struct tenant *tenant = &call->peer->tenant;
    const char *path = arena_format(&call->arena, "%ss/%s", shelf_noun(shelf), name);
    if (!tenant_is_operator(tenant))
        path = arena_format(&call->arena, TENANTS_DIRECTORY "/%s/%s", tenant->name, path);
    SCAN_EACH (entry, ((struct json){ machine->stock, machine->stock.size ? KIND_ARRAY : KIND_ABSENT }))
        if (scan_string_is(entry.value, slice_of(path)))
            return true;
    return false;
}

/* This broker's own is the first in the table. */
struct machine *placement_find_holder(struct call *call, enum shelf shelf, const char *name)
{
    TABLE_EACH (struct machine, machine, &call->broker->nodes->machines)
        if (has_in_stock(call, machine, shelf, name))
            return machine;
    return NULL;
}

bool machine_shares_content(const struct nodes *nodes, const struct machine *machine)
{
    return machine == nodes->own || (machine->sees_content && nodes->own->sees_content);
}

static bool has_upstream_on_loopback(const struct plan *plan)
{
    for (const struct secret *secret = plan->secrets; secret < plan->secrets + plan->secret_count; secret++)
        if (secret->upstream && (strstr(secret->upstream, "://127.") || strstr(secret->upstream, "://localhost") ||
                                 strstr(secret->upstream, "://[::1]")))
            return true;
    return false;
}

/* What would mean something else on another machine than the caller's; or NULL. */
static const char *tie_of(const struct provider *provider, const struct plan *plan)
{
    const struct {
        bool holds;
        const char *what;
    } ties[] = {
        { provider->capabilities & CAN_RUN_REMOTELY, "a hosted provider's key" },
        { !(provider->capabilities & CAN_ISOLATE), "a provider without isolation" },
        { plan->mount_count, "a mount" },
        { plan->image && plan->image[0] == '/', "an image directory" },
        { plan->port_count, "a port" },
        { scan_count(plan->services), "a service" },
        { has_upstream_on_loopback(plan), "an upstream on loopback" },
        { plan->sidecar.kind, "a container" },
    };
    for (size_t index = 0; index < COUNT_OF(ties); index++)
        if (ties[index].holds)
            return ties[index].what;
    return NULL;
}

/* One that no machine is known to have is left to this broker's provider, which will say so. */
static const char *lack_of(const struct wish *wish, const struct machine *machine, enum shelf shelf, const char *name)
{
    struct call *call = wish->call;
    bool has_it = has_in_stock(call, machine, shelf, name) ||
                  (machine == call->broker->nodes->own && !placement_find_holder(call, shelf, name));
    return has_it ? NULL : arena_format(&call->arena, "lacks %s '%s'", shelf_noun(shelf), name);
}

/* Other than a lack of room; or NULL. */
static const char *objection_to(const struct wish *wish, const struct machine *machine)
{
    const struct plan *plan = wish->plan;
    struct arena *arena = &wish->call->arena;
    const char *lack = plan->snapshot ? lack_of(wish, machine, SHELF_SNAPSHOTS, plan->snapshot) : NULL;
    for (size_t index = 0; !lack && index < plan->volume_count; index++)
        lack = lack_of(wish, machine, SHELF_VOLUMES, plan->volumes[index].host);
    if (lack)
        return lack;
    if (!machine_is_up(machine))
        return "is away";
    if (machine->providers.size && !slice_lists(machine->providers, ',', slice_of(wish->provider->name)))
        return arena_format(arena, "does not offer the %s provider", wish->provider->name);
    if ((plan->workspace.name || plan->skills.count) && !machine_shares_content(wish->call->broker->nodes, machine))
        return "does not share the broker's --content-dir, which has the workspaces and skills";
    return NULL;
}

static bool is_candidate(const struct wish *wish, const struct machine *machine)
{
    return machine->name.size && (!wish->anchor || machine == wish->anchor) &&
           (!wish->wanted.data || is_called(machine, wish->wanted, &wish->call->arena));
}

/* 0 if it is full. One that states no capacity comes after any that has room. */
static uint64_t merit_of(const struct wish *wish, const struct machine *machine)
{
    if (!machine->capacity.given || wish->provider->capabilities & CAN_RUN_REMOTELY)
        return 1;
    uint64_t used = census_used(wish->call->broker->nodes, machine);
    return used < machine->capacity.value ? 1 + machine->capacity.value - used : 0;
}

static bool refuse(const struct wish *wish)
{
    struct call *call = wish->call;
    BUFFER_AUTO struct buffer reasons = { 0 };
    enum status status = STATUS_UNSUPPORTED;
    TABLE_EACH (struct machine, machine, &call->broker->nodes->machines) {
        if (!is_candidate(wish, machine))
            continue;
        const char *objection = objection_to(wish, machine);
        status = objection && machine_is_up(machine) ? status : STATUS_LIMIT_REACHED;
        buffer_format(
            &reasons, "%s'%s' %s", reasons.size ? "; " : "", machine->name.data,
            objection ?: arena_format(&call->arena, "is full, with a capacity of %" PRIu64, machine->capacity.value));
    }
    if (wish->anchor)
        return fail(call->error, status, "%s ties the sandbox to one node, and %s", wish->tie,
                    reasons.size ? buffer_text(&reasons) : "that is not the one named");
    return fail(call->error, status, "no node can take the sandbox: %s", buffer_text(&reasons));
}

static bool has_choice_to_make(const struct wish *wish)
{
    bool has_limit = false;
    TABLE_EACH (struct machine, machine, &wish->call->broker->nodes->machines)
        has_limit |= machine->capacity.given;
    return has_limit || wish->wanted.data ||
           (wish->call->broker->nodes->machines.count > 1 &&
            (wish->plan->snapshot || wish->plan->volume_count || wish->anchor));
}

bool placement_choose(struct call *call, const struct provider *provider, const struct plan *plan, struct slice wanted,
                      bool is_first, uint64_t *home)
{
    struct nodes *nodes = call->broker->nodes;
    struct wish wish = { call, provider, plan, wanted, .tie = tie_of(provider, plan) };
    /* A sub-agent's paths are its parent's. Anyone else who names a node means the paths there. */
    if (wish.tie && call->peer->credential == CREDENTIAL_AGENT)
        wish.anchor = machine_at(nodes, call->member->home);
    else if (wish.tie && !wanted.data)
        wish.anchor = nodes->own;
    *home = nodes->own->id;
    if (!has_choice_to_make(&wish))
        return true;
    if (wanted.data && !placement_find(call, wanted))
        return false;
    if (is_first)
        census_count(nodes);
    struct machine *best = NULL;
    uint64_t best_merit = 0;
    TABLE_EACH (struct machine, machine, &nodes->machines) {
        uint64_t merit = is_candidate(&wish, machine) && !objection_to(&wish, machine) ? merit_of(&wish, machine) : 0;
        best = merit > best_merit ? machine : best;
        best_merit = greater(merit, best_merit);
    }
    if (!best)
        return refuse(&wish);
    best->own_count += !(provider->capabilities & CAN_RUN_REMOTELY);
    *home = best->id;
    return true;
}
