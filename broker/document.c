#include "broker/document.h"

#include <fcntl.h>
#include <strings.h>
#include <yaml.h>

#include "common/emit.h"
#include "common/file.h"
#include "common/table.h"
#include "common/utf8.h"

enum {
    FILE_SIZE_MAX = 4 << 20,
    DEPTH_MAX = 64,
    /* With aliases written out, which is how a small file can describe a huge one. */
    EXPANDED_SIZE_MAX = 32 << 20,
};

struct anchor {
    struct table_entry entry;
    const struct node *node;
    size_t weight;
};

struct loader {
    struct document *document;
    struct slice text;
    yaml_parser_t parser;
    yaml_event_t event;
    struct table anchors;
    size_t weight;
    struct error *error;
};

bool document_blame(const struct document *document, const struct node *node, struct error *error)
{
    return fail_within(error, "%s:%zu", document->path, node->line);
}

static bool is_tab_at(const struct loader *loader, yaml_mark_t mark)
{
    struct slice rest = loader->text, line = NO_SLICE;
    for (size_t count = 0; count <= mark.line; count++)
        line = slice_split(&rest, '\n');
    return mark.column < line.size && line.data[mark.column] == '\t';
}

static bool next_event(struct loader *loader)
{
    yaml_parser_t *parser = &loader->parser;
    yaml_event_delete(&loader->event);
    if (yaml_parser_parse(parser, &loader->event))
        return true;
    struct node place = { .line = parser->problem_mark.line + 1 };
    if (parser->error == YAML_READER_ERROR) {
        for (size_t index = 0; index < parser->problem_offset && index < loader->text.size; index++)
            place.line += loader->text.data[index] == '\n';
        return document_fail(loader->document, &place, loader->error, "%s; save the file as UTF-8", parser->problem);
    }
    if (is_tab_at(loader, parser->problem_mark))
        return document_fail(loader->document, &place, loader->error, "a tab character; YAML is indented with spaces");
    if (!parser->context)
        return document_fail(loader->document, &place, loader->error, "%s", parser->problem);
    return document_fail(loader->document, &place, loader->error, "%s (%s from line %zu)", parser->problem,
                         parser->context, parser->context_mark.line + 1);
}

static const struct node *load_node(struct loader *loader, unsigned depth);

/* Adds an entry unless its key is there. Returns whether it did. */
static bool add_entry(struct loader *loader, struct table *keys, struct buffer *items, struct item item)
{
    if (table_find(keys, item.key->text))
        return false;
    table_insert(keys, arena_zeroed(loader->document->arena, sizeof(struct table_entry)), item.key->text);
    BUFFER_PUSH(items, item);
    return true;
}

static bool merge(struct loader *loader, struct table *keys, struct buffer *items, const struct node *source)
{
    if (source->kind == NODE_SCALAR)
        return document_fail(loader->document, source, loader->error, "'<<' needs a mapping");
    for (size_t index = 0; index < source->count; index++) {
        if (source->kind == NODE_MAPPING)
            add_entry(loader, keys, items, source->items[index]);
        else if (!merge(loader, keys, items, source->items[index].value))
            return false;
    }
    return true;
}

static bool load_entries(struct loader *loader, struct table *keys, struct buffer *items, unsigned depth)
{
    const struct node *merged = NULL;
    while (next_event(loader)) {
        if (loader->event.type == YAML_MAPPING_END_EVENT)
            return !merged || merge(loader, keys, items, merged);
        struct item item = { .key = load_node(loader, depth) };
        if (!item.key || !next_event(loader) || !(item.value = load_node(loader, depth)))
            return false;
        if (item.key->kind != NODE_SCALAR)
            return document_fail(loader->document, item.key, loader->error, "a key must be plain text");
        if (item.key->is_plain && slice_is(item.key->text, "<<") && !merged)
            merged = item.value;
        else if (!add_entry(loader, keys, items, item))
            return document_fail(loader->document, item.key, loader->error, "'%s' is given twice", item.key->text.data);
    }
    return false;
}

static bool load_elements(struct loader *loader, struct buffer *items, unsigned depth)
{
    while (next_event(loader)) {
        if (loader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        struct item item = { .value = load_node(loader, depth) };
        if (!item.value)
            return false;
        BUFFER_PUSH(items, item);
    }
    return false;
}

static bool load_content(struct loader *loader, struct node *node, unsigned depth)
{
    struct arena *arena = loader->document->arena;
    const yaml_event_t *event = &loader->event;
    if (event->type == YAML_SCALAR_EVENT) {
        struct slice text = { (const char *)event->data.scalar.value, event->data.scalar.length };
        node->text = (struct slice){ arena_text(arena, text), text.size };
        node->is_plain = event->data.scalar.plain_implicit;
        loader->weight += text.size;
        return true;
    }
    if (depth == DEPTH_MAX)
        return document_fail(loader->document, node, loader->error, "nested more than %d levels deep", DEPTH_MAX);
    BUFFER_AUTO struct buffer items = { 0 };
    struct table keys;
    table_init(&keys);
    node->kind = event->type == YAML_MAPPING_START_EVENT ? NODE_MAPPING : NODE_SEQUENCE;
    bool loaded = node->kind == NODE_MAPPING ? load_entries(loader, &keys, &items, depth + 1)
                                             : load_elements(loader, &items, depth + 1);
    table_fini(&keys);
    node->items = (struct item *)(void *)arena_text(arena, buffer_slice(&items));
    node->count = BUFFER_COUNT(&items, struct item);
    return loaded;
}

static const struct node *load_alias(struct loader *loader, const struct node *place, struct slice name)
{
    const struct anchor *anchor = table_find(&loader->anchors, name);
    loader->weight += anchor ? anchor->weight : 0;
    if (!anchor)
        (void)document_fail(loader->document, place, loader->error, "unknown alias *%s", name.data);
    else if (loader->weight > EXPANDED_SIZE_MAX)
        (void)document_fail(loader->document, place, loader->error, "aliases expand past %d bytes", EXPANDED_SIZE_MAX);
    else
        return anchor->node;
    return NULL;
}

/* Loads the node that the current event starts. */
static const struct node *load_node(struct loader *loader, unsigned depth)
{
    struct arena *arena = loader->document->arena;
    struct node *node = arena_zeroed(arena, sizeof *node);
    node->line = loader->event.start_mark.line + 1;
    /* Every event that starts a node keeps its anchor first. */
    struct slice name = slice_of((const char *)loader->event.data.alias.anchor);
    name.data = name.data ? arena_text(arena, name) : NULL;
    if (loader->event.type == YAML_ALIAS_EVENT)
        return load_alias(loader, node, name);
    size_t weight_before = loader->weight;
    loader->weight += 8;
    if (!load_content(loader, node, depth))
        return NULL;
    if (name.data) {
        struct anchor *anchor = table_find(&loader->anchors, name);
        if (!anchor)
            table_insert(&loader->anchors, &(anchor = arena_zeroed(arena, sizeof *anchor))->entry, name);
        anchor->node = node;
        anchor->weight = loader->weight - weight_before;
    }
    return node;
}

static bool load_stream(struct loader *loader)
{
    static const struct node nothing = { .line = 1, .text = { "", 0 }, .is_plain = true };
    struct document *document = loader->document;
    document->root = &nothing;
    while (next_event(loader)) {
        if (loader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (loader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const struct node *root = next_event(loader) ? load_node(loader, 0) : NULL;
        if (!root)
            return false;
        if (!node_is_null(root) && !node_is_null(document->root))
            return document_fail(document, root, loader->error, "a second document; the file must hold one");
        if (!node_is_null(root))
            document->root = root;
    }
    return false;
}

/* JSON is YAML, except that libyaml refuses the surrogate pairs with which JSON escapes an emoji. */
static void join_surrogates(struct slice json, struct buffer *out)
{
    while (json.size) {
        size_t size = json.data[0] == '\\' ? 2 : 1;
        bool is_pair = size == 2 && json.size > 12 && strncasecmp(json.data, "\\ud", 3) == 0 &&
                       strchr("89abAB", json.data[3]) && strncasecmp(json.data + 6, "\\ud", 3) == 0;
        ARENA_AUTO struct arena arena = { 0 };
        if (is_pair) {
            struct json pair = { slice_of(arena_format(&arena, "\"%.12s\"", json.data)), KIND_STRING, true };
            buffer_append(out, scan_string(pair, &arena));
        } else {
            buffer_append(out, slice_head(json, size));
        }
        json = slice_after(json, is_pair ? 12 : size);
    }
}

bool document_load(struct document *document, const char *path, struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer content = { 0 };
    *document = (struct document){ .path = path, .arena = arena };
    return file_read(AT_FDCWD, path, FILE_SIZE_MAX, &content, error) &&
           document_read(document, path, buffer_slice(&content), arena, error);
}

bool document_read(struct document *document, const char *name, struct slice text, struct arena *arena,
                   struct error *error)
{
    *document = (struct document){ .path = name, .arena = arena };
    BUFFER_AUTO struct buffer joined = { 0 };
    struct loader loader = { .document = document, .text = text, .error = error };
    struct json json;
    if (scan_document(utf8_skip_mark(loader.text), &json) == SCAN_FINE) {
        join_surrogates(loader.text, &joined);
        loader.text = buffer_slice(&joined);
    }
    table_init(&loader.anchors);
    yaml_parser_initialize(&loader.parser);
    yaml_parser_set_input_string(&loader.parser, (const unsigned char *)loader.text.data, loader.text.size);
    bool loaded = load_stream(&loader);
    yaml_event_delete(&loader.event);
    yaml_parser_delete(&loader.parser);
    table_fini(&loader.anchors);
    return loaded;
}

static bool is_word(const struct node *node, const char *word)
{
    return node->kind == NODE_SCALAR && node->is_plain && strcasecmp(node->text.data, word) == 0;
}

bool node_is_null(const struct node *node)
{
    return is_word(node, "") || is_word(node, "~") || is_word(node, "null");
}

static void emit_scalar(const struct node *node, struct buffer *out)
{
    struct json json;
    if (node_is_null(node))
        emit_raw(out, NULL, NO_SLICE);
    else if (is_word(node, "true") || is_word(node, "false"))
        emit_boolean(out, NULL, is_word(node, "true"));
    else if (node->is_plain && scan_document(node->text, &json) == SCAN_FINE && json.kind == KIND_NUMBER)
        emit_raw(out, NULL, node->text);
    else
        emit_string(out, NULL, node->text);
}

void node_emit(const struct node *node, struct buffer *out)
{
    if (node->kind == NODE_SCALAR) {
        emit_scalar(node, out);
        return;
    }
    emit_open(out, NULL, node->kind == NODE_MAPPING ? '{' : '[');
    for (size_t index = 0; index < node->count; index++) {
        if (node->items[index].key)
            emit_foreign_key(out, node->items[index].key->text);
        node_emit(node->items[index].value, out);
    }
    emit_close(out, node->kind == NODE_MAPPING ? '}' : ']');
}

static bool store_value(const struct document *document, const struct node *value, const struct option_row *row,
                        void *target, struct error *error)
{
    if (value->kind != NODE_SCALAR || strlen(value->text.data) != value->text.size)
        return document_fail(document, value, error, "%s must be %s", row->name,
                             row->type == OPTION_LIST ? "a list of plain values" : "one plain value");
    if (option_store(row, value->text.data, target, document->arena, error))
        return true;
    error_add_context(error, "%s", row->name);
    return document_blame(document, value, error);
}

bool document_store(const struct document *document, const struct item *item, const struct option_row *rows,
                    const char *other_keys, void *target, struct error *error)
{
    const struct option_row *row = options_find(rows, item->key->text);
    const struct node *value = item->value;
    if (!row) {
        BUFFER_AUTO struct buffer names = { 0 };
        for (; rows->name; rows++)
            buffer_format(&names, "%s%s", names.size ? ", " : "", rows->name);
        return document_fail(document, item->key, error, "unknown key '%s'; the keys are: %s%s", item->key->text.data,
                             buffer_text(&names), other_keys);
    }
    if (row->type != OPTION_LIST || value->kind != NODE_SEQUENCE)
        return node_is_null(value) || store_value(document, value, row, target, error);
    for (size_t index = 0; index < value->count; index++)
        if (!store_value(document, value->items[index].value, row, target, error))
            return false;
    return true;
}

struct words words_joined(struct words first, struct words second, struct arena *arena)
{
    struct words both = { 0 };
    words_add_all(&both, first.items, arena);
    words_add_all(&both, second.items, arena);
    return both;
}
