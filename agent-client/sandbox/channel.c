#include "agent-client/sandbox/channel.h"

#include <sys/stat.h>
#include <unistd.h>

struct json channel_read_json(int descriptor, struct arena *arena)
{
    struct stat status;
    struct json json = { 0 };
    char *text = fstat(descriptor, &status) == 0 ? arena_zeroed(arena, (size_t)status.st_size + 1) : NULL;
    if (text && pread(descriptor, text, (size_t)status.st_size, 0) == status.st_size)
        scan_document(slice_of(text), &json);
    return json;
}
