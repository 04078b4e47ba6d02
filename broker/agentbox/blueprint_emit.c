/* What a container's sandbox is given. */
#include "broker/agentbox/blueprint.h"
#include "common/query.h"
#include "providers/credentials.h"
#include "providers/gateway/gateway.h"

/* The three parts of a spawn that the request's variables go to. Each is open. */
struct grants {
    const struct blueprint *blueprint;
    struct arena arena;
    struct buffer environment, secrets;
    struct words hosts;
};

/* HOST or HOST:PORT. */
static struct slice host_of(const char *url)
{
    const char *mark = strstr(url, "://"), *start = mark ? mark + strlen("://") : url;
    const char *last_at = strrchr(start, '@');
    start = last_at ? last_at + 1 : start;
    return (struct slice){ start, strcspn(start, "/?#") };
}

/* Over HTTP even a user's name may be a token. */
static struct words repositories_to_show(const struct blueprint *blueprint, struct arena *arena)
{
    struct words urls = words_of(blueprint->repositories, arena);
    for (size_t index = 0; index < urls.count; index++) {
        const char *url = urls.items[index], *mark = strstr(url, "://");
        if (mark)
            urls.items[index] = arena_format(arena, "%.*s://%s", (int)(mark - url), url, host_of(url).data);
    }
    return urls;
}

/* AgentBox's record has each list as a string of JSON. */
static void emit_list_as_text(struct words list, const char *key, struct buffer *out)
{
    BUFFER_AUTO struct buffer text = { 0 };
    words_emit(list, NULL, &text);
    emit_string(out, key, buffer_slice(&text));
}

void blueprint_emit_record(const struct blueprint *blueprint, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    emit_open(out, NULL, '{');
    emit_text(out, "task", blueprint->task);
    emit_list_as_text(repositories_to_show(blueprint, &arena), "skill_repos", out);
    emit_list_as_text(words_of(blueprint->skills, &arena), "skill_ids", out);
    emit_text(out, "cpu_limit", blueprint->cpu ?: "none");
    emit_text(out, "memory_limit", blueprint->memory ?: "none");
    emit_number(out, "idle_timeout", blueprint->idle_seconds);
    emit_number(out, "max_lifetime", blueprint->lifetime_seconds);
    emit_close(out, '}');
}

static void set_variable(struct grants *grants, struct slice name, struct slice value)
{
    emit_foreign_key(&grants->environment, name);
    emit_string(&grants->environment, NULL, value);
}

static void add_secret(struct grants *grants, const char *name, const char *value, const char *upstream)
{
    emit_open(&grants->secrets, NULL, '{');
    emit_text(&grants->secrets, "name", name);
    emit_text(&grants->secrets, "value", value);
    emit_text(&grants->secrets, "upstream", upstream);
    emit_close(&grants->secrets, '}');
}

static void allow_host_of(struct grants *grants, const char *url)
{
    const char *rule = arena_text(&grants->arena, host_of(url));
    struct error ignored;
    if (strncmp(url, "http", strlen("http")) == 0 && gateway_check_host(rule, &ignored))
        words_add(&grants->hosts, rule, &grants->arena);
}

static const char *brokers_variable(const struct grants *grants, const char *name)
{
    return grants->blueprint->may_use_model ? variable(name) : NULL;
}

static const char *asked_variable(struct grants *grants, const char *name)
{
    const char *value = scan_text(scan_get(grants->blueprint->environment, name), &grants->arena);
    return *value ? value : NULL;
}

/* Binds the adapter's keys to the model's URL, so that the container never sees them. Says whether it found one. */
static bool bind_keys(struct grants *grants, bool takes_brokers)
{
    struct words keys = grants->blueprint->adapter->keys;
    bool has_key = false;
    for (size_t index = 0; index < keys.count; index++) {
        const char *key = keys.items[index], *at = strchrnul(key, '@');
        const char *name = arena_text(&grants->arena, (struct slice){ key, (size_t)(at - key) });
        const char *url_name = plan_url_variable(name, &grants->arena);
        const char *brokers_url = brokers_variable(grants, url_name) ?: at + 1;
        const char *url = asked_variable(grants, url_name) ?: brokers_url;
        /* A caller who could choose where the broker's key goes could read it there. */
        const char *brokers_key = strcmp(url, brokers_url) == 0 ? brokers_variable(grants, name) : NULL;
        const char *value = takes_brokers ? brokers_key : asked_variable(grants, name);
        if (value)
            add_secret(grants, name, value, url);
        else if (takes_brokers && !has_key && index + 1 == keys.count)
            allow_host_of(grants, url);
        has_key |= value != NULL;
    }
    return has_key;
}

/* Of two variables or secrets with one name the last counts, which gives the order here. */
static void grant_environment(struct grants *grants)
{
    static const char *const inherited[] = { "ANTHROPIC_MODEL", "ANTHROPIC_BASE_URL" };
    const struct blueprint *blueprint = grants->blueprint;
    for (size_t index = 0; index < blueprint->adapter->environment.count; index++) {
        struct slice value = slice_of(blueprint->adapter->environment.items[index]), name = slice_split(&value, '=');
        set_variable(grants, name, value);
    }
    for (size_t index = 0; index < COUNT_OF(inherited); index++)
        if (brokers_variable(grants, inherited[index]))
            set_variable(grants, slice_of(inherited[index]), slice_of(brokers_variable(grants, inherited[index])));
    SCAN_EACH (entry, blueprint->environment) {
        const char *name = scan_text(entry.key, &grants->arena), *value = scan_text(entry.value, &grants->arena);
        if (strlen(value) >= REDACTED_SIZE_MIN && credentials_have_name(slice_of(name)))
            add_secret(grants, name, value, NULL);
        else if (strcmp(name, "PATH") == 0)
            set_variable(grants, SLICE("PATH"), slice_of(arena_format(&grants->arena, "%s:" GUEST_BIN, value)));
        else
            set_variable(grants, slice_of(name), slice_of(value));
    }
    if (!bind_keys(grants, false))
        bind_keys(grants, true);
}

/* The sidecar asks for no credential, so it takes a port only on a network that is the sandbox's own. */
static void grant_identity(struct grants *grants, bool has_own_network)
{
    struct words urls = repositories_to_show(grants->blueprint, &grants->arena);
    BUFFER_AUTO struct buffer list = { 0 };
    for (size_t index = 0; index < urls.count; index++) {
        buffer_format(&list, "%s%s", index ? "," : "", urls.items[index]);
        allow_host_of(grants, urls.items[index]);
    }
    set_variable(grants, SLICE("TASK"), slice_of(grants->blueprint->task));
    set_variable(grants, SLICE("CONTAINER_ID"), slice_of(grants->blueprint->id));
    set_variable(grants, SLICE("SKILL_REPOS"), buffer_slice(&list));
    set_variable(grants, SLICE(SIDECAR_VARIABLE), has_own_network ? SLICE("127.0.0.1:9000") : SLICE("./.sidecar.sock"));
}

static void emit_grants(const struct blueprint *blueprint, struct buffer *out)
{
    struct grants grants = { blueprint };
    const char *network = variable("AGENT_NETWORK");
    bool has_own_network = blueprint->provider->capabilities & CAN_ISOLATE && !slice_is(slice_of(network), "host");
    grants.hosts = words_of(blueprint->hosts, &grants.arena);
    for (struct slice rest = slice_of(variable("AGENT_ALLOW_HOSTS")); rest.size;)
        words_add(&grants.hosts, arena_text(&grants.arena, slice_trimmed(slice_split(&rest, ','))), &grants.arena);
    emit_open(&grants.environment, NULL, '{');
    emit_open(&grants.secrets, NULL, '[');
    grant_environment(&grants);
    grant_identity(&grants, has_own_network);
    emit_close(&grants.environment, '}');
    emit_close(&grants.secrets, ']');
    emit_raw(out, "env", buffer_slice(&grants.environment));
    emit_raw(out, "secrets", buffer_slice(&grants.secrets));
    emit_text(out, "network", network);
    if (has_own_network && blueprint->provider->capabilities & CAN_CLOSE_NETWORK)
        words_emit(grants.hosts, "allowHosts", out);
    buffer_fini(&grants.environment);
    buffer_fini(&grants.secrets);
    arena_fini(&grants.arena);
}

static void emit_limits(const struct blueprint *blueprint, struct buffer *out)
{
    emit_number(out, "idleTimeoutMs", blueprint->idle_seconds * 1000);
    emit_number(out, "timeoutMs", blueprint->lifetime_seconds * 1000);
    emit_open(out, "resources", '{');
    if (blueprint->cpu)
        buffer_format(out, "\"cpu\":%.3f", blueprint->cores);
    emit_number_if(out, "memory", blueprint->memory_bytes >> 20);
    emit_close(out, '}');
}

void blueprint_emit_spawn(const struct blueprint *blueprint, struct buffer *out)
{
    buffer_format(out, "{\"name\":\"" CONTAINER_PREFIX "%s\",\"command\":[\"shoal-agent\",\"sidecar\"]", blueprint->id);
    emit_text(out, "provider", blueprint->provider->name);
    emit_text(out, "image", variable("AGENT_IMAGE"));
    emit_raw(out, "skills", blueprint->skills.text);
    emit_limits(blueprint, out);
    emit_grants(blueprint, out);
    emit_open(out, "sidecar", '{');
    emit_text(out, "program", blueprint->adapter->command.items[0]);
    emit_raw(out, "repositories", blueprint->repositories.text);
    emit_text(out, "branch", blueprint->branch);
    buffer_append_text(out, "}}");
}
