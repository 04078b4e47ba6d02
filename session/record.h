/*
 * One change to a session. The same record is applied live, written to the journal, replayed after a restart and, if
 * it has a `seq`, kept as an event. Stored data depends on every number here: only ever add to the ends.
 */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

/* Each comment names the fields that the type uses, besides `seq` and `time_ms`. */
enum record_type {
    RECORD_CREATED = 1,     /* key: nonce; value: digest of a token chosen by the client */
    RECORD_CLOSED,          /* label: why */
    RECORD_REGISTERED,      /* name; id: serial; key: sandbox id */
    RECORD_SPAWNED,         /* as REGISTERED; label: provider; value: sealed plan; target: parent; count: attempt;
                               limit: attempts; deadline_ms; flags; duration_ms: idle timeout; detail: description;
                               code: home node */
    RECORD_STARTED,         /* name; count: attempt */
    RECORD_STOP_ASKED,      /* name; key: reason */
    RECORD_COMPLETED,       /* name; label: status; value: summary; key: reason; code: exit code + 1; signal; flags */
    RECORD_ENDED,           /* name; key: reason; code; signal; flags */
    RECORD_RESTARTED,       /* name; count: the new attempt; key, code, signal: how the last one ended; limit */
    RECORD_UNREGISTERED,    /* name; key, code: sandbox id and home node, if it was spawned */
    RECORD_MESSAGE,         /* id; name: sender; target; label: type; value: payload; key; flags */
    RECORD_HANDED,          /* name; id */
    RECORD_SEEN,            /* name; value: ids */
    RECORD_ACKNOWLEDGED,    /* name; value: ids */
    RECORD_RETURNED,        /* name; id */
    RECORD_PARKED,          /* name; id; count: deliveries */
    RECORD_REQUEUED,        /* name; id */
    RECORD_DROPPED,         /* value: ids that will never be delivered */
    RECORD_CONTEXT_SET,     /* key; value; name: writer; count: version; deadline_ms; flags */
    RECORD_CONTEXT_DELETED, /* key; name: writer; label: why */
    RECORD_TASK_ADDED,      /* id; target: queue; key; value: payload; detail: ids it waits for; limit; code: state */
    RECORD_TASK_CHANGED,    /* id; target: queue; code: state; name: worker; count: attempt; limit; deadline_ms;
                               duration_ms; value: result or error */
    RECORD_QUEUE_DELETED,   /* target: queue */
    RECORD_ASKED,           /* id; name; target; value: payload; key */
    RECORD_ANSWERED,        /* id; name; target: who asked; value: answer; detail: why there will be none */
    RECORD_PUBLISHED,       /* id; name; target: topic; value: payload; key */
    RECORD_WEBHOOK_SET,     /* id; label: URL; value: sealed secret; key: event pattern; count: cursor */
    RECORD_WEBHOOK_MOVED,   /* id; count: cursor */
    RECORD_WEBHOOK_REMOVED, /* id */
    RECORD_LOSS,            /* id, count: first and last id of the messages that the store lost */

    /* Only in snapshots. */
    RECORD_KEPT_COUNTERS, /* id: message; count: member; limit: task; code: context floor; signal: webhook */
    RECORD_KEPT_MAIL,     /* as MESSAGE, but key: the mailbox; count: deliveries; code: strikes; detail: a mailbox
                             that has the content already */
    RECORD_KEPT_KEY,      /* key; id */
    RECORD_KEPT_HISTORY,  /* code: 0 events, 1 topics; value: records; id, count: first and last seq; limit: floor */

    RECORD_NOTED,           /* label: the event's type; name; value: data */
    RECORD_SANDBOX_CHANGED, /* name; flags; deadline_ms */
    RECORD_SETTLED,         /* name; flags. The work of an agent that had reported is stored. */
    RECORD_TURNS,           /* name; value: its tally, as varints; detail: last words; key: collected */

    RECORD_A2A_PUBLICATION, /* name; key: nonce, or none to remove it; value: card; duration_ms: timeout */
    RECORD_A2A_STEP,        /* name: agent; target: task; key: context; code: phase; id, count: the open questions to
                               and from the agent; value: message; label: its key; detail: artifact */
    RECORD_A2A_REMOTE,      /* name; value: endpoint, or none to remove it; detail: sealed token; duration_ms */
    RECORD_A2A_THREAD,      /* name; target: sender; label: context; key: task; id: the message that it works on */
    RECORD_TYPE_END,
};

enum record_flag {
    FLAG_STEER = 1 << 0,
    FLAG_WANTS_NOTICE = 1 << 1, /* The sender speaks protocol 2, so it may be told of mail that nobody read. */
    FLAG_EXPECTS_REPLY = 1 << 2,
    FLAG_SYSTEM = 1 << 3,
    FLAG_CLAIM = 1 << 4,
    FLAG_SEEN = 1 << 5,
    FLAG_PARKED = 1 << 6,
    FLAG_MAY_SPAWN = 1 << 7,
    FLAG_SETTLES = 1 << 8, /* This record makes the agent's result final. */
    FLAG_RENEWAL = 1 << 9,
    FLAG_HAS_SECRETS = 1 << 10,
    FLAG_ASLEEP = 1 << 11,
    FLAG_HAS_WORKSPACE = 1 << 12,
    FLAG_HAS_NO_COMMAND = 1 << 13,
};

struct record {
    enum record_type type;
    uint64_t seq, time_ms, id, count, flags, limit, code, signal, deadline_ms, duration_ms;
    uint64_t omitted; /* In an event: the size of a value too large to keep there. */
    struct slice name, target, label, value, key, detail;
};

/* A type byte, a bit for each field that is set, then those fields. Empty slices come back absent. */
void record_encode(const struct record *record, struct buffer *out);
/* Takes one record off the front of `input`, borrowing its bytes. False if they are not one. */
bool record_decode(struct slice *input, struct record *record);

/* A field that is text even when empty, so that it reads the same live and from the store. */
static inline struct slice record_text(struct slice field)
{
    return field.size ? field : SLICE("");
}

/* Seven bits a byte, low bits first. A list of ids is a run of these. */
void varint_append(struct buffer *out, uint64_t number);
bool varint_take(struct slice *input, uint64_t *number);
