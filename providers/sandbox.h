/*
 * One attempt of one sandbox, as the provider actor sees it: through the files of its monitor. Nothing is kept in
 * memory, so an actor that has just started knows as much as the one that started the sandbox.
 */
#pragma once

#include "common/conduit.h"
#include "common/sandbox_files.h"
#include "providers/provider.h"

/* The actor's own, beside the monitor's. */
#define OWNER_FILE "owner"         /* JSON: tenant, sessionId, name, provider, image, snapshot, mounts, volumes. */
#define FILES_DIRECTORY "files.%u" /* What an attempt can write to, and its skills. It goes when the attempt ends. */
#define RESTORE_FILE "restore"     /* The snapshot that later attempts start from, as a JSON string. */
#define PORT_FILE "port.%u.%u"     /* By attempt and guest port: the host's port. */
#define STATE_DIRECTORY "state"    /* A driven agent's, across its attempts. */
#define EXEC_DIRECTORY "exec"      /* A socket for each exec, and then its ending. */
#define EXEC_ENDING_SUFFIX ".end"

struct sandbox {
    struct arena *arena;
    const char *data_dir, *id, *directory;
    unsigned attempt;
    int cancelled; /* Ends a long wait by becoming readable; or -1. */
};

/* Refuses an id that could name anything but a sandbox's directory. */
bool sandbox_locate(struct sandbox *sandbox, const char *data_dir, const char *id, unsigned attempt,
                    struct arena *arena, struct error *error);
const char *sandboxes_directory(const char *data_dir, struct arena *arena);
/* A path in its directory. */
#define SANDBOX_PATH(sandbox, format, ...)                                                                             \
    arena_format((sandbox)->arena, "%s/" format, (sandbox)->directory __VA_OPT__(, ) __VA_ARGS__)

bool sandbox_was_started(const struct sandbox *sandbox);
/* The same sandbox at the last attempt that was started, or the first. */
struct sandbox sandbox_latest(struct sandbox sandbox);
/* Whether any attempt runs, or is being prepared. */
bool sandbox_is_alive(const struct sandbox *sandbox);
/* A descriptor that reports POLLERR when the monitor has gone, and takes enum control; -1 if it has gone already. */
int sandbox_open_control(const struct sandbox *sandbox);
/* False if it was cancelled first, or the time ran out; -1 for no limit. */
bool sandbox_await_end(const struct sandbox *sandbox, int timeout_ms);
void sandbox_control(const struct sandbox *sandbox, enum control control);
/* And waits for it to end. */
bool sandbox_kill(const struct sandbox *sandbox, struct error *error);
/* Sends a request of common/sandbox_service.h, with a listener unless that is -1. The answer comes on the conduit. */
bool sandbox_request(const struct sandbox *sandbox, struct slice request, int listener, struct conduit *conduit,
                     struct error *error);

bool sandbox_record_port(const struct sandbox *sandbox, struct port port, struct error *error);
/* The host's port; 0 if that one is not exposed. */
unsigned sandbox_exposed_port(const struct sandbox *sandbox, unsigned guest_port);

/* The monitor's JSON; absent if it has not ended, or died without a word. */
struct json sandbox_read_ending(const struct sandbox *sandbox);
struct json sandbox_read_owner(const struct sandbox *sandbox);
/* NULL if it has no owner. */
const struct provider *sandbox_provider(const struct sandbox *sandbox);

/* For an attempt that is over: frees what its provider holds for it. */
bool sandbox_release(const struct sandbox *sandbox, struct error *error);
/* The same, and removes its files too. The output stays. */
bool sandbox_clear(const struct sandbox *sandbox, struct error *error);
/* Kills whatever still runs, and removes everything. */
bool sandbox_remove(const struct sandbox *sandbox, struct error *error);
