#include "workspace/state/locks.h"

#include "common/clock.h"
#include "common/spelling.h"
#include "workspace/state/access.h"

enum {
    LOCKS_BYTES_MAX = 256 * 1024,
};

void locks_read(struct workspace *workspace, struct json stored, struct buffer *locks)
{
    struct arena *arena = workspace->arena;
    SCAN_EACH (entry, stored) {
        struct lock lock = { path_normalize(spelling_read(scan_get(entry.value, "path"), arena), arena),
                             scan_text(scan_get(entry.value, "token"), arena),
                             scan_text(scan_get(entry.value, "holder"), arena),
                             scan_text(scan_get(entry.value, "branch"), arena),
                             scan_number(scan_get(entry.value, "expiresMs")) };
        if (!lock.expires_ms || lock.expires_ms > clock_wall_ms())
            BUFFER_PUSH(locks, lock);
    }
}

void lock_emit(const struct lock *lock, struct buffer *out)
{
    path_emit(out, "path", lock->path);
    emit_string_if(out, "holder", slice_of(lock->holder));
    emit_string_if(out, "branch", slice_of(lock->run));
    if (lock->expires_ms)
        emit_time(out, "expiresAt", lock->expires_ms);
}

bool locks_write(struct workspace *workspace, struct update *update, const struct buffer *locks)
{
    BUFFER_AUTO struct buffer list = { 0 };
    emit_open(&list, NULL, '[');
    for (size_t index = 0; index < BUFFER_COUNT(locks, struct lock); index++) {
        const struct lock *lock = &BUFFER_ITEMS(locks, struct lock)[index];
        emit_open(&list, NULL, '{');
        lock_emit(lock, &list);
        emit_string_if(&list, "token", slice_of(lock->token));
        emit_number_if(&list, "expiresMs", lock->expires_ms);
        emit_close(&list, '}');
    }
    update->locks = workspace_keep(workspace, &list, ']');
    return list.size <= LOCKS_BYTES_MAX ||
           fail(workspace->error, STATUS_LIMIT_REACHED, "a workspace's locks may take %d bytes", LOCKS_BYTES_MAX);
}

static bool fail_locked(struct workspace *workspace, const struct lock *lock)
{
    if (*lock->run)
        return fail(workspace->error, STATUS_LOCKED, "/%.300s is locked by the run '%s'", lock->path, lock->run);
    return fail(workspace->error, STATUS_LOCKED, "/%.300s is locked by %s until %s", lock->path,
                *lock->holder ? lock->holder : "the API key", clock_stamp(lock->expires_ms));
}

static bool spares(const struct lock *lock, const char *path)
{
    return *lock->run && !private_covers(lock->path) && private_covers(path);
}

bool locks_add(struct workspace *workspace, struct update *update, struct lock lock)
{
    BUFFER_AUTO struct buffer locks = { 0 };
    locks_read(workspace, update->locks, &locks);
    for (size_t index = 0; index < BUFFER_COUNT(&locks, struct lock); index++) {
        const struct lock *other = &BUFFER_ITEMS(&locks, struct lock)[index];
        if (path_meets(other->path, lock.path) && !spares(other, lock.path) && !spares(&lock, other->path))
            return fail_locked(workspace, other);
    }
    BUFFER_PUSH(&locks, lock);
    return locks_write(workspace, update, &locks);
}

bool locks_release_run(struct workspace *workspace, struct update *update, const char *run)
{
    BUFFER_AUTO struct buffer locks = { 0 }, kept = { 0 };
    locks_read(workspace, update->locks, &locks);
    for (size_t index = 0; index < BUFFER_COUNT(&locks, struct lock); index++)
        if (strcmp(BUFFER_ITEMS(&locks, struct lock)[index].run, run) != 0)
            BUFFER_PUSH(&kept, BUFFER_ITEMS(&locks, struct lock)[index]);
    return locks_write(workspace, update, &kept);
}

static bool matches(const char *stored, const char *given)
{
    return *stored && given && strcmp(stored, given) == 0;
}

static bool covered_by(struct workspace *workspace, const struct lock *lock, struct item root, struct item *item)
{
    return (!*lock->run || private_covers(lock->path) || private_copy(workspace, empty_directory, &root)) &&
           item_at(&workspace->objects, root, lock->path, item);
}

bool locks_check_update(struct workspace *workspace, const struct update *update)
{
    BUFFER_AUTO struct buffer locks = { 0 };
    const char *holder = workspace->access.holder ?: update->holder;
    locks_read(workspace, workspace->head.locks, &locks);
    for (size_t index = 0; index < BUFFER_COUNT(&locks, struct lock); index++) {
        const struct lock *lock = &BUFFER_ITEMS(&locks, struct lock)[index];
        struct item before, after;
        if (matches(lock->token, workspace->inputs.lock) || matches(lock->holder, holder) ||
            matches(lock->run, update->run))
            continue;
        if (!covered_by(workspace, lock, workspace->head.tree, &before) ||
            !covered_by(workspace, lock, update->tree, &after))
            return false;
        if (!item_equals(before, after))
            return fail_locked(workspace, lock);
    }
    return true;
}
