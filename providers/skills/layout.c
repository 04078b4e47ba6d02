#include "providers/skills/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "providers/skills/limits.h"

enum {
    LINK_HOPS_MAX = 8,
};

struct builder {
    const struct bundle *bundle;
    const struct skill_root *root;
    struct bundle_usage *usage;
    int directory;
    struct error *error;
};

static bool has_prefix(const struct bundle *bundle, size_t index, const char *prefix)
{
    return index < bundle->count && slice_starts_with(slice_of(bundle->entries[index].path), slice_of(prefix));
}

static const struct bundle_entry *entry_at(const struct bundle *bundle, const char *path)
{
    size_t index = bundle_search(bundle, path);
    return index < bundle->count && strcmp(bundle->entries[index].path, path) == 0 ? &bundle->entries[index] : NULL;
}

/* With a slash at the end, or "" for the root. */
static const char *prefix_of(const char *path, struct arena *arena)
{
    return arena_text(arena, (struct slice){ path, (size_t)(basename(path) - path) });
}

/* Of several spellings, SKILL.md sorts first. */
static const struct bundle_entry *skill_file_in(const struct bundle *bundle, const char *prefix)
{
    for (size_t index = bundle_search(bundle, prefix); has_prefix(bundle, index, prefix); index++)
        if (strcasecmp(bundle->entries[index].path + strlen(prefix), "SKILL.md") == 0)
            return &bundle->entries[index];
    return NULL;
}

/* `prefix` has `size` bytes, and room for any path. */
static void find_below(const struct bundle *bundle, char *prefix, size_t size, struct buffer *roots)
{
    struct skill_root root = { .entry = skill_file_in(bundle, prefix) };
    if (root.entry) {
        root.prefix = arena_text(&bundle->job->arena, slice_of(prefix));
        BUFFER_PUSH(roots, root);
        return;
    }
    for (size_t index = bundle_search(bundle, prefix); has_prefix(bundle, index, prefix);) {
        const char *path = bundle->entries[index++].path, *slash = strchr(path + size, '/');
        if (!slash)
            continue;
        size_t longer = (size_t)(slash + 1 - path);
        *slice_put(prefix, (struct slice){ path, longer }) = '\0';
        find_below(bundle, prefix, longer, roots);
        while (has_prefix(bundle, index, prefix))
            index++;
        prefix[size] = '\0';
    }
}

/* Without its sole top directory. A lone Markdown file serves as the SKILL.md. */
static struct skill_root whole_bundle(const struct bundle *bundle)
{
    const char *first = bundle->entries[0].path, *extension = strrchr(first, '.');
    if (bundle->count == 1 && extension && strcasecmp(extension, ".md") == 0)
        return (struct skill_root){ prefix_of(first, &bundle->job->arena), bundle->entries };
    const char *top = arena_format(&bundle->job->arena, "%.*s/", (int)strcspn(first, "/"), first);
    return (struct skill_root){ has_prefix(bundle, 0, top) && has_prefix(bundle, bundle->count - 1, top) ? top : "" };
}

bool layout_find(const struct bundle *bundle, struct buffer *roots)
{
    if (!bundle->count)
        return fail(&bundle->job->error, STATUS_INVALID_PARAMS, "the source holds no file");
    char prefix[SOURCE_PATH_SIZE_MAX + 1] = "";
    find_below(bundle, prefix, 0, roots);
    if (!roots->size) {
        struct skill_root root = whole_bundle(bundle);
        BUFFER_PUSH(roots, root);
    }
    return BUFFER_COUNT(roots, struct skill_root) <= SOURCE_SKILLS_MAX ||
           fail(&bundle->job->error, STATUS_TOO_LARGE, "the source has more than the limit of %d skills",
                SOURCE_SKILLS_MAX);
}

static bool fail_to_follow(const struct bundle_entry *link, struct error *error)
{
    return fail(error, STATUS_INVALID_PARAMS, "the link '%.200s' leads to no file, or in a circle", link->path);
}

bool layout_read(const struct bundle *bundle, const struct skill_root *root, struct buffer *out)
{
    struct error *error = &bundle->job->error;
    const struct bundle_entry *entry = root->entry;
    for (unsigned hops = 0; entry && entry->target; hops++)
        if (hops == LINK_HOPS_MAX || !(entry = entry_at(bundle, entry->target)))
            return fail_to_follow(root->entry, error);
    if (entry && entry->size > SKILL_FILE_SIZE_MAX)
        return fail(error, STATUS_TOO_LARGE, "%.200s is larger than the limit of %d MiB", root->entry->path,
                    SKILL_FILE_SIZE_MAX >> 20);
    return !entry || file_read(bundle->draft->directory, entry->blob, SKILL_FILE_SIZE_MAX, out, error);
}

/* Whatever the umask, since a sandbox may read it as another user. False with errno set. */
static bool make_directory(int parent, const char *path)
{
    return mkdirat(parent, path, 0755) == 0 ? fchmodat(parent, path, 0755, 0) == 0 : errno == EEXIST;
}

static bool place_file(struct builder *builder, const struct bundle_entry *file, char *path)
{
    bool is_made = true;
    for (char *slash = path; is_made && (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        bool is_new = faccessat(builder->directory, path, F_OK, 0) < 0;
        if (is_new && !bundle_charge(builder->usage, 0, 1, builder->error))
            return false;
        is_made = !is_new || make_directory(builder->directory, path);
    }
    if (is_made && linkat(builder->bundle->draft->directory, file->blob, builder->directory, path, 0) == 0)
        return true;
    if (errno == EEXIST || errno == ENOTDIR)
        return fail(builder->error, STATUS_INVALID_PARAMS, "'%.200s' clashes with another file of the source", path);
    return fail_errno(builder->error, "cannot make '%.200s'", path);
}

static bool place_directory(struct builder *builder, const char *prefix, const char *to_prefix, unsigned hops);

static bool place_entry(struct builder *builder, const struct bundle_entry *entry, char *path, unsigned hops)
{
    if (!bundle_charge(builder->usage, entry->size, 1, builder->error) || !bundle_check_depth(path, builder->error))
        return false;
    if (!entry->target)
        return place_file(builder, entry, path);
    ARENA_AUTO struct arena arena = { 0 };
    const struct bundle *bundle = builder->bundle;
    const struct bundle_entry *target = entry_at(bundle, entry->target);
    const char *prefix = arena_format(&arena, "%s/", entry->target);
    if (hops == LINK_HOPS_MAX || (!target && !has_prefix(bundle, bundle_search(bundle, prefix), prefix)))
        return fail_to_follow(entry, builder->error);
    return target ? place_entry(builder, target, path, hops + 1)
                  : place_directory(builder, prefix, arena_format(&arena, "%s/", path), hops + 1);
}

static bool place_directory(struct builder *builder, const char *prefix, const char *to_prefix, unsigned hops)
{
    const struct bundle *bundle = builder->bundle;
    for (size_t index = bundle_search(bundle, prefix); has_prefix(bundle, index, prefix); index++) {
        ARENA_AUTO struct arena arena = { 0 };
        const struct bundle_entry *entry = &bundle->entries[index];
        char *path = arena_format(&arena, "%s%s", to_prefix, entry->path + strlen(prefix));
        if ((hops || entry != builder->root->entry) && !place_entry(builder, entry, path, hops))
            return false;
    }
    return true;
}

bool layout_build(const struct bundle *bundle, const struct skill_root *root, const char *path,
                  struct bundle_usage *usage)
{
    struct error *error = &bundle->job->error;
    DESCRIPTOR_AUTO int directory = make_directory(AT_FDCWD, path) ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory < 0)
        return fail_errno(error, "cannot make %s", path);
    return place_directory(&(struct builder){ bundle, root, usage, directory, error }, root->prefix, "", 0) &&
           (faccessat(directory, "SKILL.md", F_OK, 0) < 0 ||
            fail(error, STATUS_INVALID_PARAMS, "'SKILL.md' clashes with another file of the source"));
}
