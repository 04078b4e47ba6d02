#include "session/record.h"

/* A field's place in this list is its bit in the stored mask. Those of a message come first, for a shorter mask. */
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
};

static inline char *put_varint(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

static inline char *put_number(char *at, uint64_t number)
{
    return number ? put_varint(at, number) : at;
}

static inline char *put_bytes(char *at, struct slice bytes)
{
    return bytes.size ? mempcpy(put_varint(at, bytes.size), bytes.data, bytes.size) : at;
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
    uint64_t mask = 0;
    size_t size_max = 1 + (FIELD_COUNT + 1) * VARINT_SIZE_MAX;
#define MEASURE_NUMBER(field) mask |= (uint64_t)(record->field != 0) << BIT_##field;
#define MEASURE_BYTES(field) mask |= (uint64_t)(record->field.size != 0) << BIT_##field, size_max += record->field.size;
    RECORD_FIELDS(MEASURE_NUMBER, MEASURE_BYTES)
    char *at = buffer_reserve(out, size_max);
    *at++ = (char)record->type;
    at = put_varint(at, mask);
#define PUT_NUMBER(field) at = put_number(at, record->field);
#define PUT_BYTES(field) at = put_bytes(at, record->field);
    RECORD_FIELDS(PUT_NUMBER, PUT_BYTES)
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
