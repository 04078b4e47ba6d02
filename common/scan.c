#include "common/scan.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "common/utf8.h"

static bool stop(struct scanner *scanner, enum scan_failure failure)
{
    if (!scanner->failure)
        scanner->failure = failure;
    return false;
}

/* The next byte after white space, or NUL at the end. */
static inline char peek(struct scanner *scanner)
{
    for (; scanner->at < scanner->end; scanner->at++) {
        char byte = *scanner->at;
        if (byte > ' ' || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return byte;
    }
    return '\0';
}

static inline bool accept(struct scanner *scanner, char byte)
{
    bool found = scanner->at < scanner->end && *scanner->at == byte;
    scanner->at += found;
    return found;
}

const char *scan_skip_plain_scalar(const char *at, const char *end)
{
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

#ifdef __SSE2__
static HOT_INLINE __m128i mark_special(__m128i bytes)
{
    /* Flipping that bit puts the quote just after the controls; and being signed, what is past ASCII is before them. */
    __m128i is_low = _mm_cmplt_epi8(_mm_xor_si128(bytes, _mm_set1_epi8(2)), _mm_set1_epi8(' ' + 1));
    return _mm_or_si128(is_low, _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
}

static HOT_INLINE __m128i find_special(const char *at)
{
    return mark_special(_mm_loadu_si128((const void *)at));
}

__attribute__((noinline)) static const char *skip_long_plain(const char *at, const char *end)
{
    while (end - at >= 64 &&
           !_mm_movemask_epi8(_mm_or_si128(_mm_or_si128(find_special(at), find_special(at + 16)),
                                           _mm_or_si128(find_special(at + 32), find_special(at + 48)))))
        at += 64;
    for (; end - at >= 16; at += 16) {
        unsigned found = (unsigned)_mm_movemask_epi8(find_special(at));
        if (found)
            return at + __builtin_ctz(found);
    }
    return scan_skip_plain_scalar(at, end);
}
#endif

static HOT_INLINE const char *skip_plain(const char *at, const char *end)
{
#ifdef __SSE2__
    if (end - at < 16)
        return scan_skip_plain_scalar(at, end);
    unsigned found = (unsigned)_mm_movemask_epi8(find_special(at));
    return found ? at + __builtin_ctz(found) : skip_long_plain(at + 16, end);
#else
    return scan_skip_plain_scalar(at, end);
#endif
}

const char *scan_skip_plain(const char *at, const char *end)
{
    return skip_plain(at, end);
}

HOT_INLINE bool scan_is_plain(struct slice text)
{
    if (!text.size)
        return true;
    const char *end = text.data + text.size;
#ifdef __SSE2__
    /* A name is shorter than a vector, and nothing past it may be read. Its two ends, which may overlap, fill one. */
    if (text.size >= 8 && text.size <= 16)
        return !_mm_movemask_epi8(mark_special(_mm_unpacklo_epi64(_mm_loadu_si64(text.data), _mm_loadu_si64(end - 8))));
    if (text.size >= 4 && text.size < 8)
        return !(
            _mm_movemask_epi8(mark_special(_mm_unpacklo_epi32(_mm_loadu_si32(text.data), _mm_loadu_si32(end - 4)))) &
            0xff);
#endif
    return skip_plain(text.data, end) == end;
}

static bool is_hex(char byte)
{
    return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'f');
}

/* 0 if the backslash at `at` starts no valid escape. */
static size_t escape_size(const char *at, const char *end)
{
    if (end - at >= 6 && at[1] == 'u')
        return is_hex(at[2]) && is_hex(at[3]) && is_hex(at[4]) && is_hex(at[5]) ? 6 : 0;
    return end - at >= 2 && at[1] && strchr("\"\\/bfnrt", at[1]) ? 2 : 0;
}

/* Goes on from `at`, where a string stopped being plain. */
__attribute__((noinline)) static bool scan_rest_of_string(struct scanner *scanner, const char *at, struct json *value)
{
    const char *start = scanner->at, *end = scanner->end;
    bool escaped = false;
    while ((at = skip_plain(at, end)) < end && *at != '"') {
        bool is_wide = (signed char)*at < 0;
        size_t size = is_wide       ? utf8_character_size((struct slice){ at, (size_t)(end - at) })
                      : *at == '\\' ? escape_size(at, end)
                                    : 0;
        if (!size) {
            scanner->at = at;
            return stop(scanner, is_wide ? SCAN_ENCODING : SCAN_SYNTAX);
        }
        escaped |= !is_wide;
        at += size;
    }
    scanner->at = at;
    if (!accept(scanner, '"'))
        return stop(scanner, SCAN_SYNTAX);
    *value = (struct json){ { start, (size_t)(at + 1 - start) }, KIND_STRING, escaped };
    return true;
}

static HOT_INLINE bool scan_quoted(struct scanner *scanner, struct json *value)
{
    const char *start = scanner->at, *at = skip_plain(start + 1, scanner->end);
    if (at == scanner->end || *at != '"')
        return scan_rest_of_string(scanner, at, value);
    scanner->at = at + 1;
    *value = (struct json){ { start, (size_t)(at + 1 - start) }, KIND_STRING, false };
    return true;
}

static HOT_INLINE const char *skip_digits(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

static bool scan_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    scanner->at = skip_digits(start, scanner->end);
    return scanner->at > start || stop(scanner, SCAN_SYNTAX);
}

static bool scan_numeral(struct scanner *scanner)
{
    accept(scanner, '-');
    if (!accept(scanner, '0') && !scan_digits(scanner))
        return false;
    if (accept(scanner, '.') && !scan_digits(scanner))
        return false;
    if (!accept(scanner, 'e') && !accept(scanner, 'E'))
        return true;
    if (!accept(scanner, '+'))
        accept(scanner, '-');
    return scan_digits(scanner);
}

static bool scan_word(struct scanner *scanner, struct slice word)
{
    if (!slice_starts_with((struct slice){ scanner->at, (size_t)(scanner->end - scanner->at) }, word))
        return stop(scanner, SCAN_SYNTAX);
    scanner->at += word.size;
    return true;
}

struct scanner scan_begin(struct slice text, unsigned depth_max)
{
    const char *start = text.data ? text.data : "";
    return (struct scanner){ .at = start, .end = start + text.size, .depth_left = depth_max };
}

bool scan_enter(struct scanner *scanner, char bracket)
{
    if (scanner->failure || peek(scanner) != bracket)
        return false;
    if (!scanner->depth_left)
        return stop(scanner, SCAN_TOO_DEEP);
    scanner->depth_left--;
    scanner->at++;
    scanner->just_entered = true;
    return true;
}

static inline bool scan_next(struct scanner *scanner, char closing)
{
    if (scanner->failure)
        return false;
    bool is_first = scanner->just_entered;
    scanner->just_entered = false;
    if (peek(scanner) == closing) {
        scanner->at++;
        scanner->depth_left++;
        return false;
    }
    return is_first || accept(scanner, ',') || stop(scanner, SCAN_SYNTAX);
}

bool scan_next_element(struct scanner *scanner)
{
    return scan_next(scanner, ']');
}

__attribute__((noinline)) static bool scan_any_key(struct scanner *scanner, struct json *key)
{
    if (!scan_next(scanner, '}'))
        return false;
    if (peek(scanner) != '"' || !scan_quoted(scanner, key) || peek(scanner) != ':')
        return stop(scanner, SCAN_SYNTAX);
    scanner->at++;
    return true;
}

static HOT_INLINE bool next_key(struct scanner *scanner, struct json *key)
{
    if (scanner->at < scanner->end && *scanner->at == '}')
        return scan_next(scanner, '}');
#ifdef __SSE2__
    /* Programs write a short plain key with no space around it, and that takes one look. */
    const char *quote = scanner->at + !scanner->just_entered;
    if (scanner->end - scanner->at > 20 && !scanner->failure && *quote == '"' &&
        (scanner->just_entered || *scanner->at == ',')) {
        const char *end = quote + 1 + __builtin_ctz((unsigned)_mm_movemask_epi8(find_special(quote + 1)) | 1u << 16);
        if (end[0] == '"' && end[1] == ':') {
            *key = (struct json){ { quote, (size_t)(end + 1 - quote) }, KIND_STRING, false };
            scanner->at = end + 2;
            scanner->just_entered = false;
            return true;
        }
    }
#endif
    return scan_any_key(scanner, key);
}

bool scan_next_key(struct scanner *scanner, struct json *key)
{
    return next_key(scanner, key);
}

/* Consumes any value but a string, and tells its kind. */
static enum kind scan_unquoted(struct scanner *scanner, char first)
{
    struct json inner;
    switch (first) {
    case '{':
        for (scan_enter(scanner, '{'); scan_next_key(scanner, &inner);)
            scan_value(scanner, &inner);
        return KIND_OBJECT;
    case '[':
        for (scan_enter(scanner, '['); scan_next_element(scanner);)
            scan_value(scanner, &inner);
        return KIND_ARRAY;
    case 't':
    case 'f':
        scan_word(scanner, first == 't' ? SLICE("true") : SLICE("false"));
        return KIND_BOOLEAN;
    case 'n':
        scan_word(scanner, SLICE("null"));
        return KIND_NULL;
    default:
        scan_numeral(scanner);
        return KIND_NUMBER;
    }
}

/* Apart, so that scanning a string saves no registers for it. */
__attribute__((noinline)) static bool scan_other(struct scanner *scanner, char first, struct json *value)
{
    const char *start = scanner->at;
    enum kind kind = scan_unquoted(scanner, first);
    *value = (struct json){ { start, (size_t)(scanner->at - start) }, kind, false };
    return !scanner->failure;
}

static HOT_INLINE bool next_value(struct scanner *scanner, struct json *value)
{
    char first = peek(scanner);
    if (first == '"')
        return scan_quoted(scanner, value);
    /* Most numbers are ids. */
    const char *start = scanner->at, *at = first >= '1' && first <= '9' ? skip_digits(start + 1, scanner->end) : NULL;
    if (!at || at == scanner->end || *at == '.' || (*at | 0x20) == 'e')
        return scan_other(scanner, first, value);
    scanner->at = at;
    *value = (struct json){ { start, (size_t)(at - start) }, KIND_NUMBER, false };
    return true;
}

HOT_INLINE bool scan_value(struct scanner *scanner, struct json *value)
{
    return !scanner->failure && next_value(scanner, value);
}

bool scan_next_member(struct scanner *scanner, struct json *key, struct json *value)
{
    return next_key(scanner, key) && next_value(scanner, value);
}

bool scan_finish(struct scanner *scanner)
{
    if (scanner->failure)
        return false;
    peek(scanner);
    return scanner->at == scanner->end || stop(scanner, SCAN_SYNTAX);
}

enum scan_failure scan_document(struct slice text, struct json *value)
{
    struct scanner scanner = scan_begin(text, SCAN_DEPTH_MAX);
    if (!scan_value(&scanner, value) || !scan_finish(&scanner))
        *value = (struct json){ 0 };
    return scanner.failure;
}
