#include "broker/cli/key_commands.h"

static bool send_terms(struct invocation *invocation, const char *method)
{
    const struct flags *flags = &invocation->flags;
    struct buffer *params = &invocation->params;
    bool clears = flags->grants.count == 1 && words_have(flags->grants, "none");
    emit_text(params, "tenant", operand(invocation, 0));
    if (flags->grants.count)
        words_emit(clears ? (struct words){ 0 } : flags->grants, "grants", params);
    emit_given(params, "maxSessions", flags->quotas.sessions);
    emit_given(params, "maxSandboxes", flags->quotas.sandboxes);
    emit_given(params, "maxConnections", flags->quotas.connections);
    emit_given(params, "maxBytes", flags->quotas.bytes);
    emit_string_if(params, "label", slice_of(flags->name));
    if (!invoke_once(invocation, method))
        return false;
    if (flags->json)
        print_json(invocation->result);
    return true;
}

static bool run_add(struct invocation *invocation)
{
    if (!send_terms(invocation, "key.add"))
        return false;
    if (invocation->flags.json)
        return true;
    puts(member_text(invocation->result, "key", &invocation->arena));
    fprintf(stderr, "shoal: that is key %s; it is not shown again\n",
            member_text(invocation->result, "id", &invocation->arena));
    return true;
}

static bool run_set(struct invocation *invocation)
{
    return send_terms(invocation, "tenant.set");
}

static bool run_revoke(struct invocation *invocation)
{
    emit_text(&invocation->params, "id", operand(invocation, 0));
    return invoke_once(invocation, "key.revoke");
}

static const char *cell_of(struct json record, const char *key, struct arena *arena)
{
    BUFFER_AUTO struct buffer list = { 0 };
    if (scan_get(record, key).kind != KIND_ARRAY)
        return member_text(record, key, arena);
    SCAN_EACH (entry, scan_get(record, key))
        buffer_format(&list, "%s%s", list.size ? " " : "", scan_text(entry.value, arena));
    return arena_text(arena, buffer_slice(&list));
}

/* `columns` has each heading, followed by the member that it shows. */
static bool list(struct invocation *invocation, const char *key, const char *const *columns)
{
    struct sheet sheet = { 0 };
    struct words row = { 0 };
    if (!invoke(invocation, "key.list"))
        return false;
    if (invocation->flags.json) {
        print_json(scan_get(invocation->result, key));
        return true;
    }
    for (const char *const *column = columns; *column; column += 2)
        words_add(&row, column[0], &invocation->arena);
    sheet_add_row(&sheet, row.items);
    SCAN_EACH (entry, scan_get(invocation->result, key)) {
        for (size_t index = 0; index < row.count; index++)
            row.items[index] = cell_of(entry.value, columns[2 * index + 1], &invocation->arena);
        sheet_add_row(&sheet, row.items);
    }
    sheet_print(&sheet);
    return true;
}

static bool run_list_keys(struct invocation *invocation)
{
    static const char *const columns[] = { "ID",        "id",    "TENANT", "tenant", "CREATED",
                                           "createdAt", "LABEL", "label",  NULL };
    return list(invocation, "keys", columns);
}

static bool run_list_tenants(struct invocation *invocation)
{
    static const char *const columns[] = { "TENANT",    "tenant",       "SESSIONS",    "maxSessions",
                                           "SANDBOXES", "maxSandboxes", "CONNECTIONS", "maxConnections",
                                           "BYTES",     "maxBytes",     "GRANTS",      "grants",
                                           NULL };
    return list(invocation, "tenants", columns);
}

/* clang-format off */
#define TERMS_OPTIONS \
    { "grant", "NAME", OPTION_LIST, FLAG_AT(grants), \
      "host-files, host-network, ports, process, docker, hosted, model or harness; or none. They replace its grants" }, \
    { "max-sessions", "N", OPTION_COUNT, FLAG_AT(quotas.sessions), "open sessions (1000)" }, \
    { "max-sandboxes", "N", OPTION_COUNT, FLAG_AT(quotas.sandboxes), "live sandboxes (100)" }, \
    { "max-connections", "N", OPTION_COUNT, FLAG_AT(quotas.connections), "sockets, streams and requests at once (2000)" }, \
    { "max-bytes", "SIZE", OPTION_SIZE, FLAG_AT(quotas.bytes), "mail, context, tasks and events in its sessions (1G)" }

const struct command key_commands[] = {
    { "key add", "TENANT", "Print a new API key for a tenant, which its first key makes", run_add, NEEDS_BROKER, 1, 1,
      OPTIONS({ "label", "TEXT", OPTION_TEXT, FLAG_AT(name), "who or what it is for" }, TERMS_OPTIONS) },
    { "key ls", "", "List the tenants' keys", run_list_keys, NEEDS_BROKER, 0, 0 },
    { "key revoke", "ID", "End a key, and the connections that were made with it", run_revoke, NEEDS_BROKER, 1, 1 },
    { "tenant set", "TENANT", "Change a tenant's grants or quotas", run_set, NEEDS_BROKER, 1, 1, OPTIONS(TERMS_OPTIONS) },
    { "tenant ls", "", "List the tenants, with their quotas and grants", run_list_tenants, NEEDS_BROKER, 0, 0 },
    { 0 },
};
/* clang-format on */
