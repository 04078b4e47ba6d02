/* Adapters: how to run one kind of coding agent. Three are built in, and the configuration file adds or changes any. */
#pragma once

#include "broker/document.h"
#include "common/driver_files.h"

/* The secret with which a spawn gives a planner a key of its own. */
#define PLANNER_KEY "DEEPSEEK_API_KEY"

enum {
    COLLECTED_MAX = 64, /* Files of one agent. */
};

/* docs/agents.md describes each member. */
struct adapter {
    const char *name, *protocol, *prices;
    struct words command, resume, budget, environment, keys, settings, state;
    bool steers;
};

struct adapters {
    struct adapter *items;
    size_t count;
};

/* The value of `adapters:` in the configuration. */
bool adapters_read(const struct document *document, const struct node *mapping, struct adapters *adapters,
                   struct error *error);
/* NULL, with an error that lists the names there are. */
const struct adapter *adapter_find(const struct adapters *configured, const char *name, struct error *error);
/* Whether some adapter binds a key to that very URL. */
bool adapters_name_upstream(const struct adapters *configured, const char *url);
bool adapter_is_planner(const struct adapter *adapter);
/* Whether its program says what it has spent, and whether it at least counts tokens. */
bool adapter_reports_cost(const struct adapter *adapter);
bool adapter_reports_tokens(const struct adapter *adapter);

/* Text such as "$2.50", in millionths; the second also takes a number. `what` is for the error. */
bool dollars_read(const char *text, uint64_t *micros, const char *what, struct error *error);
bool dollars_read_json(struct json amount, uint64_t *micros, const char *what, struct error *error);
/* "INPUT,CACHED,OUTPUT": dollars for a million tokens of each kind. */
bool prices_read(const char *text, uint64_t micros[3], struct error *error);
/* Whether a path is relative, and stays below where it starts. */
bool path_stays_below(const char *path);
