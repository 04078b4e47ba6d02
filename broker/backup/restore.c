/* The archive is unpacked and checked aside, so that a bad one changes nothing. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "broker/backup/backup.h"
#include "broker/backup/checksum.h"
#include "broker/backup/journals.h"
#include "broker/backup/stage.h"
#include "broker/data_directory.h"
#include "broker/keyring.h"
#include "common/archive.h"
#include "common/file.h"
#include "common/tree.h"

struct restore {
    const struct settings *settings;
    const char *aside;
    struct json manifest;
    bool has_begun; /* To change what a broker would read. */
    struct arena *arena;
    struct error *error;
};

static const char *path_aside(const struct restore *restore, const char *name)
{
    return arena_format(restore->arena, "%s/%s", restore->aside, name);
}

/* Claiming it has made two entries. */
static bool check_unused(const char *path, struct error *error)
{
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, path);
    for (const char *name; (name = listing_next(listing));)
        if (!slice_lists(SLICE(DATA_LOCK "," BROKER_SOCKET_DIRECTORY ",lost+found"), ',', slice_of(name)))
            return fail(error, STATUS_ALREADY_EXISTS,
                        "%s is not empty, and a restore overwrites nothing: move it aside, or name another", path);
    return true;
}

static bool check_content_unused(const struct settings *settings, struct error *error)
{
    char real[PATH_MAX];
    const char *path = settings->content_dir;
    if (!path || !directory_make(path, error))
        return !path;
    path = realpath(path, real) ?: path;
    if (strcmp(path, settings->data_dir) != 0 &&
        (path_is_within(path, settings->data_dir) || path_is_within(settings->data_dir, path)))
        return fail(error, STATUS_INVALID_PARAMS, "the content directory %.200s overlaps the data directory", path);
    return check_unused(path, error);
}

static bool check_redis_unused(struct redis_link *link, struct arena *arena)
{
    struct words keys = { 0 };
    return link_scan(link, "shoal:*", &keys, arena) &&
           (!keys.count || fail(link->error, STATUS_ALREADY_EXISTS,
                                "the Redis at %s has %zu keys that start with shoal:, and a restore overwrites "
                                "nothing: name another database, or delete them",
                                link->servers.url.description, keys.count));
}

static bool unpack(struct restore *restore, int archive)
{
    struct error *error = restore->error;
    struct file_tally tally = { 0 };
    struct file_sink *sink = sink_to_directory(restore->aside, &tally);
    struct checksum checksum;
    checksum_init(&checksum, sink);
    bool is_whole = sink->finish(sink, stream_archive(archive, &checksum.sink, error), error);
    checksum_end(&checksum);
    buffer_fini(&tally.skipped);
    if (!is_whole) {
        error->status = STATUS_FAILED; /* A bad archive is no misuse of the command. */
        return false;
    }
    BUFFER_AUTO struct buffer stated = { 0 };
    restore->manifest = file_read_json(path_aside(restore, MANIFEST_FILE), restore->arena);
    uint64_t format = scan_number(scan_get(restore->manifest, "format"));
    if (format > BACKUP_FORMAT)
        return fail(error, STATUS_UNSUPPORTED, "the backup has format %" PRIu64 ", and this release reads format %d",
                    format, BACKUP_FORMAT);
    if (!format || !file_read(AT_FDCWD, path_aside(restore, CHECKSUM_FILE), sizeof checksum.text, &stated, error))
        return fail(error, STATUS_FAILED, "the archive is not a whole backup of Shoal");
    return slice_is(buffer_slice(&stated), checksum.text) ||
           fail(error, STATUS_FAILED, "the backup is damaged: its checksum does not match");
}

static const char *fingerprint_of(const struct restore *restore)
{
    return scan_text(scan_get(restore->manifest, "masterKey"), restore->arena);
}

static bool check_master_key(const struct restore *restore)
{
    struct keyring keyring;
    const char *key = data_directory_master_key(path_aside(restore, AREA_DATA), false, restore->arena, restore->error);
    if (key && !keyring_init(&keyring, key, NULL, restore->error))
        return false;
    return (key && strcmp(keyring_fingerprint(&keyring).text, fingerprint_of(restore)) == 0) ||
           fail(restore->error, STATUS_FAILED, "%s",
                variable("SHOAL_MASTER_KEY")
                    ? "SHOAL_MASTER_KEY is not the key of the broker that was backed up"
                    : "the backup does not hold its broker's master key: set SHOAL_MASTER_KEY");
}

/* With no monitor to read its FIFO, a sandbox that was running is found to be lost, rather than started again. */
static bool remake_fifos(const struct restore *restore)
{
    LISTING_AUTO DIR *sandboxes = listing_open(AT_FDCWD, path_aside(restore, AREA_DATA "/sandboxes"));
    for (const char *id; (id = listing_next(sandboxes));) {
        LISTING_AUTO DIR *files = listing_open(dirfd(sandboxes), id);
        char name[32];
        for (unsigned attempt = 1; files; attempt++) {
            snprintf(name, sizeof name, CONTROL_FILE, attempt);
            if (unlinkat(dirfd(files), name, 0) < 0)
                break;
            if (mkfifoat(dirfd(files), name, 0600) < 0)
                return fail_errno(restore->error, "cannot restore sandbox %s", id);
        }
    }
    return true;
}

static bool sync_all(const char *path, struct error *error)
{
    DESCRIPTOR_AUTO int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (directory >= 0 && syncfs(directory) == 0) || fail_errno(error, "cannot sync %s", path);
}

/* Content may be on another file system. */
static bool copy_content(const struct restore *restore, const char *target)
{
    struct file_tally tally = { 0 };
    bool is_copied =
        stream_directory(path_aside(restore, AREA_CONTENT), sink_to_directory(target, &tally), restore->error);
    buffer_fini(&tally.skipped);
    return is_copied && sync_all(target, restore->error);
}

static bool move_area(const struct restore *restore, const char *area)
{
    const char *target = restore->settings->data_dir;
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, path_aside(restore, area));
    for (const char *name; (name = listing_next(listing));) {
        const char *to = arena_format(restore->arena, "%s/%s", target, name);
        if (renameat(dirfd(listing), name, AT_FDCWD, to) < 0)
            return fail_file(restore->error, "cannot write", to);
    }
    return sync_all(target, restore->error);
}

static bool place_files(const struct restore *restore)
{
    const char *content = restore->settings->content_dir;
    return (content ? copy_content(restore, content) : move_area(restore, AREA_CONTENT)) &&
           move_area(restore, AREA_DATA);
}

static bool load_redis(struct restore *restore)
{
    LINK_AUTO struct redis_link link = { 0 };
    DESCRIPTOR_AUTO int journals = open(path_aside(restore, JOURNALS_FILE), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (!link_open(&link, restore->settings, !restore->settings->redis, restore->arena, restore->error) ||
        !check_redis_unused(&link, restore->arena))
        return false;
    restore->has_begun = true;
    /* Until the last command, no master key fits this Redis, so no broker can take it for whole. */
    REPLY_AUTO redisReply *barred = link_ask_about_key(&link, REDIS_WORDS("SET", MASTER_KEY, DATA_RESTORING));
    if (!barred || !journals_load(&link, journals))
        return false;
    REPLY_AUTO redisReply *done = link_ask_about_key(&link, REDIS_WORDS("SET", MASTER_KEY, fingerprint_of(restore)));
    return done;
}

bool backup_restore(const struct settings *settings, int archive, struct json *manifest, struct arena *arena,
                    struct error *error)
{
    struct restore restore = { settings, arena_format(arena, "%s/" DATA_RESTORING, settings->data_dir), .arena = arena,
                               .error = error };
    if (!check_unused(settings->data_dir, error) || !check_content_unused(settings, error) ||
        !directory_make(restore.aside, error))
        return false;
    bool is_restored = unpack(&restore, archive) && check_master_key(&restore) && remake_fifos(&restore) &&
                       load_redis(&restore) && place_files(&restore);
    *manifest = restore.manifest;
    if (!is_restored && restore.has_begun)
        return fail_within(error, "the restore is unfinished, so empty its directory and its Redis before the next");
    struct error ignored;
    return tree_remove(restore.aside, is_restored ? error : &ignored) && is_restored;
}
