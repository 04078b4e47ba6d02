/* What the parts of the state machine need from each other. Not for use outside session/. */
#pragma once

#include "session/member.h"
#include "session/session.h"

enum {
    DROPPED_IDS_MAX = 100000, /* How many are remembered for receipts. */
};

struct snapshot;

/* Stamps, applies and announces a record. */
void session_commit(struct session *session, struct record *record);
void session_wake_by(struct session *session, uint64_t deadline_ms);
/* Whether context, tasks and questions may grow by `bytes`, and a table of `count` items by one. */
bool session_check_room(const struct session *session, size_t count, size_t bytes, const char *what,
                        struct error *error);
void snapshot_add(struct snapshot *snapshot, struct record record);

/* The id that a sender's earlier use of a key got, or 0. Messages, topics and questions each have their own. */
uint64_t idempotency_find(struct session *session, const struct record *record);
void idempotency_remember(struct session *session, const struct record *record);
void idempotency_apply(struct session *session, const struct record *record);
void idempotency_save(const struct session *session, struct snapshot *snapshot);
void idempotency_clear(struct session *session);

void member_apply(struct session *session, const struct record *record);
void members_save(const struct session *session, struct snapshot *snapshot);
void members_clear(struct session *session);
void members_cancel(struct session *session);
struct member *member_add(struct session *session, struct slice name, enum phase phase);

void turns_apply(struct session *session, const struct record *record);
void turns_save(const struct session *session, struct snapshot *snapshot);

void mailbox_apply_message(struct session *session, const struct record *record);
void mailbox_apply_kept(struct session *session, const struct record *record);
void mailbox_apply_progress(struct session *session, const struct record *record);
void mailbox_apply_dropped(struct session *session, const struct record *record);
void mailbox_clear(struct session *session, struct member *member);
/* The slot with this id in any lane, or NULL. */
struct slot *mailbox_find(struct member *member, uint64_t id, struct lane **lane);
void mail_tick(struct session *session);
/* Writes to a member as the broker, unless it has gone. */
void mail_notify(struct session *session, struct slice name, const char *type, struct buffer *payload);
/* Counts a failed try against a message, and parks it at the limit. */
void mail_strike(struct session *session, struct member *member, uint64_t id);
/* Makes a dead letter of a message that is in the mailbox, and tells its sender. `why` may be NULL. */
void mail_park(struct session *session, struct member *member, uint64_t id, const char *why);
/* Tells senders of mail that `member` will not read, because it "ended" or was "unregistered". */
void mail_report_unread(struct session *session, struct member *member, const char *why);
void mail_drop(struct session *session, struct member *member);
void mail_report_loss(struct session *session, uint64_t first_id, uint64_t last_id);

void context_apply(struct session *session, const struct record *record);
void context_save(const struct session *session, struct snapshot *snapshot);
void context_clear(struct session *session);
void context_tick(struct session *session);
void context_release_claims(struct session *session, struct slice holder);

void task_apply(struct session *session, const struct record *record);
void tasks_save(const struct session *session, struct snapshot *snapshot);
void tasks_clear(struct session *session);
void queues_tick(struct session *session);
void queues_resume(struct session *session);
void queues_release_leases(struct session *session, struct slice holder);

void question_apply(struct session *session, const struct record *record);
void questions_save(const struct session *session, struct snapshot *snapshot);
void questions_clear(struct session *session);
void question_abandon(struct session *session, uint64_t id, struct slice name, const char *why);
/* Ends the open questions from or to `name`; all of them if it is absent. */
void questions_abandon(struct session *session, struct slice name, const char *why);

void topic_apply(struct session *session, const struct record *record);

void webhook_apply(struct session *session, const struct record *record);
void webhooks_save(const struct session *session, struct snapshot *snapshot);
void webhooks_clear(struct session *session);

void a2a_apply(struct session *session, const struct record *record);
void a2a_save(const struct session *session, struct snapshot *snapshot);
void a2a_clear(struct session *session);
