#include "session/context.h"

#include "broker/methods/handlers.h"
#include "common/clock.h"

bool handle_context_get(struct call *call)
{
    const struct context_entry *entry = context_find(call->session, call->args.key);
    emit_raw(call->result, "value", entry ? entry->value : NO_SLICE);
    if (call->peer->protocol >= 2)
        emit_number(call->result, "version", entry ? entry->version : 0);
    return true;
}

static bool change(struct call *call, bool (*command)(struct session *, const struct context_write *, struct error *))
{
    struct context_write write = { .writer = call->member->name,
                                   .key = call->args.key,
                                   .value = call_payload(call),
                                   .if_version = call->args.if_version,
                                   .lifetime_ms = lesser(call->args.ttl.value, 1ull << 50) };
    bool changed = command(call->session, &write, call->error);
    const struct context_entry *entry = context_find(call->session, write.key);
    if (changed) {
        call_ok(call);
        if (entry && call->peer->protocol >= 2)
            emit_number(call->result, "version", entry->version);
    } else if (call->error->status == STATUS_VERSION_CONFLICT || call->error->status == STATUS_CLAIMED) {
        /* The loser of a race learns who won it. */
        buffer_append_text(&call->details, ",\"version\":");
        emit_digits(&call->details, entry ? entry->version : 0);
        emit_string(&call->details, "holder", entry ? entry->writer : NO_SLICE);
    }
    return changed;
}

bool handle_context_set(struct call *call)
{
    return change(call, context_set);
}

bool handle_context_claim(struct call *call)
{
    return change(call, context_claim);
}

bool handle_context_delete(struct call *call)
{
    return change(call, context_delete);
}

bool handle_context_keys(struct call *call)
{
    emit_open(call->result, "keys", '[');
    TABLE_EACH (struct context_entry, entry, &call->session->context)
        emit_string(call->result, NULL, entry->entry.key);
    emit_close(call->result, ']');
    return true;
}
