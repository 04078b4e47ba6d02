#include "common/chunked.h"

#include <criterion/criterion.h>

static unsigned state_after(const char *input)
{
    struct chunked decoder = { 0 };
    BUFFER_AUTO struct buffer body = { 0 };
    chunked_feed(&decoder, slice_of(input), &body);
    return decoder.state;
}

Test(chunked, a_body_decodes_the_same_wherever_it_is_cut)
{
    struct slice input = SLICE("3;name=value\r\na\r\n\r\n0A\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n1\r\nignored");
    for (size_t cut = 0; cut <= input.size; cut++) {
        struct chunked decoder = { 0 };
        BUFFER_AUTO struct buffer body = { 0 };
        chunked_feed(&decoder, slice_head(input, cut), &body);
        chunked_feed(&decoder, slice_after(input, cut), &body);
        cr_assert_eq(decoder.state, CHUNKED_DONE);
        cr_assert_str_eq(buffer_text(&body), "a\r\n0123456789");
    }
}

Test(chunked, a_body_ends_only_with_its_empty_line)
{
    cr_assert_eq(state_after("1\r\nx\r\n0\r\n"), CHUNKED_TRAILER);
}

Test(chunked, a_bad_size_or_excess_data_is_invalid)
{
    static const char *const inputs[] = { "\r\n",       "g\r\n", "-1\r\n", ";x\r\n", "0x1\r\n", "10000000000000001\r\n",
                                          "1\r\nxy\r\n" };
    for (size_t index = 0; index < COUNT_OF(inputs); index++)
        cr_assert_eq(state_after(inputs[index]), CHUNKED_INVALID, "%s", inputs[index]);
}
