#include "broker/task_actor.h"

#include "broker/cli/cli.h"
#include "broker/cli/task_run.h"
#include "common/list.h"
#include "session/harness/supervisor/subjob.h"

enum {
    WAIT_MS = 30000,
    /* Of each stream, for a result that a model reads. */
    OUTPUT_KEPT_MAX = 256 * 1024,
};

struct carried {
    struct invocation invocation;
    const struct actor_job *job;
    struct slice caller;
};

static bool carry(struct invocation *invocation, const struct request *request)
{
    const struct carried *carried = CONTAINER_OF(invocation, struct carried, invocation);
    SUBJOB_AUTO struct actor_job job = subjob_of(carried->job, carried->job->cancelled);
    BUFFER_AUTO struct buffer params = { 0 };
    struct buffer *reply = &invocation->client.reply;
    buffer_append(&params, slice_head(request->params, request->params.size - 1));
    if (request->wait_key)
        emit_number(&params, request->wait_key, WAIT_MS);
    emit_close(&params, '}');
    if (!actor_await(&job, carried->caller, request->method, buffer_slice(&params), &invocation->result))
        return subjob_fail(&job, error_of(invocation));
    reply->size = 0;
    buffer_append(reply, invocation->result.text);
    invocation->result.text = buffer_slice(reply);
    return true;
}

/* A task that ran and failed is a result, since its output says why. */
static bool carry_out(struct task_run *run, struct buffer *result)
{
    struct invocation *invocation = run->invocation;
    bool is_followed = task_schedule(run);
    struct error cause = *error_of(invocation);
    if (!cli_close_session(invocation) || !task_gather(run))
        return false;
    *error_of(invocation) = cause;
    if (!is_followed && !run->verdict_count)
        return false;
    task_emit_json(run, is_followed && task_judge_ending(run) ? NULL : error_of(invocation)->text, result);
    return true;
}

static bool run_task(struct actor_job *job)
{
    const char *session_id = scan_text(scan_get(job->params, "sessionId"), &job->arena);
    struct carried carried = { { .flags.json = true, .carry = carry }, job, session_caller(session_id, &job->arena) };
    struct invocation *invocation = &carried.invocation;
    struct task_run run = { invocation, .projects.session = session_id, .output_kept_max = OUTPUT_KEPT_MAX };
    struct document document;
    emit_open(&invocation->params, NULL, '{');
    bool has_run =
        document_read(&document, "the task", scan_get(job->params, "file").text, &job->arena, error_of(invocation)) &&
        task_file_read(&run.request, &document, error_of(invocation)) && carry_out(&run, &job->result);
    job->error = *error_of(invocation);
    task_run_fini(&run);
    buffer_fini(&invocation->client.reply);
    buffer_fini(&invocation->params);
    arena_fini(&invocation->arena);
    return has_run;
}

static const struct actor_method jobs[] = { { "task.run", run_task }, { 0 } };

const struct actor_kind task_actor = { TASK_ACTOR, (const struct actor_method *const[]){ jobs, NULL } };

static bool check_part(const struct document *document, struct item item, struct error *error)
{
    const char *key = item.key->text.data;
    struct document part = { document->path, &(struct node){ NODE_MAPPING, .items = &item, .count = 1 },
                             document->arena };
    struct task_run run = { 0 };
    bool is_shared = (is_spelled("providers", key) && item.value->kind == NODE_SEQUENCE) ||
                     is_spelled("imageCatalog", key) || is_spelled("consistency", key) || is_spelled("preflight", key);
    bool is_sound = !is_shared || task_file_read(&run.request, &part, error);
    task_run_fini(&run);
    return is_sound;
}

bool task_check_settings(const struct document *document, const struct node *tools, struct error *error)
{
    for (size_t index = 0; index < tools->count; index++) {
        const struct node *python = tools->items[index].value;
        for (size_t part = 0; is_spelled("python", tools->items[index].key->text.data) && part < python->count; part++)
            if (!check_part(document, python->items[part], error))
                return false;
    }
    return true;
}
