#include "common/actor_state.h"

#include "common/emit.h"

static struct buffer params_for(const char *space, struct slice key, struct number if_version)
{
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "sessionId", space);
    emit_string_if(&params, "key", key);
    if (if_version.given)
        emit_number(&params, "ifVersion", if_version.value);
    return params;
}

/* A space that was never written to has no session yet, which leaves the result absent. */
static bool ask(struct actor_job *job, const char *method, struct buffer *params, struct json *result)
{
    *result = (struct json){ 0 };
    emit_close(params, '}');
    return actor_ask(job, method, buffer_slice(params), result) || job->error.status == STATUS_NOT_FOUND;
}

static bool tell(struct actor_job *job, const char *method, struct buffer *params)
{
    emit_close(params, '}');
    return actor_call(job, method, buffer_slice(params));
}

bool state_get(struct actor_job *job, const char *space, struct slice key, struct state_entry *entry)
{
    BUFFER_AUTO struct buffer params = params_for(space, key, ANY_VERSION);
    struct json result;
    *entry = (struct state_entry){ 0 };
    if (!ask(job, "context.get", &params, &result))
        return false;
    entry->version = scan_number(scan_get(result, "version"));
    if (entry->version)
        entry->value = scan_get(result, "value");
    return true;
}

bool state_set(struct actor_job *job, const char *space, struct slice key, struct slice value, struct number if_version)
{
    BUFFER_AUTO struct buffer params = params_for(space, key, if_version);
    emit_raw(&params, "value", value);
    return tell(job, "context.set", &params);
}

bool state_delete(struct actor_job *job, const char *space, struct slice key, struct number if_version)
{
    BUFFER_AUTO struct buffer params = params_for(space, key, if_version);
    return tell(job, "context.delete", &params);
}

bool state_list(struct actor_job *job, const char *space, struct slice prefix, struct json *entries)
{
    BUFFER_AUTO struct buffer list = { 0 };
    emit_open(&list, NULL, '[');
    for (struct json next = { SLICE("null"), KIND_NULL }, page; next.kind; next = scan_get(page, "next")) {
        BUFFER_AUTO struct buffer params = params_for(space, NO_SLICE, ANY_VERSION);
        emit_string_if(&params, "prefix", prefix);
        emit_raw(&params, "after", next.text);
        if (!ask(job, "actor.listState", &params, &page))
            return false;
        SCAN_EACH (entry, scan_get(page, "entries"))
            emit_raw(&list, NULL, entry.value.text);
    }
    emit_close(&list, ']');
    *entries = (struct json){ { arena_text(&job->arena, buffer_slice(&list)), list.size }, KIND_ARRAY, false };
    return true;
}

bool state_drop(struct actor_job *job, const char *space)
{
    BUFFER_AUTO struct buffer params = params_for(space, NO_SLICE, ANY_VERSION);
    return tell(job, "actor.dropState", &params) || job->error.status == STATUS_NOT_FOUND;
}

bool actor_note(struct actor_job *job, const char *session_id, const char *name, const char *type, struct slice data)
{
    BUFFER_AUTO struct buffer params = params_for(session_id, NO_SLICE, ANY_VERSION);
    emit_text(&params, "type", type);
    emit_text(&params, "name", name);
    if (data.size)
        emit_raw(&params, "data", data);
    return tell(job, "actor.note", &params);
}
