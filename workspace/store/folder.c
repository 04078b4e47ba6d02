#include "workspace/store/folder.h"

#include <stdlib.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct folder_entry *)left)->name, ((const struct folder_entry *)right)->name);
}

/* Git sorts a directory as if its name ended with a slash. */
static int compare_as_git(const void *left_entry, const void *right_entry)
{
    const struct folder_entry *left = left_entry, *right = right_entry;
    size_t at = 0;
    while (left->name[at] && left->name[at] == right->name[at])
        at++;
    int left_byte = (unsigned char)left->name[at] ?: item_is_directory(left->item) ? '/' : 0;
    int right_byte = (unsigned char)right->name[at] ?: item_is_directory(right->item) ? '/' : 0;
    return left_byte - right_byte;
}

static void sort(struct folder *folder, int (*compare)(const void *left, const void *right))
{
    if (folder_count(folder))
        qsort(folder->entries.data, folder_count(folder), sizeof(struct folder_entry), compare);
}

void folder_sort(struct folder *folder)
{
    sort(folder, compare_names);
}

static bool load_tree(struct folder *folder, struct objects *objects, struct item item)
{
    if (!item_is_directory(item) || item_equals(item, empty_directory))
        return true;
    for (unsigned tries = 0; git_tree_lookup(&folder->tree, objects->repository, &item.id) < 0;)
        if (!objects_may_retry(objects, &tries))
            return git_succeeded(-1, "read a stored directory", objects->error);
    return objects_check_wanted(objects);
}

static struct item item_of(const git_tree_entry *entry)
{
    return entry ? (struct item){ git_tree_entry_filemode(entry), *git_tree_entry_id(entry) } : NO_ITEM;
}

bool folder_load(struct folder *folder, struct objects *objects, struct item item)
{
    if (!load_tree(folder, objects, item))
        return false;
    for (size_t index = 0; folder->tree && index < git_tree_entrycount(folder->tree); index++) {
        const git_tree_entry *stored = git_tree_entry_byindex(folder->tree, index);
        struct folder_entry entry = { git_tree_entry_name(stored), item_of(stored) };
        BUFFER_PUSH(&folder->entries, entry);
    }
    folder_sort(folder);
    return true;
}

void folder_fini(struct folder *folder)
{
    buffer_fini(&folder->entries);
    arena_fini(&folder->names);
    git_tree_free(folder->tree);
    *folder = (struct folder){ 0 };
}

void folder_add(struct folder *folder, const char *name, struct item item)
{
    if (!item.mode)
        return;
    struct folder_entry entry = { arena_text(&folder->names, slice_of(name)), item };
    BUFFER_PUSH(&folder->entries, entry);
}

struct folder_entry *folder_find(const struct folder *folder, const char *name)
{
    struct folder_entry wanted = { name };
    return folder_count(folder)
               ? bsearch(&wanted, folder->entries.data, folder_count(folder), sizeof wanted, compare_names)
               : NULL;
}

static const char *mode_text(struct item item)
{
    switch (item.mode) {
    case ITEM_DIRECTORY:
        return "40000 ";
    case ITEM_PROGRAM:
        return "100755 ";
    case ITEM_LINK:
        return "120000 ";
    case ITEM_SUBMODULE:
        return "160000 ";
    default:
        return "100644 ";
    }
}

bool folder_save(struct folder *folder, struct objects *objects, struct item *item)
{
    BUFFER_AUTO struct buffer tree = { 0 };
    sort(folder, compare_as_git);
    for (size_t index = 0; index < folder_count(folder); index++) {
        const struct folder_entry *entry = folder_at(folder, index);
        buffer_append_text(&tree, mode_text(entry->item));
        buffer_append_bytes(&tree, entry->name, strlen(entry->name) + 1);
        buffer_append_bytes(&tree, entry->item.id.id, GIT_OID_RAWSZ);
    }
    *item = empty_directory;
    return !tree.size || objects_add(objects, GIT_OBJECT_TREE, buffer_slice(&tree), &item->id);
}

static const struct folder_entry *peek(const struct folder *folder)
{
    return folder->cursor < folder_count(folder) ? folder_at(folder, folder->cursor) : NULL;
}

const char *folders_next(struct folder *const *folders, size_t count, struct item *items)
{
    const char *name = NULL;
    for (size_t index = 0; index < count; index++) {
        const struct folder_entry *entry = peek(folders[index]);
        if (entry && (!name || strcmp(entry->name, name) < 0))
            name = entry->name;
    }
    for (size_t index = 0; name && index < count; index++) {
        const struct folder_entry *entry = peek(folders[index]);
        bool has_it = entry && slice_is(slice_of(entry->name), name);
        items[index] = has_it ? entry->item : NO_ITEM;
        folders[index]->cursor += has_it;
    }
    return name;
}

bool item_at(struct objects *objects, struct item root, const char *path, struct item *item)
{
    *item = root;
    for (struct slice rest = slice_of(path); rest.size && item->mode;) {
        FOLDER_AUTO struct folder folder = { 0 };
        const char *name = arena_text(&folder.names, slice_split(&rest, '/'));
        if (!load_tree(&folder, objects, *item))
            return false;
        *item = folder.tree ? item_of(git_tree_entry_byname(folder.tree, name)) : NO_ITEM;
    }
    return true;
}
