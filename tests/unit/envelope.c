#include "broker/envelope.h"

#include "tests/unit/fixture.h"

TestSuite(envelope, .fini = fixture_fini);

static struct envelope envelope;

static bool scan(const char *text)
{
    struct scanner scanner = scan_begin(slice_of(text), 256);
    return envelope_scan(&scanner, &envelope) && scan_finish(&scanner);
}

Test(envelope, keys_may_be_escaped_and_in_any_order)
{
    cr_assert(scan("{\"p\\u0061rams\":{\"t\\u006f\": [ 1 ]},\"x\":{\"id\":9},\"\\u0069d\":1.50,\"method\":\"m\"}"));
    cr_assert(envelope_check(&envelope, &refusal));
    ASSERT_TEXT(envelope.id.text, "1.50");
    ASSERT_TEXT(envelope_parameter(&envelope, SLICE("to")).text, "[ 1 ]");
}

Test(envelope, a_repeated_key_replaces_the_earlier_one_whole)
{
    cr_assert(scan("{\"id\":1,\"params\":{\"a\":1},\"params\":{\"b\":2,\"b\":3},\"id\":4}"));
    ASSERT_TEXT(envelope.id.text, "4");
    cr_assert_eq(envelope_parameter(&envelope, SLICE("a")).kind, KIND_ABSENT);
    ASSERT_TEXT(envelope_parameter(&envelope, SLICE("b")).text, "3");
}

Test(envelope, a_fault_deep_in_the_payload_is_found)
{
    cr_assert_not(scan("{\"method\":\"m\",\"params\":{\"payload\":[{\"a\":01}]}}"));
    cr_assert_not(scan("{\"method\":\"m\",\"ignored\":\"\xff\"}"));
}

Test(envelope, json_that_is_no_request_is_refused_with_an_id_to_reply_to)
{
    static const char *const cases[][2] = { { "7", "null" },
                                            { "{\"id\":1}", "1" },
                                            { "{\"id\":[],\"method\":\"m\"}", "null" },
                                            { "{\"id\":\"a\",\"method\":\"m\",\"jsonrpc\":2.0}", "\"a\"" },
                                            { "{\"method\":\"m\",\"params\":1}", "null" } };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        cr_assert(scan(cases[index][0]));
        ASSERT_REFUSED(envelope_check(&envelope, &refusal), STATUS_INVALID_REQUEST);
        ASSERT_TEXT(envelope.id.text, cases[index][1]);
    }
}

Test(envelope, parameters_past_the_limit_are_counted_but_not_kept)
{
    BUFFER_AUTO struct buffer text = { 0 };
    for (int number = 0; number <= PARAMETERS_MAX; number++)
        buffer_format(&text, "%s\"%d\":0", number ? "," : "{\"params\":{", number);
    buffer_append_text(&text, "}}");
    cr_assert(scan(buffer_text(&text)));
    cr_assert_eq(envelope.parameter_count, PARAMETERS_MAX + 1);
    cr_assert_eq(envelope_parameter(&envelope, slice_of(arena_format(&test_arena, "%d", PARAMETERS_MAX))).kind,
                 KIND_ABSENT);
}
