#include "providers/launch.h"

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
#include "providers/sync/sync.h"

enum {
    TRIAL_PATIENCE_MS = 10000,
    TRIAL_LOG_BYTES = 64 * 1024,
    METER_MAX_MS = 1000,
};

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

int launch_pass(struct launch *launch, int descriptor)
{
    launch->descriptors[launch->descriptor_count] = descriptor;
    return launch->descriptor_count++;
}

/* Later entries win, so the plan's own variables may replace the ordinary ones, but not the sandbox's identity. */
static struct words environment_of(const struct launch *launch)
{
    struct arena *arena = launch->arena;
    struct words environment = { 0 };
    words_add(&environment, "LANG=C.UTF-8", arena);
    words_add_all(&environment, launch->environment.items, arena);
    words_add(&environment, arena_format(arena, "PATH=%s", launch->path), arena);
    words_add_all(&environment, launch->plan->environment.items, arena);
    words_add_all(&environment, launch->identity.items, arena);
    words_add(&environment, arena_format(arena, "SHOAL_ATTEMPT=%u", launch->sandbox->attempt), arena);
    return environment;
}

/* This goes by descriptor, so no token or secret is in an argument list or a file, or reaches a wrapper or an engine.
 */
static int describe_launch(const struct launch *launch, struct words skills)
{
    const struct order *order = launch->order;
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    words_emit(order->plan.command, "command", &json);
    words_emit(environment_of(launch), "env", &json);
    emit_open(&json, "secrets", '[');
    /* A bound one does not go in, even to be redacted: what a redactor holds back would give it away byte by byte. */
    for (const struct secret *secret = order->plan.secrets; secret < order->plan.secrets + order->plan.secret_count;
         secret++)
        if (!secret->upstream)
            emit_text(&json, NULL, secret->value);
    emit_close(&json, ']');
    words_emit(skills, "skills", &json);
    words_emit(launch->owned, "owned", &json);
    words_emit(launch->oom_counters, "oomCounters", &json);
    emit_text(&json, "cwd", order->plan.directory ?: launch->working_directory);
    emit_text(&json, "workspace", launch->working_directory);
    emit_boolean(&json, "awaitsFiles", launch->awaits_files);
    emit_text(&json, "user", launch->user);
    emit_boolean(&json, "hasUsers", order->provider->capabilities & CAN_SWITCH_USERS);
    emit_number(&json, "deadline", order->deadline_ms);
    emit_number(&json, "meterMs", lesser(order->idle_ms / 4, METER_MAX_MS));
    emit_open(&json, "forwards", '[');
    buffer_append(&json, buffer_slice(&launch->forwards));
    buffer_append_text(&json, "]}");
    return descriptor_holding(buffer_slice(&json));
}

static struct words monitor_command(const struct launch *launch)
{
    struct arena *arena = launch->arena;
    struct words command = { 0 };
    WORDS_ADD(&command, arena, launch->agent_program, "monitor",
              arena_format(arena, "--attempt=%u", launch->sandbox->attempt),
              arena_format(arena, "--log-bytes=%" PRIu64, launch->order->log_bytes),
              arena_format(arena, "--deadline=%" PRIu64, launch->order->deadline_ms),
              arena_format(arena, "--descriptors=%d", launch->descriptor_count - DESCRIPTOR_FIRST_EXTRA));
    words_add_all(&command, launch->monitor_options.items, arena);
    if (!launch->wrapper.count)
        return command;
    words_add(&command, "--", arena);
    words_add_all(&command, launch->wrapper.items, arena);
    words_add(&command, "supervise", arena);
    return command;
}

static bool open_descriptors(struct launch *launch, struct words skills, int *started, struct error *error)
{
    const struct sandbox *sandbox = launch->sandbox;
    const char *service = SANDBOX_PATH(sandbox, SERVICE_FILE, sandbox->attempt);
    int *descriptors = launch->descriptors, ends[2];
    unlink(service);
    if ((descriptors[DESCRIPTOR_SERVICE] = listen_at_path(service, error)) < 0)
        return false;
    if ((descriptors[DESCRIPTOR_LAUNCH] = describe_launch(launch, skills)) < 0 ||
        (descriptors[DESCRIPTOR_ACTIVITY] =
             open(SANDBOX_PATH(sandbox, ACTIVITY_FILE), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot prepare the sandbox");
    *started = ends[0];
    descriptors[DESCRIPTOR_STARTED] = ends[1];
    return true;
}

/* The monitor detaches at once. */
static bool run_monitor(const struct launch *launch, struct error *error)
{
    struct process_plan plan = { monitor_command(launch).items, (const char *[]){ NULL }, launch->sandbox->directory,
                                 .descriptor_count = launch->descriptor_count, .new_session = true };
    memcpy(plan.descriptors, launch->descriptors, sizeof plan.descriptors);
    plan.descriptors[STDERR_FILENO] = plan.descriptors[DESCRIPTOR_STARTED];
    pid_t monitor = process_start(&plan, error);
    if (monitor > 0)
        process_wait(monitor);
    return monitor > 0;
}

/* The monitor says something only if it cannot even keep an ending. */
static bool await_start(const struct sandbox *sandbox, int started, struct error *error)
{
    BUFFER_AUTO struct buffer complaint = { 0 };
    struct pollfd watched[] = { { started, POLLIN, 0 }, { sandbox->cancelled, POLLIN, 0 } };
    do
        poll(watched, COUNT_OF(watched), -1);
    while (!watched[1].revents && (!watched[0].revents || descriptor_read_some(started, &complaint) > 0));
    if (watched[1].revents)
        return fail(error, STATUS_UNAVAILABLE, "the job was cancelled");
    return !complaint.size || fail(error, STATUS_FAILED, "%s", buffer_text(&complaint));
}

static bool find_snapshot(struct launch *launch, struct error *error)
{
    const char *name =
        scan_text(file_read_json(SANDBOX_PATH(launch->sandbox, RESTORE_FILE), launch->arena), launch->arena);
    name = *name ? name : launch->plan->snapshot;
    launch->image = launch->plan->image;
    if (!name)
        return true;
    if (!shelf_locate(&launch->snapshot, launch->order->job, SHELF_SNAPSHOTS, name, launch->arena, error) ||
        !shelf_find(&launch->snapshot, launch->order->provider, error))
        return false;
    struct json image = scan_get(launch->snapshot.about, "image");
    launch->image = image.kind == KIND_STRING ? scan_text(image, launch->arena) : NULL;
    return true;
}

/* First, so that whatever comes after can be traced to it. Not synced: a sweep leaves alone what has no owner. */
static bool write_owner(const struct launch *launch, struct error *error)
{
    const struct order *order = launch->order;
    const char *path = SANDBOX_PATH(launch->sandbox, OWNER_FILE),
               *draft = SANDBOX_PATH(launch->sandbox, OWNER_FILE ".new");
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    emit_string_if(&json, "tenant", order->job ? slice_of(order->job->tenant.name) : NO_SLICE);
    emit_text(&json, "sessionId", order->session_id);
    emit_text(&json, "name", order->name);
    emit_text(&json, "provider", order->provider->name);
    emit_text(&json, "image", launch->image);
    emit_text(&json, "snapshot", launch->snapshot.name);
    emit_open(&json, "mounts", '[');
    for (size_t index = 0; index < order->plan.mount_count; index++)
        emit_text(&json, NULL, order->plan.mounts[index].host);
    emit_close(&json, ']');
    emit_open(&json, "volumes", '[');
    for (size_t index = 0; index < order->plan.volume_count; index++)
        emit_text(&json, NULL, order->plan.volumes[index].host);
    buffer_append_text(&json, "]}");
    return (file_write(draft, buffer_slice(&json)) && rename(draft, path) == 0) ||
           fail_errno(error, "cannot write %s", path);
}

static bool prepare(struct launch *launch, int *started, struct error *error)
{
    const struct sandbox *sandbox = launch->sandbox;
    const struct provider *provider = launch->order->provider;
    struct words skills = { 0 };
    launch->is_repeated = access(launch->files, F_OK) == 0;
    return launch->agent_program && directory_make(sandbox->directory, error) && sandbox_clear(sandbox, error) &&
           find_snapshot(launch, error) && write_owner(launch, error) && directory_make(launch->files, error) &&
           (!provider->start || directory_make(SANDBOX_PATH(sandbox, LINK_DIRECTORY), error)) &&
           launch_open_network(launch, error) && launch_gather_files(launch, &skills, error) &&
           launch_provide_agent(launch, error) && sync_prepare(launch, skills, error) &&
           provider->prepare(launch, error) && open_descriptors(launch, skills, started, error);
}

bool sandbox_start(const struct sandbox *sandbox, const struct order *order, struct error *error)
{
    const struct provider *provider = order->provider;
    if (sandbox_was_started(sandbox))
        return !provider->start || sandbox_await_end(sandbox, 0) ||
               (provider->start(sandbox, order, error) && sync_fill(sandbox, order, error));
    struct launch launch = { sandbox->arena,
                             sandbox,
                             order,
                             &order->plan,
                             sandbox_find_agent_program(sandbox->arena, error),
                             SANDBOX_PATH(sandbox, FILES_DIRECTORY, sandbox->attempt),
                             .path = GUEST_BIN ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                             .working_directory = GUEST_WORKSPACE,
                             .descriptor_count = DESCRIPTOR_FIRST_EXTRA };
    memset(launch.descriptors, -1, sizeof launch.descriptors);
    DESCRIPTOR_AUTO int started = -1;
    bool is_watched = prepare(&launch, &started, error) && run_monitor(&launch, error);
    for (int index = 0; index < launch.descriptor_count; index++)
        descriptor_close(&launch.descriptors[index]);
    buffer_fini(&launch.shown);
    buffer_fini(&launch.forwards);
    return is_watched &&
           (!provider->start || (provider->start(sandbox, order, error) && sync_fill(sandbox, order, error))) &&
           await_start(sandbox, started, error);
}

bool sandbox_check_started(const struct sandbox *sandbox, const struct provider *provider, struct error *error)
{
    struct json ending = sandbox_read_ending(sandbox);
    if (!scan_string_is(scan_get(ending, "reason"), SLICE("spawn_failed")))
        return true;
    const char *complaint = scan_text(scan_get(ending, "detail"), sandbox->arena);
    const char *advice = provider->advise ? provider->advise(complaint) : NULL;
    return advice ? fail(error, STATUS_SPAWN_FAILED, "%.160s. %s", complaint, advice)
                  : fail(error, STATUS_SPAWN_FAILED, "%s", complaint);
}

static bool run_trial(const struct sandbox *sandbox, const struct provider *provider, struct resources resources,
                      struct error *error)
{
    struct order order = { "trial", "trial", "", "", provider, { .resources = resources }, TRIAL_LOG_BYTES };
    words_add(&order.plan.command, "true", sandbox->arena);
    if (!sandbox_start(sandbox, &order, error))
        return false;
    if (!sandbox_await_end(sandbox, TRIAL_PATIENCE_MS))
        return fail(error, STATUS_TIMED_OUT, "a sandbox that runs `true` does not end");
    if (!sandbox_check_started(sandbox, provider, error))
        return false;
    struct json ending = sandbox_read_ending(sandbox);
    return slice_is(scan_get(ending, "exitCode").text, "0") ||
           fail(error, STATUS_FAILED, "`true` fails in a sandbox: %.*s", SLICE_ARGS(ending.text));
}

bool provider_try(const struct provider *provider, struct resources resources, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    char *scratch = arena_format(&arena, "%s/shoal-XXXXXX", variable("TMPDIR") ?: "/tmp"), id[SANDBOX_ID_SIZE + 1];
    struct sandbox sandbox;
    random_hex(id, SANDBOX_ID_SIZE);
    if (!mkdtemp(scratch))
        return fail_errno(error, "cannot make %s", scratch);
    if (!sandbox_locate(&sandbox, scratch, id, 1, &arena, error))
        return false;
    bool works = run_trial(&sandbox, provider, resources, error);
    struct error ignored;
    sandbox_remove(&sandbox, &ignored);
    tree_remove(scratch, &ignored);
    return works;
}
