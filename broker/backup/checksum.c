#include "broker/backup/checksum.h"

#include <inttypes.h>

#include "common/encoding.h"
#include "common/list.h"

static bool begin_entry(struct file_sink *sink, const struct file_entry *entry, struct error *error)
{
    struct checksum *checksum = CONTAINER_OF(sink, struct checksum, sink);
    BUFFER_AUTO struct buffer head = { 0 };
    /* tar adds a slash to a directory's name. */
    struct slice path = slice_of(entry->path);
    path.size -= path.size && path.data[path.size - 1] == '/';
    buffer_format(&head, "%.*s%c%s%c%" PRIu64 "%c", SLICE_ARGS(path), '\0', entry->link, '\0', entry->size, '\0');
    checksum->is_summing = !slice_is(path, CHECKSUM_FILE);
    if (checksum->is_summing)
        EVP_DigestUpdate(checksum->digest, head.data, head.size);
    return checksum->next->begin(checksum->next, entry, error);
}

static bool write_content(struct file_sink *sink, struct slice content, struct error *error)
{
    struct checksum *checksum = CONTAINER_OF(sink, struct checksum, sink);
    if (checksum->is_summing)
        EVP_DigestUpdate(checksum->digest, content.data, content.size);
    return checksum->next->write(checksum->next, content, error);
}

static bool finish(struct file_sink *sink, bool is_whole, struct error *error)
{
    return is_whole;
}

void checksum_init(struct checksum *checksum, struct file_sink *next)
{
    *checksum = (struct checksum){ { begin_entry, write_content, finish }, next, EVP_MD_CTX_new() };
    EVP_DigestInit(checksum->digest, EVP_sha256());
}

void checksum_end(struct checksum *checksum)
{
    unsigned char sum[sizeof checksum->text / 2];
    EVP_DigestFinal(checksum->digest, sum, NULL);
    EVP_MD_CTX_free(checksum->digest);
    hex_encode(sum, sizeof sum, checksum->text);
}
