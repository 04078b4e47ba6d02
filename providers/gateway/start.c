/* The broker's side: starting a gateway. */
#include <limits.h>
#include <unistd.h>

#include "common/emit.h"
#include "common/file.h"
#include "common/process.h"
#include "providers/gateway/gateway.h"

static void emit_plan(const struct gateway_plan *plan, struct buffer *out)
{
    emit_open(out, NULL, '{');
    words_emit(plan->hosts, "hosts", out);
    words_emit(plan->secrets, "secrets", out);
    emit_string_if(out, "database", slice_of(plan->database));
    emit_open(out, "bindings", '[');
    for (size_t index = 0; index < plan->binding_count; index++) {
        const struct gateway_binding *binding = &plan->bindings[index];
        emit_open(out, NULL, '{');
        emit_text(out, "name", binding->name);
        emit_text(out, "value", binding->value);
        emit_text(out, "placeholder", binding->placeholder);
        emit_text(out, "upstream", binding->upstream);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    emit_close(out, '}');
}

/* The gateway reads what a stranger's code sends, so it gets none of the broker's own keys. */
static const char *const *choose_environment(struct arena *arena)
{
    static const char *const kept[] = { "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY", "LD_LIBRARY_PATH" };
    static const char *const paths[] = { "SSL_CERT_FILE", "SSL_CERT_DIR" };
    struct words environment = { 0 };
    words_add(&environment, "LC_ALL=C", arena);
    for (size_t index = 0; index < COUNT_OF(kept); index++)
        if (variable(kept[index]))
            words_add(&environment, arena_format(arena, "%s=%s", kept[index], variable(kept[index])), arena);
    for (size_t index = 0; index < COUNT_OF(paths); index++) {
        char absolute[PATH_MAX];
        const char *path = variable(paths[index]);
        if (path && path[0] != '/' && realpath(path, absolute))
            path = absolute;
        if (path)
            words_add(&environment, arena_format(arena, "%s=%s", paths[index], path), arena);
    }
    return environment.items;
}

static bool explain_failure(int complaints, int wait_status, struct arena *arena, struct error *error)
{
    char text[sizeof error->text];
    ssize_t size = pread(complaints, text, sizeof text, 0);
    struct slice rest = { text, size < 0 ? 0 : (size_t)size }, line = slice_split(&rest, '\n');
    return fail(error, STATUS_FAILED, "the gateway %s: %.*s", process_describe_end(wait_status, arena),
                SLICE_ARGS(line));
}

bool gateway_start(const struct gateway_plan *plan, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    emit_plan(plan, &text);
    DESCRIPTOR_AUTO int input = descriptor_holding(buffer_slice(&text)), complaints = descriptor_holding(SLICE(""));
    if (input < 0 || complaints < 0)
        return fail_errno(error, "cannot hand the gateway its plan");
    struct process_plan process = {
        .arguments = (const char *const[]){ "/proc/self/exe", "gateway", NULL },
        .environment = choose_environment(&arena),
        .directory = plan->directory,
        .descriptors = { input, -1, complaints, plan->listener, plan->lifeline },
        .descriptor_count = 5,
        .new_session = true,
    };
    pid_t child = process_start(&process, error);
    if (child < 0)
        return fail_within(error, "cannot start the gateway");
    /* It forks once it has accepted the plan, and the first process then ends. */
    int status = process_wait(child);
    return status == 0 || explain_failure(complaints, status, &arena, error);
}
