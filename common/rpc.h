/* JSON-RPC as a client sees it. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"

struct rpc_message {
    struct json id, result, error, method, params;
};

/* Starts a request, or with id 0 a notification, and leaves its object open. Absent params are left out. */
void rpc_open_request(struct buffer *out, uint64_t id, const char *method, struct slice params);
/* Text that is not a JSON object gives a message with nothing in it. */
void rpc_read(struct slice text, struct rpc_message *message);
/* Whether it is a reply with a result; if not, says why. */
bool rpc_check_result(const struct rpc_message *message, struct error *error);
