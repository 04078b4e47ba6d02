/* A second key, which opens only AgentBox's routes: the one set through its set-up route, or else API_KEY. */
#pragma once

#include "broker/methods/handlers.h"

bool agentbox_key_matches(struct broker *broker, struct slice shown);
handler handle_container_set_key;
