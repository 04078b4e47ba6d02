/* The rules of a .gitignore. The first line is a path to try them on. */
#include "workspace/exchange/ignore.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice text = slice_head(input_of(data, size), 200);
    const char *path = arena_text(&arena, slice_split(&text, '\n'));
    const struct ignore_rule *rules = ignore_parse(text, "", NULL, &arena);
    ignore_matches(rules, path, size % 2);
    /* Whatever came before, the last rule decides. */
    assert(ignore_matches(ignore_parse(SLICE("*"), "", rules, &arena), path, false));
    assert(!ignore_matches(ignore_parse(SLICE("!**"), "", rules, &arena), path, true));
    return 0;
}
