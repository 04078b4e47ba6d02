#include "session/harness/memory/phrase.h"

#include <locale.h>
#include <pthread.h>
#include <strings.h>
#include <wctype.h>

#include "common/buffer.h"
#include "common/utf8.h"

static locale_t unicode;

static void load_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL) ?: newlocale(LC_CTYPE_MASK, "C", NULL);
}

static uint32_t take_lowered(struct slice *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_unicode);
    return towlower_l(utf8_take(text), unicode);
}

static void append_character(struct buffer *out, uint32_t character)
{
    char bytes[4];
    buffer_append_bytes(out, bytes, utf8_encode(character, bytes));
}

static void end_word(struct buffer *out)
{
    if (out->size && out->data[out->size - 1] != ' ')
        buffer_append_byte(out, ' ');
}

const char *phrase_collapsed(struct slice text, struct arena *arena)
{
    BUFFER_AUTO struct buffer out = { 0 };
    while (text.size) {
        uint32_t character = utf8_take(&text);
        if (character <= ' ' || (character >= 0x7f && character <= 0xa0) || character == 0x3000)
            end_word(&out);
        else
            append_character(&out, character);
    }
    return arena_text(arena, slice_trimmed(buffer_slice(&out)));
}

const char *phrase_lowered(struct slice text, struct arena *arena)
{
    BUFFER_AUTO struct buffer out = { 0 };
    while (text.size)
        append_character(&out, take_lowered(&text));
    return arena_text(arena, buffer_slice(&out));
}

static bool is_unspaced(uint32_t character)
{
    return (character >= 0x3040 && character <= 0x9fff) || (character >= 0x20000 && character <= 0x3ffff);
}

const char *phrase_words(struct slice text, struct arena *arena)
{
    BUFFER_AUTO struct buffer out = { 0 };
    buffer_append_byte(&out, ' ');
    for (uint32_t earlier = 0, last = 0; text.size;) {
        uint32_t character = take_lowered(&text);
        bool begins_pair = is_unspaced(earlier) && is_unspaced(last) && is_unspaced(character);
        if (begins_pair || is_unspaced(last) != is_unspaced(character) || !iswalnum_l(character, unicode))
            end_word(&out);
        if (begins_pair)
            append_character(&out, last);
        if (iswalnum_l(character, unicode))
            append_character(&out, character);
        earlier = last;
        last = character;
    }
    end_word(&out);
    return arena_text(arena, buffer_slice(&out));
}

/* Each takes a list with bars between its choices. */
static bool ends_with_any(struct slice text, const char *choices)
{
    for (struct slice rest = slice_of(choices); rest.size;) {
        struct slice choice = slice_split(&rest, '|');
        if (text.size >= choice.size && strncasecmp(text.data + text.size - choice.size, choice.data, choice.size) == 0)
            return true;
    }
    return false;
}

static bool skip_any(const char **at, const char *choices)
{
    for (struct slice rest = slice_of(choices); rest.size;) {
        struct slice choice = slice_split(&rest, '|');
        if (strncasecmp(*at, choice.data, choice.size) == 0) {
            *at += choice.size;
            return true;
        }
    }
    return false;
}

/* "Please remember" is an order, and "I can't remember" is none. `before` starts with a space. */
static bool leads_to_order(struct slice before)
{
    const char *word = memrchr(before.data, ' ', before.size - 1);
    return before.data[before.size - 1] == ' ' &&
           (!word || word[1] == '@' ||
            ends_with_any(before, ". |, |; |: |! |? |- | please | and | also | now | just | always | you to "));
}

static const char *after_english_order(struct slice before, const char *at)
{
    if (!skip_any(&at, "remember that|remember|save this memory|save this fact|save memory|save fact|"
                       "store this memory|store this fact|store memory|store fact"))
        return NULL;
    skip_any(&at, ":|：");
    return *at == ' ' && leads_to_order(before) ? at : NULL;
}

static const char *after_chinese_order(struct slice before, const char *at)
{
    if (!skip_any(&at, "记住") || ends_with_any(before, "没|没有|不|未"))
        return NULL;
    skip_any(&at, ":|：|,|，");
    return at;
}

struct slice phrase_to_remember(struct slice message, struct arena *arena)
{
    message = slice_trimmed(message);
    const char *break_at = message.size ? memrchr(message.data, '\n', message.size) : NULL;
    message = slice_after(message, break_at ? (size_t)(break_at - message.data) : 0);
    const char *line = arena_format(arena, " %s", phrase_collapsed(message, arena));
    if (ends_with_any(slice_of(line), "?|？|吗"))
        return SLICE("");
    for (const char *at = line + 1; *at; at++) {
        struct slice before = { line, (size_t)(at - line) };
        const char *fact = after_english_order(before, at) ?: after_chinese_order(before, at);
        if (fact)
            return slice_trimmed(slice_of(fact));
    }
    return SLICE("");
}
