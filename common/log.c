#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "common/clock.h"
#include "common/emit.h"

static void write_text(const char *level, const char *text)
{
    fprintf(stderr, "%s %s: %s\n", clock_stamp(clock_wall_ms()), level, text);
}

static void write_json(const char *level, const char *text)
{
    BUFFER_AUTO struct buffer line = { 0 };
    emit_open(&line, NULL, '{');
    emit_time(&line, "time", clock_wall_ms());
    emit_text(&line, "level", level);
    emit_text(&line, "message", text);
    fprintf(stderr, "%s}\n", buffer_text(&line));
}

static void (*write_line)(const char *level, const char *text) = write_text;

bool log_choose_format(const char *name, struct error *error)
{
    if (name && strcasecmp(name, "json") == 0)
        write_line = write_json;
    return !name || log_is_json() || strcasecmp(name, "text") == 0 ||
           fail(error, STATUS_INVALID_PARAMS, "log-format must be text or json, not '%s'", name);
}

bool log_is_json(void)
{
    return write_line == write_json;
}

void log_line(const char *level, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    write_line(level, text);
}
