/* The beginning and the end of a run. */
#include "session/harness/planner/planner.h"

#include "common/emit.h"
#include "common/file.h"
#include "common/log.h"
#include "session/harness/harness_actor.h"
#include "session/harness/planner/sandbox.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/workspace.h"

enum {
    RESUME_PAUSE_MS = 50,
    STORE_PAUSE_MS = 1000,
    /* A shorter key is a stand-in such as "none", which outputs would be full of. */
    KEY_SIZE_MIN = 16,
};

bool planner_publish(struct planner *planner, struct buffer *event, const char *key)
{
    emit_close(event, '}');
    return conversation_publish(&planner->job, planner->conversation, buffer_slice(event), key);
}

void planner_warn(struct planner *planner, const char *text)
{
    BUFFER_AUTO struct buffer event = { 0 };
    struct error before = planner->job.error;
    run_event_open(&event, "warning", planner->conversation->run_id);
    emit_text(&event, "text", text);
    planner_publish(planner, &event, NULL);
    planner->job.error = before;
}

static void on_supervisor_event(void *context, const struct run_event *happened)
{
    struct planner *planner = context;
    BUFFER_AUTO struct buffer event = { 0 };
    struct error before = planner->job.error;
    run_event_open(&event, "supervisor", planner->conversation->run_id);
    emit_text(&event, "kind", happened->type);
    emit_text(&event, "label", happened->label);
    emit_string_if(&event, "detail", slice_of(happened->detail));
    emit_number_if(&event, "questionId", happened->question_id);
    emit_string_if(&event, "sessionId",
                   scan_string(scan_get(job_caller(&planner->job), "sessionId"), &planner->job.arena));
    planner_publish(planner, &event, NULL);
    planner->job.error = before;
}

/* A session that has idled out keeps its id for a while, so the next is numbered. NULL on failure. */
static const char *open_inbox_session(struct actor_job *job)
{
    for (unsigned number = 1;; number++) {
        const char *id = number == 1 ? INBOX_SESSION : arena_format(&job->arena, INBOX_SESSION "-%u", number);
        struct slice params = session_caller(id, &job->arena);
        struct json session;
        if (actor_ask_for(job, THE_API_KEY, "session.create", params, &session))
            return id;
        if (job->error.status != STATUS_NAME_IN_USE ||
            !actor_ask_for(job, THE_API_KEY, "session.get", params, &session))
            return NULL;
        if (scan_get(session, "closedAt").kind <= KIND_NULL)
            return id;
    }
}

/* Tools ask as the job's caller, so that has to sit in a session. */
static bool take_seat(struct planner *planner)
{
    struct actor_job *job = &planner->job;
    if (planner->member.kind)
        return true;
    const char *session_id = planner->conversation->session_id ?: open_inbox_session(job);
    if (session_id)
        job->params.text = slice_of(arena_format(&job->arena, "{\"settings\":%.*s,\"caller\":%.*s}",
                                                 SLICE_ARGS(scan_get(job->params, "settings").text),
                                                 SLICE_ARGS(session_caller(session_id, &job->arena))));
    return session_id;
}

static bool read_settings(struct planner *planner)
{
    struct actor_job *job = &planner->job;
    struct harness_settings *settings = &planner->settings;
    struct json service = scan_get(planner->member, "service");
    if (!job_read_settings(job, settings) ||
        !harness_settings_choose(settings, scan_get(planner->opening, "settings"), &job->arena, &job->error) ||
        !harness_settings_choose_words(settings, words_of(scan_get(planner->member, "arguments"), &job->arena),
                                       &job->arena, &job->error))
        return false;
    if (service.kind) {
        settings->base_url = scan_text(scan_get(service, "upstream"), &job->arena);
        settings->api_key = scan_text(scan_get(service, "value"), &job->arena);
    } else if (settings->api_key && !(settings->api_key = mcp_expand(settings->api_key, job))) {
        planner->reason = "missing_key";
        return fail_within(&job->error, "api-key");
    }
    SCAN_EACH (secret, scan_get(planner->member, "secrets"))
        words_add(&planner->secrets, scan_text(scan_get(secret.value, "value"), &job->arena), &job->arena);
    if (slice_of(settings->api_key).size >= KEY_SIZE_MIN)
        words_add(&planner->secrets, settings->api_key, &job->arena);
    if (harness_settings_check_service(settings, &job->error))
        return true;
    planner->reason = "missing_key";
    return false;
}

static bool fill_toolbox(struct planner *planner)
{
    planner->toolbox = toolbox_new(planner->settings.tools, planner->conversation->agent, &planner->job.error);
    return planner->toolbox && planner_add_searching(planner) && planner_add_shell(planner) &&
           planner_add_asking(planner) && planner_add_skills(planner) && planner_add_team(planner) &&
           planner_add_spawning(planner);
}

static bool begin_supervised(struct planner *planner)
{
    struct actor_job *job = &planner->job;
    struct run_plan plan = { planner->toolbox,
                             planner->settings.model,
                             scan_text(scan_get(job_caller(job), "sessionId"), &job->arena),
                             planner->conversation->run_id,
                             .project = planner->conversation->workspace,
                             .input = planner->opening.kind ? planner->opening.text : SLICE("{}"),
                             .is_public = scan_is_true(scan_get(planner->opening, "public")),
                             .on_event = on_supervisor_event,
                             .context = planner };
    /* The supervisor may still be closing what the crash left under this id. */
    while (!(planner->run = run_begin(job, &plan)) && planner->is_resumed && job->error.status == STATUS_WRONG_STATE &&
           actor_sleep(job, RESUME_PAUSE_MS))
        continue;
    return planner->run;
}

/* After a restart, actors attach in any order. The provider's answers for skills. */
static bool await_other_actors(struct actor_job *job)
{
    struct json unused;
    while (!actor_ask_for(job, THE_API_KEY, "skill.list", SLICE("{\"limit\":0}"), &unused))
        if (job->error.status != STATUS_UNAVAILABLE || !actor_sleep(job, RESUME_PAUSE_MS))
            return false;
    return workspace_await_actor(job);
}

static bool announce_start(struct planner *planner)
{
    BUFFER_AUTO struct buffer event = { 0 };
    run_event_open(&event, planner->is_resumed ? "resumed" : "started", planner->conversation->run_id);
    emit_text(&event, "agent", planner->conversation->agent);
    emit_text(&event, "model", planner->settings.model);
    return planner_publish(planner, &event, NULL);
}

static bool prepare_model(struct planner *planner)
{
    if (!planner_compose_instructions(planner))
        return false;
    planner_recall(planner);
    return planner_play_prelude(planner);
}

/* A cut-off call is settled before anything can fail, since a failure would close it as one that never ran. */
static bool begin(struct planner *planner)
{
    return (!planner->is_resumed || (await_other_actors(&planner->job) && planner_settle_call(planner))) &&
           input_find_opening(&planner->job, planner->conversation, &planner->opening) && read_settings(planner) &&
           take_seat(planner) && announce_start(planner) && fill_toolbox(planner) && begin_supervised(planner) &&
           prepare_model(planner);
}

static bool finish_supervised(struct planner *planner)
{
    BUFFER_AUTO struct buffer answer = { 0 };
    buffer_append_byte(&answer, '"');
    planner_append_answer(planner, &answer);
    buffer_append_byte(&answer, '"');
    struct slice text = scan_string((struct json){ buffer_slice(&answer), KIND_STRING, true }, &planner->job.arena);
    planner_memorize(planner, text);
    return run_finish(planner->run, text, NO_SLICE, &planner->job.error);
}

static bool is_outage(enum status status)
{
    return status == STATUS_STORE_UNAVAILABLE;
}

/* `failure` is NULL for a run that has completed. */
static bool store_end(struct planner *planner, const struct error *failure)
{
    BUFFER_AUTO struct buffer entry = { 0 };
    entry_open(&entry, ENTRY_END, planner->conversation->run_id);
    emit_text(&entry, "status",
              !failure                                ? "completed"
              : failure->status == STATUS_INTERRUPTED ? "interrupted"
                                                      : "failed");
    if (failure && failure->status != STATUS_INTERRUPTED) {
        emit_text(&entry, "reason", planner->reason ?: status_reason(failure->status));
        emit_text(&entry, "error", failure->text);
    }
    emit_open(&entry, "text", '"');
    planner_append_answer(planner, &entry);
    buffer_append_byte(&entry, '"');
    if (transcript_append(&planner->transcript, &entry))
        return true;
    /* A conversation that is full takes no entry, and its readers must still hear of the end. */
    struct error cause = planner->job.error;
    entry.size = 0;
    run_event_open(&entry, "ended", planner->conversation->run_id);
    buffer_append_text(&entry, ",\"status\":\"failed\",\"reason\":\"limit_reached\",\"text\":\"\"");
    emit_text(&entry, "error", cause.text);
    return !is_outage(cause.status) && planner_publish(planner, &entry, NULL);
}

static bool abandon(struct planner *planner)
{
    struct error cause = planner->job.error;
    if (is_outage(cause.status))
        return false;
    /* Whatever was under way when the interruption came has failed for that reason, under any name. */
    if (!actor_sleep(&planner->job, 0))
        error_set(&cause, STATUS_INTERRUPTED, "the run was interrupted");
    planner->job.cancelled = planner->detached;
    if (!actor_sleep(&planner->job, 0))
        return false;
    live_close(planner->live, true);
    if (planner_close_calls(planner, cause.text))
        transcript_take_inputs(&planner->transcript);
    planner_release_sandbox(planner);
    if (planner->run)
        run_fail(planner->run, &cause);
    return store_end(planner, &cause);
}

static bool has_ended(const struct planner *planner)
{
    const struct entry *last = planner_last_entry(planner);
    return last && last->kind == ENTRY_END;
}

/* Says whether the run is over. */
static bool carry_out(struct planner *planner)
{
    if (!transcript_load(&planner->transcript) || (planner->is_resumed && !transcript_announce(&planner->transcript)))
        return false;
    /* A crash came between its end and its record. A message that has joined it since makes it go on. */
    while (has_ended(planner)) {
        if (live_close(planner->live, false))
            return true;
        if (!planner_take_inputs(planner))
            return false;
    }
    if (!begin(planner) || !planner_converse(planner))
        return abandon(planner);
    planner_release_sandbox(planner);
    return finish_supervised(planner) ? store_end(planner, NULL) : abandon(planner);
}

/* Says whether the run is over. One that is not has lost the broker or the store. */
static bool attempt(struct planner *planner)
{
    bool is_over = carry_out(planner);
    planner->conversation->is_running.value = false;
    is_over = is_over && conversation_store(&planner->job, planner->conversation);
    run_free(planner->run);
    toolbox_free(planner->toolbox);
    http_client_fini(&planner->http);
    transcript_fini(&planner->transcript);
    buffer_fini(&planner->instructions);
    subjob_fini(&planner->job);
    return is_over;
}

void planner_run(struct actor_job *job, struct live *live, struct conversation *conversation,
                 const struct team_tools *team, bool is_resumed)
{
    DESCRIPTOR_AUTO int cancelled = descriptor_either(job->cancelled, live->interrupted);
    for (;; is_resumed = true, live->has_input = true) {
        struct planner planner = { subjob_of(job, cancelled),
                                   job->cancelled,
                                   live,
                                   conversation,
                                   team,
                                   scan_get(job->params, "member"),
                                   scan_get(job->params, "meter"),
                                   is_resumed,
                                   .transcript = { &planner.job, conversation },
                                   .http.cancelled = cancelled,
                                   .has_sandbox = is_resumed };
        /* A store that is full refuses writes and leaves the actor attached, so nothing else would take the run up. */
        if (attempt(&planner) || !actor_sleep(job, STORE_PAUSE_MS))
            return;
        if (!is_outage(planner.job.error.status)) {
            log_warning("conversation %s is left to be resumed: %s", conversation->id, planner.job.error.text);
            return;
        }
    }
}
