#include "broker/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "broker/actor_threads.h"
#include "broker/document.h"
#include "broker/harness.h"

#define AT(member) offsetof(struct settings, member)

const struct option_row settings_rows[] = {
    { "listen", "HOST:PORT", OPTION_TEXT, AT(listen), "TCP address; port 0 picks one (127.0.0.1:7462)" },
    { "tls-cert", "FILE", OPTION_TEXT, AT(tls_cert), "speak TLS there, with this PEM chain; SIGHUP reads it again" },
    { "tls-key", "FILE", OPTION_TEXT, AT(tls_key), "its private key (in the same file)" },
    { "public-url", "URL", OPTION_TEXT, AT(public_url), "the https:// URL at which other machines reach the broker" },
    { "data-dir", "DIR", OPTION_TEXT, AT(data_dir), "keys, store and sandboxes (~/.local/state/shoal)" },
    { "content-dir", "DIR", OPTION_TEXT, AT(content_dir),
      "workspaces, skills and kept logs, for nodes to share (the data directory)" },
    { "redis", "URL", OPTION_TEXT, AT(redis), "use this Redis, with any other brokers, instead of a private one" },
    { "wait-replicas", "N", OPTION_COUNT, AT(wait_replicas), "replicas of that Redis that a reply waits for (0)" },
    { "lease", "TIME", OPTION_DURATION, AT(lease), "silence after which a broker's sessions pass to others (4s)" },
    { "link", "HOST:PORT", OPTION_TEXT, AT(link), "where other brokers connect (the host of --listen, any port)" },
    { "advertise", "HOST:PORT", OPTION_TEXT, AT(advertise), "how they reach that, if by another address" },
    { "capacity", "N", OPTION_COUNT, AT(capacity), "sandboxes that this machine runs at once (no limit)" },
    { "node-timeout", "TIME", OPTION_DURATION, AT(node_timeout), "absence after which a node's agents are lost (1m)" },
    { "durability", "MODE", OPTION_TEXT, AT(durability_name), "always, everysec or off (always)" },
    { "nng", "URL", OPTION_TEXT, AT(nng), "also serve the methods over nng, at ipc://PATH or tcp://HOST:PORT" },
    { "open-sessions", NULL, OPTION_FLAG, AT(open_sessions), "let any token create a session; loopback only" },
    { "config", "FILE", OPTION_TEXT, AT(config), "read these options from a YAML or JSON file" },
    { "log-format", "FORMAT", OPTION_TEXT, AT(log_format), "text or json (text)" },
    { "event-stream", NULL, OPTION_FLAG, AT(event_stream), "copy each session's events to a Redis stream" },
    { "actors", "LIST", OPTION_TEXT, AT(actors), "actors to run in this process, or none (all)" },
    { "until-idle", NULL, OPTION_FLAG, AT(until_idle), "stop once no client is connected and no sandbox runs" },
    { "no-busy-poll", NULL, OPTION_FLAG, AT(no_busy_poll), "always sleep between requests: less CPU, more latency" },
    { "max-request-bytes", "SIZE", OPTION_SIZE, AT(request_bytes), "largest request (1M)" },
    { "max-depth", "N", OPTION_COUNT, AT(depth), "levels of nesting in a request (256)" },
    { "max-sessions", "N", OPTION_COUNT, AT(sessions), "sessions, open or closed (100000)" },
    { "max-login-failures", "N", OPTION_COUNT, AT(login_failures), "from one address in a minute; 0 for any (30)" },
    { "max-agents", "N", OPTION_COUNT, AT(agents), "agents in a session (1000)" },
    { "max-mailbox-messages", "N", OPTION_COUNT, AT(mailbox_messages), "messages in a mailbox (100000)" },
    { "max-mailbox-bytes", "SIZE", OPTION_SIZE, AT(mailbox_bytes), "payload bytes in a mailbox (256M)" },
    { "max-data-items", "N", OPTION_COUNT, AT(data_items), "context keys, tasks and questions, each (100000)" },
    { "max-data-bytes", "SIZE", OPTION_SIZE, AT(data_bytes), "their bytes in a session, together (128M)" },
    { "max-events", "N", OPTION_COUNT, AT(history_items), "events kept in a session; publications too (10000)" },
    { "max-event-bytes", "SIZE", OPTION_SIZE, AT(history_bytes), "bytes of each of those two logs (16M)" },
    { "max-keys", "N", OPTION_COUNT, AT(idempotency_keys), "idempotency keys a session remembers (100000)" },
    { "max-deliveries", "N", OPTION_COUNT, AT(delivery_tries), "failed tries before a message is parked (5)" },
    { "max-log-bytes", "SIZE", OPTION_SIZE, AT(log_bytes), "output kept of each agent (256M)" },
    { "snapshot-bytes", "SIZE", OPTION_SIZE, AT(snapshot_bytes), "obsolete journal that prompts a snapshot (32M)" },
    { "ack-timeout", "TIME", OPTION_DURATION, AT(ack_timeout), "to acknowledge what HTTP or nng fetched (30s)" },
    { "auth-timeout", "TIME", OPTION_DURATION, AT(auth_timeout), "to authenticate, or for 64 KiB of a body (10s)" },
    { "store-timeout", "TIME", OPTION_DURATION, AT(store_timeout), "silence after which Redis counts as down (3s)" },
    { "keep-alive", "TIME", OPTION_DURATION, AT(keep_alive), "between keep-alives on an event stream (15s)" },
    { "session-idle", "TIME", OPTION_DURATION, AT(session_idle), "before an unused session is closed (24h)" },
    { "retention", "TIME", OPTION_DURATION, AT(retention),
      "before a closed session or an ended sandbox is deleted (7d)" },
    { "sweep-interval", "TIME", OPTION_DURATION, AT(sweep_interval), "between sweeps for orphaned sandboxes (1m)" },
    { 0 },
};

static bool read_file(struct settings *settings, struct arena *arena, struct error *error)
{
    struct document document;
    if (!document_load(&document, settings->config, arena, error))
        return false;
    const struct node *root = document.root;
    if (root->kind != NODE_MAPPING && !node_is_null(root))
        return document_fail(&document, root, error, "expected lines of the form `option: value`");
    for (size_t index = 0; index < root->count; index++) {
        if (strcasecmp(root->items[index].key->text.data, "harness") == 0) {
            if (!harness_configure(&document, root->items[index].value, &settings->harness, arena, error))
                return false;
            continue;
        }
        bool is_adapters = strcasecmp(root->items[index].key->text.data, "adapters") == 0;
        if (is_adapters ? !adapters_read(&document, root->items[index].value, &settings->adapters, error)
                        : !document_store(&document, &root->items[index], settings_rows, ", adapters, harness",
                                          settings, error))
            return false;
    }
    return true;
}

static bool read_environment(struct settings *settings, struct arena *arena, struct error *error)
{
    for (const struct option_row *row = settings_rows; row->name; row++) {
        /* Every command has that variable as its default, so it does not overrule a file that names another. */
        if (row->offset == AT(data_dir))
            continue;
        char *name = arena_format(arena, "SHOAL_%s", row->name);
        for (char *letter = name; *letter; letter++)
            *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
        if (variable(name) && !option_store(row, variable(name), settings, arena, error))
            return fail_within(error, "%s", name);
    }
    return true;
}

/* Each writes over the one before. The flags have been read once already, which found the file. */
static bool read_sources(struct settings *settings, struct words flags, struct arena *arena, struct error *error)
{
    *settings = (struct settings){ .config = settings->config ?: variable("SHOAL_CONFIG") };
    return (!settings->config || read_file(settings, arena, error)) && read_environment(settings, arena, error) &&
           options_parse((const struct option_row *[]){ settings_rows, NULL }, flags, settings,
                         &(struct command_line){ 0 }, arena, error);
}

static bool resolve_numbers(struct settings *settings, struct error *error)
{
    struct session_limits *limits = &settings->limits;
    *limits = session_default_limits;
    const uint64_t hour_ms = 3600000;
    const struct {
        size_t offset;
        uint64_t fallback, max;
        uint64_t *limit; /* Its copy for the state machine, which also holds the default. */
    } rules[] = {
        { AT(request_bytes), 1 << 20, 16 << 20 },
        { AT(depth), 256, SCAN_DEPTH_MAX / 2 },
        { AT(sessions), 100000 },
        { AT(log_bytes), 256 << 20 },
        { AT(snapshot_bytes), 32 << 20 },
        { AT(auth_timeout), 10000 },
        { AT(store_timeout), 3000 },
        { AT(lease), 4000, hour_ms },
        { AT(node_timeout), 60000 },
        { AT(keep_alive), 15000 },
        { AT(sweep_interval), 60000 },
        { AT(session_idle), 24 * hour_ms },
        { AT(retention), hour_ms * 24 * 7 },
        { AT(agents), .limit = &limits->agents },
        { AT(mailbox_messages), .limit = &limits->mailbox_messages },
        { AT(mailbox_bytes), .limit = &limits->mailbox_bytes },
        { AT(data_items), .limit = &limits->data_items },
        { AT(data_bytes), .limit = &limits->data_bytes },
        { AT(history_items), .limit = &limits->history_items },
        { AT(history_bytes), .limit = &limits->history_bytes },
        { AT(idempotency_keys), .limit = &limits->idempotency_keys },
        { AT(delivery_tries), .max = UINT16_MAX, .limit = &limits->delivery_tries },
        { AT(ack_timeout), .limit = &limits->ack_timeout_ms },
    };
    for (size_t index = 0; index < COUNT_OF(rules); index++) {
        struct number *number = (void *)((char *)settings + rules[index].offset);
        number->value = number_or(*number, rules[index].limit ? *rules[index].limit : rules[index].fallback);
        if (rules[index].limit)
            *rules[index].limit = number->value;
        const struct option_row *row = settings_rows;
        while (row->offset != rules[index].offset)
            row++;
        if (!number->value)
            return fail(error, STATUS_INVALID_PARAMS, "%s must be more than 0", row->name);
        if (rules[index].max && number->value > rules[index].max)
            return fail(error, STATUS_INVALID_PARAMS, "%s may be at most %" PRIu64, row->name, rules[index].max);
    }
    return true;
}

static bool resolve_durability(struct settings *settings, struct error *error)
{
    static const char *const names[] = { "always", "everysec", "off" };
    for (size_t index = 0; index < COUNT_OF(names); index++)
        if (strcasecmp(settings->durability_name ?: names[0], names[index]) == 0) {
            settings->durability = (enum durability)index;
            settings->durability_name = names[index];
            return true;
        }
    return fail(error, STATUS_INVALID_PARAMS, "durability must be always, everysec or off, not '%s'",
                settings->durability_name);
}

bool settings_run_actor(const struct settings *settings, const char *kind)
{
    return slice_lists(slice_of(settings->actors), ',', slice_of(kind));
}

static bool check_actors(const struct settings *settings, struct error *error)
{
    for (struct slice rest = slice_of(settings->actors); rest.data;) {
        struct slice kind = slice_split(&rest, ',');
        if (!actor_kind_find(kind) && !slice_is(kind, "none"))
            return fail(error, STATUS_INVALID_PARAMS, "actors: '%.*s' is not one of " ACTOR_KINDS " or none",
                        SLICE_ARGS(kind));
    }
    return true;
}

/* Tokens travel there, so it has to be TLS. */
static bool check_public_url(const char *url, struct error *error)
{
    return !url ||
           (slice_starts_with(slice_of(url), SLICE("https://")) && strcspn(url + strlen("https://"), "/:") &&
            scan_is_plain(slice_of(url)) && !strpbrk(url, " @?#")) ||
           fail(error, STATUS_INVALID_PARAMS, "public-url must be of the form https://HOST[:PORT][/PATH]");
}

static bool resolve_tls(struct settings *settings, struct arena *arena, struct error *error)
{
    struct slice url = slice_of(settings->public_url);
    while (url.size && url.data[url.size - 1] == '/')
        url.size--;
    settings->public_url = url.data ? arena_text(arena, url) : NULL;
    settings->tls_key = settings->tls_key ?: settings->tls_cert;
    return settings->tls_cert || !settings->tls_key || fail(error, STATUS_INVALID_PARAMS, "tls-key needs tls-cert");
}

static bool check_sharing(const struct settings *settings, struct error *error)
{
    if (!settings->redis && (settings->wait_replicas.value || settings->link || settings->advertise))
        return fail(error, STATUS_INVALID_PARAMS,
                    "wait-replicas, link and advertise need a Redis of your own: --redis URL");
    if (settings->wait_replicas.value && settings->durability == DURABILITY_OFF)
        return fail(error, STATUS_INVALID_PARAMS, "wait-replicas cannot go with durability off, where no reply waits");
    if (settings->node_timeout.value < 1000)
        return fail(error, STATUS_INVALID_PARAMS, "node-timeout must be at least 1s");
    return settings->lease.value >= 100 || fail(error, STATUS_INVALID_PARAMS, "lease must be at least 100ms");
}

bool settings_resolve(struct settings *settings, struct words flags, struct arena *arena, struct error *error)
{
    if (!read_sources(settings, flags, arena, error))
        return false;
    if (!settings->harness.data && !harness_configure(NULL, NULL, &settings->harness, arena, error))
        return false;
    settings->listen = settings->listen ?: variable("SERVER_ADDR") ?: "127.0.0.1:7462";
    settings->actors = settings->actors ?: ACTOR_KINDS;
    return resolve_numbers(settings, error) && resolve_durability(settings, error) &&
           check_public_url(settings->public_url, error) && resolve_tls(settings, arena, error) &&
           check_actors(settings, error) && check_sharing(settings, error);
}
