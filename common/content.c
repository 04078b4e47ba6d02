#include "common/content.h"

#include <limits.h>
#include <unistd.h>

#include "common/file.h"

static const char *follow_link(const char *data_dir, struct arena *arena)
{
    char target[PATH_MAX];
    ssize_t size = readlink(arena_format(arena, "%s/" CONTENT_LINK, data_dir), target, sizeof target);
    return size > 0 ? arena_text(arena, (struct slice){ target, (size_t)size }) : NULL;
}

const char *content_directory(const char *data_dir, struct arena *arena)
{
    const char *target = follow_link(data_dir, arena);
    return target && strcmp(target, ".") != 0 ? target : data_dir;
}

bool content_is_shared(const char *data_dir)
{
    ARENA_AUTO struct arena arena = { 0 };
    return follow_link(data_dir, &arena);
}

const char *content_apart(const char *data_dir, struct arena *arena)
{
    const char *content = content_directory(data_dir, arena);
    return path_is_within(content, data_dir) ? NULL : content;
}

const char *private_directory_below(const char *data_dir, const char *path)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (path_is_within(data_dir, path))
        return "data";
    return path_is_within(content_directory(data_dir, &arena), path) ? "content" : NULL;
}
