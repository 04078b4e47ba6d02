/* Whoever is at the other end of a door: who they have shown themselves to be, and the output that waits for them. */
#pragma once

#include "broker/outbox.h"
#include "broker/room.h"
#include "common/frame.h"
#include "session/mail.h"

enum credential {
    CREDENTIAL_NONE = 0,
    CREDENTIAL_API_KEY = 1 << 0,
    CREDENTIAL_SESSION = 1 << 1,
    CREDENTIAL_AGENT = 1 << 2,
    CREDENTIAL_ACTOR = 1 << 3,
    /* Only at a published agent's own routes: its callers' token, and no token at all. */
    CREDENTIAL_CALLER = 1 << 4,
    CREDENTIAL_VISITOR = 1 << 5,
    CREDENTIAL_BROKER = 1 << 6, /* Another on the same Redis, over its link. */
};

struct peer;
struct call;

/* How a peer is reached. A door carries bytes and credentials; every rule lives behind it. */
struct door {
    bool is_socket; /* Framed, and open for many requests and for pushes. Any other door carries one exchange. */
    bool admits_actors;
    /* For doors where credentials come with the request. NULL where session.auth is used. */
    bool (*admit)(struct peer *peer, struct call *call);
    /* Writes what the outbox has released. It may free the peer. */
    void (*flush)(struct peer *peer);
    /* Optional. The part of that which is safe in the middle of a turn; a failure is met again by the flush. */
    bool (*write_released)(struct peer *peer);
    /* The deadline has passed. It may free the peer. */
    void (*expire)(struct peer *peer);
};

struct peer {
    const struct door *door;
    struct broker *broker;
    struct outbox outbox;
    struct link flushing, holding, throttled, timed;
    uint64_t deadline_ms;
    uint32_t connection_id; /* For nng, where it outlasts the peer. */
    enum status refusal;    /* Why a request never reached a method, for doors that have a status of their own. */
    bool is_closing, is_overrun, has_fresh_mail, has_fetched;
    bool has_lost_reply; /* It may have been that to session.auth, so that may be tried again. */
    bool wants_more;     /* Something was not pushed for lack of room. */

    enum credential credential;
    uint8_t protocol;
    bool is_orchestrator; /* An agent that gave no name sits at the orchestrator's seat without being it. */
    struct room *room;
    struct seat *seat;
    struct link in_room, at_seat;
    uint64_t serial, attempt; /* Of the member, when the peer was admitted. */

    struct reader reader;
    uint64_t joined_id;   /* The last message sent before it came. */
    size_t window;        /* 0 for no pushes. */
    bool hears_news;      /* Of context and completions. */
    struct buffer handed; /* Of struct handover. */
    struct link calls, followers;
    size_t parked_bytes, batched_bytes;
    uint64_t last_follower_id;

    struct relay *relay; /* Where its session is another broker's. */
    bool wants_part;     /* It is another broker, which gathers what each has. */

    struct tenant tenant;    /* Whose names it uses, and in which its jobs run. */
    struct account *account; /* If this broker has admitted it for a tenant. */
    struct link of_account;
    uint64_t key_number; /* Of that tenant's key, if it showed one. */
    uint64_t source;     /* As login_source gives it. */
};

/* Under protocol 1 a message counts as delivered once the output has been written up to `end`. */
struct handover {
    uint64_t id, end;
};

void peer_init(struct peer *peer, struct broker *broker, const struct door *door);
/* Forgets its calls and output, and gives back the mail it holds. Safe to repeat. */
void peer_fini(struct peer *peer);
void peer_enter(struct peer *peer, struct room *room, struct member *member);
void peer_leave(struct peer *peer);
/* The same, but it keeps its calls: for a peer that is about to be admitted anew, perhaps by one of them. */
void peer_unseat(struct peer *peer);
/* Ends its waiting calls, takes it out of its session and, if it is a socket, closes it after its output. */
void peer_dismiss(struct peer *peer, enum close_code code, const char *reason);
/* Queues a socket's last frame, and gives the other end a while to take it. */
void peer_send_close(struct peer *peer, struct slice payload);
/* 0 cancels. */
void peer_set_deadline(struct peer *peer, uint64_t after_ms);

/* The two halves of peer_send. */
char *peer_make_room(struct peer *peer, uint64_t ticket, size_t size);
void peer_send_unstored(struct peer *peer, const struct slice *parts, size_t part_count);

/* Queues one JSON text, to go out once `ticket` is confirmed. Inline, since most parts are literals of known size. */
static HOT_INLINE void peer_send(struct peer *peer, uint64_t ticket, const struct slice *parts, size_t part_count)
{
    if (peer->is_closing)
        return;
    if (ticket == TICKET_LOST || (ticket && !peer->broker->store.is_up)) {
        peer_send_unstored(peer, parts, part_count);
        return;
    }
    size_t size = 0;
#pragma GCC unroll 8
    for (size_t index = 0; index < part_count; index++)
        size += parts[index].size;
    char *at = peer_make_room(peer, ticket, size);
#pragma GCC unroll 8
    for (size_t index = 0; index < part_count; index++)
        at = slice_put(at, parts[index]);
}
/* For output that cannot wait for room: closes a peer that is hopelessly behind, rather than grow without bound. */
void peer_check_overrun(struct peer *peer);
void peer_notify(struct peer *peer, uint64_t ticket, const char *method, struct slice params);
void peer_request_flush(struct peer *peer);
/* The door has written everything that it took from the outbox. */
void peer_wrote(struct peer *peer);
/* Whether more may be pushed, and whether its requests should be left unread for now. */
bool peer_has_room(struct peer *peer);
bool peer_must_wait(struct peer *peer);

void peers_flush(struct broker *broker);
void peers_sweep(struct broker *broker);
/* A round has been confirmed, or never will be. */
void peers_release(struct broker *broker);
void peers_fail_held(struct broker *broker);
