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
    __builtin_prefetch(spare->next, 1);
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
static HOT_INLINE struct slice put(char **at, struct slice bytes)
{
    struct slice copy = { bytes.size ? *at : NULL, bytes.size };
    *at = slice_put(*at, bytes);
    return copy;
}

/* Read from bytes that have just been written, a stamp would stall the copy. Most are the same as the one before. */
static char *put_stamp(char *at, uint64_t time_ms)
{
    static _Thread_local char stamp[CLOCK_STAMP_SIZE];
    static _Thread_local uint64_t stamped_ms = CLOCK_NEVER;
    if (stamped_ms != time_ms)
        memcpy(stamp, clock_stamp(time_ms), sizeof stamp);
    stamped_ms = time_ms;
    return mempcpy(at, stamp, sizeof stamp);
}

static size_t names_size(const struct record *record)
{
    return record->name.size + record->target.size + record->label.size;
}

/* The record's names are copied as they are. There is room for `spare_size` bytes after the JSON. */
static struct message *encode(const struct record *record, size_t spare_size)
{
    static const char frame[] = "{'from':'','to':null,'type':'','payload':,'priority':'normal','timestamp':''";
    struct slice payload = record->value.size ? record->value : SLICE("null");
    size_t size = sizeof frame + CLOCK_STAMP_SIZE + payload.size + names_size(record) + spare_size;
    size_t size_class = (sizeof(struct message) + size) / CLASS_STEP + 1;
    struct message *message = take_block(size_class);
    message->references = 1;
    message->mailboxes = 0;
    message->size_class = (uint32_t)size_class;
    message->flags = (uint32_t)record->flags & ~(uint32_t)(FLAG_SEEN | FLAG_PARKED);
    message->id = record->id;
    message->time_ms = record->time_ms;
    char *at = PUT_LITERAL(message->bytes, "{\"from\":\"");
    message->from = put(&at, record->name);
    at = record->target.size ? PUT_LITERAL(at, "\",\"to\":\"") : PUT_LITERAL(at, "\",\"to\":null");
    message->to = put(&at, record->target);
    at = record->target.size ? PUT_LITERAL(at, "\",\"type\":\"") : PUT_LITERAL(at, ",\"type\":\"");
    message->type = put(&at, record->label);
    at = PUT_LITERAL(at, "\",\"payload\":");
    message->payload = put(&at, payload);
    at = record->flags & FLAG_STEER ? PUT_LITERAL(at, ",\"priority\":\"steer\",\"timestamp\":\"")
                                    : PUT_LITERAL(at, ",\"priority\":\"normal\",\"timestamp\":\"");
    at = PUT_LITERAL(put_stamp(at, record->time_ms), "\"");
    message->json = (struct slice){ message->bytes, (size_t)(at - message->bytes) };
    return message;
}

/* The JSON gets the names with their escapes, and the names themselves are kept after it. */
__attribute__((noinline)) static struct message *encode_escaped(const struct record *record, struct buffer *scratch)
{
    struct record escaped = *record;
    struct slice *names[] = { &escaped.name, &escaped.target, &escaped.label };
    size_t starts[COUNT_OF(names) + 1] = { 0 };
    scratch->size = 0;
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        emit_quoted(scratch, *names[index]);
        starts[index + 1] = scratch->size;
    }
    for (size_t index = 0; index < COUNT_OF(names); index++)
        *names[index] = (struct slice){ scratch->data + starts[index] + 1, starts[index + 1] - starts[index] - 2 };
    struct message *message = encode(&escaped, names_size(record));
    char *at = message->bytes + message->json.size;
    message->from = put(&at, record->name);
    message->to = put(&at, record->target);
    message->type = put(&at, record->label);
    return message;
}

struct message *message_new(const struct record *record, struct buffer *scratch)
{
    bool is_plain = scan_is_plain(record->name) && scan_is_plain(record->target) && scan_is_plain(record->label);
    return is_plain ? encode(record, 0) : encode_escaped(record, scratch);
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
