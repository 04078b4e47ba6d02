/*
 * A session's whole state, free of I/O. Time comes in through `now_ms`; what changed goes out as records.
 *
 * A command (mail_send, context_set, ...) checks its rules and then commits records. Nothing else changes what is
 * stored, and applying a record has no rules and no knock-on effects, so replaying the records rebuilds the state.
 */
#pragma once

#include "common/error.h"
#include "common/table.h"
#include "session/history.h"

#define ORCHESTRATOR "orchestrator"

enum {
    NAME_SIZE_MAX = 256, /* Sessions, agents, message types, queues, topics and idempotency keys. */
    KEY_SIZE_MAX = 4096, /* Context keys. */
};

struct session_limits {
    uint64_t agents;
    uint64_t mailbox_messages, mailbox_bytes;
    uint64_t data_items, data_bytes; /* Context keys, tasks and questions: the count is of each, the bytes of all. */
    uint64_t history_items, history_bytes;
    uint64_t idempotency_keys;
    uint64_t delivery_tries, ack_timeout_ms;
};

extern const struct session_limits session_default_limits;

struct session {
    const struct session_limits *limits;
    uint64_t now_ms; /* The host sets this before each command. */
    /* Hears of each committed record, after it is applied. It must not call a command. */
    void (*observe)(void *observer, const struct record *record);
    void *observer;

    struct slice nonce;        /* Tokens derive from it, so they die with the session even if its id is used again. */
    struct slice token_digest; /* Only where the client chose the token. */
    uint64_t created_ms, closed_ms;
    uint64_t last_message_id, last_member_serial, last_task_id, last_webhook_id;
    uint64_t context_floor; /* The highest version ever deleted, so that no version of a key comes twice. */

    struct member *orchestrator;
    struct table members, context, queues, tasks, questions, webhooks, idempotency_keys;
    struct link watched_context; /* Entries that expire or are claims. */
    struct link closed_questions;
    size_t closed_question_count, answer_bytes;
    struct buffer dropped_ids;
    struct history events, topics;
    struct a2a *a2a; /* NULL until it is used. */

    size_t live_sandboxes, mail_count, mail_bytes, data_bytes;
    uint64_t wake_ms; /* When session_tick next has work; it may be early. */
    struct buffer scratch;
};

/* Empty, to be filled by session_create or by session_replay. `limits` is borrowed. */
struct session *session_new(const struct session_limits *limits);
void session_free(struct session *session);
void session_create(struct session *session, struct slice nonce, struct slice token_digest);
/* Cancels what still runs. Safe to repeat. */
void session_close(struct session *session, const char *why);
/* Expires leases, context keys and unacknowledged fetches. */
void session_tick(struct session *session);

/* Applies stored records. False if the bytes are not records. */
bool session_replay(struct session *session, struct slice records);
/* Call once after the last replay. */
void session_resume(struct session *session);
/* During a replay: the store has lost the records that lead up to these two counters. */
void session_note_loss(struct session *session, uint64_t last_message_id, uint64_t last_event_seq);

/* Roughly the size of a snapshot. */
size_t session_weight(const struct session *session);
/* Refuses an empty name, a long one, and one with control characters. `what` is for the error. */
bool name_check(struct slice name, const char *what, struct error *error);
