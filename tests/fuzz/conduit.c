/* What a sandbox sends the provider actor: a stream of files, and pieces of output. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/archive.h"
#include "common/emit.h"
#include "common/file.h"
#include "providers/output.h"
#include "tests/fuzz/fuzz.h"

enum {
    SENT_MAX = 64 * 1024, /* It fits the socket's buffer. */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = slice_head(input_of(data, size), SENT_MAX);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || !descriptor_write_all(ends[1], input))
        abort();
    close(ends[1]);
    CONDUIT_AUTO struct conduit conduit = conduit_on(ends[0], -1, -1);
    DESCRIPTOR_AUTO int archive = open("/dev/null", O_WRONLY);
    BUFFER_AUTO struct buffer json = { 0 };
    struct file_tally tally = { 0 };
    struct error error = { STATUS_OK };
    bool is_whole = stream_conduit(&conduit, sink_to_archive(archive, false, 1 << 20, &tally), &error);
    assert(is_whole == (error.status == STATUS_OK));
    emit_open(&json, NULL, '{');
    tally_emit(&tally, &json);
    emit_open(&json, "pieces", '[');
    assert(pieces_emit(input, &json) <= input.size);
    buffer_append_text(&json, "]}");
    require_json(buffer_slice(&json));
    buffer_fini(&tally.skipped);
    return 0;
}
