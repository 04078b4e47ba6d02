#include "broker/store/redis_url.h"

#include "common/encoding.h"

static bool take_prefix(struct slice *text, const char *prefix)
{
    bool is_there = slice_starts_with(*text, slice_of(prefix));
    *text = slice_after(*text, is_there ? strlen(prefix) : 0);
    return is_there;
}

static const char *percent_decode(struct slice text, struct arena *arena)
{
    char *decoded = arena_zeroed(arena, text.size + 1), *out = decoded;
    while (text.size) {
        bool is_escape = text.data[0] == '%' && hex_decode(slice_head(slice_after(text, 1), 2), out, 1);
        if (!is_escape)
            *out = text.data[0];
        out++;
        text = slice_after(text, is_escape ? 3 : 1);
    }
    return decoded;
}

static struct redis_login read_login(struct slice password, struct arena *arena)
{
    struct slice user = slice_split(&password, ':');
    return (struct redis_login){ .user = password.data && user.size ? percent_decode(user, arena) : NULL,
                                 .password = percent_decode(password.data ? password : user, arena) };
}

/* Reads what follows the scheme up to the hosts' end, and returns what comes after their slash. */
static struct slice read_servers(const char *scheme, struct slice rest, struct redis_url *url, struct arena *arena)
{
    const char *at = memrchr(rest.data, '@', rest.size);
    if (at) {
        url->login = read_login(slice_head(rest, (size_t)(at - rest.data)), arena);
        rest = slice_after(rest, (size_t)(at - rest.data) + 1);
    }
    url->description = arena_format(arena, "%s://%.*s", scheme, SLICE_ARGS(rest));
    url->hosts = slice_split(&rest, '/');
    return rest;
}

static bool read_sentinels(struct slice query, struct redis_url *url, struct arena *arena, struct error *error)
{
    struct slice database = read_servers("redis+sentinel", slice_split(&query, '?'), url, arena);
    struct slice master = slice_split(&database, '/');
    if (!master.size)
        return fail(error, STATUS_INVALID_PARAMS, "the Redis URL must name the master: redis+sentinel://HOSTS/NAME");
    if (query.data && !take_prefix(&query, "sentinel-auth="))
        return fail(error, STATUS_INVALID_PARAMS, "the Redis URL's only option is ?sentinel-auth=[USER:]PASSWORD");
    if (query.data)
        url->sentinel_login = read_login(query, arena);
    url->master = percent_decode(master, arena);
    url->login.database = database.size ? arena_text(arena, database) : NULL;
    url->default_port = "26379";
    return true;
}

bool redis_url_parse(const char *text, struct redis_url *url, struct arena *arena, struct error *error)
{
    struct slice rest = slice_of(text);
    *url = (struct redis_url){ .description = text, .default_port = "6379" };
    if (take_prefix(&rest, "unix://") || take_prefix(&rest, "unix:")) {
        url->path = rest.data;
        return true;
    }
    if (take_prefix(&rest, "redis+sentinel://"))
        return read_sentinels(rest, url, arena, error);
    if (!take_prefix(&rest, "redis://"))
        return fail(error, STATUS_INVALID_PARAMS,
                    "the Redis URL must start with redis://, redis+sentinel:// or unix://");
    struct slice database = read_servers("redis", rest, url, arena);
    url->login.database = database.size ? database.data : NULL;
    return true;
}
