/* The redis-server that a broker runs for itself, on a socket in its data directory. */
#pragma once

#include <sys/types.h>

#include "broker/settings.h"

struct private_redis {
    const char *directory;
    enum durability durability;
    pid_t process; /* 0 while none runs. */
};

bool private_redis_init(struct private_redis *redis, const struct settings *settings, struct arena *arena,
                        struct error *error);
const char *private_redis_url(const struct private_redis *redis, struct arena *arena);
/* Starts it unless it runs. Call from the main thread: it is told to stop when that thread ends, however it ends. */
bool private_redis_ensure(struct private_redis *redis, struct error *error);
/* Waits for it to write out its log and exit. */
void private_redis_stop(struct private_redis *redis);
