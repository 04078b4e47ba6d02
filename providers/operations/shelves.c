/* Making, listing and deleting volumes and snapshots. */
#include <fcntl.h>

#include "common/tree.h"
#include "providers/operations/operation.h"
#include "providers/shelf.h"

static bool locate(struct operation *operation, enum shelf shelf, const char *name, struct shelved *shelved)
{
    const struct actor_job *job = operation->subject.job;
    bool is_valid = shelf_locate(shelved, job, shelf, name, operation->arena, operation->error);
    shelved->cancelled = job->cancelled;
    return is_valid;
}

/* A live sandbox that has a volume, or would start again from a snapshot. */
struct user {
    const char *used, *name;
};

static void find_users(struct operation *operation, enum shelf shelf, struct buffer *users)
{
    const char *data_dir = operation->subject.job->data_dir;
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, sandboxes_directory(data_dir, operation->arena));
    for (const char *id; (id = listing_next(listing));) {
        ARENA_AUTO struct arena arena = { 0 };
        struct sandbox sandbox;
        struct error ignored;
        struct json owner = sandbox_locate(&sandbox, data_dir, id, 1, &arena, &ignored) ? sandbox_read_owner(&sandbox)
                                                                                        : (struct json){ 0 };
        if (strcmp(scan_text(scan_get(owner, "tenant"), &arena), operation->subject.job->tenant.name) != 0)
            continue;
        struct words used = words_of(scan_get(owner, shelf == SHELF_VOLUMES ? "volumes" : ""), operation->arena);
        if (shelf == SHELF_SNAPSHOTS && scan_get(owner, "snapshot").kind == KIND_STRING)
            words_add(&used, scan_text(scan_get(owner, "snapshot"), operation->arena), operation->arena);
        for (size_t index = 0; index < used.count && sandbox_is_alive(&sandbox); index++) {
            struct user user = { used.items[index], scan_text(scan_get(owner, "name"), operation->arena) };
            BUFFER_PUSH(users, user);
        }
    }
}

static struct words users_of(const struct shelved *shelved, const struct buffer *users)
{
    struct words names = { 0 };
    for (size_t index = 0; index < BUFFER_COUNT(users, struct user); index++)
        if (strcmp(BUFFER_ITEMS(users, struct user)[index].used, shelved->name) == 0)
            words_add(&names, BUFFER_ITEMS(users, struct user)[index].name, shelved->arena);
    return names;
}

static void emit_members(const struct shelved *shelved, const struct buffer *users, struct buffer *out)
{
    buffer_append(out, (struct slice){ shelved->about.text.data + 1, shelved->about.text.size - 2 });
    words_emit(users_of(shelved, users), "attachedTo", out);
}

static bool list(struct operation *operation, enum shelf shelf, const char *key)
{
    BUFFER_AUTO struct buffer users = { 0 };
    struct words names = { 0 };
    LISTING_AUTO DIR *listing =
        listing_open(AT_FDCWD, shelf_directory(operation->subject.job->tenant_dir, shelf, operation->arena));
    for (const char *name; (name = listing_next(listing));)
        words_add(&names, arena_text(operation->arena, slice_of(name)), operation->arena);
    words_sort(names);
    find_users(operation, shelf, &users);
    emit_open(operation->result, key, '[');
    for (size_t index = 0; index < names.count; index++) {
        struct shelved shelved;
        if (!locate(operation, shelf, names.items[index], &shelved) || !shelf_find(&shelved, NULL, operation->error))
            continue;
        emit_open(operation->result, NULL, '{');
        emit_members(&shelved, &users, operation->result);
        emit_close(operation->result, '}');
    }
    emit_close(operation->result, ']');
    return true;
}

static bool take_off(struct operation *operation, enum shelf shelf)
{
    struct shelved shelved;
    BUFFER_AUTO struct buffer users = { 0 };
    emit_text(&operation->event, "id", operation->asked.id);
    emit_boolean(operation->result, "ok", true);
    if (!locate(operation, shelf, operation->asked.id, &shelved))
        return false;
    if (!shelf_find(&shelved, NULL, operation->error) && !shelf_is_abandoned(&shelved))
        return true;
    find_users(operation, shelf, &users);
    struct words names = users_of(&shelved, &users);
    return names.count ? fail(operation->error, STATUS_WRONG_STATE, "%s '%s' is in use by '%s'", shelf_noun(shelf),
                              shelved.name, names.items[0])
                       : shelf_remove(&shelved, operation->error);
}

bool operate_volume_create(struct operation *operation)
{
    const struct provider *provider =
        provider_choose(operation->asked.provider, &(struct plan){ .volume_count = 1 }, operation->error);
    struct shelved volume;
    emit_text(&operation->event, "id", operation->asked.id);
    if (!provider || !locate(operation, SHELF_VOLUMES, operation->asked.id, &volume) ||
        !shelf_claim(&volume, provider, operation->error) ||
        !shelf_publish(&volume, provider, provider->make_volume(&volume, operation->error), NO_SLICE, operation->error))
        return false;
    emit_members(&volume, &(struct buffer){ 0 }, operation->result);
    return true;
}

bool operate_volume_list(struct operation *operation)
{
    return list(operation, SHELF_VOLUMES, "volumes");
}

bool operate_volume_delete(struct operation *operation)
{
    return take_off(operation, SHELF_VOLUMES);
}

bool operate_snapshot_list(struct operation *operation)
{
    return list(operation, SHELF_SNAPSHOTS, "snapshots");
}

bool operate_snapshot_delete(struct operation *operation)
{
    return take_off(operation, SHELF_SNAPSHOTS);
}
