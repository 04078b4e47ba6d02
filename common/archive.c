#include "common/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/file.h"
#include "common/list.h"

enum {
    BLOCK_SIZE = 256 * 1024,
    ENTRY_COST = 512,
};

static bool fail_archive(struct archive *archive, enum status status, const char *action, struct error *error)
{
    return fail(error, status, "cannot %s the archive: %s", action, archive_error_string(archive) ?: "it is damaged");
}

static bool pass_entry(struct archive *archive, struct archive_entry *header, struct file_sink *sink, char *block,
                       struct error *error)
{
    const char *hard_link = archive_entry_hardlink(header);
    struct file_entry entry = { archive_entry_pathname(header) ?: "", hard_link ?: archive_entry_symlink(header) ?: "",
                                hard_link ? 0 : archive_entry_mode(header), .time = archive_entry_mtime(header) };
    entry.size = S_ISREG(entry.mode) ? (uint64_t)archive_entry_size(header) : 0;
    if (!sink->begin(sink, &entry, error))
        return false;
    for (uint64_t left = entry.size; left;) {
        la_ssize_t size = archive_read_data(archive, block, left < BLOCK_SIZE ? left : BLOCK_SIZE);
        if (size < 0)
            return fail_archive(archive, STATUS_INVALID_PARAMS, "read", error);
        /* A sparse file may end in a hole. */
        if (size == 0)
            memset(block, 0, (size_t)(size = (la_ssize_t)(left < BLOCK_SIZE ? left : BLOCK_SIZE)));
        if (!sink->write(sink, (struct slice){ block, (size_t)size }, error))
            return false;
        left -= (uint64_t)size;
    }
    return true;
}

static bool pass_entries(struct archive *archive, struct file_sink *sink, struct error *error)
{
    BUFFER_AUTO struct buffer block = { 0 };
    struct archive_entry *header;
    /* The warning is for a name that the locale cannot spell, and its bytes come through all the same. */
    for (int result; (result = archive_read_next_header(archive, &header)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail_archive(archive, STATUS_INVALID_PARAMS, "read", error);
        if (!pass_entry(archive, header, sink, buffer_reserve(&block, BLOCK_SIZE), error))
            return false;
    }
    return true;
}

bool stream_archive(int descriptor, struct file_sink *sink, struct error *error)
{
    struct archive *archive = archive_read_new();
    archive_read_support_format_tar(archive);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    bool is_whole = archive_read_open_fd(archive, descriptor, BLOCK_SIZE) == ARCHIVE_OK
                        ? pass_entries(archive, sink, error)
                        : fail_archive(archive, STATUS_INVALID_PARAMS, "read", error);
    archive_read_free(archive);
    return sink->finish(sink, is_whole, error);
}

struct packer {
    struct file_sink sink;
    struct archive *archive;
    struct file_tally *tally;
    uint64_t bytes_max, bytes_left;
    int descriptor;
    bool has_failed;
};

static bool begin_entry(struct file_sink *sink, const struct file_entry *entry, struct error *error)
{
    struct packer *packer = CONTAINER_OF(sink, struct packer, sink);
    uint64_t overhead = ENTRY_COST + strlen(entry->path) + strlen(entry->link);
    if (entry->size > packer->bytes_left || overhead > packer->bytes_left - entry->size)
        return fail(error, STATUS_TOO_LARGE, "an archive may hold %" PRIu64 " bytes", packer->bytes_max);
    packer->bytes_left -= entry->size + overhead;
    if (!tally_entry(packer->tally, entry))
        return true;
    struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, entry->path);
    archive_entry_set_mode(header, entry->mode & (S_IFMT | 0777));
    archive_entry_set_size(header, (la_int64_t)entry->size);
    archive_entry_set_mtime(header, entry->time, 0);
    if (S_ISLNK(entry->mode))
        archive_entry_copy_symlink(header, entry->link);
    else if (!(entry->mode & S_IFMT))
        archive_entry_copy_hardlink(header, entry->link);
    int result = archive_write_header(packer->archive, header);
    archive_entry_free(header);
    return result == ARCHIVE_OK || fail_archive(packer->archive, STATUS_FAILED, "write", error);
}

static bool write_content(struct file_sink *sink, struct slice content, struct error *error)
{
    struct archive *archive = CONTAINER_OF(sink, struct packer, sink)->archive;
    return archive_write_data(archive, content.data, content.size) >= 0 ||
           fail_archive(archive, STATUS_FAILED, "write", error);
}

static bool finish(struct file_sink *sink, bool is_whole, struct error *error)
{
    struct packer *packer = CONTAINER_OF(sink, struct packer, sink);
    /* Closing would pad an unfinished file to its size, and make the archive look whole. */
    packer->has_failed = !is_whole;
    if (archive_write_close(packer->archive) != ARCHIVE_OK && is_whole)
        is_whole = fail_archive(packer->archive, STATUS_FAILED, "write", error);
    archive_write_free(packer->archive);
    free(packer);
    return is_whole;
}

static la_ssize_t write_block(struct archive *archive, void *context, const void *bytes, size_t size)
{
    const struct packer *packer = context;
    if (!packer->has_failed && descriptor_write_all(packer->descriptor, (struct slice){ bytes, size }))
        return (la_ssize_t)size;
    archive_set_error(archive, errno, "%s", strerror(errno));
    return -1;
}

struct file_sink *sink_to_archive(int descriptor, bool compresses, uint64_t bytes_max, struct file_tally *tally)
{
    struct packer *packer = memory_zeroed(sizeof *packer);
    *packer = (struct packer){
        { begin_entry, write_content, finish }, archive_write_new(), tally, bytes_max, bytes_max, descriptor
    };
    /* GNU's format takes a name of any length as plain bytes, where pax would want to know their encoding. */
    archive_write_set_format_gnutar(packer->archive);
    archive_write_set_bytes_per_block(packer->archive, BLOCK_SIZE);
    archive_write_set_bytes_in_last_block(packer->archive, 1);
    if (compresses) {
        archive_write_add_filter_gzip(packer->archive);
        archive_write_set_filter_option(packer->archive, "gzip", "compression-level", "1");
    }
    archive_write_open(packer->archive, packer, NULL, write_block, NULL);
    return &packer->sink;
}
