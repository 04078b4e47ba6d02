#include "session/harness/stream/request.h"

#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/fields.h"
#include "common/utf8.h"

/* So that a guest reaches neither the memory nor the policy of the operator's agents. */
#define GUEST_PREFIX "api:"

enum {
    ID_DIGITS = 32,
    HISTORY_KEPT = 8,
};

static bool check_shape(struct json body, struct arena *arena, struct error *error)
{
    struct shape {
        struct slice text;
        struct json value;
        struct number flag;
    } unused;
    static const struct field fields[] = {
        { FIELD("message", FIELD_STRING, struct shape, text) },
        { FIELD("history", FIELD_ARRAY, struct shape, value) },
        { FIELD("mentions", FIELD_OBJECT, struct shape, value) },
        { FIELD("attachments", FIELD_ARRAY, struct shape, value) },
        { FIELD("resumable", FIELD_FLAG, struct shape, flag) },
        { 0 },
    };
    return fields_read(fields, body, &unused, arena, error);
}

/* Only a stream's conversation can be named, and only by who was told its id. */
static bool read_last_event(struct stream_request *request, struct slice id, struct arena *arena, struct error *error)
{
    struct slice conversation = slice_split(&id, ':');
    struct json count;
    request->conversation_id = arena_text(arena, conversation);
    request->is_resumable = request->is_resumed = true;
    return (slice_starts_with(conversation, SLICE(STREAM_PREFIX)) &&
            is_hex(request->conversation_id + strlen(STREAM_PREFIX), ID_DIGITS) && id.size &&
            !scan_document(id, &count) && scan_unsigned(count, &request->frames_seen)) ||
           fail(error, STATUS_INVALID_PARAMS, "Last-Event-ID is not the id of an event of this route");
}

bool stream_request_read(struct stream_request *request, struct slice text, struct slice last_event_id, bool is_guest,
                         struct arena *arena, struct error *error)
{
    char digits[ID_DIGITS + 1];
    text = slice_trimmed(utf8_skip_mark(text));
    text = text.size ? (struct slice){ arena_text(arena, text), text.size } : SLICE("{}");
    *request = (struct stream_request){ .is_guest = is_guest };
    if (scan_document(text, &request->body) || request->body.kind != KIND_OBJECT)
        return fail(error, STATUS_INVALID_PARAMS, "the body must be a JSON object");
    const char *agent = scan_text(scan_get(scan_get(request->body, "mentions"), "agent"), arena);
    request->agent = arena_format(arena, "%s%s", is_guest ? GUEST_PREFIX : "", *agent ? agent : "sandbank-agent");
    request->is_resumable = scan_is_true(scan_get(request->body, "resumable"));
    random_hex(digits, ID_DIGITS);
    request->conversation_id = arena_format(arena, STREAM_PREFIX "%s", digits);
    return check_shape(request->body, arena, error) &&
           (!last_event_id.size || read_last_event(request, last_event_id, arena, error));
}

static struct slice text_in(struct json object, const char *key, struct arena *arena)
{
    return slice_trimmed(scan_string(scan_get(object, key), arena));
}

struct slice stream_request_prompt(struct json body, struct arena *arena)
{
    struct slice cleaned = text_in(scan_get(body, "mentions"), "cleanedMessage", arena);
    return cleaned.size ? cleaned : text_in(body, "message", arena);
}

static bool has_role(struct json item, const char *role)
{
    return scan_string_is(scan_get(item, "role"), slice_of(role));
}

/* Some clients end the history with the new message, and some send it only there. */
static struct slice split_history(struct json body, struct buffer *items, struct arena *arena)
{
    struct slice prompt = stream_request_prompt(body, arena);
    struct json last = { 0 };
    SCAN_EACH (entry, scan_get(body, "history"))
        if ((has_role(entry.value, "user") || has_role(entry.value, "assistant")) &&
            text_in(entry.value, "content", arena).size) {
            last = entry.value;
            BUFFER_PUSH(items, last);
        }
    struct slice said = text_in(last, "content", arena);
    if (!has_role(last, "user") ||
        (prompt.size && !slice_equals(said, prompt) && !slice_equals(said, text_in(body, "message", arena))))
        return prompt.size ? prompt : SLICE("Say in a sentence what you can do.");
    items->size -= sizeof last;
    return prompt.size ? prompt : said;
}

static void append_attachments(struct json attachments, struct buffer *message, struct arena *arena)
{
    if (scan_count(attachments))
        buffer_append_text(message, "\n\nAttachments, without their content:");
    SCAN_EACH (entry, attachments) {
        struct slice type = text_in(entry.value, "mediaType", arena);
        buffer_format(message, "\n- %.*s", SLICE_ARGS(text_in(entry.value, "name", arena)));
        if (type.size)
            buffer_format(message, ", %.*s", SLICE_ARGS(type));
        if (scan_get(entry.value, "size").kind == KIND_NUMBER)
            buffer_format(message, ", %.*s bytes", SLICE_ARGS(scan_get(entry.value, "size").text));
    }
}

void stream_request_emit_send(const struct stream_request *request, struct buffer *params)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer message = { 0 }, items = { 0 };
    buffer_append(&message, split_history(request->body, &items, &arena));
    append_attachments(scan_get(request->body, "attachments"), &message, &arena);
    buffer_append_text(params, "{\"create\":true,\"public\":true,\"settings\":{\"api\":\"chat\"}");
    emit_text(params, "conversationId", request->conversation_id);
    emit_text(params, "agent", request->agent);
    emit_text(params, "workspace", request->is_guest ? STREAM_GUESTS_WORKSPACE : NULL);
    emit_string(params, "message", buffer_slice(&message));
    emit_raw(params, "request", request->body.text);
    emit_open(params, "history", '[');
    size_t count = BUFFER_COUNT(&items, struct json);
    for (size_t index = count - lesser(count, HISTORY_KEPT); index < count; index++)
        emit_raw(params, NULL, BUFFER_ITEMS(&items, struct json)[index].text);
    emit_close(params, ']');
}
