#include "providers/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/tree.h"

/* The provider, as a JSON string. It is written first, so that even half of something can be removed. */
#define MAKER_FILE "maker"

const char *shelf_noun(enum shelf shelf)
{
    return shelf == SHELF_VOLUMES ? "volume" : "snapshot";
}

const char *shelf_directory(const char *tenant_dir, enum shelf shelf, struct arena *arena)
{
    return arena_format(arena, "%s/%ss", tenant_dir, shelf_noun(shelf));
}

bool shelf_locate(struct shelved *shelved, const struct actor_job *job, enum shelf shelf, const char *name,
                  struct arena *arena, struct error *error)
{
    const char *directory = arena_format(arena, "%s/%s", shelf_directory(job->tenant_dir, shelf, arena), name);
    *shelved = (struct shelved){ arena, shelf, job->data_dir, job->tenant_dir, name, directory, -1 };
    return check_plain_name(name, shelf_noun(shelf), error);
}

static const char *description_path(const struct shelved *shelved)
{
    return arena_format(shelved->arena, "%s/" SHELF_DESCRIPTION, shelved->directory);
}

bool shelf_find(struct shelved *shelved, const struct provider *provider, struct error *error)
{
    shelved->about = file_read_json(description_path(shelved), shelved->arena);
    shelved->provider = provider_find(scan_text(scan_get(shelved->about, "provider"), shelved->arena));
    if (!shelved->provider)
        return fail(error, STATUS_NOT_FOUND, "there is no %s '%s'", shelf_noun(shelved->shelf), shelved->name);
    return !provider || provider == shelved->provider ||
           fail(error, STATUS_UNSUPPORTED, "%s '%s' is the %s provider's", shelf_noun(shelved->shelf), shelved->name,
                shelved->provider->name);
}

static const char *maker_path(const struct shelved *shelved)
{
    return arena_format(shelved->arena, "%s/" MAKER_FILE, shelved->directory);
}

bool shelf_is_abandoned(const struct shelved *shelved)
{
    DESCRIPTOR_AUTO int directory = open(shelved->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory >= 0 && flock(directory, LOCK_EX | LOCK_NB) == 0 && access(description_path(shelved), F_OK) != 0;
}

bool shelf_claim(struct shelved *shelved, const struct provider *provider, struct error *error)
{
    const char *shelf = shelf_directory(shelved->tenant_dir, shelved->shelf, shelved->arena);
    /* One claim at a time, or a directory that is not locked yet would look abandoned. */
    DESCRIPTOR_AUTO int turn = directory_make(shelf, error) ? open(shelf, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (turn < 0 || flock(turn, LOCK_EX) < 0 || (shelf_is_abandoned(shelved) && !shelf_remove(shelved, error)))
        return false;
    if (mkdir(shelved->directory, 0700) < 0)
        return errno == EEXIST ? fail(error, STATUS_NAME_IN_USE, "%s '%s' exists already", shelf_noun(shelved->shelf),
                                      shelved->name)
                               : fail_errno(error, "cannot make %s", shelved->directory);
    shelved->provider = provider;
    shelved->claim = open(shelved->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(shelved->claim, LOCK_EX);
    file_write(maker_path(shelved), slice_of(arena_format(shelved->arena, "\"%s\"", provider->name)));
    return true;
}

bool shelf_publish(struct shelved *shelved, const struct provider *provider, bool is_made, struct slice more,
                   struct error *error)
{
    BUFFER_AUTO struct buffer about = { 0 };
    emit_open(&about, NULL, '{');
    emit_text(&about, "id", shelved->name);
    emit_text(&about, "provider", provider->name);
    emit_time(&about, "createdAt", clock_wall_ms());
    buffer_append(&about, more);
    emit_close(&about, '}');
    DESCRIPTOR_AUTO int directory = shelved->claim;
    /* The content is on disk before anything names it. */
    if (is_made && (syncfs(directory) == 0 || fail_errno(error, "cannot store %s", shelved->name)) &&
        file_replace(directory, SHELF_DESCRIPTION, buffer_slice(&about), error))
        return shelf_find(shelved, provider, error);
    struct error ignored;
    tree_remove(shelved->directory, &ignored);
    return false;
}

bool shelf_remove(const struct shelved *shelved, struct error *error)
{
    struct shelved made = *shelved;
    made.provider = provider_find(scan_text(file_read_json(maker_path(shelved), shelved->arena), shelved->arena));
    if (made.provider && made.provider->discard && !made.provider->discard(&made, error))
        return false;
    unlink(description_path(shelved));
    return tree_remove(shelved->directory, error);
}
