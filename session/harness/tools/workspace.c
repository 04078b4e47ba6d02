#include "session/harness/tools/workspace.h"

#include "common/emit.h"
#include "common/encoding.h"
#include "session/harness/job.h"

enum {
    PIECE_SIZE = 256 * 1024,
    WHOLE_SIZE_MAX = 4 << 20,
    ATTACH_LOOK_MS = 50,
};

bool workspace_ask(struct actor_job *job, const char *workspace, const char *method, struct slice members,
                   struct json *result)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    buffer_append(&params, members);
    emit_text(&params, "workspace", workspace);
    emit_close(&params, '}');
    return actor_ask_for(job, THE_API_KEY, method, buffer_slice(&params), result);
}

bool workspace_read_whole(struct actor_job *job, const char *workspace, const char *path, struct buffer *out)
{
    for (uint64_t version = 0;;) {
        BUFFER_AUTO struct buffer members = { 0 };
        struct json piece;
        emit_text(&members, "path", path);
        emit_text(&members, "encoding", "bytes");
        emit_number(&members, "offset", out->size);
        emit_number(&members, "length", PIECE_SIZE);
        if (!workspace_ask(job, workspace, "workspace.read", buffer_slice(&members), &piece))
            return false;
        uint64_t size = scan_number(scan_get(piece, "size"));
        if (size > WHOLE_SIZE_MAX)
            return fail(&job->error, STATUS_TOO_LARGE, "%.300s has more than %d MiB", path, WHOLE_SIZE_MAX >> 20);
        if (out->size && version != scan_number(scan_get(piece, "version")))
            return fail(&job->error, STATUS_VERSION_CONFLICT, "%.300s changed while it was read", path);
        version = scan_number(scan_get(piece, "version"));
        if (!base64_decode(out, scan_string(scan_get(piece, "data"), &job->arena)) || out->size >= size)
            return true;
    }
}

bool workspace_put(struct actor_job *job, const char *workspace, const char *method, const char *path,
                   struct slice bytes, struct json *entry)
{
    BUFFER_AUTO struct buffer members = { 0 };
    emit_text(&members, "path", path);
    emit_base64(&members, "data", bytes);
    return workspace_ask(job, workspace, method, buffer_slice(&members), entry);
}

bool workspace_await_actor(struct actor_job *job)
{
    while (!actor_ask_for(job, THE_API_KEY, "workspace.names", SLICE("{}"), &(struct json){ 0 }))
        if (!actor_sleep(job, ATTACH_LOOK_MS))
            return false;
    return true;
}
