/*
 * What was said in a conversation, an entry at a time, each stored before anything follows from it. A response of the
 * model is one entry, since half of one cannot be sent back. Its items are kept as the Responses API has them.
 * Each call sets the job's error on failure.
 */
#pragma once

#include "session/harness/conversation.h"

enum entry_kind {
    ENTRY_USER,   /* {text, id?} */
    ENTRY_MODEL,  /* {items, usage?, cost?, incomplete?} */
    ENTRY_OUTPUT, /* {id, tool, isError, text}: the outputs of a response's calls follow it, in their order. */
    ENTRY_END,    /* Of a run: {status, text, reason?, error?} */
};

struct entry {
    enum entry_kind kind;
    const char *run_id; /* "" in a history that the client gave. */
    struct json json;
    bool is_elided, is_dropped; /* From what the model is sent; see window.h. */
};

struct transcript {
    struct actor_job *job;
    const struct conversation *conversation;
    struct buffer entries; /* Of struct entry, with texts in the job's arena. */
};

#define TRANSCRIPT_AUTO __attribute__((cleanup(transcript_fini)))

static inline size_t transcript_count(const struct transcript *transcript)
{
    return BUFFER_COUNT(&transcript->entries, struct entry);
}

static inline struct entry *transcript_at(const struct transcript *transcript, size_t index)
{
    return &BUFFER_ITEMS(&transcript->entries, struct entry)[index];
}

bool transcript_load(struct transcript *transcript);
/* Deletes what is stored. For one that has not been loaded. */
bool transcript_clear(struct transcript *transcript);
void transcript_fini(struct transcript *transcript);
/* Starts an entry's object. */
void entry_open(struct buffer *entry, enum entry_kind kind, const char *run_id);
/* Closes the object, stores it, and publishes its events if it belongs to a run. */
bool transcript_append(struct transcript *transcript, struct buffer *entry);
/* Publishes those events of the last entry that a crash kept back. */
bool transcript_announce(struct transcript *transcript);

/* The last entry of a kind, or NULL. */
const struct entry *transcript_last(const struct transcript *transcript, enum entry_kind kind);
/* The first function_call item that has no output yet; absent if there is none. */
struct json transcript_open_call(const struct transcript *transcript);

/*
 * A user's message is stored as an input when it comes, and becomes an entry at the next point where a model may be
 * sent one. `input` is an object with `id`, `runId` and `text`.
 */
bool input_store(struct actor_job *job, const struct conversation *conversation, const char *id, struct slice input);
/* Absent if there is none of that id. */
bool input_find(struct actor_job *job, const struct conversation *conversation, const char *id, struct json *input);
/* The first input of the conversation's latest run, or absent. */
bool input_find_opening(struct actor_job *job, const struct conversation *conversation, struct json *input);
/* Whether any input has yet to be taken. */
bool transcript_find_inputs(const struct transcript *transcript, bool *has_some);
bool transcript_take_inputs(struct transcript *transcript);
