/* lock, renew and unlock. */
#include "common/encoding.h"
#include "workspace/jobs/jobs.h"
#include "workspace/state/locks.h"

enum {
    TOKEN_DIGITS = 32,
    LIFETIME_DEFAULT_MS = 60 * 1000,
    LIFETIME_MAX_MS = 24 * 60 * 60 * 1000,
};

static bool set_expiry(struct workspace *workspace, const struct update *update, struct lock *lock)
{
    uint64_t lifetime_ms = number_or(workspace->inputs.ttl, LIFETIME_DEFAULT_MS);
    lock->expires_ms = update->now.time_ms + lifetime_ms;
    return (lifetime_ms && lifetime_ms <= LIFETIME_MAX_MS) ||
           fail(workspace->error, STATUS_INVALID_PARAMS, "ttlMs must be from 1 to %d; renew a lock to keep it",
                LIFETIME_MAX_MS);
}

static bool announce(struct workspace *workspace, struct update *update, const char *type, const struct lock *lock)
{
    update->type = type;
    lock_emit(lock, &update->entry);
    lock_emit(lock, workspace->result);
    return true;
}

static bool plan_lock(struct workspace *workspace, struct update *update, void *context)
{
    char token[TOKEN_DIGITS + 1];
    struct lock lock = { NULL, token, workspace->access.holder ?: "", "" };
    random_hex(token, TOKEN_DIGITS);
    emit_text(workspace->result, "lock", token);
    return access_path(workspace, &workspace->inputs, workspace->inputs.path, "path", &lock.path) &&
           access_check_write(workspace, lock.path) && set_expiry(workspace, update, &lock) &&
           locks_add(workspace, update, lock) && announce(workspace, update, "lock", &lock);
}

static bool run_lock(struct workspace *workspace)
{
    return workspace_update(workspace, plan_lock, NULL, workspace->inputs.wait.value);
}

/* By its token, or for a forced unlock by its path. NULL if there is none. */
static struct lock *find_lock(struct workspace *workspace, const struct buffer *locks, const char *path)
{
    const char *token = workspace->inputs.lock;
    for (size_t index = 0; index < BUFFER_COUNT(locks, struct lock); index++) {
        struct lock *lock = &BUFFER_ITEMS(locks, struct lock)[index];
        if (path ? strcmp(lock->path, path) == 0 : token && *token && strcmp(lock->token, token) == 0)
            return lock;
    }
    return NULL;
}

static bool plan_renew(struct workspace *workspace, struct update *update, void *context)
{
    BUFFER_AUTO struct buffer locks = { 0 };
    locks_read(workspace, update->locks, &locks);
    struct lock *lock = find_lock(workspace, &locks, NULL);
    if (!lock)
        return fail(workspace->error, STATUS_LEASE_LOST, "no lock has that token; it may have expired");
    return access_check_write(workspace, lock->path) && set_expiry(workspace, update, lock) &&
           announce(workspace, update, "renew", lock) && locks_write(workspace, update, &locks);
}

static bool run_renew(struct workspace *workspace)
{
    return workspace_update(workspace, plan_renew, NULL, 0);
}

static bool plan_unlock(struct workspace *workspace, struct update *update, void *path)
{
    BUFFER_AUTO struct buffer locks = { 0 };
    locks_read(workspace, update->locks, &locks);
    struct lock *lock = find_lock(workspace, &locks, path);
    emit_boolean(workspace->result, "released", lock);
    if (!lock)
        return true;
    announce(workspace, update, "unlock", lock);
    locks.size -= sizeof *lock;
    *lock = BUFFER_ITEMS(&locks, struct lock)[BUFFER_COUNT(&locks, struct lock)];
    return locks_write(workspace, update, &locks);
}

static bool run_unlock(struct workspace *workspace)
{
    const struct inputs *inputs = &workspace->inputs;
    const char *path = NULL;
    if (inputs->force.value && workspace->access.agent)
        return fail(workspace->error, STATUS_FORBIDDEN, "breaking a lock takes the API key");
    if (inputs->force.value ? !inputs->path.kind : !inputs->lock)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "give lock, or path with force");
    return (!inputs->force.value || workspace_path(workspace, inputs->path, "path", &path)) &&
           workspace_update(workspace, plan_unlock, (void *)path, 0);
}

WORKSPACE_JOB(lock, OPEN_EXISTING)
WORKSPACE_JOB(renew, OPEN_EXISTING)
WORKSPACE_JOB(unlock, OPEN_EXISTING)

const struct actor_method workspace_lock_jobs[] = {
    { "workspace.lock", job_lock },
    { "workspace.renew", job_renew },
    { "workspace.unlock", job_unlock },
    { 0 },
};
