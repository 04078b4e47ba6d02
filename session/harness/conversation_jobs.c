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
    LIVE_AUTO struct live *live = live_enter(id);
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
    LIVE_AUTO struct live *live = live_enter(id);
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

const struct actor_method conversation_jobs[] = {
    { "harness.interrupt", run_interrupt },
    { "harness.delete", run_delete },
    { "harness.list", run_list },
    { "harness.get", run_get },
    { 0 },
};

/* As its caller, so that the broker says afresh what that may do. Nobody waits for the run of an agent that has gone.
 */
static void resume(struct actor_job *job, struct conversation *conversation)
{
    const char *params = arena_format(&job->arena, "{\"conversationId\":\"%s\"}", conversation->id);
    struct json unused;
    if (actor_ask_for(job, conversation->caller.text, "harness.resume", slice_of(params), &unused))
        return;
    conversation->is_running.value = job->error.status != STATUS_UNAUTHORIZED && job->error.status != STATUS_NOT_FOUND;
    if ((conversation->is_running.value || !conversation_store(job, conversation)) && actor_sleep(job, 0))
        log_warning("cannot resume conversation %s: %s", conversation->id, job->error.text);
}

bool conversations_recover(struct actor_job *job)
{
    BUFFER_AUTO struct buffer conversations = { 0 };
    if (!conversations_list(job, &conversations))
        return false;
    for (size_t index = 0; index < BUFFER_COUNT(&conversations, struct conversation); index++)
        if (BUFFER_ITEMS(&conversations, struct conversation)[index].is_running.value)
            resume(job, &BUFFER_ITEMS(&conversations, struct conversation)[index]);
    return true;
}
