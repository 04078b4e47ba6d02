#include "providers/services/binding.h"

#include "common/actor_http.h"
#include "common/emit.h"

#define PREFIX_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

enum {
    PREFIX_SIZE_MAX = 64,
};

static const struct field binding_fields[] = {
    { FIELD("name", FIELD_TEXT, struct binding, name) },        { FIELD("prefix", FIELD_TEXT, struct binding, prefix) },
    { FIELD("url", FIELD_TEXT, struct binding, url) },          { FIELD("db9Id", FIELD_TEXT, struct binding, db9_id) },
    { FIELD("db9Name", FIELD_TEXT, struct binding, db9_name) }, { 0 },
};

static bool read_spelled_out(struct json wish, struct binding *binding, struct arena *arena, struct error *error)
{
    static const struct field fields[] = {
        { FIELD("id", FIELD_TEXT, struct binding, name), true },
        { FIELD("envPrefix", FIELD_TEXT, struct binding, prefix) },
        { 0 },
    };
    bool is_valid = wish.kind == KIND_OBJECT && fields_read(fields, wish, binding, arena, error);
    SCAN_EACH (entry, wish)
        is_valid = is_valid && fields_find(fields, entry.key);
    return is_valid || fail(error, STATUS_INVALID_PARAMS, "a service is \"NAME\", \"NAME:PREFIX\" or {id, envPrefix}");
}

bool binding_read_wish(struct json wish, struct binding *binding, struct arena *arena, struct error *error)
{
    struct slice rest = scan_string(wish, arena), name = slice_split(&rest, ':');
    *binding = (struct binding){ arena_text(arena, name), rest.data };
    if (rest.data)
        binding->prefix = arena_text(arena, rest);
    if (wish.kind != KIND_STRING && !read_spelled_out(wish, binding, arena, error))
        return false;
    const char *prefix = binding->prefix ?: "";
    /* The prefix is not repeated here: it may be the rest of a URL, password and all. */
    if (prefix[strspn(prefix, PREFIX_LETTERS)] || strspn(prefix, "0123456789") || strlen(prefix) > PREFIX_SIZE_MAX)
        return fail(error, STATUS_INVALID_PARAMS,
                    "a service is given by its name, and its prefix must be a variable's name of at most %d bytes",
                    PREFIX_SIZE_MAX);
    binding->prefix = *prefix ? arena_format(arena, "%s_", prefix) : "";
    return check_plain_name(binding->name, "service", error);
}

void binding_emit(const struct binding *binding, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_text(out, "name", binding->name);
    emit_text(out, "prefix", binding->prefix);
    emit_text(out, "url", binding->url);
    emit_text(out, "db9Id", binding->db9_id);
    emit_text(out, "db9Name", binding->db9_name);
    emit_close(out, '}');
}

struct binding binding_of(struct json element, struct arena *arena)
{
    struct binding binding = { "", "", "" };
    struct error ignored;
    fields_read(binding_fields, element, &binding, arena, &ignored);
    return binding;
}

/* A URL spells some passwords differently, and both spellings have to be redacted. */
static bool add_password(struct plan *plan, const struct binding *binding, struct arena *arena, struct error *error)
{
    struct dsn dsn;
    if (!dsn_read(binding->url, &dsn, arena, error))
        return false;
    if (!dsn.password)
        return true;
    struct secret plain = { arena_format(arena, "%sPGPASSWORD", binding->prefix), dsn.password },
                  in_url = { arena_format(arena, "%s_IN_URL", plain.name), http_escape(slice_of(dsn.password), arena) };
    return (plan_add_secret(plan, plain, error) &&
            (strcmp(plain.value, in_url.value) == 0 || plan_add_secret(plan, in_url, error))) ||
           fail_within(error, "the password of service '%s' has to be redacted", binding->name);
}

static bool grant(struct json wish, struct json available, struct binding *binding, struct arena *arena,
                  struct error *error)
{
    struct binding wanted;
    if (!binding_read_wish(wish, &wanted, arena, error))
        return false;
    SCAN_EACH (entry, available) {
        *binding = binding_of(entry.value, arena);
        binding->prefix = wanted.prefix;
        if (strcmp(binding->name, wanted.name) == 0)
            return true;
    }
    return fail(error, STATUS_FORBIDDEN, "an agent can pass on only its own services: not %s", wanted.name);
}

bool plan_bind_services(struct plan *plan, struct json wishes, struct json available, struct arena *arena,
                        struct error *error)
{
    BUFFER_AUTO struct buffer list = { 0 };
    struct words prefixes = { 0 };
    if (scan_count(wishes) > SERVICES_MAX)
        return fail(error, STATUS_LIMIT_REACHED, "a sandbox may have %d services", SERVICES_MAX);
    emit_open(&list, NULL, '[');
    SCAN_EACH (wish, wishes) {
        struct binding binding;
        if (!grant(wish.value, available, &binding, arena, error) || !add_password(plan, &binding, arena, error))
            return false;
        if (words_have(prefixes, binding.prefix))
            return fail(error, STATUS_INVALID_PARAMS,
                        "two services would set %sDATABASE_URL; give one a prefix: %s:PREFIX", binding.prefix,
                        binding.name);
        words_add(&prefixes, binding.prefix, arena);
        binding_emit(&binding, &list);
    }
    emit_close(&list, ']');
    plan->services = (struct json){ slice_of(arena_text(arena, buffer_slice(&list))), KIND_ARRAY };
    return true;
}

struct words binding_variables(const struct binding *binding, const struct dsn *dsn, struct arena *arena)
{
    const char *const variables[][2] = { { "DATABASE_URL", dsn_url(dsn, arena) },
                                         { "PGHOST", dsn->host },
                                         { "PGPORT", dsn->port },
                                         { "PGUSER", dsn->user },
                                         { "PGDATABASE", dsn->database },
                                         { "PGSSLMODE", dsn_setting(dsn, "sslmode") },
                                         { "PGSSLROOTCERT", dsn_setting(dsn, "sslrootcert") },
                                         { "PGCHANNELBINDING", dsn_setting(dsn, "channel_binding") },
                                         { "PGOPTIONS", dsn_setting(dsn, "options") },
                                         { "DB9_DATABASE_ID", binding->db9_id },
                                         { "DB9_DATABASE_NAME", binding->db9_name } };
    struct words words = { 0 };
    for (size_t index = 0; index < COUNT_OF(variables); index++)
        if (variables[index][1])
            WORDS_ADD(&words, arena, arena_format(arena, "%s%s", binding->prefix, variables[index][0]),
                      variables[index][1]);
    return words;
}
