/* Moving content of any size between a descriptor and a transfer. Each needs the invocation's parameters empty. */
#pragma once

#include "agent-client/commands/command.h"

/* Reads the descriptor to its end. Returns the new transfer's id, or NULL. */
const char *transfer_upload(struct invocation *invocation, int descriptor);
/* Removes the transfer afterwards. */
bool transfer_download(struct invocation *invocation, const char *id, int descriptor);
/* How many bytes fit one request, once they are in base64. */
size_t piece_size_for(const struct client *client);
