/*
 * What a source holds, unpacked. Its files lie side by side in a draft under numbers, and their paths and links are
 * only in memory, so nothing that a source says decides where unpacking writes.
 */
#pragma once

#include "providers/skills/registry.h"

struct bundle_entry {
    const char *path;   /* Relative, composed UTF-8, with no "." or ".." in it. */
    const char *target; /* The path that a link leads to; NULL for a file. */
    const char *blob;   /* A file's name in the draft. */
    uint64_t size;
};

/* Zeroed but for the first two. */
struct bundle {
    struct actor_job *job;
    const struct draft *draft;
    struct bundle_entry *entries; /* Files and links, by path. */
    size_t count;
};

struct bundle_usage {
    uint64_t size, entry_count;
};

/* From a ZIP or tar archive, or a Markdown file, which becomes SKILL.md. A pipe can only carry tar. */
bool bundle_unpack(struct bundle *bundle, int source);
/* The index of the first entry whose path does not sort before this one. */
size_t bundle_search(const struct bundle *bundle, const char *path);
/* Adds to the usage, and fails past a source's limits. */
bool bundle_charge(struct bundle_usage *usage, uint64_t size, uint64_t entry_count, struct error *error);
bool bundle_check_depth(const char *path, struct error *error);
/* Whether a file or directory of this name is litter from an operating system or from git. */
bool bundle_is_litter(struct slice name);
