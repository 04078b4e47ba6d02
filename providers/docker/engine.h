/* Calls to the Engine API, at $DOCKER_HOST or the default socket. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"

enum {
    /* For calls that move an image's worth of files, and are silent until they are done. */
    ENGINE_SLOW_SECONDS = 600,
};

struct engine {
    struct arena *arena;
    int cancelled;
    struct error *error;
    /* Optional, for a reply that is a stream of JSON lines. It also gets an absent one about every second. */
    bool (*on_line)(void *context, struct json line);
    void *context;
    /* Optional. Takes the body of a good reply in place of `body`. */
    int *download;
    /* Of silence; 0 is enough for the calls that only look, so that a stuck engine holds nobody up for long. */
    long patience_seconds;
    /* Of the last call, in the arena. */
    struct slice body;
    struct json reply;
};

/* `body` is JSON, or absent. The error's status follows the reply's: STATUS_NOT_FOUND for 404, and so on. */
bool engine_call(struct engine *engine, const char *verb, struct slice body, const char *path_format, ...)
    __attribute__((format(printf, 4, 5)));
/* What is gone already counts as deleted. */
bool engine_delete(struct engine *engine, const char *path);
