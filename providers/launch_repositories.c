/* A container's skill repositories. The host fetches them, so an image needs no git and no credential goes in. */
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/query.h"
#include "providers/launch.h"
#include "providers/skills/git.h"
#include "providers/skills/layout.h"

enum {
    FETCH_PATIENCE_MS = 120000,
};

struct checkout {
    struct launch *launch;
    struct words *skills;
    struct bundle bundle;
    struct bundle_usage usage;
};

/* The last component of a URL or a path, without ".git". */
static const char *name_of(const char *path, struct arena *arena)
{
    struct slice name = NO_SLICE;
    for (struct slice rest = slice_of(path), part; rest.data;)
        if ((part = slice_split(&rest, '/')).size && !slice_is(part, ".git"))
            name = part;
    if (name.size > strlen(".git") && slice_is(slice_after(name, name.size - strlen(".git")), ".git"))
        name.size -= strlen(".git");
    return arena_text(arena, name);
}

/* The first to have a name keeps it. */
static bool show(struct checkout *checkout, const struct skill_root *root, const char *name)
{
    struct launch *launch = checkout->launch;
    struct error *error = &checkout->bundle.job->error;
    const char *shelf = arena_format(launch->arena, "%s/skills", launch->files);
    const char *copy = arena_format(launch->arena, "%s/%s", shelf, name);
    const char *skill_file = arena_format(launch->arena, "%s/SKILL.md", copy);
    BUFFER_AUTO struct buffer text = { 0 };
    if (!directory_make(shelf, error))
        return false;
    if (access(copy, F_OK) == 0 || checkout->skills->count >= SKILLS_MAX)
        return fail(error, STATUS_NAME_IN_USE, "'%.100s' is taken, or there are %d skills already", name, SKILLS_MAX);
    if (!layout_build(&checkout->bundle, root, copy, &checkout->usage) || !layout_read(&checkout->bundle, root, &text))
        return false;
    if (root->entry && (!file_write(skill_file, buffer_slice(&text)) || chmod(skill_file, 0644) < 0))
        return fail_errno(error, "cannot write %s", skill_file);
    if (root->entry)
        words_add(checkout->skills, name, launch->arena);
    launch_show_own(launch, copy, arena_format(launch->arena, GUEST_SKILLS "/%s", name));
    return true;
}

/* The whole repository under its name, as AgentBox has it, and each skill in it under its own, where agents look. */
static bool show_all(struct checkout *checkout, const char *name)
{
    BUFFER_AUTO struct buffer found = { 0 };
    if (!layout_find(&checkout->bundle, &found))
        return false;
    const struct skill_root *roots = BUFFER_ITEMS(&found, struct skill_root);
    bool is_name_free = true, is_shown = true;
    for (const struct skill_root *root = roots; root < roots + BUFFER_COUNT(&found, struct skill_root); root++) {
        const char *own_name = *root->prefix ? name_of(root->prefix, checkout->launch->arena) : name;
        if (root->entry)
            is_shown &= show(checkout, root, own_name);
        is_name_free &= !root->entry || strcmp(own_name, name) != 0;
    }
    return (!is_name_free || show(checkout, &(struct skill_root){ "" }, name)) && is_shown;
}

static bool check_out(struct launch *launch, const char *url, const char *branch, struct words *skills)
{
    struct actor_job *job = launch->order->job;
    DRAFT_AUTO struct draft draft;
    struct checkout checkout = { launch, skills, { job, &draft } };
    struct git_source source;
    return draft_open(&draft, job) && git_source_init(&source, url, branch, job) &&
           ((git_source_fetch(&source, &checkout.bundle, FETCH_PATIENCE_MS) &&
             show_all(&checkout, name_of(source.url, launch->arena))) ||
            fail_within(&job->error, "%.200s", source.url));
}

void launch_show_repositories(struct launch *launch, struct words *skills)
{
    const struct error *error = &launch->order->job->error;
    const char *branch = scan_text(scan_get(launch->plan->sidecar, "branch"), launch->arena), *notes = "";
    SCAN_EACH (entry, scan_get(launch->plan->sidecar, "repositories")) {
        const char *url = scan_text(entry.value, launch->arena);
        /* AgentBox's clients send "main" whatever the repository calls its default branch. */
        if (check_out(launch, url, branch, skills) ||
            (strcmp(branch, "main") == 0 && error->status == STATUS_FAILED && check_out(launch, url, NULL, skills)))
            continue;
        log_warning("%s lacks a skill repository: %s", launch->order->name, error->text);
        notes = arena_format(launch->arena, "%swarning: a skill repository is missing: %s\n", notes, error->text);
    }
    if (*notes)
        launch_set_variable(launch, SIDECAR_NOTES_VARIABLE, notes);
}
