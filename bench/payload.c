#include "bench/payload.h"

enum {
    /* The opening quote, then six hexadecimal digits for the flow and ten for the sequence. */
    LABEL_SIZE = PAYLOAD_SIZE_MIN - 1,
    SEQUENCE_BITS = 40,
    /* Neighbours start at different places in the filler, so that a body under the wrong label is noticed. */
    FILLER_STARTS = 251,
};

struct payloads payloads_make(size_t size, struct arena *arena)
{
    char *filler = arena_zeroed(arena, size + FILLER_STARTS);
    uint32_t state = 1;
    for (size_t index = 0; index < size + FILLER_STARTS; index++) {
        state = state * 1664525 + 1013904223;
        filler[index] = (char)('a' + (state >> 24) % 26);
    }
    return (struct payloads){ size, filler };
}

static void write_label(uint32_t flow, uint64_t sequence, char label[LABEL_SIZE])
{
    uint64_t number = (uint64_t)flow << SEQUENCE_BITS | sequence;
    label[0] = '"';
    for (size_t index = LABEL_SIZE - 1; index > 0; index--, number >>= 4)
        label[index] = "0123456789abcdef"[number & 15];
}

static struct slice body_of(const struct payloads *payloads, uint32_t flow, uint64_t sequence)
{
    return (struct slice){ payloads->filler + (flow + sequence) % FILLER_STARTS, payloads->size - PAYLOAD_SIZE_MIN };
}

void payload_append(const struct payloads *payloads, uint32_t flow, uint64_t sequence, struct buffer *out)
{
    char label[LABEL_SIZE];
    write_label(flow, sequence, label);
    buffer_append_bytes(out, label, sizeof label);
    buffer_append(out, body_of(payloads, flow, sequence));
    buffer_append_byte(out, '"');
}

bool payload_matches(const struct payloads *payloads, uint32_t flow, uint64_t sequence, struct slice received)
{
    char label[LABEL_SIZE];
    write_label(flow, sequence, label);
    return received.size == payloads->size && memcmp(received.data, label, sizeof label) == 0 &&
           slice_starts_with(slice_after(received, sizeof label), body_of(payloads, flow, sequence)) &&
           received.data[received.size - 1] == '"';
}
