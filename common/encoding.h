/* Bytes as text: hexadecimal and base64. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Writes 2 * size digits and a NUL. */
void hex_encode(const void *bytes, size_t size, char *out);
/* False unless the text is exactly 2 * size digits. */
bool hex_decode(struct slice text, void *bytes, size_t size);
/* Whether the text is exactly so many lower-case digits. */
bool is_hex(const char *text, size_t digits);
void base64_encode(struct buffer *out, struct slice bytes);
/* Stops at the padding, or at any other byte outside the alphabet. Returns how many digits it took. */
size_t base64_decode(struct buffer *out, struct slice text);
/* For a caller's text: anything but digits and padding is refused. `what` is for the error. */
bool base64_read(struct buffer *out, struct slice text, const char *what, struct error *error);
/* From the kernel. False only where a sandbox forbids the call. */
bool random_fill(void *bytes, size_t size);
/* `digits` random hexadecimal digits, at most 64 and even, and a NUL. For programs: it aborts on failure. */
void random_hex(char *out, size_t digits);
