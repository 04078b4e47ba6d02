/* Each line is a step: `c` and a caller's message, or `m`, `q` or `r` and what the agent sends, asks or replies. */
#include "common/emit.h"
#include "session/a2a/forms.h"
#include "session/a2a/published.h"
#include "session/question.h"
#include "tests/fuzz/fuzz.h"

static void take_step(struct session *session, unsigned kind, struct json value)
{
    struct error error;
    const struct a2a_task *task = a2a_task_find(session, SLICE("t"));
    struct letter letter = { SLICE("bob"), SLICE("t"), SLICE("note"), value.text };
    struct a2a_request request = { SLICE("bob"), value, SLICE("t"), SLICE("c") };
    /* There is only the one id for a new task. */
    if (kind == 'c' && (!task || scan_string_is(scan_get(value, "taskId"), SLICE("t"))))
        a2a_task_send(session, &request, &error);
    else if (kind == 'm')
        mail_send(session, &letter, &error);
    else if (kind == 'q')
        question_ask(session, &letter, &error);
    else if (kind == 'r' && task)
        question_answer(session, task->question_id, letter.from, value.text, &error);
    a2a_tasks_tend(session);
}

static void check_forms(const struct a2a_task *task)
{
    BUFFER_AUTO struct buffer json = { 0 };
    buffer_append_text(&json, "[{");
    a2a_emit_task(task, (struct a2a_view){ UINT64_MAX, true }, &json);
    emit_close(&json, '}');
    for (size_t index = 0; index < a2a_step_count(task); index++)
        a2a_emit_updates(a2a_step_at(task, index), &json);
    emit_close(&json, ']');
    require_json(buffer_slice(&json));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct session *session = session_new(&session_default_limits);
    struct error error;
    struct json value;
    member_register(session, SLICE("bob"), SLICE("x"), &error);
    publication_set(session, &(struct publication){ { SLICE("bob") }, SLICE("nonce"), SLICE("{}"), 1000 }, &error);
    for (struct slice input = input_of(data, size); input.size;) {
        unsigned kind = take_byte(&input);
        /* No longer, so that it still scans inside a task. */
        struct slice line = slice_head(slice_split(&input, '\n'), SCAN_DEPTH_MAX);
        if (!scan_document(line, &value))
            take_step(session, kind, value);
    }
    TABLE_EACH (struct a2a_task, task, &session->a2a->tasks)
        check_forms(task);
    session_free(session);
    return 0;
}
