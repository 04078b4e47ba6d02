/*
 * A tree of files as a stream: entries, each regular file followed by its content. A directory, an archive and a
 * conduit can each be the source or the sink, so one transfer is the same code on either side of a sandbox's wall.
 */
#pragma once

#include <sys/stat.h>

#include "common/conduit.h"
#include "common/memory.h"

struct file_entry {
    const char *path; /* Relative. */
    const char *link; /* What a symbolic link holds; for a mode without a type, the path that this is a hard link to. */
    uint64_t mode, size;
    int64_t time; /* Of modification, in seconds. */
};

struct file_sink {
    bool (*begin)(struct file_sink *sink, const struct file_entry *entry, struct error *error);
    bool (*write)(struct file_sink *sink, struct slice content, struct error *error);
    /* Frees the sink. With `is_whole` it first completes its work, which can fail; without, it returns false. */
    bool (*finish)(struct file_sink *sink, bool is_whole, struct error *error);
};

/* What a sink has done. `skipped` gets the first paths that are no file, directory or link, as JSON elements. */
struct file_tally {
    uint64_t files, bytes, skipped_count;
    struct buffer skipped;
};

/* Counts the entry, and says whether it can be stored. */
bool tally_entry(struct file_tally *tally, const struct file_entry *entry);
/* As members of an open object. */
void tally_emit(const struct file_tally *tally, struct buffer *out);

/* Each source finishes its sink, whatever happens. */
bool stream_directory(const char *path, struct file_sink *sink, struct error *error);
/* Entries alone, with no size. Their `time` is a stamp that changes whenever the file may have. */
bool stream_stamps(const char *path, struct file_sink *sink, struct error *error);
/* Only the paths in `names`, each with its NUL, and not what is below them. One that has gone is passed over. */
bool stream_named(const char *path, struct slice names, struct file_sink *sink, struct error *error);
bool stream_conduit(struct conduit *conduit, struct file_sink *sink, struct error *error);

/* Makes the directory if need be. It follows no link below it, and refuses a path that would leave it. */
struct file_sink *sink_to_directory(const char *path, struct file_tally *tally);
struct file_sink *sink_to_conduit(struct conduit *conduit);
