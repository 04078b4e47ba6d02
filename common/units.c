#include "common/units.h"

#include <inttypes.h>
#include <strings.h>

#define QUANTITY_MAX (UINT64_C(1) << 50)

struct unit {
    const char *name;
    uint64_t factor;
};

static const struct unit count_units[] = { { "", 1 }, { 0 } };
static const struct unit time_units[] = { { "", 1000 },     { "ms", 1 },       { "s", 1000 },
                                          { "sec", 1000 },  { "min", 60000 },  { "m", 60000 },
                                          { "h", 3600000 }, { "d", 86400000 }, { 0 } };
static const struct unit size_units[] = { { "", 1 },         { "b", 1 },         { "k", 1 << 10 },
                                          { "kb", 1 << 10 }, { "kib", 1 << 10 }, { "m", 1 << 20 },
                                          { "mb", 1 << 20 }, { "mib", 1 << 20 }, { "g", 1 << 30 },
                                          { "gb", 1 << 30 }, { "gib", 1 << 30 }, { "ki", 1 << 10 },
                                          { "mi", 1 << 20 }, { "gi", 1 << 30 },  { 0 } };

/* Reads one number and its unit. */
static bool read_term(const char **text, const struct unit *units, uint64_t *value)
{
    const char *at = *text;
    uint64_t digits = 0, scale = 0;
    for (; digits < QUANTITY_MAX && scale < QUANTITY_MAX && ((*at >= '0' && *at <= '9') || (*at == '.' && !scale));
         at++) {
        scale = *at == '.' ? 1 : scale * 10;
        digits = *at == '.' ? digits : digits * 10 + (uint64_t)(*at - '0');
    }
    if (at == *text || scale == 1)
        return false;
    at += strspn(at, " ");
    size_t size = strcspn(at, "0123456789. ");
    while (units->name && (strlen(units->name) != size || strncasecmp(at, units->name, size) != 0))
        units++;
    /* A number with no unit must stand alone, or "1 500" would read as 501. */
    if (!units->name || (!size && *at) || digits >= QUANTITY_MAX / units->factor ||
        (scale && units->factor == 1 && digits % scale))
        return false;
    *value = digits * units->factor / (scale ? scale : 1);
    *text = at + size + strspn(at + size, " ");
    return true;
}

bool units_count(const char *text, uint64_t *count, struct error *error)
{
    const char *rest = text;
    return read_term(&rest, count_units, count) ||
           fail(error, STATUS_INVALID_PARAMS, "'%s' is not a whole number", text);
}

bool units_duration_ms(const char *text, uint64_t *duration_ms, struct error *error)
{
    const char *rest = text;
    *duration_ms = 0;
    for (uint64_t term; *duration_ms < QUANTITY_MAX && read_term(&rest, time_units, &term);) {
        *duration_ms += term;
        if (!*rest)
            return true;
    }
    return fail(error, STATUS_INVALID_PARAMS, "'%s' is not a duration such as 500ms, 30s, 15m or 2h", text);
}

bool units_bytes(const char *text, uint64_t *bytes, struct error *error)
{
    const char *rest = text;
    return (read_term(&rest, size_units, bytes) && !*rest) ||
           fail(error, STATUS_INVALID_PARAMS, "'%s' is not a size such as 4096, 64K or 512M", text);
}

const char *units_describe_duration(uint64_t duration_ms, struct arena *arena)
{
    uint64_t seconds = duration_ms / 1000;
    if (seconds < 1)
        return arena_format(arena, "%" PRIu64 "ms", duration_ms);
    if (seconds < 60)
        return arena_format(arena, "%" PRIu64 ".%" PRIu64 "s", seconds, duration_ms / 100 % 10);
    if (seconds < 3600)
        return arena_format(arena, "%" PRIu64 "m%02" PRIu64 "s", seconds / 60, seconds % 60);
    return arena_format(arena, "%" PRIu64 "h%02" PRIu64 "m", seconds / 3600, seconds / 60 % 60);
}
