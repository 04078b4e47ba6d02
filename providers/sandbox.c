#include "providers/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/tree.h"

#define OWNER_FILE "owner"

enum {
    SMALL_FILE_MAX = 64 * 1024,
    REMOVAL_PATIENCE_MS = 10000,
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
    *sandbox = (struct sandbox){ arena, data_dir, id,
                                 arena_format(arena, "%s/%s", sandboxes_directory(data_dir, arena), id), attempt };
    return true;
}

const char *sandbox_find_agent_program(struct arena *arena, struct error *error)
{
    const char *own = process_own_path(arena), *slash = strrchr(own, '/');
    const char *beside = arena_format(arena, "%.*s/shoal-agent", slash ? (int)(slash - own) : 0, own);
    const char *program = variable("SHOAL_AGENT_PROGRAM")
                              ?: access(beside, X_OK) == 0 ? beside
                                                           : process_find("shoal-agent", arena);
    char real[PATH_MAX];
    if (program && realpath(program, real))
        return arena_text(arena, slice_of(real));
    error_set(error, STATUS_NOT_FOUND, "shoal-agent is neither beside shoal nor on the PATH: run `make install`");
    return NULL;
}

static const char *control_path(const struct sandbox *sandbox)
{
    return arena_format(sandbox->arena, "%s/" CONTROL_FILE, sandbox->directory, sandbox->attempt);
}

bool sandbox_was_started(const struct sandbox *sandbox)
{
    return access(control_path(sandbox), F_OK) == 0;
}

/* Later entries win, so the agent's own variables may replace the ordinary ones, but not its identity. */
static struct words environment_of(const struct sandbox_start *start, const struct launch *launch)
{
    struct arena *arena = launch->arena;
    const char *const ordinary[][2] = { { "PATH", launch->path }, { "HOME", launch->home }, { "LANG", "C.UTF-8" } };
    const char *const identity[][2] = {
        { "SHOAL_URL", launch->url },
        { "SHOAL_SOCKET", launch->socket },
        { "SHOAL_SESSION", start->session_id },
        { "SHOAL_AGENT", start->name },
        { "SHOAL_TOKEN", start->token },
        { "SANDBANK_RELAY_URL", launch->url },
        { "SANDBANK_WS_URL", arena_format(arena, "ws%s", launch->url + strlen("http")) },
        { "SANDBANK_SESSION_ID", start->session_id },
        { "SANDBANK_SANDBOX_NAME", start->name },
        { "SANDBANK_AUTH_TOKEN", start->token },
    };
    struct words environment = { 0 };
    for (size_t index = 0; index < COUNT_OF(ordinary); index++)
        words_add(&environment, arena_format(arena, "%s=%s", ordinary[index][0], ordinary[index][1]), arena);
    words_add_all(&environment, start->plan.environment.items, arena);
    for (size_t index = 0; index < COUNT_OF(identity); index++)
        words_add(&environment, arena_format(arena, "%s=%s", identity[index][0], identity[index][1]), arena);
    return environment;
}

/* This goes by descriptor, so the token is in no argument list or file, and the agent's variables never reach bwrap. */
static int describe_launch(const struct sandbox *sandbox, const struct sandbox_start *start,
                           const struct launch *launch)
{
    BUFFER_AUTO struct buffer json = { 0 };
    struct words environment = environment_of(start, launch);
    words_add(&environment, arena_format(launch->arena, "SHOAL_ATTEMPT=%u", sandbox->attempt), launch->arena);
    emit_open(&json, NULL, '{');
    words_emit(start->plan.command, "command", &json);
    words_emit(environment, "env", &json);
    emit_text(&json, "cwd", start->plan.directory ?: launch->working_directory);
    emit_number(&json, "deadline", start->deadline_ms);
    emit_number(&json, "forwardPort", launch->forward_port);
    emit_close(&json, '}');
    return descriptor_holding(buffer_slice(&json));
}

static struct words monitor_command(const struct sandbox *sandbox, const struct sandbox_start *start,
                                    const struct launch *launch)
{
    struct arena *arena = sandbox->arena;
    struct words command = { 0 };
    WORDS_ADD(&command, arena, launch->agent_program, "monitor", arena_format(arena, "--attempt=%u", sandbox->attempt),
              arena_format(arena, "--log-bytes=%" PRIu64, start->log_bytes),
              arena_format(arena, "--deadline=%" PRIu64, start->deadline_ms),
              arena_format(arena, "--descriptors=%d", launch->descriptor_count));
    words_add_all(&command, launch->monitor_options.items, arena);
    words_add(&command, "--", arena);
    words_add_all(&command, launch->wrapper.items, arena);
    words_add(&command, "supervise", arena);
    return command;
}

static bool run_monitor(const struct sandbox *sandbox, const struct sandbox_start *start, const struct launch *launch,
                        struct error *error)
{
    int started[2];
    DESCRIPTOR_AUTO int description = describe_launch(sandbox, start, launch);
    if (description < 0 || pipe2(started, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot prepare the sandbox");
    struct process_plan plan = { .arguments = monitor_command(sandbox, start, launch).items,
                                 .environment = (const char *[]){ NULL },
                                 .directory = sandbox->directory,
                                 .descriptors = { -1, -1, started[1], started[1], description },
                                 .descriptor_count = DESCRIPTOR_FIRST_EXTRA + launch->descriptor_count,
                                 .new_session = true };
    memcpy(plan.descriptors + DESCRIPTOR_FIRST_EXTRA, launch->descriptors,
           (size_t)launch->descriptor_count * sizeof(int));
    pid_t monitor = process_start(&plan, error);
    close(started[1]);
    BUFFER_AUTO struct buffer complaint = { 0 };
    /* The monitor detaches at once, and says something only if it cannot even keep an ending. */
    if (monitor > 0) {
        process_wait(monitor);
        descriptor_read_all(started[0], SMALL_FILE_MAX, &complaint, error);
    }
    close(started[0]);
    return monitor > 0 && (!complaint.size || fail(error, STATUS_FAILED, "%s", buffer_text(&complaint)));
}

static bool write_owner(const struct sandbox *sandbox, const struct sandbox_start *start, struct error *error)
{
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    emit_text(&json, "sessionId", start->session_id);
    emit_text(&json, "name", start->name);
    emit_close(&json, '}');
    const char *path = arena_format(sandbox->arena, "%s/" OWNER_FILE, sandbox->directory);
    /* Not synced: a sweep leaves alone a directory whose owner it cannot read. */
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return (file >= 0 && descriptor_write_all(file, buffer_slice(&json))) || fail_errno(error, "cannot write %s", path);
}

bool sandbox_start(const struct sandbox *sandbox, const struct sandbox_start *start, struct error *error)
{
    struct launch launch = { .arena = sandbox->arena,
                             .plan = &start->plan,
                             .data_dir = sandbox->data_dir,
                             .directory = sandbox->directory,
                             .agent_program = sandbox_find_agent_program(sandbox->arena, error),
                             .refuses_links = start->refuses_links,
                             .url = start->url,
                             .socket = arena_format(sandbox->arena, "%s/" BROKER_SOCKET, sandbox->data_dir) };
    bool started = launch.agent_program && directory_make(sandbox->directory, error) &&
                   write_owner(sandbox, start, error) && start->provider->prepare(&launch, error) &&
                   run_monitor(sandbox, start, &launch, error);
    for (int index = 0; index < launch.descriptor_count; index++)
        close(launch.descriptors[index]);
    return started;
}

int sandbox_open_control(const struct sandbox *sandbox)
{
    /* Only "no reader" and "no such file" mean gone. Calling a live sandbox lost would be worse than waiting. */
    for (;; clock_sleep_ms(100)) {
        int control = open(control_path(sandbox), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        if (control >= 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM))
            return control;
    }
}

bool sandbox_await_end(const struct sandbox *sandbox, int cancelled, int timeout_ms)
{
    DESCRIPTOR_AUTO int control = sandbox_open_control(sandbox);
    struct pollfd watched[] = { { control, 0, 0 }, { cancelled, POLLIN, 0 } };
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

static struct json read_json(const struct sandbox *sandbox, const char *name)
{
    BUFFER_AUTO struct buffer content = { 0 };
    struct error error;
    struct json json;
    file_read(AT_FDCWD, arena_format(sandbox->arena, "%s/%s", sandbox->directory, name), SMALL_FILE_MAX, &content,
              &error);
    scan_document(slice_of(arena_text(sandbox->arena, buffer_slice(&content))), &json);
    return json;
}

struct json sandbox_read_ending(const struct sandbox *sandbox)
{
    return read_json(sandbox, arena_format(sandbox->arena, ENDING_FILE, sandbox->attempt));
}

struct json sandbox_read_owner(const struct sandbox *sandbox)
{
    return read_json(sandbox, OWNER_FILE);
}

const char *sandbox_start_failure(const struct sandbox *sandbox, const struct provider *provider)
{
    struct json ending = sandbox_read_ending(sandbox);
    if (!scan_string_is(scan_get(ending, "reason"), SLICE("spawn_failed")))
        return NULL;
    const char *complaint = scan_text(scan_get(ending, "detail"), sandbox->arena);
    const char *advice = provider->advise ? provider->advise(complaint) : NULL;
    return advice ? arena_format(sandbox->arena, "%.160s. %s", complaint, advice) : complaint;
}

bool sandbox_remove(const struct sandbox *sandbox, struct error *error)
{
    struct sandbox attempt = *sandbox;
    for (attempt.attempt = 1; sandbox_was_started(&attempt); attempt.attempt++) {
        sandbox_control(&attempt, CONTROL_KILL);
        if (!sandbox_await_end(&attempt, -1, REMOVAL_PATIENCE_MS))
            return fail(error, STATUS_TIMED_OUT, "sandbox %s does not end", sandbox->id);
    }
    return tree_remove(sandbox->directory, error);
}

static bool run_trial(const struct sandbox *sandbox, const struct provider *provider, struct error *error)
{
    struct sandbox_start start = {
        "trial", "trial", "none", "http://127.0.0.1", provider, .log_bytes = SMALL_FILE_MAX
    };
    words_add(&start.plan.command, "true", sandbox->arena);
    if (!directory_make(arena_format(sandbox->arena, "%s/" BROKER_SOCKET_DIRECTORY, sandbox->data_dir), error) ||
        !sandbox_start(sandbox, &start, error))
        return false;
    if (!sandbox_await_end(sandbox, -1, REMOVAL_PATIENCE_MS))
        return fail(error, STATUS_TIMED_OUT, "a sandbox that runs `true` does not end");
    const char *failure = sandbox_start_failure(sandbox, provider);
    if (failure)
        return fail(error, STATUS_SPAWN_FAILED, "%s", failure);
    struct json ending = sandbox_read_ending(sandbox);
    return slice_is(scan_get(ending, "exitCode").text, "0") ||
           fail(error, STATUS_FAILED, "`true` fails in a sandbox: %.*s", SLICE_ARGS(ending.text));
}

bool provider_try(const struct provider *provider, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    char *scratch = arena_format(&arena, "%s/shoal-XXXXXX", variable("TMPDIR") ?: "/tmp");
    struct sandbox sandbox;
    if (!mkdtemp(scratch))
        return fail_errno(error, "cannot make %s", scratch);
    if (!sandbox_locate(&sandbox, scratch, "0000000000000000", 1, &arena, error))
        return false;
    bool works = run_trial(&sandbox, provider, error);
    struct error ignored;
    sandbox_remove(&sandbox, &ignored);
    tree_remove(scratch, &ignored);
    return works;
}
