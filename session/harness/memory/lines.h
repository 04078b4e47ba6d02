/* The text of a memories.jsonl, and the changes to it. No I/O. A line that is no memory is skipped, and kept. */
#pragma once

#include "common/options.h"

enum {
    MEMORY_CONTENT_SIZE_MAX = 4096,
    MEMORY_TAGS_MAX = 32,
    MEMORY_TAG_SIZE_MAX = 64,
    MEMORY_SESSIONS_MAX = 200,
    MEMORY_FILE_SIZE_MAX = 4 << 20,
};

/* In the order of their rank. */
enum memory_type {
    MEMORY_SESSION,
    MEMORY_INSIGHT,
    MEMORY_PINNED,
};

struct memory {
    const char *id, *agent, *content, *state, *created_at, *updated_at;
    enum memory_type type;
    struct words tags;
    const char *run_id, *session_id, *source; /* Each may be NULL. */
    struct slice metadata;                    /* JSON, or absent. */
    struct slice line;                        /* Where it was read. */
};

const char *memory_type_name(enum memory_type type);
bool memory_type_read(const char *name, enum memory_type *type);
/* Adds a tag in its normal form, unless it is there or empty. */
void memory_add_tag(struct memory *memory, struct slice tag, struct arena *arena);
/* Gives a new one its normal form, its times, and an id if it has none. Fails if it is empty or past a limit. */
bool memory_complete(struct memory *memory, struct arena *arena, struct error *error);
void memory_emit(const struct memory *memory, const char *key, struct buffer *out);

/* Adds a struct memory for each of the agent's, oldest first, and returns how many other lines there are. */
size_t memories_read(struct slice text, const char *agent, struct buffer *memories, struct arena *arena);
/*
 * One with the same id, or the same type and content, is replaced, and passes on its id, its age and its tags.
 * Session memories past the limit go, oldest first. On failure the text is as it was.
 */
bool memories_add(struct buffer *text, struct memory *memory, struct arena *arena, struct error *error);
/* With a NULL id, all of the agent's. Returns how many have gone. */
size_t memories_remove(struct buffer *text, const char *agent, const char *id);
