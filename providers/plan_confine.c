/* A sub-agent gets no more than the agent that starts it has. */
#include "common/clock.h"
#include "common/file.h"
#include "providers/gateway/gateway.h"
#include "providers/plan.h"

#define REFUSE(...) fail(error, STATUS_FORBIDDEN, __VA_ARGS__)

/* These say who the sandbox's users are, so with files of its own there an agent could make a sub-agent root. */
static bool check_place(const struct mount *mount, const struct mount *own, struct error *error)
{
    return strcmp(mount->guest, own->guest) == 0 ||
           !(path_is_within(mount->guest, "/etc") || path_is_within(mount->guest, "/var") ||
             path_is_within(mount->guest, "/run")) ||
           REFUSE("an agent cannot move a mount to %s for a sub-agent", mount->guest);
}

/* A sub-agent names a mount by where its parent sees it. */
static bool confine_mount(struct mount *mount, const struct plan *parent, struct error *error)
{
    const struct mount *own = NULL;
    for (size_t index = 0; index < parent->mount_count; index++)
        if (strcmp(parent->mounts[index].guest, mount->host) == 0)
            own = &parent->mounts[index];
    if (!own)
        return REFUSE("an agent can pass on only a whole mount of its own, and %s is none", mount->host);
    if (own->is_read_only && !mount->is_read_only)
        return REFUSE("%s is read-only here, so it must be for a sub-agent too", mount->host);
    /* Passing on a read-only part's surroundings alone would uncover it. */
    for (size_t index = 0; index < parent->mount_count + parent->volume_count; index++) {
        const struct mount *other = plan_mount_or_volume(parent, index);
        if (other != own && path_is_within(other->guest, own->guest))
            return REFUSE("%s has another mount within it, so it cannot be passed on", mount->host);
    }
    mount->host = own->host;
    return check_place(mount, own, error);
}

static bool confine_volume(const struct mount *volume, const struct plan *parent, struct error *error)
{
    for (const struct mount *own = parent->volumes; own < parent->volumes + parent->volume_count; own++)
        if (strcmp(own->host, volume->host) == 0 && (volume->is_read_only || !own->is_read_only))
            return check_place(volume, own, error);
    return REFUSE("an agent can pass on only its own volumes, and no more writable: not %s", volume->host);
}

/* One that the parent has is passed on as it is, since the parent may know only its placeholder. */
static bool confine_secret(struct secret *secret, const struct plan *parent, struct error *error)
{
    for (const struct secret *own = parent->secrets; own < parent->secrets + parent->secret_count; own++)
        if (strcmp(own->name, secret->name) == 0 &&
            (!secret->upstream || slice_is(slice_of(own->upstream), secret->upstream))) {
            *secret = *own;
            return true;
        }
    return !secret->upstream || REFUSE("an agent cannot bind a secret to an upstream of its own choice");
}

static bool words_hold(struct words words, const char *text)
{
    for (size_t index = 0; index < words.count; index++)
        if (strstr(words.items[index], text))
            return true;
    return false;
}

/* A secret that is passed on as an ordinary variable or argument is still one. */
static bool follow_secrets(struct plan *plan, const struct plan *parent, struct error *error)
{
    for (const struct secret *own = parent->secrets; own < parent->secrets + parent->secret_count; own++) {
        bool is_passed =
            !own->upstream && (words_hold(plan->environment, own->value) || words_hold(plan->command, own->value));
        for (size_t index = 0; index < plan->secret_count; index++)
            is_passed = is_passed && strcmp(plan->secrets[index].name, own->name) != 0;
        if (is_passed && plan->secret_count == SECRETS_MAX)
            return fail(error, STATUS_LIMIT_REACHED, "a sandbox may have %d secrets", SECRETS_MAX);
        if (is_passed)
            plan->secrets[plan->secret_count++] = *own;
    }
    return true;
}

/* To a sandbox, "." is the workspace that it is in. */
static bool confine_workspace(struct workspace_use *use, const struct workspace_use *own, struct error *error)
{
    if (!use->name)
        return true;
    if (!own->name || (strcmp(use->name, own->name) != 0 && strcmp(use->name, ".") != 0) ||
        (use->path && !slice_is(slice_of(own->path), use->path)))
        return REFUSE("an agent can pass on only its own workspace");
    /* Each of these would let the sub-agent's side win where the parent's could not. */
    if ((use->mode && !slice_is(slice_of(own->mode ?: "branch-merge"), use->mode)) ||
        (slice_is(slice_of(use->resolution), "sandbox") && !slice_is(slice_of(own->resolution), "sandbox")))
        return REFUSE("a sub-agent has the same mode of consistency as its parent, and wins no more conflicts");
    *use =
        (struct workspace_use){ own->name,           own->path, use->ref, own->mode, use->resolution ?: own->resolution,
                                own->deletes_missing };
    return true;
}

static bool confine_lists(struct plan *plan, const struct plan *parent, struct error *error)
{
    for (size_t index = 0; index < plan->mount_count; index++)
        if (!confine_mount(&plan->mounts[index], parent, error))
            return false;
    for (size_t index = 0; index < plan->volume_count; index++)
        if (!confine_volume(&plan->volumes[index], parent, error))
            return false;
    for (size_t index = 0; index < plan->secret_count; index++)
        if (!confine_secret(&plan->secrets[index], parent, error))
            return false;
    for (size_t index = 0; index < plan->hosts.count; index++)
        if (!plan_has_host_network(parent) && !gateway_covers(parent->hosts, plan->hosts.items[index]))
            return REFUSE("an agent can allow only hosts that it may reach itself: not %s", plan->hosts.items[index]);
    for (size_t index = 0; index < plan->skills.count; index++)
        if (!words_have(parent->skills, plan->skills.items[index]))
            return REFUSE("an agent can pass on only its own skills: not %.100s", plan->skills.items[index]);
    return true;
}

static bool inherit(const char **choice, const char *parents, const char *what, struct error *error)
{
    if (*choice && !slice_is(slice_of(parents), *choice))
        return REFUSE("a sub-agent has the same %s as its parent", what);
    *choice = parents;
    return true;
}

static uint64_t tighter(uint64_t limit, uint64_t parents)
{
    return limit && parents ? lesser(limit, parents) : limit ?: parents;
}

bool plan_confine(struct plan *plan, const struct plan *parent, struct error *error)
{
    if (plan->port_count || (plan_has_host_network(plan) && !plan_has_host_network(parent)))
        return REFUSE("an agent cannot give a sub-agent the host's %s", plan->port_count ? "ports" : "network");
    struct resources *own = &plan->resources;
    *own = (struct resources){ tighter(own->millicores, parent->resources.millicores),
                               tighter(own->memory_mb, parent->resources.memory_mb),
                               tighter(own->processes, parent->resources.processes) };
    return inherit(&plan->image, parent->image, "image", error) &&
           inherit(&plan->snapshot, parent->snapshot, "snapshot", error) &&
           inherit(&plan->user, parent->user, "user", error) && confine_lists(plan, parent, error) &&
           follow_secrets(plan, parent, error) && confine_workspace(&plan->workspace, &parent->workspace, error);
}
