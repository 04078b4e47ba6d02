/* The `harness` section of the configuration, which the broker hands to each job as JSON. docs/harness.md has the keys.
 */
#pragma once

#include "common/options.h"

#define DEFAULT_MODEL "deepseek-v4-pro"

enum {
    INSTRUCTIONS_SIZE_MAX = 1 << 20,
};

struct harness_settings {
    const char *model, *base_url, *api_key, *api, *instructions_file, *reasoning_effort, *token_prices, *max_cost;
    const char *provider, *image, *network;
    struct words skills;
    struct number rounds, context_tokens, output_tokens, retries, runs, recall_limit;
    struct number request_timeout, silence_timeout, shell_timeout, question_timeout, run_retention;
    bool no_memory, no_web_search;
    struct json tools; /* The supervisor's part. */
};

/* Adds, to an open object, what the environment says. Members that follow it win. */
void harness_settings_from_environment(struct buffer *section);
/* Checks a section, and fills in the defaults. Texts are in the arena, and `tools` borrows from the section. */
bool harness_settings_read(struct json section, struct harness_settings *settings, struct arena *arena,
                           struct error *error);
/* Lays a run's own choice of model over them: an object with some of the section's keys, or the same as flags. */
bool harness_settings_choose(struct harness_settings *settings, struct json choices, struct arena *arena,
                             struct error *error);
bool harness_settings_choose_words(struct harness_settings *settings, struct words flags, struct arena *arena,
                                   struct error *error);
/* The default service needs a key. One that the operator has named may not. */
bool harness_settings_check_service(const struct harness_settings *settings, struct error *error);
