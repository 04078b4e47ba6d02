#include "common/options.h"

#include <ctype.h>
#include <strings.h>

#include "common/emit.h"
#include "common/units.h"

void words_add(struct words *words, const char *word, struct arena *arena)
{
    /* The array doubles whenever the count is a power of two. */
    if (!(words->count & (words->count - 1))) {
        const char **items = arena_zeroed(arena, (2 * words->count + 2) * sizeof *items);
        if (words->count)
            memcpy(items, words->items, words->count * sizeof *items);
        words->items = items;
    }
    words->items[words->count++] = word;
}

void words_add_all(struct words *words, const char *const *others, struct arena *arena)
{
    for (; others && *others; others++)
        words_add(words, *others, arena);
}

bool words_have(struct words words, const char *word)
{
    for (size_t index = 0; index < words.count; index++)
        if (strcmp(words.items[index], word) == 0)
            return true;
    return false;
}

static int compare_words(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void words_sort(struct words words)
{
    if (words.count)
        qsort(words.items, words.count, sizeof *words.items, compare_words);
}

struct words words_of(struct json array, struct arena *arena)
{
    struct words words = { 0 };
    SCAN_EACH (entry, array)
        words_add(&words, scan_text(entry.value, arena), arena);
    return words;
}

void words_emit(struct words words, const char *key, struct buffer *out)
{
    emit_open(out, key, '[');
    for (size_t index = 0; index < words.count; index++)
        emit_text(out, NULL, words.items[index]);
    emit_close(out, ']');
}

static bool name_matches(const char *name, struct slice given)
{
    for (size_t index = 0; index < given.size; index++)
        if (!name[index] || name[index] != (given.data[index] == '_' ? '-' : tolower((unsigned char)given.data[index])))
            return false;
    return !name[given.size];
}

bool is_spelled(const char *name, const char *given)
{
    for (; *given; given++)
        if (*given != '-' && *given != '_' && tolower((unsigned char)*given) != tolower((unsigned char)*name++))
            return false;
    return !*name;
}

const struct option_row *options_find(const struct option_row *rows, struct slice name)
{
    for (; rows->name; rows++)
        if (name_matches(rows->name, name) || (name.size == 1 && rows->letter && rows->letter == name.data[0]))
            return rows;
    return NULL;
}

static bool read_flag(const char *text, bool *flag, struct error *error)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
    for (size_t index = 0; index < COUNT_OF(words); index++)
        if (strcasecmp(text, words[index]) == 0) {
            *flag = index % 2;
            return true;
        }
    return fail(error, STATUS_INVALID_PARAMS, "'%s' is neither true nor false", text);
}

bool option_store(const struct option_row *row, const char *text, void *target, struct arena *arena,
                  struct error *error)
{
    void *place = (char *)target + row->offset;
    struct number *number = place;
    switch (row->type) {
    case OPTION_FLAG:
        return read_flag(text, place, error);
    case OPTION_TEXT:
        *(const char **)place = text;
        return true;
    case OPTION_LIST:
        words_add(place, text, arena);
        return true;
    case OPTION_COUNT:
        return (number->given = units_count(text, &number->value, error));
    case OPTION_DURATION:
        return (number->given = units_duration_ms(text, &number->value, error));
    default:
        return (number->given = units_bytes(text, &number->value, error));
    }
}

/* Negative numbers and prose that starts with a dash are values, not options. */
static bool looks_like_option(const char *word)
{
    if (word[0] != '-')
        return false;
    if (word[1] != '-')
        return isalpha((unsigned char)word[1]) && !word[2];
    return isalpha((unsigned char)word[2]) && word[strcspn(word, "= \n")] != ' ' && word[strcspn(word, "= \n")] != '\n';
}

/* Reads the option at `*index`, and steps over its value if that is a word of its own. */
static bool parse_option(const struct option_row *const *tables, struct words arguments, size_t *index, void *target,
                         struct arena *arena, struct error *error)
{
    const char *word = arguments.items[*index];
    struct slice value = slice_of(word + strspn(word, "-")), name = slice_split(&value, '=');
    const struct option_row *row = NULL;
    for (; *tables && !row; tables++)
        row = options_find(*tables, name);
    if (!row)
        return fail(error, STATUS_INVALID_PARAMS, "unknown option %.*s", (int)strcspn(word, "="), word);
    const char *text = value.data;
    if (!text && row->type == OPTION_FLAG)
        text = "true";
    if (!text && *index + 1 < arguments.count)
        text = arguments.items[++*index];
    if (!text)
        return fail(error, STATUS_INVALID_PARAMS, "--%s needs a value", row->name);
    return option_store(row, text, target, arena, error) || fail_within(error, "--%s", row->name);
}

bool options_parse(const struct option_row *const *tables, struct words arguments, void *target,
                   struct command_line *line, struct arena *arena, struct error *error)
{
    for (size_t index = 0; index < arguments.count; index++) {
        const char *word = arguments.items[index];
        if (strcmp(word, "--") == 0) {
            line->command = (struct words){ arguments.items + index + 1, arguments.count - index - 1 };
            break;
        }
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            line->wants_help = true;
        else if (!looks_like_option(word))
            words_add(&line->operands, word, arena);
        else if (!parse_option(tables, arguments, &index, target, arena, error))
            return false;
    }
    return true;
}

void options_describe(const struct option_row *rows, FILE *out)
{
    for (; rows->name; rows++) {
        char usage[64], letter[] = { '-', rows->letter, ',', ' ', '\0' };
        snprintf(usage, sizeof usage, "%s--%s %s", rows->letter ? letter : "", rows->name, rows->placeholder ?: "");
        fprintf(out, "  %-28s %s\n", usage, rows->help);
    }
}
