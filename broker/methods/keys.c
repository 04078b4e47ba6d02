/* The part of the method table that is about tenants' keys and terms. Only the operator has it. */
#include "broker/cluster/errands.h"
#include "broker/methods/rows.h"
#include "broker/tenants/accounts.h"
#include "broker/tenants/tokens.h"
#include "common/encoding.h"
#include "session/context.h"

/* Of the context's keys. */
#define KEY_RECORD "key."
#define TENANT_RECORD "tenant."

enum {
    ID_DIGITS = 12,
    SECRET_DIGITS = 48,
    RECORDS_MAX = 10000,
};

/* Leaves the call without a session if there has never been a key. */
static bool enter(struct call *call, bool may_create)
{
    if (!room_seek(call->peer, SLICE(KEYS_SESSION), &call->room, call->error))
        return false;
    if (!call->room && may_create &&
        !(call->room = room_reserve(call->broker, &OPERATOR, SLICE(KEYS_SESSION), call->error)))
        return false;
    call->session = call->room ? room_session(call->room) : NULL;
    return !call->room || room_check_usable(call->room, call->error);
}

static struct slice key_of(struct call *call, const char *kind, struct slice name)
{
    return slice_of(arena_format(&call->arena, "%s%.*s", kind, SLICE_ARGS(name)));
}

static struct json find_record(struct call *call, struct slice key)
{
    const struct context_entry *entry = call->session ? context_find(call->session, key) : NULL;
    return entry ? (struct json){ entry->value, KIND_OBJECT } : (struct json){ 0 };
}

/* Closes the record. Without one, it deletes. */
static bool store_record(struct call *call, struct slice key, struct buffer *record)
{
    struct context_write write = { call->session->orchestrator->name, key };
    waitlist_wake(call->broker, &call->broker->accounts->watchers);
    if (!record)
        return context_delete(call->session, &write, call->error);
    emit_close(record, '}');
    write.value = buffer_slice(record);
    return context_set(call->session, &write, call->error);
}

static bool read_tenant(struct call *call, struct tenant *tenant)
{
    return tenant_read(call->args.name, tenant, call->error) &&
           (!tenant_is_operator(tenant) || fail(call->error, STATUS_INVALID_PARAMS,
                                                "'" OPERATOR_NAME "' is the operator, whose key is the broker's own"));
}

/* A misspelt quota must not leave the usual one in force. */
static bool check_understood(struct call *call)
{
    return !call->has_other_parameters ||
           fail(call->error, STATUS_INVALID_PARAMS, "%s was given a parameter that it does not have",
                call->method->name.data);
}

static bool set_terms(struct call *call, const struct tenant *tenant)
{
    BUFFER_AUTO struct buffer record = { 0 };
    struct slice key = key_of(call, TENANT_RECORD, slice_of(tenant->name));
    struct terms terms = terms_usual();
    if (!check_understood(call) || !terms_read(find_record(call, key), &terms, call->error) ||
        !terms_read(call->envelope->params, &terms, call->error))
        return false;
    emit_open(&record, NULL, '{');
    emit_text(&record, "tenant", tenant->name);
    terms_emit(&terms, &record);
    buffer_append(call->result, slice_after(buffer_slice(&record), 1));
    return store_record(call, key, &record);
}

static bool add_key(struct call *call, const struct tenant *tenant)
{
    BUFFER_AUTO struct buffer record = { 0 };
    struct token key = { TENANT_KEY_PREFIX };
    char id[ID_DIGITS + 1] = "1";
    random_hex(key.text + strlen(TENANT_KEY_PREFIX), SECRET_DIGITS);
    /* As a number it is never 0. */
    random_hex(id + 1, ID_DIGITS - 1);
    emit_open(&record, NULL, '{');
    emit_text(&record, "id", id);
    emit_text(&record, "tenant", tenant->name);
    emit_string_if(&record, "label", call->args.summary);
    emit_time(&record, "createdAt", call->session->now_ms);
    emit_text(&record, "digest", keyring_digest(&call->broker->keyring, slice_of(key.text)).text);
    emit_text(call->result, "id", id);
    emit_text(call->result, "key", token_for(tenant, key).text);
    return store_record(call, key_of(call, KEY_RECORD, slice_of(id)), &record);
}

static bool handle_key_add(struct call *call)
{
    struct tenant tenant;
    if (!read_tenant(call, &tenant) ||
        (call->args.summary.size && !name_check(call->args.summary, "label", call->error)) || !enter(call, true))
        return false;
    if (call->session->context.count >= RECORDS_MAX)
        return fail(call->error, STATUS_LIMIT_REACHED, "there may be %d keys and tenants together", RECORDS_MAX);
    return set_terms(call, &tenant) && add_key(call, &tenant);
}

static bool handle_tenant_set(struct call *call)
{
    struct tenant tenant;
    if (!read_tenant(call, &tenant) || !enter(call, false))
        return false;
    if (!find_record(call, key_of(call, TENANT_RECORD, call->args.name)).kind)
        return fail(call->error, STATUS_NOT_FOUND, "there is no tenant '%s': its first key makes it", tenant.name);
    return set_terms(call, &tenant);
}

/* What was given may be the key itself, so it is not repeated. */
static bool handle_key_revoke(struct call *call)
{
    struct slice key = key_of(call, KEY_RECORD, call->args.key);
    if (!enter(call, false))
        return false;
    if (!find_record(call, key).kind)
        return fail(call->error, STATUS_NOT_FOUND, "no key has that id; `shoal key ls` shows the ids");
    return store_record(call, key, NULL) && call_ok(call);
}

static void emit_record(struct json record, bool has_digest, struct buffer *out)
{
    emit_open(out, NULL, '{');
    SCAN_EACH (member, record)
        if (has_digest || !scan_string_is(member.key, SLICE("digest"))) {
            emit_raw(out, NULL, member.key.text);
            buffer_append_byte(out, ':');
            buffer_append(out, member.value.text);
        }
    emit_close(out, '}');
}

static void emit_records(struct call *call, const char *name, const char *kind, bool has_digests)
{
    emit_open(call->result, name, '[');
    if (call->session)
        TABLE_EACH (struct context_entry, entry, &call->session->context)
            if (slice_starts_with(entry->entry.key, slice_of(kind)))
                emit_record((struct json){ entry->value, KIND_OBJECT }, has_digests, call->result);
    emit_close(call->result, ']');
}

static bool list(struct call *call, bool has_digests)
{
    if (!enter(call, false))
        return false;
    emit_records(call, "tenants", TENANT_RECORD, has_digests);
    emit_records(call, "keys", KEY_RECORD, has_digests);
    return true;
}

static bool handle_key_list(struct call *call)
{
    return list(call, false);
}

static bool handle_key_watch(struct call *call)
{
    if (!list(call, true))
        return false;
    struct token version = keyring_digest(&call->broker->keyring, buffer_slice(call->result));
    emit_text(call->result, "version", version.text);
    if (slice_is(call->args.key, version.text))
        call_wait(call, &call->broker->accounts->watchers, call->args.wait.value);
    return true;
}

/* clang-format off */
/* terms_read reads these. */
#define TERMS NEED(STRING("tenant", name)), MAY(ARRAY("grants")), MAY(NUMBER("maxSessions", limit)), \
    MAY(NUMBER("maxSandboxes", limit)), MAY(NUMBER("maxConnections", limit)), MAY(NUMBER("maxBytes", limit))

const struct method key_methods[] = {
    ROW("key.add", handle_key_add, KEY, GLOBAL | CHANGES, TERMS, MAY(STRING("label", summary))),
    ROW("key.list", handle_key_list, KEY, GLOBAL),
    ROW("key.revoke", handle_key_revoke, KEY, GLOBAL | WRITES, NEED(STRING("id", key))),
    ROW("key.watch", handle_key_watch, CREDENTIAL_BROKER, GLOBAL, MAY(STRING("version", key)), MAY(NUMBER("wait", wait))),
    ROW("tenant.set", handle_tenant_set, KEY, GLOBAL | WRITES, TERMS),
    { 0 },
};
/* clang-format on */
