/* Asking the person. An approval is a question in the session's inbox, so it is stored like any other. */

#include "common/clock.h"
#include "common/units.h"
#include "session/harness/job.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/text.h"
#include "session/question.h"

enum {
    APPROVAL_TIMEOUT_MS = 30 * 60 * 1000,
    WAIT_MAX_MS = 30000,
    QUOTED_SIZE_MAX = 300,
};

struct approval {
    struct tool_use *use;
    struct slice asker;
    uint64_t id, timeout_ms;
    struct json answer;
};

static const char *phrase(const struct tool_use *use)
{
    struct arena *arena = &use->job->arena;
    BUFFER_AUTO struct buffer text = { 0 };
    buffer_format(&text, "May %s use %s?", use->run->agent, use->tool->name);
    for (size_t index = 0; index < BUFFER_COUNT(&use->requirements, struct requirement); index++)
        buffer_format(&text, "%s %s", index ? "," : " It needs:",
                      requirement_describe(&BUFFER_ITEMS(&use->requirements, struct requirement)[index], arena));
    return arena_text(arena, buffer_slice(&text));
}

static bool ask(struct approval *approval, const char *reason)
{
    const struct tool_use *use = approval->use;
    BUFFER_AUTO struct buffer params = { 0 };
    struct json asked;
    buffer_append_text(&params, "{\"to\":\"" HUMAN "\",\"type\":\"approval\",\"payload\":{");
    emit_text(&params, "question", phrase(use));
    emit_text(&params, "tool", use->tool->name);
    emit_raw(&params, "input", use->input.text);
    emit_text(&params, "reason", reason);
    emit_text(&params, "agent", use->run->agent);
    emit_time(&params, "expiresAt", clock_wall_ms() + approval->timeout_ms);
    buffer_append_text(&params, "}}");
    if (!actor_ask_for(use->job, approval->asker, "question.ask", buffer_slice(&params), &asked))
        return false;
    approval->id = scan_number(scan_get(asked, "id"));
    return true;
}

static struct slice about(const struct approval *approval, uint64_t wait_ms)
{
    return slice_of(arena_format(&approval->use->job->arena, "{\"id\":%ju,\"wait\":%ju}", (uintmax_t)approval->id,
                                 (uintmax_t)wait_ms));
}

static bool await(struct approval *approval)
{
    struct actor_job *job = approval->use->job;
    struct json result;
    for (uint64_t until_ms = clock_steady_ms() + approval->timeout_ms; clock_left_ms(until_ms);) {
        uint64_t wait_ms = lesser((uint64_t)clock_left_ms(until_ms), WAIT_MAX_MS);
        if (!actor_await(job, approval->asker, "question.wait", about(approval, wait_ms), &result))
            return false;
        approval->answer = scan_get(result, "answer");
        if (approval->answer.kind == KIND_OBJECT)
            return true;
    }
    return fail(&job->error, STATUS_TIMED_OUT, "nobody approved %s within %s", approval->use->tool->name,
                units_describe_duration(approval->timeout_ms, &job->arena));
}

/* An answer that came at the last moment was confirmed to whoever gave it, so it counts. */
static bool withdraw(struct approval *approval)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(approval->use->job, -1);
    struct json result;
    if (!actor_ask_for(&job, approval->asker, "question.withdraw", about(approval, 0), &result) ||
        !actor_ask_for(&job, approval->asker, "question.wait", about(approval, 0), &result))
        return false;
    approval->answer = scan_get(result, "answer");
    approval->answer.text.data = arena_text(&approval->use->job->arena, approval->answer.text);
    return true;
}

/* The whole answer must be one of these: "yes, but not on Fridays" is not consent. */
static bool is_consent(struct slice answer, struct arena *arena)
{
    char *word = arena_text(arena, answer);
    word += strspn(word, " \t\r\n");
    for (size_t size = strlen(word); size && strchr(" \t\r\n.!", word[size - 1]);)
        word[--size] = '\0';
    return slice_lists(SLICE("approve,approved,yes,y,ok,okay,allow,accept,go ahead,true"), ',',
                       slice_of(text_lower(word)));
}

/* An agent can be given the name `human`, so only the orchestrator's seat speaks for the person here. */
static bool judge(const struct approval *approval)
{
    struct actor_job *job = approval->use->job;
    const char *tool = approval->use->tool->name;
    struct json payload = scan_get(approval->answer, "payload");
    struct slice said = payload.kind == KIND_STRING ? scan_string(payload, &job->arena) : payload.text;
    if (!scan_string_is(scan_get(approval->answer, "from"), SLICE(ORCHESTRATOR)))
        return fail(&job->error, STATUS_FORBIDDEN, "%s was not approved: an agent answered, and not the person", tool);
    return is_consent(said, &job->arena) || fail(&job->error, STATUS_FORBIDDEN, "%s was denied; the answer was: %.*s",
                                                 tool, SLICE_ARGS(slice_head(said, QUOTED_SIZE_MAX)));
}

static bool decide(struct approval *approval, const char *reason)
{
    struct tool_use *use = approval->use;
    const struct run_plan *plan = &use->run->plan;
    if (!ask(approval, reason))
        return false;
    if (plan->on_event)
        plan->on_event(plan->context,
                       &(struct run_event){ "approval", "approval.requested", "tool.use", approval->id });
    return ((run_remember_undo(use->run, use->job, approval->asker, "question.withdraw", about(approval, 0)) &&
             await(approval)) ||
            withdraw(approval)) &&
           judge(approval);
}

bool run_await_approval(struct tool_use *use, const char *reason)
{
    struct actor_job *job = use->job;
    const struct run *run = use->run;
    const struct policy *policy = BUFFER_ITEMS(&run->plan.toolbox->policies, struct policy);
    if (!run->plan.session_id)
        return fail(&job->error, STATUS_FORBIDDEN, "%s needs approval, and the run has no session to ask in",
                    use->tool->name);
    bool is_member = scan_get(job_caller(job), "agent").kind;
    struct approval approval = { use,
                                 is_member ? job_caller(job).text : session_caller(run->plan.session_id, &job->arena),
                                 .timeout_ms = number_or(policy->approval_timeout, APPROVAL_TIMEOUT_MS) };
    if (!run_audit_use(use, "approval.requested", NULL, &job->error))
        return false;
    if (decide(&approval, reason))
        return run_audit_use(use, "approval.approved", NULL, &job->error);
    run_audit_use(use, "approval.rejected", job->error.text, &(struct error){ 0 });
    return false;
}
