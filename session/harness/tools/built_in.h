/* The tools that every toolbox has. None of them works without a grant. */
#pragma once

#include "session/harness/supervisor/toolbox.h"

/* A schema written as it is, without quotes. */
#define SCHEMA(...) #__VA_ARGS__
#define KINDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

extern const struct tool workspace_read_tool, workspace_write_tool, workspace_append_tool, workspace_query_tool,
    python_tool, code_tool;
/* Ends with NULL. */
extern const struct tool *const built_in_tools[];

/* A string of the input; NULL if it has none. */
const char *input_text(const struct tool_use *use, const char *key);
/* The input's `timeoutMs`, which can lower the limit and not raise it. */
uint64_t input_timeout_ms(const struct tool_use *use, uint64_t limit_ms);
/* `path` is as path_from_root gives it. */
void require_path(struct tool_use *use, const char *workspace, const char *path, const char *action);
