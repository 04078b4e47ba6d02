#include "session/webhook.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "session/internal.h"

enum {
    WEBHOOKS_MAX = 16,
};

struct webhook *webhook_find(const struct session *session, uint64_t id)
{
    return table_find(&session->webhooks, table_number_key(&id));
}

static struct record record_of(const struct webhook *webhook)
{
    return (struct record){ .type = RECORD_WEBHOOK_SET,
                            .id = webhook->id,
                            .label = webhook->url,
                            .value = webhook->secret,
                            .key = webhook->pattern,
                            .count = webhook->cursor };
}

struct webhook *webhook_add(struct session *session, const struct webhook *webhook, struct error *error)
{
    if (session->webhooks.count >= WEBHOOKS_MAX) {
        error_set(error, STATUS_LIMIT_REACHED, "a session may have %d webhooks", WEBHOOKS_MAX);
        return NULL;
    }
    struct record record = record_of(webhook);
    record.id = session->last_webhook_id + 1;
    session_commit(session, &record);
    return webhook_find(session, record.id);
}

void webhook_advance(struct session *session, const struct webhook *webhook, uint64_t cursor)
{
    if (cursor > webhook->cursor)
        session_commit(session, &(struct record){ .type = RECORD_WEBHOOK_MOVED, .id = webhook->id, .count = cursor });
}

void webhook_remove(struct session *session, uint64_t id)
{
    if (webhook_find(session, id))
        session_commit(session, &(struct record){ .type = RECORD_WEBHOOK_REMOVED, .id = id });
}

static void remove_webhook(struct session *session, struct webhook *webhook)
{
    table_remove(&session->webhooks, &webhook->entry);
    slice_free(&webhook->url);
    slice_free(&webhook->pattern);
    slice_free(&webhook->secret);
    free(webhook);
}

void webhook_apply(struct session *session, const struct record *record)
{
    struct webhook *webhook = webhook_find(session, record->id);
    if (record->type == RECORD_WEBHOOK_SET && !webhook) {
        webhook = memory_zeroed(sizeof *webhook);
        *webhook = (struct webhook){ .id = record->id,
                                     .url = slice_copy(record->label),
                                     .pattern = slice_copy(record->key),
                                     .secret = slice_copy(record->value) };
        table_insert(&session->webhooks, &webhook->entry, table_number_key(&webhook->id));
        session->last_webhook_id = greater(session->last_webhook_id, record->id);
    }
    if (webhook && record->type == RECORD_WEBHOOK_REMOVED)
        remove_webhook(session, webhook);
    else if (webhook)
        webhook->cursor = record->count;
}

void webhooks_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct webhook, webhook, &session->webhooks)
        snapshot_add(snapshot, record_of(webhook));
}

void webhooks_clear(struct session *session)
{
    TABLE_EACH (struct webhook, webhook, &session->webhooks)
        remove_webhook(session, webhook);
    table_fini(&session->webhooks);
}
