#include "broker/backup/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/sync/host.h"

#define PACKS_PATTERN AREA_CONTENT "/workspaces/*/objects/pack"

/*
 * The first pattern that matches decides. What none matches is kept, so that a new store is in the backup from its
 * first day. Left out are caches, work in progress, and what belongs to a running process or to one machine.
 */
static const struct rule {
    const char *pattern;
    bool is_kept;
} rules[] = {
    { AREA_CONTENT "/@(workspaces|skills|logs|content-*)", true },
    { AREA_CONTENT "/*", false },
    { AREA_CONTENT "/workspaces/*/@(scratch|runs|checkouts)/*", false },
    { PACKS_PATTERN "/pack-*.@(pack|idx)", true },
    { PACKS_PATTERN "/*", false },
    { AREA_CONTENT "/skills/draft-*", false },
    { AREA_CONTENT "/skills/tenant-*/draft-*", false },
    { AREA_DATA "/tenants/*/@(transfers|volumes|snapshots)", false },
    { AREA_DATA
      "/@(workspaces|skills|logs|content|content-*|backup.*|*.lock|broker.log|redis|run|transfers|volumes|snapshots)",
      false },
    { AREA_DATA "/sandboxes/*/@(owner|output|control.*|ending.*|merge-failure.*|out-of-memory.*|workspace)", true },
    { AREA_DATA "/sandboxes/*/*", false },
    { AREA_DATA "/sandboxes/*/workspace/run", true },
    { AREA_DATA "/sandboxes/*/workspace/*", false },
};

static bool matches(const char *pattern, const char *path)
{
    return fnmatch(pattern, path, FNM_PATHNAME | FNM_EXTMATCH) == 0;
}

static bool is_kept(const char *path)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (matches(rule->pattern, path))
            return rule->is_kept;
    return true;
}

struct walk {
    int stage;
    uint64_t vanished_count;
    struct error *error;
};

static bool hold_listing(struct walk *walk, DIR *listing, const char *path);

/* Packs are joined at any time, and a reading that overlaps that may see neither the old ones nor the new. */
static bool hold_packs(struct walk *walk, DIR *listing, const char *path)
{
    for (unsigned calm_readings = 0; calm_readings < 2; rewinddir(listing)) {
        uint64_t vanished_before = walk->vanished_count;
        if (!hold_listing(walk, listing, path))
            return false;
        calm_readings = walk->vanished_count == vanished_before ? calm_readings + 1 : 0;
    }
    return true;
}

static bool check_held(struct walk *walk, bool succeeded, const char *path)
{
    walk->vanished_count += !succeeded && errno == ENOENT;
    return succeeded || errno == ENOENT || errno == EEXIST || fail_errno(walk->error, "cannot back up %s", path);
}

static bool hold_directory(struct walk *walk, int parent, const char *name, const char *path, mode_t mode)
{
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    if (!listing || mkdirat(walk->stage, path, 0700) < 0)
        return check_held(walk, false, path);
    return (matches(PACKS_PATTERN, path) ? hold_packs : hold_listing)(walk, listing, path) &&
           check_held(walk, fchmodat(walk->stage, path, (mode & 0777) | S_IRWXU, 0) == 0, path);
}

static bool hold_entry(struct walk *walk, int parent, const char *name, const char *path)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return check_held(walk, false, path);
    if (S_ISDIR(status.st_mode))
        return hold_directory(walk, parent, name, path, status.st_mode);
    /* A monitor's FIFO shows that its attempt was started. An empty file stands for it. */
    if (S_ISFIFO(status.st_mode))
        return check_held(walk, mknodat(walk->stage, path, S_IFREG | 0600, 0) == 0, path);
    return S_ISSOCK(status.st_mode) || check_held(walk, linkat(parent, name, walk->stage, path, 0) == 0, path);
}

static bool hold_listing(struct walk *walk, DIR *listing, const char *path)
{
    for (const char *name; (name = listing_next(listing));) {
        ARENA_AUTO struct arena arena = { 0 };
        const char *below = arena_format(&arena, "%s/%s", path, name);
        if (is_kept(below) && !hold_entry(walk, dirfd(listing), name, below))
            return false;
    }
    return true;
}

bool stage_fill(const struct stage *stage, struct error *error)
{
    DESCRIPTOR_AUTO int directory = open(stage->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return hold_directory(&(struct walk){ directory, .error = error }, AT_FDCWD, stage->source, stage->area, 0700);
}

bool stage_open(struct stage *stage, const char *source, const char *area, struct arena *arena, struct error *error)
{
    const char *path = arena_format(arena, "%s/backup.%s", source, area);
    int lock = host_lock(arena_format(arena, "%s.lock", path), LOCK_EX | LOCK_NB, error);
    if (lock < 0)
        return error->status == STATUS_LOCKED && fail(error, STATUS_LOCKED, "another backup of %s is running", source);
    *stage = (struct stage){ source, area, path, lock };
    /* A backup that was killed has left its own. */
    return tree_remove(path, error) && directory_make(path, error);
}

void stage_close(struct stage *stage)
{
    struct error ignored;
    if (!stage->path)
        return;
    tree_remove(stage->path, &ignored);
    close(stage->lock);
}
