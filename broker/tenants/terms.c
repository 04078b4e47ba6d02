#include "broker/tenants/terms.h"

#include "common/emit.h"

/* In the order of their bits. */
static const char *const grant_names[] = {
    "host-files", "host-network", "ports", "process", "docker", "hosted", "model", "harness",
};

static const struct {
    const char *name;
    uint64_t usual;
} quotas[QUOTA_COUNT] = {
    [QUOTA_SESSIONS] = { "maxSessions", 1000 },
    [QUOTA_SANDBOXES] = { "maxSandboxes", 100 },
    [QUOTA_CONNECTIONS] = { "maxConnections", 2000 },
    [QUOTA_BYTES] = { "maxBytes", 1 << 30 },
};

const char *grant_name(unsigned grants)
{
    return grant_names[__builtin_ctz(grants)];
}

const char *quota_name(enum quota quota)
{
    return quotas[quota].name;
}

struct terms terms_usual(void)
{
    struct terms terms = { 0 };
    for (size_t quota = 0; quota < QUOTA_COUNT; quota++)
        terms.quotas[quota] = quotas[quota].usual;
    return terms;
}

static bool add_grant(struct json name, unsigned *grants, struct error *error)
{
    BUFFER_AUTO struct buffer names = { 0 };
    for (size_t bit = 0; bit < COUNT_OF(grant_names); bit++) {
        if (scan_string_is(name, slice_of(grant_names[bit]))) {
            *grants |= 1u << bit;
            return true;
        }
        buffer_format(&names, "%s%s", bit ? ", " : "", grant_names[bit]);
    }
    return fail(error, STATUS_INVALID_PARAMS, "there is no grant %.*s; the grants are: %s",
                SLICE_ARGS(slice_head(name.text, 100)), buffer_text(&names));
}

bool terms_read(struct json object, struct terms *terms, struct error *error)
{
    struct json grants = scan_get(object, "grants");
    if (grants.kind > KIND_NULL && grants.kind != KIND_ARRAY)
        return fail(error, STATUS_INVALID_PARAMS, "grants must be an array");
    terms->grants = grants.kind == KIND_ARRAY ? 0 : terms->grants;
    SCAN_EACH (entry, grants)
        if (!add_grant(entry.value, &terms->grants, error))
            return false;
    for (size_t quota = 0; quota < QUOTA_COUNT; quota++) {
        struct json given = scan_get(object, quotas[quota].name);
        if (given.kind > KIND_NULL && !scan_unsigned(given, &terms->quotas[quota]))
            return fail(error, STATUS_INVALID_PARAMS, "%s must be a whole number, 0 or more", quotas[quota].name);
    }
    return true;
}

void terms_emit(const struct terms *terms, struct buffer *out)
{
    emit_open(out, "grants", '[');
    for (unsigned rest = terms->grants; rest; rest &= rest - 1)
        emit_text(out, NULL, grant_name(rest));
    emit_close(out, ']');
    for (size_t quota = 0; quota < QUOTA_COUNT; quota++)
        emit_number(out, quotas[quota].name, terms->quotas[quota]);
}
