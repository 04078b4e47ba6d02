/* Debian's Mbed TLS calls glibc's checked forms of these functions, which musl lacks. The checks are kept. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GLIBC_FUNCTION(name) __asm__(name) __attribute__((used))

void *checked_memcpy(void *to, const void *from, size_t size, size_t room) GLIBC_FUNCTION("__memcpy_chk");
void *checked_memset(void *to, int byte, size_t size, size_t room) GLIBC_FUNCTION("__memset_chk");
int checked_vsnprintf(char *to, size_t size, int level, size_t room, const char *format, va_list arguments)
    GLIBC_FUNCTION("__vsnprintf_chk") __attribute__((format(printf, 5, 0)));
int checked_snprintf(char *to, size_t size, int level, size_t room, const char *format, ...)
    GLIBC_FUNCTION("__snprintf_chk") __attribute__((format(printf, 5, 6)));
int checked_printf(int level, const char *format, ...) GLIBC_FUNCTION("__printf_chk")
    __attribute__((format(printf, 2, 3)));

static size_t within(size_t size, size_t room)
{
    if (size > room)
        abort();
    return size;
}

void *checked_memcpy(void *to, const void *from, size_t size, size_t room)
{
    return memcpy(to, from, within(size, room));
}

void *checked_memset(void *to, int byte, size_t size, size_t room)
{
    return memset(to, byte, within(size, room));
}

int checked_vsnprintf(char *to, size_t size, int level, size_t room, const char *format, va_list arguments)
{
    return vsnprintf(to, within(size, room), format, arguments);
}

int checked_snprintf(char *to, size_t size, int level, size_t room, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = checked_vsnprintf(to, size, level, room, format, arguments);
    va_end(arguments);
    return count;
}

int checked_printf(int level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = vprintf(format, arguments);
    va_end(arguments);
    return count;
}
