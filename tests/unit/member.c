#include "tests/unit/fixture.h"

SESSION_SUITE(member);

static void end_for(const char *name, const char *reason)
{
    member_ended(live, agent(name), agent(name)->attempt, (struct ending){ .reason = slice_of(reason) }, NO_SLICE);
}

static void assert_result(const char *name, const char *status, const char *reason)
{
    cr_assert(agent(name)->completion.is_final);
    ASSERT_TEXT(agent(name)->completion.status, status);
    ASSERT_TEXT(agent(name)->completion.reason, reason);
}

Test(member, a_name_must_be_free_and_printable)
{
    ASSERT_REFUSED(launch("ann", 1), STATUS_NAME_IN_USE);
    ASSERT_REFUSED(enrol(ORCHESTRATOR), STATUS_NAME_IN_USE);
    ASSERT_REFUSED(enrol(""), STATUS_INVALID_PARAMS);
    ASSERT_REFUSED(enrol("two\nlines"), STATUS_INVALID_PARAMS);
    ASSERT_REFUSED(enrol(filler(NAME_SIZE_MAX + 1).data), STATUS_INVALID_PARAMS);
    cr_assert(enrol(filler(NAME_SIZE_MAX).data));
}

Test(member, the_orchestrator_takes_no_seat)
{
    limits.agents = 3;
    cr_assert(enrol("cy"));
    ASSERT_REFUSED(enrol("dee"), STATUS_LIMIT_REACHED);
}

Test(member, a_reused_name_gets_a_new_serial_even_after_a_restart)
{
    uint64_t serial = agent("bob")->serial;
    member_unregister(live, agent("bob"));
    restart();
    cr_assert_gt(enrol("bob")->serial, serial);
}

Test(member, the_exit_code_decides_for_an_agent_that_reported_nothing)
{
    cr_assert(launch("good", 1) && launch("bad", 1));
    exit_with("good", 0);
    exit_with("bad", 7);
    restart();
    assert_result("good", "success", "exited");
    assert_result("bad", "failure", "exited");
    cr_assert_eq(agent("bad")->ending.exit_code, 7);
    ASSERT_TEXT(agent("bad")->completion.summary, "last words");
    cr_assert_eq(live->live_sandboxes, 0);
}

Test(member, the_first_completion_stands)
{
    member_complete(live, launch("cy", 3), SLICE("success"), SLICE("first"));
    member_complete(live, agent("cy"), SLICE("failure"), SLICE("second"));
    exit_with("cy", 1);
    assert_result("cy", "success", "reported");
    ASSERT_TEXT(agent("cy")->completion.summary, "first");
}

Test(member, a_failure_restarts_until_the_attempts_run_out)
{
    member_complete(live, launch("cy", 2), SLICE("failure"), NO_SLICE);
    cr_assert_not(agent("cy")->completion.is_final);
    post("ann", "cy", 0);
    exit_with("cy", 1);
    restart();
    cr_assert(agent("cy")->phase == PHASE_STARTING && agent("cy")->attempt == 2 && take("cy", NULL));
    exit_with("cy", 1);
    assert_result("cy", "failure", "exited");
}

Test(member, news_of_an_earlier_attempt_is_ignored)
{
    launch("cy", 2);
    exit_with("cy", 1);
    member_started(live, agent("cy"), 1);
    member_ended(live, agent("cy"), 1, (struct ending){ .reason = SLICE("lost") }, NO_SLICE);
    cr_assert_eq(agent("cy")->phase, PHASE_STARTING);
}

Test(member, an_agent_that_was_killed_on_request_or_timed_out_is_not_restarted)
{
    member_ask_stop(live, launch("cy", 5), SLICE("killed"));
    launch("dee", 5);
    restart();
    end_for("cy", "killed");
    end_for("dee", "timed_out");
    assert_result("cy", "failure", "killed");
    assert_result("dee", "failure", "timed_out");
}

Test(member, only_a_failed_spawn_frees_its_name)
{
    cr_assert(launch("cy", 5) && launch("dee", 1));
    end_for("cy", "spawn_failed");
    exit_with("dee", 1);
    cr_assert_eq(launch("cy", 1)->phase, PHASE_STARTING);
    ASSERT_REFUSED(launch("dee", 1), STATUS_NAME_IN_USE);
}

Test(member, closing_the_session_cancels_what_has_no_result)
{
    member_complete(live, agent("ann"), SLICE("success"), NO_SLICE);
    launch("cy", 5);
    session_close(live, "closed");
    restart();
    assert_result("ann", "success", "reported");
    assert_result("bob", "cancelled", "cancelled");
    ASSERT_TEXT(agent("cy")->stop_reason, "cancelled");
}
