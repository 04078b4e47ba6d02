#include "broker/room.h"

#include <inttypes.h>

#include "broker/a2a.h"
#include "broker/call.h"
#include "broker/cluster/cluster.h"
#include "broker/delivery.h"
#include "broker/feed.h"
#include "broker/sandboxes.h"
#include "broker/tenants/quotas.h"
#include "broker/webhooks.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "session/a2a/state.h"
#include "session/queue.h"

enum {
    SWEPT_AT_ONCE = 1000,
    ROOM_KEY_MAX = TENANT_NAME_MAX + NAME_SIZE_MAX + 8,
    QUIET_MS = 2000,
    TICK_MIN_MS = 10, /* A tick looks at every deadline, so those close together share one. */
};

/* `room` has ROOM_KEY_MAX bytes. An id that is too long for any session is still too long when it has been cut. */
static struct slice put_key(char *room, const struct tenant *tenant, struct slice id)
{
    char *end = stpcpy(stpcpy(room, tenant_is_operator(tenant) ? OPERATOR_NAME : tenant->name), ":{");
    end = slice_put(end, slice_head(id, NAME_SIZE_MAX + 1));
    *end++ = '}';
    return (struct slice){ room, (size_t)(end - room) };
}

struct slice room_key(const struct tenant *tenant, struct slice id, struct arena *arena)
{
    return put_key(arena_zeroed(arena, ROOM_KEY_MAX), tenant, id);
}

struct slice room_label(const struct room *room, struct arena *arena)
{
    return tenant_is_operator(&room->tenant)
               ? room->id
               : slice_of(arena_format(arena, "@%s:%s", room->tenant.name, room->id.data));
}

struct tenant label_take_tenant(struct slice *label)
{
    struct slice id = *label, name = slice_split(&id, ':');
    struct tenant tenant;
    struct error ignored;
    if (!is_reserved(name) || !id.size || !tenant_read(slice_after(name, 1), &tenant, &ignored))
        return OPERATOR;
    *label = id;
    return tenant;
}

struct room *room_at(const struct broker *broker, struct slice key)
{
    return table_find(&broker->rooms, key);
}

struct room *room_find(const struct broker *broker, const struct tenant *tenant, struct slice id)
{
    char key[ROOM_KEY_MAX];
    return room_at(broker, put_key(key, tenant, id));
}

struct session *room_session(struct room *room)
{
    room->session->now_ms = broker_now_ms(room->broker);
    return room->session;
}

void room_touch(struct room *room)
{
    list_append(&room->broker->touched_rooms, &room->touched);
}

struct seat *seat_get(struct room *room, struct member *member)
{
    struct seat *seat = table_find(&room->seats, member->name);
    if (seat)
        return seat;
    seat = memory_zeroed(sizeof *seat);
    *seat = (struct seat){ .room = room, .member = member };
    list_init(&seat->peers);
    list_init(&seat->polls);
    table_insert(&room->seats, &seat->entry, slice_copy(member->name));
    return seat;
}

void seat_touch(struct seat *seat)
{
    if (seat)
        list_append(&seat->room->broker->touched_seats, &seat->touched);
}

static unsigned changes_of(enum record_type type)
{
    switch (type) {
    case RECORD_CLOSED ... RECORD_UNREGISTERED:
    case RECORD_SETTLED:
        return ~0u;
    case RECORD_TURNS:
        return 1u << CHANGE_AGENTS;
    case RECORD_SEEN ... RECORD_DROPPED:
        return 1u << CHANGE_RECEIPTS;
    case RECORD_TASK_ADDED ... RECORD_QUEUE_DELETED:
        return 1u << CHANGE_TASKS;
    case RECORD_ASKED ... RECORD_ANSWERED:
        return 1u << CHANGE_QUESTIONS;
    default:
        return 0;
    }
}

static void observe(void *observer, const struct record *record)
{
    struct room *room = observer;
    /* First, so that what is sent below waits for this record. */
    journal_append(room, record);
    room->used_ms = room->session->now_ms;
    room->changes |= changes_of(record->type) | (record->seq ? 1u << CHANGE_EVENTS : 0);
    room_touch(room);
    delivery_observe(room, record);
    room->broker->counters.records[record->type]++;
    if (record->type > RECORD_UNREGISTERED)
        return;
    sandboxes_observe(room, record);
    if (record->type == RECORD_ENDED)
        counters_add_ending(&room->broker->counters, record->key);
}

static void adopt(struct room *room, struct session *session)
{
    room->session = session;
    session->observe = observe;
    session->observer = room;
}

struct room *room_new(struct broker *broker, struct slice key)
{
    struct slice braced = key, name = slice_split(&braced, ':');
    struct room *room = memory_zeroed(sizeof *room);
    *room = (struct room){ .id = slice_copy((struct slice){ braced.data + 1, braced.size - 2 }),
                           .broker = broker,
                           .used_ms = broker_now_ms(broker) };
    table_insert(&broker->rooms, &room->entry, slice_copy(key));
    if (!slice_is(name, OPERATOR_NAME)) {
        slice_put(room->tenant.name, slice_head(name, TENANT_NAME_MAX));
        list_append(&broker->accounts->rooms, &room->of_tenants);
    }
    adopt(room, session_new(&broker->settings.limits));
    ledger_init(room);
    table_init(&room->seats);
    list_init(&room->peers);
    list_init(&room->followers);
    list_init(&room->postings);
    for (int change = 0; change < CHANGE_COUNT; change++)
        list_init(&room->waiting[change]);
    list_append(&broker->swept_rooms, &room->swept);
    return room;
}

bool room_check_id(const struct broker *broker, struct slice id, struct error *error)
{
    /* Its keys would have an empty hash tag, and so lie in different slots. */
    if (broker->store.servers.slots && slice_starts_with(id, SLICE("}")))
        return fail(error, STATUS_INVALID_PARAMS, "on a Redis Cluster a sessionId cannot start with '}'");
    return name_check(id, "sessionId", error);
}

static bool check_creatable(const struct broker *broker, const struct tenant *tenant, struct slice id,
                            struct error *error)
{
    if (!room_check_id(broker, id, error) || !store_check_growable(&broker->store, error))
        return false;
    if (room_find(broker, tenant, id))
        return fail(error, STATUS_NAME_IN_USE, "session '%.*s' exists already", SLICE_ARGS(id));
    if (broker->rooms.count >= broker->settings.sessions.value)
        return fail(error, STATUS_LIMIT_REACHED, "Max sessions reached (%" PRIu64 ")", broker->settings.sessions.value);
    return quota_take_room(broker, tenant, is_reserved(id), error);
}

static struct room *create(struct broker *broker, const struct tenant *tenant, struct slice id,
                           struct slice chosen_token, struct error *error)
{
    char key[ROOM_KEY_MAX];
    if (!check_creatable(broker, tenant, id, error))
        return NULL;
    struct room *room = room_new(broker, put_key(key, tenant, id));
    char nonce[33];
    random_hex(nonce, sizeof nonce - 1);
    struct token digest = chosen_token.size ? keyring_digest(&broker->keyring, chosen_token) : (struct token){ "" };
    session_create(room_session(room), slice_of(nonce), slice_of(digest.text));
    return room;
}

struct room *room_create(struct broker *broker, const struct tenant *tenant, struct slice id, struct slice chosen_token,
                         struct error *error)
{
    if (!is_reserved(id))
        return create(broker, tenant, id, chosen_token, error);
    error_set(error, STATUS_INVALID_PARAMS, "a sessionId that starts with '@' is reserved for the broker");
    return NULL;
}

struct room *room_reserve(struct broker *broker, const struct tenant *tenant, struct slice id, struct error *error)
{
    return create(broker, tenant, id, NO_SLICE, error);
}

static void fail_waiting(struct room *room, const struct error *error)
{
    for (int change = 0; change < CHANGE_COUNT; change++)
        waitlist_answer(&room->waiting[change], NO_SLICE, error);
    TABLE_EACH (struct seat, seat, &room->seats)
        waitlist_answer(&seat->polls, NO_SLICE, error);
}

static void send_away(struct room *room, enum close_code code, const char *reason)
{
    struct error error;
    error_set(&error, code == CLOSE_TRY_LATER ? STATUS_STORE_UNAVAILABLE : STATUS_UNAVAILABLE, "%s", reason);
    fail_waiting(room, &error);
    LIST_EACH (struct peer, peer, &room->peers, in_room)
        peer_dismiss(peer, code, reason);
}

void room_free(struct room *room, enum close_code code, const char *reason)
{
    room->session->observe = NULL;
    send_away(room, code, reason);
    if (room->broker->cluster)
        owners_reconsider(room->broker->cluster, room->entry.key);
    TABLE_EACH (struct seat, seat, &room->seats)
        seat_free(seat);
    table_fini(&room->seats);
    webhooks_forget(room);
    ledger_fini(room);
    session_free(room->session);
    handle_free(room->timer);
    list_remove(&room->touched);
    list_remove(&room->swept);
    table_remove(&room->broker->rooms, &room->entry);
    list_remove(&room->of_tenants);
    slice_free(&room->entry.key);
    slice_free(&room->id);
    free(room);
}

void room_delete(struct room *room)
{
    sandboxes_remove_all(room);
    room_free(room, CLOSE_NORMAL, "session closed");
}

bool room_check_usable(const struct room *room, struct error *error)
{
    if (room->ledger.damage.size)
        return fail(error, STATUS_FAILED, "%s", room->ledger.damage.data);
    if (room->ledger.wants_deletion)
        return fail(error, STATUS_NOT_FOUND, "Session not found");
    if (room->ledger.is_stale)
        store_describe_failure(&room->broker->store, error);
    return !room->ledger.is_stale;
}

static void on_timer(uv_timer_t *timer)
{
    struct room *room = timer->data;
    room->timer_ms = 0;
    /* While leases cannot be renewed, they must not expire. */
    struct error unused;
    if (!room_is_usable(room) || !store_check_growable(&room->broker->store, &unused))
        return;
    session_tick(room_session(room));
    room_touch(room);
}

static void set_timer(struct room *room, uint64_t due_ms)
{
    if (due_ms == CLOCK_NEVER || (room->timer_ms && room->timer_ms <= due_ms))
        return;
    uint64_t now_ms = broker_now_ms(room->broker);
    room->timer = room->timer ?: timer_new(&room->broker->loop, room);
    room->timer_ms = due_ms;
    uv_timer_start(room->timer, on_timer, greater(due_ms, now_ms + TICK_MIN_MS) - now_ms, 0);
}

void room_settle(struct room *room)
{
    list_remove(&room->touched);
    if (!room_is_usable(room))
        return;
    if (room->session->a2a)
        set_timer(room, a2a_serve(room));
    for (int change = 0; change < CHANGE_COUNT; change++)
        if (room->changes & 1u << change)
            waitlist_wake(room->broker, &room->waiting[change]);
    room->changes = 0;
    feed_serve(room);
    set_timer(room, lesser(room->session->wake_ms, webhooks_serve(room)));
}

static bool holds_work(const struct session *session)
{
    size_t count = session->live_sandboxes + session->mail_count + session->questions.count;
    count += session->a2a ? session->a2a->publications.count : 0;
    TABLE_EACH (struct queue, queue, &session->queues)
        count += queue_unfinished(queue);
    return count > session->closed_question_count;
}

static void sweep(struct room *room)
{
    const struct settings *settings = &room->broker->settings;
    struct session *session = room_session(room);
    uint64_t now_ms = session->now_ms;
    if (now_ms > room->used_ms + QUIET_MS)
        journal_tidy(room);
    if (session->closed_ms && now_ms > session->closed_ms + settings->retention.value && !session->live_sandboxes)
        journal_delete(room);
    else if (now_ms > room->used_ms + settings->session_idle.value && list_is_empty(&room->peers) &&
             !is_reserved(room->id) && !holds_work(session))
        session_close(session, "idle");
}

void rooms_sweep(struct broker *broker)
{
    sandboxes_tend(broker);
    for (size_t count = lesser(broker->rooms.count, SWEPT_AT_ONCE); count; count--) {
        struct room *room = CONTAINER_OF(broker->swept_rooms.next, struct room, swept);
        list_remove(&room->swept);
        list_append(&broker->swept_rooms, &room->swept);
        if (room_is_usable(room))
            sweep(room);
    }
}

void room_stored(struct room *room)
{
    if (feed_has_audience(room))
        room_touch(room);
}

void room_make_stale(struct room *room)
{
    struct error error;
    room->ledger.is_stale = true;
    room->unannounced_seq = room->unannounced_seq ?: room->ledger.stored.events + 1;
    store_describe_failure(&room->broker->store, &error);
    fail_waiting(room, &error);
}

void room_replace_session(struct room *room, struct session *session)
{
    LIST_EACH (struct peer, peer, &room->peers, in_room)
        delivery_rewind(peer);
    session_free(room->session);
    adopt(room, session);
    TABLE_EACH (struct seat, seat, &room->seats)
        delivery_reseat(seat);
    if (!room->broker->store.was_up || room->ledger.is_arriving)
        room->published_seq = session->events.last_seq;
}

void room_resume(struct room *room)
{
    if (!room_is_usable(room))
        return;
    if (room->broker->store.waits)
        session_resume(room_session(room));
    room->changes = ~0u;
    room_touch(room);
    TABLE_EACH (struct seat, seat, &room->seats)
        seat_touch(seat);
    /* Mail first, as it was sent before the completion that follows it. */
    broker_settle(room->broker);
    if (room->unannounced_seq)
        delivery_announce_since(room, room->unannounced_seq - 1);
    room->unannounced_seq = 0;
}

void room_arrive(struct room *room)
{
    if (!room->ledger.is_arriving)
        return;
    room->ledger.is_arriving = false;
    owners_reconsider(room->broker->cluster, room->entry.key);
    if (!room->broker->store.is_up)
        return;
    room_resume(room);
    sandboxes_watch(room, false, NULL);
}

void room_withhold(struct room *room, bool dismisses)
{
    /* Output that waits for a round is refused while the store is down. Where none waits, the room must be unusable. */
    if (room->broker->store.waits)
        room->ledger.ticket = room->broker->store.next_ticket;
    else
        room_make_stale(room);
    if (dismisses)
        send_away(room, CLOSE_TRY_LATER, "this broker has lost its lease; try another");
}
