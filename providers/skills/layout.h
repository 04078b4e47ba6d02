/* Where the skills are in a bundle, and making a directory of each. Each call sets the job's error on failure. */
#pragma once

#include "providers/skills/bundle.h"

struct skill_root {
    const char *prefix;               /* Its directory with a slash at the end, or "". */
    const struct bundle_entry *entry; /* What serves as its SKILL.md; NULL if nothing does. */
};

/*
 * Adds a struct skill_root for each directory that has a SKILL.md and is not within another such. With no SKILL.md at
 * all, the whole bundle is one skill.
 */
bool layout_find(const struct bundle *bundle, struct buffer *roots);
/* The content of the root's SKILL.md; empty if it has none. */
bool layout_read(const struct bundle *bundle, const struct skill_root *root, struct buffer *out);
/* Makes the new directory `path` of all but the SKILL.md. A link becomes a copy of what it leads to. */
bool layout_build(const struct bundle *bundle, const struct skill_root *root, const char *path,
                  struct bundle_usage *usage);
