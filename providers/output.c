#include "providers/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/content.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"

enum {
    READ_AT_ONCE = 512 * 1024,
    SYNC_PATIENCE_MS = 2000,
};

void output_sync(const struct sandbox *sandbox)
{
    DESCRIPTOR_AUTO int control = sandbox_open_control(sandbox);
    if (control < 0 || !descriptor_write_all(control, (struct slice){ &(char){ CONTROL_SYNC }, 1 }))
        return;
    int unread = 1;
    for (int waited_ms = 0; waited_ms < SYNC_PATIENCE_MS && ioctl(control, FIONREAD, &unread) == 0 && unread;
         waited_ms++)
        if (poll(&(struct pollfd){ control, 0, 0 }, 1, 1) > 0)
            return;
}

static void emit_piece(struct piece_header header, struct slice bytes, struct buffer *out)
{
    emit_open(out, NULL, '{');
    if (header.stream == STREAM_OMITTED) {
        uint64_t count = 0;
        memcpy(&count, bytes.data, slice_head(bytes, sizeof count).size);
        emit_number(out, "omittedBytes", count);
    } else {
        emit_text(out, "stream", header.stream == STREAM_OUTPUT ? "stdout" : "stderr");
        emit_base64(out, "data", bytes);
    }
    emit_close(out, '}');
}

static bool is_sound(struct piece_header header)
{
    return header.stream >= STREAM_OUTPUT && header.stream <= STREAM_OMITTED && header.size <= PIECE_SIZE_MAX;
}

bool piece_take(struct slice *pieces, struct piece_header *header, struct slice *bytes)
{
    if (pieces->size < sizeof *header)
        return false;
    memcpy(header, pieces->data, sizeof *header);
    if (!is_sound(*header) || pieces->size - sizeof *header < header->size)
        return false;
    *bytes = (struct slice){ pieces->data + sizeof *header, header->size };
    *pieces = slice_after(*pieces, sizeof *header + header->size);
    return true;
}

size_t pieces_emit(struct slice pieces, struct buffer *out)
{
    struct piece_header header;
    struct slice rest = pieces;
    for (struct slice bytes; piece_take(&rest, &header, &bytes);)
        emit_piece(header, bytes, out);
    return pieces.size - rest.size;
}

/* NULL where no other node could read it. */
static const char *kept_directory(const struct sandbox *sandbox)
{
    const char *content = content_apart(sandbox->data_dir, sandbox->arena);
    return content ? arena_format(sandbox->arena, "%s/logs", content) : NULL;
}

bool output_keep(const struct sandbox *sandbox, struct error *error)
{
    const char *directory = kept_directory(sandbox);
    if (!directory)
        return true;
    const char *path = arena_format(sandbox->arena, "%s/%s", directory, sandbox->id);
    DESCRIPTOR_AUTO int source = open(SANDBOX_PATH(sandbox, OUTPUT_FILE), O_RDONLY | O_CLOEXEC);
    DESCRIPTOR_AUTO int copy = directory_make(directory, error) ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    /* Output only grows, so what an earlier attempt left is its start. */
    off_t offset = copy < 0 ? -1 : lseek(copy, 0, SEEK_END);
    ssize_t size = offset < 0 ? -1 : source >= 0;
    while (size > 0)
        size = sendfile(copy, source, &offset, READ_AT_ONCE);
    return (size == 0 && fsync(copy) == 0) || fail_errno(error, "cannot keep its output in %s", directory);
}

void output_discard_kept(const struct sandbox *sandbox)
{
    const char *directory = kept_directory(sandbox);
    if (directory)
        unlink(arena_format(sandbox->arena, "%s/%s", directory, sandbox->id));
}

/* Another node's sandbox has no directory here, and may have a kept copy. */
static int open_output(const struct sandbox *sandbox)
{
    int file = open(SANDBOX_PATH(sandbox, OUTPUT_FILE), O_RDONLY | O_CLOEXEC);
    if (file >= 0 || errno != ENOENT)
        return file;
    const char *directory = kept_directory(sandbox);
    errno = ENOENT;
    return directory ? open(arena_format(sandbox->arena, "%s/%s", directory, sandbox->id), O_RDONLY | O_CLOEXEC) : -1;
}

bool output_check_kept(const struct sandbox *sandbox, struct error *error)
{
    DESCRIPTOR_AUTO int file = open_output(sandbox);
    return file >= 0 || fail(error, STATUS_UNAVAILABLE,
                             "its output is on a node that cannot be reached, and the content directory %s has no copy",
                             content_directory(sandbox->data_dir, sandbox->arena));
}

static bool read_from(const struct sandbox *sandbox, uint64_t offset, struct buffer *bytes)
{
    DESCRIPTOR_AUTO int file = open_output(sandbox);
    bytes->size = 0;
    ssize_t size = file < 0 ? -1 : pread(file, buffer_reserve(bytes, READ_AT_ONCE), READ_AT_ONCE, (off_t)offset);
    bytes->size = size < 0 ? 0 : (size_t)size;
    return size >= 0 || errno == ENOENT;
}

bool output_read(const struct sandbox *sandbox, uint64_t *offset, struct buffer *out, struct error *error)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    struct piece_header first = { STREAM_OUTPUT };
    if (!read_from(sandbox, *offset, &bytes))
        return fail_errno(error, "cannot read the output");
    if (bytes.size >= sizeof first)
        memcpy(&first, bytes.data, sizeof first);
    if (!is_sound(first))
        return fail(error, STATUS_INVALID_PARAMS, "offset %" PRIu64 " is not one that this call returned", *offset);
    *offset += pieces_emit(buffer_slice(&bytes), out);
    return true;
}

void output_read_end(const struct sandbox *sandbox, size_t size_max, struct buffer *out)
{
    BUFFER_AUTO struct buffer block = { 0 };
    /* Pieces can be told apart only from the start. */
    for (uint64_t offset = 0, taken = 1; taken && read_from(sandbox, offset, &block); offset += taken) {
        struct piece_header header;
        struct slice rest = buffer_slice(&block);
        for (struct slice bytes; piece_take(&rest, &header, &bytes);)
            buffer_append(out, header.stream == STREAM_OMITTED ? NO_SLICE : bytes);
        buffer_drop_front(out, out->size > size_max ? out->size - size_max : 0);
        taken = block.size - rest.size;
    }
    out->size -= out->size && out->data[out->size - 1] == '\n';
}
