/* Files and archives. Content comes and goes as `data` if it is small, and otherwise as a transfer. */
#include <fcntl.h>
#include <unistd.h>

#include "common/archive.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/sandbox_service.h"
#include "common/transfer.h"
#include "providers/operations/operation.h"

static bool request(struct operation *operation, const char *action)
{
    emit_text(&operation->request, "path", operation->asked.path);
    emit_text(&operation->event, "path", operation->asked.path);
    return operation_request(operation, action, -1);
}

static bool check_transfers_shared(struct operation *operation)
{
    return !scan_is_true(scan_get(operation->subject.job->params, "isApart")) ||
           fail(operation->error, STATUS_UNSUPPORTED,
                "this much data goes through the content directory, and the sandbox's node does not share the broker's "
                "--content-dir");
}

static int open_given(struct operation *operation)
{
    const struct asked *asked = &operation->asked;
    BUFFER_AUTO struct buffer bytes = { 0 };
    if (!asked->data.data == !asked->transfer_id)
        error_set(operation->error, STATUS_INVALID_PARAMS, "give either data or transferId");
    else if (asked->transfer_id)
        return !check_transfers_shared(operation)
                   ? -1
                   : transfer_open(operation->subject.job, asked->transfer_id, O_RDONLY, operation->error);
    else if (base64_read(&bytes, asked->data, "data", operation->error)) {
        int file = descriptor_holding(buffer_slice(&bytes));
        if (file < 0)
            error_set_errno(operation->error, "cannot hold the data");
        return file;
    }
    return -1;
}

/* After a failure the transfer stays, so that the caller can try again. */
static bool finish_given(struct operation *operation)
{
    if (!conduit_receive(&operation->conduit, operation->error))
        return false;
    if (operation->asked.transfer_id)
        transfer_remove(operation->subject.job, operation->asked.transfer_id);
    return true;
}

/* Has `fill` write to a new transfer, and makes that the result. */
static bool deliver(struct operation *operation, bool (*fill)(struct operation *operation, int file))
{
    const char *id = transfer_new_id(operation->arena);
    BUFFER_AUTO struct buffer bytes = { 0 };
    DESCRIPTOR_AUTO int file = transfer_open(operation->subject.job, id, O_RDWR | O_CREAT, operation->error);
    bool is_filled = file >= 0 && fill(operation, file);
    uint64_t size = is_filled ? (uint64_t)lseek(file, 0, SEEK_END) : 0;
    emit_number(operation->result, "size", size);
    emit_number(&operation->event, "size", size);
    is_filled = is_filled && (size <= TRANSFER_PIECE_SIZE || check_transfers_shared(operation));
    if (is_filled && size > TRANSFER_PIECE_SIZE) {
        emit_text(operation->result, "transferId", id);
        return true;
    }
    is_filled =
        is_filled && lseek(file, 0, SEEK_SET) == 0 && descriptor_read_all(file, SIZE_MAX, &bytes, operation->error);
    emit_base64(operation->result, "data", buffer_slice(&bytes));
    transfer_remove(operation->subject.job, id);
    return is_filled;
}

static bool receive_facts(struct operation *operation, struct file_facts *facts)
{
    struct slice rest;
    if (!conduit_receive(&operation->conduit, operation->error) ||
        !conduit_take(&operation->conduit, facts, sizeof *facts, &rest, operation->error))
        return false;
    emit_number(operation->result, "mode", facts->mode & 0777);
    return true;
}

bool operate_stat(struct operation *operation)
{
    struct file_facts facts;
    if (!request(operation, "stat") || !receive_facts(operation, &facts))
        return false;
    emit_text(operation->result, "type", S_ISDIR(facts.mode) ? "directory" : S_ISREG(facts.mode) ? "file" : "other");
    emit_number(operation->result, "size", facts.size);
    return true;
}

static bool receive_content(struct operation *operation, int file)
{
    struct conduit *conduit = &operation->conduit;
    struct file_facts facts;
    if (!receive_facts(operation, &facts))
        return false;
    for (uint64_t size = 0; conduit_receive(conduit, operation->error);) {
        if (conduit->kind == CONDUIT_DONE)
            return true;
        if ((size += conduit->piece.size) > TRANSFER_SIZE_MAX || facts.size > TRANSFER_SIZE_MAX)
            return fail(operation->error, STATUS_TOO_LARGE, "a file may have %llu bytes", TRANSFER_SIZE_MAX);
        if (!descriptor_write_all(file, buffer_slice(&conduit->piece)))
            return fail_errno(operation->error, "cannot write the transfer");
    }
    return false;
}

bool operate_read(struct operation *operation)
{
    return request(operation, "read") && deliver(operation, receive_content);
}

static bool send_content(struct operation *operation, int file)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    ssize_t size;
    for (; (size = descriptor_read_some(file, &bytes)) > 0; bytes.size = 0)
        if (!conduit_send(&operation->conduit, CONDUIT_DATA, NO_SLICE, buffer_slice(&bytes), operation->error))
            return false;
    return size == 0 ? conduit_send(&operation->conduit, CONDUIT_DONE, NO_SLICE, NO_SLICE, operation->error)
                     : fail_errno(operation->error, "cannot read the transfer");
}

bool operate_write(struct operation *operation)
{
    DESCRIPTOR_AUTO int file = open_given(operation);
    if (operation->asked.mode.value > 0777)
        return fail(operation->error, STATUS_INVALID_PARAMS, "mode may be at most 511, which is octal 777");
    if (operation->asked.mode.given)
        emit_number(&operation->request, "mode", operation->asked.mode.value);
    if (file < 0 || !request(operation, "write") || !send_content(operation, file) || !finish_given(operation))
        return false;
    uint64_t size = (uint64_t)lseek(file, 0, SEEK_CUR);
    emit_number(operation->result, "size", size);
    emit_number(&operation->event, "size", size);
    return true;
}

static bool receive_tree(struct operation *operation, int file)
{
    struct file_tally tally = { 0 };
    bool is_whole = stream_conduit(
        &operation->conduit, sink_to_archive(file, number_or(operation->asked.gzip, true), TRANSFER_SIZE_MAX, &tally),
        operation->error);
    tally_emit(&tally, operation->result);
    emit_number(&operation->event, "files", tally.files);
    buffer_fini(&tally.skipped);
    return is_whole;
}

bool operate_download(struct operation *operation)
{
    return request(operation, "pack") && deliver(operation, receive_tree);
}

bool operate_upload(struct operation *operation)
{
    DESCRIPTOR_AUTO int file = open_given(operation);
    struct json tally;
    if (file < 0 || !request(operation, "unpack") ||
        !stream_archive(file, sink_to_conduit(&operation->conduit), operation->error) || !finish_given(operation))
        return false;
    scan_document(buffer_slice(&operation->conduit.piece), &tally);
    const char *const counts[] = { "files", "bytes", "skippedCount" };
    for (size_t index = 0; index < COUNT_OF(counts); index++)
        emit_number(operation->result, counts[index], scan_number(scan_get(tally, counts[index])));
    words_emit(words_of(scan_get(tally, "skipped"), operation->arena), "skipped", operation->result);
    emit_number(&operation->event, "files", scan_number(scan_get(tally, "files")));
    return true;
}
