#include "session/harness/tools/built_in.h"

#include "common/clock.h"
#include "session/harness/supervisor/policy.h"

const struct tool *const built_in_tools[] = {
    &workspace_read_tool,
    &workspace_write_tool,
    &workspace_append_tool,
    &workspace_query_tool,
    &python_tool,
    &code_tool,
    NULL,
};

const char *input_text(const struct tool_use *use, const char *key)
{
    const char *text = scan_text(scan_get(use->input, key), &use->job->arena);
    return *text ? text : NULL;
}

uint64_t input_timeout_ms(const struct tool_use *use, uint64_t limit_ms)
{
    return lesser(scan_number(scan_get(use->input, "timeoutMs")) ?: limit_ms, limit_ms);
}

void require_path(struct tool_use *use, const char *workspace, const char *path, const char *action)
{
    tool_require(use, (struct requirement){ WORKSPACE_PATH, workspace, *path ? path : "/", action });
}
