/*
 * The audit trail: a log in a reserved session, which only actors can add to and nobody can change. That log is
 * bounded, so each run also keeps its own entries in its directory, where no flood of later ones can push them out.
 */
#include "common/clock.h"
#include "common/fields.h"
#include "session/harness/job.h"
#include "session/harness/supervisor/run.h"

#define IN_TRAIL "{\"sessionId\":\"@audit\","

enum {
    UNWRITTEN_SIZE_MAX = 1 << 20,
    PAGE_SIZE_MAX = 1000,
};

static void emit_entry(const struct run *run, const char *action, struct slice metadata, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_time(out, "createdAt", clock_wall_ms());
    emit_text(out, "action", action);
    emit_open(out, "metadata", '{');
    emit_text(out, "agentId", run->agent);
    emit_text(out, "runId", run_id(run));
    emit_text(out, "modelId", run->plan.model);
    emit_string_if(out, "sessionId", slice_of(run->plan.session_id));
    SCAN_EACH (entry, ((struct json){ metadata, metadata.size ? KIND_OBJECT : KIND_ABSENT }))
        buffer_format(out, ",%.*s:%.*s", SLICE_ARGS(entry.key.text), SLICE_ARGS(entry.value.text));
    buffer_append_text(out, "}}");
}

bool run_audit(struct run *run, const char *action, struct slice metadata, struct error *error)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, run->cancelled);
    BUFFER_AUTO struct buffer entry = { 0 }, params = { 0 };
    emit_entry(run, action, metadata, &entry);
    buffer_format(&params, IN_TRAIL "\"topic\":\"audit\",\"payload\":%s}", buffer_text(&entry));
    buffer_format(&run->trail, "%s\n", buffer_text(&entry));
    if (actor_call(&job, "topic.publish", buffer_slice(&params)) &&
        (run->trail.size < UNWRITTEN_SIZE_MAX || run_write_trail(run, &job)))
        return true;
    *error = job.error;
    return fail_within(error, "cannot add to the audit trail");
}

static void emit_clipped(struct buffer *out, const char *key, const char *text)
{
    emit_string_if(out, key, slice_head(slice_of(text), 512));
}

bool run_audit_use(const struct tool_use *use, const char *action, const char *note, struct error *error)
{
    BUFFER_AUTO struct buffer metadata = { 0 };
    emit_open(&metadata, NULL, '{');
    emit_clipped(&metadata, "tool", use->tool->name);
    emit_open(&metadata, "resources", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&use->requirements, struct requirement); index++) {
        const struct requirement *requirement = &BUFFER_ITEMS(&use->requirements, struct requirement)[index];
        emit_open(&metadata, NULL, '{');
        emit_clipped(&metadata, "kind", requirement->kind);
        emit_clipped(&metadata, "id", requirement->id);
        emit_clipped(&metadata, "scope", requirement->scope);
        emit_clipped(&metadata, "action", requirement->action);
        emit_close(&metadata, '}');
    }
    emit_close(&metadata, ']');
    emit_clipped(&metadata, "reason", note);
    emit_close(&metadata, '}');
    return run_audit(use->run, action, buffer_slice(&metadata), error);
}

struct audit_query {
    struct slice agent, run, session;
    struct number after, limit;
};

static bool is_wanted(const struct audit_query *query, struct json metadata)
{
    return (!query->agent.size || scan_string_is(scan_get(metadata, "agentId"), query->agent)) &&
           (!query->run.size || scan_string_is(scan_get(metadata, "runId"), query->run)) &&
           (!query->session.size || scan_string_is(scan_get(metadata, "sessionId"), query->session));
}

static void emit_page(const struct audit_query *query, struct json page, struct buffer *out)
{
    struct json messages = scan_get(page, "messages");
    emit_open(out, "entries", '[');
    SCAN_EACH (entry, messages) {
        struct json payload = scan_get(entry.value, "payload");
        if (!is_wanted(query, scan_get(payload, "metadata")))
            continue;
        emit_raw(out, NULL, slice_head(payload.text, payload.text.size - 1));
        emit_raw(out, "seq", scan_get(entry.value, "seq").text);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    uint64_t cursor = scan_number(scan_get(page, "cursor"));
    emit_number(out, "cursor", cursor);
    emit_boolean(out, "more", scan_count(messages));
    emit_number_if(out, "expired", query->after.given ? 0 : cursor - scan_count(messages));
}

bool run_read_audit(struct actor_job *job)
{
    static const struct field fields[] = {
        { FIELD("agent", FIELD_STRING, struct audit_query, agent) },
        { FIELD("runId", FIELD_STRING, struct audit_query, run) },
        { FIELD("sessionId", FIELD_STRING, struct audit_query, session) },
        { FIELD("after", FIELD_NUMBER, struct audit_query, after) },
        { FIELD("limit", FIELD_NUMBER, struct audit_query, limit) },
        { 0 },
    };
    BUFFER_AUTO struct buffer params = { 0 };
    struct audit_query query = { 0 };
    struct json page = { 0 };
    if (!fields_read(fields, job_request(job), &query, &job->arena, &job->error))
        return false;
    buffer_append_text(&params, IN_TRAIL "\"pattern\":\"audit\"");
    if (query.after.given)
        emit_number(&params, "after", query.after.value);
    emit_number(&params, "limit", lesser(query.limit.value ?: PAGE_SIZE_MAX, PAGE_SIZE_MAX));
    emit_close(&params, '}');
    if (!actor_ask(job, "topic.read", buffer_slice(&params), &page) && job->error.status != STATUS_NOT_FOUND)
        return false;
    emit_page(&query, page, &job->result);
    return true;
}
