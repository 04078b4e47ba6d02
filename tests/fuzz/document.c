/* A team or settings file. It either becomes valid JSON, or is refused with a line number. */
#include "broker/document.h"
#include "common/file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    DESCRIPTOR_AUTO int file = descriptor_holding(input_of(data, size));
    const char *path = arena_format(&arena, "/proc/self/fd/%d", file);
    struct document document;
    struct error error;
    if (!document_load(&document, path, &arena, &error)) {
        assert(slice_starts_with(slice_of(error.text), slice_of(arena_format(&arena, "%s:", path))));
        return 0;
    }
    BUFFER_AUTO struct buffer json = { 0 };
    node_emit(document.root, &json);
    require_json(buffer_slice(&json));
    return 0;
}
