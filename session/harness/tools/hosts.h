/* The tools of hosts that have attached to the broker. */
#pragma once

#include "session/harness/supervisor/toolbox.h"

/* An array of {name, tools}, as each host announced itself. */
bool hosts_fetch(struct actor_job *job, struct json *hosts);
/* Appends a struct tool for each of one host's. They borrow from the JSON and the arena. No I/O. */
bool host_read_tools(struct json host, struct buffer *tools, struct arena *arena, struct error *error);
