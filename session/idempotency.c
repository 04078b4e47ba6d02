/* The most recent idempotency keys, each with the id that its first use got. */
#include <stdlib.h>

#include "common/memory.h"
#include "session/internal.h"

struct used_key {
    struct table_entry entry;
    uint64_t id;
    char bytes[];
};

/* A key names one message, one publication and one question. A question's message goes by the question's key. */
static char scope_of(const struct record *record)
{
    if (record->type == RECORD_PUBLISHED)
        return '\1';
    return record->type == RECORD_ASKED || record->flags & FLAG_EXPECTS_REPLY ? '\2' : '\0';
}

/* Valid until the session's scratch is next used. */
static struct slice scoped_key(struct session *session, const struct record *record)
{
    struct buffer *scratch = &session->scratch;
    scratch->size = 0;
    buffer_append(scratch, record->name);
    /* A name holds no control character, so this byte also ends it. */
    buffer_append_byte(scratch, scope_of(record));
    buffer_append(scratch, record->key);
    return buffer_slice(scratch);
}

static void forget(struct session *session, struct used_key *used)
{
    table_remove(&session->idempotency_keys, &used->entry);
    free(used);
}

static void remember(struct session *session, struct slice key, uint64_t id)
{
    struct table *keys = &session->idempotency_keys;
    if (table_find(keys, key))
        return;
    struct used_key *used = memory_resize(NULL, sizeof *used + key.size);
    used->id = id;
    if (key.size)
        memcpy(used->bytes, key.data, key.size);
    table_insert(keys, &used->entry, (struct slice){ used->bytes, key.size });
    if (keys->count > session->limits->idempotency_keys)
        forget(session, TABLE_OLDEST(struct used_key, keys));
}

uint64_t idempotency_find(struct session *session, const struct record *record)
{
    const struct used_key *used =
        record->key.size ? table_find(&session->idempotency_keys, scoped_key(session, record)) : NULL;
    return used ? used->id : 0;
}

void idempotency_remember(struct session *session, const struct record *record)
{
    if (record->key.size)
        remember(session, scoped_key(session, record), record->id);
}

void idempotency_apply(struct session *session, const struct record *record)
{
    remember(session, record->key, record->id);
}

void idempotency_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct used_key, used, &session->idempotency_keys)
        snapshot_add(snapshot, (struct record){ .type = RECORD_KEPT_KEY, .key = used->entry.key, .id = used->id });
}

void idempotency_clear(struct session *session)
{
    TABLE_EACH (struct used_key, used, &session->idempotency_keys)
        free(used);
    table_fini(&session->idempotency_keys);
}
