#include "providers/services/postgres.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>

#include "common/clock.h"
#include "common/emit.h"

#define APPLICATION "shoal %s"

enum {
    /* libpq holds a whole row in memory, and one value can have a gigabyte. */
    ROW_SIZE_MAX = 64 << 20,
    NESTING_MAX = 200,
};

/* PostgreSQL's fixed numbers for its types. */
enum type {
    TYPE_BOOL = 16,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_JSON = 114,
    TYPE_FLOAT4 = 700,
    TYPE_FLOAT8 = 701,
    TYPE_NUMERIC = 1700,
    TYPE_JSONB = 3802,
};

struct run {
    PGconn *connection;
    int cancelled;
    uint64_t deadline_ms;
    struct rows *rows;
    bool has_whole_result;
    struct error *error;
};

/* NaN is no JSON, and what is nested deeply would not fit in a reply. */
static bool is_json_as_it_stands(Oid type, struct slice text)
{
    static const Oid types[] = { TYPE_INT2,   TYPE_INT4,    TYPE_INT8, TYPE_FLOAT4,
                                 TYPE_FLOAT8, TYPE_NUMERIC, TYPE_JSON, TYPE_JSONB };
    struct scanner scanner = scan_begin(text, NESTING_MAX);
    struct json value;
    for (size_t index = 0; index < COUNT_OF(types); index++)
        if (type == types[index])
            return scan_value(&scanner, &value) && scan_finish(&scanner);
    return false;
}

static void take_row(struct rows *rows, const PGresult *result)
{
    BUFFER_AUTO struct buffer row = { 0 };
    emit_open(&row, NULL, '[');
    for (int column = 0; column < PQnfields(result); column++) {
        struct slice text = slice_of(PQgetisnull(result, 0, column) ? NULL : PQgetvalue(result, 0, column));
        if (text.data && PQftype(result, column) == TYPE_BOOL)
            emit_boolean(&row, NULL, slice_is(text, "t"));
        else if (text.data && is_json_as_it_stands(PQftype(result, column), text))
            emit_raw(&row, NULL, slice_trimmed(text));
        else
            emit_string(&row, NULL, text);
    }
    emit_close(&row, ']');
    rows_add(rows, buffer_slice(&row));
}

static void take_ending(struct rows *rows, PGresult *result)
{
    for (int column = 0; column < PQnfields(result); column++)
        emit_text(&rows->columns, NULL, PQfname(result, column));
    buffer_append_text(&rows->command, PQcmdStatus(result));
    rows->count = greater(rows->kept, strtoull(PQcmdTuples(result), NULL, 10));
}

static bool explain_failure(const struct run *run, const PGresult *result)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE),
               *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    if (!state)
        return connection_fail(run->connection, STATUS_OUTCOME_UNKNOWN, run->error);
    return fail(run->error, strcmp(state, "57014") == 0 ? STATUS_INTERRUPTED : STATUS_FAILED, "SQL error %s: %s%s%s",
                state, PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), detail ? ". " : "", detail ?: "");
}

static bool check_row_size(const struct run *run, uint64_t size)
{
    return size <= ROW_SIZE_MAX || fail(run->error, STATUS_TOO_LARGE, "a row may have %d MiB", ROW_SIZE_MAX >> 20);
}

static bool take_result(struct run *run, PGresult *result)
{
    if (run->has_whole_result)
        rows_fini(run->rows);
    run->has_whole_result = PQresultStatus(result) != PGRES_SINGLE_TUPLE;
    switch (PQresultStatus(result)) {
    case PGRES_SINGLE_TUPLE:
        /* Rows past the limit are read and dropped, so that a statement that also changes something is not undone. */
        if (!run->rows->is_cut)
            take_row(run->rows, result);
        return true;
    case PGRES_TUPLES_OK:
    case PGRES_COMMAND_OK:
    case PGRES_EMPTY_QUERY:
        take_ending(run->rows, result);
        return true;
    case PGRES_COPY_IN:
    case PGRES_COPY_OUT:
    case PGRES_COPY_BOTH:
        return fail(run->error, STATUS_UNSUPPORTED, "COPY to or from the client needs psql");
    default:
        return explain_failure(run, result);
    }
}

/* libpq does not say how much it holds, but the kernel knows what has arrived. 0 for a unix socket. */
static uint64_t bytes_received(const PGconn *connection)
{
    struct tcp_info info = { 0 };
    getsockopt(PQsocket(connection), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
    return info.tcpi_bytes_received;
}

static bool await_result(const struct run *run)
{
    for (uint64_t first = 0; PQisBusy(run->connection);) {
        short events = PQflush(run->connection) == 1 ? POLLIN | POLLOUT : POLLIN;
        first = first ?: bytes_received(run->connection);
        if (!connection_await(run->connection, events, run->cancelled, run->deadline_ms, run->error) ||
            !check_row_size(run, bytes_received(run->connection) - first))
            return false;
        if (!PQconsumeInput(run->connection))
            return connection_fail(run->connection, STATUS_OUTCOME_UNKNOWN, run->error);
    }
    return true;
}

static bool converse(struct run *run, const char *sql)
{
    if (PQsetnonblocking(run->connection, true) != 0 || !PQsendQuery(run->connection, sql) ||
        !PQsetSingleRowMode(run->connection))
        return connection_fail(run->connection, STATUS_UNAVAILABLE, run->error);
    while (await_result(run)) {
        PGresult *result = PQgetResult(run->connection);
        if (!result)
            return PQtransactionStatus(run->connection) == PQTRANS_IDLE ||
                   fail(run->error, STATUS_INVALID_PARAMS, "the transaction was left open, and so is rolled back");
        bool is_taken = check_row_size(run, PQresultMemorySize(result)) && take_result(run, result);
        PQclear(result);
        if (!is_taken)
            return false;
    }
    return false;
}

/* A server goes on working for a connection that has merely closed. */
static void cancel_if_running(PGconn *connection)
{
    char complaint[256];
    PGcancel *cancel = PQtransactionStatus(connection) == PQTRANS_ACTIVE ? PQgetCancel(connection) : NULL;
    if (cancel)
        PQcancel(cancel, complaint, sizeof complaint);
    PQfreeCancel(cancel);
}

bool postgres_run(const struct dsn *dsn, const struct statement *statement, int cancelled, struct rows *rows,
                  struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *const overrides[] = { "client_encoding", "UTF8", "application_name",
                                      arena_format(&arena, APPLICATION, statement->tag ?: ""), NULL };
    struct run run = { NULL, cancelled, clock_steady_ms() + statement->timeout_ms, rows, .error = error };
    if (!(run.connection = dsn_connect(dsn, overrides, cancelled, run.deadline_ms, error)))
        return false;
    bool succeeded = converse(&run, statement->sql);
    cancel_if_running(run.connection);
    PQfinish(run.connection);
    return succeeded;
}

const char *postgres_cancelling_sql(const char *tag, struct arena *arena)
{
    return arena_format(
        arena, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = '" APPLICATION "'", tag);
}
