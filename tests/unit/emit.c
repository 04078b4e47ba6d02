#include "common/emit.h"

#include "tests/unit/fixture.h"

static struct buffer out;

static void tear_down(void)
{
    buffer_fini(&out);
}

TestSuite(emit, .fini = tear_down);

Test(emit, commas_come_between_members_and_nowhere_else)
{
    emit_open(&out, NULL, '{');
    emit_number_if(&out, "zero", 0);
    emit_string_if(&out, "empty", SLICE(""));
    emit_open(&out, "list", '[');
    emit_number(&out, NULL, UINT64_MAX);
    emit_text(&out, NULL, NULL);
    emit_text(&out, NULL, "[");
    emit_raw(&out, NULL, NO_SLICE);
    emit_close(&out, ']');
    emit_foreign_key(&out, SLICE("\""));
    emit_boolean(&out, NULL, false);
    emit_close(&out, '}');
    cr_assert_str_eq(buffer_text(&out), "{\"list\":[18446744073709551615,null,\"[\",null],\"\\\"\":false}");
}

Test(emit, any_bytes_become_a_valid_string)
{
    emit_quoted(&out, SLICE("\0\x1f\n\"\\\xc3\xa9\xff\xed\xa0\x80\xe2"));
    cr_assert_str_eq(buffer_text(&out), "\"\\u0000\\u001f\\n\\\"\\\\\xc3\xa9\\ufffd\\ud800\\ufffd\"");
}

Test(emit, times_know_leap_days)
{
    emit_time(&out, NULL, 1709251199999);
    emit_time(&out, NULL, 1709251200007);
    cr_assert_str_eq(buffer_text(&out), "\"2024-02-29T23:59:59.999Z\",\"2024-03-01T00:00:00.007Z\"");
}

Test(emit, typed_text_is_json_if_it_can_be)
{
    cr_assert(emit_json_or_string(&out, "a", SLICE(" [1] "), &refusal));
    cr_assert(emit_json_or_string(&out, "b", SLICE("007"), &refusal));
    ASSERT_REFUSED(emit_json_or_string(&out, "c", SLICE("\xff"), &refusal), STATUS_INVALID_PARAMS);
    cr_assert_str_eq(buffer_text(&out), "\"a\":[1],\"b\":\"007\"");
}

Test(emit, indenting_keeps_the_spelling_of_values)
{
    emit_indented(&out, SLICE("{\"a\":[1.50,{ }],\"b\":\"\\u0041\"}"));
    cr_assert_str_eq(buffer_text(&out), "{\n  \"a\": [\n    1.50,\n    {}\n  ],\n  \"b\": \"\\u0041\"\n}");
}
