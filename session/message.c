#include "session/message.h"

#include <stdlib.h>

#include "common/emit.h"
#include "common/memory.h"

const char *message_priority(uint64_t flags)
{
    return flags & FLAG_STEER ? "steer" : "normal";
}

static struct slice put(char **at, struct slice bytes)
{
    if (!bytes.size)
        return NO_SLICE;
    struct slice copy = { *at, bytes.size };
    *at = mempcpy(*at, bytes.data, bytes.size);
    return copy;
}

struct message *message_new(const struct record *record, struct buffer *scratch)
{
    /* The payload may be large, so it is copied once, between a head and a tail that are made apart. */
    scratch->size = 0;
    emit_open(scratch, NULL, '{');
    emit_string(scratch, "from", record_text(record->name));
    emit_string(scratch, "to", record->target.size ? record->target : NO_SLICE);
    emit_string(scratch, "type", record_text(record->label));
    emit_key(scratch, "payload");
    size_t head_size = scratch->size;
    buffer_append_text(scratch, record->flags & FLAG_STEER ? ",\"priority\":\"steer\"" : ",\"priority\":\"normal\"");
    emit_time(scratch, "timestamp", record->time_ms);

    struct slice payload = record->value.size ? record->value : SLICE("null");
    size_t json_size = scratch->size + payload.size;
    struct message *message =
        memory_resize(NULL, sizeof *message + json_size + record->name.size + record->target.size + record->label.size);
    *message = (struct message){ .references = 1,
                                 .id = record->id,
                                 .time_ms = record->time_ms,
                                 .flags = record->flags & ~(uint64_t)(FLAG_SEEN | FLAG_PARKED),
                                 .json = { message->bytes, json_size } };
    char *at = message->bytes;
    put(&at, slice_head(buffer_slice(scratch), head_size));
    message->payload = put(&at, payload);
    put(&at, slice_after(buffer_slice(scratch), head_size));
    message->from = put(&at, record->name);
    message->to = put(&at, record->target);
    message->type = put(&at, record->label);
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
        free(message);
}

void message_emit_ending(const struct message *message, uint64_t deliveries, struct buffer *out)
{
    if (deliveries) {
        buffer_append_text(out, ",\"id\":");
        emit_digits(out, message->id);
        emit_number(out, "deliveries", deliveries);
        if (message->flags & FLAG_EXPECTS_REPLY)
            emit_boolean(out, "expectsReply", true);
    }
    buffer_append_byte(out, '}');
}

void message_emit(const struct message *message, uint64_t deliveries, struct buffer *out)
{
    emit_raw(out, NULL, message->json);
    message_emit_ending(message, deliveries, out);
}
