/*
 * The broker's side of its actors, which do everything that blocks. An actor is a client of the method table: it
 * attaches, asks for jobs with actor.next, and answers with actor.reply. It is gone when its connection is.
 */
#pragma once

#include "broker/call.h"

enum {
    /* For a job that may move gigabytes. */
    JOB_PATIENCE_MS = 60 * 60 * 1000,
};

struct actor {
    struct table_entry entry; /* Owns the kind. */
    uint32_t connection_id;   /* 0 while detached. */
    struct slice methods;     /* JSON: the names it announced. */
    struct slice tools;       /* JSON: what a host of tools said of them. */
    struct link queued;       /* Jobs it has not fetched. */
    struct link waiting;      /* Its parked calls. */
};

struct job {
    struct table_entry entry;
    uint64_t id;
    struct actor *actor;
    struct tenant tenant;     /* In which it runs, and makes its calls. */
    struct table_entry named; /* Owns its name, if it has one. */
    uint64_t node, ticket;    /* For another node's actor: which, and what must be stored before it leaves. */
    struct link queued;
    struct buffer text;
    struct link callers; /* Parked calls that get its answer. */
    /* Optional; `error` is NULL on success. The job names its subject, since that may be gone by then. */
    void (*on_done)(struct broker *broker, const struct job *job, const struct error *error);
    struct slice session_id;
    uint64_t subject;
    struct slice result; /* JSON, during on_done. */
};

struct actor *actor_get(struct broker *broker, struct slice kind);
bool actor_check_attached(struct broker *broker, const char *kind, struct error *error);
/* Queues a job; NULL if no such actor is attached or it lacks the method. It leaves once what led to it is stored. */
struct job *actor_post(struct broker *broker, const struct tenant *tenant, const char *kind, const char *method,
                       struct slice params, struct error *error);
/*
 * The same for the actor of a node, where 0 is this one. While a job with a `name` runs there, posting another of that
 * name only joins it, whichever broker posts.
 */
bool actor_check_reachable(struct broker *broker, uint64_t node, const char *kind, struct error *error);
struct job *actor_post_at(struct broker *broker, const struct tenant *tenant, uint64_t node, const char *kind,
                          const char *method, struct slice params, struct slice name, struct error *error);
/* Posts a job, and parks the call until its answer, which becomes the call's own. */
bool actor_forward(struct call *call, const char *kind, const char *method, struct slice params, uint64_t wait_ms);
bool actor_forward_to(struct call *call, uint64_t node, const char *kind, const char *method, struct slice params,
                      uint64_t wait_ms);
void actor_finish_job(struct broker *broker, struct job *job, struct slice result, const struct error *error);

/* Their jobs fail at once. */
void actors_detach(struct broker *broker, uint32_t connection_id);
void actors_detach_all(struct broker *broker);
void actors_store_up(struct broker *broker);
void actors_free(struct broker *broker);
