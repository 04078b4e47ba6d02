/* One stamped line on standard error. Safe from any thread; control characters are masked, so a line stays one. */
#pragma once

#include "common/error.h"

/* "text", as for NULL, or "json": an object with time, level and message. Call before any thread starts. */
bool log_choose_format(const char *name, struct error *error);
bool log_is_json(void);

void log_line(const char *level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
