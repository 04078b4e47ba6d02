/* A member has the tools that any other agent has over MCP. */
#include "common/emit.h"
#include "session/harness/planner/planner.h"

static bool run_team_tool(struct tool_use *use)
{
    BUFFER_AUTO struct buffer text = { 0 };
    if (!planner_of(use)->team->use(use->job, use->tool->name, use->input, &text))
        return false;
    emit_string(use->output, NULL, buffer_slice(&text));
    return true;
}

bool planner_add_team(struct planner *planner)
{
    struct arena *arena = &planner->job.arena;
    BUFFER_AUTO struct buffer list = { 0 };
    if (!planner->member.kind)
        return true;
    emit_open(&list, NULL, '{');
    planner->team->describe(&list);
    emit_close(&list, '}');
    SCAN_EACH (entry, scan_get((struct json){ buffer_slice(&list), KIND_OBJECT }, "tools")) {
        const struct tool tool = { scan_text(scan_get(entry.value, "name"), arena),
                                   scan_text(scan_get(entry.value, "description"), arena),
                                   arena_text(arena, scan_get(entry.value, "inputSchema").text), .run = run_team_tool,
                                   .context = planner };
        if (!toolbox_add(planner->toolbox, &tool, &planner->job.error))
            return false;
    }
    return true;
}
