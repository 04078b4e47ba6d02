/* A client of one MCP server, over stdio or Streamable HTTP, in either generation of the protocol. */
#pragma once

#include "common/actor.h"
#include "session/harness/supervisor/keys.h"

struct mcp_settings {
    const char *name;
    struct words command, arguments;
    const char *directory, *url;
    struct words environment, headers; /* "NAME=value" and "Name: value", before ${VARIABLE} is filled in. */
    struct items templates;
    struct number timeout;
};

/* Into a struct mcp_settings that has its name. */
setting_read mcp_settings_read;
/* Fills in each ${VARIABLE} from the actor's environment. NULL, with the job's error set, if one is not set. */
const char *mcp_expand(const char *text, struct actor_job *job);

struct mcp_client;

/* Borrows the settings, and connects when it is first used. A server that it starts ends with the calling thread. */
struct mcp_client *mcp_client_new(const struct mcp_settings *settings);
void mcp_client_free(struct mcp_client *client);
/* Whether its tools have yet to be listed, or the server has said that they changed. */
bool mcp_client_is_stale(const struct mcp_client *client);
/* Appends a struct tool for each, named SERVER.TOOL. They borrow from the arena and the client. */
bool mcp_client_list(struct mcp_client *client, struct actor_job *job, struct buffer *tools, struct arena *arena);
