#include "session/queue.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(queue);

enum {
    LEASE_MS = 1000,
};

#define JOBS SLICE("jobs")

/* `after` has a byte for each id, which is how small varints look. */
static uint64_t push(const char *after, uint64_t attempts_max)
{
    struct new_task task = { JOBS, NO_SLICE, SLICE("{}"), slice_of(after), attempts_max };
    return queue_push(live, &task, &refusal)->id;
}

static struct lease claim(const char *worker)
{
    const struct task *task = queue_claim(live, queue_find(live, JOBS), slice_of(worker), LEASE_MS);
    return task ? (struct lease){ task->id, task->attempt, slice_of(worker) } : (struct lease){ 0 };
}

static bool finish(struct lease lease, const char *result)
{
    return queue_finish(live, &lease, slice_of(result), &refusal);
}

static bool give_up(struct lease lease)
{
    return queue_fail(live, &lease, SLICE("\"it broke\""), &refusal);
}

static void assert_states(const char *expected)
{
    BUFFER_AUTO struct buffer states = { 0 };
    TABLE_EACH (struct task, task, &live->tasks)
        buffer_format(&states, "%s%s", states.size ? " " : "", task_state_name(task->state));
    cr_assert_str_eq(buffer_text(&states), expected);
}

Test(queue, a_retried_task_goes_behind_the_others_even_after_a_restart)
{
    uint64_t first = push(NULL, 2), second = push(NULL, 2);
    give_up(claim("ann"));
    restart();
    cr_assert_eq(claim("ann").task_id, second);
    cr_assert_eq(claim("bob").task_id, first);
    cr_assert_eq(claim("bob").task_id, 0);
}

Test(queue, a_key_adds_one_task)
{
    struct new_task task = { JOBS, SLICE("key"), SLICE("1"), NO_SLICE, 1 };
    queue_push(live, &task, &refusal);
    restart();
    cr_assert_eq(queue_push(live, &task, &refusal)->id, 1);
    assert_states("ready");
}

Test(queue, a_renewal_postpones_expiry_and_is_no_event)
{
    push(NULL, 1);
    struct lease lease = claim("ann");
    uint64_t cursor = live->events.last_seq;
    pass_time(LEASE_MS - 1);
    cr_assert(queue_renew(live, &lease, 0, &refusal));
    pass_time(LEASE_MS - 1);
    cr_assert_str_empty(events_after(cursor));
    pass_time(1);
    assert_states("failed");
}

Test(queue, a_worker_that_overslept_is_fenced_off_even_from_its_own_next_attempt)
{
    push(NULL, 2);
    struct lease stale = claim("ann");
    pass_time(LEASE_MS);
    struct lease current = claim("ann");
    ASSERT_REFUSED(finish(stale, "1"), STATUS_LEASE_LOST);
    ASSERT_REFUSED(give_up(stale), STATUS_LEASE_LOST);
    ASSERT_REFUSED(queue_renew(live, &stale, 0, &refusal), STATUS_LEASE_LOST);
    ASSERT_REFUSED(finish((struct lease){ current.task_id, current.attempt, SLICE("bob") }, "1"), STATUS_LEASE_LOST);
    cr_assert(finish(current, "2") && finish(current, "3"));
    ASSERT_TEXT(task_find(live, 1)->outcome, "2");
}

Test(queue, a_lease_starts_over_after_a_restart)
{
    push(NULL, 2);
    claim("ann");
    live->now_ms += 5 * (uint64_t)LEASE_MS;
    restart();
    pass_time(LEASE_MS - 1);
    assert_states("leased");
    pass_time(1);
    assert_states("ready");
}

Test(queue, an_ended_worker_gives_its_task_back_at_once)
{
    launch("cy", 1);
    cr_assert(push(NULL, 2) && push(NULL, 2) && claim("cy").task_id && claim("ann").task_id);
    exit_with("cy", 1);
    assert_states("ready leased");
}

Test(queue, a_task_waits_for_everything_it_comes_after)
{
    cr_assert(push(NULL, 1) && push(NULL, 1) && push("\1\2\2", 1));
    finish(claim("ann"), "1");
    restart();
    assert_states("done ready waiting");
    finish(claim("ann"), "1");
    assert_states("done done ready");
}

Test(queue, a_failure_skips_what_follows_and_a_retry_revives_it)
{
    cr_assert(push(NULL, 1) && push("\1", 1) && push("\1\2", 1));
    give_up(claim("ann"));
    push("\3", 1);
    restart();
    assert_states("failed skipped skipped skipped");
    cr_assert_eq(queue_retry(live, queue_find(live, JOBS), 0, 1), 1);
    assert_states("ready waiting waiting waiting");
    cr_assert_eq(claim("ann").attempt, 2);
}

Test(queue, a_task_stays_skipped_while_any_dependency_has_failed)
{
    cr_assert(push(NULL, 1) && push(NULL, 1) && push("\1\2", 1));
    cr_assert(give_up(claim("ann")) && give_up(claim("ann")));
    queue_retry(live, queue_find(live, JOBS), 2, 1);
    finish(claim("ann"), "1");
    assert_states("failed done skipped");
}

Test(queue, deleting_a_queue_frees_its_room_and_voids_its_leases)
{
    push(NULL, 1);
    struct lease lease = claim("ann");
    queue_delete(live, JOBS);
    cr_assert_eq(live->data_bytes, 0);
    restart();
    cr_assert(push(NULL, 1) && claim("ann").task_id);
    ASSERT_REFUSED(finish(lease, "1"), STATUS_LEASE_LOST);
}
