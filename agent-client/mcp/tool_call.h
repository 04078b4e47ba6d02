/* One use of a tool, free of I/O: it names the next method to call, and is told what came of it. */
#pragma once

#include "agent-client/mcp/tools.h"
#include "common/error.h"

/* What differs between the transports, and between agents. */
struct tool_setting {
    const char *agent; /* NULL if it is not known. */
    bool is_driven;    /* Its mail is pushed into its turns. */
    bool renews_leases;
    uint64_t lease_ms, wait_max_ms;
};

struct tool_call {
    struct tool_setting setting;
    const struct tool *tool;
    struct arena arena;

    /* The call to make. A step that waits is given the time left as `wait`. */
    const struct tool_step *step; /* NULL once there is an outcome. */
    struct buffer params;
    uint64_t until_ms; /* Steady; 0 for no wait. */
    uint64_t question_id;

    struct buffer text;
    bool is_error;
    /* For the transport to act on, once the text has been written out. */
    struct buffer mail_ids; /* To acknowledge, with commas between. */
    const char *lease_taken, *lease_ended;
};

/* `call` is zeroed but for its setting. Arguments that do not fit are an outcome like any other refusal. */
void tool_call_start(struct tool_call *call, const struct tool *tool, struct json arguments);
bool tool_call_waits(const struct tool_call *call);
/* The step's result, unless there is an error. */
void tool_call_advance(struct tool_call *call, struct json result, const struct error *error);
void tool_call_fini(struct tool_call *call);
