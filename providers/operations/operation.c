#include "providers/operations/operation.h"

#include "common/actor_state.h"
#include "common/clock.h"
#include "providers/describe.h"

enum {
    ENDING_MS = 5000,
};

#define ASKED(name, type, member)                                                                                      \
    {                                                                                                                  \
        FIELD(name, type, struct asked, member)                                                                        \
    }

static const struct field fields[] = {
    ASKED("command", FIELD_ANY, command),
    ASKED("env", FIELD_OBJECT, environment),
    ASKED("cwd", FIELD_TEXT, directory),
    ASKED("user", FIELD_TEXT, user),
    ASKED("input", FIELD_STRING, input),
    ASKED("timeoutMs", FIELD_NUMBER, timeout),
    ASKED("maxOutputBytes", FIELD_NUMBER, output_max),
    ASKED("execId", FIELD_TEXT, exec_id),
    ASKED("columns", FIELD_NUMBER, columns),
    ASKED("rows", FIELD_NUMBER, rows),
    ASKED("offset", FIELD_NUMBER, offset),
    ASKED("inputOffset", FIELD_NUMBER, input_offset),
    ASKED("endInput", FIELD_FLAG, ends_input),
    ASKED("signal", FIELD_NUMBER, signal),
    ASKED("wait", FIELD_NUMBER, wait),
    ASKED("path", FIELD_TEXT, path),
    ASKED("data", FIELD_STRING, data),
    ASKED("transferId", FIELD_TEXT, transfer_id),
    ASKED("mode", FIELD_NUMBER, mode),
    ASKED("gzip", FIELD_FLAG, gzip),
    ASKED("port", FIELD_NUMBER, port),
    ASKED("hostPort", FIELD_NUMBER, host_port),
    ASKED("public", FIELD_FLAG, is_public),
    ASKED("snapshotId", FIELD_TEXT, snapshot_id),
    ASKED("id", FIELD_TEXT, id),
    ASKED("provider", FIELD_TEXT, provider),
    ASKED("label", FIELD_TEXT, label),
    ASKED("merge", FIELD_FLAG, merges),
    ASKED("resolution", FIELD_TEXT, resolution),
    { 0 },
};

/* clang-format off */
static const struct operation_kind {
    const char *method;
    operate *run;
    const char *required, *optional; /* Parameters: at most one, and any number between spaces. */
    const char *event;               /* Added when it is over, whether or not it succeeded. */
    unsigned capabilities;
} kinds[] = {
    { "sandbox.exec", operate_exec, "command", "env cwd user input timeoutMs maxOutputBytes" },
    { "sandbox.execStart", operate_exec_start, "command", "env cwd user timeoutMs execId columns rows", NULL, CAN_STREAM },
    { "sandbox.execStream", operate_exec_stream, "execId", "offset wait input inputOffset endInput columns rows signal" },
    { "sandbox.stat", operate_stat, "path", "user" },
    { "sandbox.readFile", operate_read, "path", "user", "sandbox.readFile" },
    { "sandbox.writeFile", operate_write, "path", "user data transferId mode", "sandbox.writeFile" },
    { "sandbox.downloadArchive", operate_download, "path", "user gzip", "sandbox.downloadArchive" },
    { "sandbox.uploadArchive", operate_upload, "path", "user data transferId", "sandbox.uploadArchive" },
    { "sandbox.exposePort", operate_expose, "port", "hostPort public", "sandbox.exposePort", CAN_EXPOSE },
    { "sandbox.sleep", operate_sleep, "", "", "sandbox.sleep", CAN_SLEEP },
    { "sandbox.wake", operate_wake, "", "", "sandbox.wake", CAN_SLEEP },
    { "sandbox.renew", operate_renew, "timeoutMs", "", "sandbox.renew" },
    { "sandbox.snapshot", operate_snapshot, "", "snapshotId", "sandbox.snapshot", CAN_SNAPSHOT },
    { "sandbox.restore", operate_restore, "snapshotId", "", "sandbox.restore", CAN_SNAPSHOT },
    { "sandbox.checkpoint", operate_checkpoint, "", "label merge", "sandbox.checkpoint", CAN_SYNC_LIVE },
    { "sandbox.pull", operate_pull, "", "resolution", "sandbox.pull", CAN_SYNC_LIVE },
    { "snapshot.list", operate_snapshot_list, "", "" },
    { "snapshot.delete", operate_snapshot_delete, "id", "", "snapshot.delete" },
    { "volume.create", operate_volume_create, "id", "provider", "volume.create" },
    { "volume.list", operate_volume_list, "", "" },
    { "volume.delete", operate_volume_delete, "id", "", "volume.delete" },
};
/* clang-format on */

static bool is_among(struct json key, const char *names)
{
    for (struct slice rest = slice_of(names); rest.size;)
        if (scan_string_is(key, slice_split(&rest, ' ')))
            return true;
    return false;
}

/* A parameter that is not understood could be a limit or a protection, so it is never ignored. */
static bool read_asked(struct operation *operation, const struct operation_kind *kind, struct json request)
{
    const char *addressing = operation->subject.name ? "sessionId name sandboxId" : "node";
    SCAN_EACH (entry, request)
        if (entry.value.kind != KIND_NULL && !is_among(entry.key, kind->required) &&
            !is_among(entry.key, kind->optional) && !is_among(entry.key, addressing))
            return fail(operation->error, STATUS_UNSUPPORTED, "%s does not support %.*s", kind->method,
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
    if (*kind->required && scan_get(request, kind->required).kind <= KIND_NULL)
        return fail(operation->error, STATUS_INVALID_PARAMS, "Missing %s", kind->required);
    return fields_read(fields, request, &operation->asked, operation->arena, operation->error);
}

static bool check_capable(const struct operation *operation, const struct operation_kind *kind)
{
    if (!kind->capabilities)
        return true;
    const struct provider *provider = sandbox_provider(&operation->subject.sandbox);
    unsigned needed = kind->capabilities | (operation->asked.columns.given ? CAN_OPEN_TERMINAL : 0);
    return provider ? provider_check(provider, needed, operation->error)
                    : fail(operation->error, STATUS_WRONG_STATE, "the sandbox is gone");
}

static void start_object(struct buffer *object)
{
    object->size = 0;
    emit_open(object, NULL, '{');
}

bool operation_request(struct operation *operation, const char *action, int listener)
{
    emit_text(&operation->request, "do", action);
    emit_text(&operation->request, "user", operation->asked.user);
    emit_close(&operation->request, '}');
    conduit_fini(&operation->conduit);
    bool is_sent = sandbox_request(&operation->subject.sandbox, buffer_slice(&operation->request), listener,
                                   &operation->conduit, operation->error);
    start_object(&operation->request);
    return is_sent;
}

bool operation_ask(struct operation *operation, const char *action, int listener)
{
    if (operation_request(operation, action, listener) && conduit_receive(&operation->conduit, operation->error))
        return true;
    /* A supervisor drops its queue of requests when it ends. */
    return operation->error->status == STATUS_OUTCOME_UNKNOWN &&
           sandbox_await_end(&operation->subject.sandbox, ENDING_MS) &&
           fail(operation->error, STATUS_WRONG_STATE, "the sandbox has ended");
}

bool operation_note(struct operation *operation, const char *type)
{
    const struct subject *subject = &operation->subject;
    /* The operation has an outcome of its own, which a failure here must not replace. */
    struct error outcome = subject->job->error;
    emit_close(&operation->event, '}');
    bool is_noted = actor_note(subject->job, subject->session_id, subject->name, type, buffer_slice(&operation->event));
    if (outcome.status)
        subject->job->error = outcome;
    start_object(&operation->event);
    return is_noted;
}

static bool changes_shelves(const struct operation_kind *kind)
{
    return slice_lists(SLICE("sandbox.snapshot snapshot.delete volume.create volume.delete"), ' ',
                       slice_of(kind->method));
}

static bool perform(struct operation *operation, const struct operation_kind *kind)
{
    uint64_t started_ms = clock_steady_ms();
    start_object(&operation->event);
    start_object(&operation->request);
    bool succeeded = kind->run(operation);
    if (succeeded && changes_shelves(kind))
        describe_stock(operation->subject.job);
    if (!kind->event)
        return succeeded;
    emit_number(&operation->event, "durationMs", clock_steady_ms() - started_ms);
    if (!succeeded)
        emit_text(&operation->event, "error", operation->error->text);
    operation_note(operation, kind->event);
    return succeeded;
}

bool run_operation(struct actor_job *job)
{
    struct operation operation = { { job, STANDALONE_SESSION },
                                   .arena = &job->arena,
                                   .result = &job->result,
                                   .error = &job->error,
                                   .conduit.socket = -1 };
    const struct operation_kind *kind = kinds;
    while (kind < kinds + COUNT_OF(kinds) && !scan_string_is(scan_get(job->params, "method"), slice_of(kind->method)))
        kind++;
    if (kind == kinds + COUNT_OF(kinds))
        return fail(&job->error, STATUS_UNSUPPORTED, "the attached provider actor is too old for this method");
    bool succeeded = (!scan_get(job->params, "sandboxId").kind || subject_read(job, &operation.subject)) &&
                     read_asked(&operation, kind, scan_get(job->params, "request")) &&
                     check_capable(&operation, kind) && perform(&operation, kind);
    buffer_fini(&operation.event);
    buffer_fini(&operation.request);
    conduit_fini(&operation.conduit);
    return succeeded;
}
