#include "workspace/store/stamps.h"

#include <endian.h>

#include "common/encoding.h"

enum {
    NUMBER_COUNT = 4,
    SUFFIX_SIZE = NUMBER_COUNT * 16,
};

/* In a loaded folder, a name's suffix follows its NUL. */
bool stamps_load(struct folder *stamps, struct objects *objects, const struct stamp *directory)
{
    if (!folder_load(stamps, objects, directory->children))
        return false;
    for (size_t index = 0; index < folder_count(stamps); index++) {
        struct folder_entry *entry = folder_at(stamps, index);
        size_t size = strlen(entry->name);
        if (size <= SUFFIX_SIZE)
            return fail(objects->error, STATUS_FAILED, "the stored versions are damaged");
        char *name = arena_zeroed(&stamps->names, size + 2);
        memcpy(name, entry->name, size - SUFFIX_SIZE);
        memcpy(name + size - SUFFIX_SIZE + 1, entry->name + size - SUFFIX_SIZE, SUFFIX_SIZE);
        entry->name = name;
    }
    folder_sort(stamps);
    return true;
}

struct stamp stamps_find(const struct folder *stamps, const struct stamp *directory, const char *name)
{
    const struct folder_entry *entry = folder_find(stamps, name);
    uint64_t numbers[NUMBER_COUNT];
    if (!entry || !hex_decode(slice_of(entry->name + strlen(name) + 1), numbers, sizeof numbers))
        return (struct stamp){ directory->created, directory->created, empty_directory };
    return (struct stamp){ { be64toh(numbers[0]), be64toh(numbers[1]) },
                           { be64toh(numbers[2]), be64toh(numbers[3]) },
                           entry->item };
}

static void add_stamp(struct folder *stamps, const char *name, const struct stamp *stamp)
{
    ARENA_AUTO struct arena arena = { 0 };
    uint64_t numbers[NUMBER_COUNT] = { htobe64(stamp->created.version), htobe64(stamp->created.time_ms),
                                       htobe64(stamp->modified.version), htobe64(stamp->modified.time_ms) };
    char suffix[SUFFIX_SIZE + 1];
    hex_encode(numbers, sizeof numbers, suffix);
    folder_add(stamps, arena_format(&arena, "%s%s", name, suffix), stamp->children);
}

bool stamp_at(struct objects *objects, struct stamp root, const char *path, struct stamp *stamp)
{
    *stamp = root;
    for (struct slice rest = slice_of(path); rest.size;) {
        FOLDER_AUTO struct folder stamps = { 0 };
        if (!stamps_load(&stamps, objects, stamp))
            return false;
        *stamp = stamps_find(&stamps, stamp, arena_text(&stamps.names, slice_split(&rest, '/')));
    }
    return true;
}

static bool advance_children(struct objects *objects, struct stamp *directory, struct item before, struct item after,
                             struct moment now)
{
    FOLDER_AUTO struct folder old = { 0 }, new = { 0 }, stamps = { 0 }, advanced = { 0 };
    if (!folder_load(&old, objects, before) || !folder_load(&new, objects, after) ||
        !stamps_load(&stamps, objects, directory))
        return false;
    struct item items[2];
    for (const char *name; (name = folders_next((struct folder *[]){ &old, &new }, 2, items));) {
        if (!items[1].mode)
            continue;
        struct stamp stamp = stamps_find(&stamps, directory, name);
        if (!item_equals(items[0], items[1]) && !stamp_advance(objects, &stamp, items[0], items[1], now))
            return false;
        if (stamp.modified.version != directory->created.version)
            add_stamp(&advanced, name, &stamp);
    }
    return folder_save(&advanced, objects, &directory->children);
}

bool stamp_advance(struct objects *objects, struct stamp *stamp, struct item before, struct item after,
                   struct moment now)
{
    bool is_new =
        !before.mode || item_is_directory(before) != item_is_directory(after) || item_equals(before, empty_directory);
    stamp->modified = now;
    if (is_new)
        *stamp = (struct stamp){ now, now, empty_directory };
    return is_new || !item_is_directory(after) || advance_children(objects, stamp, before, after, now);
}
