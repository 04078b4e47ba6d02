#include "providers/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/tree.h"

enum {
    REMOVAL_PATIENCE_MS = 10000,
    REQUEST_PATIENCE_MS = 60000,
};

const char *sandboxes_directory(const char *data_dir, struct arena *arena)
{
    return arena_format(arena, "%s/sandboxes", data_dir);
}

bool sandbox_locate(struct sandbox *sandbox, const char *data_dir, const char *id, unsigned attempt,
                    struct arena *arena, struct error *error)
{
    if (!is_hex(id, SANDBOX_ID_SIZE))
        return fail(error, STATUS_INVALID_PARAMS, "that is not a sandbox's id");
    *sandbox =
        (struct sandbox){ arena,   data_dir, id, arena_format(arena, "%s/%s", sandboxes_directory(data_dir, arena), id),
                          attempt, -1 };
    return true;
}

bool sandbox_was_started(const struct sandbox *sandbox)
{
    return access(SANDBOX_PATH(sandbox, CONTROL_FILE, sandbox->attempt), F_OK) == 0;
}

struct sandbox sandbox_latest(struct sandbox sandbox)
{
    for (sandbox.attempt = 2; sandbox_was_started(&sandbox);)
        sandbox.attempt++;
    sandbox.attempt--;
    return sandbox;
}

int sandbox_open_control(const struct sandbox *sandbox)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = arena_format(&arena, "%s/" CONTROL_FILE, sandbox->directory, sandbox->attempt);
    /* Only "no reader" and "no such file" mean gone. Calling a live sandbox lost would be worse than waiting. */
    for (;; clock_sleep_ms(100)) {
        int control = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        if (control >= 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM))
            return control;
    }
}

bool sandbox_await_end(const struct sandbox *sandbox, int timeout_ms)
{
    DESCRIPTOR_AUTO int control = sandbox_open_control(sandbox);
    struct pollfd watched[] = { { control, 0, 0 }, { sandbox->cancelled, POLLIN, 0 } };
    while (control >= 0 && poll(watched, COUNT_OF(watched), timeout_ms) < 0)
        continue;
    return control < 0 || watched[0].revents;
}

void sandbox_control(const struct sandbox *sandbox, enum control control)
{
    DESCRIPTOR_AUTO int descriptor = sandbox_open_control(sandbox);
    if (descriptor >= 0)
        descriptor_write_all(descriptor, (struct slice){ &(char){ (char)control }, 1 });
}

bool sandbox_kill(const struct sandbox *sandbox, struct error *error)
{
    sandbox_control(sandbox, CONTROL_KILL);
    return sandbox_await_end(sandbox, REMOVAL_PATIENCE_MS) ||
           fail(error, STATUS_TIMED_OUT, "sandbox %s does not end", sandbox->id);
}

bool sandbox_request(const struct sandbox *sandbox, struct slice request, int listener, struct conduit *conduit,
                     struct error *error)
{
    *conduit = conduit_on(-1, sandbox->cancelled, REQUEST_PATIENCE_MS);
    DESCRIPTOR_AUTO int file = descriptor_holding(request);
    if (!conduit_connect(conduit, SANDBOX_PATH(sandbox, SERVICE_FILE, sandbox->attempt), error))
        return error->status == STATUS_NOT_FOUND && fail(error, STATUS_WRONG_STATE, "the sandbox has ended");
    return descriptors_send(conduit->socket, (int[]){ file, listener }, listener < 0 ? 1 : 2) ||
           (errno == EPIPE || errno == ECONNRESET ? fail(error, STATUS_WRONG_STATE, "the sandbox has ended")
                                                  : fail_errno(error, "cannot reach the sandbox"));
}

bool sandbox_is_alive(const struct sandbox *sandbox)
{
    struct sandbox latest = sandbox_latest(*sandbox);
    unsigned unstarted = latest.attempt + sandbox_was_started(&latest);
    return !sandbox_await_end(&latest, 0) || access(SANDBOX_PATH(sandbox, FILES_DIRECTORY, unstarted), F_OK) == 0;
}

bool sandbox_record_port(const struct sandbox *sandbox, struct port port, struct error *error)
{
    return file_write(SANDBOX_PATH(sandbox, PORT_FILE, sandbox->attempt, port.guest),
                      slice_of(arena_format(sandbox->arena, "%u", port.host))) ||
           fail_errno(error, "cannot record the port");
}

unsigned sandbox_exposed_port(const struct sandbox *sandbox, unsigned guest_port)
{
    return (unsigned)scan_number(
        file_read_json(SANDBOX_PATH(sandbox, PORT_FILE, sandbox->attempt, guest_port), sandbox->arena));
}

struct json sandbox_read_ending(const struct sandbox *sandbox)
{
    return file_read_json(SANDBOX_PATH(sandbox, ENDING_FILE, sandbox->attempt), sandbox->arena);
}

struct json sandbox_read_owner(const struct sandbox *sandbox)
{
    return file_read_json(SANDBOX_PATH(sandbox, OWNER_FILE), sandbox->arena);
}

const struct provider *sandbox_provider(const struct sandbox *sandbox)
{
    return provider_find(scan_text(scan_get(sandbox_read_owner(sandbox), "provider"), sandbox->arena));
}

bool sandbox_release(const struct sandbox *sandbox, struct error *error)
{
    const struct provider *provider = sandbox_provider(sandbox);
    return !provider || !provider->release || provider->release(sandbox, error);
}

bool sandbox_clear(const struct sandbox *sandbox, struct error *error)
{
    const char *files = SANDBOX_PATH(sandbox, FILES_DIRECTORY, sandbox->attempt);
    /* The files go last, so that they show whether anything may be left. */
    return access(files, F_OK) != 0 || (sandbox_release(sandbox, error) && tree_remove(files, error));
}

bool sandbox_remove(const struct sandbox *sandbox, struct error *error)
{
    struct sandbox attempt = sandbox_latest(*sandbox);
    /* One more may have been prepared, and never started. */
    for (attempt.attempt++; attempt.attempt; attempt.attempt--) {
        if (!sandbox_kill(&attempt, error) || !sandbox_clear(&attempt, error))
            return false;
    }
    return tree_remove(sandbox->directory, error);
}
