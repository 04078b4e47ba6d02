#include "session/context.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "session/internal.h"
#include "session/mail.h"

const struct context_entry *context_find(const struct session *session, struct slice key)
{
    return table_find(&session->context, key);
}

static bool fail_claimed(const struct context_entry *entry, struct error *error)
{
    return fail(error, STATUS_CLAIMED, "'%.*s' is held by '%s'", SLICE_ARGS(slice_head(entry->entry.key, 200)),
                entry->writer.data);
}

static bool check_write(const struct context_entry *entry, const struct context_write *write, struct error *error)
{
    if (write->key.size > KEY_SIZE_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "key may have at most %d bytes", KEY_SIZE_MAX);
    uint64_t version = entry ? entry->version : 0;
    if (write->if_version.given && write->if_version.value != version)
        return fail(error, STATUS_VERSION_CONFLICT, "'%.*s' is at version %" PRIu64 ", not %" PRIu64 "%s%s",
                    SLICE_ARGS(slice_head(write->key, 200)), version, write->if_version.value,
                    entry ? "; last written by " : "", entry ? entry->writer.data : "");
    if (entry && entry->is_claim && !slice_equals(entry->writer, write->writer) &&
        !slice_is(write->writer, ORCHESTRATOR))
        return fail_claimed(entry, error);
    return true;
}

static bool store(struct session *session, const struct context_write *write, bool is_claim, struct error *error)
{
    const struct context_entry *entry = context_find(session, write->key);
    size_t before = entry ? write->key.size + entry->value.size : 0, after = write->key.size + write->value.size;
    if (!check_write(entry, write, error) ||
        !session_check_room(session, entry ? 0 : session->context.count, after > before ? after - before : 0,
                            "context keys", error))
        return false;
    is_claim |= entry && entry->is_claim && slice_equals(entry->writer, write->writer);
    session_commit(session,
                   &(struct record){ .type = RECORD_CONTEXT_SET,
                                     .key = write->key,
                                     .value = write->value,
                                     .name = write->writer,
                                     .count = (entry ? entry->version : session->context_floor) + 1,
                                     .deadline_ms = write->lifetime_ms ? session->now_ms + write->lifetime_ms : 0,
                                     .flags = is_claim ? FLAG_CLAIM : 0 });
    return true;
}

bool context_set(struct session *session, const struct context_write *write, struct error *error)
{
    return store(session, write, false, error);
}

bool context_claim(struct session *session, const struct context_write *write, struct error *error)
{
    const struct context_entry *entry = context_find(session, write->key);
    if (entry && !(entry->is_claim && slice_equals(entry->writer, write->writer)))
        return fail_claimed(entry, error);
    return store(session, write, true, error);
}

static void delete_key(struct session *session, struct slice key, struct slice writer, const char *why)
{
    /* The key may be the entry's own, which goes before the record does. */
    struct record record = {
        .type = RECORD_CONTEXT_DELETED, .key = slice_copy(key), .name = writer, .label = slice_of(why)
    };
    session_commit(session, &record);
    slice_free(&record.key);
}

bool context_delete(struct session *session, const struct context_write *write, struct error *error)
{
    if (!check_write(context_find(session, write->key), write, error))
        return false;
    delete_key(session, write->key, write->writer, "deleted");
    return true;
}

void context_tick(struct session *session)
{
    LIST_EACH (struct context_entry, entry, &session->watched_context, watched) {
        if (entry->expires_ms > session->now_ms)
            session_wake_by(session, entry->expires_ms);
        else if (entry->expires_ms)
            delete_key(session, entry->entry.key, SLICE(SYSTEM_SENDER), "expired");
    }
}

void context_release_claims(struct session *session, struct slice holder)
{
    LIST_EACH (struct context_entry, entry, &session->watched_context, watched)
        if (entry->is_claim && slice_equals(entry->writer, holder))
            delete_key(session, entry->entry.key, SLICE(SYSTEM_SENDER), "released");
}

static void remove_entry(struct session *session, struct context_entry *entry)
{
    session->context_floor = greater(session->context_floor, entry->version);
    session->data_bytes -= entry->entry.key.size + entry->value.size;
    table_remove(&session->context, &entry->entry);
    list_remove(&entry->watched);
    slice_free(&entry->entry.key);
    slice_free(&entry->value);
    slice_free(&entry->writer);
    free(entry);
}

void context_apply(struct session *session, const struct record *record)
{
    struct context_entry *entry = table_find(&session->context, record->key);
    if (record->type == RECORD_CONTEXT_DELETED) {
        if (entry)
            remove_entry(session, entry);
        return;
    }
    if (!entry) {
        entry = memory_zeroed(sizeof *entry);
        table_insert(&session->context, &entry->entry, slice_copy(record_text(record->key)));
        session->data_bytes += record->key.size;
    }
    session->data_bytes += record->value.size - entry->value.size;
    slice_replace(&entry->value, record->value);
    slice_replace(&entry->writer, record_text(record->name));
    entry->version = record->count;
    entry->expires_ms = record->deadline_ms;
    entry->is_claim = record->flags & FLAG_CLAIM;
    list_remove(&entry->watched);
    if (entry->expires_ms || entry->is_claim)
        list_append(&session->watched_context, &entry->watched);
    if (entry->expires_ms)
        session_wake_by(session, entry->expires_ms);
}

void context_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct context_entry, entry, &session->context)
        snapshot_add(snapshot, (struct record){ .type = RECORD_CONTEXT_SET,
                                                .key = entry->entry.key,
                                                .value = entry->value,
                                                .name = entry->writer,
                                                .count = entry->version,
                                                .deadline_ms = entry->expires_ms,
                                                .flags = entry->is_claim ? FLAG_CLAIM : 0 });
}

void context_clear(struct session *session)
{
    TABLE_EACH (struct context_entry, entry, &session->context)
        remove_entry(session, entry);
    table_fini(&session->context);
}
