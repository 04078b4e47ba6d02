#include "providers/services/relay.h"

#include <poll.h>
#include <pthread.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/list.h"
#include "providers/gateway/limits.h"
#include "providers/services/carry.h"
#include "providers/services/startup.h"

/* libpq keeps the server's own key for cancelling to itself, so the client gets another that stands for it. */
struct ticket {
    struct link listed;
    uint32_t process, key;
    PGcancel *cancel;
};

static struct link tickets = { &tickets, &tickets };
static pthread_rwlock_t tickets_lock = PTHREAD_RWLOCK_INITIALIZER;

void relay_refuse(struct guest *guest, const struct error *error)
{
    BUFFER_AUTO struct buffer refusal = { 0 };
    backend_put_refusal(&refusal, error);
    guest_send(guest, buffer_slice(&refusal));
}

static bool await_startup(struct guest *guest, struct startup *startup, struct arena *arena, struct error *error)
{
    uint64_t deadline_ms = clock_steady_ms() + GATEWAY_SETUP_MS;
    while (startup_read(buffer_slice(&guest->input), startup, arena, error)) {
        if (startup->kind != STARTUP_INCOMPLETE)
            buffer_drop_front(&guest->input, startup->size);
        if (startup->kind > STARTUP_ENCRYPTION)
            return true;
        bool goes_on = startup->kind == STARTUP_ENCRYPTION
                           ? guest_send(guest, SLICE("N"))
                           : poll(&(struct pollfd){ guest->socket, POLLIN }, 1, clock_left_ms(deadline_ms)) > 0 &&
                                 guest_receive(guest);
        if (!goes_on || !clock_left_ms(deadline_ms))
            return fail(error, STATUS_TIMED_OUT, "no startup packet came");
    }
    return false;
}

static void cancel(const struct startup *startup)
{
    char complaint[256];
    pthread_rwlock_rdlock(&tickets_lock);
    LIST_EACH (struct ticket, ticket, &tickets, listed)
        if (ticket->process == startup->process && ticket->key == startup->key)
            PQcancel(ticket->cancel, complaint, sizeof complaint);
    pthread_rwlock_unlock(&tickets_lock);
}

/* Whether libpq can send the client's setting in a startup packet of its own. */
static bool is_for_libpq(const char *name)
{
    return slice_lists(SLICE("application_name client_encoding options"), ' ', slice_of(name));
}

static PGconn *sign_in(const struct dsn *dsn, const struct startup *startup, struct arena *arena, struct error *error)
{
    /* What follows the sign-in is carried plainly or by OpenSSL. */
    struct words overrides = { 0 };
    WORDS_ADD(&overrides, arena, "gssencmode", "disable");
    for (size_t index = 0; index < startup->settings.count; index += 2) {
        const char *name = startup->settings.items[index], *value = startup->settings.items[index + 1];
        if (strcmp(name, "options") == 0 && dsn_setting(dsn, name))
            value = arena_format(arena, "%s %s", dsn_setting(dsn, name), value);
        if (is_for_libpq(name))
            WORDS_ADD(&overrides, arena, name, value);
    }
    return dsn_connect(dsn, overrides.items, -1, clock_steady_ms() + GATEWAY_SETUP_MS, error);
}

static bool apply_settings(PGconn *connection, struct words settings, struct error *error)
{
    for (size_t index = 0; index < settings.count; index += 2) {
        if (is_for_libpq(settings.items[index]))
            continue;
        PGresult *result = PQexecParams(connection, "SELECT set_config($1, $2, false)", 2, NULL, &settings.items[index],
                                        NULL, NULL, 0);
        bool is_applied = PQresultStatus(result) == PGRES_TUPLES_OK;
        PQclear(result);
        if (!is_applied)
            return connection_fail(connection, STATUS_FAILED, error);
    }
    return true;
}

/* Repeats what the server said to libpq. */
static bool greet(struct guest *guest, const PGconn *connection, const struct ticket *ticket)
{
    static const char *const reported[] = { "application_name",
                                            "client_encoding",
                                            "DateStyle",
                                            "IntervalStyle",
                                            "default_transaction_read_only",
                                            "in_hot_standby",
                                            "integer_datetimes",
                                            "is_superuser",
                                            "search_path",
                                            "server_encoding",
                                            "server_version",
                                            "session_authorization",
                                            "standard_conforming_strings",
                                            "TimeZone" };
    BUFFER_AUTO struct buffer out = { 0 }, body = { 0 };
    backend_put_message(&out, 'R', SLICE("\0\0\0\0"));
    for (size_t index = 0; index < COUNT_OF(reported); index++, body.size = 0) {
        if (!PQparameterStatus(connection, reported[index]))
            continue;
        backend_put_text(&body, reported[index]);
        backend_put_text(&body, PQparameterStatus(connection, reported[index]));
        backend_put_message(&out, 'S', buffer_slice(&body));
    }
    backend_put_number(&body, ticket->process);
    backend_put_number(&body, ticket->key);
    backend_put_message(&out, 'K', buffer_slice(&body));
    backend_put_message(&out, 'Z', SLICE("I"));
    return guest_send(guest, buffer_slice(&out));
}

static void hold_session(struct guest *guest, PGconn *connection)
{
    struct ticket ticket = { .process = (uint32_t)PQbackendPID(connection), .cancel = PQgetCancel(connection) };
    random_fill(&ticket.key, sizeof ticket.key);
    pthread_rwlock_wrlock(&tickets_lock);
    list_append(&tickets, &ticket.listed);
    pthread_rwlock_unlock(&tickets_lock);
    if (greet(guest, connection, &ticket))
        carry_session(guest, connection);
    pthread_rwlock_wrlock(&tickets_lock);
    list_remove(&ticket.listed);
    pthread_rwlock_unlock(&tickets_lock);
    PQfreeCancel(ticket.cancel);
}

static bool serve(const char *url, struct guest *guest, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct startup startup;
    struct dsn dsn;
    if (!dsn_read(url, &dsn, &arena, error) || !await_startup(guest, &startup, &arena, error))
        return false;
    if (startup.kind == STARTUP_CANCEL) {
        cancel(&startup);
        return true;
    }
    if (!slice_is(slice_of(startup.user), dsn.user) || !slice_is(slice_of(startup.database), dsn.database))
        return fail(error, STATUS_FORBIDDEN, "this sandbox may reach only the database \"%s\", as \"%s\"", dsn.database,
                    dsn.user);
    PGconn *connection = sign_in(&dsn, &startup, &arena, error);
    bool is_open = connection && apply_settings(connection, startup.settings, error);
    if (is_open)
        hold_session(guest, connection);
    PQfinish(connection);
    return is_open;
}

void relay_serve(const char *url, struct guest *guest)
{
    struct error error;
    if (!serve(url, guest, &error))
        relay_refuse(guest, &error);
}
