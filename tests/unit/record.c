#include "session/record.h"

#include <criterion/criterion.h>

static const struct record full = { RECORD_MESSAGE,
                                    .id = 1,
                                    .name = { "n", 1 },
                                    .value = { "v", 1 },
                                    .seq = 2,
                                    .time_ms = 3,
                                    .target = { "t", 1 },
                                    .label = { "l", 1 },
                                    .flags = 4,
                                    .key = { "k", 1 },
                                    .count = 5,
                                    .limit = 6,
                                    .code = 7,
                                    .signal = 8,
                                    .deadline_ms = 9,
                                    .duration_ms = 10,
                                    .detail = { "z", 1 },
                                    .omitted = 300 };

/* Journals that exist hold these bytes, so a change here needs a new format number. */
#define STORED SLICE("\13\xff\xff\7\1\1n\1v\2\3\1t\1l\4\1k\5\6\7\10\11\12\1z\xac\2")

static bool encodes_as(const struct record *record, struct slice expected)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    record_encode(record, &bytes);
    return slice_equals(buffer_slice(&bytes), expected);
}

Test(record, the_stored_form_does_not_change)
{
    cr_assert(encodes_as(&full, STORED));
    struct slice input = STORED;
    struct record decoded;
    cr_assert(record_decode(&input, &decoded) && !input.size && encodes_as(&decoded, STORED));
}

Test(record, fields_that_are_not_set_take_no_room)
{
    cr_assert(encodes_as(&(struct record){ RECORD_CLOSED, .label = SLICE("") }, SLICE("\2\x80\x80\0")));
}

Test(record, a_truncated_one_is_refused)
{
    for (size_t size = 0; size < STORED.size; size++) {
        struct slice input = slice_head(STORED, size);
        cr_assert_not(record_decode(&input, &(struct record){ 0 }), "%zu bytes", size);
    }
}

Test(record, an_unknown_type_or_field_is_refused)
{
    struct slice inputs[] = { SLICE("\0\0"), { (char[]){ RECORD_TYPE_END, 0 }, 2 }, SLICE("\1\x80\x80\x08\1") };
    for (size_t index = 0; index < COUNT_OF(inputs); index++)
        cr_assert_not(record_decode(&inputs[index], &(struct record){ 0 }), "case %zu", index);
}

Test(record, varints_keep_every_bit)
{
    for (unsigned shift = 0; shift < 64; shift++) {
        BUFFER_AUTO struct buffer bytes = { 0 };
        varint_append(&bytes, UINT64_MAX >> shift);
        varint_append(&bytes, UINT64_C(1) << shift);
        struct slice input = buffer_slice(&bytes);
        uint64_t ones, power;
        cr_assert(varint_take(&input, &ones) && varint_take(&input, &power) && !input.size);
        cr_assert(ones == UINT64_MAX >> shift && power == UINT64_C(1) << shift);
    }
}
