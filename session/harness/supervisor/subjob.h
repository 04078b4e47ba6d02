/* A part of a job with an arena and an error of its own, so that a job which lasts all night does not grow. */
#pragma once

#include "common/actor.h"
#include "common/emit.h"

#define SUBJOB_AUTO __attribute__((cleanup(subjob_fini)))

static inline struct actor_job subjob_of(const struct actor_job *job, int cancelled)
{
    struct actor_job part = *job;
    part.result = (struct buffer){ 0 };
    part.error.status = STATUS_OK;
    part.error.text[0] = '\0';
    part.arena = (struct arena){ 0 };
    part.cancelled = cancelled;
    return part;
}

static inline void subjob_fini(struct actor_job *job)
{
    buffer_fini(&job->result);
    arena_fini(&job->arena);
}

/* Passes its error on. */
static inline bool subjob_fail(const struct actor_job *job, struct error *error)
{
    *error = job->error;
    return false;
}

/* For actor_ask_for: the API key, as a session's orchestrator. */
static inline struct slice session_caller(const char *session_id, struct arena *arena)
{
    BUFFER_AUTO struct buffer caller = { 0 };
    emit_open(&caller, NULL, '{');
    emit_text(&caller, "sessionId", session_id);
    emit_close(&caller, '}');
    return slice_of(arena_text(arena, buffer_slice(&caller)));
}
