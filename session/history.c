#include "session/history.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"

enum {
    /* A read decodes from a block's start, and retention frees whole blocks, so they are small. */
    BLOCK_SIZE = 30 * 1024,
};

static struct history_block *block_at(const struct history *history, struct link *link)
{
    return list_item(&history->blocks, link, offsetof(struct history_block, link));
}

static struct history_block *add_block(struct history *history, uint64_t first_seq)
{
    struct history_block *block = memory_zeroed(sizeof *block);
    block->first_seq = first_seq;
    list_append(&history->blocks, &block->link);
    return block;
}

static void drop_block(struct history *history, struct history_block *block)
{
    history->floor = greater(history->floor, block->last_seq);
    history->bytes -= block->records.size;
    list_remove(&block->link);
    buffer_fini(&block->records);
    free(block);
}

void history_init(struct history *history)
{
    *history = (struct history){ 0 };
    list_init(&history->blocks);
}

void history_fini(struct history *history)
{
    LIST_EACH (struct history_block, block, &history->blocks, link)
        drop_block(history, block);
}

void history_append(struct history *history, const struct record *record, uint64_t count_max, uint64_t bytes_max)
{
    if (list_is_empty(&history->blocks))
        add_block(history, record->seq);
    struct history_block *newest = CONTAINER_OF(history->blocks.previous, struct history_block, link);
    /* A session that has filled one block is likely to fill the next. */
    if (newest->records.size >= BLOCK_SIZE) {
        newest = add_block(history, record->seq);
        buffer_reserve(&newest->records, BLOCK_SIZE + BLOCK_SIZE / 16);
    }
    history->bytes -= newest->records.size;
    record_encode(record, &newest->records);
    history->bytes += newest->records.size;
    newest->last_seq = history->last_seq = record->seq;
    if (record->seq > count_max)
        history->floor = greater(history->floor, record->seq - count_max);
    LIST_EACH (struct history_block, block, &history->blocks, link) {
        if (block == newest || (block->last_seq > history->floor && history->bytes <= bytes_max))
            break;
        drop_block(history, block);
    }
}

void history_restore(struct history *history, const struct record *kept)
{
    struct history_block *block = add_block(history, kept->id);
    buffer_append(&block->records, kept->value);
    block->last_seq = history->last_seq = kept->count;
    history->floor = kept->limit;
    history->bytes += kept->value.size;
}

struct history_reader history_read(const struct history *history, uint64_t after)
{
    struct history_reader reader = { .history = history, .after = greater(after, history->floor) };
    for (const struct history_block *block = block_at(history, history->blocks.previous);
         block && block->last_seq > reader.after; block = block_at(history, block->link.previous)) {
        reader.block = block;
        reader.rest = buffer_slice(&block->records);
    }
    return reader;
}

bool history_next(struct history_reader *reader, struct record *record)
{
    while (reader->block) {
        while (record_decode(&reader->rest, record))
            if (record->seq > reader->after)
                return true;
        reader->block = block_at(reader->history, reader->block->link.next);
        if (reader->block)
            reader->rest = buffer_slice(&reader->block->records);
    }
    return false;
}
