#include "workspace/exchange/fs9.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/encoding.h"

enum {
    PIECE_SIZE = 256 * 1024,
    /* At this many, db9 may have stopped listing. */
    LISTED_MAX = 10000,
};

struct call {
    struct actor_job job; /* The workspace's, with an arena that does not last as long. */
    struct buffer sql;
    struct json result;
};

#define CALL_AUTO __attribute__((cleanup(call_fini)))

static void call_fini(struct call *call)
{
    arena_fini(&call->job.arena);
    buffer_fini(&call->sql);
}

bool service_ask(struct actor_job *job, const char *service, struct slice sql, const char *more, struct json *result)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "name", service);
    emit_string(&params, "sql", sql);
    buffer_format(&params, "%s}", more);
    return actor_await(job, NO_SLICE, "service.sql", buffer_slice(&params), result);
}

/* Starts a statement, up to the end of a path as a function's first argument. */
static struct call call_on(const struct fs9 *fs9, const char *start, const char *path)
{
    struct call call = { { .cancelled = fs9->workspace->job->cancelled, .loop = fs9->workspace->job->loop } };
    /* In that form a backslash means the same whatever the server's settings are. */
    buffer_format(&call.sql, "%s(%s'/", start, strchr(path, '\\') ? "E" : "");
    for (const char *at = path; *at; at++)
        buffer_append_bytes(&call.sql, (char[]){ *at, *at }, *at == '\'' || *at == '\\' ? 2 : 1);
    buffer_append_byte(&call.sql, '\'');
    return call;
}

static bool run(const struct fs9 *fs9, struct call *call, const char *path, bool is_repeatable)
{
    const char *more = arena_format(&call->job.arena, ",\"limit\":%d,\"timeoutMs\":120000,\"repeatable\":%s",
                                    LISTED_MAX, is_repeatable ? "true" : "false");
    if (service_ask(&call->job, fs9->service, buffer_slice(&call->sql), more, &call->result))
        return true;
    *fs9->workspace->error = call->job.error;
    return fail_within(fs9->workspace->error, "/%.200s in service '%.100s'", path, fs9->service);
}

static struct json element(struct json array, size_t index)
{
    SCAN_EACH (entry, array)
        if (!index--)
            return entry.value;
    return (struct json){ 0 };
}

/* A large number may come as a string. */
static uint64_t number_in(struct json cell)
{
    return cell.kind == KIND_STRING ? strtoull(cell.text.data + 1, NULL, 10) : scan_number(cell);
}

static struct json only_value(const struct call *call)
{
    return element(element(scan_get(call->result, "rows"), 0), 0);
}

bool fs9_open(const struct fs9 *fs9)
{
    CALL_AUTO struct call call = call_on(fs9, "", "");
    call.sql.size = 0;
    buffer_append_text(&call.sql, "CREATE EXTENSION IF NOT EXISTS fs9");
    return run(fs9, &call, "", true);
}

/* The recursive form that Sandbank uses gives a row for each line, and so misses empty files and directories. */
bool fs9_list(const struct fs9 *fs9, const char *directory, struct buffer *entries)
{
    struct arena *arena = fs9->workspace->arena;
    const char *inside = *directory ? arena_format(arena, "%s/", directory) : "";
    CALL_AUTO struct call call = call_on(fs9, "SELECT path, type, size FROM extensions.fs9", inside);
    buffer_append_byte(&call.sql, ')');
    if (!run(fs9, &call, directory, true))
        return false;
    struct json rows = scan_get(call.result, "rows");
    if (scan_count(rows) >= LISTED_MAX || scan_is_true(scan_get(call.result, "truncated")))
        return fail(fs9->workspace->error, STATUS_TOO_LARGE,
                    "/%.300s has %d entries or more, which db9 may not list in full", directory, LISTED_MAX);
    SCAN_EACH (row, rows) {
        struct json type = element(row.value, 1);
        struct fs9_entry entry = { path_normalize(scan_string(element(row.value, 0), arena), arena),
                                   scan_string_is(type, SLICE("dir")) || scan_string_is(type, SLICE("directory")),
                                   scan_string_is(type, SLICE("file")), number_in(element(row.value, 2)) };
        if (!*entry.path || strcmp(entry.path, path_join(directory, path_name(entry.path), arena)) != 0)
            return fail(fs9->workspace->error, STATUS_FAILED, "db9 lists /%.200s as part of /%.200s", entry.path,
                        directory);
        BUFFER_PUSH(entries, entry);
    }
    return true;
}

static bool read_piece(const struct fs9 *fs9, const char *path, uint64_t offset, size_t size, struct buffer *out)
{
    CALL_AUTO struct call call = call_on(fs9, "SELECT encode(fs9_read_at_bytea", path);
    buffer_format(&call.sql, ", %" PRIu64 ", %zu), 'hex') AS data", offset, size);
    if (!run(fs9, &call, path, true))
        return false;
    if (!hex_decode(scan_string(only_value(&call), &call.job.arena), buffer_reserve(out, size), size))
        return fail(fs9->workspace->error, STATUS_VERSION_CONFLICT, "/%.300s changed in db9 meanwhile; try again",
                    path);
    out->size += size;
    return true;
}

bool fs9_read(const struct fs9 *fs9, const char *path, uint64_t offset, uint64_t size, struct buffer *out)
{
    for (uint64_t done = 0; done < size; done += PIECE_SIZE)
        if (!read_piece(fs9, path, offset + done, lesser(size - done, PIECE_SIZE), out))
            return false;
    return true;
}

/* Sandbank sends text. Hexadecimal lets any bytes survive. */
static bool write_piece(const struct fs9 *fs9, const char *path, bool is_first, struct slice bytes)
{
    CALL_AUTO struct call call = call_on(fs9, is_first ? "SELECT fs9_write" : "SELECT fs9_append", path);
    buffer_append_text(&call.sql, ", decode('");
    hex_encode(bytes.data, bytes.size, buffer_reserve(&call.sql, 2 * bytes.size + 1));
    call.sql.size += 2 * bytes.size;
    buffer_append_text(&call.sql, "', 'hex')) AS bytes");
    return run(fs9, &call, path, is_first);
}

bool fs9_write(const struct fs9 *fs9, const char *path, uint64_t offset, struct slice bytes)
{
    size_t done = 0;
    do {
        if (!write_piece(fs9, path, !offset && !done, slice_head(slice_after(bytes, done), PIECE_SIZE)))
            return false;
        done += PIECE_SIZE;
    } while (done < bytes.size);
    return true;
}

bool fs9_make_directory(const struct fs9 *fs9, const char *path)
{
    CALL_AUTO struct call call = call_on(fs9, "SELECT fs9_mkdir", path);
    buffer_append_text(&call.sql, ", true) AS ok");
    return run(fs9, &call, path, true);
}

bool fs9_remove(const struct fs9 *fs9, const char *path)
{
    CALL_AUTO struct call call = call_on(fs9, "SELECT fs9_remove", path);
    buffer_append_text(&call.sql, ", true) AS removed");
    return run(fs9, &call, path, false);
}
