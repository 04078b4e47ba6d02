/* Asking a question and waiting for its answer, which takes two methods. */
#pragma once

#include "agent-client/lib/client.h"

/* `params` are those of question.ask, with a key. Gives the answer's payload, or STATUS_TIMED_OUT. */
bool client_ask(struct client *client, struct slice params, uint64_t until_ms, struct json *answer);
