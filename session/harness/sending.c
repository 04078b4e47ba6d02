/* harness.send and harness.resume: the two jobs that can become a run. */
#include "common/emit.h"
#include "common/encoding.h"
#include "common/utf8.h"
#include "session/harness/conversation_jobs.h"
#include "session/harness/planner/planner.h"
#include "session/session.h"

enum {
    ID_DIGITS = 12,
    TITLE_CHARACTERS = 60,
};

struct sending {
    const char *conversation_id, *id, *agent, *workspace, *session_id;
    struct slice message, system;
    struct json history, settings, skills, request;
    struct number may_create, is_public;
};

static const struct field fields[] = {
    { FIELD("message", FIELD_STRING, struct sending, message), true },
    { FIELD("id", FIELD_TEXT, struct sending, id) },
    { FIELD("system", FIELD_STRING, struct sending, system) },
    /* A member's come from its spawn. */
    { FIELD("conversationId", FIELD_TEXT, struct sending, conversation_id) },
    { FIELD("create", FIELD_FLAG, struct sending, may_create) },
    { FIELD("agent", FIELD_TEXT, struct sending, agent) },
    { FIELD("workspace", FIELD_TEXT, struct sending, workspace) },
    { FIELD("sessionId", FIELD_TEXT, struct sending, session_id) },
    { FIELD("skills", FIELD_ARRAY, struct sending, skills) },
    { FIELD("history", FIELD_ARRAY, struct sending, history) },
    { FIELD("settings", FIELD_OBJECT, struct sending, settings) },
    { FIELD("request", FIELD_OBJECT, struct sending, request) },
    { FIELD("public", FIELD_FLAG, struct sending, is_public) },
    { 0 },
};

static const char *new_id(struct arena *arena)
{
    char *id = arena_zeroed(arena, ID_DIGITS + 1);
    random_hex(id, ID_DIGITS);
    return id;
}

static void confine_to_member(struct actor_job *job, struct json member, struct sending *sending)
{
    struct json workspace = scan_get(member, "workspace");
    *sending = (struct sending){ scan_text(scan_get(member, "conversationId"), &job->arena),
                                 sending->id,
                                 scan_text(scan_get(member, "agent"), &job->arena),
                                 workspace.kind ? scan_text(workspace, &job->arena) : NULL,
                                 scan_text(scan_get(job_caller(job), "sessionId"), &job->arena),
                                 sending->message,
                                 sending->system,
                                 .skills = scan_get(member, "skills"),
                                 .may_create.value = true };
}

static bool check_history(struct json history, struct error *error)
{
    SCAN_EACH (entry, history) {
        struct json role = scan_get(entry.value, "role");
        if ((!scan_string_is(role, SLICE("user")) && !scan_string_is(role, SLICE("assistant"))) ||
            scan_get(entry.value, "content").kind != KIND_STRING)
            return fail(error, STATUS_INVALID_PARAMS, "history is a list of {role: user or assistant, content: text}");
    }
    return true;
}

static bool read_sending(struct actor_job *job, struct sending *sending, struct harness_settings *settings)
{
    struct json member = scan_get(job->params, "member");
    SCAN_EACH (entry, job_request(job))
        if (!fields_find(fields, entry.key))
            return fail(&job->error, STATUS_INVALID_PARAMS, "harness.send has no parameter %.*s",
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
    if (!fields_read(fields, job_request(job), sending, &job->arena, &job->error))
        return false;
    if (member.kind)
        confine_to_member(job, member, sending);
    sending->may_create.value |= !sending->conversation_id;
    sending->conversation_id = sending->conversation_id ?: new_id(&job->arena);
    sending->id = sending->id ?: new_id(&job->arena);
    return conversation_check_id(sending->conversation_id, "conversationId", &job->error) &&
           conversation_check_id(sending->id, "id", &job->error) && check_history(sending->history, &job->error) &&
           job_read_settings(job, settings) &&
           harness_settings_choose(settings, sending->settings, &job->arena, &job->error);
}

static const char *title_of(struct slice message, struct arena *arena)
{
    struct slice rest = message, line = NO_SLICE;
    while (!line.size && rest.size)
        line = slice_split(&rest, '\n');
    size_t size = 0;
    for (int count = 0; count < TITLE_CHARACTERS && size < line.size; count++)
        size += utf8_character_size(slice_after(line, size)) ?: 1;
    return size ? arena_text(arena, slice_head(line, size)) : "";
}

/* A mistake in one of these would otherwise show only when a tool is used. */
static bool check_exists(struct actor_job *job, const char *method, const char *key, struct slice name)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json unused;
    emit_open(&params, NULL, '{');
    emit_string(&params, key, name);
    emit_close(&params, '}');
    return !name.data || actor_ask_for(job, THE_API_KEY, method, buffer_slice(&params), &unused);
}

static bool check_new(struct actor_job *job, const struct conversation *conversation)
{
    if (scan_get(job->params, "member").kind)
        return true;
    if (!name_check(slice_of(conversation->agent), "agent", &job->error))
        return false;
    SCAN_EACH (entry, conversation->skills)
        if (!check_exists(job, "skill.get", "skill", slice_of(scan_text(entry.value, &job->arena))))
            return false;
    return check_exists(job, "workspace.inspect", "workspace", slice_of(conversation->workspace)) &&
           check_exists(job, "session.get", "sessionId", slice_of(conversation->session_id));
}

static bool store_given_history(struct actor_job *job, const struct conversation *conversation, struct json given)
{
    TRANSCRIPT_AUTO struct transcript transcript = { job, conversation };
    /* What an earlier try left, which was cut off before the conversation had a record. */
    if (!transcript_clear(&transcript))
        return false;
    SCAN_EACH (said, given) {
        BUFFER_AUTO struct buffer entry = { 0 };
        bool is_user = scan_string_is(scan_get(said.value, "role"), SLICE("user"));
        entry_open(&entry, is_user ? ENTRY_USER : ENTRY_MODEL, NULL);
        if (!is_user)
            emit_raw(&entry, "items", SLICE("[{\"type\":\"message\",\"role\":\"assistant\""));
        emit_raw(&entry, is_user ? "text" : "content", scan_get(said.value, "content").text);
        buffer_append_text(&entry, is_user ? "" : "}]");
        if (!transcript_append(&transcript, &entry))
            return false;
    }
    return true;
}

static bool begin_conversation(struct actor_job *job, const struct sending *sending,
                               const struct harness_settings *settings, struct conversation *conversation)
{
    BUFFER_AUTO struct buffer configured = { 0 };
    words_emit(settings->skills, NULL, &configured);
    *conversation = (struct conversation){ sending->conversation_id,
                                           sending->agent ?: DEFAULT_AGENT,
                                           title_of(sending->message, &job->arena),
                                           sending->workspace,
                                           sending->session_id,
                                           .caller = job_caller(job),
                                           .skills = sending->skills };
    if (!sending->skills.kind)
        scan_document(slice_of(arena_text(&job->arena, buffer_slice(&configured))), &conversation->skills);
    return check_new(job, conversation) && store_given_history(job, conversation, sending->history);
}

static bool check_same(const char *given, const char *own, const char *what, struct error *error)
{
    return !given || slice_is(slice_of(own), given) ||
           fail(error, STATUS_INVALID_PARAMS, "a conversation keeps the %s that it began with", what);
}

static bool check_caller(struct actor_job *job, const struct conversation *conversation)
{
    return slice_equals(conversation->caller.text, job_caller(job).text) ||
           fail(&job->error, STATUS_FORBIDDEN, "conversation %s is that of a team's member: send the agent a message",
                conversation->id);
}

static bool open_conversation(struct actor_job *job, const struct sending *sending,
                              const struct harness_settings *settings, struct conversation *conversation)
{
    if (!conversation_load(job, sending->conversation_id, conversation))
        return job->error.status == STATUS_NOT_FOUND && sending->may_create.value &&
               begin_conversation(job, sending, settings, conversation);
    if (sending->history.kind && !sending->may_create.value)
        return fail(&job->error, STATUS_INVALID_PARAMS, "history is for a new conversation");
    return check_caller(job, conversation) && check_same(sending->agent, conversation->agent, "agent", &job->error) &&
           check_same(sending->workspace, conversation->workspace, "workspace", &job->error) &&
           check_same(sending->session_id, conversation->session_id, "session", &job->error);
}

static bool store_input(struct actor_job *job, const struct sending *sending, const struct conversation *conversation)
{
    BUFFER_AUTO struct buffer input = { 0 };
    emit_open(&input, NULL, '{');
    emit_text(&input, "id", sending->id);
    emit_text(&input, "runId", conversation->run_id);
    emit_string(&input, "text", sending->message);
    emit_string_if(&input, "system", sending->system);
    if (sending->settings.kind)
        emit_raw(&input, "settings", sending->settings.text);
    if (sending->request.kind)
        emit_raw(&input, "request", sending->request.text);
    if (sending->is_public.value)
        emit_boolean(&input, "public", true);
    emit_close(&input, '}');
    return input_store(job, conversation, sending->id, buffer_slice(&input));
}

/* The record comes before the input, so that no input belongs to a run that nothing would resume. */
static bool accept_input(struct actor_job *job, const struct sending *sending, struct conversation *conversation)
{
    if (!conversation->is_running.value) {
        conversation->run_id = run_new_id(&job->arena);
        conversation->is_running.value = true;
        if (!conversation_store(job, conversation))
            return false;
    }
    return store_input(job, sending, conversation);
}

/* Its event is the first that a sender needs to read. */
static bool acknowledge(struct actor_job *job, const struct sending *sending, struct conversation conversation,
                        struct json earlier)
{
    BUFFER_AUTO struct buffer event = { 0 };
    conversation.run_id = earlier.kind ? scan_text(scan_get(earlier, "runId"), &job->arena) : conversation.run_id;
    run_event_open(&event, "input", conversation.run_id);
    emit_text(&event, "id", sending->id);
    emit_close(&event, '}');
    uint64_t seq = conversation_publish(job, &conversation, buffer_slice(&event),
                                        arena_format(&job->arena, "input.%s", sending->id));
    emit_text(&job->result, "conversationId", conversation.id);
    emit_text(&job->result, "runId", conversation.run_id);
    emit_text(&job->result, "id", sending->id);
    emit_number(&job->result, "cursor", seq - 1);
    return seq;
}

/* For a job that has claimed the conversation. It runs even if the job has failed, since its record may say so. */
static bool become_run(struct actor_job *job, struct live *live, struct conversation *conversation,
                       const struct team_tools *team, bool is_resumed, bool is_accepted)
{
    live_begin_run(live);
    actor_answer(job, is_accepted);
    if (conversation->is_running.value)
        planner_run(job, live, conversation, team, is_resumed);
    live_end_run(live);
    return true;
}

bool conversation_job_send(struct actor_job *job, const struct team_tools *team)
{
    struct sending sending = { 0 };
    struct harness_settings settings;
    struct conversation conversation;
    struct json earlier;
    if (!read_sending(job, &sending, &settings))
        return false;
    LIVE_AUTO struct live *live = live_enter(&job->tenant, sending.conversation_id);
    if (!open_conversation(job, &sending, &settings, &conversation) ||
        !input_find(job, &conversation, sending.id, &earlier))
        return false;
    bool was_running = conversation.is_running.value, will_run = !live->is_running && (was_running || !earlier.kind);
    if (will_run && !live_claim(live, settings.runs.value, &job->error))
        return false;
    bool is_accepted = (earlier.kind || accept_input(job, &sending, &conversation)) &&
                       acknowledge(job, &sending, conversation, earlier);
    if (!earlier.kind)
        live->has_input = true;
    return will_run ? become_run(job, live, &conversation, team, was_running, is_accepted) : is_accepted;
}

bool conversation_job_resume(struct actor_job *job, const struct team_tools *team)
{
    const char *id = conversation_job_subject(job);
    struct conversation conversation;
    if (!id)
        return false;
    LIVE_AUTO struct live *live = live_enter(&job->tenant, id);
    if (!conversation_load(job, id, &conversation) || !check_caller(job, &conversation))
        return false;
    conversation_emit(&conversation, &job->result);
    if (live->is_running || !conversation.is_running.value)
        return true;
    /* It was within the limit when it began. */
    return live_claim(live, SIZE_MAX, &job->error) && become_run(job, live, &conversation, team, true, true);
}
