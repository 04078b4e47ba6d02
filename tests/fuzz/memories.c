/* A memories.jsonl, which also serves as a message. What is added to any file can be read back and removed. */
#include "session/harness/memory/phrase.h"
#include "session/harness/memory/recall.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 }, memories = { 0 }, block = { 0 };
    struct slice input = input_of(data, size);
    struct memory memory = { .agent = "a", arena_text(&arena, phrase_to_remember(input, &arena)) };
    struct error error;
    buffer_append(&text, input);
    memories_read(input, "a", &memories, &arena);
    memories_rank(&memories, input);
    memories_present(&memories, &block);
    if (memory_complete(&memory, &arena, &error) && memories_add(&text, &memory, &arena, &error))
        assert(memories_remove(&text, "a", memory.id) > 0);
    return 0;
}
