#include "session/harness/memory/jobs.h"

#include "common/emit.h"
#include "session/harness/conversation.h"
#include "session/harness/job.h"
#include "session/harness/memory/recall.h"
#include "session/harness/memory/store.h"
#include "session/session.h"

struct request {
    const char *agent, *id, *content, *type_name;
    struct slice query;
    struct json tags;
    struct number limit, is_all;
    enum memory_type type;
};

static bool read_request(struct actor_job *job, struct request *request)
{
    static const struct field fields[] = {
        { FIELD("agent", FIELD_TEXT, struct request, agent) },
        { FIELD("id", FIELD_TEXT, struct request, id) },
        { FIELD("content", FIELD_TEXT, struct request, content) },
        { FIELD("type", FIELD_TEXT, struct request, type_name) },
        { FIELD("query", FIELD_STRING, struct request, query) },
        { FIELD("tags", FIELD_ARRAY, struct request, tags) },
        { FIELD("limit", FIELD_NUMBER, struct request, limit) },
        { FIELD("all", FIELD_FLAG, struct request, is_all) },
        { 0 },
    };
    *request = (struct request){ .type = MEMORY_PINNED };
    if (!fields_read(fields, job_request(job), request, &job->arena, &job->error))
        return false;
    request->agent = request->agent ?: DEFAULT_AGENT;
    if (request->type_name && !memory_type_read(request->type_name, &request->type))
        return fail(&job->error, STATUS_INVALID_PARAMS, "type must be pinned, insight or session");
    return name_check(slice_of(request->agent), "agent", &job->error);
}

static bool run_add(struct actor_job *job)
{
    struct request request;
    if (!read_request(job, &request))
        return false;
    struct memory memory = { .agent = request.agent, request.content, .type = request.type, .source = "operator" };
    SCAN_EACH (tag, request.tags) {
        struct slice text = scan_string(tag.value, &job->arena);
        if (!text.data || text.size > MEMORY_TAG_SIZE_MAX || memory.tags.count == MEMORY_TAGS_MAX)
            return fail(&job->error, STATUS_INVALID_PARAMS, "a memory may have %d tags, each a text of up to %d bytes",
                        MEMORY_TAGS_MAX, MEMORY_TAG_SIZE_MAX);
        memory_add_tag(&memory, text, &job->arena);
    }
    if (!memory_store_add(job, &memory))
        return false;
    memory_emit(&memory, "memory", &job->result);
    return true;
}

static bool run_list(struct actor_job *job)
{
    BUFFER_AUTO struct buffer memories = { 0 };
    struct request request;
    size_t unread_count;
    if (!read_request(job, &request) || !memory_store_read(job, request.agent, &memories, &unread_count))
        return false;
    if (request.query.size)
        memories_rank(&memories, request.query);
    uint64_t room = number_or(request.limit, UINT64_MAX);
    emit_open(&job->result, "memories", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&memories, struct memory) && room; index++) {
        const struct memory *memory = &BUFFER_ITEMS(&memories, struct memory)[index];
        if (request.type_name && memory->type != request.type)
            continue;
        memory_emit(memory, NULL, &job->result);
        room--;
    }
    emit_close(&job->result, ']');
    emit_number(&job->result, "skippedLines", unread_count);
    return true;
}

static bool run_forget(struct actor_job *job)
{
    struct request request;
    size_t count;
    if (!read_request(job, &request))
        return false;
    if (!request.id == !request.is_all.value)
        return fail(&job->error, STATUS_INVALID_PARAMS, "give either the id of a memory or all");
    if (!memory_store_remove(job, request.agent, request.id, &count))
        return false;
    emit_number(&job->result, "forgotten", count);
    return count || !request.id ||
           fail(&job->error, STATUS_NOT_FOUND, "%s has no memory '%.100s'", request.agent, request.id);
}

const struct actor_method memory_jobs[] = {
    { "memory.add", run_add },
    { "memory.list", run_list },
    { "memory.forget", run_forget },
    { 0 },
};
