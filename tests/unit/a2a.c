#include "session/a2a/published.h"
#include "session/a2a/remote.h"
#include "session/question.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(a2a);

static void publish(void)
{
    struct publication wanted = { { SLICE("bob") }, SLICE("nonce"), SLICE("{}"), 60000 };
    cr_assert(publication_set(live, &wanted, &refusal));
}

/* Starts the task `id`, or with `continues` writes to it. */
static struct a2a_task *send_to(const char *id, bool continues)
{
    static unsigned serial;
    struct a2a_request request = { SLICE("bob"), .new_task_id = slice_of(id), .new_context_id = SLICE("context") };
    const char *text =
        arena_format(&test_arena, "{\"messageId\":\"%u\",\"role\":1,\"taskId\":\"%s\",\"parts\":[{\"text\":\"x\"}]}",
                     ++serial, continues ? id : "");
    scan_document(slice_of(text), &request.message);
    return a2a_task_send(live, &request, &refusal);
}

static enum a2a_phase phase_of(const char *id)
{
    a2a_tasks_tend(live);
    return a2a_last_step(a2a_task_find(live, slice_of(id)))->phase;
}

static uint64_t ask(const char *from, const char *to)
{
    struct letter letter = letter_of(from, to);
    return question_ask(live, &letter, &refusal);
}

Test(a2a, two_questions_to_a_caller_are_put_one_after_the_other)
{
    publish();
    cr_assert(send_to("t", false));
    uint64_t first = ask("bob", "t"), second = ask("bob", "t");
    cr_assert_eq(phase_of("t"), A2A_INPUT_REQUIRED);
    restart();
    cr_assert(send_to("t", true));
    cr_assert(!question_is_open(question_find(live, first)) && question_is_open(question_find(live, second)));
    cr_assert_eq(phase_of("t"), A2A_INPUT_REQUIRED);
    question_withdraw(live, question_find(live, second));
    cr_assert_eq(phase_of("t"), A2A_WORKING);
    restart();
}

Test(a2a, finished_tasks_give_way_and_open_ones_stay)
{
    limits.data_bytes = 40000;
    publish();
    cr_assert(send_to("open", false));
    for (int number = 0; number < 100; number++) {
        struct a2a_task *task = send_to(arena_format(&test_arena, "t%d", number), false);
        cr_assert(task, "%s", refusal.text);
        cr_assert(question_answer(live, task->question_id, SLICE("bob"), filler(1000), &refusal));
        a2a_tasks_tend(live);
    }
    restart();
    cr_assert_null(a2a_task_find(live, SLICE("t0")));
    cr_assert_eq(phase_of("t99"), A2A_COMPLETED);
    cr_assert_eq(phase_of("open"), A2A_SUBMITTED);
}

Test(a2a, a_refused_task_leaves_nothing_behind)
{
    limits.mailbox_messages = 1;
    publish();
    cr_assert(send_to("first", false));
    ASSERT_REFUSED(send_to("second", false), STATUS_MAILBOX_FULL);
    limits.agents = 3;
    ASSERT_REFUSED(send_to("second", false), STATUS_LIMIT_REACHED);
    ASSERT_HOLDS(refusal.text, "tasks are open");
    cr_assert(!member_find(live, SLICE("second")) && !a2a_task_find(live, SLICE("second")));
    restart();
}

Test(a2a, a_remote_answer_waits_for_room_in_the_senders_mailbox)
{
    limits.mailbox_messages = 1;
    struct a2a_remote wanted = { { SLICE("far") }, SLICE("{}"), SLICE("sealed"), 60000 };
    struct a2a_news news = { A2A_COMPLETED, SLICE("task"), SLICE("context"), SLICE("1") };
    cr_assert(a2a_remote_set(live, &wanted, &refusal));
    uint64_t id = post("ann", "far", 0), obstacle = post("bob", "ann", 0);
    struct a2a_remote *remote = a2a_remote_find(live, SLICE("far"));
    a2a_remote_assign(live, remote);
    ASSERT_REFUSED(a2a_thread_advance(live, remote, a2a_thread_get(remote, SLICE("ann")), &news, &refusal),
                   STATUS_MAILBOX_FULL);
    restart();
    cr_assert_eq(mail_receipt(live, id), RECEIPT_SEEN);
    acknowledge("ann", obstacle);
    remote = a2a_remote_find(live, SLICE("far"));
    cr_assert(a2a_thread_advance(live, remote, a2a_thread_get(remote, SLICE("ann")), &news, &refusal));
    cr_assert_eq(mail_receipt(live, id), RECEIPT_DONE);
    ASSERT_TEXT(take("ann", NULL)->message->payload, "1");
    restart();
}
