/* The `ws` commands that print lists, which come in pages. */
#include <inttypes.h>

#include "agent-client/commands/workspace.h"

static void print_member(struct json row, const char *key, const char *after)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json value = scan_get(row, key);
    if (value.kind <= KIND_NULL)
        return;
    print_safely(value.kind == KIND_STRING ? slice_of(ws_bytes(row, key, &arena)) : value.text, stdout);
    fputs(after, stdout);
}

/* Each of the result's cursors is a parameter of the next call. */
static bool add_cursors(struct invocation *invocation)
{
    static const char *const names[][2] = { { "next", "start" },
                                            { "nextLine", "startLine" },
                                            { "nextOffset", "offset" } };
    size_t size = invocation->params.size;
    for (size_t index = 0; index < COUNT_OF(names); index++)
        if (scan_get(invocation->result, names[index][0]).kind)
            emit_raw(&invocation->params, names[index][1], scan_get(invocation->result, names[index][0]).text);
    return invocation->params.size > size;
}

static bool print_pages(struct invocation *invocation, const char *method, const char *key,
                        void (*print)(struct json row))
{
    const char *common = arena_text(&invocation->arena, slice_after(buffer_slice(&invocation->params), 1));
    BUFFER_AUTO struct buffer rows = { 0 };
    uint64_t left = number_or(invocation->flags.limit, UINT64_MAX), large_count = 0;
    emit_open(&rows, NULL, '[');
    do {
        if (!invoke_patiently(invocation, method))
            return false;
        large_count += scan_number(scan_get(invocation->result, "tooLarge"));
        SCAN_EACH (row, scan_get(invocation->result, key))
            if (left && left--)
                invocation->flags.json ? emit_raw(&rows, NULL, row.value.text) : print(row.value);
        buffer_append_text(&invocation->params, common);
    } while (left && add_cursors(invocation));
    emit_close(&rows, ']');
    if (invocation->flags.json)
        print_json((struct json){ buffer_slice(&rows), KIND_ARRAY });
    if (large_count)
        fprintf(stderr, "%" PRIu64 " files were too large to search\n", large_count);
    return true;
}

static void print_entry(struct json entry)
{
    ARENA_AUTO struct arena arena = { 0 };
    printf("%-9s %10s  ", member_text(entry, "type", &arena), member_text(entry, "size", &arena));
    print_member(entry, "path", scan_get(entry, "target").kind ? " -> " : "\n");
    print_member(entry, "target", "\n");
}

bool run_ws_ls(struct invocation *invocation)
{
    if (!operand(invocation, 0))
        return invoke(invocation, "workspace.names") &&
               PRINT_RESULT_LIST(invocation, "workspaces", "WORKSPACE", "workspace", "CREATED", "createdAt");
    ws_begin_at(invocation);
    return print_pages(invocation, "workspace.list", "entries", print_entry);
}

static void print_match(struct json match)
{
    print_member(match, "path", ":");
    print_member(match, "line", ":");
    print_member(match, "text", "\n");
}

bool run_ws_search(struct invocation *invocation)
{
    ws_begin(invocation);
    emit_text(&invocation->params, "kind", "search");
    ws_add_bytes(invocation, "text", operand(invocation, 1));
    ws_add_bytes(invocation, "path", operand(invocation, 2));
    return print_pages(invocation, "workspace.query", "rows", print_match);
}

/* A checkpoint, a branch, a lock, a grant or an operation: whichever of these it has. */
static void print_record(struct json record)
{
    static const char *const keys[] = { "seq",    "createdAt", "action",     "ref",       "label",     "branch",
                                        "state",  "path",      "targetPath", "paths",     "sessionId", "agent",
                                        "holder", "read",      "write",      "expiresAt", "by",        "payload" };
    const char *gap = "";
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        if (scan_get(record, keys[index]).kind) {
            fputs(strcmp(keys[index], "targetPath") == 0 ? " -> " : gap, stdout);
            print_member(record, keys[index], "");
            gap = "  ";
        }
    putchar('\n');
}

bool run_ws_query(struct invocation *invocation)
{
    ws_begin(invocation);
    ws_add_bytes(invocation, "kind", operand(invocation, 1));
    return print_pages(invocation, "workspace.query", "rows", print_record);
}

static void print_change(struct json change)
{
    ARENA_AUTO struct arena arena = { 0 };
    printf("%-9s", member_text(change, "kind", &arena));
    print_member(change, "path", "\n");
}

static void print_patch(struct json change)
{
    ARENA_AUTO struct arena arena = { 0 };
    fputs(ws_bytes(change, "patch", &arena), stdout);
}

bool run_ws_diff(struct invocation *invocation)
{
    bool wants_patch = invocation->flags.workspace.patch;
    /* A patch is what was asked for, even of the program that otherwise speaks JSON. */
    invocation->flags.json &= !(wants_patch && invocation->program->speaks_json);
    ws_begin(invocation);
    ws_add_bytes(invocation, "from", operand(invocation, 1) ?: "imported");
    ws_add_bytes(invocation, "to", operand(invocation, 2));
    emit_boolean(&invocation->params, "patch", wants_patch);
    return print_pages(invocation, "workspace.diff", "entries", wants_patch ? print_patch : print_change);
}

static bool print_operations(struct invocation *invocation, bool follows)
{
    const struct flags *flags = &invocation->flags;
    struct number cursor = flags->after;
    uint64_t left = number_or(flags->limit, UINT64_MAX), until_ms = deadline_of(flags->timeout, CLOCK_NEVER);
    for (bool has_more = true; has_more && left;) {
        ws_begin_at(invocation);
        emit_text(&invocation->params, "kind", "log");
        if (cursor.given)
            emit_number(&invocation->params, "after", cursor.value);
        /* The first call only fixes the cursor, so that a broken connection misses nothing. */
        if (!(follows ? invoke_until(invocation, "workspace.watch", "wait", cursor.given ? until_ms : 0, NULL)
                      : invoke(invocation, "workspace.query")))
            return false;
        struct json operations = scan_get(invocation->result, follows ? "events" : "rows");
        cursor = (struct number){ scan_number(scan_get(invocation->result, "cursor")), true };
        SCAN_EACH (operation, operations)
            if (left && left--)
                (flags->json ? print_json_line : print_record)(operation.value);
        if (!print_flush(error_of(invocation)))
            return false;
        has_more = follows ? clock_left_ms(until_ms) != 0 : scan_count(operations) > 0;
    }
    return !follows || !left ||
           fail(error_of(invocation), STATUS_TIMED_OUT, "the time is up; resume with --after %" PRIu64, cursor.value);
}

bool run_ws_log(struct invocation *invocation)
{
    return print_operations(invocation, false);
}

bool run_ws_watch(struct invocation *invocation)
{
    return print_operations(invocation, true);
}
