/* One broker lists its sessions in the order in which it made or read them. Several list theirs together, by id. */
#include "broker/cluster/cluster.h"
#include "broker/cluster/errands.h"
#include "broker/methods/handlers.h"
#include "broker/render.h"
#include "common/clock.h"

enum {
    LISTED_AT_ONCE = 1000,
};

struct listed {
    struct slice id;
    const struct room *room; /* Or else another broker's text: */
    struct slice summary;
};

static void emit_listed(struct call *call, const struct listed *listed)
{
    if (!listed->room) {
        emit_raw(call->result, NULL, listed->summary);
        return;
    }
    emit_open(call->result, NULL, '{');
    render_session(listed->room, call->result);
    emit_close(call->result, '}');
}

static bool is_listed(const struct call *call, const struct room *room)
{
    return !is_reserved(room->id) && tenant_is(&room->tenant, &call->peer->tenant);
}

static bool list_in_order(struct call *call, uint64_t left)
{
    const struct link *head = &call->broker->rooms.order;
    const struct room *last =
        call->args.after_id.size ? room_find(call->broker, &call->peer->tenant, call->args.after_id) : NULL;
    if (call->args.after_id.size && !last)
        return fail(call->error, STATUS_NOT_FOUND, "the session named by after is gone; list from the start");
    const struct link *link = last ? last->entry.order.next : head->next;
    emit_open(call->result, "sessions", '[');
    for (; link != head && left && call_has_room(call); link = link->next) {
        const struct room *room = CONTAINER_OF(link, struct room, entry.order);
        if (!is_listed(call, room))
            continue;
        last = room;
        left--;
        emit_listed(call, &(struct listed){ .room = last });
    }
    emit_close(call->result, ']');
    if (link != head && last)
        emit_string(call->result, "next", last->id);
    return true;
}

static int compare_ids(struct slice left, struct slice right)
{
    size_t size = lesser(left.size, right.size);
    return (size ? memcmp(left.data, right.data, size) : 0) ?: (left.size > right.size) - (left.size < right.size);
}

static int compare_listed(const void *left, const void *right)
{
    return compare_ids(((const struct listed *)left)->id, ((const struct listed *)right)->id);
}

/* Returns the id up to which the list is whole; absent if it is all there. */
static struct slice collect(struct call *call, struct json parts, struct buffer *list)
{
    struct slice whole_until = NO_SLICE;
    TABLE_EACH (struct room, room, &call->broker->rooms) {
        struct listed listed = { room->id, room };
        if (is_listed(call, room) && compare_ids(room->id, call->args.after_id) > 0)
            BUFFER_PUSH(list, listed);
    }
    SCAN_EACH (part, parts) {
        struct slice next = scan_string(scan_get(part.value, "next"), &call->arena);
        if (next.data && (!whole_until.data || compare_ids(next, whole_until) < 0))
            whole_until = next;
        SCAN_EACH (entry, scan_get(part.value, "sessions")) {
            struct listed listed = { scan_string(scan_get(entry.value, "sessionId"), &call->arena), NULL,
                                     entry.value.text };
            BUFFER_PUSH(list, listed);
        }
    }
    return whole_until;
}

static void list_by_id(struct call *call, struct json parts, uint64_t left)
{
    BUFFER_AUTO struct buffer list = { 0 };
    struct slice whole_until = collect(call, parts, &list), last = NO_SLICE;
    struct listed *items = BUFFER_ITEMS(&list, struct listed);
    size_t count = BUFFER_COUNT(&list, struct listed), index = 0;
    if (count)
        qsort(items, count, sizeof *items, compare_listed);
    emit_open(call->result, "sessions", '[');
    for (; index < count && left && call_has_room(call) &&
           (!whole_until.data || compare_ids(items[index].id, whole_until) <= 0);
         last = items[index++].id) {
        /* Two brokers can have a room for a session while one of them finds out that it is too late. */
        if (slice_equals(items[index].id, last))
            continue;
        left--;
        emit_listed(call, &items[index]);
    }
    emit_close(call->result, ']');
    if (index < count || whole_until.data)
        emit_string(call->result, "next", last);
}

bool handle_list(struct call *call)
{
    const struct cluster *cluster = call->broker->cluster;
    uint64_t limit = greater(number_or(call->args.limit, LISTED_AT_ONCE), 1);
    struct json parts;
    if (!call_gather(call, &parts))
        return false;
    if (!cluster || (!scan_count(parts) && !call->peer->wants_part))
        return list_in_order(call, limit);
    list_by_id(call, parts, limit);
    return true;
}
