#include "common/scan.h"

#include "tests/unit/fixture.h"

TestSuite(scan, .fini = fixture_fini);

static struct json parse(const char *text)
{
    struct json value;
    cr_assert_eq(scan_document(slice_of(text), &value), SCAN_FINE, "%s", text);
    return value;
}

static void assert_all_give(const char *const *texts, size_t count, enum scan_failure expected)
{
    struct json value;
    for (size_t index = 0; index < count; index++) {
        cr_assert_eq(scan_document(slice_of(texts[index]), &value), expected, "%s", texts[index]);
        cr_assert_eq(value.kind == KIND_ABSENT, expected != SCAN_FINE);
    }
}

static enum scan_failure scan_nested(size_t depth)
{
    char *text = arena_zeroed(&test_arena, 2 * depth + 1);
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    return scan_document(slice_of(text), &(struct json){ 0 });
}

Test(scan, the_whole_grammar_is_accepted)
{
    static const char *const texts[] = { "null",
                                         "true",
                                         "false",
                                         "0",
                                         "-0",
                                         "-1.25",
                                         "1e9",
                                         "1E+9",
                                         "0.0e-0",
                                         "\"\"",
                                         "[]",
                                         "{}",
                                         "[[],{}]",
                                         "\"\x7f\"",
                                         "{\"\":{\"\":[]}}",
                                         " \t\r\n[ 1 , { \"a\" : 2 } ]\n",
                                         "\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\\uABcd\"",
                                         "\"\xc2\x80\xed\x9f\xbf\xee\x80\x80\xf4\x8f\xbf\xbf\"" };
    assert_all_give(texts, COUNT_OF(texts), SCAN_FINE);
}

Test(scan, anything_outside_the_grammar_is_refused)
{
    static const char *const texts[] = { "",
                                         " ",
                                         "nul",
                                         "True",
                                         "nulll",
                                         "01",
                                         "+1",
                                         "-",
                                         "1.",
                                         ".5",
                                         "1e",
                                         "1e+-1",
                                         "0x1",
                                         "NaN",
                                         "1 2",
                                         "[1,]",
                                         "[,1]",
                                         "[1 2]",
                                         "[1}",
                                         "[[]1]",
                                         "[]]",
                                         "{\"a\"}",
                                         "{\"a\":}",
                                         "{\"a\":1,}",
                                         "{a:1}",
                                         "{1:1}",
                                         "{\"a\":1]",
                                         "'a'",
                                         "\"\\x\"",
                                         "\"\\u12\"",
                                         "\"\\u12g4\"",
                                         "\"\t\"",
                                         "\f1",
                                         "\xef\xbb\xbf{}" };
    assert_all_give(texts, COUNT_OF(texts), SCAN_SYNTAX);
    cr_assert_eq(scan_document(SLICE("1\0"), &(struct json){ 0 }), SCAN_SYNTAX);
    cr_assert_eq(scan_document(SLICE("\"\\\0\""), &(struct json){ 0 }), SCAN_SYNTAX);
}

Test(scan, overlong_surrogate_and_broken_utf8_is_refused_as_such)
{
    static const char *const texts[] = { "\"\x80\"",         "\"\xc0\xaf\"",
                                         "\"\xe0\x9f\xbf\"", "\"\xf0\x8f\xbf\xbf\"",
                                         "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"",
                                         "\"\xff\"",         "\"\xe2\x82\"",
                                         "{\"\xc3\":1}" };
    assert_all_give(texts, COUNT_OF(texts), SCAN_ENCODING);
}

Test(scan, no_prefix_of_an_object_passes_for_one)
{
    struct slice text = SLICE("{\"a\":[1.5e3,true,null,\"\\u00e9\xc3\xa9 and more than sixteen plain bytes\"]}");
    for (size_t size = 1; size < text.size; size++) {
        /* A block of the exact size lets the address sanitizer see a read past the end. */
        char *prefix = memcpy(memory_resize(NULL, size), text.data, size);
        cr_assert_neq(scan_document((struct slice){ prefix, size }, &(struct json){ 0 }), SCAN_FINE);
        free(prefix);
    }
}

Test(scan, nesting_stops_at_the_limit_and_siblings_do_not_count)
{
    cr_assert_eq(scan_nested(SCAN_DEPTH_MAX), SCAN_FINE);
    cr_assert_eq(scan_nested(SCAN_DEPTH_MAX + 1), SCAN_TOO_DEEP);
    cr_assert_eq(scan_nested(1000000), SCAN_TOO_DEEP);
    struct scanner scanner = scan_begin(SLICE("[[],{},[]]"), 2);
    cr_assert(scan_value(&scanner, &(struct json){ 0 }));
}

Test(scan, a_value_is_its_own_text)
{
    struct json object = parse("{\"a\": [ 123456789012345678901234567890, 1.0e999 ,\"\\ud800\" ] }");
    ASSERT_TEXT(scan_get(object, "a").text, "[ 123456789012345678901234567890, 1.0e999 ,\"\\ud800\" ]");
    cr_assert_eq(scan_count(scan_get(object, "a")), 3);
}

Test(scan, escapes_decode_and_only_whole_surrogate_pairs_join)
{
    cr_assert_str_eq(scan_text(parse("\"\\n\\/\\\\\\u00E9\\ud83d\\ude00\""), &test_arena),
                     "\n/\\\xc3\xa9\xf0\x9f\x98\x80");
    cr_assert_str_eq(scan_text(parse("\"\\ud83d\\u0041\\ude00\""), &test_arena), "\xed\xa0\xbd\x41\xed\xb8\x80");
    cr_assert(slice_equals(scan_string(parse("\"a\\u0000b\""), &test_arena), SLICE("a\0b")));
}

Test(scan, the_last_of_repeated_keys_counts_however_it_is_spelt)
{
    cr_assert_eq(scan_number(scan_get(parse("{\"id\":1,\"\\u0069d\":2,\"\\u0069\":3,\"\\u0069dd\":4}"), "id")), 2);
    cr_assert_eq(scan_get(parse("[\"id\"]"), "id").kind, KIND_ABSENT);
}

Test(scan, numbers_are_read_exactly_up_to_two_to_the_63rd)
{
    cr_assert_eq(scan_number(parse("9223372036854775808")), UINT64_C(1) << 63);
    cr_assert_eq(scan_number(parse("9007199254740993")), 9007199254740993);
    cr_assert_eq(scan_number(parse("1.5e3")), 1500);
    cr_assert_eq(scan_number(parse("1999e-3")), 1);
    cr_assert_eq(scan_number(parse("0.007E3")), 7);
    static const char *const others[] = { "9223372036854775809", "18446744073709551617", "1e99999999999999999999", "-1",
                                          "\"1\"" };
    for (size_t index = 0; index < COUNT_OF(others); index++)
        cr_assert_not(scan_unsigned(parse(others[index]), &(uint64_t){ 0 }), "%s", others[index]);
}

static size_t count_disagreements(char *start, size_t size)
{
    static const unsigned char edges[] = { 0, 0x1f, ' ', '!', '"', '#', '[', '\\', ']', 0x7f, 0x80, 0xff };
    size_t count = scan_skip_plain(start, start + size) != start + size;
    for (char *at = start; at < start + size; *at++ = 'x')
        for (size_t edge = 0; edge < COUNT_OF(edges); edge++) {
            *at = (char)edges[edge];
            count += scan_skip_plain(start, start + size) != scan_skip_plain_scalar(start, start + size);
        }
    return count;
}

Test(scan, the_vector_search_agrees_with_the_scalar_one_at_every_alignment_and_length)
{
    _Alignas(16) char text[192];
    memset(text, 'x', sizeof text);
    for (size_t offset = 0; offset < 16; offset++)
        for (size_t size = 0; size <= 170; size++)
            if (count_disagreements(text + offset, size))
                cr_assert_fail("offset %zu, size %zu", offset, size);
}
