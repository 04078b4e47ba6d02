/* The first packet that a sandbox sends to its database's gateway. */
#include "providers/services/startup.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct startup startup;
    struct error error;
    if (!startup_read(input_of(data, size), &startup, &arena, &error) || startup.kind == STARTUP_INCOMPLETE)
        return 0;
    assert(startup.size <= size && startup.settings.count % 2 == 0);
    assert(startup.kind != STARTUP_SESSION || (startup.user && startup.database));
    return 0;
}
