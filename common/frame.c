#include "common/frame.h"

enum {
    FINAL_BIT = 0x80,
    RESERVED_BITS = 0x70,
    MASK_BIT = 0x80,
    CONTROL_BIT = 0x08,
    SHORT_SIZE_MAX = 125,
    SIZE_IN_2_BYTES = 126,
    SIZE_IN_8_BYTES = 127,
};

static bool starts_well(const unsigned char *bytes)
{
    unsigned opcode = bytes[0] & 0x0f;
    if (bytes[0] & RESERVED_BITS || bytes[1] & MASK_BIT || (opcode & ~(unsigned)CONTROL_BIT) > OPCODE_BINARY)
        return false;
    return !(opcode & CONTROL_BIT) || (bytes[0] & FINAL_BIT && bytes[1] <= SHORT_SIZE_MAX);
}

enum frame_result frame_parse(struct slice input, size_t payload_max, struct frame *frame)
{
    const unsigned char *bytes = (const unsigned char *)input.data;
    if (input.size < 2)
        return FRAME_INCOMPLETE;
    if (!starts_well(bytes))
        return FRAME_INVALID;
    size_t header_size = bytes[1] == SIZE_IN_8_BYTES ? 10 : bytes[1] == SIZE_IN_2_BYTES ? 4 : 2;
    if (input.size < header_size)
        return FRAME_INCOMPLETE;
    uint64_t payload_size = header_size == 2 ? bytes[1] : 0;
    for (size_t index = 2; index < header_size; index++)
        payload_size = payload_size << 8 | bytes[index];
    if (payload_size > payload_max)
        return FRAME_INVALID;
    if (input.size - header_size < payload_size)
        return FRAME_INCOMPLETE;
    *frame = (struct frame){ .opcode = (enum opcode)(bytes[0] & 0x0f),
                             .is_final = bytes[0] & FINAL_BIT,
                             .payload = { input.data + header_size, payload_size },
                             .size = header_size + payload_size };
    return FRAME_READY;
}

static void append_header(struct buffer *out, enum opcode opcode, uint64_t size, unsigned mask_bit)
{
    unsigned char *header = (unsigned char *)buffer_reserve(out, 10);
    if (!header)
        return;
    size_t extra = size <= SHORT_SIZE_MAX ? 0 : size <= UINT16_MAX ? 2 : 8;
    header[0] = (unsigned char)(FINAL_BIT | opcode);
    header[1] = (unsigned char)(mask_bit | (extra == 0 ? size : extra == 2 ? SIZE_IN_2_BYTES : SIZE_IN_8_BYTES));
    for (size_t index = extra; index > 0; index--, size >>= 8)
        header[1 + index] = (unsigned char)size;
    out->size += 2 + extra;
}

void frame_append_header(struct buffer *out, enum opcode opcode, size_t payload_size)
{
    append_header(out, opcode, payload_size, 0);
}

void frame_append_masked(struct buffer *out, enum opcode opcode, struct slice payload, uint32_t mask)
{
    typedef uint32_t block __attribute__((vector_size(16), aligned(1), may_alias));
    append_header(out, opcode, payload.size, MASK_BIT);
    buffer_append_bytes(out, &mask, sizeof mask);
    char *masked = buffer_reserve(out, payload.size);
    if (!masked)
        return;
    size_t index = 0;
    for (; index + sizeof(block) <= payload.size; index += sizeof(block))
        *(block *)(masked + index) = *(const block *)(payload.data + index) ^ mask;
    for (; index < payload.size; index++)
        masked[index] = (char)(payload.data[index] ^ ((const char *)&mask)[index % sizeof mask]);
    out->size += payload.size;
}
