/* Starting the bridge, and the files that go through it before a command runs and after it has ended. */
#include <fcntl.h>
#include <unistd.h>

#include "common/actor_state.h"
#include "common/driver_files.h"
#include "common/file.h"
#include "common/file_stream.h"
#include "common/outpost_files.h"
#include "providers/hosted/tenancy.h"

/* In an attempt's files, once the real supervisor has all that it needs from here. */
#define LAUNCHED_FILE "launched"

enum {
    /* A bridge that fails leaves its reason with the monitor. */
    ENDING_MS = 1000,
};

/* It has no use for the broker's own keys. */
static const char *const *choose_environment(struct arena *arena)
{
    struct words environment = { 0 };
    for (char **entry = environ; *entry; entry++)
        if (!slice_starts_with(slice_of(*entry), SLICE("SHOAL_API_KEY=")) &&
            !slice_starts_with(slice_of(*entry), SLICE("SHOAL_MASTER_KEY=")))
            words_add(&environment, *entry, arena);
    return environment.items;
}

/* It forks once it has its descriptors, and the first process then ends. */
static bool start_bridge(const struct sandbox *sandbox, const char *mode, struct error *error)
{
    DESCRIPTOR_AUTO int complaints = descriptor_holding(NO_SLICE);
    const char *const arguments[] = { "/proc/self/exe",
                                      "bridge",
                                      mode,
                                      sandbox->data_dir,
                                      sandbox->id,
                                      arena_format(sandbox->arena, "%u", sandbox->attempt),
                                      NULL };
    struct process_plan plan = { arguments, choose_environment(sandbox->arena), .descriptors = { -1, -1, complaints },
                                 .descriptor_count = 3, .new_session = true };
    pid_t child = process_start(&plan, error);
    int status = child > 0 ? process_wait(child) : 0;
    char text[sizeof error->text] = "";
    if (status && pread(complaints, text, sizeof text - 1, 0) >= 0)
        error_set(error, STATUS_FAILED, "the bridge %s: %s", process_describe_end(status, sandbox->arena), text);
    return child > 0 && !status;
}

struct errand {
    const char *action, *path;
    bool is_the_users; /* Otherwise it is done as root. */
    unsigned mode;
};

static bool request(const struct sandbox *sandbox, struct errand errand, struct conduit *conduit, struct error *error)
{
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    emit_text(&json, "do", errand.action);
    emit_text(&json, "path", errand.path);
    emit_boolean(&json, "asSupervisor", !errand.is_the_users);
    emit_number_if(&json, "mode", errand.mode);
    emit_close(&json, '}');
    return sandbox_request(sandbox, buffer_slice(&json), -1, conduit, error);
}

static bool send_file(const char *path, struct conduit *conduit, struct error *error)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    DESCRIPTOR_AUTO int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size;
    for (; (size = descriptor_read_some(file, &bytes)) > 0; bytes.size = 0)
        if (!conduit_send(conduit, CONDUIT_DATA, NO_SLICE, buffer_slice(&bytes), error))
            return false;
    return size == 0 ? conduit_send(conduit, CONDUIT_DONE, NO_SLICE, NO_SLICE, error)
                     : fail_file(error, "cannot read", path);
}

static bool copy_in(const struct sandbox *sandbox, const char *host, const char *guest, bool is_the_users,
                    struct error *error)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    struct stat status;
    if (stat(host, &status) < 0)
        return fail_file(error, "cannot copy", host);
    bool is_tree = S_ISDIR(status.st_mode);
    if (!is_tree && !S_ISREG(status.st_mode))
        return fail(error, STATUS_UNSUPPORTED, "cannot copy %s to another machine: it is no file or directory", host);
    struct errand errand = { is_tree ? "unpack" : "write", guest, is_the_users, status.st_mode & 0777 };
    return (request(sandbox, errand, &conduit, error) &&
            (is_tree ? stream_directory(host, sink_to_conduit(&conduit), error) : send_file(host, &conduit, error)) &&
            conduit_receive(&conduit, error)) ||
           fail_within(error, "cannot put %s into the sandbox", guest);
}

static void warn(const struct order *order, const char *text)
{
    BUFFER_AUTO struct buffer data = { 0 };
    emit_open(&data, NULL, '{');
    emit_text(&data, "text", text);
    emit_close(&data, '}');
    actor_note(order->job, order->session_id, order->name, "sandbox.warning", buffer_slice(&data));
}

static bool launch(const struct sandbox *sandbox, const struct order *order, bool tries_url, struct error *error)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    BUFFER_AUTO struct buffer json = { 0 };
    buffer_append_text(&json, "{\"do\":\"launch\"");
    emit_text(&json, "publicUrl", tries_url ? order->public_url : NULL);
    emit_close(&json, '}');
    if (!sandbox_request(sandbox, buffer_slice(&json), -1, &conduit, error) || !conduit_receive(&conduit, error))
        return false;
    if (conduit.piece.size)
        warn(order, arena_format(sandbox->arena, "its traffic goes over exec, as it cannot use %.400s",
                                 buffer_text(&conduit.piece)));
    return true;
}

/* With a workspace, it is that which lets the command start. */
static bool give_state(const struct sandbox *sandbox, const struct order *order, struct error *error)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    return (sandbox->attempt == 1 ||
            copy_in(sandbox, SANDBOX_PATH(sandbox, STATE_DIRECTORY), GUEST_STATE, true, error)) &&
           (order->plan.workspace.name ||
            (request(sandbox, (struct errand){ "go" }, &conduit, error) && conduit_receive(&conduit, error)));
}

static bool furnish(const struct sandbox *sandbox, const struct order *order, struct error *error)
{
    TENANCY_AUTO struct tenancy tenancy = { 0 };
    bool tries_url = false;
    if (!tenancy_open(&tenancy, sandbox, error))
        return false;
    SCAN_EACH (entry, tenancy.shipped) {
        const char *guest = scan_text(scan_get(entry.value, "guest"), sandbox->arena);
        tries_url |= strcmp(guest, OUTPOST_AUTHORITIES) == 0;
        if (!copy_in(sandbox, scan_text(scan_get(entry.value, "host"), sandbox->arena), guest, false, error))
            return false;
    }
    const char *warning = provider_warning(order->provider, &order->plan, sandbox->arena);
    if (warning)
        warn(order, warning);
    return launch(sandbox, order, tries_url, error) && (!order->plan.driven.kind || give_state(sandbox, order, error));
}

bool hosted_start(const struct sandbox *sandbox, const struct order *order, struct error *error)
{
    const char *launched = SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" LAUNCHED_FILE, sandbox->attempt);
    if (access(SANDBOX_PATH(sandbox, LINK_DIRECTORY "/" RENDEZVOUS_SOCKET), F_OK) == 0 &&
        !start_bridge(sandbox, "attend", error))
        return false;
    if (access(launched, F_OK) == 0)
        return true;
    if (!furnish(sandbox, order, error))
        return sandbox_await_end(sandbox, ENDING_MS);
    return file_write(launched, NO_SLICE) || fail_errno(error, "cannot write %s", launched);
}

enum sync_form hosted_sync_form(const struct launch *launch)
{
    return SYNC_ARCHIVES;
}

static bool copy_out(const struct sandbox *sandbox, const char *path, struct file_sink *sink, struct error *error)
{
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    return request(sandbox, (struct errand){ "pack", path }, &conduit, error) ? stream_conduit(&conduit, sink, error)
                                                                              : sink->finish(sink, false, error);
}

/*
 * The bridge or the outpost has gone, as after a restart of this machine, so both are started afresh. The program is
 * not installed again: a sandbox that has lost it has lost its files, which must not pass for an emptied workspace.
 */
bool hosted_read_workspace(const struct sandbox *sandbox, struct file_sink *sink, struct error *error)
{
    TENANCY_AUTO struct tenancy tenancy = { 0 };
    struct remote *remote = &tenancy.remote;
    struct words environment;
    bool is_reached = tenancy_open(&tenancy, sandbox, error) &&
                      (remote->id || fail(error, STATUS_NOT_FOUND, "the sandbox is gone")) &&
                      (!remote->vendor->resume || remote->vendor->resume(remote)) && install_is_intact(&tenancy) &&
                      install_outpost(&tenancy, &environment) && start_bridge(sandbox, "salvage", error);
    return is_reached ? copy_out(sandbox, GUEST_WORKSPACE, sink, error) : sink->finish(sink, false, error);
}

void fetch_state(const struct sandbox *sandbox)
{
    const char *state = SANDBOX_PATH(sandbox, STATE_DIRECTORY);
    struct json ending = sandbox_read_ending(sandbox);
    struct file_tally tally = { 0 };
    struct error ignored;
    if (access(state, F_OK) == 0 && ending.kind && !slice_is(scan_get(ending, "exitCode").text, "0"))
        copy_out(sandbox, GUEST_STATE, sink_to_directory(state, &tally), &ignored);
    buffer_fini(&tally.skipped);
}
