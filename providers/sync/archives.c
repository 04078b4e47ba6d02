/*
 * Moving a workspace in and out through the supervisor. A manifest has a stamp for each path as it was at the last
 * save, so a sync is two requests whatever the tree's size: one lists the stamps, and one fetches what differs.
 */
#include <fcntl.h>
#include <unistd.h>

#include "common/actor_state.h"
#include "common/archive.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/spelling.h"
#include "common/table.h"
#include "common/transfer.h"
#include "providers/sync/run.h"

/* In an attempt's files: for each path a struct stamp, and then the path with its NUL. */
#define MANIFEST_FILE "manifest"

enum {
    MANIFEST_SIZE_MAX = 256 << 20,
    /* File times move in steps. After this long, a write cannot leave the time that was listed. */
    TIME_STEP_MS = 11,
    FETCH_TRIES = 3,
};

struct stamp {
    uint64_t mode, hash;
};

struct manifest {
    struct file_sink sink;
    struct buffer records;
};

struct listed {
    struct table_entry entry;
    struct stamp stamp;
};

static const struct sandbox *sandbox_of(const struct run *run)
{
    return &run->subject->sandbox;
}

static const char *manifest_path(const struct run *run)
{
    return SANDBOX_PATH(sandbox_of(run), FILES_DIRECTORY "/" MANIFEST_FILE, sandbox_of(run)->attempt);
}

/* What reads does so as root where there are users, so that no mode hides a file. */
static bool request(const struct run *run, const char *action, bool reads, struct conduit *conduit)
{
    const char *text = arena_format(&run->job->arena, "{\"do\":\"%s\",\"path\":\"\",\"asSupervisor\":%s}", action,
                                    reads ? "true" : "false");
    return sandbox_request(sandbox_of(run), slice_of(text), -1, conduit, &run->job->error);
}

static bool request_on(const struct run *run, const char *action, bool reads, struct slice names,
                       struct conduit *conduit)
{
    return request(run, action, reads, conduit) &&
           conduit_send(conduit, CONDUIT_DATA, NO_SLICE, names, &run->job->error);
}

static bool remove_paths(const struct run *run, struct slice names)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    return !names.size ||
           (request_on(run, "remove", false, names, &conduit) && conduit_receive(&conduit, &run->job->error));
}

static const char *transfer_in(const struct run *run, struct json changes, const char *key)
{
    return scan_text(scan_get(changes, key), &run->job->arena);
}

bool archives_apply(const struct run *run, struct json changes)
{
    struct error *error = &run->job->error;
    const char *removed_id = transfer_in(run, changes, "removedTransferId"),
               *archive_id = transfer_in(run, changes, "transferId");
    BUFFER_AUTO struct buffer names = { 0 };
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    DESCRIPTOR_AUTO int removed = *removed_id ? transfer_open(run->job, removed_id, O_RDONLY, error) : -1;
    if (*removed_id && (removed < 0 || !descriptor_read_all(removed, CONDUIT_PIECE_MAX, &names, error) ||
                        !remove_paths(run, buffer_slice(&names))))
        return false;
    DESCRIPTOR_AUTO int archive = *archive_id ? transfer_open(run->job, archive_id, O_RDONLY, error) : -1;
    return !*archive_id ||
           (archive >= 0 && request(run, "unpack", false, &conduit) &&
            stream_archive(archive, sink_to_conduit(&conduit), error) && conduit_receive(&conduit, error));
}

void archives_discard(const struct run *run, struct json changes)
{
    transfer_remove(run->job, transfer_in(run, changes, "removedTransferId"));
    transfer_remove(run->job, transfer_in(run, changes, "transferId"));
}

static bool add_record(struct file_sink *sink, const struct file_entry *entry, struct error *error)
{
    struct buffer *records = &CONTAINER_OF(sink, struct manifest, sink)->records;
    struct stamp stamp = { entry->mode, (uint64_t)entry->time };
    BUFFER_PUSH(records, stamp);
    buffer_append_bytes(records, entry->path, strlen(entry->path) + 1);
    return (!entry->size && records->size <= MANIFEST_SIZE_MAX) ||
           fail(error, STATUS_TOO_LARGE, "the workspace has too many files to list");
}

static bool keep_outcome(struct file_sink *sink, bool is_whole, struct error *error)
{
    return is_whole;
}

static bool list(const struct run *run, struct buffer *records)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    struct manifest manifest = { { add_record, NULL, keep_outcome } };
    bool is_listed = request(run, "list", true, &conduit) && stream_conduit(&conduit, &manifest.sink, &run->job->error);
    buffer_fini(records);
    *records = manifest.records;
    return is_listed;
}

static bool take_record(struct slice *records, struct stamp *stamp, struct slice *path)
{
    if (records->size <= sizeof *stamp)
        return false;
    memcpy(stamp, records->data, sizeof *stamp);
    *records = slice_after(*records, sizeof *stamp);
    *path = slice_split(records, '\0');
    return records->data;
}

bool archives_clear(const struct run *run)
{
    BUFFER_AUTO struct buffer records = { 0 }, names = { 0 };
    struct stamp stamp;
    if (!list(run, &records))
        return false;
    for (struct slice rest = buffer_slice(&records), path; take_record(&rest, &stamp, &path);)
        if (!strchr(path.data, '/') && !slice_is(path, "skills"))
            buffer_append_bytes(&names, path.data, path.size + 1);
    return remove_paths(run, buffer_slice(&names));
}

static bool keep_manifest(const struct run *run, const struct buffer *records)
{
    const char *draft = arena_format(&run->job->arena, "%s.new", manifest_path(run));
    return (file_write(draft, buffer_slice(records)) && rename(draft, manifest_path(run)) == 0) ||
           fail_errno(&run->job->error, "cannot write %s", draft);
}

bool archives_mark(const struct run *run)
{
    BUFFER_AUTO struct buffer records = { 0 };
    return list(run, &records) && actor_sleep(run->job, TIME_STEP_MS) && keep_manifest(run, &records);
}

bool archives_are_marked(const struct run *run)
{
    return access(manifest_path(run), F_OK) == 0;
}

struct difference {
    struct buffer changed; /* Paths, each with its NUL. */
    struct buffer removed; /* JSON elements. */
};

/* Of .git, the workspace needs at each save what tells of a stash or another branch, and nothing else. */
static bool is_wanted(const char *path, struct stamp stamp, const struct listed *old)
{
    if (path_is_within(path, ".git"))
        return strcmp(path, ".git/HEAD") == 0 || path_is_within(path, ".git/logs/refs");
    return !old || old->stamp.mode != stamp.mode || old->stamp.hash != stamp.hash;
}

static void compare(struct slice before, struct slice after, struct difference *difference)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct table unseen;
    struct stamp stamp;
    table_init(&unseen);
    for (struct slice path; take_record(&before, &stamp, &path);) {
        struct listed *listed = arena_zeroed(&arena, sizeof *listed);
        listed->stamp = stamp;
        if (!table_find(&unseen, path))
            table_insert(&unseen, &listed->entry, path);
    }
    for (struct slice path; take_record(&after, &stamp, &path);) {
        struct listed *old = table_find(&unseen, path);
        if (is_wanted(path.data, stamp, old))
            buffer_append_bytes(&difference->changed, path.data, path.size + 1);
        if (old && (old->stamp.mode & S_IFMT) == (stamp.mode & S_IFMT))
            table_remove(&unseen, &old->entry);
    }
    /* A directory comes just before its content, and takes that with it. */
    const char *last = ".git";
    TABLE_EACH (struct listed, gone, &unseen)
        if (!path_is_within(gone->entry.key.data, last) && !path_is_within(gone->entry.key.data, ".git"))
            emit_spelled(&difference->removed, NULL, slice_of(last = gone->entry.key.data));
    table_fini(&unseen);
}

static struct file_sink *start_archive(int file, struct file_tally *tally)
{
    buffer_fini(&tally->skipped);
    *tally = (struct file_tally){ 0 };
    if (ftruncate(file, 0) == 0)
        lseek(file, 0, SEEK_SET);
    return sink_to_archive(file, false, TRANSFER_SIZE_MAX, tally);
}

/* Adds the parameters that say what the archive holds. */
static bool fetch_changes(const struct run *run, int file, struct file_tally *tally, struct buffer *records,
                          struct buffer *params)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    BUFFER_AUTO struct buffer before = { 0 };
    struct difference difference = { 0 };
    if (!file_read(AT_FDCWD, manifest_path(run), SIZE_MAX, &before, &run->job->error) || !list(run, records))
        return false;
    compare(buffer_slice(&before), buffer_slice(records), &difference);
    bool is_fetched = actor_sleep(run->job, TIME_STEP_MS) &&
                      request_on(run, "packSome", true, buffer_slice(&difference.changed), &conduit) &&
                      stream_conduit(&conduit, start_archive(file, tally), &run->job->error);
    if (is_fetched)
        buffer_format(params, ",\"partial\":true,\"removed\":[%s]", buffer_text(&difference.removed));
    buffer_fini(&difference.changed);
    buffer_fini(&difference.removed);
    return is_fetched;
}

/* A file that changes while it is read spoils a try. If the supervisor has gone, the provider has the whole tree. */
static bool fetch(const struct run *run, int file, struct file_tally *tally, struct buffer *records,
                  struct buffer *params)
{
    const struct provider *provider = sandbox_provider(sandbox_of(run));
    for (int tries = 0; tries < FETCH_TRIES; tries++)
        if (fetch_changes(run, file, tally, records, params))
            return true;
    buffer_fini(records);
    if (!provider || !sandbox_await_end(sandbox_of(run), 0))
        return false;
    if (provider->read_workspace(sandbox_of(run), start_archive(file, tally), &run->job->error))
        return true;
    /* A service will not bring it back, so the next try ends the run with what was last saved. */
    if (run->job->error.status == STATUS_NOT_FOUND && provider->capabilities & CAN_RUN_REMOTELY)
        unlink(manifest_path(run));
    /* A container that is gone must not be taken for a workspace that is. */
    run->job->error.status = STATUS_FAILED;
    return false;
}

bool archives_save(const struct run *run, struct json *result)
{
    struct actor_job *job = run->job;
    const struct subject *subject = run->subject;
    const char *id = transfer_new_id(&job->arena);
    struct file_tally tally = { 0 };
    BUFFER_AUTO struct buffer records = { 0 }, params = { 0 };
    DESCRIPTOR_AUTO int file = transfer_open(job, id, O_WRONLY | O_CREAT, &job->error);
    buffer_format(&params, ",\"transferId\":\"%s\"", id);
    bool is_stored = file >= 0 && fetch(run, file, &tally, &records, &params) &&
                     run_call(run, "workspace.save", buffer_slice(&params), result) && keep_manifest(run, &records);
    SCAN_EACH (entry, ((struct json){
                          slice_of(arena_format(&job->arena, "[%s]", is_stored ? buffer_text(&tally.skipped) : "")),
                          KIND_ARRAY }))
        actor_note(job, subject->session_id, subject->name, "workspace.skipped",
                   slice_of(arena_format(&job->arena, "{\"path\":%.*s,\"reason\":\"it is no file, directory or link\"}",
                                         SLICE_ARGS(entry.value.text))));
    transfer_remove(job, id);
    buffer_fini(&tally.skipped);
    return is_stored;
}
