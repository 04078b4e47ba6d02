/*
 * One MCP message and its reply, free of I/O, for both transports. Nothing is kept between messages: one that names
 * its version in `_meta` is of the newer generation, and any other of the older.
 */
#pragma once

#include "agent-client/mcp/tool_call.h"

#define MCP_NEWEST "2026-07-28"

enum mcp_code {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_UNKNOWN_METHOD = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
};

struct mcp_request {
    /* Of a copy of the text. `id` is absent in whatever wants no reply. */
    struct json id, method, params, version, progress_token;
    struct json cancelled_id; /* In notifications/cancelled. */
    struct tool_call call;
    struct buffer reply; /* One line of JSON, without its end; empty if there is none yet. */
    int error_code;      /* Of the reply. */
    bool is_well_formed; /* Any error is then about its method or tool, not about the message. */
};

/* Sets up the request, which mcp_request_fini frees. False if it is malformed, and so has its reply. */
bool mcp_request_read(struct mcp_request *request, struct slice text, const struct tool_setting *setting);
/* Leaves a reply, or `call.step` to be taken, or for a notification neither. */
void mcp_request_start(struct mcp_request *request);
/* As tool_call_advance. After the last step there is a reply. */
void mcp_request_advance(struct mcp_request *request, struct json result, const struct error *error);
/* Both refusals make the reply, and return false. */
bool mcp_request_refuse(struct mcp_request *request, int code, const char *message);
bool mcp_request_check_version(struct mcp_request *request, struct slice version);
void mcp_request_fini(struct mcp_request *request);
