/* Destroying sandboxes: one that has ended, and those that the service has under this node's name and no record does.
 */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "providers/hosted/tenancy.h"
#include "providers/sweep.h"

enum {
    PAGES_MAX = 10000,
    DISMISSAL_PATIENCE_MS = 10000,
    DISMISSAL_LOOK_MS = 10,
};

static bool destroy(struct remote *remote)
{
    return remote->vendor->destroy(remote) || remote->error->status == STATUS_NOT_FOUND ||
           fail_within(remote->error, "cannot destroy the sandbox %s", remote->id);
}

/* All of them before any is destroyed, which could move the pages. An empty page is not the end. */
static bool list_all(struct remote *remote, struct page *page)
{
    for (unsigned count = 0; remote->vendor->list; count++) {
        page->next = NULL;
        if (!remote->vendor->list(remote, page))
            return false;
        if (!page->next || !*page->next)
            break;
        if (count == PAGES_MAX || slice_is(slice_of(page->cursor), page->next))
            return fail(remote->error, STATUS_FAILED, "the list of sandboxes at %s has no end", remote->vendor->title);
        page->cursor = page->next;
    }
    return true;
}

/* For a creation whose answer was lost. */
static bool destroy_by_name(struct remote *remote)
{
    struct page page = { 0 };
    if (!list_all(remote, &page))
        return false;
    for (size_t index = 0; index < page.ids.count; index++) {
        remote->id = page.ids.items[index];
        if (strcmp(page.names.items[index], remote->name) == 0 && !destroy(remote))
            return false;
    }
    return true;
}

static void dismiss_bridge(const struct sandbox *sandbox)
{
    const char *post = SANDBOX_PATH(sandbox, BRIDGE_FILE, sandbox->attempt);
    DESCRIPTOR_AUTO int held = open(post, O_RDONLY | O_CLOEXEC);
    unlink(post);
    for (uint64_t until_ms = clock_steady_ms() + DISMISSAL_PATIENCE_MS;
         held >= 0 && flock(held, LOCK_EX | LOCK_NB) < 0 && clock_left_ms(until_ms);)
        clock_sleep_ms(DISMISSAL_LOOK_MS);
}

/* The bridge ends when the record goes. */
bool hosted_release(const struct sandbox *sandbox, struct error *error)
{
    TENANCY_AUTO struct tenancy tenancy = { 0 };
    if (access(tenancy_path(sandbox), F_OK) != 0)
        return true;
    fetch_state(sandbox);
    if (!tenancy_open(&tenancy, sandbox, error))
        return false;
    if (tenancy.remote.vendor->revives)
        dismiss_bridge(sandbox);
    if (!(tenancy.remote.id ? destroy(&tenancy.remote) : destroy_by_name(&tenancy.remote)))
        return false;
    unlink(tenancy_path(sandbox));
    return true;
}

bool hosted_sweep(struct sweep *sweep, struct error *error)
{
    struct actor_job *job = sweep->job;
    const char *provider = sweep->provider->name;
    REMOTE_AUTO struct remote remote = { 0 };
    struct page page = { 0 };
    if (access(arena_format(&job->arena, "%s/" USED_FILE, job->data_dir, provider), F_OK) != 0)
        return true;
    if (!remote_open(&remote, sweep->provider, job->data_dir, &job->arena, error))
        return false;
    remote.http.cancelled = job->cancelled;
    bool is_clean = list_all(&remote, &page);
    for (size_t index = 0; index < page.ids.count; index++) {
        struct sandbox sandbox;
        remote.id = page.ids.items[index];
        remote.name = page.names.items[index];
        if (tenancy_identify(&remote, remote.name, job->data_dir, &sandbox) &&
            access(tenancy_path(&sandbox), F_OK) != 0 &&
            sweep_decide(sweep, arena_format(&job->arena, "%s sandbox", provider), remote.id)) {
            struct error earlier = *error;
            bool is_destroyed = destroy(&remote);
            *error = is_destroyed ? earlier : *error;
            is_clean &= is_destroyed;
        }
    }
    return is_clean;
}
