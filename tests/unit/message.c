#include "session/message.h"

#include "common/scan.h"
#include "tests/unit/fixture.h"

TestSuite(message, .fini = fixture_fini);

static void check_names_survive(struct slice from, struct slice to, struct slice type)
{
    BUFFER_AUTO struct buffer scratch = { 0 }, text = { 0 };
    struct message *message =
        message_new(&(struct record){ .name = from, .target = to, .label = type, .value = SLICE("[1]") }, &scratch);
    cr_assert(slice_equals(message->from, from) && slice_equals(message->to, to) && slice_equals(message->type, type));
    message_emit(message, 0, &text);
    message_unref(message);
    struct json json;
    cr_assert_eq(scan_document(buffer_slice(&text), &json), SCAN_FINE, "%s", buffer_text(&text));
    cr_assert(scan_string_is(scan_get(json, "from"), from) && scan_string_is(scan_get(json, "type"), type));
    cr_assert(to.size ? scan_string_is(scan_get(json, "to"), to) : scan_get(json, "to").kind == KIND_NULL);
    ASSERT_TEXT(scan_get(json, "payload").text, "[1]");
}

Test(message, names_survive_with_or_without_escapes)
{
    const struct slice names[] = { SLICE(""), SLICE("a"), SLICE("plain-name"), SLICE("\"\\\1\2\3\4"), SLICE("é🐟") };
    for (size_t from = 1; from < COUNT_OF(names); from++)
        for (size_t to = 0; to < COUNT_OF(names); to++)
            for (size_t type = 0; type < COUNT_OF(names); type++)
                check_names_survive(names[from], names[to], names[type]);
}

Test(message, a_byte_that_is_not_plain_is_found_at_every_place_in_a_name_and_nowhere_past_it)
{
    static const char specials[] = { '"', '\\', '\0', 0x1f, (char)0x80, (char)0xff };
    char name[40];
    memset(name, ' ', sizeof name);
    for (size_t size = 0; size < sizeof name; size++)
        for (size_t place = 0; place <= size; name[place++] = ' ')
            for (size_t index = 0; index < sizeof specials; index++) {
                name[place] = specials[index];
                if (scan_is_plain((struct slice){ name, size }) != (place == size))
                    cr_assert_fail("byte %zu at %zu of %zu", index, place, size);
            }
}

Test(message, each_has_the_stamp_of_its_own_millisecond)
{
    static const struct {
        uint64_t time_ms;
        const char *stamp;
    } cases[] = { { 0, "00.000Z" }, { 1, "00.001Z" }, { 1, "00.001Z" }, { 1001, "01.001Z" } };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct message *message = message_new(&(struct record){ .time_ms = cases[index].time_ms }, NULL);
        cr_assert(memmem(message->json.data, message->json.size, cases[index].stamp, 7), "case %zu", index);
        message_unref(message);
    }
}
