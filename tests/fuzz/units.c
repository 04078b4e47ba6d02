/* Quantities as people write them. */
#include "common/units.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *text = arena_text(&arena, input_of(data, size));
    struct error error;
    uint64_t count, bytes, duration_ms;
    bool is_size = units_bytes(text, &bytes, &error);
    if (units_count(text, &count, &error))
        assert(count == strtoull(text, NULL, 10) && is_size && bytes == count);
    /* Callers add a duration to the time, which must not wrap. */
    if (units_duration_ms(text, &duration_ms, &error))
        assert(duration_ms < UINT64_C(1) << 52);
    return 0;
}
