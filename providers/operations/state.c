/* What changes a sandbox as a whole: its ports, its sleep, its deadline and its snapshots. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/address.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "providers/operations/operation.h"
#include "providers/shelf.h"
#include "providers/site.h"

enum {
    RESTORE_LOOK_MS = 5,
};

static bool succeed(struct operation *operation)
{
    emit_boolean(operation->result, "ok", true);
    return true;
}

static bool publish(struct operation *operation)
{
    const struct sandbox *sandbox = &operation->subject.sandbox;
    const struct provider *provider = sandbox_provider(sandbox);
    const char *url;
    if (operation->asked.host_port.value)
        return fail(operation->error, STATUS_INVALID_PARAMS, "a public URL has no hostPort");
    if (!provider_check(provider, CAN_PUBLISH_PORTS, operation->error) ||
        !(url = provider->publish_port(sandbox, (unsigned)operation->asked.port.value, operation->error)))
        return false;
    emit_text(operation->result, "url", url);
    emit_boolean(&operation->event, "public", true);
    return true;
}

bool operate_expose(struct operation *operation)
{
    const struct asked *asked = &operation->asked;
    const struct sandbox *sandbox = &operation->subject.sandbox;
    if (!asked->port.value || asked->port.value > UINT16_MAX || asked->host_port.value > UINT16_MAX)
        return fail(operation->error, STATUS_INVALID_PARAMS, "a port is a number from 1 to 65535");
    struct port port = { sandbox_exposed_port(sandbox, (unsigned)asked->port.value), (unsigned)asked->port.value };
    emit_number(&operation->event, "port", port.guest);
    if (asked->is_public.value)
        return publish(operation);
    struct site site = site_read(sandbox->data_dir, operation->arena);
    if (!port.host || (asked->host_port.value && asked->host_port.value != port.host)) {
        port.host = (unsigned)asked->host_port.value;
        DESCRIPTOR_AUTO int listener = site_expose(&site, &port.host, operation->error);
        emit_number(&operation->request, "port", port.guest);
        if (listener < 0 || !operation_ask(operation, "expose", listener) ||
            !sandbox_record_port(sandbox, port, operation->error))
            return false;
    }
    emit_text(operation->result, "url", site_port_url(&site, port.host, operation->arena));
    emit_number(operation->result, "hostPort", port.host);
    emit_number(&operation->event, "hostPort", port.host);
    return true;
}

bool operate_sleep(struct operation *operation)
{
    return operation_ask(operation, "sleep", -1) &&
           report(&operation->subject, "actor.sandboxChanged", SLICE(",\"asleep\":true")) && succeed(operation);
}

bool operate_wake(struct operation *operation)
{
    return operation_ask(operation, "wake", -1) &&
           report(&operation->subject, "actor.sandboxChanged", SLICE(",\"asleep\":false")) && succeed(operation);
}

static bool replace_file(struct operation *operation, const char *name, const char *content)
{
    DESCRIPTOR_AUTO int directory = open(operation->subject.sandbox.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_replace(directory, name, slice_of(content), operation->error);
}

/* The supervisor decides: it either has begun to end the sandbox and refuses, or takes the new deadline. */
bool operate_renew(struct operation *operation)
{
    if (!operation->asked.timeout.value)
        return fail(operation->error, STATUS_INVALID_PARAMS, "timeoutMs must be more than 0");
    uint64_t deadline_ms = clock_wall_ms() + lesser(operation->asked.timeout.value, 1ull << 46);
    const char *digits = arena_format(operation->arena, "%" PRIu64, deadline_ms);
    emit_number(&operation->request, "deadline", deadline_ms);
    emit_time(&operation->event, "expiresAt", deadline_ms);
    emit_time(operation->result, "expiresAt", deadline_ms);
    return replace_file(operation, DEADLINE_FILE, digits) && operation_ask(operation, "renew", -1) &&
           report(&operation->subject, "actor.sandboxChanged",
                  slice_of(arena_format(operation->arena, ",\"deadline\":%s", digits)));
}

static bool locate_snapshot(struct operation *operation, struct shelved *snapshot, const char *name)
{
    emit_text(&operation->event, "snapshotId", name);
    emit_text(operation->result, "snapshotId", name);
    return shelf_locate(snapshot, operation->subject.job, SHELF_SNAPSHOTS, name, operation->arena, operation->error);
}

bool operate_snapshot(struct operation *operation)
{
    const struct sandbox *sandbox = &operation->subject.sandbox;
    const struct provider *provider = sandbox_provider(sandbox);
    struct shelved snapshot;
    char made_up[] = "snap-0123456789";
    random_hex(made_up + strlen("snap-"), 10);
    if (!locate_snapshot(operation, &snapshot,
                         operation->asked.snapshot_id ?: arena_text(operation->arena, slice_of(made_up))) ||
        !shelf_claim(&snapshot, provider, operation->error))
        return false;
    /* The sandbox runs again when this connection closes, even if that is because the actor died. */
    bool is_made =
        operation_ask(operation, "hold", -1) && provider->make_snapshot(sandbox, &snapshot, operation->error);
    shutdown(operation->conduit.socket, SHUT_WR);
    struct error ignored;
    conduit_receive(&operation->conduit, &ignored);
    BUFFER_AUTO struct buffer more = { 0 };
    buffer_append_text(&more, ",\"image\":");
    buffer_append(&more, scan_get(sandbox_read_owner(sandbox), "image").text);
    emit_text(&more, "sandbox", operation->subject.name);
    return shelf_publish(&snapshot, provider, is_made, buffer_slice(&more), operation->error);
}

static bool await_next_attempt(struct operation *operation)
{
    const struct subject *subject = &operation->subject;
    for (uint64_t pause_ms = RESTORE_LOOK_MS; actor_sleep(subject->job, pause_ms);
         pause_ms = lesser(2 * pause_ms, 200)) {
        struct json known;
        if (!report_ask(subject, "actor.sandboxKnown", NO_SLICE, &known))
            return false;
        bool is_next = scan_number(scan_get(known, "attempt")) > subject->sandbox.attempt;
        const char *failure = scan_text(scan_get(known, "startFailure"), operation->arena);
        if (*failure || (!is_next && scan_is_true(scan_get(known, "hasEnded"))))
            return fail(operation->error, STATUS_SPAWN_FAILED, "the sandbox ended instead: %s",
                        *failure ? failure : "it was stopped meanwhile");
        if (is_next && !scan_is_true(scan_get(known, "isStarting")))
            return true;
    }
    return false;
}

/* The old files go as soon as this attempt ends, so what could keep the next from starting is looked for first. */
static bool check_mounts(struct operation *operation)
{
    SCAN_EACH (entry, scan_get(sandbox_read_owner(&operation->subject.sandbox), "mounts")) {
        const char *path = scan_text(entry.value, operation->arena);
        if (access(path, F_OK) != 0)
            return fail_file(operation->error, "the sandbox could not start again without", path);
    }
    return true;
}

/* This attempt ends as "restored", for which the broker starts another, and that one finds the file. */
bool operate_restore(struct operation *operation)
{
    const struct sandbox *sandbox = &operation->subject.sandbox;
    struct shelved snapshot;
    if (!locate_snapshot(operation, &snapshot, operation->asked.snapshot_id) ||
        !shelf_find(&snapshot, sandbox_provider(sandbox), operation->error) || !check_mounts(operation) ||
        !replace_file(operation, RESTORE_FILE, arena_format(operation->arena, "\"%s\"", snapshot.name)))
        return false;
    sandbox_control(sandbox, CONTROL_RESTORE);
    return await_next_attempt(operation);
}
