/*
 * Content is on disk before Redis names it. So Redis is read first and the content second, with nothing deleted in
 * between, and all that the one names is in the other.
 */
#include "broker/backup/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "broker/backup/checksum.h"
#include "broker/backup/journals.h"
#include "broker/backup/stage.h"
#include "common/archive.h"
#include "common/clock.h"
#include "common/content.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/tree.h"
#include "common/version.h"
#include "workspace/sync/host.h"

struct backup {
    struct redis_link *link;
    const struct stage *data, *content;
    struct buffer locks; /* Of descriptors. */
    uint64_t session_count;
    struct arena *arena;
    struct error *error;
};

static bool hold_lock(struct backup *backup, const char *path)
{
    int lock = host_lock(path, LOCK_SH, backup->error);
    if (lock >= 0)
        BUFFER_PUSH(&backup->locks, lock);
    return lock >= 0;
}

/* Those whose names start with `prefix`. host_lock would leave a file in place of one that has just been deleted. */
static bool hold_folders(struct backup *backup, const char *parent, const char *prefix)
{
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, parent);
    for (const char *name; (name = listing_next(listing));) {
        if (!slice_starts_with(slice_of(name), slice_of(prefix)))
            continue;
        int lock = openat(dirfd(listing), name, O_RDONLY | O_CLOEXEC);
        if (lock >= 0)
            BUFFER_PUSH(&backup->locks, lock);
        if (lock < 0 ? errno != ENOENT : flock(lock, LOCK_SH) < 0)
            return fail_errno(backup->error, "cannot lock %s/%s", parent, name);
    }
    return true;
}

/* These are the locks that changing a skill, and making, deleting or collecting a workspace, take exclusively. */
static bool hold_off_deletions(struct backup *backup)
{
    const char *content = backup->content->source, *skills = arena_format(backup->arena, "%s/skills", content);
    return directory_make(skills, backup->error) && hold_lock(backup, skills) &&
           hold_folders(backup, skills, "tenant-") &&
           hold_lock(backup, arena_format(backup->arena, "%s/workspaces.lock", content)) &&
           hold_folders(backup, arena_format(backup->arena, "%s/workspaces", content), "");
}

static void allow_deletions(struct backup *backup)
{
    for (size_t index = 0; index < BUFFER_COUNT(&backup->locks, int); index++)
        close(BUFFER_ITEMS(&backup->locks, int)[index]);
    buffer_fini(&backup->locks);
}

static bool capture(struct backup *backup)
{
    const char *path = arena_format(backup->arena, "%s/" JOURNALS_FILE, backup->data->path);
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_file(backup->error, "cannot write", path);
    uint64_t reserved_count = 0;
    /* Only reserved sessions name content, so the others, which may be many, are read with no lock held. */
    bool is_captured = journals_save(backup->link, JOURNALS_OF_SESSIONS, file, &backup->session_count) &&
                       hold_off_deletions(backup) &&
                       journals_save(backup->link, JOURNALS_OF_PARTS, file, &reserved_count) &&
                       journals_save(backup->link, JOURNALS_OF_REGISTRIES, file, &reserved_count) &&
                       stage_fill(backup->content, backup->error);
    allow_deletions(backup);
    return is_captured && stage_fill(backup->data, backup->error);
}

/* A missing mount would pass for no content, but for the mark of common/actor_content.h. */
static bool check_content_is_there(const struct backup *backup)
{
    const char *key = KEY_PREFIX "{@content}:journal", *path = backup->content->source;
    REPLY_AUTO redisReply *is_marked = link_ask_about_key(backup->link, REDIS_WORDS("EXISTS", key));
    if (!is_marked || !is_marked->integer)
        return is_marked;
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, path);
    for (const char *name; (name = listing_next(listing));)
        if (slice_starts_with(slice_of(name), SLICE("content-")))
            return true;
    return fail(backup->error, STATUS_FAILED,
                "%s is not the brokers' content directory: mount that, or name it with --content-dir", path);
}

static bool write_manifest(struct backup *backup, struct slice fingerprint, struct json *manifest)
{
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    emit_number(&json, "format", BACKUP_FORMAT);
    emit_text(&json, "release", SHOAL_RELEASE);
    emit_time(&json, "createdAt", clock_wall_ms());
    emit_number(&json, "sessions", backup->session_count);
    emit_string(&json, "masterKey", fingerprint);
    emit_close(&json, '}');
    *manifest = (struct json){ slice_of(arena_text(backup->arena, buffer_slice(&json))), KIND_OBJECT };
    return file_write(arena_format(backup->arena, "%s/" MANIFEST_FILE, backup->data->path), manifest->text) ||
           fail_errno(backup->error, "cannot write the manifest");
}

static bool pack(const struct backup *backup, int archive)
{
    struct error *error = backup->error;
    struct file_tally tally = { 0 };
    struct file_sink *sink = sink_to_archive(archive, true, UINT64_MAX, &tally);
    struct checksum checksum;
    checksum_init(&checksum, sink);
    bool is_whole = stream_directory(backup->data->path, &checksum.sink, error) &&
                    stream_directory(backup->content->path, &checksum.sink, error);
    checksum_end(&checksum);
    struct file_entry last = { CHECKSUM_FILE, "", S_IFREG | 0600, strlen(checksum.text), time(NULL) };
    is_whole = is_whole && sink->begin(sink, &last, error) && sink->write(sink, slice_of(checksum.text), error);
    return sink->finish(sink, is_whole, error);
}

bool backup_write(const struct settings *settings, bool is_running, int archive, struct json *manifest,
                  struct arena *arena, struct error *error)
{
    STAGE_AUTO struct stage data = { 0 }, content = { 0 };
    LINK_AUTO struct redis_link link = { 0 };
    if (!stage_open(&data, settings->data_dir, AREA_DATA, arena, error) ||
        !stage_open(&content, settings->content_dir ?: content_directory(settings->data_dir, arena), AREA_CONTENT,
                    arena, error) ||
        !link_open(&link, settings, !is_running && !settings->redis, arena, error))
        return false;
    REPLY_AUTO redisReply *fingerprint = link_ask_about_key(&link, REDIS_WORDS("GET", MASTER_KEY));
    if (fingerprint && !reply_text(fingerprint).size)
        return fail(error, STATUS_NOT_FOUND, "no broker has used the Redis at %s", link.servers.url.description);
    struct backup backup = { &link, &data, &content, .arena = arena, .error = error };
    if (!fingerprint || !check_content_is_there(&backup) || !capture(&backup))
        return false;
    link_close(&link);
    return write_manifest(&backup, reply_text(fingerprint), manifest) && pack(&backup, archive);
}
