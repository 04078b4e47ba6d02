#include "providers/gateway/bound.h"

#include <ctype.h>

#include "providers/gateway/url.h"

#define CREDENTIAL_HEADERS                                                                                             \
    SLICE("authorization, x-api-key, api-key, apikey, x-goog-api-key, x-api-token, x-auth-token, x-access-token, "     \
          "x-subscription-token, ocp-apim-subscription-key, private-token")
#define CREDENTIAL_SCHEMES SLICE("bearer, token, basic, key, apikey, api-key, bot")
/* With these a request could leave the base after all, or get an echo of the key in a form or in parts that pass. */
#define WITHHELD_HEADERS                                                                                               \
    SLICE("host, forwarded, x-forwarded-host, x-original-url, x-rewrite-url, accept-encoding, accept-charset, range, " \
          "if-range")

/* A key that was read from a file often ends with a line break. */
static struct slice key_of(const struct gateway_binding *binding)
{
    struct slice key = slice_of(binding->value + strspn(binding->value, " \t\r\n"));
    while (key.size && isspace((unsigned char)key.data[key.size - 1]))
        key.size--;
    return key;
}

bool bound_check(const struct gateway_binding *binding, struct error *error)
{
    struct slice key = key_of(binding);
    bool fits = key.size > 0;
    for (size_t index = 0; index < key.size; index++)
        fits &= !iscntrl((unsigned char)key.data[index]);
    if (!fits)
        return fail(error, STATUS_INVALID_PARAMS, "the secret %s goes into a header, so it must be one line of text",
                    binding->name);
    return gateway_check_upstream(binding->upstream, error) || fail_within(error, "the secret %s", binding->name);
}

const struct gateway_binding *bound_find(const struct gateway_plan *plan, struct slice path, struct slice *rest)
{
    struct slice segments = path;
    segments = slice_split(&segments, '?');
    slice_split(&segments, '/');
    struct slice name = slice_split(&segments, '/');
    for (size_t index = 0; index < plan->binding_count; index++)
        if (slice_is(name, plan->bindings[index].name)) {
            *rest = slice_after(path, 1 + name.size);
            return &plan->bindings[index];
        }
    return NULL;
}

/* Only a known scheme may stand beside it. With text of its own there, the guest could choose where an echo is cut. */
static bool holds_placeholder(struct header header, const char *placeholder)
{
    struct slice credential = header.value, scheme = slice_split(&credential, ' ');
    return header_list_has(CREDENTIAL_HEADERS, header.name) &&
           (slice_is(header.value, placeholder) ||
            (header_list_has(CREDENTIAL_SCHEMES, scheme) && slice_is(credential, placeholder)));
}

/* Returns whether the key went into one of them. */
static bool add_headers(const struct gateway_binding *binding, struct slice headers, struct forward_plan *plan,
                        struct arena *arena)
{
    bool has_key = false;
    struct header header;
    for (struct slice rest = headers; header_next(&rest, &header);) {
        if (header_is_for_one_hop(header.name, headers) || header_list_has(WITHHELD_HEADERS, header.name))
            continue;
        if (holds_placeholder(header, binding->placeholder)) {
            struct slice scheme = slice_head(header.value, header.value.size - strlen(binding->placeholder));
            header.value = slice_of(arena_format(arena, "%.*s%.*s", SLICE_ARGS(scheme), SLICE_ARGS(key_of(binding))));
            has_key = true;
        }
        forward_add_header(plan, header, arena);
    }
    return has_key;
}

/* The key as it is, and as JSON and URLs may escape it. */
static struct words spellings_of(struct slice key, struct arena *arena)
{
    BUFFER_AUTO struct buffer in_json = { 0 }, in_url = { 0 };
    for (size_t index = 0; index < key.size; index++) {
        unsigned char byte = (unsigned char)key.data[index];
        buffer_format(&in_json, strchr("\"\\/", byte) ? "\\%c" : "%c", byte);
        buffer_format(&in_url, isalnum(byte) || strchr("-._~", byte) ? "%c" : "%%%02X", byte);
    }
    struct words spellings = { 0 };
    WORDS_ADD(&spellings, arena, arena_text(arena, key), arena_text(arena, buffer_slice(&in_json)),
              arena_text(arena, buffer_slice(&in_url)));
    return spellings;
}

static void set_upstream(const char *upstream, struct slice rest, struct forward_plan *plan, struct arena *arena)
{
    struct slice base = slice_of(upstream);
    struct url url;
    struct error ignored;
    /* A proxy would see the key in a plain request, and would have a loopback of its own. */
    plan->may_use_proxy = url_read(base, &url, &ignored) && url.is_secure && !destination_is_loopback(&url.destination);
    base.size -= base.data[base.size - 1] == '/' && slice_starts_with(rest, SLICE("/"));
    plan->url = arena_format(arena, "%.*s%.*s", SLICE_ARGS(base), SLICE_ARGS(rest));
}

bool bound_serve(const struct gateway_binding *binding, struct slice rest, struct guest *guest, CURLM *pool)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct forward_plan plan = { .secrets = spellings_of(key_of(binding), &arena), .server = -1 };
    if (!url_stays_below(rest))
        return guest_refuse(guest, "400 Bad Request", "the path could lead out of the URL that the secret is bound to");
    if (!add_headers(binding, guest->head.headers, &plan, &arena))
        return guest_refuse(guest, "401 Unauthorized",
                            arena_format(&arena,
                                         "send the value of %s as 'Authorization: Bearer VALUE' or as "
                                         "'x-api-key: VALUE'",
                                         binding->name));
    set_upstream(binding->upstream, rest, &plan, &arena);
    return forward_request(guest, &plan, pool);
}
