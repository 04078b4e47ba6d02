/* Every table of routes, and how a request finds its row. */
#include "broker/doors/exchange.h"

/* Tried in this order. */
#define ROUTE_TABLES(TABLE)                                                                                            \
    TABLE(core_routes)                                                                                                 \
    TABLE(monitoring_routes)                                                                                           \
    TABLE(node_routes)                                                                                                 \
    TABLE(a2a_routes)                                                                                                  \
    TABLE(harness_routes)                                                                                              \
    TABLE(container_routes)                                                                                            \
    TABLE(skill_routes)                                                                                                \
    TABLE(console_routes)                                                                                              \
    TABLE(file_routes)                                                                                                 \
    TABLE(mcp_routes)

#define DECLARE(table) extern const struct route table[];
#define LIST(table) table,
ROUTE_TABLES(DECLARE)

static struct slice match_placeholder(struct slice name, const char *pattern_after, struct slice path)
{
    if (!path.data || memchr(name.data, '.', name.size))
        return path;
    struct slice segment = slice_split(&path, '/');
    size_t suffix_size = strcspn(pattern_after, "/");
    return segment.size > suffix_size ? slice_head(segment, segment.size - suffix_size) : NO_SLICE;
}

/* Leaves in `value` what the placeholder called `wanted` has matched. */
static bool path_matches(const char *pattern, struct slice path, const char *wanted, struct slice *value)
{
    for (;;) {
        struct slice literal = { pattern, strcspn(pattern, "{") };
        if (!slice_starts_with(path, literal))
            return false;
        path = slice_after(path, literal.size);
        pattern += literal.size;
        if (!*pattern)
            return !path.size;
        struct slice name = { pattern + 1, strcspn(pattern + 1, "}") };
        pattern += name.size + 2;
        struct slice matched = match_placeholder(name, pattern, path);
        if (!matched.data)
            return false;
        if (slice_is(slice_split(&name, '.'), wanted))
            *value = matched;
        path = slice_after(path, matched.size);
    }
}

const struct route *route_find(struct connection *connection, struct slice path)
{
    static const struct route *const tables[] = { ROUTE_TABLES(LIST) };
    struct slice ignored;
    for (size_t index = 0; index < COUNT_OF(tables); index++)
        for (const struct route *route = tables[index]; route->path; route++)
            if (lws_hdr_total_length(connection->wsi, route->verb) && path_matches(route->path, path, "", &ignored))
                return route;
    return NULL;
}

struct slice exchange_segment(struct connection *connection, const char *name)
{
    struct exchange *exchange = connection->exchange;
    struct slice value = NO_SLICE;
    path_matches(exchange->route->path, exchange->path, name, &value);
    return value.data ? (struct slice){ arena_text(&exchange->arena, value), value.size } : NO_SLICE;
}
