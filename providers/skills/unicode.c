#include "providers/skills/unicode.h"

#include <archive_entry.h>
#include <iconv.h>
#include <pthread.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

#include "common/utf8.h"

static locale_t utf8_locale;

static void load_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

locale_t unicode_enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
    return uselocale(utf8_locale);
}

void unicode_leave(const locale_t *before)
{
    uselocale(*before);
}

struct slice unicode_convert(struct slice bytes, const char *encoding, struct arena *arena)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return NO_SLICE;
    size_t room = 3 * bytes.size;
    char *text = arena_zeroed(arena, room + 1), *out = text, *in = (char *)bytes.data;
    bool is_valid = iconv(converter, &in, &bytes.size, &out, &room) != (size_t)-1;
    iconv_close(converter);
    return is_valid ? (struct slice){ text, (size_t)(out - text) } : NO_SLICE;
}

/* libarchive composes the UTF-8 names that it is given, which spares a library of Unicode tables. */
const char *unicode_compose(const char *text, struct arena *arena)
{
    LOCALE_AUTO locale_t before = unicode_enter();
    struct archive_entry *entry = archive_entry_new();
    bool is_composed = entry && archive_entry_update_pathname_utf8(entry, text);
    const char *result = arena_text(arena, slice_of((is_composed ? archive_entry_pathname(entry) : NULL) ?: text));
    archive_entry_free(entry);
    return result;
}

/* NULL for UTF-8. Without a mark, the first character gives UTF-16 away, since Markdown starts with ASCII. */
static const char *wide_encoding_of(struct slice bytes)
{
    if (slice_starts_with(bytes, SLICE("\xff\xfe\0\0")) || slice_starts_with(bytes, SLICE("\0\0\xfe\xff")))
        return "UTF-32";
    if (slice_starts_with(bytes, SLICE("\xff\xfe")) || slice_starts_with(bytes, SLICE("\xfe\xff")))
        return "UTF-16";
    if (bytes.size < 2 || !bytes.data[0] == !bytes.data[1])
        return NULL;
    return bytes.data[0] ? "UTF-16LE" : "UTF-16BE";
}

bool unicode_read_file(struct slice bytes, struct slice *text, struct arena *arena, struct error *error)
{
    const char *encoding = wide_encoding_of(bytes);
    struct slice rest = encoding ? unicode_convert(bytes, encoding, arena) : bytes;
    if (!rest.data)
        return fail(error, STATUS_INVALID_PARAMS, "line 1: it starts as %s, but does not go on so", encoding);
    char *start = arena_zeroed(arena, rest.size + 1), *end = start;
    size_t line = 1;
    while (utf8_skip_mark(rest).size < rest.size)
        rest = utf8_skip_mark(rest);
    for (size_t size; rest.size; rest = slice_after(rest, size)) {
        if (!rest.data[0])
            return fail(error, STATUS_INVALID_PARAMS, "line %zu: a NUL byte, which text does not have", line);
        if (!(size = utf8_character_size(rest)))
            return fail(error, STATUS_INVALID_PARAMS, "line %zu: this is not UTF-8; save the file as UTF-8", line);
        bool ends_line = rest.data[0] == '\r' || rest.data[0] == '\n';
        end = slice_put(end, ends_line ? SLICE("\n") : slice_head(rest, size));
        size += slice_starts_with(rest, SLICE("\r\n"));
        line += ends_line;
    }
    *text = (struct slice){ start, (size_t)(end - start) };
    return true;
}

struct slice unicode_head(struct slice text, size_t length_max)
{
    size_t size = 0;
    for (size_t length = 0; length < length_max && size < text.size; length++)
        size += utf8_character_size(slice_after(text, size)) ?: 1;
    return slice_head(text, size);
}

/* In lower case; empty if the text is not UTF-8. The thread must be in the UTF-8 locale. */
static const wchar_t *fold(const char *text, struct arena *arena)
{
    size_t room = strlen(text) + 1;
    wchar_t *wide = arena_zeroed(arena, room * sizeof *wide);
    if (mbstowcs(wide, text, room) == (size_t)-1)
        return L"";
    for (wchar_t *at = wide; *at; at++)
        *at = (wchar_t)towlower((wint_t)*at);
    return wide;
}

bool unicode_is_word(const char *text, const char *others)
{
    LOCALE_AUTO locale_t before = unicode_enter();
    ARENA_AUTO struct arena arena = { 0 };
    const wchar_t *wide = fold(text, &arena);
    for (const wchar_t *at = wide; *at; at++) {
        bool is_mark = at > wide && iswctype((wint_t)*at, wctype("combining"));
        if (!iswalnum((wint_t)*at) && !is_mark && !(*at < 0x80 && strchr(others, *at)))
            return false;
    }
    return *wide;
}

bool unicode_contains(const char *text, const char *part)
{
    LOCALE_AUTO locale_t before = unicode_enter();
    ARENA_AUTO struct arena arena = { 0 };
    return wcsstr(fold(unicode_compose(text, &arena), &arena), fold(unicode_compose(part, &arena), &arena));
}
