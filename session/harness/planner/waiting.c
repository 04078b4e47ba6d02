#include "session/harness/planner/waiting.h"

#include "common/clock.h"
#include "common/emit.h"

enum {
    LOOK_MS = 500,
};

bool planner_await(struct tool_use *use, const char *method, struct slice params, const char *wait_key,
                   uint64_t duration_ms, bool (*is_final)(struct json result), struct json *result)
{
    for (uint64_t until_ms = clock_steady_ms() + duration_ms;;) {
        SUBJOB_AUTO struct actor_job step = subjob_of(use->job, use->job->cancelled);
        BUFFER_AUTO struct buffer timed = { 0 };
        buffer_append(&timed, params);
        emit_number(&timed, wait_key, lesser(LOOK_MS, (uint64_t)clock_left_ms(until_ms)));
        emit_close(&timed, '}');
        if (!actor_await(&step, job_caller(&step).text, method, buffer_slice(&timed), result))
            return subjob_fail(&step, &use->job->error);
        if (is_final(*result) || !clock_left_ms(until_ms) || planner_of(use)->live->has_input) {
            result->text.data = arena_text(&use->job->arena, result->text);
            return true;
        }
    }
}
