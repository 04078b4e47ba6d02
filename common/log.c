#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"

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
    fprintf(stderr, "%s %s: %s\n", clock_stamp(clock_wall_ms()), level, text);
}
