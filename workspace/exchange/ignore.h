/*
 * Which untracked paths a repository ignores. libgit2 1.5 drops a `!` rule that undoes a rule of another file, which
 * would lose files that git adds, and it looks at every .gitignore again for each path.
 */
#pragma once

#include <git2.h>

#include "common/buffer.h"
#include "common/memory.h"
#include "common/table.h"

struct ignore_rule {
    const struct ignore_rule *earlier;
    const char **segments; /* Between slashes. "**" stands for any number of them. */
    size_t segment_count;
    size_t depth; /* Of the directory that has the rule's file. */
    bool is_negated, wants_directory;
};

/* Puts a file's rules in front of `earlier`. */
const struct ignore_rule *ignore_parse(struct slice text, const char *directory, const struct ignore_rule *earlier,
                                       struct arena *arena);
/* By these rules alone, whatever they say of the directories above. */
bool ignore_matches(const struct ignore_rule *rules, const char *path, bool is_directory);

struct ignores;

struct ignores *ignores_new(git_repository *repository);
/* Accepts NULL. */
void ignores_free(struct ignores *ignores);
/* Takes `text` for the .gitignore of the directory at `path`, before anything below that is asked about. */
void ignores_override(struct ignores *ignores, const char *path, struct slice text);
/* `path` is within the repository's working directory. */
bool ignores_cover(struct ignores *ignores, const char *path, bool is_directory);
