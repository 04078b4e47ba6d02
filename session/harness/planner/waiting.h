/* A tool's long wait, which gives way to a new message, since the model can read that only after a result. */
#pragma once

#include "session/harness/planner/planner.h"

/*
 * Repeats a method as the job's caller, with `wait_key` added to the open `params`, until `is_final` accepts its
 * result, the time has passed or input waits. None of those is a failure.
 */
bool planner_await(struct tool_use *use, const char *method, struct slice params, const char *wait_key,
                   uint64_t duration_ms, bool (*is_final)(struct json result), struct json *result);
