/* The one gate that every use of a tool passes: the run, the list, the input, the grants, approval, and the trail. */
#include <poll.h>

#include "common/log.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/supervisor/schema.h"

/* Models send nothing at all for a tool without parameters. */
static bool read_input(struct tool_use *use, struct slice text)
{
    struct error *error = &use->job->error;
    struct json schema;
    if (text.size > TOOL_DATA_SIZE_MAX)
        return fail(error, STATUS_TOO_LARGE, "a tool's input may have %d MiB", TOOL_DATA_SIZE_MAX >> 20);
    if (scan_document(text.size ? text : SLICE("{}"), &use->input) || use->input.kind != KIND_OBJECT)
        return fail(error, STATUS_INVALID_PARAMS, "the input of %s is not a valid JSON object", use->tool->name);
    scan_document(slice_of(use->tool->schema ?: "{}"), &schema);
    return schema_check(schema, use->input, error) || fail_within(error, "the input of %s", use->tool->name);
}

static bool check_grants(const struct tool_use *use)
{
    struct actor_job *job = use->job;
    for (size_t index = 0; index < BUFFER_COUNT(&use->requirements, struct requirement); index++) {
        const struct requirement *requirement = &BUFFER_ITEMS(&use->requirements, struct requirement)[index];
        if (!toolbox_grants(use->run->plan.toolbox, requirement, policy_grants))
            return fail(&job->error, STATUS_FORBIDDEN, "%s has no grant for %s", use->run->agent,
                        requirement_describe(requirement, &job->arena));
        if (run_protects(use->run, requirement))
            return fail(&job->error, STATUS_FORBIDDEN, "no grant allows %s: runs and memories are kept there",
                        requirement_describe(requirement, &job->arena));
    }
    return true;
}

static bool check_going(const struct tool_use *use)
{
    if (use->run->has_ended)
        return fail(&use->job->error, STATUS_WRONG_STATE, "the run has ended");
    return poll(&(struct pollfd){ use->job->cancelled, POLLIN, 0 }, 1, 0) <= 0 ||
           fail(&use->job->error, STATUS_INTERRUPTED, "the run was cancelled");
}

static bool admit(struct tool_use *use, struct slice input, const char *reason)
{
    const struct tool *tool = check_going(use) ? toolbox_find(use->run->plan.toolbox, use->job, use->tool->name) : NULL;
    if (!tool)
        return false;
    use->tool = tool;
    return read_input(use, input) && (!tool->require || tool->require(use)) && check_grants(use) &&
           (!toolbox_wants_approval(use->run->plan.toolbox, tool->name, &use->requirements) ||
            (run_await_approval(use, reason) && check_going(use)));
}

static bool carry_out(struct tool_use *use)
{
    struct error *error = &use->job->error;
    if (use->tool->run(use))
        return use->output->size <= TOOL_DATA_SIZE_MAX ||
               fail(error, STATUS_TOO_LARGE, "%s ran, but gave more than %d MiB", use->tool->name,
                    TOOL_DATA_SIZE_MAX >> 20);
    /* However the tool noticed a cancellation, the caller hears of it in one way. */
    check_going(use);
    return false;
}

/* Nothing runs that the trail does not show. A tool's own error may quote data, so only its status is kept. */
static bool supervise(struct tool_use *use, struct slice input, const char *reason)
{
    struct error *error = &use->job->error, unaudited;
    if (!admit(use, input, reason)) {
        run_audit_use(use, "op.refused", error->text, &unaudited);
        return false;
    }
    if (!run_audit_use(use, "op.started", NULL, error))
        return false;
    bool has_succeeded = carry_out(use);
    if (!run_audit_use(use, has_succeeded ? "op.tool.use" : "op.failed",
                       has_succeeded ? NULL : status_reason(error->status), &unaudited))
        log_warning("%s has run: %s", use->tool->name, unaudited.text);
    if (has_succeeded)
        run_tell(use->run, "audit", "tool.use", use->tool->name);
    return has_succeeded;
}

bool run_use_until(struct run *run, int cancelled, const char *tool, struct slice input, const char *reason,
                   struct buffer *output, struct error *error)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, cancelled);
    const struct tool asked_for = { tool };
    struct tool_use use = { &job, run, &asked_for, .output = &job.result };
    size_t undo_size = run->undo.size;
    bool has_succeeded = supervise(&use, input, reason);
    run->undo.size = undo_size;
    buffer_fini(&use.requirements);
    if (!has_succeeded)
        return subjob_fail(&job, error);
    buffer_append(output, job.result.size ? buffer_slice(&job.result) : SLICE("null"));
    return true;
}

bool run_use(struct run *run, const char *tool, struct slice input, const char *reason, struct buffer *output,
             struct error *error)
{
    return run_use_until(run, run->cancelled, tool, input, reason, output, error);
}
