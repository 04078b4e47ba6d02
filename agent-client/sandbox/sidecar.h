/* AgentBox's sidecar: GET /health and POST /query over HTTP, with a process for each request. */
#pragma once

#include "common/query.h"

/* A hidden command of shoal-agent. With --relay it joins its input and output to the sidecar that is running. */
int sidecar_main(struct words arguments);

/* Runs Claude Code, and streams its messages to the client. It fails only before it has written anything. */
bool sidecar_run_query(int client, const struct query *query, struct error *error);
