#include "session/topic.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(topic);

static uint64_t publish(const char *topic, const char *key)
{
    struct letter letter = letter_of("ann", topic);
    letter.key = slice_of(key);
    return topic_publish(live, &letter, &refusal);
}

Test(topic, a_star_is_one_word_and_an_arrow_one_or_more)
{
    static const struct {
        const char *pattern, *topic;
        bool matches;
    } cases[] = { { "a.b", "a.b", true }, { "a.b", "a.bc", false },  { "a", "a.b", false },  { "a.*", "a.b", true },
                  { "a.*", "a", false },  { "a.*", "a.b.c", false }, { "*.b", "a.b", true }, { "a.>", "a.b.c", true },
                  { "a.>", "a", false },  { ">", "a", true } };
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        cr_assert_eq(topic_matches(slice_of(cases[index].pattern), slice_of(cases[index].topic)), cases[index].matches,
                     "case %zu", index);
}

Test(topic, malformed_patterns_and_wildcards_in_topics_are_refused)
{
    static const char *const patterns[] = { "", ".", "a.", "a..b", ">.a", "a*", "a b" };
    for (size_t index = 0; index < COUNT_OF(patterns); index++)
        ASSERT_REFUSED(topic_check_pattern(slice_of(patterns[index]), &refusal), STATUS_INVALID_PARAMS);
    cr_assert(topic_check_pattern(SLICE("*.a.>"), &refusal));
    ASSERT_REFUSED(publish("a.*", NULL), STATUS_INVALID_PARAMS);
}

Test(topic, a_cursor_resumes_after_a_restart_and_a_key_publishes_once)
{
    cr_assert(publish("first", "key") && publish("second", NULL));
    restart();
    cr_assert_eq(publish("first", "key"), 1);
    struct history_reader reader = history_read(&live->topics, 1);
    struct record publication;
    cr_assert(history_next(&reader, &publication));
    ASSERT_TEXT(publication.target, "second");
    cr_assert_not(history_next(&reader, &publication));
}
