#include "broker/backup/journals.h"

#include <fnmatch.h>
#include <unistd.h>

#include "common/file.h"

#define JOURNAL_PATTERN "shoal:*:journal"
#define PAGE_ENTRIES "64"

static enum journal_kind kind_of(const char *key)
{
    const char *session = strchr(key, '{');
    if (!session || session[1] != '@')
        return JOURNALS_OF_SESSIONS;
    return strchr(session, '.') ? JOURNALS_OF_PARTS : JOURNALS_OF_REGISTRIES;
}

static void add_word(struct buffer *out, struct slice word)
{
    buffer_format(out, "$%zu\r\n", word.size);
    buffer_append(out, word);
    buffer_append_text(out, "\r\n");
}

/* Leaves in `start` where the next page begins. */
static bool save_page(const char *key, const redisReply *page, int file, struct buffer *start, struct error *error)
{
    BUFFER_AUTO struct buffer out = { 0 };
    for (size_t index = 0; index < page->elements; index++) {
        const redisReply *entry = page->element[index];
        if (entry->elements != 2)
            return fail(error, STATUS_FAILED, "Redis returned something other than a stream entry");
        buffer_format(&out, "*%zu\r\n", 2 + entry->element[1]->elements);
        add_word(&out, slice_of(key));
        add_word(&out, reply_text(entry->element[0]));
        for (size_t field = 0; field < entry->element[1]->elements; field++)
            add_word(&out, reply_text(entry->element[1]->element[field]));
        start->size = 0;
        buffer_format(start, "(%.*s", SLICE_ARGS(reply_text(entry->element[0])));
    }
    return descriptor_write_all(file, buffer_slice(&out)) || fail_errno(error, "cannot write the journals");
}

/*
 * The broker may trim the stream meanwhile. That is harmless: it trims only what lies before a whole snapshot, this
 * reads on to the end, and recovery starts at the last whole snapshot.
 */
static bool save_entries(struct redis_link *link, const char *key, int file)
{
    BUFFER_AUTO struct buffer start = { 0 };
    buffer_append_text(&start, "-");
    for (;;) {
        REPLY_AUTO redisReply *page =
            link_ask_about_key(link, REDIS_WORDS("XRANGE", key, buffer_text(&start), "+", "COUNT", PAGE_ENTRIES));
        if (!page || !save_page(key, page, file, &start, link->error))
            return false;
        if (page->elements < strtoul(PAGE_ENTRIES, NULL, 10))
            return true;
    }
}

/* Of a session that was deleted meanwhile, nothing is kept. */
static bool save_journal(struct redis_link *link, const char *key, int file, uint64_t *count)
{
    off_t start = lseek(file, 0, SEEK_END);
    REPLY_AUTO redisReply *exists =
        save_entries(link, key, file) ? link_ask_about_key(link, REDIS_WORDS("EXISTS", key)) : NULL;
    *count += exists && exists->integer;
    return exists &&
           (exists->integer || ftruncate(file, start) == 0 || fail_errno(link->error, "cannot write the journals"));
}

bool journals_save(struct redis_link *link, enum journal_kind kind, int file, uint64_t *count)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct words keys = { 0 };
    if (!link_scan(link, JOURNAL_PATTERN, &keys, &arena))
        return false;
    for (size_t index = 0; index < keys.count; index++)
        if (kind_of(keys.items[index]) == kind && !save_journal(link, keys.items[index], file, count))
            return false;
    return true;
}

static bool fail_damaged(struct redis_link *link)
{
    return fail(link->error, STATUS_FAILED, "the backup's journals are damaged");
}

static bool load_entry(struct redis_link *link, const redisReply *entry)
{
    if (entry->elements < 2 || fnmatch(JOURNAL_PATTERN, reply_text(entry->element[0]).data ?: "", 0) != 0)
        return fail_damaged(link);
    struct redis *server = servers_for(&link->servers, reply_text(entry->element[0]));
    link_begin(link, server, 1 + entry->elements);
    redis_add(server, "XADD");
    for (size_t index = 0; index < entry->elements; index++)
        redis_add_parts(server, reply_text(entry->element[index]), NO_SLICE);
    return true;
}

static bool load_piece(struct redis_link *link, redisReader *reader, struct slice piece)
{
    redisReaderFeed(reader, piece.data, piece.size);
    for (;;) {
        REPLY_AUTO redisReply *entry = NULL;
        if (redisReaderGetReply(reader, (void **)&entry) != REDIS_OK)
            return fail_damaged(link);
        if (!entry)
            return link_wait(link);
        if (!load_entry(link, entry))
            return false;
    }
}

bool journals_load(struct redis_link *link, int file)
{
    BUFFER_AUTO struct buffer piece = { 0 };
    redisReader *reader = redisReaderCreate();
    ssize_t size;
    while ((size = descriptor_read_some(file, &piece)) > 0 && load_piece(link, reader, buffer_slice(&piece)))
        piece.size = 0;
    redisReaderFree(reader);
    return size < 0 ? fail_errno(link->error, "cannot read the journals") : size == 0;
}
