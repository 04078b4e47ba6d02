#include "session/harness/supervisor/keys.h"

enum {
    ENTRIES_MAX = 1000,
};

bool setting_check_mapping(struct setting_reader *reader, struct json value)
{
    if (value.kind > KIND_NULL && value.kind != KIND_OBJECT)
        return SETTING_REFUSE("expected lines of the form `key: value`");
    return scan_count(value) <= ENTRIES_MAX || SETTING_REFUSE("more than %d entries", ENTRIES_MAX);
}

static bool refuse_unknown(struct setting_reader *reader, const char *name, const struct setting_key *keys)
{
    BUFFER_AUTO struct buffer names = { 0 };
    for (; keys->name; keys++)
        buffer_format(&names, "%s%s", names.size ? ", " : "", keys->name);
    return SETTING_REFUSE("unknown key '%.60s'; the keys are: %s", name, buffer_text(&names));
}

bool setting_read_mapping(struct setting_reader *reader, struct json value, const struct setting_key *keys,
                          void *target)
{
    uint64_t seen = 0;
    if (!setting_check_mapping(reader, value))
        return false;
    SCAN_EACH (entry, value) {
        const char *name = scan_text(entry.key, reader->arena);
        const struct setting_key *key = keys;
        while (key->name && !is_spelled(key->name, name))
            key++;
        if (!key->name)
            return refuse_unknown(reader, name, keys);
        if (seen >> (key - keys) & 1)
            return SETTING_REFUSE("%s is given twice", key->name);
        seen |= 1ull << (key - keys);
        if (!key->read(reader, entry.value, (char *)target + key->offset))
            return fail_within(reader->error, "%s", key->name);
    }
    for (const struct setting_key *key = keys; key->name; key++)
        if (key->is_required && !(seen >> (key - keys) & 1))
            return SETTING_REFUSE("%s is missing", key->name);
    return true;
}

bool setting_read_list(struct setting_reader *reader, struct json value, setting_read *read, size_t item_size,
                       struct items *items)
{
    size_t count = value.kind == KIND_ARRAY ? scan_count(value) : value.kind > KIND_NULL, index = 0;
    if (count > ENTRIES_MAX)
        return SETTING_REFUSE("more than %d entries", ENTRIES_MAX);
    /* The spare one ends a list of words. */
    *items = (struct items){ arena_zeroed(reader->arena, (count + 1) * item_size), count };
    if (value.kind != KIND_ARRAY)
        return !count || read(reader, value, items->first);
    SCAN_EACH (entry, value)
        if (!read(reader, entry.value, (char *)items->first + item_size * index++))
            return fail_within(reader->error, "entry %zu", index);
    return true;
}

bool setting_read_text(struct setting_reader *reader, struct json value, void *place)
{
    struct slice text = value.kind == KIND_STRING ? scan_string(value, reader->arena) : value.text;
    if (value.kind <= KIND_NULL || !text.size)
        return SETTING_REFUSE("it has no value");
    if (value.kind >= KIND_ARRAY || memchr(text.data, '\0', text.size))
        return SETTING_REFUSE("expected one plain value");
    *(const char **)place = arena_text(reader->arena, text);
    return true;
}

bool setting_read_words(struct setting_reader *reader, struct json value, void *place)
{
    struct items items;
    if (!setting_read_list(reader, value, setting_read_text, sizeof(const char *), &items))
        return false;
    *(struct words *)place = (struct words){ items.first, items.count };
    return true;
}

bool setting_read_any(struct setting_reader *reader, struct json value, void *place)
{
    *(struct json *)place = value.kind == KIND_NULL ? (struct json){ 0 } : value;
    return true;
}

static bool read_quantity(struct setting_reader *reader, struct json value, enum option_type type, struct number *place)
{
    const char *text;
    return setting_read_text(reader, value, &text) &&
           option_store(&(struct option_row){ .type = type }, text, place, reader->arena, reader->error) &&
           (place->value || SETTING_REFUSE("it must be more than 0"));
}

bool setting_read_duration(struct setting_reader *reader, struct json value, void *place)
{
    const uint64_t week_ms = 7 * 24 * 3600 * 1000ull;
    return read_quantity(reader, value, OPTION_DURATION, place) &&
           (((struct number *)place)->value <= week_ms || SETTING_REFUSE("it may be at most 7d"));
}

bool setting_read_size(struct setting_reader *reader, struct json value, void *place)
{
    return read_quantity(reader, value, OPTION_SIZE, place);
}
