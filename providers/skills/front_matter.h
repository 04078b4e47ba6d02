/* A SKILL.md: YAML between two lines of "---", and then Markdown. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/memory.h"

/* Zeroed is an empty file. */
struct skill_file {
    struct slice header, body;      /* In UTF-8 with LF, without the lines of "---". */
    const char *name, *description; /* NULL if the header has none. */
    size_t header_line, name_line;
    bool has_odd_keys; /* Such as "Name", which agents would not find. */
};

/* An error starts with "line N: ". What it reads is in the arena. */
bool skill_file_read(struct skill_file *file, struct slice bytes, struct arena *arena, struct error *error);
/*
 * The file as agents need it: with this name, and a description of 1 to 1,024 characters, for which the body's first
 * line stands in if need be. A header that has both already is kept as it was written.
 */
bool skill_file_write(const struct skill_file *file, const char *name, const char *description, struct buffer *out,
                      struct error *error);

bool skill_check_name(const char *name, struct error *error);
bool skill_check_description(const char *description, struct error *error);
