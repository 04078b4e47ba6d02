/* Reading and checking a request for a container. */
#include "broker/agentbox/blueprint.h"
#include "broker/cluster/cluster.h"

#include <strings.h>

#include "broker/tenants/rights.h"
#include "common/units.h"
#include "session/context.h"

enum {
    /* It becomes a variable, which the kernel holds to 128 KiB. */
    TASK_SIZE_MAX = 100 * 1024,
    REPOSITORIES_MAX = 32,
    IDLE_DEFAULT_SECONDS = 300,
    LIFETIME_DEFAULT_SECONDS = 3600,
};

static const struct field blueprint_fields[] = {
    { FIELD("task", FIELD_TEXT, struct blueprint, task) },
    { FIELD("description", FIELD_TEXT, struct blueprint, description) },
    { FIELD("skill_ids", FIELD_ARRAY, struct blueprint, skills) },
    { FIELD("skill_repos", FIELD_ARRAY, struct blueprint, repositories) },
    { FIELD("skill_branch", FIELD_TEXT, struct blueprint, branch) },
    { FIELD("env", FIELD_OBJECT, struct blueprint, environment) },
    { FIELD("allow_hosts", FIELD_ARRAY, struct blueprint, hosts) },
    { FIELD("cpu_limit", FIELD_ANY, struct blueprint, cpu_limit) },
    { FIELD("memory_limit", FIELD_ANY, struct blueprint, memory_limit) },
    { FIELD("idle_timeout", FIELD_ANY, struct blueprint, idle_timeout) },
    { FIELD("max_lifetime", FIELD_ANY, struct blueprint, max_lifetime) },
    { 0 },
};

const char *blueprint_provider_name(void)
{
    const char *image = variable("AGENT_IMAGE");
    return variable("AGENT_PROVIDER") ?: image && image[0] != '/' ? "docker" : "local";
}

static bool check_strings(struct json list, const char *name, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    SCAN_EACH (entry, list) {
        struct slice text = scan_string(entry.value, &arena);
        if (entry.value.kind != KIND_STRING || memchr(text.data, '\0', text.size))
            return fail(error, STATUS_INVALID_PARAMS, "%s must hold only strings without NUL", name);
    }
    return true;
}

static bool check_number(struct json value, const char *name, struct error *error)
{
    return value.kind <= KIND_NULL || value.kind == KIND_NUMBER ||
           fail(error, STATUS_INVALID_PARAMS, "%s must be a number of seconds", name);
}

static bool read_shape(struct call *call, struct blueprint *blueprint)
{
    struct error *error = call->error;
    if (!fields_read(blueprint_fields, call->envelope->params, blueprint, &call->arena, error))
        return false;
    blueprint->task = blueprint->task ?: blueprint->description;
    return (blueprint->task || fail(error, STATUS_INVALID_PARAMS, "Missing task")) &&
           check_strings(blueprint->skills, "skill_ids", error) &&
           check_strings(blueprint->repositories, "skill_repos", error) &&
           check_strings(blueprint->environment, "env", error) &&
           check_strings(blueprint->hosts, "allow_hosts", error) &&
           check_number(blueprint->idle_timeout, "idle_timeout", error) &&
           check_number(blueprint->max_lifetime, "max_lifetime", error);
}

static bool read_seconds(struct json given, const char *name, uint64_t *seconds, struct error *error)
{
    return given.kind <= KIND_NULL || (scan_unsigned(given, seconds) && *seconds && *seconds <= UINT32_MAX) ||
           fail(error, STATUS_INVALID_PARAMS, "%s must be from 1 to %u seconds", name, UINT32_MAX);
}

/* A form sends an empty string for a field that was left alone. */
static const char *text_or(struct json given, const char *fallback, struct arena *arena)
{
    const char *text =
        given.kind > KIND_NULL && given.kind != KIND_STRING ? arena_text(arena, given.text) : scan_text(given, arena);
    return *text ? text : fallback;
}

static bool read_cores(const char *text, double *cores, struct error *error)
{
    char *end;
    *cores = strtod(text, &end);
    if (*end == 'm') {
        *cores /= 1000;
        end++;
    }
    return (!*end && *cores >= 0.01 && *cores <= 4096) ||
           fail(error, STATUS_INVALID_PARAMS,
                "cpu_limit must be from 0.01 to 4096 cores, such as 2 or 0.5, not '%.40s'", text);
}

static bool read_memory(const char *text, uint64_t *bytes, struct error *error)
{
    return (units_bytes(text, bytes, error) && *bytes >= 16 << 20) ||
           fail(error, STATUS_INVALID_PARAMS,
                "memory_limit must be a size of at least 16Mi, such as 512Mi or 4Gi, not '%.40s'", text);
}

static bool read_limits(struct call *call, bool has_defaults, struct blueprint *blueprint)
{
    struct error *error = call->error;
    blueprint->cpu = text_or(blueprint->cpu_limit, has_defaults ? "2" : NULL, &call->arena);
    blueprint->memory = text_or(blueprint->memory_limit, has_defaults ? "4Gi" : NULL, &call->arena);
    return (!blueprint->cpu || read_cores(blueprint->cpu, &blueprint->cores, error)) &&
           (!blueprint->memory || read_memory(blueprint->memory, &blueprint->memory_bytes, error)) &&
           read_seconds(blueprint->idle_timeout, "idle_timeout", &blueprint->idle_seconds, error) &&
           read_seconds(blueprint->max_lifetime, "max_lifetime", &blueprint->lifetime_seconds, error);
}

/* The start would find out too, but only of the first, and in its own words. */
static bool check_skills(struct call *call, struct json ids)
{
    const struct room *registry = room_find(call->broker, &call->peer->tenant, SLICE("@skills"));
    BUFFER_AUTO struct buffer missing = { 0 };
    /* Another broker may have the registry. */
    if (!registry && call->broker->cluster && roster_count(&call->broker->cluster->roster) > 1)
        return true;
    SCAN_EACH (entry, ids) {
        struct slice id = scan_string(entry.value, &call->arena);
        if (!registry || !context_find(registry->session, id))
            buffer_format(&missing, ", %.*s", SLICE_ARGS(id));
    }
    return !missing.size ||
           fail(call->error, STATUS_INVALID_PARAMS, "Skills not found: %s", buffer_text(&missing) + strlen(", "));
}

bool blueprint_read(struct call *call, bool has_default_limits, struct blueprint *blueprint)
{
    struct error *error = call->error;
    *blueprint =
        (struct blueprint){ .idle_seconds = IDLE_DEFAULT_SECONDS, .lifetime_seconds = LIFETIME_DEFAULT_SECONDS };
    blueprint->may_use_model = rights_include(call, GRANT_MODEL);
    if (!read_shape(call, blueprint))
        return fail_as_malformed(call);
    if (strlen(blueprint->task) > TASK_SIZE_MAX || scan_count(blueprint->repositories) > REPOSITORIES_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "a container may have a task of %d bytes, and %d skill repositories",
                    TASK_SIZE_MAX, REPOSITORIES_MAX);
    blueprint->provider = provider_choose(blueprint_provider_name(), &(struct plan){ 0 }, error);
    blueprint->adapter = adapter_find(&call->broker->settings.adapters, "claude", error);
    return blueprint->provider && blueprint->adapter &&
           read_limits(call, has_default_limits && blueprint->provider->capabilities & CAN_LIMIT, blueprint) &&
           check_skills(call, blueprint->skills);
}
