#include "session/context.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(context);

#define WRITE(who, ...)                                                                                                \
    &(struct context_write)                                                                                            \
    {                                                                                                                  \
        .writer = SLICE(who), .key = SLICE("key"), .value = SLICE("1"), __VA_ARGS__                                    \
    }
#define IF_VERSION(version) .if_version = { .given = true, .value = (version) }

static uint64_t version(void)
{
    const struct context_entry *entry = context_find(live, SLICE("key"));
    return entry ? entry->version : 0;
}

Test(context, a_conditional_write_needs_the_current_version)
{
    cr_assert(context_set(live, WRITE("ann", IF_VERSION(0)), &refusal));
    ASSERT_REFUSED(context_set(live, WRITE("bob", IF_VERSION(0)), &refusal), STATUS_VERSION_CONFLICT);
    ASSERT_HOLDS(refusal.text, "last written by ann");
    ASSERT_REFUSED(context_delete(live, WRITE("bob", IF_VERSION(2)), &refusal), STATUS_VERSION_CONFLICT);
    cr_assert(context_set(live, WRITE("bob", IF_VERSION(1)), &refusal));
    cr_assert_eq(version(), 2);
}

Test(context, a_deleted_key_never_repeats_a_version)
{
    context_set(live, WRITE("ann"), &refusal);
    context_delete(live, WRITE("ann"), &refusal);
    restart();
    context_set(live, WRITE("ann"), &refusal);
    cr_assert_eq(version(), 2);
}

Test(context, a_key_expires_on_time_across_a_restart)
{
    context_set(live, WRITE("ann", .lifetime_ms = 500), &refusal);
    pass_time(499);
    restart();
    cr_assert_eq(version(), 1);
    pass_time(1);
    cr_assert_eq(version(), 0);
}

Test(context, a_write_without_a_lifetime_cancels_the_expiry)
{
    context_set(live, WRITE("ann", .lifetime_ms = 500), &refusal);
    context_set(live, WRITE("ann"), &refusal);
    pass_time(500);
    cr_assert_eq(version(), 2);
}

Test(context, a_claim_has_one_winner_whom_only_the_orchestrator_overrules)
{
    cr_assert(context_claim(live, WRITE("ann"), &refusal) && context_claim(live, WRITE("ann"), &refusal));
    restart();
    ASSERT_REFUSED(context_claim(live, WRITE("bob"), &refusal), STATUS_CLAIMED);
    ASSERT_HOLDS(refusal.text, "held by 'ann'");
    ASSERT_REFUSED(context_set(live, WRITE("bob"), &refusal), STATUS_CLAIMED);
    ASSERT_REFUSED(context_delete(live, WRITE("bob"), &refusal), STATUS_CLAIMED);
    cr_assert(context_delete(live, WRITE(ORCHESTRATOR), &refusal));
}

Test(context, a_claim_goes_when_its_holder_ends)
{
    launch("cy", 2);
    context_claim(live, WRITE("cy"), &refusal);
    exit_with("cy", 1);
    cr_assert(context_claim(live, WRITE("ann"), &refusal));
    member_complete(live, agent("ann"), SLICE("success"), NO_SLICE);
    cr_assert_eq(version(), 0);
}

Test(context, a_full_context_takes_overwrites_but_does_not_grow)
{
    limits.data_items = 1;
    limits.data_bytes = strlen("key1");
    cr_assert(context_set(live, WRITE("ann"), &refusal) && context_set(live, WRITE("ann"), &refusal));
    struct context_write write = { SLICE("ann"), SLICE("key"), SLICE("12") };
    ASSERT_REFUSED(context_set(live, &write, &refusal), STATUS_LIMIT_REACHED);
    limits.data_bytes = 100;
    write.key = SLICE("other");
    ASSERT_REFUSED(context_set(live, &write, &refusal), STATUS_LIMIT_REACHED);
}

Test(context, the_empty_key_is_still_a_string_after_a_restart)
{
    context_set(live, &(struct context_write){ SLICE("ann"), SLICE(""), SLICE("1") }, &refusal);
    restart();
    cr_assert_not_null(context_find(live, SLICE(""))->entry.key.data);
}
