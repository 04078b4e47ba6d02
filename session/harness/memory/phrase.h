/* Text as memory compares it: by words, in any script and any case. */
#pragma once

#include "common/memory.h"

/* On one line, with single spaces, and none at either end. Control characters count as spaces. */
const char *phrase_collapsed(struct slice text, struct arena *arena);
const char *phrase_lowered(struct slice text, struct arena *arena);
/*
 * The words of a text in lower case, with a space before, between and after them. Chinese and Japanese have no spaces,
 * so there each two neighbouring characters are a word.
 */
const char *phrase_words(struct slice text, struct arena *arena);
/* What the last line of a message asks to have remembered; empty if it is no such request. */
struct slice phrase_to_remember(struct slice message, struct arena *arena);
