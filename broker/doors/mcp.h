/* MCP's Streamable HTTP transport, at /mcp. A tool's steps go through the method table like any other request. */
#pragma once

#include "broker/doors/exchange.h"

void mcp_route_run(struct connection *connection);
unsigned mcp_route_judge(struct connection *connection, struct buffer *body);
/* For the verbs that would open a stream or end a session; there are neither. */
void mcp_route_decline(struct connection *connection);
void mcp_route_forget(struct exchange *exchange);
