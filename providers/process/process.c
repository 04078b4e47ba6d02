#include "providers/process/process.h"

#include "common/file.h"

static bool prepare(struct launch *launch, struct error *error)
{
    const char *program = launch->agent_program;
    words_add(&launch->wrapper, program, launch->arena);
    launch->path = arena_format(launch->arena, "%.*s:%s", (int)(strrchr(program, '/') - program), program,
                                variable("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
    launch->working_directory = arena_format(launch->arena, "%s/work", launch->directory);
    launch->home = variable("HOME") ?: launch->working_directory;
    return directory_make(launch->working_directory, error);
}

const struct provider process_provider = { .name = "process", .prepare = prepare };
