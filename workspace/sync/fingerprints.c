#include "workspace/sync/fingerprints.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/file.h"
#include "workspace/store/path.h"
#include "workspace/sync/report.h"

enum {
    TICK_MS = 20,
    WHOLE_SECOND_TICK_MS = 2000,
};

struct fingerprint {
    uint64_t key[5];
    git_oid id;
    uint32_t unused;
};

static uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static struct fingerprint fingerprint_of(const struct stat *status)
{
    return (struct fingerprint){ { status->st_ino, status->st_dev, (uint64_t)status->st_size,
                                   nanoseconds_of(status->st_ctim), nanoseconds_of(status->st_mtim) } };
}

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, offsetof(struct fingerprint, id));
}

void fingerprints_load(struct fingerprints *fingerprints, const char *path)
{
    struct error ignored;
    if (!file_read(AT_FDCWD, path, REPORT_ENTRIES_MAX * sizeof(struct fingerprint), &fingerprints->known, &ignored) ||
        fingerprints->known.size % sizeof(struct fingerprint))
        buffer_fini(&fingerprints->known);
}

void fingerprints_fini(struct fingerprints *fingerprints)
{
    buffer_fini(&fingerprints->known);
    buffer_fini(&fingerprints->seen);
}

bool fingerprints_find(const struct fingerprints *fingerprints, const struct stat *status, git_oid *id)
{
    struct fingerprint wanted = fingerprint_of(status);
    size_t count = BUFFER_COUNT(&fingerprints->known, struct fingerprint);
    const struct fingerprint *found =
        count ? bsearch(&wanted, fingerprints->known.data, count, sizeof wanted, compare) : NULL;
    if (found)
        *id = found->id;
    return found;
}

bool fingerprint_is_settled(const struct stat *status)
{
    uint64_t tick_ms = status->st_ctim.tv_nsec ? TICK_MS : WHOLE_SECOND_TICK_MS;
    return nanoseconds_of(status->st_ctim) / 1000000 + tick_ms < clock_wall_ms();
}

void fingerprints_settle(void)
{
    clock_sleep_ms(TICK_MS + 1);
}

void fingerprints_note(struct fingerprints *fingerprints, const struct stat *status, const git_oid *id)
{
    struct fingerprint fingerprint = fingerprint_of(status);
    fingerprint.id = *id;
    BUFFER_PUSH(&fingerprints->seen, fingerprint);
}

void fingerprints_save(struct fingerprints *fingerprints, const char *path)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct buffer *seen = &fingerprints->seen;
    struct error ignored;
    const char *name = path_name(path), *parent = arena_text(&arena, (struct slice){ path, (size_t)(name - path) });
    if (!seen->size)
        return;
    qsort(seen->data, BUFFER_COUNT(seen, struct fingerprint), sizeof(struct fingerprint), compare);
    DESCRIPTOR_AUTO int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!slice_equals(buffer_slice(seen), buffer_slice(&fingerprints->known)))
        file_replace(directory, name, buffer_slice(seen), &ignored);
}
