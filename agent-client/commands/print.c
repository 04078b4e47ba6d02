#include "agent-client/commands/print.h"

#include "common/utf8.h"

enum {
    CELL_SIZE_MAX = 100,
    DETAIL_SIZE_MAX = 72,
};

bool print_flush(struct error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(error, "cannot write the output");
}

void print_safely(struct slice text, FILE *out)
{
    while (text.size) {
        size_t size = utf8_character_size(text);
        const unsigned char *bytes = (const unsigned char *)text.data;
        bool is_control = bytes[0] < ' ' || bytes[0] == 0x7f || (size == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0);
        if (size && (!is_control || bytes[0] == '\t'))
            fwrite(bytes, 1, size, out);
        else
            fputc(bytes[0] == '\n' || bytes[0] == '\r' ? ' ' : '?', out);
        text = slice_after(text, size ?: 1);
    }
}

void print_json(struct json json)
{
    BUFFER_AUTO struct buffer text = { 0 };
    emit_indented(&text, json.text);
    puts(buffer_text(&text));
}

void print_json_line(struct json json)
{
    for (size_t index = 0; index < json.text.size; index++)
        putchar(json.text.data[index] == '\n' || json.text.data[index] == '\r' ? ' ' : json.text.data[index]);
    putchar('\n');
}

bool print_done(const struct invocation *invocation)
{
    if (invocation->flags.json && !invocation->program->speaks_json)
        print_json(invocation->result);
    else
        puts("OK");
    return true;
}

const char *member_text(struct json object, const char *key, struct arena *arena)
{
    struct json value = scan_get(object, key);
    return value.kind == KIND_STRING || value.kind <= KIND_NULL ? scan_text(value, arena)
                                                                : arena_text(arena, value.text);
}

const char *abridge(const char *text, size_t size_max, struct arena *arena)
{
    size_t size = lesser(strcspn(text, "\n"), size_max);
    while (size && (text[size] & 0xc0) == 0x80)
        size--;
    return arena_format(arena, "%.*s%s", (int)size, text, text[size + strspn(text + size, "\n")] ? "..." : "");
}

const char *describe_reason(struct json object, struct arena *arena)
{
    const char *reason = member_text(object, "reason", arena), *code = member_text(object, "exitCode", arena);
    const char *signal = member_text(object, "signal", arena);
    if (*signal)
        return arena_format(arena, "%s, signal %s", reason, signal);
    return *code ? arena_format(arena, "%s, code %s", reason, code) : reason;
}

/* Who an event is about, and the rest of its line; a key in braces stands for that member. */
static const struct {
    const char *type, *who, *line;
} event_lines[] = {
    { "agent.spawned", "name", "spawned on {provider}" },
    { "agent.started", "name", "started" },
    { "agent.registered", "name", "registered" },
    { "agent.unregistered", "name", "unregistered" },
    { "agent.completed", "name", "{status} ({reason}) {summary}" },
    { "agent.ended", "name", "sandbox ended ({reason})" },
    { "agent.restarted", "name", "ended ({reason}); starting attempt {attempt}" },
    { "message.sent", "from", "-> {to}: {messageType} {payload}" },
    { "message.parked", "to", "message {id} parked after {deliveries} deliveries" },
    { "message.requeued", "to", "message {id} requeued" },
    { "context.set", "changedBy", "set {key} = {value}" },
    { "context.deleted", "changedBy", "{reason} {key}" },
    { "task.added", "queue", "task {id} added {key}" },
    { "task.changed", "queue", "task {id} {state} {worker} {outcome}" },
    { "question.asked", "from", "asks {to} (question {id}): {payload}" },
    { "question.closed", "to", "question {id} closed: {payload}{failure}" },
    { "a2a.task", "name", "task {task} {state}" },
    { "topic.published", "from", "published {topic} {payload}" },
    { "workspace.saved", "name", "work saved on branch {branch}" },
    { "workspace.finished", "name", "work stored as branch {branch}; merged: {merged}" },
    { "workspace.skipped", "name", "left out {path}: {reason}" },
    { "sandbox.warning", "name", "warning: {text}" },
    { "turn.started", "name", "turn {turn}, for {ids}" },
    { "turn.text", "name", "says: {text}" },
    { "turn.tool_call", "name", "calls {tool} {input}" },
    { "turn.tool_result", "name", "gets: {text}" },
    { "turn.usage", "name", "used {inputTokens} tokens in and {outputTokens} out" },
    { "turn.warning", "name", "warning: {text}" },
    { "turn.ended", "name", "turn {turn} ended" },
    { "team.idle", "", "everyone is idle and no mail is pending" },
    { "team.reply_loop", "", "{from} and {to} are past {maxReplies} replies in a row; parked {parked}" },

    { "gap", "", "events {firstMissing} to {lastMissing} are no longer kept" },
};

static const char *fill_placeholder(struct json event, const char *key, struct arena *arena)
{
    if (strcmp(key, "reason") == 0 && scan_get(event, key).kind)
        return describe_reason(event, arena);
    if (strcmp(key, "to") == 0 && scan_get(event, key).kind == KIND_NULL)
        return "everyone";
    bool is_value = strstr("payload value outcome summary", key) && scan_get(event, "omittedBytes").kind;
    if (is_value)
        return arena_format(arena, "(%s bytes)", member_text(event, "omittedBytes", arena));
    return abridge(member_text(scan_get(event, key).kind ? event : scan_get(event, "data"), key, arena),
                   DETAIL_SIZE_MAX, arena);
}

void print_event(struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    const char *type = member_text(event, "type", &arena), *who = member_text(event, "name", &arena);
    const char *line = scan_get(event, "data").kind ? "{type} {data}" : "{type}";
    for (size_t index = 0; index < COUNT_OF(event_lines); index++)
        if (strcmp(event_lines[index].type, type) == 0) {
            who = member_text(event, event_lines[index].who, &arena);
            line = event_lines[index].line;
        }
    const char *time = strchr(member_text(event, "timestamp", &arena), 'T') ?: "T";
    buffer_format(&text, "%.12s  %-14s ", time + 1, who);
    for (struct slice rest = slice_of(line); rest.data;) {
        buffer_append(&text, slice_split(&rest, '{'));
        if (rest.data)
            buffer_append_text(&text, fill_placeholder(event, arena_text(&arena, slice_split(&rest, '}')), &arena));
    }
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    print_safely(buffer_slice(&text), stdout);
    putchar('\n');
}

void print_completions(struct json wait_result)
{
    struct sheet sheet = { 0 };
    struct arena *arena = &sheet.arena;
    bool is_idle = scan_get(wait_result, "idle").kind;
    SHEET_ROW(&sheet, "AGENT", "STATUS", "REASON", "SUMMARY");
    SCAN_EACH (entry, scan_get(wait_result, "completions"))
        SHEET_ROW(&sheet, member_text(entry.value, "sandboxName", arena), member_text(entry.value, "status", arena),
                  describe_reason(entry.value, arena), member_text(entry.value, "summary", arena));
    SCAN_EACH (entry, scan_get(wait_result, "pending"))
        SHEET_ROW(&sheet, scan_text(entry.value, arena), is_idle ? "idle" : "pending", "", "");
    sheet_print(&sheet);
    if (is_idle)
        puts("Everyone is idle and no mail is pending. Send a message, or close the session.");
}

void sheet_add_row(struct sheet *sheet, const char *const *cells)
{
    words_add_all(&sheet->cells, cells, &sheet->arena);
    sheet->column_count = sheet->column_count ?: sheet->cells.count;
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void sheet_print(struct sheet *sheet)
{
    size_t count = sheet->column_count ?: 1, padding = 0, *widths = arena_zeroed(&sheet->arena, count * sizeof *widths);
    for (size_t index = 0; index < sheet->cells.count; index++)
        widths[index % count] = greater(widths[index % count], width_of(sheet->cells.items[index]));
    for (size_t index = 0; index < sheet->cells.count; index++) {
        const char *cell = sheet->cells.items[index];
        if (*cell)
            printf("%*s", (int)padding, "");
        print_safely(slice_of(cell), stdout);
        padding = (*cell ? 0 : padding) + widths[index % count] - width_of(cell) + 2;
        if (index % count == count - 1) {
            putchar('\n');
            padding = 0;
        }
    }
    arena_fini(&sheet->arena);
}

void print_list(struct json list, const char *const *columns)
{
    struct sheet sheet = { 0 };
    for (const char *const *column = columns; *column; column += 2)
        words_add(&sheet.cells, column[0], &sheet.arena);
    sheet.column_count = sheet.cells.count;
    SCAN_EACH (entry, list)
        for (const char *const *column = columns; *column; column += 2)
            words_add(&sheet.cells,
                      abridge(member_text(entry.value, column[1], &sheet.arena), CELL_SIZE_MAX, &sheet.arena),
                      &sheet.arena);
    sheet_print(&sheet);
}

bool print_result_list(const struct invocation *invocation, const char *key, const char *const *columns)
{
    if (invocation->flags.json)
        print_json(scan_get(invocation->result, key));
    else
        print_list(scan_get(invocation->result, key), columns);
    return true;
}
