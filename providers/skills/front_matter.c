#include "providers/skills/front_matter.h"

#include <limits.h>
#include <strings.h>
#include <yaml.h>

#include "common/utf8.h"
#include "providers/skills/limits.h"
#include "providers/skills/unicode.h"

enum {
    DEPTH_MAX = 32,
    AGENT_DESCRIPTION_LENGTH_MAX = 1024,
};

#define PARSER_AUTO __attribute__((cleanup(yaml_parser_delete)))
#define DOCUMENT_AUTO __attribute__((cleanup(yaml_document_delete)))
#define EMITTER_AUTO __attribute__((cleanup(yaml_emitter_delete)))
#define fail_at(file, mark, error, ...)                                                                                \
    (error_set(error, STATUS_INVALID_PARAMS, __VA_ARGS__), fail_within(error, "line %zu", line_of(file, mark)))

bool skill_check_name(const char *name, struct error *error)
{
    struct slice text = slice_of(name), head = unicode_head(text, SKILL_NAME_LENGTH_MAX);
    return (head.size == text.size && text.size <= NAME_MAX && unicode_is_word(name, "-_")) ||
           fail(error, STATUS_INVALID_PARAMS, "the name '%.*s' must be 1 to %d letters, digits, '-' and '_'",
                SLICE_ARGS(head), SKILL_NAME_LENGTH_MAX);
}

bool skill_check_description(const char *description, struct error *error)
{
    if (strlen(description) > SKILL_DESCRIPTION_SIZE_MAX)
        return fail(error, STATUS_TOO_LARGE, "a description may have %d bytes", SKILL_DESCRIPTION_SIZE_MAX);
    for (const char *at = description; *at; at++)
        if ((unsigned char)*at < ' ' && !strchr("\t\n\r", *at))
            return fail(error, STATUS_INVALID_PARAMS, "a description must not hold control characters");
    return utf8_is_valid(slice_of(description)) || fail(error, STATUS_INVALID_PARAMS, "a description must be UTF-8");
}

static size_t line_of(const struct skill_file *file, yaml_mark_t mark)
{
    return file->header_line + mark.line;
}

static struct slice trim_end(struct slice text)
{
    while (text.size && strchr(" \t\n", text.data[text.size - 1]))
        text.size--;
    return text;
}

/* The text ends with a NUL. */
static bool split(struct skill_file *file, struct slice text, struct error *error)
{
    struct slice rest = slice_after(text, strspn(text.data, " \t\n"));
    size_t line = 1;
    for (const char *at = text.data; at < rest.data; at++)
        line += *at == '\n';
    *file = (struct skill_file){ .body = text, .header_line = line + 1 };
    if (!slice_is(trim_end(slice_split(&rest, '\n')), "---"))
        return true;
    for (const char *start = rest.data; rest.data;) {
        struct slice fence = trim_end(slice_split(&rest, '\n'));
        if (!slice_is(fence, "---") && !slice_is(fence, "..."))
            continue;
        file->header = (struct slice){ start, (size_t)(fence.data - start) };
        file->body = rest;
        return file->header.size <= SKILL_FRONT_MATTER_SIZE_MAX ||
               fail(error, STATUS_TOO_LARGE, "line %zu: the front matter may have %d bytes", line,
                    SKILL_FRONT_MATTER_SIZE_MAX);
    }
    return fail(error, STATUS_INVALID_PARAMS, "line %zu: the front matter has no line of --- to end it", line);
}

static void parser_open(yaml_parser_t *parser, const struct skill_file *file)
{
    yaml_parser_initialize(parser);
    yaml_parser_set_input_string(parser, (const unsigned char *)(file->header.data ?: ""), file->header.size);
}

static bool fail_to_parse(const struct skill_file *file, const yaml_parser_t *parser, struct error *error)
{
    yaml_mark_t mark = parser->problem_mark;
    const char *problem = parser->problem ?: "out of memory";
    if (parser->error == YAML_READER_ERROR)
        for (size_t index = 0; index < parser->problem_offset && index < file->header.size; index++)
            mark.line += file->header.data[index] == '\n';
    if (strstr(problem, "mapping values are not allowed"))
        return fail_at(file, mark, error, "%s; put a text that holds ': ' in quotes", problem);
    if (parser->context)
        return fail_at(file, mark, error, "%s (%s from line %zu)", problem, parser->context,
                       line_of(file, parser->context_mark));
    return fail_at(file, mark, error, "%s", problem);
}

/* A pass before loading, since libyaml takes quadratic time, and writes recursively, in the depth. */
static bool check_shape(const struct skill_file *file, struct error *error)
{
    PARSER_AUTO yaml_parser_t parser;
    parser_open(&parser, file);
    int depth = 0;
    for (yaml_event_t event; yaml_parser_parse(&parser, &event);) {
        yaml_event_type_t type = event.type;
        yaml_mark_t mark = event.start_mark;
        bool is_marker = (type == YAML_DOCUMENT_START_EVENT && !event.data.document_start.implicit) ||
                         (type == YAML_DOCUMENT_END_EVENT && !event.data.document_end.implicit);
        yaml_event_delete(&event);
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        if (depth > DEPTH_MAX)
            return fail_at(file, mark, error, "nested more than %d levels deep", DEPTH_MAX);
        if (is_marker)
            return fail_at(file, mark, error, "the line that ends the front matter must hold --- and nothing else");
        if (type == YAML_STREAM_END_EVENT)
            return true;
    }
    return fail_to_parse(file, &parser, error);
}

static bool load(const struct skill_file *file, yaml_document_t *document, struct error *error)
{
    PARSER_AUTO yaml_parser_t parser;
    parser_open(&parser, file);
    return yaml_parser_load(&parser, document) || fail_to_parse(file, &parser, error);
}

/* "" for a list or a mapping. */
static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = text_of(node);
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
}

/* Gives the scalar under a key of the root, or NULL. */
static bool find_scalar(struct skill_file *file, yaml_document_t *document, const char *wanted,
                        const yaml_node_t **found, struct error *error)
{
    const yaml_node_t *root = yaml_document_get_root_node(document);
    *found = NULL;
    for (yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(document, pair->key);
        if (strcmp(text_of(key), "<<") == 0)
            return fail_at(file, key->start_mark, error, "agents do not read '<<'; write the keys out");
        if (strcasecmp(text_of(key), wanted) != 0)
            continue;
        if (*found)
            return fail_at(file, key->start_mark, error, "'%s' is given twice", wanted);
        *found = yaml_document_get_node(document, pair->value);
        if ((*found)->type != YAML_SCALAR_NODE || strlen(text_of(*found)) != (*found)->data.scalar.length)
            return fail_at(file, key->start_mark, error, "'%s' must be text; put it in quotes", wanted);
        file->has_odd_keys |= key->data.scalar.length != strlen(wanted) || strcmp(text_of(key), wanted) != 0;
    }
    *found = *found && !is_null(*found) ? *found : NULL;
    return true;
}

bool skill_file_read(struct skill_file *file, struct slice bytes, struct arena *arena, struct error *error)
{
    struct slice text;
    DOCUMENT_AUTO yaml_document_t document = { 0 };
    if (!unicode_read_file(bytes, &text, arena, error) || !split(file, text, error) || !check_shape(file, error) ||
        !load(file, &document, error))
        return false;
    const yaml_node_t *root = yaml_document_get_root_node(&document), *name, *description;
    if (!root)
        return true;
    if (root->type != YAML_MAPPING_NODE)
        return fail_at(file, root->start_mark, error, "the front matter must have lines such as 'name: pdf'");
    if (!find_scalar(file, &document, "name", &name, error) ||
        !find_scalar(file, &document, "description", &description, error))
        return false;
    if (name) {
        file->name = arena_text(arena, slice_of(text_of(name)));
        file->name_line = line_of(file, name->start_mark);
    }
    file->description = description ? arena_text(arena, slice_of(text_of(description))) : NULL;
    return !description || skill_check_description(file->description, error) ||
           fail_within(error, "line %zu", line_of(file, description->start_mark));
}

static bool set_scalar(yaml_document_t *document, const char *key, struct slice value)
{
    yaml_node_pair_t fresh = {
        yaml_document_add_scalar(document, NULL, (yaml_char_t *)key, -1, YAML_PLAIN_SCALAR_STYLE),
        yaml_document_add_scalar(document, NULL, (yaml_char_t *)value.data, (int)value.size,
                                 YAML_DOUBLE_QUOTED_SCALAR_STYLE),
    };
    if (!fresh.key || !fresh.value)
        return false;
    const yaml_node_t *root = yaml_document_get_root_node(document);
    for (yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top; pair++)
        if (strcasecmp(text_of(yaml_document_get_node(document, pair->key)), key) == 0) {
            *pair = fresh;
            return true;
        }
    return yaml_document_append_mapping_pair(document, 1, fresh.key, fresh.value);
}

static int append_output(void *out, unsigned char *bytes, size_t size)
{
    buffer_append_bytes(out, bytes, size);
    return 1;
}

static bool rewrite_header(const struct skill_file *file, const char *name, struct slice description,
                           struct buffer *out, struct error *error)
{
    DOCUMENT_AUTO yaml_document_t document = { 0 };
    EMITTER_AUTO yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    if (!load(file, &document, error))
        return false;
    if (!yaml_document_get_root_node(&document)) {
        yaml_document_delete(&document);
        yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);
        yaml_document_add_mapping(&document, NULL, YAML_BLOCK_MAPPING_STYLE);
    }
    return (set_scalar(&document, "name", slice_of(name)) && set_scalar(&document, "description", description) &&
            yaml_emitter_dump(&emitter, &document)) ||
           fail(error, STATUS_INVALID_PARAMS, "cannot write the front matter: %s",
                emitter.problem ?: "it is not UTF-8");
}

static struct slice description_for_agents(const struct skill_file *file, const char *name, const char *description)
{
    struct slice text = slice_of(description), rest = file->body;
    while (!trim_end(text).size && rest.data) {
        text = trim_end(slice_split(&rest, '\n'));
        while (text.size && strchr("# \t", text.data[0]))
            text = slice_after(text, 1);
        for (size_t index = 0; index < text.size; index++)
            text.size = (unsigned char)text.data[index] < ' ' ? index : text.size;
    }
    return trim_end(text).size ? unicode_head(text, AGENT_DESCRIPTION_LENGTH_MAX) : slice_of(name);
}

bool skill_file_write(const struct skill_file *file, const char *name, const char *description, struct buffer *out,
                      struct error *error)
{
    struct slice shown = description_for_agents(file, name, description);
    buffer_append_text(out, "---\n");
    if (!file->has_odd_keys && slice_is(slice_of(file->name), name) && slice_equals(slice_of(file->description), shown))
        buffer_append(out, file->header);
    else if (!rewrite_header(file, name, shown, out, error))
        return false;
    buffer_append_text(out, "---\n");
    buffer_append(out, file->body);
    /* What is written has to be read again, at the next change. */
    ARENA_AUTO struct arena arena = { 0 };
    struct skill_file written;
    if (out->size > SKILL_FILE_SIZE_MAX)
        return fail(error, STATUS_TOO_LARGE, "larger than the limit of %d bytes", SKILL_FILE_SIZE_MAX);
    return skill_file_read(&written, buffer_slice(out), &arena, error) || fail_within(error, "once it is rewritten");
}
