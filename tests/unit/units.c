#include "common/units.h"

#include "tests/unit/fixture.h"

TestSuite(units, .fini = fixture_fini);

typedef bool quantity_reader(const char *text, uint64_t *value, struct error *error);

static uint64_t read_with(quantity_reader *reader, const char *text)
{
    uint64_t value;
    cr_assert(reader(text, &value, &refusal), "%s", refusal.text);
    return value;
}

Test(units, durations_add_up_and_default_to_seconds)
{
    cr_assert_eq(read_with(units_duration_ms, "30"), 30000);
    cr_assert_eq(read_with(units_duration_ms, "250ms"), 250);
    cr_assert_eq(read_with(units_duration_ms, "1.5s"), 1500);
    cr_assert_eq(read_with(units_duration_ms, "1h30m"), 5400000);
    cr_assert_eq(read_with(units_duration_ms, "7d"), 604800000);
}

Test(units, sizes_are_powers_of_1024)
{
    cr_assert_eq(read_with(units_bytes, "512"), 512);
    cr_assert_eq(read_with(units_bytes, "1.5k"), 1536);
    cr_assert_eq(read_with(units_bytes, "2GiB"), UINT64_C(2) << 30);
    cr_assert_eq(read_with(units_count, "1000"), 1000);
}

Test(units, what_is_unclear_or_too_large_is_refused)
{
    static const char *const texts[] = {
        "", "-1", "s", "1.", "1.2.3", "1 500", "1,5", "5x", "99999999999999999999", "9999999999G", "9999999999d"
    };
    quantity_reader *const readers[] = { units_count, units_duration_ms, units_bytes };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        for (size_t reader = 0; reader < COUNT_OF(readers); reader++)
            cr_assert_not(readers[reader](texts[index], &(uint64_t){ 0 }, &refusal), "%s", texts[index]);
    ASSERT_REFUSED(units_count("1.5", &(uint64_t){ 0 }, &refusal), STATUS_INVALID_PARAMS);
}

Test(units, a_duration_is_described_in_its_two_largest_units)
{
    cr_assert_str_eq(units_describe_duration(999, &test_arena), "999ms");
    cr_assert_str_eq(units_describe_duration(59999, &test_arena), "59.9s");
    cr_assert_str_eq(units_describe_duration(61000, &test_arena), "1m01s");
    cr_assert_str_eq(units_describe_duration(3660000, &test_arena), "1h01m");
}
