#include "workspace/state/access.h"

#include <ctype.h>

#include "workspace/store/draft.h"

static const char *const area_names[] = { "state", "artifacts", "inbox", NULL };
static const struct {
    const char *before, *after, *override;
    bool is_writable;
} areas[] = {
    { ".runs/", "/state", "stateRoot", true },
    { ".artifacts/", "", "artifactRoot", true },
    { "messages/inbox/", "", "taskInboxRoot", false },
};
static const char *const private_paths[] = { ".runs", ".artifacts", "messages/inbox", ".sandbank" };

/* As Sandbank has it, but that a name of dots alone must not lead to another directory. */
static const char *directory_name_of(const char *agent, struct arena *arena)
{
    char *name = arena_zeroed(arena, strlen(agent) + 1), *end = name;
    bool was_kept = true;
    for (const char *at = agent; *at; at++) {
        bool is_kept = isalnum((unsigned char)*at) || strchr("._-", *at);
        if (is_kept || was_kept)
            *end++ = (char)(is_kept ? *at : '-');
        was_kept = is_kept;
    }
    while (end > name && end[-1] == '-')
        *--end = '\0';
    name += strspn(name, "-");
    return name[strspn(name, ".")] ? name : "agent";
}

static bool area_root(struct workspace *workspace, size_t area, const char *agent, const char **root)
{
    struct json override = scan_get(workspace->access.grant, areas[area].override);
    *root = arena_format(workspace->arena, "%s%s%s", areas[area].before, directory_name_of(agent, workspace->arena),
                         areas[area].after);
    return !override.kind || workspace_path(workspace, override, areas[area].override, root);
}

static bool add_grant(struct workspace *workspace, struct json grant)
{
    struct access *access = &workspace->access;
    access->grant = grant;
    return paths_read(scan_get(grant, "read"), "read", &access->readable, workspace->arena, workspace->error) &&
           paths_read(scan_get(grant, "write"), "write", &access->writable, workspace->arena, workspace->error);
}

const char *access_key(struct json agent, struct arena *arena)
{
    /* Neither can hold a control character. */
    return arena_format(arena, "grant/%s\n%s", scan_text(scan_get(agent, "sessionId"), arena),
                        scan_text(scan_get(agent, "agent"), arena));
}

static bool add_grants(struct workspace *workspace)
{
    struct state_entry stored;
    SCAN_EACH (entry, scan_get(workspace->caller, "grants"))
        if (scan_string_is(scan_get(entry.value, "workspace"), slice_of(workspace->name)) &&
            !add_grant(workspace, entry.value))
            return false;
    if (!state_get(workspace->job, workspace->space, slice_of(access_key(workspace->caller, workspace->arena)),
                   &stored))
        return false;
    /* Whoever has the session's token can register the same name again, and that is another agent. */
    bool is_for_caller =
        slice_equals(scan_get(stored.value, "serial").text, scan_get(workspace->caller, "serial").text);
    return !is_for_caller || add_grant(workspace, stored.value);
}

bool access_load(struct workspace *workspace)
{
    struct access *access = &workspace->access;
    struct json agent = scan_get(workspace->caller, "agent");
    if (!agent.kind)
        return true;
    access->agent = scan_text(agent, workspace->arena);
    access->holder = arena_format(workspace->arena, "%s/%s",
                                  scan_text(scan_get(workspace->caller, "sessionId"), workspace->arena), access->agent);
    if (!add_grants(workspace))
        return false;
    if (!access->grant.kind)
        return fail(workspace->error, STATUS_FORBIDDEN, "'%s' has no grant for workspace '%s'", access->agent,
                    workspace->name);
    for (size_t area = 0; area < COUNT_OF(areas); area++) {
        const char *root;
        if (!area_root(workspace, area, access->agent, &root))
            return false;
        words_add(areas[area].is_writable ? &access->writable : &access->readable, root, workspace->arena);
    }
    words_add_all(&access->readable, access->writable.items, workspace->arena);
    return true;
}

bool access_may_read(const struct access *access, const char *path)
{
    return !access->agent || paths_cover(access->readable, path);
}

bool access_may_see(const struct access *access, const char *path, bool is_directory)
{
    for (size_t index = 0; is_directory && index < access->readable.count; index++)
        if (path_covers(path, access->readable.items[index]))
            return true;
    return access_may_read(access, path);
}

static bool refuse(struct workspace *workspace, const char *verb, const char *path)
{
    return fail(workspace->error, STATUS_FORBIDDEN, "'%s' may not %s /%.300s", workspace->access.agent, verb, path);
}

bool access_check_read(struct workspace *workspace, const char *path)
{
    return access_may_read(&workspace->access, path) || refuse(workspace, "read", path);
}

bool access_check_write(struct workspace *workspace, const char *path)
{
    return !workspace->access.agent || paths_cover(workspace->access.writable, path) ||
           refuse(workspace, "write", path);
}

bool access_path(struct workspace *workspace, const struct inputs *inputs, struct json string, const char *what,
                 const char **path)
{
    const char *agent = workspace->access.agent ?: inputs->agent, *root;
    size_t area;
    if (!workspace_path(workspace, string, what, path))
        return false;
    if (!inputs->area)
        return true;
    if (!agent)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "with the API key, area needs agent");
    if (!inputs_choose(inputs->area, "area", area_names, &area, workspace->error) ||
        !area_root(workspace, area, agent, &root))
        return false;
    *path = path_join(root, *path, workspace->arena);
    return !path_fault(*path) || fail(workspace->error, STATUS_INVALID_PARAMS, "%s: %s", what, path_fault(*path));
}

bool private_covers(const char *path)
{
    return paths_cover((struct words){ (const char **)private_paths, COUNT_OF(private_paths) }, path);
}

bool private_copy(struct workspace *workspace, struct item source, struct item *tree)
{
    struct objects *objects = &workspace->objects;
    struct item project = tree_of(workspace->head.origin, "tree");
    DRAFT_AUTO struct draft draft = DRAFT_OF(objects, *tree);
    for (size_t index = 0; index < COUNT_OF(private_paths); index++) {
        const char *path = private_paths[index];
        struct item wanted, there, imported;
        if (!item_at(objects, source, path, &wanted) || !item_at(objects, *tree, path, &there) ||
            !item_at(objects, project, path, &imported))
            return false;
        if (imported.mode || item_equals(wanted, there))
            continue;
        if (!(draft_put(&draft, path, wanted) && draft_prune(&draft, path, project)) &&
            workspace->error->status != STATUS_PATH_CONFLICT)
            return false;
    }
    return draft_get(&draft, "", tree);
}

bool private_view(struct workspace *workspace, struct item root, const char *path, struct item *view)
{
    if ((!private_covers(path) && !private_copy(workspace, empty_directory, &root)) ||
        !item_at(&workspace->objects, root, path, view))
        return false;
    if (!view->mode)
        *view = empty_directory;
    return item_is_directory(*view) || fail(workspace->error, STATUS_PATH_CONFLICT, "/%s is not a directory", path);
}
