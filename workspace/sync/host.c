#include "workspace/sync/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/file.h"

enum {
    BOOT_ID_SIZE = 36,
};

const char *host_boot_id(struct arena *arena)
{
    BUFFER_AUTO struct buffer id = { 0 };
    struct error ignored;
    file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 2 * BOOT_ID_SIZE, &id, &ignored);
    return arena_text(arena, slice_head(buffer_slice(&id), BOOT_ID_SIZE));
}

const char *host_identity(struct arena *arena)
{
    struct stat root = { 0 };
    stat("/", &root);
    return arena_format(arena, "%s:%llu:%llu", host_boot_id(arena), (unsigned long long)root.st_dev,
                        (unsigned long long)root.st_ino);
}

int host_lock(const char *path, int operation, struct error *error)
{
    int file = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 && errno == EISDIR)
        file = open(path, O_RDONLY | O_CLOEXEC);
    while (file >= 0 && flock(file, operation) < 0)
        if (errno != EINTR)
            descriptor_close(&file);
    if (file < 0)
        error_set(error, errno == EWOULDBLOCK ? STATUS_LOCKED : STATUS_FAILED, "cannot lock %s: %s", path,
                  strerror(errno));
    return file;
}
