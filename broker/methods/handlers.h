/* The handlers that the table names, by file, and what several of them share. */
#pragma once

#include "broker/call.h"
#include "common/emit.h"

typedef bool handler(struct call *call);

/* sessions.c */
handler handle_auth, handle_create, handle_get, handle_close, handle_status;
/* session_list.c */
handler handle_list;
/* agents.c */
handler handle_register, handle_unregister, handle_complete, handle_wait;
/* spawn.c */
handler handle_spawn, handle_spawn_team, handle_sandbox_create;
/* Stores a standalone sandbox from parameters that the broker wrote, and does not wait for it. */
bool spawn_for_broker(struct call *call, struct json params);
/* sandboxes.c */
handler handle_sandbox_get, handle_sandbox_list, handle_kill, handle_destroy, handle_logs, handle_operation,
    handle_own_operation, handle_exec_stream, handle_shelf_operation, handle_gc, handle_provider_list;
/* reports.c */
handler handle_started, handle_ended, handle_outcome, handle_settled, handle_changed, handle_idle, handle_known;
/* messages.c */
handler handle_send, handle_recv, handle_subscribe, handle_ack, handle_seen, handle_receipt, handle_parked,
    handle_requeue;
/* questions.c */
handler handle_ask, handle_withdraw, handle_answer, handle_reply, handle_inbox;
/* context.c */
handler handle_context_get, handle_context_set, handle_context_claim, handle_context_delete, handle_context_keys;
/* queues.c */
handler handle_push, handle_claim, handle_renew, handle_finish, handle_fail, handle_retry, handle_queue_status,
    handle_queue_list, handle_queue_tasks, handle_queue_delete;
/* logs.c */
handler handle_events, handle_publish, handle_topic_read, handle_topic_subscribe, handle_topic_unsubscribe,
    handle_webhook_add, handle_webhook_list, handle_webhook_remove;
/* actors.c */
handler handle_attach, handle_next, handle_actor_reply, handle_post, handle_list_state, handle_drop_state, handle_note;
/* Passes the call on as it is to the provider actor, which has a job of the same name. */
handler handle_provider_job;

enum {
    /* A list in a result stops growing here; it always has at least one item. */
    PAGE_BYTES_MAX = 8 << 20,
};

static inline bool call_ok(struct call *call)
{
    buffer_append_text(call->result, "\"ok\":true");
    return true;
}

static inline bool call_has_room(const struct call *call)
{
    return call->result->size < PAGE_BYTES_MAX;
}

/* The value of `payload` and its like. An absent one is null. */
static inline struct slice call_payload(const struct call *call)
{
    return call->args.payload.kind ? call->args.payload.text : SLICE("null");
}

/* The letter that the call's parameters describe. */
struct letter call_letter(const struct call *call);
/* Adds the message ids of the call's list, as varints. */
bool call_read_ids(struct call *call, struct buffer *ids);

/* Adds the record to the result if the caller wants it, and says whether it did. */
typedef bool record_filter(struct call *call, const struct record *record);
/* Adds a page of one of the session's logs, from the call's `after`, or waits for one. */
bool call_read_log(struct call *call, const struct history *history, const char *key, record_filter *emit);
