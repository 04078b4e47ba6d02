/* ask_developer: a question in the person's inbox, whose answer is the call's output. */
#include <inttypes.h>

#include "common/emit.h"
#include "common/units.h"
#include "session/harness/planner/waiting.h"

/* Under the call's key, so that a resumed run waits for the question that it has asked already. */
static bool put_question(struct tool_use *use, uint64_t *id)
{
    struct planner *planner = planner_of(use);
    BUFFER_AUTO struct buffer params = { 0 }, event = { 0 };
    struct json result;
    emit_open(&params, NULL, '{');
    emit_text(&params, "to", "human");
    emit_raw(&params, "payload", scan_get(use->input, "question").text);
    emit_text(&params, "key", planner->call_key);
    emit_close(&params, '}');
    if (!actor_ask_for(use->job, job_caller(use->job).text, "question.ask", buffer_slice(&params), &result))
        return false;
    *id = scan_number(scan_get(result, "id"));
    run_event_open(&event, "question", planner->conversation->run_id);
    emit_raw(&event, "sessionId", scan_get(job_caller(use->job), "sessionId").text);
    emit_number(&event, "questionId", *id);
    emit_raw(&event, "text", scan_get(use->input, "question").text);
    emit_close(&event, '}');
    return conversation_publish(use->job, planner->conversation, buffer_slice(&event), planner->call_key);
}

static void withdraw(struct tool_use *use, uint64_t id)
{
    SUBJOB_AUTO struct actor_job step = subjob_of(use->job, use->job->cancelled);
    struct json unused;
    actor_ask_for(&step, job_caller(&step).text, "question.withdraw",
                  slice_of(arena_format(&step.arena, "{\"id\":%" PRIu64 "}", id)), &unused);
}

static bool has_answer(struct json result)
{
    return scan_get(result, "answer").kind == KIND_OBJECT;
}

static bool run_ask(struct tool_use *use)
{
    struct planner *planner = planner_of(use);
    struct arena *arena = &use->job->arena;
    uint64_t id, patience_ms = planner->settings.question_timeout.value;
    struct json result;
    if (!put_question(use, &id))
        return false;
    bool has_waited = planner_await(use, "question.wait", slice_of(arena_format(arena, "{\"id\":%" PRIu64, id)), "wait",
                                    patience_ms, has_answer, &result);
    if (has_waited && has_answer(result)) {
        emit_raw(use->output, NULL, scan_get(scan_get(result, "answer"), "payload").text);
    } else if (has_waited && planner->live->has_input && planner->member.kind) {
        emit_text(use->output, NULL, "No answer yet; it will come as mail. A message has come meanwhile.");
    } else {
        withdraw(use, id);
        emit_text(use->output, NULL,
                  planner->live->has_input
                      ? "A new message came in place of an answer."
                      : arena_format(arena,
                                     "Nobody answered within %s. Go on as best you can, and say what you assumed.",
                                     units_describe_duration(patience_ms, arena)));
    }
    return has_waited;
}

bool planner_add_asking(struct planner *planner)
{
    const struct tool tool = {
        "ask_developer",
        "Ask the person who runs you, and wait for the answer: when you are in doubt, or lack a tool or a permission.",
        "{\"type\":\"object\",\"properties\":{\"question\":{\"type\":\"string\"}},\"required\":[\"question\"]}",
        .run = run_ask,
        .context = planner,
    };
    return toolbox_add(planner->toolbox, &tool, &planner->job.error);
}
