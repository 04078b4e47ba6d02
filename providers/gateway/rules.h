/* What --allow-host rules allow. No I/O. */
#pragma once

#include "common/destination.h"
#include "common/options.h"

bool rules_allow(struct words rules, const struct destination *destination);
/* The simplest rule that allows a destination. */
const char *rules_suggest(const struct destination *destination, struct arena *arena);
