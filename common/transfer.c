#include "common/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/actor.h"
#include "common/content.h"
#include "common/encoding.h"
#include "common/file.h"

const char *transfers_directory(const char *data_dir, struct arena *arena)
{
    return arena_format(arena, "%s/transfers", content_directory(data_dir, arena));
}

const char *transfer_new_id(struct arena *arena)
{
    char *id = arena_zeroed(arena, TRANSFER_ID_SIZE + 1);
    random_hex(id, TRANSFER_ID_SIZE);
    return id;
}

/* A tenant's have its name after a dot. */
static const char *path_of(const struct actor_job *job, const char *id, struct arena *arena)
{
    return arena_format(arena, "%s/%s%s%s", transfers_directory(job->data_dir, arena), id,
                        tenant_is_operator(&job->tenant) ? "" : ".", job->tenant.name);
}

int transfer_open(const struct actor_job *job, const char *id, int flags, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *directory = transfers_directory(job->data_dir, &arena);
    if (!is_hex(id, TRANSFER_ID_SIZE)) {
        error_set(error, STATUS_INVALID_PARAMS, "transferId must be %d hexadecimal digits", TRANSFER_ID_SIZE);
        return -1;
    }
    if (flags & O_CREAT && !directory_make(directory, error))
        return -1;
    int file = open(path_of(job, id, &arena), flags | O_CLOEXEC, 0600);
    if (file < 0)
        error_set(error, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_FAILED, "cannot open the transfer: %s",
                  strerror(errno));
    return file;
}

void transfer_remove(const struct actor_job *job, const char *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (is_hex(id, TRANSFER_ID_SIZE))
        unlink(path_of(job, id, &arena));
}
