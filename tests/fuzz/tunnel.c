/* What a hosted sandbox or its service may send: as a reply of envd's, as parcels, and as the passages within them. */
#include "common/tunnel.h"

#include <sys/socket.h>
#include <unistd.h>

#include "providers/e2b/envd.h"
#include "tests/fuzz/fuzz.h"

static void read_as_envd(struct slice input)
{
    struct envd_reader reader = { 0 };
    struct error error;
    for (size_t size = input.size; input.size && envd_read(&reader, take_piece(&input, 7), &error);)
        assert(reader.output.size <= size);
    envd_reader_fini(&reader);
}

static void read_as_parcels(struct duplex *duplex, struct slice input)
{
    while (input.size) {
        parcel_read(duplex, slice_split(&input, '\n'), &(struct parcel){ 0 });
        assert(duplex->received == duplex->incoming.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tunnel tunnel = { .last_id = 1 };
    struct passage passage;
    int ends[2];
    int failed = socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    assert(!failed);
    read_as_envd(input_of(data, size));
    tunnel_offer(&tunnel, ends[0], (struct passage){ PASSAGE_FIRST_OWN }, NO_SLICE);
    read_as_parcels(&tunnel.duplex, input_of(data, size));
    buffer_append(&tunnel.duplex.incoming, input_of(data, size));
    for (struct slice bytes; tunnel_next(&tunnel, &passage, &bytes);)
        assert(passage.kind >= PASSAGE_FIRST_OWN && bytes.size == passage.size);
    tunnel_move(&tunnel);
    tunnel_fini(&tunnel);
    close(ends[1]);
    return 0;
}
