#include "agent-client/commands/task_list.h"

#include "common/table.h"
#include "common/utf8.h"

enum {
    FILE_SIZE_MAX = 128 << 20,
    KEY_SIZE_MAX = 256,
    BATCH_REQUESTS_MAX = 1000,
};

struct task_line {
    struct table_entry entry;
    size_t number;
    struct slice key;
    struct json payload, after;
    struct number attempts;
    bool needs_queue; /* It waits for a task that is not in the file. */
    struct entries unvisited;
    enum {
        UNPLACED,
        PLACING,
        PLACED
    } state;
};

static const struct field line_fields[] = {
    { FIELD("key", FIELD_STRING, struct task_line, key) },
    { FIELD("after", FIELD_ARRAY, struct task_line, after) },
    { FIELD("maxAttempts", FIELD_NUMBER, struct task_line, attempts) },
    { FIELD("payload", FIELD_ANY, struct task_line, payload) },
    { 0 },
};

static bool blame(const struct task_list *list, const struct task_line *line, struct error *error)
{
    return fail_within(error, "%s:%zu", list->source, line->number);
}

static bool read_line(struct task_line *line, struct slice text, bool is_raw, struct arena *arena, struct error *error)
{
    struct json json;
    enum scan_failure failure = scan_document(text, &json);
    if (failure)
        return fail(error, STATUS_INVALID_PARAMS, "%s",
                    failure == SCAN_ENCODING ? "not UTF-8; save the file as UTF-8"
                                             : "not JSON; each line must be one whole JSON value");
    if (json.kind == KIND_OBJECT && !is_raw && !fields_read(line_fields, json, line, arena, error))
        return fail_within(error, "unless --raw is given");
    bool has_others = line->payload.kind == KIND_ABSENT;
    SCAN_EACH (entry, json)
        has_others = has_others || !fields_find(line_fields, entry.key);
    line->payload = has_others ? json : line->payload;
    if (line->key.size > KEY_SIZE_MAX || (line->attempts.given && !line->attempts.value))
        return fail(error, STATUS_INVALID_PARAMS, "key may have %d bytes, and maxAttempts must be at least 1",
                    KEY_SIZE_MAX);
    return true;
}

static bool is_blank(struct slice text)
{
    while (text.size && (text.data[0] == ' ' || text.data[0] == '\t' || text.data[0] == '\r'))
        text = slice_after(text, 1);
    return !text.size;
}

static bool read_lines(struct task_list *list, struct slice text, bool is_raw, struct table *keys, struct buffer *lines,
                       struct error *error)
{
    for (size_t number = 1; text.data; number++) {
        /* Files that were joined each bring their own mark. */
        struct slice content = utf8_skip_mark(slice_split(&text, '\n'));
        if (is_blank(content))
            continue;
        struct task_line *line = arena_zeroed(&list->arena, sizeof *line);
        line->number = number;
        if (!read_line(line, content, is_raw, &list->arena, error))
            return blame(list, line, error);
        const struct task_line *twin = table_find(keys, line->key);
        if (twin)
            return fail(error, STATUS_INVALID_PARAMS,
                        "%s:%zu: line %zu has the same key; if `key` is just data, use --raw", list->source, number,
                        twin->number);
        if (line->key.size)
            table_insert(keys, &line->entry, line->key);
        line->unvisited = scan_entries(line->after);
        BUFFER_PUSH(lines, line);
    }
    return true;
}

/* Places a line after those it waits for, depth first. A chain may be long, so the path is kept on the heap. */
static bool place(struct task_list *list, const struct table *keys, struct task_line *start, struct error *error)
{
    BUFFER_AUTO struct buffer path = { 0 };
    if (start->state == UNPLACED)
        BUFFER_PUSH(&path, start);
    while (path.size) {
        struct task_line *line = BUFFER_ITEMS(&path, struct task_line *)[BUFFER_COUNT(&path, struct task_line *) - 1];
        line->state = scan_next_entry(&line->unvisited) ? PLACING : PLACED;
        if (line->state == PLACED) {
            BUFFER_PUSH(&list->lines, line);
            path.size -= sizeof(struct task_line *);
            continue;
        }
        struct task_line *earlier = table_find(keys, scan_string(line->unvisited.value, &list->arena));
        line->needs_queue |= !earlier;
        if (earlier && earlier->state == PLACING)
            return fail(error, STATUS_INVALID_PARAMS, "%s:%zu: this task and the one on line %zu wait for each other",
                        list->source, line->number, earlier->number);
        if (earlier && earlier->state == UNPLACED)
            BUFFER_PUSH(&path, earlier);
    }
    return true;
}

/* As PowerShell writes it. */
static void decode_utf16(struct slice text, bool is_big_endian, struct buffer *out)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    for (uint32_t index = 2, high = 0; index + 1 < text.size; index += 2) {
        uint32_t unit = (uint32_t)bytes[index + !is_big_endian] << 8 | bytes[index + is_big_endian];
        bool is_high = unit >> 10 == 0xd800 >> 10;
        bool is_paired = high && unit >> 10 == 0xdc00 >> 10;
        /* A lone surrogate is kept, and so refused with its line. */
        if (high && !is_paired)
            out->size += utf8_encode(high, buffer_reserve(out, 4));
        if (!is_high)
            out->size += utf8_encode(is_paired ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : unit,
                                     buffer_reserve(out, 4));
        high = is_high ? unit : 0;
    }
}

/* A copy in UTF-8, with the line ends of old Macs turned into ordinary ones. */
static struct slice tidy(struct slice text, struct arena *arena)
{
    BUFFER_AUTO struct buffer decoded = { 0 };
    bool is_big_endian = slice_starts_with(text, SLICE("\xfe\xff"));
    if (is_big_endian || slice_starts_with(text, SLICE("\xff\xfe"))) {
        decode_utf16(text, is_big_endian, &decoded);
        text = buffer_slice(&decoded);
    }
    char *copy = arena_text(arena, text);
    for (size_t index = 0; index < text.size; index++)
        if (copy[index] == '\r' && copy[index + 1] != '\n')
            copy[index] = '\n';
    return (struct slice){ copy, text.size };
}

bool task_list_parse(struct task_list *list, const char *source, struct slice text, bool is_raw, struct error *error)
{
    BUFFER_AUTO struct buffer lines = { 0 };
    struct table keys;
    table_init(&keys);
    *list = (struct task_list){ .source = source };
    bool is_valid = read_lines(list, tidy(text, &list->arena), is_raw, &keys, &lines, error);
    for (size_t index = 0; is_valid && index < BUFFER_COUNT(&lines, struct task_line *); index++)
        is_valid = place(list, &keys, BUFFER_ITEMS(&lines, struct task_line *)[index], error);
    table_fini(&keys);
    return is_valid && (lines.size || fail(error, STATUS_INVALID_PARAMS, "%s holds no tasks", source));
}

bool task_list_load(struct task_list *list, const char *path, bool is_raw, struct error *error)
{
    BUFFER_AUTO struct buffer content = { 0 };
    return read_input(path, FILE_SIZE_MAX, &content, error) &&
           task_list_parse(list, path, buffer_slice(&content), is_raw, error);
}

size_t task_list_count(const struct task_list *list)
{
    return BUFFER_COUNT(&list->lines, struct task_line *);
}

static const struct task_line *line_at(const struct task_list *list, size_t index)
{
    return BUFFER_ITEMS(&list->lines, struct task_line *)[index];
}

static bool is_in_list(const struct task_list *list, size_t count, struct json key)
{
    while (count && !scan_string_is(key, line_at(list, count - 1)->key))
        count--;
    return count;
}

/* What the broker would refuse halfway through is found first. */
static bool check_line(struct invocation *invocation, const struct task_list *list, size_t index, const char *queue)
{
    const struct task_line *line = line_at(list, index);
    struct error *error = error_of(invocation);
    if (line->payload.text.size + line->after.text.size + 1024 > invocation->client.request_bytes_max)
        return fail(error, STATUS_TOO_LARGE, "the task is larger than a request may be");
    SCAN_EACH (entry, line->needs_queue ? line->after : (struct json){ 0 }) {
        if (entry.value.kind != KIND_STRING)
            return fail(error, STATUS_INVALID_PARAMS, "after must list keys, as strings");
        if (is_in_list(list, index, entry.value))
            continue;
        emit_text(&invocation->params, "queue", queue);
        emit_raw(&invocation->params, "key", entry.value.text);
        bool has_answer = invoke(invocation, "queue.tasks");
        if (!has_answer && error->status != STATUS_NOT_FOUND)
            return false;
        if (!has_answer || !has_items(invocation->result))
            return fail(error, STATUS_INVALID_PARAMS, "after: neither the file nor the queue has a task %.*s",
                        SLICE_ARGS(entry.value.text));
    }
    return true;
}

static void emit_push(const struct task_line *line, size_t index, const char *queue, struct number attempts,
                      struct buffer *out)
{
    rpc_open_request(out, index + 1, "queue.push", NO_SLICE);
    emit_open(out, "params", '{');
    emit_text(out, "queue", queue);
    emit_raw(out, "payload", line->payload.text);
    emit_string_if(out, "key", line->key);
    emit_raw(out, "after", line->after.text);
    emit_number_if(out, "maxAttempts", number_or(line->attempts, attempts.value));
    buffer_append_text(out, "}}");
}

static bool send_batch(struct invocation *invocation, const struct task_list *list, struct buffer *batch)
{
    struct json replies;
    emit_close(batch, ']');
    if (!client_call(&invocation->client, &(struct request){ NULL, buffer_slice(batch) }, &replies))
        return false;
    SCAN_EACH (entry, replies) {
        struct rpc_message reply;
        rpc_read(entry.value.text, &reply);
        size_t index = lesser(scan_number(reply.id) - 1, task_list_count(list) - 1);
        if (!rpc_check_result(&reply, error_of(invocation)))
            return fail_within(error_of(invocation), "%s:%zu: after %zu tasks were added", list->source,
                               line_at(list, index)->number, index);
    }
    return true;
}

bool task_list_push(struct invocation *invocation, const struct task_list *list, const char *queue)
{
    size_t count = task_list_count(list);
    for (size_t index = 0; index < count; index++)
        if (!check_line(invocation, list, index, queue))
            return blame(list, line_at(list, index), error_of(invocation));
    /* A batch is run in one go, so workers do not find the queue drained in the middle of it. */
    for (size_t next = 0; next < count;) {
        BUFFER_AUTO struct buffer batch = { 0 };
        emit_open(&batch, NULL, '[');
        for (size_t first = next; next < count && next - first < BATCH_REQUESTS_MAX; next++) {
            size_t size_before = batch.size;
            emit_push(line_at(list, next), next, queue, invocation->flags.attempts, &batch);
            if (next > first && batch.size >= invocation->client.request_bytes_max) {
                batch.size = size_before;
                break;
            }
        }
        if (!send_batch(invocation, list, &batch))
            return false;
    }
    return true;
}

void task_list_fini(struct task_list *list)
{
    buffer_fini(&list->lines);
    arena_fini(&list->arena);
}
