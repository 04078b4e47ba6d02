#include "common/frame.h"

#include "tests/unit/fixture.h"

TestSuite(frame, .fini = fixture_fini);

Test(frame, a_length_takes_its_shortest_form_and_needs_every_byte)
{
    static const size_t sizes[][2] = { { 2, 2 }, { 125, 2 }, { 126, 4 }, { 65535, 4 }, { 65536, 10 } };
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        struct slice payload = filler(sizes[index][0]);
        BUFFER_AUTO struct buffer bytes = { 0 };
        frame_append_header(&bytes, OPCODE_TEXT, payload.size);
        cr_assert_eq(bytes.size, sizes[index][1]);
        buffer_append(&bytes, payload);
        struct frame frame;
        size_t size = 0;
        while (size < bytes.size &&
               frame_parse((struct slice){ bytes.data, size }, payload.size, &frame) == FRAME_INCOMPLETE)
            size++;
        cr_assert_eq(size, bytes.size);
        cr_assert_eq(frame_parse(buffer_slice(&bytes), payload.size, &frame), FRAME_READY);
        cr_assert(frame.is_final && frame.size == bytes.size && slice_equals(frame.payload, payload));
    }
}

Test(frame, what_a_server_may_not_send_is_invalid_from_its_header_alone)
{
    const struct slice reserved_bit = SLICE("\xc1\x01"), masked = SLICE("\x81\x81"), unknown_opcode = SLICE("\x83\x01"),
                       split_ping = SLICE("\x09\x01"), long_ping = SLICE("\x89\x7e");
    const struct slice headers[] = { reserved_bit, masked, unknown_opcode, split_ping, long_ping };
    for (size_t index = 0; index < COUNT_OF(headers); index++)
        cr_assert_eq(frame_parse(headers[index], 100, &(struct frame){ 0 }), FRAME_INVALID, "case %zu", index);
}

Test(frame, a_data_frame_is_too_large_from_its_header_alone)
{
    struct frame frame;
    cr_assert_eq(frame_parse(SLICE("\x81\x65"), 100, &frame), FRAME_TOO_LARGE);
    cr_assert_eq(frame_parse(SLICE("\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff"), SIZE_MAX, &frame), FRAME_TOO_LARGE);
    cr_assert_eq(frame_parse(SLICE("\x89\x65"), 100, &frame), FRAME_INCOMPLETE);
}

/* Masks the payload behind `output_offset` other bytes, and then unmasks it there. */
static bool masks_as_bytes_would(struct slice payload, size_t output_offset)
{
    BUFFER_AUTO struct buffer out = { 0 }, expected = { 0 };
    const uint32_t mask = 0x12c4568b;
    while (out.size < output_offset)
        buffer_append_byte(&out, 0);
    frame_append_masked(&out, OPCODE_TEXT, payload, mask);
    buffer_format(&expected, "\x81%c", (int)(0x80 | payload.size));
    BUFFER_PUSH(&expected, mask);
    for (size_t index = 0; index < payload.size; index++)
        buffer_append_byte(&expected, (char)(payload.data[index] ^ expected.data[2 + index % 4]));
    if (!slice_equals(slice_after(buffer_slice(&out), output_offset), buffer_slice(&expected)))
        return false;
    struct frame frame;
    buffer_append_text(&out, "next");
    return frame_parse_masked(out.data + output_offset, out.size - output_offset, SIZE_MAX, &frame) == FRAME_READY &&
           slice_equals(frame.payload, payload) &&
           slice_is(slice_after(buffer_slice(&out), output_offset + frame.size), "next");
}

Test(frame, masking_and_unmasking_agree_with_a_bytewise_reference_at_every_alignment_and_length)
{
    char bytes[144];
    for (size_t index = 0; index < sizeof bytes; index++)
        bytes[index] = (char)(index * 37);
    for (size_t offsets = 0; offsets < 256; offsets++)
        for (size_t size = 0; size <= 125; size++)
            if (!masks_as_bytes_would((struct slice){ bytes + offsets % 16, size }, offsets / 16))
                cr_assert_fail("offsets %zu and %zu, size %zu", offsets % 16, offsets / 16, size);
}
