#include "broker/cli/service_commands.h"

#include <inttypes.h>

#include "agent-client/commands/workspace.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/process.h"
#include "common/utf8.h"

enum {
    SQL_FILE_SIZE_MAX = 1 << 20,
    QUERY_ID_DIGITS = 24,
};

static void begin(struct invocation *invocation, const char *name)
{
    emit_text(&invocation->params, "name", name);
    emit_given(&invocation->params, "timeoutMs", invocation->flags.timeout);
}

static bool call_and_show(struct invocation *invocation, const char *method)
{
    struct sheet sheet = { 0 };
    if (!invoke_patiently(invocation, method))
        return false;
    if (invocation->flags.json) {
        print_json(invocation->result);
        return true;
    }
    SCAN_EACH (entry, invocation->result)
        SHEET_ROW(&sheet, scan_text(entry.key, &sheet.arena), scan_text(entry.value, &sheet.arena));
    sheet_print(&sheet);
    return true;
}

static bool run_create(struct invocation *invocation)
{
    begin(invocation, operand(invocation, 0));
    return call_and_show(invocation, "service.create");
}

static bool run_branch(struct invocation *invocation)
{
    begin(invocation, operand(invocation, 1));
    emit_text(&invocation->params, "from", operand(invocation, 0));
    return call_and_show(invocation, "service.branch");
}

static bool run_add(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    const char *url = flags->secret ? variable(flags->secret) : operand(invocation, 1);
    if (!!flags->secret + !!flags->name + !!operand(invocation, 1) != 1)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS,
                    "give one of URL, --secret VARIABLE and --db9 DATABASE");
    if (flags->secret && !url)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "--secret names a variable, and that one is not set");
    begin(invocation, operand(invocation, 0));
    emit_text(&invocation->params, "url", url);
    emit_text(&invocation->params, "db9", flags->name);
    return call_and_show(invocation, "service.add");
}

static bool run_list(struct invocation *invocation)
{
    emit_boolean(&invocation->params, "account", invocation->flags.raw);
    return invoke_patiently(invocation, "service.list") &&
           (invocation->flags.raw
                ? PRINT_RESULT_LIST(invocation, "databases", "ID", "id", "NAME", "name", "STATE", "state")
                : PRINT_RESULT_LIST(invocation, "services", "NAME", "name", "BACKEND", "backend", "STATE", "state",
                                    "HOST", "host", "DATABASE", "database", "BRANCH OF", "parent"));
}

static bool run_get(struct invocation *invocation)
{
    begin(invocation, operand(invocation, 0));
    return call_and_show(invocation, "service.get");
}

static bool take_away(struct invocation *invocation, const char *method)
{
    begin(invocation, operand(invocation, 0));
    if (!invoke_patiently(invocation, method))
        return false;
    if (!scan_is_true(scan_get(invocation->result, "existed")))
        fprintf(stderr, "notice: there is no service '%s'\n", operand(invocation, 0));
    return print_done(invocation);
}

static bool run_remove(struct invocation *invocation)
{
    return take_away(invocation, "service.remove");
}

static bool run_destroy(struct invocation *invocation)
{
    return take_away(invocation, "service.destroy");
}

static bool add_sql(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    BUFFER_AUTO struct buffer file = { 0 };
    if (!flags->file == !operand(invocation, 1))
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "give either SQL or --file");
    if (flags->file && !read_input(flags->file, SQL_FILE_SIZE_MAX, &file, error_of(invocation)))
        return false;
    struct slice sql = flags->file ? utf8_skip_mark(buffer_slice(&file)) : slice_of(operand(invocation, 1));
    emit_string(&invocation->params, "sql", sql);
    emit_given(&invocation->params, "limit", flags->limit);
    return utf8_is_valid(sql) || fail(error_of(invocation), STATUS_INVALID_PARAMS, "the SQL is not UTF-8");
}

/* A row is an array or an object, and either has its values in the order of the columns. */
static void add_to_sheet(struct sheet *sheet, struct json row)
{
    struct words cells = { 0 };
    SCAN_EACH (cell, row) {
        struct slice text = cell.value.kind == KIND_STRING ? scan_string(cell.value, &sheet->arena) : cell.value.text;
        words_add(&cells, cell.value.kind == KIND_NULL ? "" : arena_text(&sheet->arena, text), &sheet->arena);
    }
    if (cells.count && (!sheet->column_count || cells.count == sheet->column_count))
        sheet_add_row(sheet, cells.items);
}

/* Returns true. */
static bool print_rows(const struct invocation *invocation)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json result = invocation->result;
    struct sheet sheet = { 0 };
    if (invocation->flags.json) {
        print_json(result);
    } else if (scan_count(scan_get(result, "columns"))) {
        add_to_sheet(&sheet, scan_get(result, "columns"));
        SCAN_EACH (row, scan_get(result, "rows"))
            add_to_sheet(&sheet, row.value);
        sheet_print(&sheet);
    } else {
        print_safely(slice_of(member_text(result, "command", &arena)), stdout);
        putchar('\n');
    }
    if (scan_is_true(scan_get(result, "truncated")))
        fprintf(stderr, "notice: these are %zu of %" PRIu64 " rows; raise --limit, or select less\n",
                scan_count(scan_get(result, "rows")), scan_number(scan_get(result, "rowCount")));
    return true;
}

static bool run_sql(struct invocation *invocation)
{
    char id[QUERY_ID_DIGITS + 1];
    DESCRIPTOR_AUTO int signals = -1;
    random_hex(id, QUERY_ID_DIGITS);
    begin(invocation, operand(invocation, 0));
    emit_text(&invocation->params, "queryId", id);
    if (!add_sql(invocation) || !process_take_stop_signals(&signals, error_of(invocation)))
        return false;
    invocation->client.interrupt = signals;
    bool succeeded = invoke_patiently(invocation, "service.sql");
    if (succeeded || !process_read_signal(signals))
        return succeeded && print_rows(invocation);
    begin(invocation, operand(invocation, 0));
    emit_text(&invocation->params, "queryId", id);
    invocation->exit_code = EXIT_INTERRUPTED;
    return invoke_patiently(invocation, "service.cancel");
}

static bool run_workspace_sql(struct invocation *invocation)
{
    ws_begin(invocation);
    emit_given(&invocation->params, "timeoutMs", invocation->flags.timeout);
    return add_sql(invocation) && invoke_patiently(invocation, "workspace.query") && print_rows(invocation);
}

static bool run_bind(struct invocation *invocation)
{
    if (!operand(invocation, 1) != invocation->flags.workspace.revoke)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "give either SERVICE or --none");
    ws_begin(invocation);
    emit_text(&invocation->params, "service", operand(invocation, 1));
    return ws_call(invocation, "workspace.bind", NULL);
}

/* clang-format off */
#define SQL_OPTIONS OPTIONS({ "file", "PATH", OPTION_TEXT, FLAG_AT(file), "take the SQL from a file; - is standard input" }, \
    { "limit", "N", OPTION_COUNT, FLAG_AT(limit), "show at most this many rows (1000)" }, \
    { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "give up after this long (30s)" })

const struct command service_commands[] = {
    { "service create", "NAME", "Make a PostgreSQL database at db9", run_create, NEEDS_BROKER, 1, 1, OPTIONS(TIMEOUT_OPTION) },
    { "service branch", "FROM NAME", "Make a copy of a db9 service", run_branch, NEEDS_BROKER, 2, 2, OPTIONS(TIMEOUT_OPTION) },
    { "service add", "NAME [URL]", "Make a service of a database that exists", run_add, NEEDS_BROKER, 1, 2,
      OPTIONS({ "secret", "VARIABLE", OPTION_TEXT, FLAG_AT(secret), "take the URL from this variable" },
              { "db9", "DATABASE", OPTION_TEXT, FLAG_AT(name), "one of db9's, by name or id" }, TIMEOUT_OPTION) },
    { "service ls", "", "List the services", run_list, NEEDS_BROKER, 0, 0,
      OPTIONS({ "db9", NULL, OPTION_FLAG, FLAG_AT(raw), "list the databases of the db9 account instead" }) },
    { "service get", "NAME", "Show a service, without its password", run_get, NEEDS_BROKER, 1, 1 },
    { "service sql", "NAME [SQL]", "Run SQL on a service", run_sql, NEEDS_BROKER, 1, 2, SQL_OPTIONS },
    { "service rm", "NAME", "Forget a service, and leave its database", run_remove, NEEDS_BROKER, 1, 1 },
    { "service destroy", "NAME", "Forget a service, and delete its database at db9", run_destroy, NEEDS_BROKER, 1, 1 },
    { "ws bind", "NAME [SERVICE]", "Send a workspace's SQL queries to a service", run_bind, NEEDS_BROKER, 1, 2,
      OPTIONS({ "none", NULL, OPTION_FLAG, WS_AT(revoke), "undo that" }) },
    { "ws sql", "NAME [SQL]", "Run SQL on a workspace's service", run_workspace_sql, NEEDS_BROKER, 1, 2, SQL_OPTIONS },
    { 0 },
};
/* clang-format on */
