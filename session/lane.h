/* Messages in order of id, in an array: append and removal cost nothing, and finding one is a binary search. */
#pragma once

#include "session/message.h"

struct slot {
    uint64_t id;
    struct message *message; /* NULL once removed. */
    uint32_t deliveries;
    uint16_t strikes; /* Times that a reader went away while this was the first thing it owed. */
    bool seen;
    /* Handed over and not yet acknowledged: to a reader, or until a time. A restart forgets both. */
    struct reader *holder;
    uint64_t due_ms;
};

/* Zeroed is empty. A pointer to a slot lasts until the lane next changes. */
struct lane {
    struct slot *slots;
    size_t head, end, capacity, count;
    uint64_t free_from; /* No slot with a lower id is free. */
};

/* Leaves the messages to the caller. */
void lane_fini(struct lane *lane);
void lane_insert(struct lane *lane, struct slot slot);
void lane_remove(struct lane *lane, struct slot *slot);
struct slot *lane_find(const struct lane *lane, uint64_t id);
/* The first slot with at least this id, or NULL. */
struct slot *lane_from(const struct lane *lane, uint64_t id);
struct slot *lane_next(const struct lane *lane, struct slot *slot);
/* The first slot with at least this id that nobody holds, or NULL. */
struct slot *lane_first_free(struct lane *lane, uint64_t id);
void lane_free_slot(struct lane *lane, struct slot *slot);
