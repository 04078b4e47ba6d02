#include "providers/process/process.h"

#include "providers/launch.h"

static bool prepare(struct launch *launch, struct error *error)
{
    struct arena *arena = launch->arena;
    const char *program = launch->agent_program;
    words_add(&launch->wrapper, program, arena);
    words_add(&launch->environment, arena_format(arena, "HOME=%s", variable("HOME") ?: launch->files), arena);
    launch->path = arena_format(arena, "%.*s:%s", (int)(strrchr(program, '/') - program), program,
                                variable("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
    launch->working_directory = launch->workspace ?: launch->files;
    return true;
}

static enum sync_form sync_form(const struct launch *launch)
{
    return SYNC_COPY;
}

const struct provider process_provider = { "process",
                                           CAN_STREAM | CAN_OPEN_TERMINAL | CAN_TAKE_WORKSPACE | CAN_SYNC_LIVE, prepare,
                                           .sync_form = sync_form };
