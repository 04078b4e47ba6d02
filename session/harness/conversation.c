#include "session/harness/conversation.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/emit.h"
#include "session/harness/supervisor/subjob.h"
#include "session/harness/text.h"

#define INDEX_SPACE "@conversations"
#define ID_ALPHABET "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum {
    ID_SIZE_MAX = 48,
};

static const struct field fields[] = {
    { FIELD("conversationId", FIELD_TEXT, struct conversation, id), true },
    { FIELD("agent", FIELD_TEXT, struct conversation, agent), true },
    { FIELD("title", FIELD_TEXT, struct conversation, title) },
    { FIELD("workspace", FIELD_TEXT, struct conversation, workspace) },
    { FIELD("sessionId", FIELD_TEXT, struct conversation, session_id) },
    { FIELD("runId", FIELD_TEXT, struct conversation, run_id) },
    { FIELD("caller", FIELD_OBJECT, struct conversation, caller) },
    { FIELD("skills", FIELD_ARRAY, struct conversation, skills) },
    { FIELD("createdMs", FIELD_NUMBER, struct conversation, created_ms) },
    { FIELD("updatedMs", FIELD_NUMBER, struct conversation, updated_ms) },
    { FIELD("running", FIELD_FLAG, struct conversation, is_running) },
    { 0 },
};

bool conversation_check_id(const char *id, const char *what, struct error *error)
{
    size_t size = strspn(id, ID_ALPHABET);
    return (size && size <= ID_SIZE_MAX && !id[size]) ||
           fail(error, STATUS_INVALID_PARAMS, "%s must be 1 to %d of A-Za-z0-9_-", what, ID_SIZE_MAX);
}

const char *conversation_space_of(struct slice id, struct arena *arena)
{
    return arena_format(arena, "@conversation.%.*s", SLICE_ARGS(id));
}

const char *conversation_space(const struct conversation *conversation, struct arena *arena)
{
    return conversation_space_of(slice_of(conversation->id), arena);
}

bool conversation_load(struct actor_job *job, const char *id, struct conversation *conversation)
{
    struct state_entry entry;
    *conversation = (struct conversation){ 0 };
    if (!state_get(job, INDEX_SPACE, slice_of(id), &entry))
        return false;
    return entry.version ? fields_read(fields, entry.value, conversation, &job->arena, &job->error)
                         : fail(&job->error, STATUS_NOT_FOUND, "there is no conversation '%s'", id);
}

static void emit_common(const struct conversation *conversation, struct buffer *out)
{
    emit_text(out, "conversationId", conversation->id);
    emit_text(out, "agent", conversation->agent);
    emit_text(out, "title", conversation->title);
    emit_string_if(out, "workspace", slice_of(conversation->workspace));
    emit_string_if(out, "sessionId", slice_of(conversation->session_id));
    emit_text(out, "runId", conversation->run_id);
    emit_boolean(out, "running", conversation->is_running.value);
}

bool conversation_store(struct actor_job *job, struct conversation *conversation)
{
    BUFFER_AUTO struct buffer record = { 0 };
    conversation->updated_ms.value = clock_wall_ms();
    conversation->created_ms.value = conversation->created_ms.value ?: conversation->updated_ms.value;
    emit_open(&record, NULL, '{');
    emit_common(conversation, &record);
    emit_raw(&record, "caller", conversation->caller.text);
    emit_raw(&record, "skills", conversation->skills.text);
    emit_number(&record, "createdMs", conversation->created_ms.value);
    emit_number(&record, "updatedMs", conversation->updated_ms.value);
    emit_close(&record, '}');
    return state_set(job, INDEX_SPACE, slice_of(conversation->id), buffer_slice(&record), ANY_VERSION);
}

void conversation_emit(const struct conversation *conversation, struct buffer *out)
{
    emit_common(conversation, out);
    emit_boolean(out, "member", scan_get(conversation->caller, "agent").kind);
    emit_time(out, "createdAt", conversation->created_ms.value);
    emit_time(out, "updatedAt", conversation->updated_ms.value);
}

static int latest_first(const void *left, const void *right)
{
    uint64_t left_ms = ((const struct conversation *)left)->updated_ms.value;
    uint64_t right_ms = ((const struct conversation *)right)->updated_ms.value;
    return (left_ms < right_ms) - (left_ms > right_ms);
}

bool conversations_list(struct actor_job *job, struct buffer *conversations)
{
    struct json entries;
    if (!state_list(job, INDEX_SPACE, NO_SLICE, &entries))
        return false;
    SCAN_EACH (entry, entries) {
        struct conversation conversation = { 0 };
        if (!fields_read(fields, scan_get(entry.value, "value"), &conversation, &job->arena, &job->error))
            return false;
        BUFFER_PUSH(conversations, conversation);
    }
    if (conversations->size)
        qsort(conversations->data, BUFFER_COUNT(conversations, struct conversation), sizeof(struct conversation),
              latest_first);
    return true;
}

/* The record goes last, so that a deletion that was cut off can be repeated. */
bool conversation_delete(struct actor_job *job, const struct conversation *conversation)
{
    return state_drop(job, conversation_space(conversation, &job->arena)) &&
           state_delete(job, INDEX_SPACE, slice_of(conversation->id), ANY_VERSION);
}

void run_event_open(struct buffer *event, const char *type, const char *run_id)
{
    emit_open(event, NULL, '{');
    emit_text(event, "type", type);
    emit_string_if(event, "runId", slice_of(run_id));
}

uint64_t conversation_publish(struct actor_job *job, const struct conversation *conversation, struct slice event,
                              const char *key)
{
    SUBJOB_AUTO struct actor_job step = subjob_of(job, job->cancelled);
    BUFFER_AUTO struct buffer params = { 0 };
    struct json result;
    emit_open(&params, NULL, '{');
    emit_text(&params, "sessionId", conversation_space(conversation, &step.arena));
    emit_text(&params, "topic", conversation->run_id);
    emit_string_if(&params, "key", slice_of(key));
    emit_raw(&params, "payload", event);
    emit_close(&params, '}');
    /* A model may lay its JSON out on several lines, and readers pass an event on as one. */
    text_join_lines(&params, 0);
    if (actor_ask(&step, "topic.publish", buffer_slice(&params), &result))
        return scan_number(scan_get(result, "seq"));
    job->error = step.error;
    return 0;
}
