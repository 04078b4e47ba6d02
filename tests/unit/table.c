#include "common/table.h"

#include <criterion/criterion.h>

struct numbered {
    struct table_entry entry;
    uint64_t number;
};

Test(table, growth_and_removal_keep_the_rest_findable_and_in_order)
{
    static struct numbered items[1000];
    struct table table;
    table_init(&table);
    for (uint64_t number = 0; number < COUNT_OF(items); number++) {
        items[number].number = number;
        table_insert(&table, &items[number].entry, table_number_key(&items[number].number));
    }
    TABLE_EACH (struct numbered, item, &table)
        if (item->number % 2)
            table_remove(&table, &item->entry);
    for (uint64_t number = 0; number < COUNT_OF(items); number++)
        cr_assert_eq(table_find(&table, table_number_key(&number)), number % 2 ? NULL : &items[number]);
    uint64_t count = 0;
    TABLE_EACH (struct numbered, item, &table)
        cr_assert_eq(item->number, 2 * count++);
    cr_assert(count == COUNT_OF(items) / 2 && table.count == count);
    table_fini(&table);
}

Test(table, keys_are_bytes_and_not_c_strings)
{
    const struct slice keys[] = { SLICE(""), SLICE("\0"), SLICE("\0\0"), SLICE("a\0b"), SLICE("a\0c") };
    struct table_entry entries[COUNT_OF(keys)];
    struct table table;
    table_init(&table);
    for (size_t index = 0; index < COUNT_OF(keys); index++) {
        cr_assert_null(table_find(&table, keys[index]));
        table_insert(&table, &entries[index], keys[index]);
        cr_assert_eq(table_find(&table, keys[index]), &entries[index]);
    }
    table_fini(&table);
}
