/* shoal cp. A directory goes as an archive, and what comes out of a sandbox is unpacked as a stranger's. */
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <unistd.h>

#include "agent-client/commands/transfers.h"
#include "broker/cli/cli.h"
#include "common/archive.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/transfer.h"

struct copy {
    struct invocation *invocation;
    const char *name, *guest, *host;
};

/* Packs or unpacks a directory at one end of a pipe, while the other end is being sent or filled. */
struct worker {
    const char *directory;
    int end;
    bool packs, succeeded;
    struct file_tally tally;
    struct error error;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    worker->succeeded =
        worker->packs
            ? stream_directory(worker->directory,
                               sink_to_archive(worker->end, false, TRANSFER_SIZE_MAX, &worker->tally), &worker->error)
            : stream_archive(worker->end, sink_to_directory(worker->directory, &worker->tally), &worker->error);
    /* An archive may have padding after its end. */
    for (char rest[4096]; !worker->packs && worker->succeeded && read(worker->end, rest, sizeof rest) > 0;)
        continue;
    close(worker->end);
    return NULL;
}

static void warn_of_skipped(struct json skipped)
{
    ARENA_AUTO struct arena arena = { 0 };
    SCAN_EACH (entry, skipped) {
        print_safely(slice_of(arena_format(&arena, "shoal: skipped %s: it is no file, directory or link",
                                           scan_text(entry.value, &arena))),
                     stderr);
        fputc('\n', stderr);
    }
}

typedef bool mover(struct copy *copy, int descriptor, const char **transfer_id);

static bool move_directory(struct copy *copy, bool packs, mover *move, const char **transfer_id)
{
    struct error *error = error_of(copy->invocation);
    int ends[2];
    pthread_t thread;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    struct worker worker = { copy->host, ends[packs], packs };
    if (pthread_create(&thread, NULL, work, &worker) != 0)
        return fail(error, STATUS_FAILED, "cannot start a thread");
    bool is_moved = move(copy, ends[!packs], transfer_id);
    close(ends[!packs]);
    pthread_join(thread, NULL);
    warn_of_skipped((struct json){
        slice_of(arena_format(&copy->invocation->arena, "[%s]", buffer_text(&worker.tally.skipped))), KIND_ARRAY });
    buffer_fini(&worker.tally.skipped);
    /* When one side fails the other does too, and a broken pipe is not the cause. */
    if (!worker.succeeded && (is_moved || error->status == STATUS_FAILED))
        *error = worker.error;
    return is_moved && worker.succeeded;
}

static bool invoke_on(struct copy *copy, const char *method)
{
    emit_text(&copy->invocation->params, "name", copy->name);
    emit_text(&copy->invocation->params, "path", copy->guest);
    emit_text(&copy->invocation->params, "user", copy->invocation->flags.user);
    return invoke_patiently(copy->invocation, method);
}

static bool is_directory_there(struct copy *copy)
{
    return invoke_on(copy, "sandbox.stat") &&
           scan_string_is(scan_get(copy->invocation->result, "type"), SLICE("directory"));
}

static const char *within(const char *directory, const char *file, struct arena *arena)
{
    return arena_format(arena, "%s%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/",
                        basename(arena_text(arena, slice_of(file))));
}

static bool send_bytes(struct copy *copy, int descriptor, const char **transfer_id)
{
    return (*transfer_id = transfer_upload(copy->invocation, descriptor));
}

static bool copy_in(struct copy *copy)
{
    struct invocation *invocation = copy->invocation;
    bool is_stream = strcmp(copy->host, "-") == 0;
    DESCRIPTOR_AUTO int file = is_stream ? dup(STDIN_FILENO) : open(copy->host, O_RDONLY | O_CLOEXEC);
    struct stat status;
    const char *transfer_id;
    if (file < 0 || fstat(file, &status) < 0)
        return fail_file(error_of(invocation), "cannot read", copy->host);
    bool is_tree = S_ISDIR(status.st_mode);
    if (!is_tree && !is_stream && (copy->guest[strlen(copy->guest) - 1] == '/' || is_directory_there(copy)))
        copy->guest = within(copy->guest, copy->host, &invocation->arena);
    if (!(is_tree ? move_directory(copy, true, send_bytes, &transfer_id) : send_bytes(copy, file, &transfer_id)))
        return false;
    emit_text(&invocation->params, "transferId", transfer_id);
    if (S_ISREG(status.st_mode) && !is_stream)
        emit_number(&invocation->params, "mode", status.st_mode & 0777);
    return invoke_on(copy, is_tree ? "sandbox.uploadArchive" : "sandbox.writeFile");
}

/* What the last call gave. */
static bool receive_bytes(struct copy *copy, int descriptor, const char **unused)
{
    struct invocation *invocation = copy->invocation;
    const char *transfer_id = member_text(invocation->result, "transferId", &invocation->arena);
    BUFFER_AUTO struct buffer bytes = { 0 };
    if (*transfer_id)
        return transfer_download(invocation, transfer_id, descriptor);
    base64_decode(&bytes, scan_string(scan_get(invocation->result, "data"), &invocation->arena));
    return descriptor_write_all(descriptor, buffer_slice(&bytes)) || fail_errno(error_of(invocation), "cannot write");
}

static bool copy_file_out(struct copy *copy)
{
    struct invocation *invocation = copy->invocation;
    struct stat status;
    if (!invoke_on(copy, "sandbox.readFile"))
        return false;
    if (strcmp(copy->host, "-") == 0)
        return receive_bytes(copy, STDOUT_FILENO, NULL);
    bool goes_within =
        copy->host[strlen(copy->host) - 1] == '/' || (stat(copy->host, &status) == 0 && S_ISDIR(status.st_mode));
    const char *path = goes_within ? within(copy->host, copy->guest, &invocation->arena) : copy->host;
    if (goes_within && !directory_make_shared(copy->host, error_of(invocation)))
        return false;
    /* A link under the file's name may have come out of a sandbox earlier. */
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | (goes_within ? O_NOFOLLOW : 0),
                                    scan_number(scan_get(invocation->result, "mode")) & 0777);
    return file >= 0 ? receive_bytes(copy, file, NULL) : fail_file(error_of(invocation), "cannot write", path);
}

static bool copy_out(struct copy *copy)
{
    if (!is_directory_there(copy))
        return copy_file_out(copy);
    emit_boolean(&copy->invocation->params, "gzip", false);
    if (!invoke_on(copy, "sandbox.downloadArchive"))
        return false;
    warn_of_skipped(scan_get(copy->invocation->result, "skipped"));
    return strcmp(copy->host, "-") == 0 ? receive_bytes(copy, STDOUT_FILENO, NULL)
                                        : move_directory(copy, false, receive_bytes, NULL);
}

/* As with scp, a slash before the colon makes it a path of the host's. */
static bool is_in_sandbox(const char *operand)
{
    return operand[strcspn(operand, ":/")] == ':' && operand[0] != ':';
}

bool run_copy(struct invocation *invocation)
{
    bool goes_in = is_in_sandbox(operand(invocation, 1));
    struct slice path = slice_of(operand(invocation, goes_in)), name = slice_split(&path, ':');
    struct copy copy = { invocation, arena_text(&invocation->arena, name), path.size ? path.data : ".",
                         operand(invocation, !goes_in) };
    if (goes_in == is_in_sandbox(operand(invocation, 0)) || !*copy.host)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS,
                    "one side must be NAME:PATH, and the other a path here or -");
    return cli_open_sandbox(invocation, copy.name) && (goes_in ? copy_in(&copy) : copy_out(&copy));
}
