/* Writing: rounds, snapshots and deletion. */
#include <inttypes.h>
#include <stdio.h>

#include "broker/cluster/cluster.h"
#include "broker/feed.h"
#include "broker/peer.h"
#include "common/clock.h"
#include "session/snapshot.h"

enum {
    RECORDS_KEPT = 1 << 20,
    UNAWAITED_ROUND_MS = 5,
    QUIET_SLACK_BYTES = 64 * 1024,
    /* With durability off: how long records gather, and how many bytes a millisecond may then be spent on them. */
    LAZY_ROUND_MS = 50,
    LAZY_ROUND_MAX_MS = 1000,
    LAZY_BYTES_PER_MS = 8 * 1024,
};

static struct store *store_of(const struct room *room)
{
    return &room->broker->store;
}

static struct log_marks marks_of(const struct session *session)
{
    return (struct log_marks){ session->events.last_seq, session->topics.last_seq };
}

static void mark_changed(struct room *room)
{
    list_append(&store_of(room)->changed, &room->ledger.changed);
    store_of(room)->is_urgent = true;
}

static void forget_records(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    store_of(room)->unsent_bytes -= ledger->records.size;
    buffer_reset(&ledger->records, ledger->records.size > QUIET_SLACK_BYTES / 16 ? RECORDS_KEPT : 0);
    ledger->header = (struct entry){ .kind = ENTRY_BATCH,
                                     .last_message_id = room->session->last_message_id,
                                     .last_event_seq = room->session->events.last_seq };
}

static void forget_snapshot(struct ledger *ledger)
{
    snapshot_free(ledger->snapshot);
    ledger->snapshot = NULL;
}

static bool has_events_to_stream(const struct room *room)
{
    return room->broker->settings.event_stream && !store_of(room)->is_full &&
           room->ledger.streamed_seq < room->ledger.stored.events;
}

void ledger_init(struct room *room)
{
    ARENA_AUTO struct arena arena = { 0 };
    room->ledger = (struct ledger){ .key = slice_copy(slice_of(store_key(room->entry.key, "journal", &arena))),
                                    .last.epoch = cluster_epoch(room->broker->cluster),
                                    .header.kind = ENTRY_BATCH };
}

void ledger_fini(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    forget_records(room);
    forget_snapshot(ledger);
    buffer_fini(&ledger->records);
    list_remove(&ledger->changed);
    list_remove(&ledger->in_round);
    list_remove(&ledger->recovering);
    slice_free(&ledger->key);
    slice_free(&ledger->damage);
}

void ledger_restart(struct room *room, bool needs_rewrite)
{
    struct ledger *ledger = &room->ledger;
    struct store *store = store_of(room);
    if (ledger->is_stale) {
        forget_records(room);
        ledger->stored = marks_of(room->session);
    }
    ledger->is_stale = false;
    ledger->wants_rewrite |= needs_rewrite;
    ledger->ticket = ledger->wants_rewrite || ledger->records.size ? store->next_ticket : 0;
    store->latest_ticket = greater(store->latest_ticket, ledger->ticket);
    if (ledger->ticket || ledger->wants_snapshot || ledger->wants_deletion || has_events_to_stream(room))
        mark_changed(room);
}

void journal_append(struct room *room, const struct record *record)
{
    struct ledger *ledger = &room->ledger;
    struct store *store = store_of(room);
    if (ledger->is_stale || ledger->wants_deletion)
        return;
    ledger->ticket = store->latest_ticket = store->next_ticket;
    mark_changed(room);
    if (!store->waits)
        ledger->stored = marks_of(room->session);
    if (ledger->wants_rewrite)
        return;
    size_t size_before = ledger->records.size;
    record_encode(record, &ledger->records);
    store->unsent_bytes += ledger->records.size - size_before;
    /* When nobody waits for them, records that outgrow the state they describe are cheaper to send as that state. */
    if (!store->waits && ledger->records.size > RECORDS_KEPT && ledger->records.size > session_weight(room->session)) {
        ledger->wants_rewrite = true;
        forget_records(room);
    }
}

/* Starts the XADD of a claim or a first entry, as a script that also names the owner. */
static void begin_owning(struct room *room, struct redis *redis, size_t word_count, const char *former_owner,
                         redis_callback *callback, void *context)
{
    static const char script[] =
        "#!lua flags=allow-oom\n"
        "local owner = redis.call('GET', KEYS[2])\n"
        "if owner and owner ~= ARGV[1] then return nil end\n"
        "if ARGV[3] ~= 'NOMKSTREAM' and redis.call('EXISTS', KEYS[1]) == 1 then return nil end\n"
        "local id = redis.call('XADD', KEYS[1], unpack(ARGV, 3))\n"
        "if id then redis.call('SET', KEYS[2], ARGV[2]) end\n"
        "return id";
    ARENA_AUTO struct arena arena = { 0 };
    const char *words[] = { "EVAL",
                            script,
                            "2",
                            room->ledger.key.data,
                            store_key(room->entry.key, "owner", &arena),
                            former_owner,
                            room->broker->cluster->roster.name };
    redis_begin(redis, COUNT_OF(words) + word_count, callback, context);
    for (size_t index = 0; index < COUNT_OF(words); index++)
        redis_add(redis, words[index]);
}

/* Starts any other XADD, up to its key. */
static void begin_adding(struct room *room, struct redis *redis, size_t word_count, redis_callback *callback,
                         void *context)
{
    bool is_full = store_of(room)->is_full;
    redis_begin(redis, (is_full ? 4 : 2) + word_count, callback, context);
    redis_add(redis, is_full ? "EVAL" : "XADD");
    if (is_full) {
        redis_add(redis, "#!lua flags=allow-oom\nreturn redis.call('XADD', KEYS[1], unpack(ARGV))");
        redis_add(redis, "1");
    }
    redis_add(redis, room->ledger.key.data);
}

static void add_entry(struct room *room, const struct entry *entry, const char *former_owner, redis_callback *callback,
                      void *context)
{
    struct ledger *ledger = &room->ledger;
    struct redis *redis = servers_for(&store_of(room)->servers, ledger->key);
    /* Only a session's first entry may make its stream, so that a deleted one cannot come back in part. */
    bool is_first = ledger->last.seq == 1 && entry->kind != ENTRY_CLAIM;
    const struct cluster *cluster = room->broker->cluster;
    if (cluster && (is_first || entry->kind == ENTRY_CLAIM))
        begin_owning(room, redis, is_first ? 3 : 4, former_owner ?: cluster->roster.name, callback, context);
    else
        begin_adding(room, redis, is_first ? 3 : 4, callback, context);
    char id[48];
    snprintf(id, sizeof id, "%" PRIu64 "-%" PRIu64, ledger->last.epoch, ledger->last.seq);
    BUFFER_AUTO struct buffer header = { 0 };
    entry_encode_header(entry, &header);
    if (!is_first)
        redis_add(redis, "NOMKSTREAM");
    redis_add(redis, id);
    redis_add(redis, "records");
    redis_add_parts(redis, buffer_slice(&header), entry->records);
    ledger->journal_bytes += entry_weight(entry);
}

void journal_send_claim(struct room *room, const char *owner, redis_callback *callback, void *context)
{
    add_entry(room, &(struct entry){ .kind = ENTRY_CLAIM }, owner, callback, context);
}

static void confirm_room(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    list_remove(&ledger->in_round);
    if (ledger->wants_deletion && !link_is_listed(&ledger->changed)) {
        room_delete(room);
        return;
    }
    ledger->confirmed_seq = ledger->last.seq;
    if (store_of(room)->waits)
        ledger->stored = ledger->sent;
    if (ledger->snapshot || ledger->wants_trim || has_events_to_stream(room))
        mark_changed(room);
    room_stored(room);
}

static void count_reply(struct store *store)
{
    if (--store->replies_owed)
        return;
    store->confirmed_ticket = store->next_ticket - 1;
    LIST_EACH (struct room, room, &store->in_round, ledger.in_round)
        confirm_room(room);
    peers_release(store->broker);
}

static bool on_round_reply(void *context, redisReply *reply)
{
    if (!store_is_refusal(context, reply))
        count_reply(context);
    return false;
}

/* What other programs do to the public stream must not stop the sessions. */
static bool on_stream_reply(void *context, redisReply *reply)
{
    if (!reply_is_out_of_memory(reply))
        count_reply(context);
    else
        store_is_refusal(context, reply);
    return false;
}

static void send_entry(struct room *room, const struct entry *entry)
{
    room->ledger.last.seq++;
    store_of(room)->replies_owed++;
    add_entry(room, entry, NULL, on_round_reply, store_of(room));
}

static void send_command(struct store *store, const char *key, const char *const *words)
{
    store->replies_owed++;
    store_command(store, key, on_round_reply, store, words);
}

static void begin_snapshot(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    forget_snapshot(ledger);
    ledger->snapshot = snapshot_take(room->session);
    ledger->snapshot_start = (struct entry_id){ ledger->last.epoch, ledger->last.seq + 1 };
    ledger->chunk_index = ledger->journal_bytes = ledger->snapshot_bytes = 0;
    ledger->expected_bytes = session_weight(room->session);
    ledger->wants_snapshot = false;
}

static void send_chunk(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    BUFFER_AUTO struct buffer records = { 0 };
    struct entry chunk = ledger->header;
    chunk.kind = ENTRY_SNAPSHOT;
    chunk.chunk_index = ledger->chunk_index++;
    chunk.is_last_chunk = !snapshot_next_chunk(ledger->snapshot, &records);
    chunk.records = buffer_slice(&records);
    send_entry(room, &chunk);
    ledger->snapshot_bytes += entry_weight(&chunk);
    if (chunk.is_last_chunk) {
        ledger->understatement = ledger->snapshot_bytes / greater(ledger->expected_bytes, 1);
        forget_snapshot(ledger);
        ledger->wants_trim = true;
    }
}

/* Goes a round after the snapshot's last chunk: had that been refused, trimming would destroy the only copy. */
static void send_trim(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    char id[48];
    snprintf(id, sizeof id, "%" PRIu64 "-%" PRIu64, ledger->snapshot_start.epoch, ledger->snapshot_start.seq);
    send_command(store_of(room), ledger->key.data, REDIS_WORDS("XTRIM", ledger->key.data, "MINID", id));
    ledger->wants_trim = false;
}

static void send_events(struct room *room)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer json = { 0 };
    const char *key = store_key(room->entry.key, "events", &arena);
    const char *kept = arena_format(&arena, "%" PRIu64, room->session->limits->history_items);
    struct feed feed = feed_open(room, room->ledger.streamed_seq, NO_SLICE, NO_SLICE);
    while (feed_next(&feed, &json)) {
        char id[32];
        snprintf(id, sizeof id, "%" PRIu64 "-0", feed.cursor);
        store_of(room)->replies_owed++;
        store_command(
            store_of(room), key, on_stream_reply, store_of(room),
            REDIS_WORDS("XADD", key, "MAXLEN", "~", kept, id, "type", feed.type, "event", buffer_text(&json)));
    }
    room->ledger.streamed_seq = feed.cursor;
}

static bool is_wasteful(const struct room *room, size_t slack_bytes)
{
    /* A fresh snapshot must never count as waste, or one would follow another for ever. */
    return room->ledger.journal_bytes >
           2 * greater(room->ledger.understatement, 1) * session_weight(room->session) + slack_bytes;
}

static void send_changes(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    size_t slack_bytes = store_of(room)->is_full ? QUIET_SLACK_BYTES : room->broker->settings.snapshot_bytes.value;
    if (ledger->wants_trim)
        send_trim(room);
    if (has_events_to_stream(room))
        send_events(room);
    if (ledger->records.size && !ledger->wants_rewrite) {
        ledger->header.records = buffer_slice(&ledger->records);
        send_entry(room, &ledger->header);
    }
    forget_records(room);
    if (ledger->wants_rewrite || (!ledger->snapshot && (ledger->wants_snapshot || is_wasteful(room, slack_bytes))))
        begin_snapshot(room);
    /* No batch may follow a rewrite until it is whole, so that one goes at once. */
    if (ledger->snapshot)
        send_chunk(room);
    while (ledger->snapshot && ledger->wants_rewrite)
        send_chunk(room);
    ledger->wants_rewrite = false;
    ledger->sent = marks_of(room->session);
}

static void send_deletion(struct room *room)
{
    static const char script[] = "#!lua flags=allow-oom\n"
                                 "if (redis.call('GET', KEYS[3]) or ARGV[1]) ~= ARGV[1] then return nil end\n"
                                 "return redis.call('UNLINK', unpack(KEYS))";
    ARENA_AUTO struct arena arena = { 0 };
    const struct cluster *cluster = room->broker->cluster;
    const char *journal = room->ledger.key.data, *events = store_key(room->entry.key, "events", &arena);
    send_command(store_of(room), journal,
                 cluster ? REDIS_WORDS("EVAL", script, "3", journal, events,
                                       store_key(room->entry.key, "owner", &arena), cluster->roster.name)
                         : REDIS_WORDS("UNLINK", journal, events));
}

/* The loop's turn that follows does the work. */
static void on_round_due(uv_timer_t *timer)
{
}

static bool is_round_due(struct store *store)
{
    uint64_t now_ms = uv_now(store->servers.loop);
    bool is_awaited = store->is_urgent || store->wants_probe || !list_is_empty(&store->broker->holding_peers);
    if ((store->waits && is_awaited) || store->broker->is_stopping || now_ms >= store->next_round_ms)
        return true;
    if (!uv_is_active((uv_handle_t *)store->round_timer))
        uv_timer_start(store->round_timer, on_round_due, store->next_round_ms - now_ms, 0);
    return false;
}

static uint64_t lazy_pause_ms(const struct store *store)
{
    return lesser(LAZY_ROUND_MS + servers_unsent_bytes(&store->servers) / LAZY_BYTES_PER_MS, LAZY_ROUND_MAX_MS);
}

void journal_commit(struct store *store)
{
    if (!store->is_up || store->replies_owed || journal_is_settled(store) || !is_round_due(store))
        return;
    store->next_ticket++;
    LIST_EACH (struct room, room, &store->changed, ledger.changed) {
        list_remove(&room->ledger.changed);
        list_append(&store->in_round, &room->ledger.in_round);
        (room->ledger.wants_deletion ? send_deletion : send_changes)(room);
    }
    if (store->wants_probe)
        send_command(store, PROBE_KEY, REDIS_WORDS("SET", PROBE_KEY, "1"));
    if (!store->replies_owed)
        send_command(store, PROBE_KEY, REDIS_WORDS("PING"));
    store->wants_probe = store->is_urgent = false;
    store->next_round_ms = uv_now(store->servers.loop) + (store->waits ? UNAWAITED_ROUND_MS : lazy_pause_ms(store));
    servers_flush(&store->servers);
}

uint64_t journal_probe(struct store *store)
{
    store->wants_probe = store->waits;
    return store_pending(store, store->next_ticket);
}

void journal_tidy(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    if (link_is_listed(&ledger->changed) || link_is_listed(&ledger->in_round))
        return;
    buffer_fini(&ledger->records);
    ledger->wants_snapshot = is_wasteful(room, QUIET_SLACK_BYTES);
    if (ledger->wants_snapshot)
        mark_changed(room);
}

void journal_delete(struct room *room)
{
    room->ledger.wants_deletion = true;
    mark_changed(room);
}

bool journal_is_settled(const struct store *store)
{
    return !store->replies_owed && !store->wants_probe && list_is_empty(&store->changed);
}

static void abandon_room(struct room *room)
{
    struct ledger *ledger = &room->ledger;
    struct store *store = store_of(room);
    list_remove(&ledger->changed);
    list_remove(&ledger->in_round);
    /* The old entries are still there, though no longer counted, so only another snapshot will free them. */
    ledger->wants_snapshot |= ledger->snapshot || ledger->wants_trim;
    forget_snapshot(ledger);
    ledger->wants_trim = false;
    if (ledger->ticket <= store->confirmed_ticket)
        return;
    forget_records(room);
    /* Where replies waited, nobody has seen these changes, so Redis is right. Where they did not, memory is. */
    if (store->waits)
        room_make_stale(room);
    else
        ledger->wants_rewrite = true;
}

void journal_abandon_rounds(struct store *store)
{
    store->replies_owed = store->latest_ticket = 0;
    store->wants_probe = false;
    LIST_EACH (struct room, room, &store->in_round, ledger.in_round)
        abandon_room(room);
    LIST_EACH (struct room, room, &store->changed, ledger.changed)
        abandon_room(room);
}
