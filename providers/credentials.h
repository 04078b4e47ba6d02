/* Keeping credentials out of a copy of someone's settings. */
#pragma once

#include "common/buffer.h"

/*
 * Copies text in which values are written as in JSON or TOML, with "" for each string whose key ends in a word such as
 * token, key or password. It goes by names, so it guards against accidents and no more.
 */
void credentials_blank(struct slice text, struct buffer *out);
/* Whether a setting or a variable of this name is taken to hold one. */
bool credentials_have_name(struct slice name);
