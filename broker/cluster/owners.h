/*
 * Finding a session's owner. The question also reserves an id that has none for the broker that asks, so there is
 * always exactly one that may say that a session does not exist, or make it.
 */
#pragma once

#include "broker/cluster/trunks.h"

enum place {
    PLACE_HERE,
    PLACE_THERE,
    PLACE_UNKNOWN,
};

/* Waits for a place to be known. Those of one session are woken in the order in which they came. */
struct seeker {
    struct link link; /* Remove it to stop waiting. */
    uint64_t deadline_ms;
    /* With NULL, the place is known now. Never from inside a handler. */
    void (*wake)(struct seeker *seeker, const struct error *error);
};

struct owners {
    struct table sought; /* For a second after each answer, and while anyone waits. */
    struct link due;
};

void owners_init(struct owners *owners);
void owners_fini(struct owners *owners);
/* For PLACE_THERE it gives the trunk, if `trunk` is not NULL. */
enum place owners_place(struct cluster *cluster, struct slice room_key, struct trunk **trunk);
void owners_await(struct cluster *cluster, struct slice room_key, struct seeker *seeker);
/* A room has come or gone. */
void owners_reconsider(struct cluster *cluster, struct slice room_key);
/* Has every seeker's case looked at again, and forgets old answers. */
void owners_review(struct cluster *cluster);
void owners_lose_store(struct cluster *cluster);
/* Asks Redis, and wakes seekers. */
void owners_settle(struct cluster *cluster);
