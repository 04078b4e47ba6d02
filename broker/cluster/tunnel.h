/* An HTTP request that takes a seat in a session goes whole to the session's owner, and its response comes back. */
#pragma once

#include "broker/doors/exchange.h"

/* Once the request is in. False if it is about no one session, and so is left to the door. */
bool tunnel_take(struct connection *connection);
