/* An intrusive hash table from byte strings to items, which also remembers the order of insertion. */
#pragma once

#include <stdint.h>

#include "common/list.h"
#include "common/slice.h"

struct table_entry {
    struct slice key; /* Owned by the item. */
    uint64_t hash;
    struct table_entry *chained;
    struct link order;
};

struct table {
    struct table_entry **buckets;
    size_t bucket_count, count;
    struct link order;
    struct table_entry *recent; /* One request looks the same key up several times. */
};

/* Keys come from clients, so a server makes the hash unpredictable before it makes its first table. */
void table_seed(const uint64_t seed[2]);

void table_init(struct table *table);
/* Leaves the items to their owner. */
void table_fini(struct table *table);
/* The key must not be there yet. */
void table_insert(struct table *table, struct table_entry *entry, struct slice key);
void table_remove(struct table *table, struct table_entry *entry);
/* NULL when absent. Items keep their entry as the first field, called `entry`, so this is the item too. */
void *table_find(const struct table *table, struct slice key);

/* Oldest first. The body may remove the current item. */
#define TABLE_EACH(type, item, table) LIST_EACH (type, item, &(table)->order, entry.order)
#define TABLE_OLDEST(type, table) LIST_FIRST_OF(&(table)->order, type, entry.order)

/* A number's bytes as a key. The number must outlive the entry. */
static inline struct slice table_number_key(const uint64_t *number)
{
    return (struct slice){ (const char *)number, sizeof *number };
}
