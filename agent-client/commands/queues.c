/* queue add, ls, wait, results, retry and rm. */
#include <inttypes.h>

#include "agent-client/commands/print.h"
#include "agent-client/commands/task_list.h"

static bool add_from_file(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    if (operand(invocation, 1) || flags->key || flags->dependencies.count)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS,
                    "with --from, payloads, keys and `after` are in the file");
    __attribute__((cleanup(task_list_fini))) struct task_list list = { 0 };
    if (!task_list_load(&list, flags->file, flags->raw, error_of(invocation)) ||
        !task_list_push(invocation, &list, operand(invocation, 0)))
        return false;
    printf(flags->json ? "{\"count\": %zu}\n" : "%zu tasks added\n", task_list_count(&list));
    return true;
}

static bool run_add(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    if (flags->file)
        return add_from_file(invocation);
    if (!operand(invocation, 1))
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "queue add needs a PAYLOAD, or --from FILE");
    emit_text(&invocation->params, "queue", operand(invocation, 0));
    emit_text(&invocation->params, "key", flags->key);
    words_emit(flags->dependencies, "after", &invocation->params);
    emit_number_if(&invocation->params, "maxAttempts", flags->attempts.value);
    if (!add_payload(invocation, "payload", 1) || !(flags->key ? invoke : invoke_once)(invocation, "queue.push"))
        return false;
    print_json(flags->json ? invocation->result : scan_get(invocation->result, "id"));
    return true;
}

static bool run_list(struct invocation *invocation)
{
    return invoke(invocation, "queue.list") &&
           PRINT_RESULT_LIST(invocation, "queues", "QUEUE", "queue", "WAITING", "waiting", "READY", "ready", "LEASED",
                             "leased", "DONE", "done", "FAILED", "failed", "SKIPPED", "skipped");
}

static uint64_t count_of(struct json status, const char *state)
{
    return scan_number(scan_get(status, state));
}

static bool is_settled(struct json status)
{
    return !count_of(status, "unfinished") || scan_is_true(scan_get(status, "ended"));
}

static bool run_wait(struct invocation *invocation)
{
    emit_text(&invocation->params, "queue", operand(invocation, 0));
    if (!invoke_until(invocation, "queue.status", "wait", deadline_of(invocation->flags.timeout, CLOCK_NEVER),
                      is_settled))
        return false;
    struct json status = invocation->result;
    if (invocation->flags.json)
        print_json(status);
    else
        printf("%" PRIu64 " done, %" PRIu64 " failed, %" PRIu64 " skipped, %" PRIu64 " unfinished\n",
               count_of(status, "done"), count_of(status, "failed"), count_of(status, "skipped"),
               count_of(status, "unfinished"));
    bool is_whole = !count_of(status, "failed") && !count_of(status, "skipped") && !count_of(status, "unfinished");
    invocation->exit_code = !is_settled(status) ? EXIT_TIMEOUT : is_whole ? 0 : EXIT_FAILED;
    return true;
}

static bool run_results(struct invocation *invocation)
{
    uint64_t after = 0;
    do {
        emit_text(&invocation->params, "queue", operand(invocation, 0));
        emit_number(&invocation->params, "after", after);
        emit_text(&invocation->params, "key", operand(invocation, 1));
        if (!invoke(invocation, "queue.tasks"))
            return false;
        SCAN_EACH (entry, scan_get(invocation->result, "tasks"))
            print_json_line(entry.value);
    } while ((after = scan_number(scan_get(invocation->result, "next"))));
    return !operand(invocation, 1) || has_items(invocation->result) ||
           fail(error_of(invocation), STATUS_NOT_FOUND, "the queue has no task with the key '%s'",
                operand(invocation, 1));
}

static bool run_retry(struct invocation *invocation)
{
    uint64_t id = 0;
    if (operand(invocation, 1) && !operand_number(invocation, 1, &id))
        return false;
    emit_text(&invocation->params, "queue", operand(invocation, 0));
    emit_number_if(&invocation->params, "id", id);
    emit_number_if(&invocation->params, "maxAttempts", invocation->flags.attempts.value);
    if (!invoke_once(invocation, "queue.retry"))
        return false;
    printf(invocation->flags.json ? "{\"count\": %" PRIu64 "}\n" : "%" PRIu64 " tasks will be tried again\n",
           count_of(invocation->result, "count"));
    return true;
}

static bool run_remove(struct invocation *invocation)
{
    emit_text(&invocation->params, "queue", operand(invocation, 0));
    return invoke(invocation, "queue.delete") && print_done(invocation);
}

/* clang-format off */
#define ATTEMPTS_OPTION { "max-attempts", "N", OPTION_COUNT, FLAG_AT(attempts), "tries before a task has failed (3)" }

const struct command queue_commands[] = {
    { "queue add", "QUEUE [PAYLOAD]", "Add a task, or with --from a file of them", run_add, NEEDS_ANY_SESSION, 1, 2,
      OPTIONS({ "from", "FILE", OPTION_TEXT, FLAG_AT(file), "one JSON value a line; - is standard input" },
              { "raw", NULL, OPTION_FLAG, FLAG_AT(raw), "with --from: give no meaning to key, after and payload" },
              { "after", "KEY", OPTION_LIST, FLAG_AT(dependencies), "run only once that task is done" },
              KEY_OPTION, ATTEMPTS_OPTION) },
    { "queue ls", "", "List the queues and their counts", run_list, NEEDS_SESSION, 0, 0 },
    { "queue wait", "QUEUE", "Wait until no task is left; 1 if any failed", run_wait, NEEDS_SESSION, 1, 1,
      OPTIONS(TIMEOUT_OPTION) },
    { "queue results", "QUEUE [KEY]", "Print each task with its result, a line of JSON each", run_results,
      NEEDS_SESSION, 1, 2 },
    { "queue retry", "QUEUE [ID]", "Try a failed task again, or all of them", run_retry, NEEDS_SESSION, 1, 2,
      OPTIONS(ATTEMPTS_OPTION) },
    { "queue rm", "QUEUE", "Delete a queue with its tasks and results", run_remove, NEEDS_SESSION, 1, 1 },
    { 0 },
};
/* clang-format on */
