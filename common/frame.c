#include "common/frame.h"

#include <endian.h>

enum {
    FINAL_BIT = 0x80,
    RESERVED_BITS = 0x70,
    OPCODE_BITS = 0x0f,
    MASK_BIT = 0x80,
    SIZE_BITS = 0x7f,
    CONTROL_BIT = 0x08,
    SHORT_SIZE_MAX = 125,
    SIZE_IN_2_BYTES = 126,
    SIZE_IN_8_BYTES = 127,
};

/* `to` may be `from`. */
static HOT_INLINE void apply_mask(char *to, const char *from, size_t size, uint32_t mask)
{
    typedef uint32_t block __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint32_t word __attribute__((aligned(1), may_alias));
    size_t index = 0;
#pragma GCC unroll 4
    for (; index + sizeof(block) <= size; index += sizeof(block))
        *(block *)(to + index) = *(const block *)(from + index) ^ mask;
    for (; index + sizeof(word) <= size; index += sizeof(word))
        *(word *)(to + index) = *(const word *)(from + index) ^ mask;
    for (; index < size; index++)
        to[index] = (char)(from[index] ^ ((const char *)&mask)[index % sizeof mask]);
}

static bool starts_well(const unsigned char *bytes, unsigned mask_bit)
{
    unsigned opcode = bytes[0] & OPCODE_BITS;
    if (bytes[0] & RESERVED_BITS || (bytes[1] & MASK_BIT) != mask_bit ||
        (opcode & ~(unsigned)CONTROL_BIT) > OPCODE_BINARY)
        return false;
    return !(opcode & CONTROL_BIT) || (bytes[0] & FINAL_BIT && (bytes[1] & SIZE_BITS) <= SHORT_SIZE_MAX);
}

static enum frame_result wait_for(size_t size, struct frame *frame)
{
    frame->size = size;
    return FRAME_INCOMPLETE;
}

static HOT_INLINE enum frame_result parse(struct slice input, unsigned mask_bit, size_t payload_max,
                                          struct frame *frame)
{
    const unsigned char *bytes = (const unsigned char *)input.data;
    if (input.size < 2)
        return wait_for(2, frame);
    if (!starts_well(bytes, mask_bit))
        return FRAME_INVALID;
    unsigned short_size = bytes[1] & SIZE_BITS;
    size_t size_end = short_size == SIZE_IN_8_BYTES ? 10 : short_size == SIZE_IN_2_BYTES ? 4 : 2;
    if (input.size < size_end)
        return wait_for(size_end, frame);
    uint64_t payload_size = size_end == 2 ? short_size : 0;
    for (size_t index = 2; index < size_end; index++)
        payload_size = payload_size << 8 | bytes[index];
    if (!(bytes[0] & CONTROL_BIT) && (payload_size > payload_max || payload_size > PTRDIFF_MAX))
        return FRAME_TOO_LARGE;
    size_t header_size = size_end + (mask_bit ? sizeof(uint32_t) : 0);
    if (input.size < header_size + payload_size)
        return wait_for(header_size + payload_size, frame);
    *frame = (struct frame){ .opcode = (enum opcode)(bytes[0] & OPCODE_BITS),
                             .is_final = bytes[0] & FINAL_BIT,
                             .payload = { input.data + header_size, payload_size },
                             .size = header_size + payload_size };
    return FRAME_READY;
}

enum frame_result frame_parse(struct slice input, size_t payload_max, struct frame *frame)
{
    return parse(input, 0, payload_max, frame);
}

inline enum frame_result frame_parse_masked(char *input, size_t size, size_t payload_max, struct frame *frame)
{
    enum frame_result result = parse((struct slice){ input, size }, MASK_BIT, payload_max, frame);
    if (result != FRAME_READY)
        return result;
    char *payload = input + frame->size - frame->payload.size;
    uint32_t mask;
    memcpy(&mask, payload - sizeof mask, sizeof mask);
    apply_mask(payload, payload, frame->payload.size, mask);
    return FRAME_READY;
}

static HOT_INLINE void append_header(struct buffer *out, enum opcode opcode, uint64_t size, unsigned mask_bit)
{
    unsigned char *header = (unsigned char *)buffer_reserve(out, 10);
    if (!header)
        return;
    header[0] = (unsigned char)(FINAL_BIT | opcode);
    if (size <= SHORT_SIZE_MAX) {
        header[1] = (unsigned char)(mask_bit | size);
        out->size += 2;
    } else if (size <= UINT16_MAX) {
        header[1] = (unsigned char)(mask_bit | SIZE_IN_2_BYTES);
        memcpy(header + 2, &(uint16_t){ htobe16((uint16_t)size) }, 2);
        out->size += 4;
    } else {
        header[1] = (unsigned char)(mask_bit | SIZE_IN_8_BYTES);
        memcpy(header + 2, &(uint64_t){ htobe64(size) }, 8);
        out->size += 10;
    }
}

inline void frame_append_header(struct buffer *out, enum opcode opcode, size_t payload_size)
{
    append_header(out, opcode, payload_size, 0);
}

void frame_append_masked(struct buffer *out, enum opcode opcode, struct slice payload, uint32_t mask)
{
    append_header(out, opcode, payload.size, MASK_BIT);
    buffer_append_bytes(out, &mask, sizeof mask);
    char *masked = buffer_reserve(out, payload.size);
    if (!masked)
        return;
    apply_mask(masked, payload.data, payload.size, mask);
    out->size += payload.size;
}
