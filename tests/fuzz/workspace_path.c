/* A workspace's paths, and their spelling in JSON. */
#include "common/spelling.h"
#include "common/utf8.h"
#include "tests/fuzz/fuzz.h"
#include "workspace/store/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer spelled = { 0 };
    struct slice bytes = input_of(data, size);
    struct error error;
    const char *path;
    emit_spelled(&spelled, NULL, bytes);
    struct json string = require_json(buffer_slice(&spelled));
    assert(utf8_is_valid(string.text) && slice_equals(spelling_read(string, &arena), bytes));
    if (!path_read(string, "path", &path, &arena, &error))
        return 0;
    assert(strcmp(path, path_normalize(slice_of(path), &arena)) == 0);
    const char *framed = arena_format(&arena, "/%s/", path);
    assert(!*path ||
           !(strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../") || strcasestr(framed, "/.git/")));
    return 0;
}
