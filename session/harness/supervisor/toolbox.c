#include <ctype.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/log.h"
#include "session/harness/conversation.h"
#include "session/harness/supervisor/registry.h"
#include "session/harness/supervisor/subjob.h"
#include "session/harness/tools/built_in.h"
#include "session/harness/tools/hosts.h"

enum {
    FUNCTION_NAME_SIZE_MAX = 64,
    /* A server that hangs must not cost each round of a model its whole timeout. */
    SERVER_REST_MS = 60000,
};

struct registered {
    struct table_entry entry, by_function;
    struct tool tool;
    const void *source; /* A server, or the box's `hosts`; NULL for a tool that stays. */
    bool is_owners;
};

struct server {
    const char *prefix;
    struct mcp_client *client;
    uint64_t resting_until_ms;
};

static const char *free_function_name(struct toolbox *box, const char *name)
{
    char *plain = arena_text(&box->arena, slice_head(slice_of(name), FUNCTION_NAME_SIZE_MAX));
    for (char *letter = plain; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) || *letter == '-' ? *letter : '_';
    const char *chosen = plain;
    for (unsigned number = 2; table_find(&box->function_names, slice_of(chosen)); number++)
        chosen = arena_format(&box->arena, "%.58s_%u", plain, number);
    return chosen;
}

static struct registered *look_up(const struct toolbox *box, const char *name)
{
    struct table_entry *entry = table_find(&box->function_names, slice_of(name));
    return entry ? CONTAINER_OF(entry, struct registered, by_function) : table_find(&box->tools, slice_of(name));
}

static bool add(struct toolbox *box, const struct tool *tool, const void *source, struct error *error)
{
    if (look_up(box, tool->name))
        return fail(error, STATUS_ALREADY_EXISTS, "there is a tool named %.150s already", tool->name);
    struct registered *added = arena_zeroed(&box->arena, sizeof *added);
    *added = (struct registered){ .tool = *tool, .source = source };
    added->tool.function_name = free_function_name(box, tool->name);
    table_insert(&box->tools, &added->entry, slice_of(tool->name));
    table_insert(&box->function_names, &added->by_function, slice_of(added->tool.function_name));
    return true;
}

bool toolbox_add(struct toolbox *box, const struct tool *tool, struct error *error)
{
    if (!add(box, tool, NULL, error))
        return false;
    look_up(box, tool->name)->is_owners = true;
    return true;
}

/* `tools` holds struct tool. */
static void replace(struct toolbox *box, const void *source, const struct buffer *tools)
{
    struct error error;
    TABLE_EACH (struct registered, old, &box->tools)
        if (old->source == source) {
            table_remove(&box->tools, &old->entry);
            table_remove(&box->function_names, &old->by_function);
        }
    for (size_t index = 0; index < BUFFER_COUNT(tools, struct tool); index++)
        if (!add(box, &BUFFER_ITEMS(tools, struct tool)[index], source, &error))
            log_warning("%s; the later one is left out", error.text);
}

static struct policy add_policy(struct toolbox *box, const char *agent)
{
    struct policy policy = configuration_policy(&box->configuration, agent, &box->arena);
    BUFFER_PUSH(&box->policies, policy);
    return policy;
}

static void add_servers(struct toolbox *box)
{
    struct server *server = box->servers =
        arena_zeroed(&box->arena, (box->configuration.servers.count + 1) * sizeof *server);
    ITEMS_EACH (struct mcp_settings, settings, box->configuration.servers)
        *server++ = (struct server){ arena_format(&box->arena, "%s.", settings->name), mcp_client_new(settings) };
}

struct toolbox *toolbox_new(struct json configuration, const char *agent, struct error *error)
{
    struct toolbox *box = memory_zeroed(sizeof *box);
    table_init(&box->tools);
    table_init(&box->function_names);
    box->agent = arena_text(&box->arena, slice_of(agent));
    configuration.text.data = arena_text(&box->arena, configuration.text);
    if (!configuration_read(configuration, &box->configuration, &box->arena, error)) {
        toolbox_free(box);
        return NULL;
    }
    add_policy(box, agent);
    add_servers(box);
    for (const struct tool *const *tool = built_in_tools; *tool; tool++)
        add(box, *tool, NULL, error);
    return box;
}

void toolbox_free(struct toolbox *box)
{
    if (!box)
        return;
    for (struct server *server = box->servers; server && server->client; server++)
        mcp_client_free(server->client);
    table_fini(&box->tools);
    table_fini(&box->function_names);
    buffer_fini(&box->policies);
    arena_fini(&box->arena);
    free(box);
}

static struct json find_agent(struct json agents, struct slice name)
{
    SCAN_EACH (entry, agents)
        if (name.size && scan_string_is(scan_get(entry.value, "name"), name))
            return entry.value;
    return (struct json){ 0 };
}

/* Without a list only a planner has tools to pass on. Its conversation tells it from other agents. */
static bool add_ancestor(struct toolbox *box, struct actor_job *job, const char *name, struct json agent)
{
    const char *sandbox_id = scan_text(scan_get(agent, "sandboxId"), &job->arena);
    bool has_list = add_policy(box, name).tools.items;
    /* One that was unregistered has taken the rest of the line with it. */
    if (agent.kind && (has_list || conversation_load(job, sandbox_id, &(struct conversation){ 0 })))
        return true;
    box->has_only_owners_tools = true;
    return !agent.kind || job->error.status == STATUS_NOT_FOUND;
}

bool toolbox_join(struct toolbox *box, struct actor_job *job, const char *session_id, struct json *agent)
{
    struct json session;
    if (!actor_ask_for(job, session_caller(session_id, &job->arena), "session.get", SLICE("{}"), &session))
        return false;
    struct json agents = scan_get(session, "agents"), child = *agent = find_agent(agents, slice_of(box->agent));
    for (size_t left = scan_count(agents); !box->has_lineage && left && scan_get(child, "parent").kind; left--) {
        const char *parent = scan_text(scan_get(child, "parent"), &job->arena);
        child = find_agent(agents, slice_of(parent));
        if (!add_ancestor(box, job, parent, child))
            return false;
    }
    box->has_lineage = true;
    return true;
}

void toolbox_demand_list(struct toolbox *box)
{
    box->has_only_owners_tools |= !BUFFER_ITEMS(&box->policies, struct policy)->tools.items;
}

bool toolbox_grants(const struct toolbox *box, const struct requirement *requirement,
                    bool (*test)(const struct policy *policy, const struct requirement *requirement))
{
    POLICY_EACH (policy, box)
        if (!test(policy, requirement))
            return false;
    return true;
}

bool toolbox_wants_approval(const struct toolbox *box, const char *tool, const struct buffer *requirements)
{
    POLICY_EACH (policy, box)
        if (policy_wants_approval(policy, tool, requirements ?: &(struct buffer){ 0 }))
            return true;
    return false;
}

static bool all_allow(const struct toolbox *box, const char *name,
                      bool (*test)(const struct policy *policy, const char *name))
{
    POLICY_EACH (policy, box)
        if (!test(policy, name))
            return false;
    return true;
}

static bool refresh_hosts(struct toolbox *box, struct actor_job *job)
{
    BUFFER_AUTO struct buffer tools = { 0 };
    struct json hosts;
    if (!hosts_fetch(job, &hosts))
        return false;
    if (slice_equals(hosts.text, box->hosts))
        return true;
    hosts.text.data = arena_text(&box->arena, hosts.text);
    box->hosts = hosts.text;
    SCAN_EACH (entry, hosts)
        if (!host_read_tools(entry.value, &tools, &box->arena, &job->error))
            log_warning("a tool host is left out: %s", job->error.text);
    replace(box, &box->hosts, &tools);
    return true;
}

static bool refresh_server(struct toolbox *box, struct server *server, struct actor_job *job)
{
    BUFFER_AUTO struct buffer tools = { 0 };
    if (box->has_only_owners_tools || !all_allow(box, server->prefix, policy_allows_prefix) ||
        !mcp_client_is_stale(server->client))
        return true;
    if (!mcp_client_list(server->client, job, &tools, &box->arena)) {
        server->resting_until_ms = job->error.status == STATUS_INTERRUPTED ? 0 : clock_steady_ms() + SERVER_REST_MS;
        return false;
    }
    replace(box, server, &tools);
    return true;
}

static bool is_allowed(const struct toolbox *box, const char *name)
{
    const struct registered *found = table_find(&box->tools, slice_of(name));
    return (!box->has_only_owners_tools || (found && found->is_owners)) && all_allow(box, name, policy_allows_tool);
}

/* A model is not offered a tool that every use of would be refused. */
static bool is_usable(const struct toolbox *box, const struct tool *tool)
{
    for (const char *const *kind = tool->kinds; kind && *kind; kind++)
        if (!all_allow(box, *kind, policy_grants_kind))
            return false;
    return is_allowed(box, tool->name);
}

bool toolbox_list(struct toolbox *box, struct actor_job *job, struct buffer *tools)
{
    SUBJOB_AUTO struct actor_job own = subjob_of(job, job->cancelled);
    if (!refresh_hosts(box, &own))
        return subjob_fail(&own, &job->error);
    for (struct server *server = box->servers; server->client; server++)
        if (!clock_left_ms(server->resting_until_ms) && !refresh_server(box, server, &own))
            log_warning("%s; its tools are left out", own.error.text);
    tools->size = 0;
    TABLE_EACH (struct registered, registered, &box->tools) {
        const struct tool *tool = &registered->tool;
        if (is_usable(box, tool))
            BUFFER_PUSH(tools, tool);
    }
    return true;
}

static bool refresh_for(struct toolbox *box, struct actor_job *job, const char *name)
{
    for (struct server *server = box->servers; server->client; server++)
        if (slice_starts_with(slice_of(name), slice_of(server->prefix)) && !refresh_server(box, server, job))
            return false;
    return refresh_hosts(box, job);
}

const struct tool *toolbox_find(struct toolbox *box, struct actor_job *job, const char *name)
{
    const struct registered *found = look_up(box, name);
    name = found ? found->tool.name : name;
    if ((!found || found->source) && !refresh_for(box, job, name))
        return NULL;
    if (!is_allowed(box, name))
        error_set(&job->error, STATUS_FORBIDDEN, "%.150s is not among the allowedTools of %s", name, box->agent);
    else if (!(found = table_find(&box->tools, slice_of(name))))
        error_set(&job->error, STATUS_UNSUPPORTED, "there is no tool named %.150s", name);
    else
        return &found->tool;
    return NULL;
}

bool toolbox_describe(struct toolbox *box, struct actor_job *job, struct buffer *out)
{
    BUFFER_AUTO struct buffer tools = { 0 };
    if (!toolbox_list(box, job, &tools))
        return false;
    for (size_t index = 0; index < BUFFER_COUNT(&tools, const struct tool *); index++) {
        const struct tool *tool = BUFFER_ITEMS(&tools, const struct tool *)[index];
        emit_open(out, NULL, '{');
        emit_text(out, "name", tool->name);
        emit_string_if(out, "description", slice_of(tool->description));
        emit_raw(out, "inputSchema", slice_of(tool->schema));
        emit_close(out, '}');
    }
    return true;
}
