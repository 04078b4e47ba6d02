/* backup and restore. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/backup/backup.h"
#include "broker/cli/cli.h"
#include "broker/data_directory.h"
#include "broker/store/redis_url.h"
#include "common/file.h"
#include "common/tree.h"
#include "providers/shelf.h"

#define AT(member) offsetof(struct settings, member)

/* Files that another user made in it, even root, would be closed to the broker. */
static bool check_owned(const char *directory, struct error *error)
{
    struct stat status;
    return stat(directory, &status) < 0 || status.st_uid == geteuid() ||
           fail(error, STATUS_FORBIDDEN, "%s belongs to user %u: run this as that user", directory, status.st_uid);
}

static bool resolve(struct invocation *invocation)
{
    struct settings *settings = invocation->own_flags;
    if (!settings_resolve(settings, invocation->arguments, &invocation->arena, error_of(invocation)))
        return false;
    settings->data_dir = invocation->flags.data_dir = data_directory_locate(settings->data_dir, &invocation->arena);
    return check_owned(settings->data_dir, error_of(invocation));
}

/* A backup of some other Redis than the broker's would look like a good one. */
static bool check_same_redis(struct invocation *invocation, const struct settings *settings)
{
    struct redis_url url = { .description = "private" };
    if ((settings->redis && !redis_url_parse(settings->redis, &url, &invocation->arena, error_of(invocation))) ||
        !cli_open(invocation, NULL) || !invoke(invocation, "broker.status"))
        return false;
    const char *used = member_text(invocation->result, "redis", &invocation->arena);
    return strcmp(used, url.description) == 0 ||
           fail(error_of(invocation), STATUS_INVALID_PARAMS,
                "the broker's Redis is %s, not %s: give the --redis or --config that it was given", used,
                url.description);
}

static bool claim_stopped(struct invocation *invocation, const struct settings *settings)
{
    if (!settings->redis && access(arena_format(&invocation->arena, "%s/redis", settings->data_dir), F_OK) != 0)
        return fail(error_of(invocation), STATUS_NOT_FOUND,
                    "%s has no private Redis: give the --redis or --config of its broker", settings->data_dir);
    return data_directory_claim(settings->data_dir, &invocation->arena, error_of(invocation));
}

static bool has_shelved(const char *directory, enum shelf shelf, struct arena *arena)
{
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, shelf_directory(directory, shelf, arena));
    return listing_next(listing);
}

static void mention_left_out(const char *data_dir, enum shelf shelf, struct arena *arena)
{
    LISTING_AUTO DIR *tenants = listing_open(AT_FDCWD, arena_format(arena, "%s/tenants", data_dir));
    bool has_any = has_shelved(data_dir, shelf, arena);
    for (const char *name; !has_any && (name = listing_next(tenants));)
        has_any = has_shelved(arena_format(arena, "%s/tenants/%s", data_dir, name), shelf, arena);
    if (has_any)
        fprintf(stderr, "warning: %ss belong to this machine, and are not in the backup\n", shelf_noun(shelf));
}

static bool write_to(struct invocation *invocation, int archive)
{
    const struct settings *settings = invocation->own_flags;
    struct arena *arena = &invocation->arena;
    struct json manifest;
    struct rlimit files;
    /* It holds a lock on each workspace. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    bool is_running = data_directory_owner(settings->data_dir);
    if (!(is_running ? check_same_redis : claim_stopped)(invocation, settings) ||
        !backup_write(settings, is_running, archive, &manifest, arena, error_of(invocation)))
        return false;
    mention_left_out(settings->data_dir, SHELF_VOLUMES, arena);
    mention_left_out(settings->data_dir, SHELF_SNAPSHOTS, arena);
    fprintf(stderr, "Sessions backed up: %s. The archive holds messages and keys in clear: keep it secret.\n",
            member_text(manifest, "sessions", arena));
    return true;
}

/* Only a whole archive gets the name, and only its owner can read it. */
static bool write_to_file(struct invocation *invocation, const char *path, const char *data_dir)
{
    struct error *error = error_of(invocation);
    char folder[PATH_MAX], *draft = arena_format(&invocation->arena, "%s.partial-XXXXXX", path);
    if (access(path, F_OK) == 0)
        return fail(error, STATUS_ALREADY_EXISTS, "%s exists already", path);
    if (!realpath(dirname(arena_text(&invocation->arena, slice_of(path))), folder))
        return fail_file(error, "cannot write", path);
    if (path_is_within(folder, data_dir))
        return fail(error, STATUS_INVALID_PARAMS, "a backup cannot go into the directory that it is of");
    DESCRIPTOR_AUTO int archive = mkostemp(draft, O_CLOEXEC);
    if (archive < 0)
        return fail_file(error, "cannot write", path);
    bool is_written = write_to(invocation, archive) &&
                      ((fsync(archive) == 0 && rename(draft, path) == 0) || fail_file(error, "cannot write", path));
    if (!is_written)
        unlink(draft);
    return is_written && directory_sync(folder, error);
}

static bool run_backup(struct invocation *invocation)
{
    struct settings *settings = invocation->own_flags;
    const char *path = operand(invocation, 0);
    if (!resolve(invocation))
        return false;
    const char *canonical = realpath(settings->data_dir, arena_zeroed(&invocation->arena, PATH_MAX));
    if (!canonical)
        return fail_file(error_of(invocation), "cannot back up", settings->data_dir);
    settings->data_dir = canonical;
    if (strcmp(path, "-") != 0)
        return write_to_file(invocation, path, canonical);
    return isatty(STDOUT_FILENO) ? fail(error_of(invocation), STATUS_INVALID_PARAMS, "a backup is not for a terminal")
                                 : write_to(invocation, STDOUT_FILENO);
}

static bool run_restore(struct invocation *invocation)
{
    struct settings *settings = invocation->own_flags;
    struct arena *arena = &invocation->arena;
    struct error *error = error_of(invocation);
    const char *path = operand(invocation, 0);
    struct json manifest;
    DESCRIPTOR_AUTO int archive = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (archive < 0)
        return fail_file(error, "cannot read", path);
    if (!resolve(invocation) || !(settings->data_dir = data_directory_claim(settings->data_dir, arena, error)) ||
        !backup_restore(settings, archive, &manifest, arena, error))
        return false;
    printf("Sessions restored to %s, as they were at %s: %s.\n", settings->data_dir,
           member_text(manifest, "createdAt", arena), member_text(manifest, "sessions", arena));
    return true;
}

/* clang-format off */
static const struct option_row places[] = {
    { "data-dir", "DIR", OPTION_TEXT, AT(data_dir), "the broker's data directory (SHOAL_DATA_DIR)" },
    { "content-dir", "DIR", OPTION_TEXT, AT(content_dir), "its content directory, if that is another" },
    { "redis", "URL", OPTION_TEXT, AT(redis), "its Redis, unless that is the private one (SHOAL_REDIS)" },
    { "config", "FILE", OPTION_TEXT, AT(config), "take these from its configuration file (SHOAL_CONFIG)" },
    { 0 },
};

const struct command backup_commands[] = {
    { "backup", "FILE", "Save a broker's state and keys, running or not; - is standard output", run_backup,
      NEEDS_NOTHING, 1, 1, places, .own_flags_size = sizeof(struct settings) },
    { "restore", "FILE", "Put a backup into an empty data directory and Redis; - is standard input", run_restore,
      NEEDS_NOTHING, 1, 1, places, .own_flags_size = sizeof(struct settings) },
    { 0 },
};
/* clang-format on */
