#include "session/lane.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"

enum {
    CAPACITY_FIRST = 4,
    CAPACITY_KEPT = 512,
};

void lane_fini(struct lane *lane)
{
    free(lane->slots);
    *lane = (struct lane){ 0 };
}

static inline size_t position_of(const struct lane *lane, uint64_t id)
{
    size_t low = lane->head, high = lane->end;
    /* Acknowledgements ask for the oldest and deliveries for the newest, so both ends are tried first. */
    if (low == high || lane->slots[low].id >= id)
        return low;
    if (lane->slots[high - 1].id < id)
        return high;
    if (lane->slots[high - 2].id < id)
        return high - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (lane->slots[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Squeezes out removed slots, and grows unless that frees half, which keeps the cost per append constant. */
static void make_room(struct lane *lane)
{
    size_t kept = 0;
    for (size_t index = lane->head; index < lane->end; index++)
        if (lane->slots[index].message)
            lane->slots[kept++] = lane->slots[index];
    lane->head = 0;
    lane->end = kept;
    if (kept < lane->capacity / 2)
        return;
    lane->capacity = lane->capacity ? 2 * lane->capacity : CAPACITY_FIRST;
    lane->slots = memory_resize(lane->slots, lane->capacity * sizeof *lane->slots);
}

inline void lane_insert(struct lane *lane, struct slot slot)
{
    if (lane->end == lane->capacity)
        make_room(lane);
    size_t position = position_of(lane, slot.id);
    if (position < lane->end)
        memmove(&lane->slots[position + 1], &lane->slots[position], (lane->end - position) * sizeof slot);
    lane->slots[position] = slot;
    lane->end++;
    lane->count++;
    lane->free_from = lesser(lane->free_from, slot.id);
}

inline void lane_remove(struct lane *lane, struct slot *slot)
{
    slot->message = NULL;
    lane->count--;
    while (lane->head < lane->end && !lane->slots[lane->head].message)
        lane->head++;
    if (lane->count)
        return;
    lane->head = lane->end = 0;
    if (lane->capacity > CAPACITY_KEPT)
        lane_fini(lane);
}

static struct slot *first_present(const struct lane *lane, size_t position)
{
    while (position < lane->end && !lane->slots[position].message)
        position++;
    return position < lane->end ? &lane->slots[position] : NULL;
}

struct slot *lane_from(const struct lane *lane, uint64_t id)
{
    return first_present(lane, position_of(lane, id));
}

struct slot *lane_next(const struct lane *lane, struct slot *slot)
{
    return first_present(lane, (size_t)(slot - lane->slots) + 1);
}

inline struct slot *lane_find(const struct lane *lane, uint64_t id)
{
    size_t position = position_of(lane, id);
    struct slot *slot = position < lane->end ? &lane->slots[position] : NULL;
    return slot && slot->id == id && slot->message ? slot : NULL;
}

inline struct slot *lane_first_free(struct lane *lane, uint64_t id)
{
    if (!lane->count)
        return NULL;
    struct slot *slot = lane_from(lane, greater(id, lane->free_from));
    while (slot && (slot->holder || slot->due_ms))
        slot = lane_next(lane, slot);
    if (id <= lane->free_from)
        lane->free_from = slot ? slot->id : lane->slots[lane->end - 1].id + 1;
    return slot;
}

void lane_free_slot(struct lane *lane, struct slot *slot)
{
    slot->holder = NULL;
    slot->due_ms = 0;
    lane->free_from = lesser(lane->free_from, slot->id);
}
