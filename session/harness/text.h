/* Changes to text, made in place. */
#pragma once

#include <ctype.h>

#include "common/buffer.h"

static inline char *text_lower(char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

/* For JSON from `start` on, in which a line can end only between two tokens. */
static inline void text_join_lines(struct buffer *json, size_t start)
{
    for (size_t index = start; index < json->size; index++)
        if (json->data[index] == '\n' || json->data[index] == '\r')
            json->data[index] = ' ';
}
