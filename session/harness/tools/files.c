/* The tools that read and change the run's project. */
#include "common/clock.h"
#include "common/file.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/built_in.h"
#include "session/harness/tools/workspace.h"

enum {
    PAGE_SIZE = 64 * 1024,
    ROWS_MAX = 200,
};

/* What is checked is what is used. */
static const char *path_of(const struct tool_use *use)
{
    return path_from_root(input_text(use, "path"), &use->job->arena);
}

static bool require_access(struct tool_use *use)
{
    require_path(use, use->run->plan.project, path_of(use), use->tool->context);
    return true;
}

static bool is_within_character(struct slice text, size_t offset)
{
    return offset < text.size && (text.data[offset] & 0xc0) == 0x80;
}

static bool read_file(struct tool_use *use)
{
    BUFFER_AUTO struct buffer content = { 0 };
    if (!workspace_read_whole(use->job, use->run->plan.project, path_of(use), &content))
        return false;
    size_t start = lesser(scan_number(scan_get(use->input, "offset")), content.size), size = PAGE_SIZE;
    struct slice rest = slice_after(buffer_slice(&content), start);
    while (size > PAGE_SIZE - 3 && is_within_character(rest, size))
        size--;
    emit_open(use->output, NULL, '{');
    emit_text(use->output, "path", path_of(use));
    emit_number(use->output, "size", content.size);
    emit_string(use->output, "text", slice_head(rest, size));
    emit_number_if(use->output, "nextOffset", size < rest.size ? start + size : 0);
    emit_close(use->output, '}');
    return true;
}

/* The tool has the name of its method. */
static bool put_file(struct tool_use *use)
{
    struct json entry;
    if (!workspace_put(use->job, use->run->plan.project, use->tool->name, path_of(use),
                       scan_string(scan_get(use->input, "data"), &use->job->arena), &entry))
        return false;
    buffer_append(use->output, entry.text);
    return true;
}

static bool query_files(struct tool_use *use)
{
    BUFFER_AUTO struct buffer members = { 0 };
    struct json rows;
    emit_text(&members, "kind", input_text(use, "text") ? "search" : "files");
    emit_text(&members, "path", *path_of(use) ? path_of(use) : "/");
    emit_text(&members, "text", input_text(use, "text"));
    emit_text(&members, "start", input_text(use, "start"));
    emit_raw(&members, "startLine", scan_get(use->input, "startLine").text);
    emit_number(&members, "limit", ROWS_MAX);
    if (!workspace_ask(use->job, use->run->plan.project, "workspace.query", buffer_slice(&members), &rows))
        return false;
    buffer_append(use->output, rows.text);
    return true;
}

/* clang-format off */
#define PUT_SCHEMA SCHEMA({"type":"object","additionalProperties":false,"required":["path","data"], \
                           "properties":{"path":{"type":"string"},"data":{"type":"string"}}})

const struct tool workspace_read_tool = {
    "workspace.read", "Read a text file of the workspace. If the result has nextOffset, pass that as offset for more.",
    SCHEMA({"type":"object","additionalProperties":false,"required":["path"],
            "properties":{"path":{"type":"string"},"offset":{"type":"integer"}}}),
    require_access, read_file, "read", KINDS(WORKSPACE_PATH),
};

const struct tool workspace_write_tool = {
    "workspace.write", "Create or replace a file of the workspace.", PUT_SCHEMA,
    require_access, put_file, "write", KINDS(WORKSPACE_PATH),
};

const struct tool workspace_append_tool = {
    "workspace.append", "Add to the end of a file of the workspace.", PUT_SCHEMA,
    require_access, put_file, "write", KINDS(WORKSPACE_PATH),
};

const struct tool workspace_query_tool = {
    "workspace.query", "List the files below a path of the workspace or, with text, the lines that hold it. For more, "
                       "pass a result's next and nextLine as start and startLine.",
    SCHEMA({"type":"object","additionalProperties":false,"properties":{"path":{"type":"string"},
            "text":{"type":"string"},"start":{"type":"string"},"startLine":{"type":"integer"}}}),
    require_access, query_files, "read", KINDS(WORKSPACE_PATH),
};
/* clang-format on */
