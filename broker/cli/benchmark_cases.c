/* A file of cases. A misspelled expectation would pass unseen, so every key is checked. */
#include "broker/cli/benchmark.h"
#include "broker/document.h"

struct key {
    const char *name;
    enum kind kind;
};

static const struct key case_keys[] = {
    { "id", KIND_STRING },         { "question", KIND_STRING },
    { "history", KIND_ARRAY },     { "model", KIND_OBJECT },
    { "uiVariant", KIND_OBJECT },  { "mentions", KIND_OBJECT },
    { "attachments", KIND_ARRAY }, { "metadata", KIND_OBJECT },
    { "expect", KIND_OBJECT },     { 0 },
};

static const struct key expect_keys[] = {
    { "requiredTextIncludes", KIND_ARRAY },
    { "forbiddenTextIncludes", KIND_ARRAY },
    { "requiredEventLabels", KIND_ARRAY },
    { "requiredToolResults", KIND_ARRAY },
    { "requireDynamicWorker", KIND_BOOLEAN },
    { "maxFirstEventMs", KIND_NUMBER },
    { "maxTotalMs", KIND_NUMBER },
    { "minScore", KIND_NUMBER },
    { 0 },
};

struct json benchmark_member(struct json object, const char *name)
{
    ARENA_AUTO struct arena arena = { 0 };
    SCAN_EACH (entry, object)
        if (is_spelled(name, scan_text(entry.key, &arena)) && entry.value.kind != KIND_NULL)
            return entry.value;
    return (struct json){ 0 };
}

static bool has_kind(const struct node *node, enum kind kind, bool lists_texts)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json value;
    uint64_t unused;
    node_emit(node, &text);
    scan_document(buffer_slice(&text), &value);
    SCAN_EACH (entry, value)
        if (lists_texts && entry.value.kind != KIND_STRING)
            return false;
    return value.kind == KIND_NULL || (value.kind == kind && (kind != KIND_NUMBER || scan_unsigned(value, &unused)));
}

static bool check_mapping(const struct document *document, const struct node *mapping, const struct key *keys,
                          struct error *error)
{
    static const char *const kinds[] = { [KIND_BOOLEAN] = "true or false",
                                         [KIND_NUMBER] = "a number from 0 up",
                                         [KIND_STRING] = "a text in quotes",
                                         [KIND_ARRAY] = "a list",
                                         [KIND_OBJECT] = "an object" };
    for (size_t index = 0; mapping->kind == NODE_MAPPING && index < mapping->count; index++) {
        const struct item *item = &mapping->items[index];
        const struct key *key = keys;
        while (key->name && !is_spelled(key->name, item->key->text.data))
            key++;
        if (!key->name)
            return document_fail(document, item->key, error, "unknown key '%.60s'", item->key->text.data);
        bool lists_texts = keys == expect_keys && key->kind == KIND_ARRAY;
        if (!has_kind(item->value, key->kind, lists_texts))
            return document_fail(document, item->key, error, "%s must be %s%s", key->name, kinds[key->kind],
                                 lists_texts ? " of texts" : "");
    }
    return true;
}

static const struct node *node_at(const struct node *mapping, const char *name)
{
    for (size_t index = 0; mapping->kind == NODE_MAPPING && index < mapping->count; index++)
        if (is_spelled(name, mapping->items[index].key->text.data) && !node_is_null(mapping->items[index].value))
            return mapping->items[index].value;
    return NULL;
}

static bool check_case(const struct document *document, const struct node *node, struct error *error)
{
    const struct node *question = node_at(node, "question"), *expect = node_at(node, "expect");
    if (!check_mapping(document, node, case_keys, error))
        return false;
    if (!node_at(node, "id") || !question || !slice_trimmed(question->text).size)
        return document_fail(document, node, error, "a case needs an id and a question");
    return !expect || check_mapping(document, expect, expect_keys, error);
}

bool benchmark_read_cases(const char *path, struct json *cases, struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct document document;
    if (!document_load(&document, path, arena, error))
        return false;
    const struct node *list = node_at(document.root, "cases") ?: document.root;
    if (list->kind != NODE_SEQUENCE || !list->count)
        return document_fail(&document, list, error, "expected a list of at least one case, or one under `cases`");
    for (size_t index = 0; index < list->count; index++)
        if (!check_case(&document, list->items[index].value, error))
            return false;
    node_emit(list, &text);
    *cases = (struct json){ slice_of(arena_text(arena, buffer_slice(&text))), KIND_ARRAY };
    return true;
}
