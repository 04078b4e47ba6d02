#include "session/harness/transcript.h"

#include "common/emit.h"
#include "session/harness/entry_events.h"
#include "session/harness/model/items.h"
#include "session/harness/supervisor/subjob.h"

#define ENTRY_PREFIX "entry."
#define INPUT_PREFIX "input."

static const char *const kind_names[] = { "user", "model", "output", "end" };

static void remember(struct transcript *transcript, struct json json)
{
    struct entry entry = { .run_id = scan_text(scan_get(json, "runId"), &transcript->job->arena), .json = json };
    while (entry.kind < ENTRY_END && !scan_string_is(scan_get(json, "kind"), slice_of(kind_names[entry.kind])))
        entry.kind++;
    BUFFER_PUSH(&transcript->entries, entry);
}

static bool list(struct actor_job *job, const struct conversation *conversation, const char *prefix,
                 struct json *entries)
{
    return state_list(job, conversation_space(conversation, &job->arena), slice_of(prefix), entries);
}

bool transcript_load(struct transcript *transcript)
{
    struct json entries;
    if (!list(transcript->job, transcript->conversation, ENTRY_PREFIX, &entries))
        return false;
    SCAN_EACH (entry, entries)
        remember(transcript, scan_get(entry.value, "value"));
    return true;
}

bool transcript_clear(struct transcript *transcript)
{
    struct actor_job *job = transcript->job;
    struct json entries;
    if (!list(job, transcript->conversation, ENTRY_PREFIX, &entries))
        return false;
    SCAN_EACH (entry, entries)
        if (!state_delete(job, conversation_space(transcript->conversation, &job->arena),
                          scan_string(scan_get(entry.value, "key"), &job->arena), ANY_VERSION))
            return false;
    return true;
}

void transcript_fini(struct transcript *transcript)
{
    buffer_fini(&transcript->entries);
}

void entry_open(struct buffer *entry, enum entry_kind kind, const char *run_id)
{
    emit_open(entry, NULL, '{');
    emit_text(entry, "kind", kind_names[kind]);
    emit_string_if(entry, "runId", slice_of(run_id));
}

bool transcript_append(struct transcript *transcript, struct buffer *entry)
{
    struct actor_job *job = transcript->job;
    const char *key = arena_format(&job->arena, ENTRY_PREFIX "%zu", transcript_count(transcript));
    emit_close(entry, '}');
    if (!state_set(job, conversation_space(transcript->conversation, &job->arena), slice_of(key), buffer_slice(entry),
                   IF_VERSION(0)))
        return false;
    remember(transcript, (struct json){ { arena_text(&job->arena, buffer_slice(entry)), entry->size }, KIND_OBJECT });
    return transcript_announce(transcript);
}

bool transcript_announce(struct transcript *transcript)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer events = { 0 };
    size_t count = transcript_count(transcript), position = 0;
    if (!count || !slice_is(slice_of(transcript->conversation->run_id), transcript_at(transcript, count - 1)->run_id) ||
        !transcript->conversation->run_id)
        return true;
    emit_open(&events, NULL, '[');
    entry_emit_events(transcript_at(transcript, count - 1), &events);
    emit_close(&events, ']');
    SCAN_EACH (event, ((struct json){ buffer_slice(&events), KIND_ARRAY }))
        if (!conversation_publish(transcript->job, transcript->conversation, event.value.text,
                                  arena_format(&arena, ENTRY_PREFIX "%zu.%zu", count - 1, position++)))
            return false;
    return true;
}

const struct entry *transcript_last(const struct transcript *transcript, enum entry_kind kind)
{
    for (size_t index = transcript_count(transcript); index-- > 0;)
        if (transcript_at(transcript, index)->kind == kind)
            return transcript_at(transcript, index);
    return NULL;
}

struct json transcript_open_call(const struct transcript *transcript)
{
    size_t index = transcript_count(transcript), answered = 0;
    for (; index && transcript_at(transcript, index - 1)->kind == ENTRY_OUTPUT; index--)
        answered++;
    if (index)
        SCAN_EACH (item, scan_get(transcript_at(transcript, index - 1)->json, "items"))
            if (item_is(item.value, "function_call") && !answered--)
                return item.value;
    return (struct json){ 0 };
}

static struct slice input_key(const char *id, struct arena *arena)
{
    return slice_of(arena_format(arena, INPUT_PREFIX "%s", id));
}

bool input_store(struct actor_job *job, const struct conversation *conversation, const char *id, struct slice input)
{
    return state_set(job, conversation_space(conversation, &job->arena), input_key(id, &job->arena), input,
                     IF_VERSION(0));
}

bool input_find(struct actor_job *job, const struct conversation *conversation, const char *id, struct json *input)
{
    struct state_entry entry;
    bool is_read = state_get(job, conversation_space(conversation, &job->arena), input_key(id, &job->arena), &entry);
    *input = entry.value;
    return is_read;
}

bool input_find_opening(struct actor_job *job, const struct conversation *conversation, struct json *input)
{
    struct json entries;
    *input = (struct json){ 0 };
    if (!list(job, conversation, INPUT_PREFIX, &entries))
        return false;
    SCAN_EACH (entry, entries)
        if (!input->kind &&
            scan_string_is(scan_get(scan_get(entry.value, "value"), "runId"), slice_of(conversation->run_id)))
            *input = scan_get(entry.value, "value");
    return true;
}

static bool take_input(struct transcript *transcript, struct json input)
{
    BUFFER_AUTO struct buffer entry = { 0 };
    entry_open(&entry, ENTRY_USER, transcript->conversation->run_id);
    emit_raw(&entry, "id", scan_get(input, "id").text);
    emit_raw(&entry, "text", scan_get(input, "text").text);
    return transcript_append(transcript, &entry);
}

/* They are taken in order, so a count says which are new. */
static size_t count_taken(const struct transcript *transcript)
{
    size_t taken = 0;
    for (size_t index = 0; index < transcript_count(transcript); index++)
        taken += transcript_at(transcript, index)->kind == ENTRY_USER && *transcript_at(transcript, index)->run_id;
    return taken;
}

bool transcript_find_inputs(const struct transcript *transcript, bool *has_some)
{
    struct json inputs;
    if (!list(transcript->job, transcript->conversation, INPUT_PREFIX, &inputs))
        return false;
    *has_some = scan_count(inputs) > count_taken(transcript);
    return true;
}

bool transcript_take_inputs(struct transcript *transcript)
{
    SUBJOB_AUTO struct actor_job step = subjob_of(transcript->job, transcript->job->cancelled);
    struct json inputs;
    size_t taken = count_taken(transcript), position = 0;
    if (!list(&step, transcript->conversation, INPUT_PREFIX, &inputs))
        return subjob_fail(&step, &transcript->job->error);
    SCAN_EACH (input, inputs)
        if (position++ >= taken && !take_input(transcript, scan_get(input.value, "value")))
            return false;
    return true;
}
