#include "session/harness/conversation_jobs.h"

#include "common/clock.h"
#include "common/emit.h"
#include "common/log.h"
#include "session/harness/entry_events.h"
#include "session/harness/job.h"
#include "session/harness/live.h"

enum {
    LIST_DEFAULT = 100,
    LIST_MAX = 10000,
    PAGE_BYTES = 4 << 20,
    EVENTS_WAIT_MAX_MS = 30000,
    /* For a session to reach its new owner. */
    RESUME_PATIENCE_MS = 60000,
    RESUME_PAUSE_MS = 200,
};

const char *conversation_job_subject(struct actor_job *job)
{
    struct json member = scan_get(job->params, "member");
    const char *id = scan_text(scan_get(member.kind ? member : job_request(job), "conversationId"), &job->arena);
    return conversation_check_id(id, "conversationId", &job->error) ? id : NULL;
}

static bool run_interrupt(struct actor_job *job)
{
    const char *id = conversation_job_subject(job);
    struct conversation conversation;
    if (!id)
        return false;
    LIVE_AUTO struct live *live = live_enter(&job->tenant, id);
    emit_boolean(&job->result, "interrupted", live->is_running);
    live_interrupt(live);
    return conversation_load(job, id, &conversation);
}

static bool run_delete(struct actor_job *job)
{
    const char *id = conversation_job_subject(job);
    struct conversation conversation;
    if (!id)
        return false;
    LIVE_AUTO struct live *live = live_enter(&job->tenant, id);
    while (live->is_running)
        live_interrupt(live);
    emit_boolean(&job->result, "ok", true);
    return conversation_load(job, id, &conversation) && conversation_delete(job, &conversation);
}

struct page {
    const char *agent;
    struct number offset, limit;
};

static bool read_page(struct actor_job *job, struct page *page)
{
    static const struct field fields[] = {
        { FIELD("agent", FIELD_TEXT, struct page, agent) },
        { FIELD("offset", FIELD_NUMBER, struct page, offset) },
        { FIELD("limit", FIELD_NUMBER, struct page, limit) },
        { 0 },
    };
    return fields_read(fields, job_request(job), page, &job->arena, &job->error);
}

static bool run_list(struct actor_job *job)
{
    BUFFER_AUTO struct buffer conversations = { 0 };
    struct page page = { 0 };
    if (!read_page(job, &page) || !conversations_list(job, &conversations))
        return false;
    uint64_t total = 0, end = page.offset.value + lesser(number_or(page.limit, LIST_DEFAULT), LIST_MAX);
    emit_open(&job->result, "conversations", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&conversations, struct conversation); index++) {
        const struct conversation *conversation = &BUFFER_ITEMS(&conversations, struct conversation)[index];
        if ((page.agent && strcmp(page.agent, conversation->agent) != 0) || total++ < page.offset.value || total > end)
            continue;
        emit_open(&job->result, NULL, '{');
        conversation_emit(conversation, &job->result);
        emit_close(&job->result, '}');
    }
    emit_close(&job->result, ']');
    emit_number(&job->result, "total", total);
    return true;
}

static bool run_get(struct actor_job *job)
{
    const char *id = conversation_job_subject(job);
    struct conversation conversation;
    struct page page = { 0 };
    TRANSCRIPT_AUTO struct transcript transcript = { job, &conversation };
    if (!id || !read_page(job, &page) || !conversation_load(job, id, &conversation) || !transcript_load(&transcript))
        return false;
    size_t index = page.offset.value;
    conversation_emit(&conversation, &job->result);
    emit_open(&job->result, "history", '[');
    for (; index < transcript_count(&transcript) && job->result.size < PAGE_BYTES; index++)
        entry_emit_events(transcript_at(&transcript, index), &job->result);
    emit_close(&job->result, ']');
    if (index < transcript_count(&transcript))
        emit_number(&job->result, "nextOffset", index);
    return true;
}

/* For a member whose broker does not hold its conversation. */
static bool run_events(struct actor_job *job)
{
    const char *id = conversation_job_subject(job);
    BUFFER_AUTO struct buffer params = { 0 };
    struct json page;
    emit_open(&params, NULL, '{');
    emit_text(&params, "conversationId", id);
    emit_raw(&params, "after", scan_get(job_request(job), "after").text);
    emit_number(&params, "wait", lesser(scan_number(scan_get(job_request(job), "wait")), EVENTS_WAIT_MAX_MS));
    emit_close(&params, '}');
    if (!id || !actor_await(job, THE_API_KEY, "harness.events", buffer_slice(&params), &page))
        return false;
    emit_raw(&job->result, "events", scan_get(page, "events").text);
    emit_raw(&job->result, "cursor", scan_get(page, "cursor").text);
    return true;
}

const struct actor_method conversation_jobs[] = {
    { "harness.events", run_events }, { "harness.interrupt", run_interrupt },
    { "harness.delete", run_delete }, { "harness.list", run_list },
    { "harness.get", run_get },       { 0 },
};

/* As its caller, so that it goes to the broker that should run it, which says afresh what the caller may do. */
static bool ask_to_resume(struct actor_job *job, const struct conversation *conversation)
{
    const char *params = arena_format(&job->arena, "{\"conversationId\":\"%s\"}", conversation->id);
    struct json unused;
    for (uint64_t until_ms = clock_steady_ms() + RESUME_PATIENCE_MS;
         !actor_await(job, conversation->caller.text, "harness.resume", slice_of(params), &unused);)
        if ((job->error.status != STATUS_UNAVAILABLE && job->error.status != STATUS_STORE_UNAVAILABLE) ||
            !clock_left_ms(until_ms) || !actor_sleep(job, RESUME_PAUSE_MS))
            return false;
    return true;
}

/* Nobody waits for the run of an agent that has gone. */
static bool resume(struct actor_job *job, struct conversation *conversation)
{
    if (ask_to_resume(job, conversation))
        return true;
    if (job->error.status != STATUS_UNAUTHORIZED && job->error.status != STATUS_NOT_FOUND)
        return false;
    if (!conversation_load(job, conversation->id, conversation))
        return job->error.status == STATUS_NOT_FOUND;
    conversation->is_running.value = false;
    return conversation_store(job, conversation);
}

bool conversations_recover(struct actor_job *job)
{
    BUFFER_AUTO struct buffer conversations = { 0 };
    if (!conversations_list(job, &conversations))
        return false;
    for (size_t index = 0; index < BUFFER_COUNT(&conversations, struct conversation); index++) {
        struct conversation conversation = BUFFER_ITEMS(&conversations, struct conversation)[index];
        const char *id = conversation.id;
        if (conversation.is_running.value && !resume(job, &conversation) && actor_sleep(job, 0))
            log_warning("cannot resume conversation %s: %s", id, job->error.text);
    }
    return true;
}
