#include "providers/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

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

bool output_read(const struct sandbox *sandbox, uint64_t *offset, struct buffer *out, struct error *error)
{
    DESCRIPTOR_AUTO int file =
        open(arena_format(sandbox->arena, "%s/" OUTPUT_FILE, sandbox->directory), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT || fail_errno(error, "cannot read the output");
    BUFFER_AUTO struct buffer bytes = { 0 };
    ssize_t size = pread(file, buffer_reserve(&bytes, READ_AT_ONCE), READ_AT_ONCE, (off_t)*offset);
    if (size < 0)
        return fail_errno(error, "cannot read the output");
    struct piece_header header;
    for (struct slice rest = { bytes.data, (size_t)size }; rest.size >= sizeof header;) {
        memcpy(&header, rest.data, sizeof header);
        if (header.stream < STREAM_OUTPUT || header.stream > STREAM_OMITTED || header.size > PIECE_SIZE_MAX)
            return fail(error, STATUS_INVALID_PARAMS, "offset %" PRIu64 " is not one that this call returned", *offset);
        if (rest.size - sizeof header < header.size)
            break;
        emit_piece(header, (struct slice){ rest.data + sizeof header, header.size }, out);
        rest = slice_after(rest, sizeof header + header.size);
        *offset += sizeof header + header.size;
    }
    return true;
}
