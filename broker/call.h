/* One request on its way through the method table, and what becomes of it when it has to wait. */
#pragma once

#include "broker/envelope.h"
#include "broker/methods/table.h"
#include "broker/peer.h"

struct call {
    struct broker *broker;
    struct peer *peer;
    const struct envelope *envelope;
    const struct method *method;
    struct arguments args;
    bool has_other_parameters; /* Besides those in the method's row. */
    struct arena arena;

    /* For methods that need a session. */
    struct room *room;
    struct session *session;
    struct member *member; /* The caller. */

    /* A handler adds members to `result`, an open object, and returns true; or it sets `error` and returns false. */
    struct buffer *result;
    struct error *error;
    struct buffer details; /* Further members of the error's data, each after a comma. */
    struct buffer handed;  /* Ids of messages that protocol 1 hands over in this reply. */

    /* A handler that waits is run again from its start at each wake, and for the last time with `is_overdue`. */
    struct link *waitlist;
    uint64_t wait_ms;
    uint64_t progress; /* The handler's own, kept between runs; 0 on the first. */
    bool is_overdue;
    bool consults; /* The result of the job that it waits for does not end it: it is run again, with call_advice. */
    const struct parked *parked; /* Its earlier self, if it has waited. */
};

/* Replies to a JSON-RPC batch, which go out together. */
struct batch {
    struct buffer replies, handed;
    size_t unanswered;
    uint64_t ticket, failures_before;
};

struct parked {
    struct link waiting, of_peer;
    struct peer *peer;
    struct batch *batch;
    const struct method *method;
    struct slice request, id;
    uv_timer_t *timer;     /* NULL until its handler has waited. */
    struct detour *detour; /* Where it needs another broker. */
    uint64_t progress;
    bool is_overdue, consults;
    struct slice advice;
};

/* Absent until the job that the call consults has answered. */
static inline struct json call_advice(const struct call *call)
{
    return call->parked && call->parked->advice.data ? (struct json){ call->parked->advice, KIND_OBJECT }
                                                     : (struct json){ 0 };
}

/* Runs a request or a batch. The reply is queued for the peer, now or later. */
enum scan_failure calls_receive(struct peer *peer, struct slice text);
/* The same for a socket's message, which may be for another broker. */
enum scan_failure calls_receive_message(struct peer *peer, struct slice text);
/* Answers with an error that belongs to no request. */
void calls_refuse(struct peer *peer, const struct error *error);

/* If the call may still wait, notes where, and returns true; the handler then returns true with no result. */
bool call_wait(struct call *call, struct link *waitlist, uint64_t wait_ms);

void waitlist_wake(struct broker *broker, struct link *waitlist);
/* Ends every call on it with a result, or with an error if there is one. Safe inside a handler. */
void waitlist_answer(struct link *waitlist, struct slice result, const struct error *error);
void parked_resume(struct parked *parked);
void parked_answer(struct parked *parked, struct slice result, const struct error *error, uint64_t ticket);
/* Ends it with another broker's whole reply, and the reason if that refused it at the door. */
void parked_pass_on(struct parked *parked, struct slice reply, enum status refusal);
/* The caller is being sent away: a poll ends empty, and anything else with the error. */
void parked_dismiss(struct parked *parked, const struct error *error);
/* The caller has gone. */
void parked_cancel(struct parked *parked);

/* Checks who may call what, binds the parameters and runs the handler. */
bool call_dispatch(struct call *call);
