/* ws publish and ws pull: about the workspace of a sandbox that runs, which for an agent is its own. */
#include "agent-client/commands/workspace.h"

static bool call(struct invocation *invocation, const char *method)
{
    emit_text(&invocation->params, "name", invocation->flags.workspace.agent);
    return invoke_patiently(invocation, method);
}

static bool conclude(struct invocation *invocation, const char *outcome, const char *text)
{
    if (invocation->flags.json)
        print_json(invocation->result);
    else
        puts(text);
    return scan_get(invocation->result, outcome).kind != KIND_BOOLEAN ||
           scan_is_true(scan_get(invocation->result, outcome)) ||
           fail(error_of(invocation), STATUS_MERGE_CONFLICT, "there are conflicts, so nothing was %s", outcome);
}

bool run_ws_publish(struct invocation *invocation)
{
    emit_text(&invocation->params, "label", operand(invocation, 0));
    emit_boolean(&invocation->params, "merge", invocation->flags.workspace.merge);
    return call(invocation, "sandbox.checkpoint") &&
           conclude(invocation, invocation->flags.workspace.merge ? "merged" : "",
                    member_text(scan_get(invocation->result, "checkpoint"), "ref", &invocation->arena));
}

bool run_ws_pull(struct invocation *invocation)
{
    emit_text(&invocation->params, "resolution", invocation->flags.workspace.resolution);
    return call(invocation, "sandbox.pull") &&
           conclude(invocation, "pulled",
                    arena_format(&invocation->arena, "%ju changed",
                                 (uintmax_t)scan_number(scan_get(invocation->result, "changes"))));
}
