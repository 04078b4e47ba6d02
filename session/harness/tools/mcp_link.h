/* What the MCP client's two transports share. */
#pragma once

#include "common/actor_http.h"
#include "session/harness/tools/mcp.h"

#define MCP_NEWER_VERSION "2026-07-28"

enum {
    MCP_MESSAGE_SIZE_MAX = 16 << 20,
};

struct mcp_client {
    const struct mcp_settings *settings;
    const struct mcp_transport *transport;
    char peer[64];    /* For errors. */
    char version[16]; /* Empty until the opening has succeeded. */
    bool is_newer, is_listed;
    uint64_t last_id;

    pid_t process;
    int channel, complaints; /* Its standard input and output; its standard error. */
    struct buffer unsent, unread, last_complaints;

    struct http_client http;
    struct slice session;
};

/* One message, and its reply if it has an id. */
struct mcp_exchange {
    struct mcp_client *client;
    struct actor_job *job;
    const char *method;
    uint64_t id, deadline_ms;
    struct slice message;
    struct words headers;  /* The newer generation repeats parts of a call in them. */
    struct json reply;     /* In the job's arena. */
    bool has_lost_session; /* The server has forgotten the client, and did nothing. */
};

struct mcp_transport {
    bool (*exchange)(struct mcp_exchange *exchange);
    /* Safe to repeat. */
    void (*close)(struct mcp_client *client, struct actor_job *job);
};

extern const struct mcp_transport mcp_stdio, mcp_http;

/* Takes in one message of the server's, which may be the reply. If it is a request, appends the answer. No I/O. */
void mcp_take(struct mcp_exchange *exchange, struct slice text, struct buffer *answer);
/* Adds the headers that go with a call of a tool. */
void mcp_mirror_call(struct mcp_exchange *exchange, const char *name, struct json schema, struct json arguments);
