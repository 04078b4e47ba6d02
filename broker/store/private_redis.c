#include "broker/store/private_redis.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"

enum {
    STOP_WAIT_MS = 10000,
};

bool private_redis_init(struct private_redis *redis, const struct settings *settings, struct arena *arena,
                        struct error *error)
{
    *redis = (struct private_redis){ .directory = arena_format(arena, "%s/redis", settings->data_dir),
                                     .durability = settings->durability };
    return directory_make(redis->directory, error);
}

const char *private_redis_url(const struct private_redis *redis, struct arena *arena)
{
    return arena_format(arena, "unix://%s/redis.sock", redis->directory);
}

static bool launch(struct private_redis *redis, int lock, int log, struct error *error)
{
    static const char *const flushes[] = { "always", "everysec", "no" };
    ARENA_AUTO struct arena arena = { 0 };
    const char *program = process_find("redis-server", &arena);
    if (!program)
        return fail(error, STATUS_NOT_FOUND, "redis-server is not on the PATH: install it, or pass --redis URL");
    /* clang-format off */
    const char *arguments[] = {
        program, "--port", "0", "--unixsocket", "redis.sock", "--unixsocketperm", "600", "--save", "",
        "--appendonly", "yes", "--appendfsync", flushes[redis->durability], "--auto-aof-rewrite-min-size", "256mb",
        "--rdbcompression", "no", "--maxmemory-policy", "noeviction", "--loglevel", "warning", NULL,
    };
    /* clang-format on */
    struct process_plan plan = { .arguments = arguments,
                                 .environment = (const char *[]){ NULL },
                                 .directory = redis->directory,
                                 .descriptors = { -1, log, log, lock },
                                 .descriptor_count = 4,
                                 .new_session = true,
                                 .signal_when_orphaned = SIGTERM };
    pid_t process = process_start(&plan, error);
    redis->process = process > 0 ? process : 0;
    return process > 0;
}

bool private_redis_ensure(struct private_redis *redis, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *log_path = arena_format(&arena, "%s/redis.log", redis->directory);
    int status;
    if (redis->process && waitpid(redis->process, &status, WNOHANG) <= 0)
        return true;
    if (redis->process) {
        redis->process = 0;
        return fail(error, STATUS_FAILED, "redis-server %s; see %s", process_describe_end(status, &arena), log_path);
    }
    /* Redis inherits this lock. A killed broker's Redis may still be writing its log, and two must never share one. */
    DESCRIPTOR_AUTO int lock = open(redis->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DESCRIPTOR_AUTO int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (lock < 0 || log < 0)
        return fail_errno(error, "cannot write %s", log_path);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return fail(error, STATUS_UNAVAILABLE, "an earlier redis-server still uses %s", redis->directory);
    return launch(redis, lock, log, error);
}

void private_redis_stop(struct private_redis *redis)
{
    if (!redis->process)
        return;
    kill(redis->process, SIGTERM);
    kill(redis->process, SIGCONT);
    uint64_t deadline_ms = clock_steady_ms() + STOP_WAIT_MS;
    while (waitpid(redis->process, NULL, WNOHANG) == 0) {
        if (clock_steady_ms() > deadline_ms)
            kill(redis->process, SIGKILL);
        clock_sleep_ms(2);
    }
    redis->process = 0;
}
