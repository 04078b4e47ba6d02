/* The half of scan.h that reads values which have been checked. */
#include "common/scan.h"
#include "common/utf8.h"

struct entries scan_entries(struct json container)
{
    struct entries entries = { .scanner = scan_begin(container.text, SCAN_DEPTH_MAX),
                               .is_object = container.kind == KIND_OBJECT };
    entries.is_open = scan_enter(&entries.scanner, entries.is_object ? '{' : '[');
    return entries;
}

bool scan_next_entry(struct entries *entries)
{
    struct scanner *scanner = &entries->scanner;
    entries->is_open = entries->is_open &&
                       (entries->is_object ? scan_next_key(scanner, &entries->key) : scan_next_element(scanner)) &&
                       scan_value(scanner, &entries->value);
    return entries->is_open;
}

size_t scan_count(struct json container)
{
    size_t count = 0;
    SCAN_EACH (entry, container)
        count++;
    return count;
}

struct json scan_get(struct json object, const char *key)
{
    struct json found = { 0 };
    SCAN_EACH (entry, object)
        if (scan_string_is(entry.key, slice_of(key)))
            found = entry.value;
    return found;
}

static uint32_t read_hex4(const char *digits)
{
    uint32_t value = 0;
    for (int index = 0; index < 4; index++)
        value = value << 4 | (uint32_t)(digits[index] <= '9' ? digits[index] - '0' : (digits[index] | 0x20) - 'a' + 10);
    return value;
}

/* Decodes the byte or escape that starts `rest` into at most four bytes, and returns how many. */
static size_t decode_next(struct slice *rest, char *out)
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    const char *at = rest->data;
    if (at[0] != '\\' || at[1] != 'u') {
        size_t size = at[0] == '\\' ? 2 : 1;
        const char *letter = size == 2 ? strchr(letters, at[1]) : NULL;
        *out = *(letter ? &controls[letter - letters] : &at[size - 1]);
        *rest = slice_after(*rest, size);
        return 1;
    }
    uint32_t code_point = read_hex4(at + 2);
    *rest = slice_after(*rest, 6);
    if (code_point >> 10 == 0xd800 >> 10 && slice_starts_with(*rest, SLICE("\\u"))) {
        uint32_t low = read_hex4(rest->data + 2);
        if (low >> 10 == 0xdc00 >> 10) {
            code_point = 0x10000 + ((code_point & 0x3ff) << 10 | (low & 0x3ff));
            *rest = slice_after(*rest, 6);
        }
    }
    return utf8_encode(code_point, out);
}

static struct slice content_of(struct json string)
{
    return (struct slice){ string.text.data + 1, string.text.size - 2 };
}

bool scan_escaped_is(struct json string, struct slice text)
{
    struct slice rest = content_of(string);
    while (rest.size) {
        char bytes[4];
        size_t size = decode_next(&rest, bytes);
        if (!text.data || size > text.size || memcmp(text.data, bytes, size) != 0)
            return false;
        text = slice_after(text, size);
    }
    return text.size == 0;
}

struct slice scan_string(struct json string, struct arena *arena)
{
    if (string.kind != KIND_STRING)
        return NO_SLICE;
    struct slice rest = content_of(string);
    if (!string.escaped)
        return rest;
    char *decoded = arena_zeroed(arena, rest.size + 1);
    size_t size = 0;
    while (decoded && rest.size)
        size += decode_next(&rest, decoded + size);
    return (struct slice){ decoded, size };
}

const char *scan_text(struct json string, struct arena *arena)
{
    struct slice content = scan_string(string, arena);
    const char *text = string.escaped ? content.data : arena_text(arena, content);
    return text ? text : "";
}

/* The exponent in `rest`, kept small enough that sums with it cannot overflow. */
static long read_exponent(struct slice rest)
{
    long exponent = 0;
    for (size_t index = 0; index < rest.size; index++)
        if (rest.data[index] >= '0' && rest.data[index] <= '9' && exponent < 100000000)
            exponent = exponent * 10 + (rest.data[index] - '0');
    return rest.size > 1 && rest.data[1] == '-' ? -exponent : exponent;
}

/* A number with a fraction, an exponent or so many digits that it may overflow. */
static bool read_scaled(struct json number, size_t whole_size, uint64_t *out)
{
    const char *digits = number.text.data;
    size_t mantissa_size = whole_size;
    while (mantissa_size < number.text.size && (digits[mantissa_size] | 0x20) != 'e')
        mantissa_size++;
    long places = (long)whole_size + read_exponent(slice_after(number.text, mantissa_size));
    uint64_t value = 0;
    for (size_t index = 0; places > 0 && (index < mantissa_size || value); index++) {
        if (index < mantissa_size && digits[index] == '.')
            continue;
        if (value > (UINT64_C(1) << 63) / 10)
            return false;
        value = value * 10 + (index < mantissa_size ? (uint64_t)(digits[index] - '0') : 0);
        places--;
    }
    *out = value;
    return value <= UINT64_C(1) << 63;
}

bool scan_unsigned(struct json number, uint64_t *out)
{
    if (number.kind != KIND_NUMBER || number.text.data[0] == '-')
        return false;
    const char *digits = number.text.data;
    size_t whole_size = 0;
    uint64_t whole = 0;
    while (whole_size < number.text.size && digits[whole_size] >= '0' && digits[whole_size] <= '9')
        whole = whole * 10 + (uint64_t)(digits[whole_size++] - '0');
    if (whole_size < number.text.size || whole_size > 18)
        return read_scaled(number, whole_size, out);
    *out = whole;
    return true;
}

uint64_t scan_number(struct json number)
{
    uint64_t value;
    return scan_unsigned(number, &value) ? value : 0;
}
