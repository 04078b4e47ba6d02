/* Files and trees, read and written from inside the sandbox, so that no path can mean more than it does to its user. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "agent-client/sandbox/supervisor.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/file_stream.h"
#include "common/sandbox_service.h"
#include "common/tree.h"

static char *path_of(struct service_call *call)
{
    const char *path = scan_text(scan_get(call->request, "path"), &call->arena);
    return (char *)(*path ? path : scan_text(scan_get(call->supervisor->launch, "workspace"), &call->arena));
}

static bool answer(struct service_call *call, enum conduit_kind kind, struct slice bytes)
{
    note_activity();
    return conduit_send(&call->conduit, kind, NO_SLICE, bytes, &call->error);
}

static bool send_facts(struct service_call *call, const struct stat *status)
{
    struct file_facts facts = { status->st_mode, (uint64_t)status->st_size };
    return answer(call, CONDUIT_ENTRY, BYTES_OF(facts));
}

bool serve_stat(struct service_call *call)
{
    struct stat status;
    return stat(path_of(call), &status) == 0 ? send_facts(call, &status)
                                             : fail_file(&call->error, "cannot find", path_of(call));
}

/* Without waiting, so that a FIFO is refused and not waited on. */
static int open_regular(struct service_call *call, int flags, const char *action, struct stat *status)
{
    int file = open(path_of(call), flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0644);
    if (file < 0 || fstat(file, status) < 0)
        fail_file(&call->error, action, path_of(call));
    else if (!S_ISREG(status->st_mode))
        error_set(&call->error, STATUS_FAILED, "%s %s: it is %s", action, path_of(call),
                  S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
    else
        return file;
    descriptor_close(&file);
    return -1;
}

bool serve_read(struct service_call *call)
{
    struct stat status;
    BUFFER_AUTO struct buffer content = { 0 };
    DESCRIPTOR_AUTO int file = open_regular(call, O_RDONLY, "cannot read", &status);
    if (file < 0 || !send_facts(call, &status))
        return false;
    ssize_t size;
    for (; (size = descriptor_read_some(file, &content)) > 0; content.size = 0)
        if (!answer(call, CONDUIT_DATA, buffer_slice(&content)))
            return false;
    return size == 0 ? answer(call, CONDUIT_DONE, NO_SLICE) : fail_file(&call->error, "cannot read", path_of(call));
}

bool serve_write(struct service_call *call)
{
    struct stat status;
    struct json mode = scan_get(call->request, "mode");
    if (!directory_make_shared(dirname(path_of(call)), &call->error))
        return false;
    DESCRIPTOR_AUTO int file = open_regular(call, O_WRONLY | O_CREAT | O_TRUNC, "cannot write", &status);
    if (file < 0)
        return false;
    if (mode.kind == KIND_NUMBER && fchmod(file, scan_number(mode) & 0777) < 0)
        return fail_file(&call->error, "cannot set the mode of", path_of(call));
    while (conduit_receive(&call->conduit, &call->error)) {
        if (call->conduit.kind == CONDUIT_DONE)
            return answer(call, CONDUIT_DONE, NO_SLICE);
        note_activity();
        if (!descriptor_write_all(file, buffer_slice(&call->conduit.piece)))
            return fail_file(&call->error, "cannot write", path_of(call));
    }
    return false;
}

bool serve_pack(struct service_call *call)
{
    return stream_directory(path_of(call), sink_to_conduit(&call->conduit), &call->error);
}

bool serve_unpack(struct service_call *call)
{
    struct file_tally tally = { 0 };
    BUFFER_AUTO struct buffer json = { 0 };
    bool is_whole = stream_conduit(&call->conduit, sink_to_directory(path_of(call), &tally), &call->error);
    emit_open(&json, NULL, '{');
    tally_emit(&tally, &json);
    emit_close(&json, '}');
    buffer_fini(&tally.skipped);
    return is_whole && answer(call, CONDUIT_DONE, buffer_slice(&json));
}

bool serve_list(struct service_call *call)
{
    return stream_stamps(path_of(call), sink_to_conduit(&call->conduit), &call->error);
}

static bool receive_names(struct service_call *call, struct slice *names)
{
    bool is_received = conduit_receive(&call->conduit, &call->error);
    *names = (struct slice){ arena_text(&call->arena, buffer_slice(&call->conduit.piece)), call->conduit.piece.size };
    return is_received;
}

bool serve_pack_some(struct service_call *call)
{
    struct slice names;
    return receive_names(call, &names) &&
           stream_named(path_of(call), names, sink_to_conduit(&call->conduit), &call->error);
}

bool serve_remove(struct service_call *call)
{
    struct slice names;
    if (!receive_names(call, &names) ||
        (chdir(path_of(call)) < 0 && !fail_file(&call->error, "cannot enter", path_of(call))))
        return false;
    for (struct slice name = slice_split(&names, '\0'); names.data; name = slice_split(&names, '\0'))
        if (!tree_remove(name.data, &call->error))
            return false;
    return answer(call, CONDUIT_DONE, NO_SLICE);
}
