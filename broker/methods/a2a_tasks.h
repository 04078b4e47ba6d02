/* The operations of A2A on a published agent's tasks. Each takes A2A's own request object, as `request`. */
#pragma once

#include "broker/methods/handlers.h"

/* That of the call's `name`, or NULL with an error. An agent finds only its own. */
const struct publication *a2a_require_publication(struct call *call);

handler a2a_handle_send, a2a_handle_get, a2a_handle_list, a2a_handle_cancel, a2a_handle_subscribe, a2a_handle_updates;
