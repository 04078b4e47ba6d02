#include "common/parcel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"

/* A line is the mark, then offset, received, wait_ms, answer_max, the number of bytes and their base64, with commas. */
#define MARK "shoal-parcel,"

enum {
    LINE_SIZE_MAX = 2 * PARCEL_BYTES_MAX,
    UNTOLD_MAX = 128 * 1024,
    NUMBER_DIGITS_MAX = 18,
};

void duplex_fini(struct duplex *duplex)
{
    buffer_fini(&duplex->outgoing);
    buffer_fini(&duplex->incoming);
}

uint64_t parcel_write(const struct duplex *duplex, struct parcel parcel, size_t size_max, struct buffer *out)
{
    uint64_t offset = greater(parcel.offset, duplex->confirmed);
    struct slice bytes = slice_head(slice_after(buffer_slice(&duplex->outgoing), offset - duplex->confirmed),
                                    lesser(size_max, PARCEL_BYTES_MAX));
    buffer_format(out, MARK "%ju,%ju,%ju,%ju,%zu,", (uintmax_t)offset, (uintmax_t)duplex->received,
                  (uintmax_t)parcel.wait_ms, (uintmax_t)parcel.answer_max, bytes.size);
    base64_encode(out, bytes);
    buffer_append_byte(out, '\n');
    return offset + bytes.size;
}

static bool take_number(struct slice *rest, uint64_t *number)
{
    struct slice digits = slice_split(rest, ',');
    *number = 0;
    for (size_t index = 0; index < lesser(digits.size, NUMBER_DIGITS_MAX); index++) {
        if (digits.data[index] < '0' || digits.data[index] > '9')
            return false;
        *number = 10 * *number + (uint64_t)(digits.data[index] - '0');
    }
    return rest->data && digits.size && digits.size <= NUMBER_DIGITS_MAX;
}

enum parcel_fate parcel_read(struct duplex *duplex, struct slice line, struct parcel *parcel)
{
    const char *mark = line.size ? memmem(line.data, line.size, MARK, strlen(MARK)) : NULL;
    struct slice rest = mark ? slice_after(line, (size_t)(mark - line.data) + strlen(MARK)) : NO_SLICE;
    BUFFER_AUTO struct buffer bytes = { 0 };
    struct parcel found;
    uint64_t confirmed, size;
    if (!take_number(&rest, &found.offset) || !take_number(&rest, &confirmed) || !take_number(&rest, &found.wait_ms) ||
        !take_number(&rest, &found.answer_max) || !take_number(&rest, &size))
        return PARCEL_NONE;
    rest = slice_after(rest, base64_decode(&bytes, rest));
    if (bytes.size != size || (rest.size && rest.data[0] != '=' && rest.data[0] != '\r'))
        return PARCEL_NONE;
    if (found.offset > duplex->received || confirmed > duplex_end(duplex))
        return PARCEL_MISFIT;
    buffer_append(&duplex->incoming, slice_after(buffer_slice(&bytes), lesser(duplex->received - found.offset, size)));
    duplex->received = greater(duplex->received, found.offset + size);
    if (confirmed > duplex->confirmed) {
        buffer_drop_front(&duplex->outgoing, confirmed - duplex->confirmed);
        duplex->confirmed = confirmed;
    }
    *parcel = found;
    return PARCEL_TAKEN;
}

void courier_fini(struct courier *courier)
{
    descriptor_close(&courier->socket);
    buffer_fini(&courier->input);
    buffer_fini(&courier->output);
    *courier = (struct courier){ -1 };
}

short courier_events(const struct courier *courier)
{
    return courier->output.size ? POLLIN | POLLOUT : POLLIN;
}

int courier_receive(struct courier *courier, struct duplex *duplex, struct parcel *parcel)
{
    ssize_t size = descriptor_read_some(courier->socket, &courier->input);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -1;
    int count = 0;
    struct slice rest = buffer_slice(&courier->input), line = slice_split(&rest, '\n');
    for (; rest.data; line = slice_split(&rest, '\n')) {
        enum parcel_fate fate = parcel_read(duplex, line, parcel);
        if (fate == PARCEL_MISFIT)
            return -1;
        count += fate == PARCEL_TAKEN;
    }
    buffer_drop_front(&courier->input, courier->input.size - line.size);
    return courier->input.size > LINE_SIZE_MAX ? -1 : count;
}

void courier_load(struct courier *courier, const struct duplex *duplex, struct parcel parcel, size_t size_max)
{
    parcel.offset = courier->sent;
    courier->sent = parcel_write(duplex, parcel, size_max, &courier->output);
    courier->told = duplex->received;
}

bool courier_is_due(const struct courier *courier, const struct duplex *duplex)
{
    return !courier->output.size && (duplex_end(duplex) > greater(courier->sent, duplex->confirmed) ||
                                     duplex->received >= courier->told + UNTOLD_MAX);
}

bool courier_flush(struct courier *courier)
{
    ssize_t size =
        courier->output.size ? send(courier->socket, courier->output.data, courier->output.size, MSG_NOSIGNAL) : 0;
    if (size > 0)
        buffer_drop_front(&courier->output, (size_t)size);
    return size >= 0 || errno == EAGAIN;
}
