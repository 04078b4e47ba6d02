#include "providers/services/db9.h"

#include <strings.h>

#include "common/emit.h"

#define DEFAULT_URL "https://api.db9.ai"

enum {
    REQUEST_PATIENCE_MS = 60 * 1000,
    RETRIES = 4,
};

void db9_fini(struct db9 *db9)
{
    http_reply_fini(&db9->reply);
    http_client_fini(&db9->http);
}

static const char *url_of(const char *id, const char *action, struct arena *arena)
{
    struct slice base = slice_trimmed(slice_of(variable("DB9_API_URL") ?: DEFAULT_URL));
    base.size -= base.size && base.data[base.size - 1] == '/';
    return arena_format(arena, "%.*s/customer/databases%s%s%s", SLICE_ARGS(base), id ? "/" : "",
                        http_escape(slice_of(id), arena), action);
}

static bool send_to(struct db9 *db9, const char *id, const char *action, struct http_request request)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice key = slice_trimmed(slice_of(variable("DB9_API_KEY") ?: variable("DB9_TOKEN")));
    if (!key.size)
        return fail(&db9->job->error, STATUS_UNSUPPORTED, "db9 needs DB9_API_KEY in the broker's environment");
    request.secret = arena_text(&arena, key);
    const char *const headers[] = { arena_format(&arena, "Authorization: Bearer %s", request.secret), NULL };
    request.url = url_of(id, action, &arena);
    request.headers = headers;
    request.peer = "db9";
    request.timeout_ms = request.silence_ms = request.timeout_ms ?: REQUEST_PATIENCE_MS;
    request.retries = RETRIES;
    return http_send(&db9->http, &request, &db9->reply, &db9->job->error);
}

static bool fail_to_understand(struct db9 *db9, const char *what)
{
    return fail(&db9->job->error, STATUS_UNAVAILABLE, "db9's reply is not %s", what);
}

/* NULL unless it is a number, or a string that is not empty. */
static const char *member(struct json object, const char *key, struct arena *arena)
{
    struct json value = scan_get(object, key);
    struct slice text = value.kind == KIND_NUMBER ? value.text : scan_string(value, arena);
    return text.size ? arena_text(arena, text) : NULL;
}

/* db9's documents have one set of words, and Sandbank expects another. */
static const char *state_of(const char *word)
{
    static const char *const states[][2] = { { "active", "ready" },         { "ready", "ready" },
                                             { "deleted", "terminated" },   { "terminated", "terminated" },
                                             { "disabling", "terminated" }, { "disabled", "terminated" },
                                             { "create_failed", "error" },  { "failed", "error" },
                                             { "error", "error" } };
    for (size_t index = 0; index < COUNT_OF(states); index++)
        if (strcasecmp(word, states[index][0]) == 0)
            return states[index][1];
    return "creating";
}

static struct dsn dsn_of(struct json object, struct arena *arena)
{
    struct dsn dsn;
    struct error ignored;
    if (!dsn_read(member(object, "connection_string", arena), &dsn, arena, &ignored))
        dsn = (struct dsn){ member(object, "host", arena), member(object, "port", arena) ?: "5432",
                            member(object, "user", arena) ?: member(object, "username", arena),
                            member(object, "database", arena) ?: "postgres" };
    static const char *const keys[] = { "token", "password", "admin_password" };
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        dsn.password = dsn.password ?: member(object, keys[index], arena);
    return dsn.host && dsn.user ? dsn : (struct dsn){ 0 };
}

static bool read_database(struct db9 *db9, struct json object, struct db9_database *database)
{
    struct arena *arena = &db9->job->arena;
    *database = (struct db9_database){ member(object, "id", arena), member(object, "name", arena) ?: "",
                                       state_of(member(object, "state", arena) ?: ""), dsn_of(object, arena) };
    return database->id || fail_to_understand(db9, "a database");
}

bool db9_list(struct db9 *db9, struct buffer *databases)
{
    if (!send_to(db9, NULL, "", (struct http_request){ "GET", .is_repeatable = true }))
        return false;
    struct json list = db9->reply.json.kind == KIND_ARRAY ? db9->reply.json : scan_get(db9->reply.json, "databases");
    SCAN_EACH (entry, list) {
        struct db9_database database;
        if (!read_database(db9, entry.value, &database))
            return false;
        BUFFER_PUSH(databases, database);
    }
    return list.kind == KIND_ARRAY || fail_to_understand(db9, "a list of databases");
}

bool db9_find(struct db9 *db9, const char *name, struct db9_database *database)
{
    BUFFER_AUTO struct buffer databases = { 0 };
    size_t matches = 0;
    *database = (struct db9_database){ 0 };
    if (!db9_list(db9, &databases))
        return false;
    for (size_t index = 0; index < BUFFER_COUNT(&databases, struct db9_database); index++) {
        const struct db9_database *other = &BUFFER_ITEMS(&databases, struct db9_database)[index];
        if (strcmp(other->id, name) == 0) {
            *database = *other;
            return true;
        }
        if (strcmp(other->name, name) == 0 && strcmp(other->state, "terminated") != 0 && !matches++)
            *database = *other;
    }
    return matches <= 1 || fail(&db9->job->error, STATUS_WRONG_STATE,
                                "db9 has %zu databases named '%.100s'; add one by its id", matches, name);
}

bool db9_get(struct db9 *db9, const char *id, struct db9_database *database)
{
    return send_to(db9, id, "", (struct http_request){ "GET", .is_repeatable = true }) &&
           read_database(db9, db9->reply.json, database);
}

static struct buffer object_of(const char *key, const char *text)
{
    struct buffer object = { 0 };
    emit_open(&object, NULL, '{');
    emit_text(&object, key, text);
    emit_close(&object, '}');
    return object;
}

bool db9_create(struct db9 *db9, const char *parent_id, const char *name, struct db9_database *database)
{
    BUFFER_AUTO struct buffer body = object_of("name", name);
    return send_to(db9, parent_id, parent_id ? "/branch" : "",
                   (struct http_request){ "POST", .body = buffer_slice(&body) }) &&
           read_database(db9, db9->reply.json, database);
}

bool db9_delete(struct db9 *db9, const char *id)
{
    return send_to(db9, id, "", (struct http_request){ "DELETE", .is_repeatable = true }) ||
           db9->job->error.status == STATUS_NOT_FOUND;
}

bool db9_lend_access(struct db9 *db9, const char *id, struct dsn *dsn)
{
    if (!send_to(db9, id, "/connect-token",
                 (struct http_request){ "POST", .body = SLICE("{\"role\":\"admin\"}"), .is_repeatable = true }))
        return false;
    *dsn = dsn_of(db9->reply.json, &db9->job->arena);
    return dsn->password || fail_to_understand(db9, "a token to connect with");
}

static bool read_rows(struct db9 *db9, struct json result, struct rows *rows)
{
    struct arena *arena = &db9->job->arena;
    struct json failure = scan_get(result, "error"), list = scan_get(result, "rows");
    const char *command = member(result, "command", arena) ?: "",
               *complaint = member(result, "error", arena) ?: member(failure, "message", arena);
    if (complaint || failure.kind == KIND_OBJECT || strcasecmp(command, "ERROR") == 0)
        return fail(&db9->job->error, STATUS_FAILED, "SQL error: %s", complaint ?: "db9 gave no reason");
    SCAN_EACH (column, scan_get(result, "columns"))
        emit_raw(&rows->columns, NULL,
                 (column.value.kind == KIND_OBJECT ? scan_get(column.value, "name") : column.value).text);
    SCAN_EACH (row, list)
        rows_add(rows, row.value.text);
    buffer_append_text(&rows->command, command);
    rows->count = scan_number(scan_get(result, "row_count")) ?: scan_count(list);
    return list.kind == KIND_ARRAY || *command || fail_to_understand(db9, "the result of a statement");
}

bool db9_run(struct db9 *db9, const char *id, const struct statement *statement, struct rows *rows)
{
    BUFFER_AUTO struct buffer body = object_of("query", statement->sql);
    struct error *error = &db9->job->error;
    if (send_to(db9, id, "/sql",
                (struct http_request){ "POST", .body = buffer_slice(&body), .timeout_ms = statement->timeout_ms,
                                       .is_repeatable = statement->is_repeatable }))
        return read_rows(db9, db9->reply.json, rows);
    if (!db9->reply.may_have_acted || statement->is_repeatable)
        return false;
    error->status = error->status == STATUS_UNAVAILABLE ? STATUS_OUTCOME_UNKNOWN : error->status;
    return fail_within(error, "the statement may have run");
}
