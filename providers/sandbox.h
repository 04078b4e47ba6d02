/*
 * One attempt of one sandbox, as the provider actor sees it: through the files of its monitor. Nothing is kept in
 * memory, so an actor that has just started knows as much as the one that started the sandbox.
 */
#pragma once

#include "common/sandbox_files.h"
#include "providers/provider.h"

struct sandbox {
    struct arena *arena;
    const char *data_dir, *id, *directory;
    unsigned attempt;
};

struct sandbox_start {
    const char *session_id, *name, *token, *url;
    const struct provider *provider;
    struct plan plan;
    uint64_t log_bytes, deadline_ms;
    bool refuses_links;
};

/* Refuses an id that could name anything but a sandbox's directory. */
bool sandbox_locate(struct sandbox *sandbox, const char *data_dir, const char *id, unsigned attempt,
                    struct arena *arena, struct error *error);
const char *sandboxes_directory(const char *data_dir, struct arena *arena);
/* Where shoal-agent is: $SHOAL_AGENT_PROGRAM, beside this program, or on the PATH. */
const char *sandbox_find_agent_program(struct arena *arena, struct error *error);

bool sandbox_was_started(const struct sandbox *sandbox);
/* Returns once the command runs, or once the attempt has an ending that says why it does not. */
bool sandbox_start(const struct sandbox *sandbox, const struct sandbox_start *start, struct error *error);
/* A descriptor that reports POLLERR when the monitor has gone, and takes enum control; -1 if it has gone already. */
int sandbox_open_control(const struct sandbox *sandbox);
/* False if `cancelled` became readable first, or the time ran out; -1 for neither. */
bool sandbox_await_end(const struct sandbox *sandbox, int cancelled, int timeout_ms);
void sandbox_control(const struct sandbox *sandbox, enum control control);
/* The monitor's JSON; absent if it has not ended, or died without a word. */
struct json sandbox_read_ending(const struct sandbox *sandbox);
/* Why the attempt could not start, with the provider's advice; NULL if it did start. */
const char *sandbox_start_failure(const struct sandbox *sandbox, const struct provider *provider);
/* The JSON object {sessionId, name}; absent if there is none. */
struct json sandbox_read_owner(const struct sandbox *sandbox);
/* Kills whatever still runs, and removes the directory. */
bool sandbox_remove(const struct sandbox *sandbox, struct error *error);

/* Runs a trivial command exactly as a spawn would, in a scratch directory. */
bool provider_try(const struct provider *provider, struct error *error);
