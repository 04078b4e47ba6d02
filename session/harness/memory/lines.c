#include "session/harness/memory/lines.h"

#include <strings.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/utf8.h"
#include "session/harness/memory/phrase.h"

static const char *const type_names[] = { "session", "insight", "pinned" };

const char *memory_type_name(enum memory_type type)
{
    return type_names[type];
}

bool memory_type_read(const char *name, enum memory_type *type)
{
    for (size_t index = 0; index < COUNT_OF(type_names); index++)
        if (strcasecmp(name, type_names[index]) == 0) {
            *type = (enum memory_type)index;
            return true;
        }
    return false;
}

void memory_add_tag(struct memory *memory, struct slice tag, struct arena *arena)
{
    const char *normal = phrase_lowered(slice_of(phrase_collapsed(slice_head(tag, MEMORY_TAG_SIZE_MAX), arena)), arena);
    if (*normal && memory->tags.count < MEMORY_TAGS_MAX && !words_have(memory->tags, normal))
        words_add(&memory->tags, normal, arena);
}

bool memory_complete(struct memory *memory, struct arena *arena, struct error *error)
{
    char digits[13];
    random_hex(digits, sizeof digits - 1);
    memory->id = memory->id ?: arena_format(arena, "mem_%s", digits);
    memory->content = phrase_collapsed(slice_of(memory->content), arena);
    memory->state = "active";
    memory->created_at = memory->updated_at = arena_text(arena, slice_of(clock_stamp(clock_wall_ms())));
    return (*memory->content && strlen(memory->content) <= MEMORY_CONTENT_SIZE_MAX) ||
           fail(error, STATUS_INVALID_PARAMS, "a memory must have 1 to %d bytes", MEMORY_CONTENT_SIZE_MAX);
}

void memory_emit(const struct memory *memory, const char *key, struct buffer *out)
{
    emit_open(out, key, '{');
    emit_text(out, "id", memory->id);
    emit_text(out, "agent_id", memory->agent);
    emit_text(out, "content", memory->content);
    emit_text(out, "memory_type", memory_type_name(memory->type));
    emit_text(out, "state", memory->state);
    words_emit(memory->tags, "tags", out);
    emit_string_if(out, "created_at", slice_of(memory->created_at));
    emit_string_if(out, "updated_at", slice_of(memory->updated_at));
    emit_string_if(out, "run_id", slice_of(memory->run_id));
    emit_string_if(out, "session_id", slice_of(memory->session_id));
    emit_string_if(out, "source", slice_of(memory->source));
    if (memory->metadata.size)
        emit_raw(out, "metadata", memory->metadata);
    emit_close(out, '}');
}

/* By its name in camelCase, however the line spells that. */
static struct json member_of(struct json object, const char *name, struct arena *arena)
{
    SCAN_EACH (entry, object)
        if (is_spelled(name, scan_text(entry.key, arena)))
            return entry.value;
    return (struct json){ 0 };
}

static const char *text_of(struct json object, const char *name, struct arena *arena)
{
    struct json value = member_of(object, name, arena);
    return value.kind == KIND_NUMBER ? arena_text(arena, value.text) : scan_text(value, arena);
}

static bool read_line(struct slice line, struct memory *memory, struct arena *arena)
{
    struct json object = { 0 };
    scan_document(utf8_skip_mark(line), &object);
    const char *state = phrase_lowered(slice_of(text_of(object, "state", arena)), arena);
    *memory = (struct memory){ text_of(object, "id", arena),
                               text_of(object, "agentId", arena),
                               phrase_collapsed(slice_of(text_of(object, "content", arena)), arena),
                               slice_lists(SLICE("paused archived deleted"), ' ', slice_of(state)) ? state : "active",
                               text_of(object, "createdAt", arena),
                               text_of(object, "updatedAt", arena),
                               MEMORY_PINNED,
                               .run_id = text_of(object, "runId", arena),
                               text_of(object, "sessionId", arena),
                               text_of(object, "source", arena),
                               member_of(object, "metadata", arena).text,
                               line };
    memory_type_read(text_of(object, "memoryType", arena), &memory->type);
    SCAN_EACH (tag, member_of(object, "tags", arena))
        memory_add_tag(memory, scan_string(tag.value, arena), arena);
    return *memory->id && *memory->agent && *memory->content;
}

/* Names that differ in case have files of their own, so within one that is a slip. */
static bool is_same_name(const char *written, const char *agent)
{
    struct slice left = slice_trimmed(slice_of(written)), right = slice_trimmed(slice_of(agent));
    return left.size == right.size && strncasecmp(left.data, right.data, left.size) == 0;
}

size_t memories_read(struct slice text, const char *agent, struct buffer *memories, struct arena *arena)
{
    size_t unread_count = 0;
    while (text.size) {
        struct slice line = slice_split(&text, '\n');
        struct memory memory;
        if (!slice_trimmed(utf8_skip_mark(line)).size)
            continue;
        if (read_line(line, &memory, arena) && is_same_name(memory.agent, agent))
            BUFFER_PUSH(memories, memory);
        else
            unread_count++;
    }
    return unread_count;
}

/* `lines` are slices of the text, in its order. */
static void copy_without(struct slice text, const struct buffer *lines, struct buffer *out)
{
    for (size_t index = 0; text.size;) {
        struct slice line = slice_split(&text, '\n');
        if (index < BUFFER_COUNT(lines, struct slice) && BUFFER_ITEMS(lines, struct slice)[index].data == line.data) {
            index++;
            continue;
        }
        buffer_append(out, line);
        buffer_append_byte(out, '\n');
    }
}

static void replace_text(struct buffer *text, const struct buffer *changed)
{
    text->size = 0;
    buffer_append(text, buffer_slice(changed));
}

static bool absorb(struct memory *memory, const struct memory *old, struct arena *arena)
{
    if (strcmp(memory->id, old->id) != 0 &&
        (memory->type != old->type || strcasecmp(memory->content, old->content) != 0))
        return false;
    memory->id = arena_text(arena, slice_of(old->id));
    memory->created_at = arena_text(arena, slice_of(old->created_at));
    for (size_t index = 0; index < old->tags.count; index++)
        memory_add_tag(memory, slice_of(old->tags.items[index]), arena);
    return true;
}

bool memories_add(struct buffer *text, struct memory *memory, struct arena *arena, struct error *error)
{
    ARENA_AUTO struct arena scratch = { 0 };
    BUFFER_AUTO struct buffer list = { 0 }, dropped = { 0 }, changed = { 0 };
    memories_read(buffer_slice(text), memory->agent, &list, &scratch);
    const struct memory *olds = BUFFER_ITEMS(&list, struct memory);
    size_t count = BUFFER_COUNT(&list, struct memory), session_count = memory->type == MEMORY_SESSION;
    for (size_t index = 0; index < count; index++)
        session_count += olds[index].type == MEMORY_SESSION;
    for (size_t index = 0; index < count; index++) {
        bool is_surplus = olds[index].type == MEMORY_SESSION && session_count-- > MEMORY_SESSIONS_MAX;
        if (absorb(memory, &olds[index], arena) || is_surplus)
            BUFFER_PUSH(&dropped, olds[index].line);
    }
    BUFFER_AUTO struct buffer line = { 0 };
    memory_emit(memory, NULL, &line);
    copy_without(buffer_slice(text), &dropped, &changed);
    buffer_format(&changed, "%s\n", buffer_text(&line));
    if (changed.size > MEMORY_FILE_SIZE_MAX)
        return fail(error, STATUS_LIMIT_REACHED, "an agent's memories may take %d MiB: forget some",
                    MEMORY_FILE_SIZE_MAX >> 20);
    replace_text(text, &changed);
    return true;
}

size_t memories_remove(struct buffer *text, const char *agent, const char *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer list = { 0 }, dropped = { 0 }, changed = { 0 };
    memories_read(buffer_slice(text), agent, &list, &arena);
    for (size_t index = 0; index < BUFFER_COUNT(&list, struct memory); index++)
        if (!id || strcmp(id, BUFFER_ITEMS(&list, struct memory)[index].id) == 0)
            BUFFER_PUSH(&dropped, BUFFER_ITEMS(&list, struct memory)[index].line);
    copy_without(buffer_slice(text), &dropped, &changed);
    replace_text(text, &changed);
    return BUFFER_COUNT(&dropped, struct slice);
}
