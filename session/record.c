#include "session/record.h"

/* A field's place in this list is its bit in the stored mask. */
/* clang-format off */
#define RECORD_FIELDS(NUMBER, BYTES)                                                                                   \
    NUMBER(id) BYTES(name) BYTES(value) NUMBER(seq) NUMBER(time_ms) BYTES(target) BYTES(label) NUMBER(flags)           \
    BYTES(key) NUMBER(count) NUMBER(limit) NUMBER(code) NUMBER(signal) NUMBER(deadline_ms) NUMBER(duration_ms)         \
    BYTES(detail) NUMBER(omitted)
/* clang-format on */

enum {
#define NAME_BIT(field) BIT_##field,
    RECORD_FIELDS(NAME_BIT, NAME_BIT) FIELD_COUNT,
    VARINT_SIZE_MAX = 10,
    /* The mask is a varint padded to its full size, so that it can be filled in after the fields. */
    MASK_SIZE = (FIELD_COUNT + 6) / 7,
};

static inline char *put_varint(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

static inline char *put_number(char *at, uint64_t number, uint32_t *mask, uint32_t bit)
{
    if (!number)
        return at;
    *mask |= bit;
    return put_varint(at, number);
}

static HOT_INLINE char *put_bytes(char *at, struct slice bytes, uint32_t *mask, uint32_t bit)
{
    return bytes.size ? slice_put(put_number(at, bytes.size, mask, bit), bytes) : at;
}

void varint_append(struct buffer *out, uint64_t number)
{
    char *end = put_varint(buffer_reserve(out, VARINT_SIZE_MAX), number);
    out->size = (size_t)(end - out->data);
}

bool varint_take(struct slice *input, uint64_t *number)
{
    *number = 0;
    for (size_t index = 0; index < input->size && index < VARINT_SIZE_MAX; index++) {
        unsigned char byte = (unsigned char)input->data[index];
        *number |= (uint64_t)(byte & 0x7f) << 7 * index;
        if (byte < 0x80) {
            *input = slice_after(*input, index + 1);
            return true;
        }
    }
    return false;
}

void record_encode(const struct record *record, struct buffer *out)
{
    size_t size_max = 1 + MASK_SIZE + FIELD_COUNT * VARINT_SIZE_MAX;
#define SKIP(field)
#define MEASURE(field) size_max += record->field.size;
    RECORD_FIELDS(SKIP, MEASURE)
    char *start = buffer_reserve(out, size_max), *at = start + 1 + MASK_SIZE;
    uint32_t mask = 0;
#define PUT_NUMBER(field) at = put_number(at, record->field, &mask, 1u << BIT_##field);
#define PUT_BYTES(field) at = put_bytes(at, record->field, &mask, 1u << BIT_##field);
    RECORD_FIELDS(PUT_NUMBER, PUT_BYTES)
    start[0] = (char)record->type;
    for (int index = 1; index <= MASK_SIZE; index++, mask >>= 7)
        start[index] = (char)((mask & 0x7f) | (index < MASK_SIZE ? 0x80 : 0));
    out->size = (size_t)(at - out->data);
}

static bool take_bytes(struct slice *input, struct slice *bytes)
{
    uint64_t size;
    if (!varint_take(input, &size) || size > input->size)
        return false;
    *bytes = slice_head(*input, size);
    *input = slice_after(*input, size);
    return true;
}

bool record_decode(struct slice *input, struct record *record)
{
    uint64_t type, mask;
    if (!varint_take(input, &type) || !type || type >= RECORD_TYPE_END || !varint_take(input, &mask) ||
        mask >> FIELD_COUNT)
        return false;
    *record = (struct record){ .type = (enum record_type)type };
#define TAKE_NUMBER(field) (!(mask >> BIT_##field & 1) || varint_take(input, &record->field)) &&
#define TAKE_BYTES(field) (!(mask >> BIT_##field & 1) || take_bytes(input, &record->field)) &&
    return RECORD_FIELDS(TAKE_NUMBER, TAKE_BYTES) true;
}
