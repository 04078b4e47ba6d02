/* One run of a conversation: from a user's message, through the model and its tools, until the model has answered. */
#pragma once

#include "session/harness/job.h"
#include "session/harness/live.h"
#include "session/harness/model/model.h"
#include "session/harness/supervisor/subjob.h"
#include "session/harness/supervisor/supervisor.h"
#include "session/harness/team_tools.h"

enum {
    CALL_KEY_SIZE = 32,
};

struct planner {
    /* Its own job. The caller has a session, and `cancelled` is also readable once the run is interrupted. */
    struct actor_job job;
    int detached; /* Readable once the actor has lost the broker. */
    struct live *live;
    struct conversation *conversation;
    const struct team_tools *team;
    struct json member; /* What the broker says of the agent, for `--agent planner`; otherwise absent. */
    struct json meter;  /* {inputPrice, cachedPrice, outputPrice, budget?} in millionths of a dollar, or absent. */
    bool is_resumed;

    struct harness_settings settings;
    struct json opening; /* The input that began the run. */
    struct transcript transcript;
    struct words secrets; /* Kept from the model. */
    struct buffer instructions;
    struct toolbox *toolbox;
    struct run *run;
    struct http_client http;

    char call_key[CALL_KEY_SIZE + 1]; /* Stands for the call in hand, and is the same after a crash. */
    bool has_sandbox;
    uint64_t spent, window_size;
    const char *reason; /* For a failure, if the error's own does not say enough. */
};

/* planner.c. For a job that has claimed the conversation. A run that loses the broker stays to be resumed. */
void planner_run(struct actor_job *job, struct live *live, struct conversation *conversation,
                 const struct team_tools *team, bool is_resumed);
/* Closes an object from run_event_open, and publishes it. `key` may be NULL. */
bool planner_publish(struct planner *planner, struct buffer *event, const char *key);
/* A warning that the run goes on from. */
void planner_warn(struct planner *planner, const char *text);

/* instructions.c */
bool planner_compose_instructions(struct planner *planner);

/* remembering.c. The first adds to the instructions. */
void planner_recall(struct planner *planner);
void planner_memorize(struct planner *planner, struct slice answer);

/* prelude.c. Does nothing unless the run came from the stream routes. */
bool planner_play_prelude(struct planner *planner);

/* rounds.c. Goes on until the model has answered and no input waits. */
bool planner_converse(struct planner *planner);
bool planner_take_inputs(struct planner *planner);
/* Fails once the run has spent its limit. */
bool planner_check_budget(struct planner *planner);
/* Counts what a response cost, and gives that. Adds the members of a `usage` event to an open object. */
struct tally;
uint64_t planner_charge(struct planner *planner, const struct tally *usage, struct buffer *out);
/* NULL if the run has none yet. */
const struct entry *planner_last_entry(const struct planner *planner);
/* The text of the run's last response, escaped. */
void planner_append_answer(const struct planner *planner, struct buffer *out);

/* calls.c. Gives each open call its output. */
bool planner_answer_calls(struct planner *planner);
/* The same without running any, since a call with no output would make every later request fail. */
bool planner_close_calls(struct planner *planner, const char *why);
/* After a crash: deals with the call that may have been under way. */
bool planner_settle_call(struct planner *planner);

static inline struct planner *planner_of(const struct tool_use *use)
{
    return use->tool->context;
}

/* Each adds its tools to the toolbox. */
bool planner_add_shell(struct planner *planner);
bool planner_add_asking(struct planner *planner);
bool planner_add_searching(struct planner *planner);
bool planner_add_skills(struct planner *planner);
bool planner_add_team(struct planner *planner);
bool planner_add_spawning(struct planner *planner);
