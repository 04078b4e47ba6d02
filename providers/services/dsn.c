#include "providers/services/dsn.h"

#include <ctype.h>
#include <poll.h>

#include "common/actor_http.h"
#include "common/clock.h"
#include "common/utf8.h"

#define SYSTEM_AUTHORITIES "/etc/ssl/certs/ca-certificates.crt"

enum {
    URL_SIZE_MAX = 8192,
};

static void take_option(const PQconninfoOption *option, struct dsn *dsn, struct arena *arena)
{
    const struct {
        const char *name, **value;
    } parts[] = { { "host", &dsn->host },
                  { "port", &dsn->port },
                  { "user", &dsn->user },
                  { "dbname", &dsn->database },
                  { "password", &dsn->password } };
    const char *value = arena_text(arena, slice_of(option->val));
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        if (strcmp(parts[index].name, option->keyword) == 0) {
            *parts[index].value = value;
            return;
        }
    WORDS_ADD(&dsn->settings, arena, arena_text(arena, slice_of(option->keyword)), value);
}

/* With a bare '@' or '/' in it, part of a password would be taken for the host: looked up, and quoted in an error. */
static bool is_unambiguous_url(const char *text)
{
    struct slice url = slice_of(text);
    if (url.size > URL_SIZE_MAX ||
        !(slice_starts_with(url, SLICE("postgresql://")) || slice_starts_with(url, SLICE("postgres://"))))
        return false;
    const char *start = strstr(text, "//") + 2, *sign = strrchr(start, '@');
    return !sign || sign == start + strcspn(start, "@/");
}

bool dsn_read(const char *url, struct dsn *dsn, struct arena *arena, struct error *error)
{
    *dsn = (struct dsn){ .port = "5432" };
    const char *text = arena_text(arena, slice_trimmed(utf8_skip_mark(slice_of(url ?: ""))));
    /* libpq's own complaint would quote the password. */
    PQconninfoOption *options = is_unambiguous_url(text) ? PQconninfoParse(text, NULL) : NULL;
    bool is_valid = options;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        is_valid = is_valid && utf8_is_valid(slice_of(option->val));
        if (option->val && *option->val)
            take_option(option, dsn, arena);
    }
    PQconninfoFree(options);
    dsn->database = dsn->database ?: dsn->user;
    return (is_valid && dsn->host && dsn->user && !dsn->port[strspn(dsn->port, "0123456789,")]) ||
           fail(error, STATUS_INVALID_PARAMS,
                "the URL must be like postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, of at most %d bytes, "
                "with only parameters that psql knows, and with %%XX for punctuation in the password",
                URL_SIZE_MAX);
}

const char *dsn_url(const struct dsn *dsn, struct arena *arena)
{
    BUFFER_AUTO struct buffer url = { 0 };
    struct words query = { 0 };
    buffer_format(&url, "postgresql://%s", http_escape(slice_of(dsn->user), arena));
    if (dsn->password)
        buffer_format(&url, ":%s", http_escape(slice_of(dsn->password), arena));
    buffer_append_byte(&url, '@');
    /* A socket's directory, or a list of hosts, has no place before the path. */
    if (dsn->host[strspn(dsn->host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:")] ||
        strchr(dsn->port, ','))
        WORDS_ADD(&query, arena, "host", dsn->host, "port", dsn->port);
    else
        buffer_format(&url, strchr(dsn->host, ':') ? "[%s]:%s" : "%s:%s", dsn->host, dsn->port);
    buffer_format(&url, "/%s", http_escape(slice_of(dsn->database), arena));
    words_add_all(&query, dsn->settings.items, arena);
    for (size_t index = 0; index < query.count; index += 2)
        buffer_format(&url, "%c%s=%s", index ? '&' : '?', query.items[index],
                      http_escape(slice_of(query.items[index + 1]), arena));
    return arena_text(arena, buffer_slice(&url));
}

const char *dsn_setting(const struct dsn *dsn, const char *name)
{
    for (size_t index = 0; index < dsn->settings.count; index += 2)
        if (strcmp(dsn->settings.items[index], name) == 0)
            return dsn->settings.items[index + 1];
    return NULL;
}

bool connection_await(const PGconn *connection, short events, int cancelled, uint64_t deadline_ms, struct error *error)
{
    struct pollfd watched[] = { { PQsocket(connection), events }, { cancelled, POLLIN } };
    poll(watched, COUNT_OF(watched), clock_left_ms(deadline_ms));
    if (watched[1].revents)
        return fail(error, STATUS_INTERRUPTED, "the call to the database was cancelled");
    return clock_left_ms(deadline_ms) || fail(error, STATUS_TIMED_OUT, "the database did not finish in time");
}

bool connection_fail(const PGconn *connection, enum status status, struct error *error)
{
    error_set(error, status, "%.*s", SLICE_ARGS(slice_trimmed(slice_of(PQerrorMessage(connection)))));
    for (char *at = error->text; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    return false;
}

static void ignore_notice(void *context, const char *message)
{
}

/* Of two settings with one name, libpq takes the later. */
static PGconn *begin_connecting(const struct dsn *dsn, const char *const *overrides)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct words all = { 0 }, names = { 0 }, values = { 0 };
    const char *authorities = dsn_setting(dsn, "sslrootcert"), *mode = dsn_setting(dsn, "sslmode");
    /* An empty setting counts only in this form. Without one, the broker's own PGPASSWORD would go to any host. */
    WORDS_ADD(&all, &arena, "dbname", "password='' hostaddr=''");
    /* The last two bound the time that a dead network can hold up a cancellation or an idle connection. */
    WORDS_ADD(&all, &arena, "host", dsn->host, "port", dsn->port, "user", dsn->user, "dbname", dsn->database,
              "password", dsn->password ?: "", "passfile", "/nonexistent", "tcp_user_timeout", "15000",
              "keepalives_idle", "60");
    words_add_all(&all, dsn->settings.items, &arena);
    /* "system" is PostgreSQL 16's word, which an older libpq would take for a file's name. */
    if (authorities ? strcmp(authorities, "system") == 0 : slice_is(slice_of(mode), "verify-full"))
        WORDS_ADD(&all, &arena, "sslrootcert", variable("SSL_CERT_FILE") ?: SYSTEM_AUTHORITIES, "sslmode",
                  "verify-full");
    words_add_all(&all, overrides, &arena);
    for (size_t index = 0; index < all.count; index++)
        words_add(index % 2 ? &values : &names, all.items[index], &arena);
    return PQconnectStartParams(names.items, values.items, true);
}

static bool finish_connecting(PGconn *connection, int cancelled, uint64_t deadline_ms, struct error *error)
{
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
         step = PQconnectPoll(connection)) {
        if (step == PGRES_POLLING_FAILED || PQstatus(connection) == CONNECTION_BAD)
            return connection_fail(connection, STATUS_UNAVAILABLE, error);
        if (!connection_await(connection, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, cancelled, deadline_ms,
                              error))
            return false;
    }
    return true;
}

PGconn *dsn_connect(const struct dsn *dsn, const char *const *overrides, int cancelled, uint64_t deadline_ms,
                    struct error *error)
{
    PGconn *connection = begin_connecting(dsn, overrides);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    if (finish_connecting(connection, cancelled, deadline_ms, error))
        return connection;
    PQfinish(connection);
    return NULL;
}
