/*
 * A conversation's record, and its events. Each conversation has a reserved session, whose context holds its history
 * and whose topics are its runs; one more session lists them all. Each call sets the job's error on failure.
 */
#pragma once

#include "common/actor_state.h"

#define DEFAULT_AGENT "planner"

struct conversation {
    const char *id, *agent, *title;
    const char *workspace, *session_id; /* Either may be NULL. */
    const char *run_id;                 /* The latest. */
    struct json caller, skills;
    struct number created_ms, updated_ms, is_running;
};

/* For the ids of conversations and of messages, which become parts of names and keys. */
bool conversation_check_id(const char *id, const char *what, struct error *error);
/* The id of its reserved session. */
const char *conversation_space_of(struct slice id, struct arena *arena);
const char *conversation_space(const struct conversation *conversation, struct arena *arena);

/* STATUS_NOT_FOUND if there is none. Texts are in the job's arena. */
bool conversation_load(struct actor_job *job, const char *id, struct conversation *conversation);
bool conversation_store(struct actor_job *job, struct conversation *conversation);
/* Adds a struct conversation for each, the latest first. */
bool conversations_list(struct actor_job *job, struct buffer *conversations);
bool conversation_delete(struct actor_job *job, const struct conversation *conversation);
/* Adds what clients are shown to an open object. */
void conversation_emit(const struct conversation *conversation, struct buffer *out);

/* Starts an event's object. */
void run_event_open(struct buffer *event, const char *type, const char *run_id);
/* Publishes a whole event, and gives its seq, or 0. One with a `key` is published once, however often this is called.
 */
uint64_t conversation_publish(struct actor_job *job, const struct conversation *conversation, struct slice event,
                              const char *key);
