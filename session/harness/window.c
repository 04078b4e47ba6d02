#include "session/harness/window.h"

enum {
    ELIDED_SIZE = 256,
};

static size_t size_of(const struct entry *entry)
{
    return entry->is_dropped || entry->kind == ENTRY_END ? 0 : entry->is_elided ? ELIDED_SIZE : entry->json.text.size;
}

size_t window_size(const struct transcript *transcript)
{
    size_t size = 0;
    for (size_t index = 0; index < transcript_count(transcript); index++)
        size += size_of(transcript_at(transcript, index));
    return size;
}

static bool is_of_this_run(const struct transcript *transcript, const struct entry *entry)
{
    return strcmp(entry->run_id, transcript->conversation->run_id) == 0;
}

/* The model needs the outputs that it has just asked for. */
static size_t count_expendable(const struct transcript *transcript)
{
    const struct entry *latest = transcript_last(transcript, ENTRY_MODEL);
    return latest && is_of_this_run(transcript, latest) ? (size_t)(latest - transcript_at(transcript, 0))
                                                        : transcript_count(transcript);
}

/* Each gives the bytes that it has saved. */
static size_t elide(struct entry *entry)
{
    size_t before = size_of(entry);
    entry->is_elided |= entry->kind == ENTRY_OUTPUT && entry->json.text.size > ELIDED_SIZE;
    return before - size_of(entry);
}

static size_t drop(const struct transcript *transcript, struct entry *entry)
{
    size_t before = size_of(entry);
    entry->is_dropped = entry->kind != ENTRY_USER || !is_of_this_run(transcript, entry);
    return before - size_of(entry);
}

bool window_fit(struct transcript *transcript, size_t size_max)
{
    size_t size = window_size(transcript), count = count_expendable(transcript);
    /* Services charge less for a start that they have seen, so it should not move at every request. */
    size_t goal = size > size_max ? size_max / 4 * 3 : size;
    for (size_t index = 0; index < count && size > goal; index++)
        size -= elide(transcript_at(transcript, index));
    /* A response's outputs go with it. */
    for (size_t index = 0; index < count && (size > goal || transcript_at(transcript, index)->kind == ENTRY_OUTPUT);
         index++)
        size -= drop(transcript, transcript_at(transcript, index));
    /* A model that asked for too much at once keeps the first output, and can ask for the others again. */
    for (size_t index = transcript_count(transcript); index > count + 2 && size > size_max; index--)
        size -= elide(transcript_at(transcript, index - 1));
    return size <= size_max;
}

bool window_has_dropped(const struct transcript *transcript)
{
    for (size_t index = 0; index < transcript_count(transcript); index++)
        if (transcript_at(transcript, index)->is_dropped)
            return true;
    return false;
}

struct slice window_output(const struct entry *entry)
{
    return entry->is_elided ? SLICE("\"" OUTPUT_ELIDED "\"") : scan_get(entry->json, "text").text;
}
