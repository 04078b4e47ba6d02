/* Sending messages, and their way from a mailbox to an acknowledgement. */
#pragma once

#include "session/member.h"

#define SYSTEM_SENDER "shoal"

struct letter {
    struct slice from, to; /* An absent `to` is a broadcast. */
    struct slice type, payload, key;
    uint64_t flags;
};

/* One connection's hold on a mailbox. The host owns it and must release it before it, or the member, goes away. */
struct reader {
    struct member *member;
    bool acknowledges; /* Protocol 2. Otherwise the host acknowledges for it, once a message is written out. */
    size_t held;
    uint64_t from_id[LANE_PARKED]; /* It is offered nothing older. */
};

enum receipt {
    RECEIPT_STORED,
    RECEIPT_SEEN,
    RECEIPT_DONE,
    /* These will not advance by themselves. */
    RECEIPT_PARKED,
    RECEIPT_UNREAD,
    RECEIPT_DROPPED,
};

/* Returns the message's id: the first one's if the key was used before, and 0 on failure. */
uint64_t mail_send(struct session *session, const struct letter *letter, struct error *error);

/* The next message that nobody holds, steer first. With `from_id`, none older than that. */
struct slot *mail_next(struct member *member, const uint64_t *from_id);
/* Without a reader, the message comes back by itself after the acknowledgement timeout. */
void mail_hand_over(struct session *session, struct member *member, struct slot *slot, struct reader *reader);
/* `ids` is a list of varints. Ids that are not in the mailbox are ignored, so both are safe to repeat. */
void mail_mark_seen(struct session *session, struct member *member, struct slice ids);
void mail_acknowledge(struct session *session, struct member *member, struct slice ids);
void mail_acknowledge_one(struct session *session, struct member *member, uint64_t id);
/*
 * Frees what the reader holds. With `blame`, the first of those messages gets a strike and is parked at the limit.
 * Only the first does: those behind a message that kills its handler have done nothing wrong.
 */
void mail_release(struct session *session, struct reader *reader, bool blame);
/* Offers a parked message again; all of them if `id` is 0. Returns how many. */
size_t mail_requeue(struct session *session, struct member *member, uint64_t id);

/* For a broadcast, the receipt of the recipient that is furthest behind. */
enum receipt mail_receipt(struct session *session, uint64_t id);
const char *receipt_name(enum receipt receipt);
/* When the oldest message that the member has not seen was sent; 0 if there is none. */
uint64_t mail_oldest_unseen_ms(const struct member *member);
