/* A capsule's life: its sandbox, its process, and the lines that pass between that and the supervisor. */
#include <limits.h>
#include <poll.h>
#include <sys/timerfd.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/process.h"
#include "common/units.h"
#include "session/harness/job.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/capsule_calls.h"

#define MOUNTED_NODE "/opt/node"
#define MESSAGE_MARK '\x1e'

enum {
    /* For its start, which may pull an image. With that, the sandbox ends even if the broker does not come back. */
    SANDBOX_SPARE_MS = 10 * 60 * 1000,
    WAIT_MS = 30000,
    INPUT_PIECE_SIZE = 256 * 1024,
    OUTPUT_KEPT_MAX = 64 * 1024,
    UNSENT_SIZE_MAX = 64 << 20,
    CALLS_MAX = 10000,
    QUOTED_SIZE_MAX = 400,
};

extern const char capsule_program[];
__asm__(".pushsection .rodata\n.globl capsule_program\ncapsule_program:\n"
        ".incbin \"session/harness/tools/capsule.js\"\n.byte 0\n.popsection");

struct execution {
    struct capsule capsule;
    struct actor_job *job;
    const struct capsule_settings *settings;
    const char *sandbox, *node, *exec_id;
    struct buffer unsent, unread;
    uint64_t offset, input_offset, call_count;
    bool has_returned;
};

static bool read_provider(struct setting_reader *reader, struct json value, void *place)
{
    return setting_read_text(reader, value, place) &&
           (!is_spelled("process", *(const char **)place) || SETTING_REFUSE("process would give the code the network"));
}

#define AT(member) offsetof(struct capsule_settings, member)
bool capsule_settings_read(struct setting_reader *reader, struct json value, void *place)
{
    static const struct setting_key keys[] = {
        { "provider", read_provider, AT(provider) },
        { "image", setting_read_text, AT(image) },
        { "node", setting_read_text, AT(node) },
        { "search", setting_read_text, AT(search_tool) },
        { "timeout", setting_read_duration, AT(timeout) },
        { "memory", setting_read_size, AT(memory) },
        { 0 },
    };
    return setting_read_mapping(reader, value, keys, place);
}

static bool find_node(const struct capsule_settings *settings, char real[PATH_MAX])
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *node = settings->node ?: "node", *found = strchr(node, '/') ? node : process_find(node, &arena);
    return found && realpath(found, real);
}

bool capsule_is_possible(const struct run *run)
{
    const struct capsule_settings *settings = &run->plan.toolbox->configuration.code;
    return settings->image || find_node(settings, (char[PATH_MAX]){ 0 });
}

/* Without an image, a sandbox has the host's /usr, and a Node.js from elsewhere has to be mounted. */
static bool place_node(struct execution *execution, struct buffer *params)
{
    struct actor_job *job = execution->job;
    const char *node = execution->node = execution->settings->node ?: "node";
    char *real = arena_zeroed(&job->arena, PATH_MAX);
    if (execution->settings->image)
        return true;
    if (!find_node(execution->settings, real))
        return fail(&job->error, STATUS_UNSUPPORTED, "code mode needs Node.js, and there is no %s", node);
    execution->node = path_is_within(real, "/usr") ? real : MOUNTED_NODE;
    if (execution->node != real) {
        emit_raw(params, "mounts", SLICE("[{\"guest\":\"" MOUNTED_NODE "\",\"readOnly\":true"));
        emit_text(params, "host", real);
        buffer_append_text(params, "}]");
    }
    return true;
}

static bool create_sandbox(struct execution *execution)
{
    const struct capsule_settings *settings = execution->settings;
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_format(&params, "{\"name\":\"%s\",\"network\":\"none\"", execution->sandbox);
    emit_string_if(&params, "provider", slice_of(settings->provider));
    emit_string_if(&params, "image", slice_of(settings->image));
    emit_number(&params, "timeoutMs", execution->capsule.plan->timeout_ms + SANDBOX_SPARE_MS);
    if (settings->memory.given)
        buffer_format(&params, ",\"resources\":{\"memory\":%ju}", (uintmax_t)settings->memory.value >> 20);
    if (!place_node(execution, &params))
        return false;
    emit_close(&params, '}');
    return actor_await(execution->job, THE_API_KEY, "sandbox.create", buffer_slice(&params), &(struct json){ 0 });
}

/* The exec's own timeout stops the code even while this thread is busy, or gone. */
static bool start_node(struct execution *execution)
{
    struct actor_job *job = execution->job;
    const struct capsule_plan *plan = execution->capsule.plan;
    BUFFER_AUTO struct buffer params = { 0 };
    struct words command = { 0 };
    struct json started;
    if (plan->cpu_ms)
        WORDS_ADD(&command, &job->arena, "sh", "-c", "ulimit -t \"$0\" && exec \"$@\"",
                  arena_format(&job->arena, "%ju", (uintmax_t)(lesser(plan->cpu_ms, INT_MAX) + 999) / 1000));
    WORDS_ADD(&command, &job->arena, execution->node, "--max-old-space-size=512", "--no-warnings", "-e",
              capsule_program);
    buffer_format(&params, "{\"name\":\"%s\",\"timeoutMs\":%ju", execution->sandbox, (uintmax_t)plan->timeout_ms);
    words_emit(command, "command", &params);
    emit_close(&params, '}');
    if (!actor_await(job, THE_API_KEY, "sandbox.execStart", buffer_slice(&params), &started))
        return false;
    execution->exec_id = scan_text(scan_get(started, "execId"), &job->arena);
    emit_open(&execution->unsent, NULL, '{');
    emit_string(&execution->unsent, "code", plan->code);
    emit_raw(&execution->unsent, "input", plan->input);
    capsule_end_line(&execution->unsent, 0);
    return true;
}

static void take_printed(struct execution *execution, struct slice bytes)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct buffer *output = &execution->capsule.outcome->output;
    struct slice kept = slice_head(bytes, OUTPUT_KEPT_MAX - output->size);
    buffer_append(output, kept);
    if (kept.size)
        run_tell(execution->capsule.run, "capsule", "dynamic-worker.stream", arena_text(&arena, kept));
}

static bool take_message(struct execution *execution, struct json message)
{
    struct actor_job *job = execution->job;
    struct json method = scan_get(message, "method"), params = scan_get(message, "params");
    if (scan_string_is(method, SLICE("thrown")))
        return fail(&job->error, STATUS_FAILED, "the code threw %s", scan_text(params, &job->arena));
    if (scan_string_is(method, SLICE("returned"))) {
        emit_raw(&execution->capsule.outcome->result, NULL, params.text);
        execution->has_returned = true;
        return true;
    }
    if (++execution->call_count > CALLS_MAX || execution->unsent.size > UNSENT_SIZE_MAX)
        return fail(&job->error, STATUS_LIMIT_REACHED, "the code may make %d calls, with %d MiB of answers unread",
                    CALLS_MAX, UNSENT_SIZE_MAX >> 20);
    capsule_serve(&execution->capsule, message, &execution->unsent);
    return true;
}

static bool has_ended(const struct capsule *capsule)
{
    return poll(&(struct pollfd){ capsule->ended, POLLIN, 0 }, 1, 0) > 0;
}

/* `line` has its end. A message may follow what the code printed without one. */
static bool take_line(struct execution *execution, struct slice line)
{
    const char *mark = memrchr(line.data, MESSAGE_MARK, line.size);
    size_t printed_size = mark ? (size_t)(mark - line.data) : 0;
    struct json message = { 0 };
    if (mark)
        scan_document(slice_after(line, printed_size + 1), &message);
    take_printed(execution, message.kind ? slice_head(line, printed_size) : line);
    if (message.kind && has_ended(&execution->capsule))
        return fail(&execution->job->error, STATUS_INTERRUPTED, "it was cancelled");
    return !message.kind || take_message(execution, message);
}

static bool take_lines(struct execution *execution, size_t size_before)
{
    struct buffer *unread = &execution->unread;
    size_t taken = 0;
    for (const char *end; !execution->has_returned && size_before < unread->size &&
                          (end = memchr(unread->data + size_before, '\n', unread->size - size_before));
         taken = size_before) {
        size_before = (size_t)(end - unread->data) + 1;
        if (!take_line(execution, (struct slice){ unread->data + taken, size_before - taken }))
            return false;
    }
    buffer_drop_front(unread, taken);
    return unread->size <= TOOL_DATA_SIZE_MAX ||
           fail(&execution->job->error, STATUS_TOO_LARGE, "the code sent more than %d MiB at once",
                TOOL_DATA_SIZE_MAX >> 20);
}

static bool take_pieces(struct execution *execution, struct json pieces, struct arena *arena)
{
    size_t size_before = execution->unread.size;
    SCAN_EACH (entry, pieces) {
        BUFFER_AUTO struct buffer complaint = { 0 };
        bool is_output = scan_string_is(scan_get(entry.value, "stream"), SLICE("stdout"));
        base64_decode(is_output ? &execution->unread : &complaint, scan_string(scan_get(entry.value, "data"), arena));
        take_printed(execution, buffer_slice(&complaint));
    }
    return take_lines(execution, size_before);
}

static bool fail_early_end(struct execution *execution, struct json ending)
{
    struct json signal = scan_get(ending, "signal");
    struct slice said = slice_head(buffer_slice(&execution->capsule.outcome->output), QUOTED_SIZE_MAX);
    return fail(&execution->job->error, scan_is_true(scan_get(ending, "timedOut")) ? STATUS_TIMED_OUT : STATUS_FAILED,
                "the code ended with %s %.*s before it returned%s%.*s", signal.kind ? "signal" : "exit code",
                SLICE_ARGS((signal.kind ? signal : scan_get(ending, "exitCode")).text), said.size ? ": " : "",
                SLICE_ARGS(said));
}

static bool step(struct execution *execution)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(execution->job, execution->capsule.ended);
    BUFFER_AUTO struct buffer params = { 0 };
    struct json result;
    buffer_format(&params, "{\"name\":\"%s\",\"execId\":\"%s\"", execution->sandbox, execution->exec_id);
    emit_number(&params, "offset", execution->offset);
    emit_number(&params, "inputOffset", execution->input_offset);
    emit_base64(&params, "input", slice_head(buffer_slice(&execution->unsent), INPUT_PIECE_SIZE));
    emit_number(&params, "wait", execution->unsent.size > INPUT_PIECE_SIZE ? 1 : WAIT_MS);
    emit_close(&params, '}');
    if (!actor_await(&job, THE_API_KEY, "sandbox.execStream", buffer_slice(&params), &result))
        return subjob_fail(&job, &execution->job->error);
    uint64_t taken =
        lesser(scan_number(scan_get(result, "inputOffset")) - execution->input_offset, execution->unsent.size);
    buffer_drop_front(&execution->unsent, taken);
    execution->input_offset += taken;
    execution->offset = scan_number(scan_get(result, "offset"));
    struct json ending = scan_get(result, "ending");
    return take_pieces(execution, scan_get(result, "pieces"), &job.arena) &&
           (execution->has_returned || !ending.kind || fail_early_end(execution, ending));
}

static bool converse(struct execution *execution)
{
    struct actor_job *job = execution->job;
    uint64_t timeout_ms = execution->capsule.plan->timeout_ms;
    struct itimerspec due = { .it_value = { (time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000) * 1000000 } };
    DESCRIPTOR_AUTO int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
                        ended = descriptor_either(timer, job->cancelled);
    if (ended < 0 || timerfd_settime(timer, 0, &due, NULL) != 0)
        return fail_errno(&job->error, "cannot make a timer");
    execution->capsule.ended = ended;
    while (!execution->has_returned && step(execution))
        continue;
    bool is_late = poll(&(struct pollfd){ timer, POLLIN, 0 }, 1, 0) > 0 || job->error.status == STATUS_TIMED_OUT;
    if (!execution->has_returned && is_late)
        error_set(&job->error, STATUS_TIMED_OUT, "the code was stopped after %s",
                  units_describe_duration(timeout_ms, &job->arena));
    return execution->has_returned;
}

static bool execute(struct execution *execution)
{
    SUBJOB_AUTO struct actor_job tidying = subjob_of(execution->job, -1);
    struct slice which = slice_of(arena_format(&tidying.arena, "{\"name\":\"%s\"}", execution->sandbox));
    bool has_returned =
        run_remember_undo(execution->capsule.run, execution->job, THE_API_KEY, "sandbox.destroy", which) &&
        create_sandbox(execution) && start_node(execution) && converse(execution);
    actor_ask_for(&tidying, THE_API_KEY, "sandbox.destroy", which, &(struct json){ 0 });
    buffer_fini(&execution->unsent);
    buffer_fini(&execution->unread);
    return has_returned;
}

bool capsule_run(struct run *run, const struct capsule_plan *plan, struct capsule_outcome *outcome, struct error *error)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, run->cancelled);
    char digits[17];
    if (run->is_in_capsule)
        return fail(error, STATUS_FORBIDDEN, "code in a capsule cannot start another");
    random_hex(digits, sizeof digits - 1);
    run->is_in_capsule = true;
    bool has_returned = execute(&(struct execution){ { run, plan, outcome },
                                                     &job,
                                                     &run->plan.toolbox->configuration.code,
                                                     arena_format(&job.arena, "capsule-%s", digits) });
    run->is_in_capsule = false;
    *error = job.error;
    const char *metadata =
        arena_format(&job.arena, "{\"status\":\"%s\"}", has_returned ? "returned" : status_reason(error->status));
    return run_audit(run, "dynamic_worker.completed", slice_of(metadata), error) && has_returned;
}

void capsule_outcome_fini(struct capsule_outcome *outcome)
{
    buffer_fini(&outcome->result);
    buffer_fini(&outcome->artifacts);
    buffer_fini(&outcome->output);
}
