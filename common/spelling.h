/*
 * Any bytes as a JSON string, without loss. UTF-8 stands as it is; each other byte 0xNN is the lone surrogate \udcNN,
 * which no text holds. Python spells file names the same way.
 */
#pragma once

#include "common/buffer.h"
#include "common/scan.h"

void emit_spelled(struct buffer *out, const char *key, struct slice bytes);
/* A NUL-terminated copy. Absent for anything but a string. */
struct slice spelling_read(struct json string, struct arena *arena);
