#include "broker/methods/a2a_tasks.h"

#include <inttypes.h>
#include <time.h>

#include "common/encoding.h"
#include "session/a2a/forms.h"
#include "session/a2a/published.h"

enum {
    PAGE_SIZE_DEFAULT = 50,
    PAGE_SIZE_MAX = 100,
};

/* The members of all requests, and of a send's configuration. */
struct request {
    struct slice id, context_id;
    const char *page_token, *changed_after;
    struct number history_length, page_size, includes_artifacts, returns_at_once;
    struct json message, configuration, status;
};

static const struct field request_fields[] = {
    { FIELD("id", FIELD_STRING, struct request, id) },
    { FIELD("contextId", FIELD_STRING, struct request, context_id) },
    { FIELD("pageToken", FIELD_TEXT, struct request, page_token) },
    { FIELD("statusTimestampAfter", FIELD_TEXT, struct request, changed_after) },
    { FIELD("historyLength", FIELD_NUMBER, struct request, history_length) },
    { FIELD("pageSize", FIELD_NUMBER, struct request, page_size) },
    { FIELD("includeArtifacts", FIELD_FLAG, struct request, includes_artifacts) },
    { FIELD("returnImmediately", FIELD_FLAG, struct request, returns_at_once) },
    { FIELD("message", FIELD_OBJECT, struct request, message) },
    { FIELD("configuration", FIELD_OBJECT, struct request, configuration) },
    { FIELD("status", FIELD_ANY, struct request, status) },
    { 0 },
};

const struct publication *a2a_require_publication(struct call *call)
{
    const struct publication *publication = publication_find(call->session, call->args.name);
    if (call->peer->credential == CREDENTIAL_AGENT && !slice_equals(call->args.name, call->member->name))
        error_set(call->error, STATUS_FORBIDDEN, "an agent may read only its own tasks");
    else if (!publication)
        error_set(call->error, STATUS_UNKNOWN_RECIPIENT, "'%.*s' is not published",
                  SLICE_ARGS(slice_head(call->args.name, NAME_SIZE_MAX)));
    else
        return publication;
    return NULL;
}

static bool read_members(struct call *call, struct json object, struct request *request)
{
    return !object.kind || fields_read(request_fields, object, request, &call->arena, call->error);
}

static bool read_request(struct call *call, struct request *request)
{
    *request = (struct request){ 0 };
    return a2a_require_publication(call) && read_members(call, call->args.payload, request) &&
           read_members(call, request->configuration, request);
}

static struct a2a_task *read_task(struct call *call, struct request *request)
{
    if (!read_request(call, request) || !(request->id.size || fail(call->error, STATUS_INVALID_PARAMS, "Missing id")))
        return NULL;
    return a2a_task_require(call->session, call->args.name, request->id, call->error);
}

static void emit_task(struct call *call, const char *key, const struct a2a_task *task, const struct request *request)
{
    struct a2a_view view = { number_or(request->history_length, UINT64_MAX), key || request->includes_artifacts.value };
    emit_open(call->result, key, '{');
    a2a_emit_task(task, view, call->result);
    emit_close(call->result, '}');
}

/* The cursor is where a2a.updates goes on from. */
static bool answer_with(struct call *call, const struct a2a_task *task, const struct request *request)
{
    emit_task(call, "task", task, request);
    emit_number(call->result, "cursor", a2a_step_count(task));
    return true;
}

/* A send that waits is run again at each wake, and is then the repeat of a message that is known. */
bool a2a_handle_send(struct call *call)
{
    struct request request;
    char task_id[] = "a2a-0123456789abcdef", context_id[33];
    if (!read_request(call, &request))
        return false;
    if (!request.message.kind)
        return fail(call->error, STATUS_INVALID_PARAMS, "Missing message");
    random_hex(task_id + strlen("a2a-"), sizeof task_id - sizeof "a2a-");
    random_hex(context_id, sizeof context_id - 1);
    struct a2a_request sent = { call->args.name, request.message, slice_of(task_id), slice_of(context_id),
                                .is_repeat = call->progress };
    const struct a2a_task *task = a2a_task_send(call->session, &sent, call->error);
    if (!task)
        return false;
    call->progress = 1;
    bool waits = !request.returns_at_once.value && !a2a_is_at_rest(a2a_last_step(task)->phase);
    return (waits && call_wait(call, &call->room->waiting[CHANGE_QUESTIONS], call->args.wait.value)) ||
           answer_with(call, task, &request);
}

bool a2a_handle_get(struct call *call)
{
    struct request request;
    const struct a2a_task *task = read_task(call, &request);
    return task && answer_with(call, task, &request);
}

bool a2a_handle_cancel(struct call *call)
{
    struct request request;
    struct a2a_task *task = read_task(call, &request);
    return task && a2a_task_cancel(call->session, task, call->error) && answer_with(call, task, &request);
}

bool a2a_handle_subscribe(struct call *call)
{
    struct request request;
    const struct a2a_task *task = read_task(call, &request);
    if (task && a2a_is_final(a2a_last_step(task)->phase))
        return fail(call->error, STATUS_UNSUPPORTED, "the task is over; GetTask has its result");
    return task && answer_with(call, task, &request);
}

bool a2a_handle_updates(struct call *call)
{
    const struct a2a_task *task = a2a_task_require(call->session, call->args.name, call->args.key, call->error);
    if (!task)
        return false;
    uint64_t cursor = call->args.after.value;
    enum a2a_phase phase = a2a_last_step(task)->phase;
    bool has_news = cursor < a2a_step_count(task) || a2a_is_final(phase);
    if (!has_news && call_wait(call, &call->room->waiting[CHANGE_EVENTS], call->args.wait.value))
        return true;
    emit_open(call->result, "updates", '[');
    for (; cursor < a2a_step_count(task) && call_has_room(call); cursor++)
        a2a_emit_updates(a2a_step_at(task, cursor), call->result);
    emit_close(call->result, ']');
    emit_number(call->result, "cursor", cursor);
    emit_boolean(call->result, "ended", has_news && cursor >= a2a_step_count(task) && a2a_is_at_rest(phase));
    return true;
}

struct filter {
    struct slice agent, context_id;
    enum a2a_phase phase; /* A2A_PHASE_COUNT for any. */
    uint64_t since_ms, before_seq;
};

static bool read_time(const char *text, uint64_t *time_ms)
{
    struct tm parts = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    uint64_t fraction_ms = 0;
    if (rest && *rest == '.')
        for (unsigned weight = 100; *++rest >= '0' && *rest <= '9'; weight /= 10)
            fraction_ms += (uint64_t)(*rest - '0') * weight;
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return false;
    time_t offset = parts.tm_gmtoff, seconds = timegm(&parts) - offset;
    *time_ms = seconds < 0 ? 0 : (uint64_t)seconds * 1000 + fraction_ms;
    return true;
}

static bool read_filter(struct call *call, const struct request *request, struct filter *filter)
{
    struct json token;
    *filter = (struct filter){ call->args.name, request->context_id, a2a_phase_of(request->status), 0, UINT64_MAX };
    if (request->status.kind > KIND_NULL && !scan_string_is(request->status, slice_of(a2a_phase_name(filter->phase))))
        return fail(call->error, STATUS_INVALID_PARAMS, "status must be a state such as TASK_STATE_WORKING");
    if (request->page_size.given && (!request->page_size.value || request->page_size.value > PAGE_SIZE_MAX))
        return fail(call->error, STATUS_INVALID_PARAMS, "pageSize must be from 1 to %d", PAGE_SIZE_MAX);
    if (slice_of(request->changed_after).size && !read_time(request->changed_after, &filter->since_ms))
        return fail(call->error, STATUS_INVALID_PARAMS, "statusTimestampAfter must be like 2026-01-31T10:00:00Z");
    return !slice_of(request->page_token).size ||
           (!scan_document(slice_of(request->page_token), &token) && scan_unsigned(token, &filter->before_seq)) ||
           fail(call->error, STATUS_INVALID_PARAMS, "pageToken must be an earlier page's nextPageToken");
}

static bool passes(const struct a2a_task *task, const struct filter *filter)
{
    const struct a2a_step *last = a2a_last_step(task);
    return slice_equals(task->agent, filter->agent) && last->time_ms >= filter->since_ms &&
           (!filter->context_id.size || slice_equals(task->context_id, filter->context_id)) &&
           (filter->phase == A2A_PHASE_COUNT || last->phase == filter->phase);
}

bool a2a_handle_list(struct call *call)
{
    BUFFER_AUTO struct buffer found = { 0 };
    struct request request;
    struct filter filter;
    if (!read_request(call, &request) || !read_filter(call, &request, &filter))
        return false;
    size_t total = 0;
    TABLE_EACH (struct a2a_task, task, &call->session->a2a->tasks) {
        total += passes(task, &filter);
        if (passes(task, &filter) && a2a_last_step(task)->seq < filter.before_seq)
            BUFFER_PUSH(&found, task);
    }
    struct a2a_task **tasks = BUFFER_ITEMS(&found, struct a2a_task *);
    uint64_t page_size = number_or(request.page_size, PAGE_SIZE_DEFAULT),
             left = BUFFER_COUNT(&found, struct a2a_task *);
    emit_open(call->result, "tasks", '[');
    for (uint64_t count = 0; left && count < page_size && call_has_room(call); count++)
        emit_task(call, NULL, tasks[--left], &request);
    emit_close(call->result, ']');
    emit_text(call->result, "nextPageToken",
              left ? arena_format(&call->arena, "%" PRIu64, a2a_last_step(tasks[left])->seq) : "");
    emit_number(call->result, "pageSize", page_size);
    emit_number(call->result, "totalSize", total);
    return true;
}
