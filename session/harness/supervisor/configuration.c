#include "session/harness/supervisor/configuration.h"

static bool read_agents(struct setting_reader *reader, struct json value, void *place)
{
    if (!setting_check_mapping(reader, value))
        return false;
    SCAN_EACH (entry, value)
        if (!policy_read(reader, entry.value, &(struct policy){ 0 }))
            return fail_within(reader->error, "%.60s", scan_text(entry.key, reader->arena));
    return setting_read_any(reader, value, place);
}

static bool read_servers(struct setting_reader *reader, struct json value, void *place)
{
    struct items *servers = place;
    if (!setting_check_mapping(reader, value))
        return false;
    struct mcp_settings *server = servers->first = arena_zeroed(reader->arena, scan_count(value) * sizeof *server);
    SCAN_EACH (entry, value) {
        server->name = scan_text(entry.key, reader->arena);
        if (!mcp_settings_read(reader, entry.value, server))
            return fail_within(reader->error, "%.60s", server->name);
        server++;
        servers->count++;
    }
    return true;
}

bool configuration_read(struct json section, struct tool_configuration *configuration, struct arena *arena,
                        struct error *error)
{
    static const struct setting_key keys[] = {
        { "policy", policy_read, offsetof(struct tool_configuration, policy) },
        { "agents", read_agents, offsetof(struct tool_configuration, agents) },
        { "mcpServers", read_servers, offsetof(struct tool_configuration, servers) },
        { "python", python_settings_read, offsetof(struct tool_configuration, python) },
        { "code", capsule_settings_read, offsetof(struct tool_configuration, code) },
        { 0 },
    };
    *configuration = (struct tool_configuration){ 0 };
    return setting_read_mapping(&(struct setting_reader){ arena, error }, section, keys, configuration) ||
           fail_within(error, "tools");
}

bool toolbox_check_configuration(struct json configuration, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    return configuration_read(configuration, &(struct tool_configuration){ 0 }, &arena, error);
}

struct policy configuration_policy(const struct tool_configuration *configuration, const char *agent,
                                   struct arena *arena)
{
    struct policy policy = configuration->policy;
    struct json own = scan_get(configuration->agents, agent);
    SCAN_EACH (entry, configuration->agents)
        if (!own.kind && pattern_matches(scan_text(entry.key, arena), agent))
            own = entry.value;
    policy_read(&(struct setting_reader){ arena, &(struct error){ 0 } }, own, &policy);
    return policy;
}
