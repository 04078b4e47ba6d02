#include <criterion/criterion.h>

#include "session/harness/memory/phrase.h"

Test(memory, only_an_order_on_the_last_line_is_remembered)
{
    static const char *const cases[][2] = {
        { "Remember that tabs are wrong", "tabs are wrong" },
        { "Thanks.\r\nOK, SAVE THIS FACT： a  b \r\n\r\n", "a b" },
        { "@bot store memory: x", "x" },
        { "I want you to remember my name is Jo", "my name is Jo" },
        { "请记住：周二部署", "周二部署" },
        { "Do you remember X?", "" },
        { "do you remember my name", "" },
        { "I can't remember the port", "" },
        { "Remember that?", "" },
        { "remember that", "" },
        { "Remember this\nand answer", "" },
        { "Remembering is hard", "" },
        { "你记住了吗", "" },
        { "我没记住密码", "" },
        { "", "" },
    };
    ARENA_AUTO struct arena arena = { 0 };
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        cr_expect(slice_is(phrase_to_remember(slice_of(cases[index][0]), &arena), cases[index][1]), "%s",
                  cases[index][0]);
}

Test(memory, words_are_found_in_any_script_and_case)
{
    ARENA_AUTO struct arena arena = { 0 };
    cr_assert_str_eq(phrase_words(SLICE("ÉTÉ, Привет-v2周二部署x 鱼"), &arena), " été привет v2 周二 二部 部署 x 鱼 ");
}
