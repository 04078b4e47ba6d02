/*
 * Payloads that follow from a flow's number and a message's place in it, so that a recipient can check every byte
 * without a copy of what was sent. Each is a JSON string, the same for every server; its size counts the quotes.
 */
#pragma once

#include <stdint.h>

#include "common/buffer.h"
#include "common/memory.h"

enum {
    PAYLOAD_SIZE_MIN = 18,
};

struct payloads {
    size_t size;
    const char *filler;
};

struct payloads payloads_make(size_t size, struct arena *arena);
void payload_append(const struct payloads *payloads, uint32_t flow, uint64_t sequence, struct buffer *out);
bool payload_matches(const struct payloads *payloads, uint32_t flow, uint64_t sequence, struct slice received);
