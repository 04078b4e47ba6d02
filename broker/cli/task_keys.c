#include "broker/cli/task_keys.h"

enum {
    ENTRIES_MAX = 1000,
};

const struct key *key_find(const struct key *keys, const struct item *item)
{
    while (keys->name && !is_spelled(keys->name, item->key->text.data))
        keys++;
    return keys->name ? keys : NULL;
}

bool key_check_kind(struct task_reader *reader, const struct node *node, enum node_kind kind)
{
    static const char *const names[] = { "one plain value", "a list", "lines of the form `key: value`" };
    if (node->kind != kind || (kind == NODE_SCALAR && strlen(node->text.data) != node->text.size))
        return REFUSE(node, "%s must be %s", reader->key, names[kind]);
    return node->count <= ENTRIES_MAX || REFUSE(node, "%s has more than %d entries", reader->key, ENTRIES_MAX);
}

bool key_read_mapping(struct task_reader *reader, const struct node *node, const struct key *keys, void *target)
{
    uint64_t seen = 0;
    if (!key_check_kind(reader, node, NODE_MAPPING))
        return false;
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        const struct key *key = key_find(keys, item);
        BUFFER_AUTO struct buffer names = { 0 };
        for (const struct key *each = keys; !key && each->name; each++)
            buffer_format(&names, "%s%s", names.size ? ", " : "", each->name);
        if (!key)
            return REFUSE(item->key, "unknown key '%s'; the keys are: %s", item->key->text.data, buffer_text(&names));
        if (seen >> (key - keys) & 1)
            return REFUSE(item->key, "%s is given twice", key->name);
        seen |= 1ull << (key - keys);
        reader->key = key->name;
        if (!node_is_null(item->value) && !key->read(reader, item->value, (char *)target + key->offset))
            return false;
    }
    return true;
}

static bool read_as(struct task_reader *reader, const struct node *node, enum option_type type, void *place)
{
    return key_check_kind(reader, node, NODE_SCALAR) &&
           (option_store(&(struct option_row){ .type = type }, node->text.data, place, reader->arena, reader->error) ||
            fail_within(reader->error, "%s", reader->key) || document_blame(&reader->document, node, reader->error));
}

bool key_read_text(struct task_reader *reader, const struct node *node, void *place)
{
    return read_as(reader, node, OPTION_TEXT, place);
}

bool key_read_count(struct task_reader *reader, const struct node *node, void *place)
{
    return read_as(reader, node, OPTION_COUNT, place);
}

bool key_read_duration(struct task_reader *reader, const struct node *node, void *place)
{
    return read_as(reader, node, OPTION_DURATION, place);
}

bool key_read_switch(struct task_reader *reader, const struct node *node, void *place)
{
    bool is_on = false, is_valid = read_as(reader, node, OPTION_FLAG, &is_on);
    *(struct number *)place = (struct number){ is_on, true };
    return is_valid;
}

bool key_read_words(struct task_reader *reader, const struct node *node, void *place)
{
    if (node->kind == NODE_SCALAR)
        return read_as(reader, node, OPTION_LIST, place);
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        if (item->key || !read_as(reader, item->value, OPTION_LIST, place))
            return REFUSE(item->value, "%s must be a list of plain values", reader->key);
    }
    return true;
}
