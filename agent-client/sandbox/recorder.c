#include "agent-client/sandbox/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/file.h"

enum {
    TAIL_SIZE = 2 * PIECE_SIZE_MAX,
};

bool recorder_open(struct recorder *recorder, uint64_t size_max, struct words secrets, struct error *error)
{
    *recorder = (struct recorder){ open(OUTPUT_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
                                   .size_max = size_max, .redactors = { { secrets }, { secrets } } };
    off_t size = recorder->file < 0 ? -1 : lseek(recorder->file, 0, SEEK_END);
    recorder->size = (uint64_t)size;
    return size >= 0 || fail_errno(error, "cannot keep the sandbox's output");
}

static void add_piece(struct buffer *out, enum stream stream, struct slice bytes)
{
    struct piece_header header = { stream, (uint32_t)bytes.size };
    BUFFER_PUSH(out, header);
    buffer_append(out, bytes);
}

void pieces_add(struct buffer *pieces, struct redactor *redactor, enum stream stream, struct slice bytes)
{
    BUFFER_AUTO struct buffer clean = { 0 };
    if (bytes.data)
        redactor_feed(redactor, bytes, &clean);
    else
        redactor_finish(redactor, &clean);
    for (size_t at = 0; at < clean.size; at += PIECE_SIZE_MAX)
        add_piece(pieces, stream, slice_head(slice_after(buffer_slice(&clean), at), PIECE_SIZE_MAX));
}

/* Whole or not at all, so that the pieces after it can still be found. */
static bool write_pieces(struct recorder *recorder, const struct buffer *pieces)
{
    bool written = descriptor_write_all(recorder->file, buffer_slice(pieces));
    if (written)
        recorder->size += pieces->size;
    else if (ftruncate(recorder->file, (off_t)recorder->size) < 0)
        descriptor_close(&recorder->file);
    return written;
}

void recorder_add(struct recorder *recorder, enum stream stream, struct slice bytes)
{
    struct buffer *tail = &recorder->tail;
    bool is_within_limit = !tail->size && recorder->size < recorder->size_max;
    pieces_add(tail, &recorder->redactors[stream == STREAM_ERROR], stream, bytes);
    if (is_within_limit && write_pieces(recorder, tail))
        tail->size = 0;
    if (tail->size < 2 * (size_t)TAIL_SIZE)
        return;
    size_t dropped = 0;
    for (struct piece_header header; tail->size - dropped > TAIL_SIZE; dropped += sizeof header + header.size) {
        memcpy(&header, tail->data + dropped, sizeof header);
        recorder->omitted += header.size;
    }
    buffer_drop_front(tail, dropped);
}

void recorder_close(struct recorder *recorder)
{
    BUFFER_AUTO struct buffer ending = { 0 };
    recorder_add(recorder, STREAM_OUTPUT, NO_SLICE);
    recorder_add(recorder, STREAM_ERROR, NO_SLICE);
    if (recorder->omitted)
        add_piece(&ending, STREAM_OMITTED,
                  (struct slice){ (const char *)&recorder->omitted, sizeof recorder->omitted });
    buffer_append(&ending, buffer_slice(&recorder->tail));
    write_pieces(recorder, &ending);
    if (recorder->size)
        fdatasync(recorder->file);
    descriptor_close(&recorder->file);
    buffer_fini(&recorder->tail);
}
