#include "session/message.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/memory.h"
#include "common/scan.h"

/*
 * Small messages come and go by the hundred each turn, which is more than malloc keeps at hand. Their blocks are kept
 * here instead, by size. Under AddressSanitizer none is, so that it still sees every message freed.
 */
enum {
    CLASS_STEP = 64,
    CLASS_COUNT = 17,
#ifdef __SANITIZE_ADDRESS__
    SPARES_MAX = 0,
#else
    SPARES_MAX = 1024,
#endif
};

static _Thread_local struct spares {
    struct spare {
        struct spare *next;
    } * first;
    int count;
} spares_by_class[CLASS_COUNT];

static struct message *take_block(size_t size_class)
{
    struct spares *spares = size_class < CLASS_COUNT ? &spares_by_class[size_class] : NULL;
    struct spare *spare = spares ? spares->first : NULL;
    if (!spare)
        return memory_resize(NULL, size_class * CLASS_STEP);
    *spares = (struct spares){ spare->next, spares->count - 1 };
    return (struct message *)spare;
}

static void give_block(struct message *message)
{
    struct spares *spares = message->size_class < CLASS_COUNT ? &spares_by_class[message->size_class] : NULL;
    if (!spares || spares->count >= SPARES_MAX) {
        free(message);
        return;
    }
    struct spare *spare = memcpy(message, &(struct spare){ spares->first }, sizeof *spare);
    *spares = (struct spares){ spare, spares->count + 1 };
}

const char *message_priority(uint64_t flags)
{
    return flags & FLAG_STEER ? "steer" : "normal";
}

/* Copies bytes to `*at`, advances it, and returns the copy. */
static struct slice put(char **at, struct slice bytes)
{
    if (!bytes.size)
        return NO_SLICE;
    struct slice copy = { *at, bytes.size };
    *at = slice_put(*at, bytes);
    return copy;
}

static bool is_plain(struct slice text)
{
    return !text.size || scan_skip_plain_scalar(text.data, text.data + text.size) == text.data + text.size;
}

/* Returns the text itself, decoded. That is within the JSON unless it needs escapes, when it is kept at `*spare`. */
static struct slice put_string(char **at, struct slice text, char **spare, struct buffer *scratch)
{
    if (!*spare) {
        *at = PUT_LITERAL(*at, "\"");
        text = put(at, text);
        *at = PUT_LITERAL(*at, "\"");
        return text;
    }
    scratch->size = 0;
    emit_quoted(scratch, text);
    put(at, buffer_slice(scratch));
    return put(spare, text);
}

struct message *message_new(const struct record *record, struct buffer *scratch)
{
    static const char frame[] = "{'from':'','to':null,'type':'','payload':,'priority':'normal','timestamp':''";
    struct slice payload = record->value.size ? record->value : SLICE("null");
    size_t names_size = record->name.size + record->target.size + record->label.size;
    bool has_escapes = !is_plain(record->name) || !is_plain(record->target) || !is_plain(record->label);
    size_t json_size_max = sizeof frame + CLOCK_STAMP_SIZE + payload.size + names_size * (has_escapes ? 6 : 1);
    size_t size_class = (sizeof(struct message) + json_size_max + (has_escapes ? names_size : 0)) / CLASS_STEP + 1;
    struct message *message = take_block(size_class);
    char *at = message->bytes, *spare = has_escapes ? at + json_size_max : NULL;
    message->references = 1;
    message->mailboxes = 0;
    message->size_class = (uint32_t)size_class;
    message->flags = (uint32_t)record->flags & ~(uint32_t)(FLAG_SEEN | FLAG_PARKED);
    message->id = record->id;
    message->time_ms = record->time_ms;
    at = PUT_LITERAL(at, "{\"from\":");
    message->from = put_string(&at, record->name, &spare, scratch);
    at = record->target.size ? PUT_LITERAL(at, ",\"to\":") : PUT_LITERAL(at, ",\"to\":null");
    message->to = record->target.size ? put_string(&at, record->target, &spare, scratch) : NO_SLICE;
    at = PUT_LITERAL(at, ",\"type\":");
    message->type = put_string(&at, record->label, &spare, scratch);
    at = PUT_LITERAL(at, ",\"payload\":");
    message->payload = put(&at, payload);
    at = record->flags & FLAG_STEER ? PUT_LITERAL(at, ",\"priority\":\"steer\",\"timestamp\":\"")
                                    : PUT_LITERAL(at, ",\"priority\":\"normal\",\"timestamp\":\"");
    at = PUT_LITERAL(mempcpy(at, clock_stamp(record->time_ms), CLOCK_STAMP_SIZE), "\"");
    message->json = (struct slice){ message->bytes, (size_t)(at - message->bytes) };
    return message;
}

struct message *message_ref(struct message *message)
{
    message->references++;
    return message;
}

void message_unref(struct message *message)
{
    if (--message->references == 0)
        give_block(message);
}

char *message_put_ending(const struct message *message, uint64_t deliveries, char *at)
{
    if (deliveries) {
        at = put_digits(PUT_LITERAL(at, ",\"id\":"), message->id);
        at = put_digits(PUT_LITERAL(at, ",\"deliveries\":"), deliveries);
        if (message->flags & FLAG_EXPECTS_REPLY)
            at = PUT_LITERAL(at, ",\"expectsReply\":true");
    }
    return PUT_LITERAL(at, "}");
}

void message_emit(const struct message *message, uint64_t deliveries, struct buffer *out)
{
    emit_raw(out, NULL, message->json);
    char *end = message_put_ending(message, deliveries, buffer_reserve(out, MESSAGE_ENDING_SIZE_MAX));
    out->size = (size_t)(end - out->data);
}
