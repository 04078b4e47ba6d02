/* UTF-8 as RFC 3629 has it: shortest forms only, no surrogates, nothing past U+10FFFF. */
#pragma once

#include <stdint.h>

#include "common/slice.h"

/* The size of the character that starts `text`, which must not be empty; 0 if it is not a valid one. */
size_t utf8_character_size(struct slice text);
/* Takes the first character off `text`, which must not be empty. A byte that starts none is U+FFFD. */
uint32_t utf8_take(struct slice *text);
bool utf8_is_valid(struct slice text);
/* Writes up to four bytes and returns how many. A lone surrogate takes three, so that it can be escaped again. */
size_t utf8_encode(uint32_t code_point, char *out);
/* The text after a leading byte order mark, if there is one. */
struct slice utf8_skip_mark(struct slice text);
