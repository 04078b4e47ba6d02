#include "providers/docker_sbx/docker_sbx.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "providers/hosted/hosted.h"

#define PROGRAM "sbx"
/* What it needs to find its daemon and its login. It would hand a model's key among the rest on to a sandbox. */
#define PASSED_VARIABLES                                                                                               \
    "PATH HOME USER LOGNAME TMPDIR LANG DBUS_SESSION_BUS_ADDRESS SSL_CERT_FILE HTTP_PROXY HTTPS_PROXY NO_PROXY "       \
    "http_proxy https_proxy no_proxy"
/* Its own failures and a command's have the same exit codes, so the command's is printed. */
#define EXIT_MARK "\nshoal-exit "
#define EXEC_SCRIPT ("\"$@\" 2>&1; echo \"" EXIT_MARK "$?\"")

enum {
    /* Creating may pull an image. */
    CREATE_SECONDS = 10 * 60,
    CALL_SECONDS = 3 * 60,
    OUTPUT_SIZE_MAX = 8 << 20,
    COMPLAINT_SIZE_MAX = 300,
};

static bool is_set_up(const struct remote *remote)
{
    return process_find(PROGRAM, remote->arena) ||
           fail(remote->error, STATUS_INVALID_PARAMS, "Docker Sandboxes needs `" PROGRAM "` on the PATH of the broker");
}

static const char *const *choose_environment(struct arena *arena)
{
    struct words environment = { 0 };
    for (char **entry = environ; *entry; entry++) {
        struct slice value = slice_of(*entry), name = slice_split(&value, '=');
        if (slice_lists(SLICE(PASSED_VARIABLES), ' ', name) || slice_starts_with(name, SLICE("XDG_")) ||
            slice_starts_with(name, SLICE("DOCKER_")))
            words_add(&environment, *entry, arena);
    }
    return environment.items ?: arena_zeroed(arena, sizeof *environment.items);
}

/* Kills it if it has not ended by then. */
static bool await_end(struct remote *remote, pid_t child, uint64_t until_ms, int *status)
{
    DESCRIPTOR_AUTO int ended = (int)syscall(SYS_pidfd_open, child, 0);
    struct pollfd watched[] = { { ended, POLLIN, 0 }, { remote->http.cancelled, POLLIN, 0 } };
    while (ended >= 0 && poll(watched, COUNT_OF(watched), clock_left_ms(until_ms)) < 0 && errno == EINTR)
        continue;
    bool has_ended = watched[0].revents ||
                     (ended < 0            ? fail_errno(remote->error, "cannot wait for " PROGRAM)
                      : watched[1].revents ? fail(remote->error, STATUS_INTERRUPTED, "the job was cancelled")
                                           : fail(remote->error, STATUS_TIMED_OUT, PROGRAM " did not end in time"));
    if (!has_ended)
        kill(child, SIGKILL);
    *status = process_wait(child);
    return has_ended;
}

static bool run_between(struct remote *remote, struct words words, int input, int output, uint64_t until_ms)
{
    DESCRIPTOR_AUTO int complaints = descriptor_holding(NO_SLICE);
    struct process_plan plan = { words.items,
                                 choose_environment(remote->arena),
                                 .descriptors = { input, output, complaints },
                                 .descriptor_count = 3,
                                 .new_session = true,
                                 .signal_when_orphaned = SIGKILL };
    char said[COMPLAINT_SIZE_MAX + 1] = "";
    int status;
    pid_t child = process_start(&plan, remote->error);
    /* Not STATUS_NOT_FOUND, which would say that the sandbox is gone. */
    if (child < 0)
        remote->error->status = STATUS_FAILED;
    if (child < 0 || !await_end(remote, child, until_ms, &status))
        return false;
    off_t size = lseek(complaints, 0, SEEK_END);
    if (pread(complaints, said, COMPLAINT_SIZE_MAX, size > COMPLAINT_SIZE_MAX ? size - COMPLAINT_SIZE_MAX : 0) < 0)
        said[0] = '\0';
    return !status || fail(remote->error, STATUS_UNAVAILABLE, "`" PROGRAM " %s` %s: %.*s", words.items[1],
                           process_describe_end(status, remote->arena), SLICE_ARGS(slice_trimmed(slice_of(said))));
}

/* Into a file and not a pipe, which a daemon that it starts could hold open. */
static bool run(struct remote *remote, struct remote_exec *call)
{
    DESCRIPTOR_AUTO int input = descriptor_holding(call->input), output = descriptor_holding(NO_SLICE);
    return run_between(remote, call->command, input, output, clock_steady_ms() + call->timeout_seconds * 1000ull) &&
           (lseek(output, 0, SEEK_SET) == 0 || fail_errno(remote->error, "cannot read what " PROGRAM " printed")) &&
           descriptor_read_all(output, OUTPUT_SIZE_MAX, &call->output, remote->error);
}

static bool list(struct remote *remote, struct page *page)
{
    struct remote_exec call = { .timeout_seconds = CALL_SECONDS };
    struct json listing;
    WORDS_ADD(&call.command, remote->arena, PROGRAM, "ls", "--json");
    bool has_run = remote_repeat(remote, &call, run);
    scan_document(slice_of(arena_text(remote->arena, buffer_slice(&call.output))), &listing);
    buffer_fini(&call.output);
    struct json sandboxes = scan_get(listing, "sandboxes");
    SCAN_EACH (sandbox, sandboxes)
        page_add(remote, page, scan_get(sandbox.value, "name"), scan_get(sandbox.value, "name"));
    return has_run &&
           (sandboxes.kind || fail(remote->error, STATUS_FAILED, "`" PROGRAM " ls --json` has no `sandboxes`"));
}

/* Its messages are not specified, so the list says whether a failure is for want of the sandbox. */
static bool run_on_sandbox(struct remote *remote, struct remote_exec *call)
{
    struct page page = { 0 };
    if (run(remote, call))
        return true;
    struct error failure = *remote->error;
    bool is_gone = failure.status == STATUS_UNAVAILABLE && list(remote, &page) && !words_have(page.ids, remote->id);
    *remote->error = failure;
    return is_gone && fail(remote->error, STATUS_NOT_FOUND, "Docker no longer has the sandbox");
}

static bool create(struct remote *remote, const struct creation *creation)
{
    const struct resources *resources = &creation->resources;
    struct arena *arena = remote->arena;
    struct remote_exec call = { .timeout_seconds = CREATE_SECONDS };
    if (resources->millicores % 1000)
        return fail(remote->error, STATUS_UNSUPPORTED, "a Docker sandbox has whole CPUs");
    WORDS_ADD(&call.command, arena, PROGRAM, "create", "--name", remote->name, "--no-progress", "--skills=off");
    if (strcmp(creation->image, OWN_IMAGE) != 0)
        words_add(&call.command, arena_format(arena, "--template=%s", creation->image), arena);
    if (resources->millicores)
        words_add(&call.command, arena_format(arena, "--cpus=%ju", (uintmax_t)resources->millicores / 1000), arena);
    if (resources->memory_mb)
        words_add(&call.command, arena_format(arena, "--memory=%jum", (uintmax_t)resources->memory_mb), arena);
    if (creation->closes_network)
        words_add(&call.command, "--deny-network=**", arena);
    words_add(&call.command, "shell", arena);
    remote->reply.may_have_acted = true;
    remote->id = run(remote, &call) ? remote->name : NULL;
    buffer_fini(&call.output);
    return remote->id;
}

static bool destroy(struct remote *remote)
{
    struct remote_exec call = { .timeout_seconds = CALL_SECONDS };
    WORDS_ADD(&call.command, remote->arena, PROGRAM, "rm", "--force", remote->id);
    bool is_removed = remote_repeat(remote, &call, run_on_sandbox);
    buffer_fini(&call.output);
    return is_removed;
}

static struct words exec_words(const struct remote *remote)
{
    struct words words = { 0 };
    WORDS_ADD(&words, remote->arena, PROGRAM, "exec", "--interactive", "--user=root", remote->id);
    return words;
}

static bool try_exec(struct remote *remote, struct remote_exec *exec)
{
    struct remote_exec call = { exec_words(remote), exec->input, exec->timeout_seconds };
    WORDS_ADD(&call.command, remote->arena, "/bin/sh", "-c", EXEC_SCRIPT, "sh");
    words_add_all(&call.command, exec->command.items, remote->arena);
    bool has_run = run_on_sandbox(remote, &call);
    const char *output = buffer_text(&call.output), *mark = NULL;
    for (const char *at = output; (at = strstr(at, EXIT_MARK)); at++)
        mark = at;
    if (mark) {
        buffer_append_bytes(&exec->output, output, (size_t)(mark - output));
        exec->exit_code = (int)strtol(mark + strlen(EXIT_MARK), NULL, 10);
    }
    buffer_fini(&call.output);
    return has_run && (mark || fail(remote->error, STATUS_UNAVAILABLE, "`" PROGRAM " exec` ends before its command"));
}

static bool exec(struct remote *remote, struct remote_exec *exec)
{
    return remote_repeat(remote, exec, try_exec);
}

static bool stream(struct remote *remote, struct words command, int socket)
{
    struct words words = exec_words(remote);
    words_add_all(&words, command.items, remote->arena);
    return run_between(remote, words, socket, socket, CLOCK_NEVER);
}

static const struct vendor docker_sbx = {
    .title = "Docker Sandboxes",
    .default_image = OWN_IMAGE,
    .is_set_up = is_set_up,
    .create = create,
    .destroy = destroy,
    .list = list,
    .exec = exec,
    .input_max = 4 << 20,
    .output_max = 1 << 20,
    .stream = stream,
};

const struct provider docker_sbx_provider = HOSTED_PROVIDER("docker-sbx", &docker_sbx, CAN_LIMIT | CAN_CLOSE_NETWORK);
