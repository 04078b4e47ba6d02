#include "agent-client/commands/transfers.h"

#include "common/encoding.h"
#include "common/file.h"
#include "common/transfer.h"

size_t piece_size_for(const struct client *client)
{
    return lesser(TRANSFER_PIECE_SIZE, client->request_bytes_max / 2);
}

const char *transfer_upload(struct invocation *invocation, int descriptor)
{
    const char *id = transfer_new_id(&invocation->arena);
    size_t size_max = piece_size_for(&invocation->client);
    BUFFER_AUTO struct buffer unsent = { 0 };
    ssize_t size_read = 1;
    for (uint64_t offset = 0; size_read || unsent.size;) {
        while (size_read > 0 && unsent.size < size_max)
            size_read = descriptor_read_some(descriptor, &unsent);
        if (size_read < 0) {
            error_set_errno(error_of(invocation), "cannot read");
            return NULL;
        }
        struct slice piece = slice_head(buffer_slice(&unsent), size_max);
        emit_text(&invocation->params, "transferId", id);
        emit_number(&invocation->params, "offset", offset);
        emit_base64(&invocation->params, "data", piece);
        if (!invoke(invocation, "transfer.write"))
            return NULL;
        offset += piece.size;
        buffer_drop_front(&unsent, piece.size);
    }
    return id;
}

bool transfer_download(struct invocation *invocation, const char *id, int descriptor)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    uint64_t offset = 0;
    do {
        ARENA_AUTO struct arena arena = { 0 };
        emit_text(&invocation->params, "transferId", id);
        emit_number(&invocation->params, "offset", offset);
        if (!invoke(invocation, "transfer.read"))
            return false;
        bytes.size = 0;
        base64_decode(&bytes, scan_string(scan_get(invocation->result, "data"), &arena));
        if (!descriptor_write_all(descriptor, buffer_slice(&bytes)))
            return fail_errno(error_of(invocation), "cannot write");
        offset += bytes.size;
    } while (offset < scan_number(scan_get(invocation->result, "size")));
    emit_text(&invocation->params, "transferId", id);
    return invoke(invocation, "transfer.remove");
}
