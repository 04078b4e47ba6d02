#include "workspace/store/draft.h"

#include "workspace/store/folder.h"

static void close_node(struct draft_node *node)
{
    if (!node->is_open)
        return;
    TABLE_EACH (struct draft_node, child, &node->children)
        close_node(child);
    table_fini(&node->children);
    node->is_open = false;
}

void draft_fini(struct draft *draft)
{
    close_node(&draft->root);
    arena_fini(&draft->arena);
}

static struct draft_node *add_child(struct draft *draft, struct draft_node *parent, struct slice name, struct item item)
{
    struct draft_node *child = arena_zeroed(&draft->arena, sizeof *child + name.size + 1);
    child->item = item;
    table_insert(&parent->children, &child->entry,
                 (struct slice){ memcpy(child + 1, name.data, name.size), name.size });
    return child;
}

static bool open_node(struct draft *draft, struct draft_node *node)
{
    FOLDER_AUTO struct folder folder = { 0 };
    if (node->is_open)
        return true;
    if (!folder_load(&folder, draft->objects, node->item))
        return false;
    table_init(&node->children);
    node->is_open = true;
    for (size_t index = 0; index < folder_count(&folder); index++)
        add_child(draft, node, slice_of(folder_at(&folder, index)->name), folder_at(&folder, index)->item);
    return true;
}

static bool seal(struct draft *draft, struct draft_node *node)
{
    FOLDER_AUTO struct folder folder = { 0 };
    if (!node->is_open)
        return true;
    TABLE_EACH (struct draft_node, child, &node->children) {
        if (!seal(draft, child))
            return false;
        folder_add(&folder, child->entry.key.data, child->item);
    }
    return folder_save(&folder, draft->objects, &node->item);
}

/* Without `makes`, the node is NULL if there is none. */
static bool find(struct draft *draft, const char *path, bool makes, struct draft_node **found)
{
    struct draft_node *node = &draft->root;
    for (struct slice rest = slice_of(path); rest.size && node;) {
        if (makes && !node->item.mode)
            node->item = empty_directory;
        if (makes && !item_is_directory(node->item))
            return fail(draft->objects->error, STATUS_PATH_CONFLICT, "/%.*s is not a directory",
                        (int)(rest.data - path - 1), path);
        struct slice name = slice_split(&rest, '/');
        if (item_is_directory(node->item) && !open_node(draft, node))
            return false;
        struct draft_node *child = node->is_open ? table_find(&node->children, name) : NULL;
        node = child || !makes ? child : add_child(draft, node, name, NO_ITEM);
    }
    *found = node;
    return true;
}

static bool look_up(struct draft *draft, const char *path, bool seals, struct item *item)
{
    struct draft_node *node;
    if (!find(draft, path, false, &node) || (node && seals && !seal(draft, node)))
        return false;
    *item = node ? node->item : NO_ITEM;
    return true;
}

bool draft_get(struct draft *draft, const char *path, struct item *item)
{
    return look_up(draft, path, true, item);
}

bool draft_peek(struct draft *draft, const char *path, struct item *item)
{
    return look_up(draft, path, false, item);
}

bool draft_put(struct draft *draft, const char *path, struct item item)
{
    struct draft_node *node;
    if (!find(draft, path, item.mode, &node))
        return false;
    if (node) {
        close_node(node);
        node->item = item.mode || *path ? item : empty_directory;
    }
    return true;
}

bool draft_prune(struct draft *draft, const char *path, struct item kept)
{
    char *parent = arena_text(&draft->arena, slice_of(path));
    for (char *slash; (slash = strrchr(parent, '/'));) {
        struct item item, other;
        *slash = '\0';
        if (!draft_get(draft, parent, &item) || !item_at(draft->objects, kept, parent, &other))
            return false;
        if (item_equals(item, empty_directory) && !item_is_directory(other) && !draft_put(draft, parent, NO_ITEM))
            return false;
    }
    return true;
}

bool item_graft(struct objects *objects, struct item *root, const char *path, struct item item)
{
    DRAFT_AUTO struct draft draft = DRAFT_OF(objects, *root);
    return draft_put(&draft, path, item) && draft_get(&draft, "", root);
}

bool item_restore(struct objects *objects, struct item *root, struct words paths, struct item source)
{
    DRAFT_AUTO struct draft draft = DRAFT_OF(objects, *root);
    for (size_t index = 0; index < paths.count; index++) {
        const char *path = paths.items[index];
        struct item original;
        if (!item_at(objects, source, path, &original) ||
            (!(draft_put(&draft, path, original) && draft_prune(&draft, path, source)) &&
             objects->error->status != STATUS_PATH_CONFLICT))
            return false;
    }
    return draft_get(&draft, "", root);
}
