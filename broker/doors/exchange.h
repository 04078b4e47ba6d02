/*
 * One HTTP request and its response: what the HTTP door shares with its routes.
 *
 * A route ends each of its steps in one of three ways: it calls a method and names its next step (exchange_call), it
 * responds (exchange_respond), or it ends the stream that it opened (exchange_end_stream).
 */
#pragma once

#include "broker/auth.h"
#include "broker/doors/connection.h"
#include "common/chunked.h"

#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"
#define EVENTS_TYPE "text/event-stream"

enum {
    EXCHANGE_PATIENCE_MS = 60000, /* With a client that has stopped in the middle of a body. */
};

/* What came of a call. It is valid only during the step that is given it. */
struct answer {
    struct json result;
    const struct error *error; /* NULL on success. */
    struct slice text;         /* The whole JSON-RPC reply. */
};

typedef void exchange_step(struct connection *connection, const struct answer *answer);

struct exchange {
    const struct route *route;
    struct arena arena; /* Lasts until the exchange ends. */
    struct claim claim;
    struct slice path;
    void *state;                 /* The route's own. */
    void (*forget)(void *state); /* Optional. Runs when the exchange ends, also because the client has left. */
    bool refuses_in_text;        /* The door's own refusals are then plain text rather than JSON-RPC errors. */
    /* Set by a guard that has admitted nobody, as only this session's owner can tell. It is run again there. */
    struct slice judged_in;

    /* The rest is the door's. */
    struct chunked chunked;
    enum {
        EXCHANGE_READING,
        EXCHANGE_RUNNING,
        EXCHANGE_FEEDING,
        EXCHANGE_STREAMING,
        EXCHANGE_WRITING,
        EXCHANGE_LINGERING
    } stage;
    bool has_body, is_chunked, must_close, must_pause, has_failed;
    struct buffer headers;
    exchange_step *next_step;
    struct slice keep_alive;
    uint64_t length; /* Of the request's body, as stated. */
    unsigned repeats;
    uv_poll_t *hang_up;
    int hang_up_descriptor;
};

/* A table of routes ends with a row that has no path. The first row that matches is taken. */
struct route {
    enum lws_token_indexes verb;
    /* "{name}" matches within one segment, up to what follows it: "/tasks/{id}:cancel". "{name...}" is all the rest. */
    const char *path;
    /* Once the whole request is in. Its body is the connection's input, which lasts until this returns. */
    void (*run)(struct connection *connection);
    /* Optional. Runs before the body is read. If it returns false, it has responded. */
    bool (*guard)(struct connection *connection);
    /* 0 is the broker's limit for a request. */
    uint64_t body_bytes_max;
    /*
     * For a route that queues a JSON body with peer_send or calls_receive. Gives the status for that body, and may
     * replace it; or gives 0, having asked for another.
     */
    unsigned (*judge)(struct connection *connection, struct buffer *body);
    /*
     * Optional, for a route that streams a body. It runs as soon as the head is in, and this is called whenever more
     * has arrived in the connection's input, or the socket has room. It pauses the connection as it needs.
     */
    void (*pump)(struct connection *connection);
    /*
     * It calls auth_admit for the session that a header or the query names, so it runs at that session's owner. So does
     * any route with "{session}" in its path.
     */
    bool takes_seat;
    bool takes_websocket; /* An upgrade on any other path leads to the WebSocket door. */
};

/* NULL if there is none. */
const struct route *route_find(struct connection *connection, struct slice path);

/* By its lower-case name with the colon; absent if it was not sent. */
struct slice exchange_header(struct connection *connection, const char *name);
/* The same for a header that libwebsockets has a token for. */
struct slice exchange_known_header(struct connection *connection, enum lws_token_indexes token);
/* What "{name}" matched in the route's path, decoded and with a NUL after it. */
struct slice exchange_segment(struct connection *connection, const char *name);
/* By its name with the equals sign. */
struct slice exchange_query(struct connection *connection, const char *name);
/* The query's arguments in order, decoded, as NAME=VALUE; absent after the last. */
struct slice exchange_argument(struct connection *connection, int index);
/* For a route that speaks only protocol 2, and whose URL may name the session. */
void exchange_complete_claim(struct connection *connection);

/*
 * Calls a method under protocol 2 with the exchange's claim, one call at a time. `params` is an open object, which this
 * closes, or NULL. The next step runs on a later turn, once the store has confirmed what the answer shows and the
 * client has taken what was written, so a slow client slows the calls. If the client leaves, the call is dropped.
 */
void exchange_call(struct connection *connection, const char *method, struct buffer *params, exchange_step *next_step);
/* For a `forget` hook: calls with the rights of a tenant's key, and takes no answer. A job that it gives an actor is
 * done. */
void exchange_call_detached(struct broker *broker, const struct tenant *tenant, const char *method,
                            struct buffer *params);
/* The HTTP status for a method's error. */
unsigned exchange_status_for(enum status reason);

/* For the response, whichever it turns out to be. Control characters in the value become spaces. */
void exchange_add_header(struct connection *connection, const char *name, struct slice value);
/* `content_type` may be NULL. The body is left out for HEAD. */
void exchange_respond(struct connection *connection, unsigned status, const char *content_type, struct slice body);
/* Responds with a JSON-RPC error. */
void exchange_refuse(struct connection *connection, unsigned status, const struct error *error);

/* A response of unknown length, with status 200. One of EVENTS_TYPE is sent keep-alives. */
void exchange_open_stream(struct connection *connection, const char *content_type);
void exchange_write(struct connection *connection, struct slice bytes);
/* One server-sent event. `name` and `id` may be absent. Line breaks between the tokens of `json` become spaces. */
void exchange_write_event(struct connection *connection, struct slice name, struct slice id, struct slice json);
/* Closes the connection once the client has taken everything. */
void exchange_end_stream(struct connection *connection);
/* A stream of whatever is sent to the peer, as it is. It ends when the peer leaves its session. */
void exchange_stream(struct connection *connection, const char *content_type);
/* The same where the head is sent to the peer too. It ends with the peer's relay. */
void exchange_stream_as_given(struct connection *connection);

/* A stream of frames. If the request is no upgrade, it responds and returns false. */
bool exchange_open_websocket(struct connection *connection);
void exchange_write_frame(struct connection *connection, enum opcode opcode, struct slice payload);
void exchange_end_websocket(struct connection *connection, enum close_code code);
/* What both kinds of stream start with. */
void exchange_begin_streaming(struct connection *connection, struct slice head, struct slice keep_alive,
                              uv_poll_cb on_readable);
