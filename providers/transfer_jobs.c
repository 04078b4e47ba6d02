#include "providers/transfer_jobs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/emit.h"
#include "common/encoding.h"
#include "common/fields.h"
#include "common/file.h"
#include "common/transfer.h"

struct piece {
    const char *id;
    struct number offset;
    struct slice data;
};

static bool read_piece(struct actor_job *job, struct piece *piece)
{
    static const struct field fields[] = {
        { FIELD("transferId", FIELD_TEXT, struct piece, id), true },
        { FIELD("offset", FIELD_NUMBER, struct piece, offset) },
        { FIELD("data", FIELD_STRING, struct piece, data) },
        { 0 },
    };
    *piece = (struct piece){ 0 };
    return fields_read(fields, job->params, piece, &job->arena, &job->error);
}

static bool run_write(struct actor_job *job)
{
    struct piece piece;
    BUFFER_AUTO struct buffer bytes = { 0 };
    if (!read_piece(job, &piece) || !base64_read(&bytes, piece.data, "data", &job->error))
        return false;
    if (piece.offset.value + bytes.size > TRANSFER_SIZE_MAX)
        return fail(&job->error, STATUS_TOO_LARGE, "a transfer may have %llu bytes", TRANSFER_SIZE_MAX);
    DESCRIPTOR_AUTO int file = transfer_open(job, piece.id, O_WRONLY | (piece.offset.value ? 0 : O_CREAT), &job->error);
    if (file < 0)
        return false;
    uint64_t size = (uint64_t)lseek(file, 0, SEEK_END);
    if (piece.offset.value > size)
        return fail(&job->error, STATUS_GAP, "the transfer has only %" PRIu64 " bytes", size);
    if (lseek(file, (off_t)piece.offset.value, SEEK_SET) < 0 || !descriptor_write_all(file, buffer_slice(&bytes)))
        return fail_errno(&job->error, "cannot write the transfer");
    emit_number(&job->result, "size", (uint64_t)lseek(file, 0, SEEK_END));
    return true;
}

static bool run_read(struct actor_job *job)
{
    struct piece piece;
    DESCRIPTOR_AUTO int file = read_piece(job, &piece) ? transfer_open(job, piece.id, O_RDONLY, &job->error) : -1;
    if (file < 0)
        return false;
    BUFFER_AUTO struct buffer bytes = { 0 };
    ssize_t size =
        pread(file, buffer_reserve(&bytes, TRANSFER_PIECE_SIZE), TRANSFER_PIECE_SIZE, (off_t)piece.offset.value);
    if (size < 0)
        return fail_errno(&job->error, "cannot read the transfer");
    emit_base64(&job->result, "data", (struct slice){ bytes.data, (size_t)size });
    emit_number(&job->result, "size", (uint64_t)lseek(file, 0, SEEK_END));
    return true;
}

static bool run_remove(struct actor_job *job)
{
    struct piece piece;
    if (!read_piece(job, &piece))
        return false;
    transfer_remove(job, piece.id);
    emit_boolean(&job->result, "ok", true);
    return true;
}

const struct actor_method transfer_jobs[] = {
    { "transfer.write", run_write },
    { "transfer.read", run_read },
    { "transfer.remove", run_remove },
    { 0 },
};
