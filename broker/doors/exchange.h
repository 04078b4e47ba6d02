/* One HTTP request and its response: what the HTTP door shares with its routes. */
#pragma once

#include "broker/auth.h"
#include "broker/doors/connection.h"
#include "common/chunked.h"

enum {
    EXCHANGE_PATIENCE_MS = 60000, /* With a client that has stopped in the middle of a body. */
};

struct exchange {
    const struct route *route;
    struct arena arena;
    struct claim claim;
    struct chunked chunked;
    enum {
        EXCHANGE_READING,
        EXCHANGE_RUNNING,
        EXCHANGE_STREAMING,
        EXCHANGE_WRITING,
        EXCHANGE_LINGERING
    } stage;
    bool has_body, is_chunked, must_close, must_pause;
    unsigned status;     /* 0 leaves it to the route. */
    const char *headers; /* Further ones for the response, each with its line end. */
    struct mcp_exchange *mcp;
    struct file_exchange *file;
    uint64_t length; /* Of the request's body, as stated. */
    unsigned repeats;
    uv_poll_t *hang_up;
    int hang_up_descriptor;
};

struct route {
    enum lws_token_indexes verb;
    const char *path;
    /* Once the whole request is in. It queues a JSON body with peer_send, now or later, or starts a stream. */
    void (*run)(struct connection *connection);
    /* Optional. Gives the status for that body, and may replace it; or gives 0, having asked for another. */
    unsigned (*judge)(struct connection *connection, struct buffer *body);
    /*
     * Optional, for a route that streams a body. It runs as soon as the head is in, and this is called whenever more
     * has arrived in the connection's input, or the socket has room. It pauses the connection as it needs.
     */
    void (*pump)(struct connection *connection);
};

/* Ends with a row that has no path. */
extern const struct route routes[];

/* By its lower-case name with the colon; absent if it was not sent. */
struct slice exchange_header(struct connection *connection, const char *name);
/* The same for a header that libwebsockets has a token for. */
struct slice exchange_known_header(struct connection *connection, enum lws_token_indexes token);
struct slice exchange_query(struct connection *connection, const char *name);
/* The query's arguments in order, decoded, as NAME=VALUE; absent after the last. */
struct slice exchange_argument(struct connection *connection, int index);
/* For a route that speaks only protocol 2, and whose URL may name the session. */
void exchange_complete_claim(struct connection *connection);
void exchange_refuse(struct connection *connection, unsigned status, const struct error *error);
/* From here on, whatever is sent to the peer goes out as it is. The stream ends when the peer leaves its session. */
void exchange_stream(struct connection *connection, const char *content_type);
