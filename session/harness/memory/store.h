/*
 * An agent's memories.jsonl in the runs' workspace. A copy is kept, and read again only if someone else has changed
 * the file. Each call blocks, and sets the job's error on failure.
 */
#pragma once

#include "common/actor.h"
#include "session/harness/memory/lines.h"

/* As memories_read, with everything in the job's arena. */
bool memory_store_read(struct actor_job *job, const char *agent, struct buffer *memories, size_t *unread_count);
/* Completes the memory, and stores it. */
bool memory_store_add(struct actor_job *job, struct memory *memory);
bool memory_store_remove(struct actor_job *job, const char *agent, const char *id, size_t *count);
