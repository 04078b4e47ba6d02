#include "common/parcel.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
    STREAM_SIZE = 20000,
    IN_FLIGHT_MAX = 6,
};

static enum parcel_fate fate_of(struct duplex *duplex, const char *line)
{
    return parcel_read(duplex, slice_of(line), &(struct parcel){ 0 });
}

Test(parcel, a_line_is_found_among_other_text_and_a_damaged_one_is_not_taken)
{
    struct duplex duplex = { 0 };
    cr_assert_eq(fate_of(&duplex, "Welcome!"), PARCEL_NONE);
    cr_assert_eq(fate_of(&duplex, "shoal-parcel,0,0,0,0,3,YW"), PARCEL_NONE);
    cr_assert_eq(fate_of(&duplex, "shoal-parcel,0,0,0,0,3,YWJj-parcel,0"), PARCEL_NONE);
    cr_assert_eq(fate_of(&duplex, "shoal-parcel,1,0,0,0,3,YWJj"), PARCEL_MISFIT);
    cr_assert_eq(fate_of(&duplex, "shoal-parcel,0,1,0,0,3,YWJj"), PARCEL_MISFIT);
    cr_assert_eq(duplex.received, 0);
    cr_assert_eq(fate_of(&duplex, "$ shoal-parcel,0,0,0,0,3,YWJj\r"), PARCEL_TAKEN);
    cr_assert_str_eq(buffer_text(&duplex.incoming), "abc");
    duplex_fini(&duplex);
}

Test(parcel, both_streams_arrive_whole_though_lines_are_lost_repeated_reordered_and_cut)
{
    unsigned seed = 1;
    struct duplex ends[2] = { 0 };
    struct buffer wanted[2] = { 0 }, lines[2][IN_FLIGHT_MAX] = { 0 };
    while (ends[0].confirmed < STREAM_SIZE || ends[1].confirmed < STREAM_SIZE) {
        int from = rand_r(&seed) % 2;
        for (int count = rand_r(&seed) % 40; count && wanted[from].size < STREAM_SIZE; count--) {
            buffer_append_byte(&wanted[from], (char)rand_r(&seed));
            buffer_append_byte(&ends[from].outgoing, wanted[from].data[wanted[from].size - 1]);
        }
        struct buffer *replaced = &lines[from][rand_r(&seed) % IN_FLIGHT_MAX];
        replaced->size = 0;
        parcel_write(&ends[from], (struct parcel){ 0 }, (size_t)rand_r(&seed) % 300, replaced);
        struct slice rest = buffer_slice(&lines[from][rand_r(&seed) % IN_FLIGHT_MAX]), line = slice_split(&rest, '\n');
        line = slice_head(line, (size_t)rand_r(&seed) % 1000);
        cr_assert_neq(parcel_read(&ends[!from], line, &(struct parcel){ 0 }), PARCEL_MISFIT);
    }
    for (int from = 0; from < 2; from++)
        cr_assert(slice_equals(buffer_slice(&ends[!from].incoming), buffer_slice(&wanted[from])));
    for (int from = 0; from < 2; from++) {
        duplex_fini(&ends[from]);
        buffer_fini(&wanted[from]);
        for (int index = 0; index < IN_FLIGHT_MAX; index++)
            buffer_fini(&lines[from][index]);
    }
}
