#include "session/turn.h"
#include "providers/credentials.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(turn);

static void drive(const char *name, struct tally tally)
{
    tally.flags |= TURN_DRIVEN;
    member_spawn(live,
                 &(struct spawn){ slice_of(name), SLICE("id"), SLICE("local"), .attempts_max = 1, .tally = tally });
    member_started(live, agent(name), 1);
}

struct offered {
    size_t count;
    uint64_t pause_ms;
    bool has_started;
};

static struct offered next(const char *name, bool is_working, struct slice held)
{
    struct turn_offer offer = { 0 };
    turn_next(live, agent(name), &(struct turn_request){ NULL, is_working, held }, &offer);
    struct offered offered = { BUFFER_COUNT(&offer.ids, uint64_t), offer.pause_ms, offer.has_started };
    buffer_fini(&offer.ids);
    buffer_fini(&offer.text);
    return offered;
}

Test(turn, messages_that_arrive_together_share_one)
{
    drive("model", (struct tally){ 0 });
    post("ann", "model", 0);
    pass_time(100);
    cr_assert_eq(next("model", false, NO_SLICE).pause_ms, 50);
    post("bob", "model", 0);
    pass_time(next("model", false, NO_SLICE).pause_ms);
    cr_assert_eq(next("model", false, NO_SLICE).count, 2);
    cr_assert_eq(agent("model")->turns.tally.turns, 1);
}

Test(turn, a_stream_of_messages_cannot_put_it_off_past_600_ms)
{
    drive("model", (struct tally){ 0 });
    for (int count = 0; count < 6; count++, pass_time(100)) {
        post("ann", "model", 0);
        cr_assert_eq(next("model", false, NO_SLICE).count, 0);
    }
    cr_assert_eq(next("model", false, NO_SLICE).count, 6);
}

Test(turn, a_backlog_is_offered_a_hundred_at_a_time)
{
    drive("model", (struct tally){ 0 });
    for (int count = 0; count < 150; count++)
        post("ann", "model", 0);
    pass_time(1000);
    cr_assert_eq(next("model", false, NO_SLICE).count, 100);
}

Test(turn, a_restart_repeats_only_what_the_driver_does_not_have)
{
    drive("model", (struct tally){ TURN_STEERS });
    uint64_t id = post("ann", "model", FLAG_STEER);
    cr_assert(next("model", false, NO_SLICE).has_started);
    restart();
    cr_assert_eq(next("model", true, id_list(id)).count, 0);
    restart();
    struct offered again = next("model", false, NO_SLICE);
    cr_assert(again.count == 1 && !again.has_started);
}

Test(turn, one_that_the_program_starts_itself_counts_against_the_limit)
{
    drive("model", (struct tally){ .turns_max = 1 });
    cr_assert(next("model", true, NO_SLICE).has_started);
    cr_assert(turn_end(live, agent("model"), NO_SLICE, SLICE("done")));
    cr_assert_not(turn_end(live, agent("model"), NO_SLICE, SLICE("done")));
    cr_assert_not(next("model", true, NO_SLICE).has_started);
    restart();
    ASSERT_TEXT(agent("model")->completion.reason, "max_turns");
    ASSERT_TEXT(agent("model")->turns.last_words, "done");
}

Test(turn, the_sessions_totals_outlast_an_agent_and_never_wrap)
{
    drive("model", (struct tally){ 0 });
    for (int count = 0; count < 3; count++)
        turn_spend(live, agent("model"), &(struct tally){ .input_tokens = INT64_MAX, .cost = 5 });
    struct tally before = agent("model")->turns.tally;
    restart();
    cr_assert_arr_eq(&agent("model")->turns.tally, &before, sizeof before);
    exit_with("model", 0);
    member_unregister(live, agent("model"));
    restart();
    cr_assert_eq(live->orchestrator->turns.tally.cost, 15);
    cr_assert_eq(live->orchestrator->turns.tally.input_tokens, INT64_MAX);
}

Test(turn, a_team_is_idle_only_once_its_other_kinds_of_agent_are_done)
{
    drive("model", (struct tally){ 0 });
    next("model", false, NO_SLICE);
    member_complete(live, agent("ann"), SLICE("success"), NO_SLICE);
    cr_assert_not(team_is_idle(live, NULL));
    member_complete(live, agent("bob"), SLICE("success"), NO_SLICE);
    cr_assert(team_is_idle(live, NULL));
    post(ORCHESTRATOR, "model", 0);
    cr_assert_not(team_is_idle(live, NULL));
}

Test(turn, settings_lose_their_credentials_and_nothing_else)
{
    static const char *const cases[][2] = {
        { "{\"env\": {\"A_TOKEN\":\n \"x\\\"y\", \"model\": \"key\"}}",
          "{\"env\": {\"A_TOKEN\":\n \"\", \"model\": \"key\"}}" },
        { "# it's mine\nh = { Authorization = 'Bearer x' }", "# it's mine\nh = { Authorization = \"\" }" },
        { "env_key = \"NAME\"\nmax_tokens = \"9\"", "env_key = \"NAME\"\nmax_tokens = \"9\"" },
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        BUFFER_AUTO struct buffer out = { 0 };
        credentials_blank(slice_of(cases[index][0]), &out);
        cr_assert_str_eq(buffer_text(&out), cases[index][1]);
    }
}
