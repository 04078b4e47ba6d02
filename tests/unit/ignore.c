#include "workspace/exchange/ignore.h"

#include <criterion/criterion.h>

Test(ignore, rules_mean_what_they_do_to_git)
{
    static const struct {
        const char *rules, *path;
        bool is_directory, is_ignored;
    } cases[] = {
        { "*.o", "in/a/b.o", false, true },      { "/b.o", "in/a/b.o", false, false },
        { "a/b.o", "in/a/b.o", false, true },    { "a/b.o", "in/x/a/b.o", false, false },
        { "*/b.o", "in/x/a/b.o", false, false }, { "**/a/b.o", "in/a/a/b.o", false, true },
        { "a/**/b", "in/a/b", false, true },     { "a/**/b", "in/a/b/c/b", false, true },
        { "a/**", "in/a", true, false },         { "a/**", "in/a/b/c", false, true },
        { "out/", "in/x/out", false, false },    { "out/", "in/x/out", true, true },
        { "*\n!keep", "in/keep", false, false }, { "!keep\n*", "in/keep", false, true },
        { "#a", "in/#a", false, false },         { "\\#a", "in/#a", false, true },
        { "a\\ ", "in/a ", false, true },        { "\xef\xbb\xbf[a-c]?  \r\n\r\n", "in/bx", false, true },
        { "!\n/\n!/", "in/a", true, false },
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        ARENA_AUTO struct arena arena = { 0 };
        const struct ignore_rule *rules = ignore_parse(slice_of(cases[index].rules), "in", NULL, &arena);
        cr_expect_eq(ignore_matches(rules, cases[index].path, cases[index].is_directory), cases[index].is_ignored,
                     "'%s' on %s", cases[index].rules, cases[index].path);
    }
}
