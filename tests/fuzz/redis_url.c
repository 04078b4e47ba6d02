/* What --redis may be given. */
#include "broker/store/servers.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice input = input_of(data, size);
    struct redis_url url;
    struct error error;
    if (redis_url_parse(arena_text(&arena, input), &url, &arena, &error) && !url.path)
        assert(!strchr(url.description, '@') && strlen(url.description) >= url.hosts.size);
    assert(slot_of(input) < SLOT_COUNT);
    return 0;
}
