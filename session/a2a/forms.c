#include "session/a2a/forms.h"

#include "common/emit.h"
#include "common/version.h"

#define MODES "[\"text/plain\",\"application/json\"]"
#define CARD_STRINGS "name description version documentationUrl iconUrl"
#define CARD_LISTS "skills defaultInputModes defaultOutputModes"

enum {
    CARD_SIZE_MAX = 64 * 1024,
};

static const char *const phase_names[A2A_PHASE_COUNT] = {
    "TASK_STATE_SUBMITTED", "TASK_STATE_WORKING", "TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED",
    "TASK_STATE_COMPLETED", "TASK_STATE_FAILED",  "TASK_STATE_CANCELED",       "TASK_STATE_REJECTED",
};

const char *a2a_phase_name(enum a2a_phase phase)
{
    return phase < A2A_PHASE_COUNT ? phase_names[phase] : "TASK_STATE_UNSPECIFIED";
}

enum a2a_phase a2a_phase_of(struct json name)
{
    enum a2a_phase phase = 0;
    while (phase < A2A_PHASE_COUNT && !scan_string_is(name, slice_of(phase_names[phase])))
        phase++;
    return phase;
}

static bool is_part(struct json part)
{
    int count = scan_get(part, "data").kind != KIND_ABSENT;
    for (const char *const *key = (const char *const[]){ "text", "raw", "url", NULL }; *key; key++)
        count += scan_get(part, *key).kind == KIND_STRING;
    return count == 1;
}

bool a2a_check_parts(struct json parts, struct error *error)
{
    size_t index = 0;
    if (parts.kind != KIND_ARRAY || !scan_count(parts))
        return fail(error, STATUS_INVALID_PARAMS, "parts must be a list of at least one part");
    SCAN_EACH (entry, parts) {
        if (!is_part(entry.value))
            return fail(error, STATUS_INVALID_PARAMS,
                        "parts[%zu] must have exactly one of the strings text, raw and url, or data", index);
        index++;
    }
    return true;
}

/* The strings are joined as they are written, so that every escape stays. */
static void emit_joined_text(struct json parts, struct buffer *out)
{
    const char *separator = "";
    emit_raw(out, NULL, SLICE("\""));
    SCAN_EACH (entry, parts) {
        struct slice quoted = scan_get(entry.value, "text").text;
        buffer_append_text(out, separator);
        buffer_append_bytes(out, quoted.data + 1, quoted.size - 2);
        separator = "\\n";
    }
    buffer_append_byte(out, '"');
}

void a2a_emit_payload(struct json parts, struct buffer *out)
{
    size_t count = 0, text_count = 0;
    struct json data = { 0 };
    SCAN_EACH (entry, parts) {
        count++;
        text_count += scan_get(entry.value, "text").kind == KIND_STRING;
        data = scan_get(entry.value, "data");
    }
    if (text_count == count) {
        emit_joined_text(parts, out);
    } else if (count == 1 && data.kind) {
        emit_raw(out, NULL, data.text);
    } else {
        emit_open(out, NULL, '{');
        emit_raw(out, "parts", parts.text);
        emit_close(out, '}');
    }
}

void a2a_emit_parts(struct slice payload, struct buffer *out)
{
    struct json value;
    struct error ignored;
    scan_document(payload, &value);
    if (a2a_check_parts(scan_get(value, "parts"), &ignored) && scan_count(value) == 1) {
        emit_raw(out, "parts", scan_get(value, "parts").text);
        return;
    }
    emit_open(out, "parts", '[');
    emit_open(out, NULL, '{');
    /* To a protobuf reader, data that is null is no content at all. */
    if (value.kind <= KIND_NULL)
        emit_text(out, "text", "");
    else
        emit_raw(out, value.kind == KIND_STRING ? "text" : "data", value.text);
    buffer_append_text(out, "}]");
}

static void emit_status(const struct a2a_step *step, struct buffer *out)
{
    emit_open(out, "status", '{');
    emit_text(out, "state", a2a_phase_name(step->phase));
    /* A keyed message is the caller's own, and says nothing of the status. */
    if (step->message.size && !step->entry.key.size)
        emit_raw(out, "message", step->message);
    emit_time(out, "timestamp", step->time_ms);
    emit_close(out, '}');
}

static void emit_history(const struct a2a_task *task, uint64_t count_max, struct buffer *out)
{
    size_t first = a2a_step_count(task);
    while (first && count_max)
        count_max -= a2a_step_at(task, --first)->message.size > 0;
    emit_open(out, "history", '[');
    for (; first < a2a_step_count(task); first++)
        if (a2a_step_at(task, first)->message.size)
            emit_raw(out, NULL, a2a_step_at(task, first)->message);
    emit_close(out, ']');
}

void a2a_emit_task(const struct a2a_task *task, struct a2a_view view, struct buffer *out)
{
    const struct a2a_step *last = a2a_last_step(task);
    emit_string(out, "id", task->entry.key);
    emit_string(out, "contextId", task->context_id);
    emit_status(last, out);
    if (view.has_artifacts) {
        emit_open(out, "artifacts", '[');
        buffer_append(out, last->artifact);
        emit_close(out, ']');
    }
    if (view.history_max)
        emit_history(task, view.history_max, out);
}

static void open_update(const struct a2a_task *task, const char *kind, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_open(out, kind, '{');
    emit_string(out, "taskId", task->entry.key);
    emit_string(out, "contextId", task->context_id);
}

void a2a_emit_updates(const struct a2a_step *step, struct buffer *out)
{
    if (step->artifact.size) {
        open_update(step->task, "artifactUpdate", out);
        emit_raw(out, "artifact", step->artifact);
        emit_boolean(out, "lastChunk", true);
        buffer_append_text(out, "}}");
    }
    open_update(step->task, "statusUpdate", out);
    emit_status(step, out);
    buffer_append_text(out, "}}");
}

static void emit_interface(const char *url, const char *binding, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_text(out, "url", url);
    emit_text(out, "protocolBinding", binding);
    emit_text(out, "protocolVersion", A2A_VERSION);
    emit_close(out, '}');
}

/* The chosen member if there is one. */
static void emit_either(struct json chosen, const char *key, const char *fallback, struct buffer *out)
{
    struct json value = scan_get(chosen, key);
    if (value.kind || fallback)
        emit_raw(out, key, value.kind ? value.text : slice_of(fallback));
}

static void emit_identity(const struct publication *publication, struct buffer *out)
{
    BUFFER_AUTO struct buffer name = { 0 };
    struct json chosen = { publication->card, KIND_OBJECT };
    emit_quoted(&name, publication->entry.key);
    emit_either(chosen, "name", buffer_text(&name), out);
    emit_either(chosen, "description", "\"An agent in a Shoal session.\"", out);
}

static void emit_choices(const struct publication *publication, struct buffer *out)
{
    BUFFER_AUTO struct buffer skills = { 0 };
    struct json chosen = { publication->card, KIND_OBJECT };
    buffer_append_text(&skills, "[{\"id\":\"general\",\"tags\":[\"general\"]");
    emit_identity(publication, &skills);
    buffer_append_text(&skills, "}]");
    emit_identity(publication, out);
    emit_either(chosen, "version", "\"" SHOAL_RELEASE "\"", out);
    emit_either(chosen, "skills", buffer_text(&skills), out);
    emit_either(chosen, "defaultInputModes", MODES, out);
    emit_either(chosen, "defaultOutputModes", MODES, out);
    emit_either(chosen, "provider", NULL, out);
    emit_either(chosen, "documentationUrl", NULL, out);
    emit_either(chosen, "iconUrl", NULL, out);
}

void a2a_emit_card(const struct publication *publication, const char *url, struct buffer *out)
{
    emit_choices(publication, out);
    emit_open(out, "supportedInterfaces", '[');
    emit_interface(url, "JSONRPC", out);
    emit_interface(url, "HTTP+JSON", out);
    buffer_append_text(out, "],\"capabilities\":{\"streaming\":true,\"pushNotifications\":false},"
                            "\"securitySchemes\":{\"bearer\":{\"httpAuthSecurityScheme\":{\"scheme\":\"Bearer\"}}},"
                            "\"securityRequirements\":[{\"schemes\":{\"bearer\":{\"list\":[]}}}]");
}

static bool check_skills(struct json skills, struct error *error)
{
    SCAN_EACH (skill, skills)
        if (scan_get(skill.value, "id").kind != KIND_STRING || scan_get(skill.value, "name").kind != KIND_STRING ||
            scan_get(skill.value, "description").kind != KIND_STRING ||
            scan_get(skill.value, "tags").kind != KIND_ARRAY)
            return fail(error, STATUS_INVALID_PARAMS, "card: each skill needs an id, a name, a description and tags");
    return true;
}

bool a2a_check_card(struct json card, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (card.text.size > CARD_SIZE_MAX)
        return fail(error, STATUS_TOO_LARGE, "a card may have %d bytes", CARD_SIZE_MAX);
    SCAN_EACH (entry, card) {
        struct slice key = scan_string(entry.key, &arena);
        enum kind kind = slice_lists(SLICE(CARD_STRINGS), ' ', key) ? KIND_STRING
                         : slice_lists(SLICE(CARD_LISTS), ' ', key) ? KIND_ARRAY
                         : slice_is(key, "provider")                ? KIND_OBJECT
                                                                    : KIND_ABSENT;
        if (entry.value.kind != kind)
            return fail(error, STATUS_INVALID_PARAMS,
                        "card: '%.*s' is not one of the strings (" CARD_STRINGS "), the lists (" CARD_LISTS
                        ") or the object provider",
                        SLICE_ARGS(slice_head(key, NAME_SIZE_MAX)));
    }
    return check_skills(scan_get(card, "skills"), error);
}
