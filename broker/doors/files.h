/* GET and PUT at /files: a workspace's file of any size as a plain HTTP body, one piece in memory at a time. */
#pragma once

#include "broker/doors/exchange.h"

void files_route_get(struct connection *connection);
void files_route_put(struct connection *connection);
unsigned files_route_judge(struct connection *connection, struct buffer *body);
void files_route_pump(struct connection *connection);
