#include "common/table.h"

#include <stdlib.h>

#include "common/memory.h"

static uint64_t secret[2] = { 0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f };

void table_seed(const uint64_t seed[2])
{
    secret[0] ^= seed[0];
    secret[1] ^= seed[1];
}

static uint64_t fold_product(uint64_t left, uint64_t right)
{
    __uint128_t product = (__uint128_t)left * right;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_of(struct slice key)
{
    uint64_t hash = secret[0] + key.size * secret[1], word;
    for (; key.size >= sizeof word; key = slice_after(key, sizeof word)) {
        memcpy(&word, key.data, sizeof word);
        hash = fold_product(hash ^ word, secret[1]);
    }
    uint32_t halves[2] = { 0 };
    const unsigned char *rest = (const unsigned char *)key.data;
    if (key.size >= 4) {
        memcpy(&halves[0], rest, 4);
        memcpy(&halves[1], rest + key.size - 4, 4);
    } else if (key.size) {
        halves[0] = (uint32_t)rest[0] << 16 | (uint32_t)rest[key.size / 2] << 8 | rest[key.size - 1];
    }
    word = (uint64_t)halves[0] << 32 | halves[1];
    return fold_product(fold_product(hash ^ word, secret[1]), secret[0]);
}

void table_init(struct table *table)
{
    *table = (struct table){ 0 };
    list_init(&table->order);
}

void table_fini(struct table *table)
{
    free(table->buckets);
    table_init(table);
}

static struct table_entry **bucket_of(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void chain(struct table *table, struct table_entry *entry)
{
    struct table_entry **bucket = bucket_of(table, entry->hash);
    entry->chained = *bucket;
    *bucket = entry;
}

static void grow(struct table *table)
{
    free(table->buckets);
    table->bucket_count = table->bucket_count ? 2 * table->bucket_count : 4;
    table->buckets = memory_zeroed(table->bucket_count * sizeof(struct table_entry *));
    LIST_EACH (struct table_entry, entry, &table->order, order)
        chain(table, entry);
}

void table_insert(struct table *table, struct table_entry *entry, struct slice key)
{
    if (table->count++ == table->bucket_count)
        grow(table);
    *entry = (struct table_entry){ .key = key, .hash = hash_of(key) };
    chain(table, entry);
    list_append(&table->order, &entry->order);
}

void table_remove(struct table *table, struct table_entry *entry)
{
    struct table_entry **place = bucket_of(table, entry->hash);
    while (*place != entry)
        place = &(*place)->chained;
    *place = entry->chained;
    table->recent = NULL;
    list_remove(&entry->order);
    table->count--;
}

void *table_find(const struct table *table, struct slice key)
{
    if (!table->count || (table->recent && slice_equals(table->recent->key, key)))
        return table->recent;
    uint64_t hash = hash_of(key);
    struct table_entry *entry = *bucket_of(table, hash);
    while (entry && (entry->hash != hash || !slice_equals(entry->key, key)))
        entry = entry->chained;
    /* The table's content is as it was. */
    ((struct table *)table)->recent = entry;
    return entry;
}
