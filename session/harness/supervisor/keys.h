/* Reading what people write of tools, by tables of keys. A slip must not widen a policy, so any other key is refused.
 */
#pragma once

#include "common/options.h"

struct setting_reader {
    struct arena *arena;
    struct error *error;
};

typedef bool setting_read(struct setting_reader *reader, struct json value, void *place);

struct setting_key {
    const char *name; /* NULL ends the table. */
    setting_read *read;
    size_t offset;
    bool is_required;
};

struct items {
    void *first;
    size_t count;
};

#define SETTING_KEYS(...) ((const struct setting_key[]){ __VA_ARGS__, { 0 } })
#define SETTING_REFUSE(...) fail(reader->error, STATUS_INVALID_PARAMS, __VA_ARGS__)
#define ITEMS_EACH(type, item, items)                                                                                  \
    for (type *item = (items).first; item && item < (type *)(items).first + (items).count; item++)

/* Null is a mapping, or a list, with nothing in it. */
bool setting_check_mapping(struct setting_reader *reader, struct json value);
bool setting_read_mapping(struct setting_reader *reader, struct json value, const struct setting_key *keys,
                          void *target);
/* One entry may stand for a list of it. */
bool setting_read_list(struct setting_reader *reader, struct json value, setting_read *read, size_t item_size,
                       struct items *items);
/* Into a const char *, a struct words, a struct json, and for the last two a struct number. */
setting_read setting_read_text, setting_read_words, setting_read_any, setting_read_duration, setting_read_size;
