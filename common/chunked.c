#include "common/chunked.h"

#include <stdint.h>

#include "common/encoding.h"

enum {
    IGNORED_SIZE_MAX = 16 * 1024,
};

static void end_line(struct chunked *decoder)
{
    if (decoder->state == CHUNKED_TRAILER)
        decoder->state = decoder->line_size ? CHUNKED_TRAILER : CHUNKED_DONE;
    else if (decoder->state == CHUNKED_DATA_END)
        decoder->state = CHUNKED_SIZE;
    else
        decoder->state = !decoder->line_size ? CHUNKED_INVALID : decoder->left ? CHUNKED_DATA : CHUNKED_TRAILER;
    decoder->line_size = 0;
}

static void read_line_byte(struct chunked *decoder, char byte)
{
    unsigned char digit = 0;
    bool is_digit = hex_decode((struct slice){ (char[]){ '0', byte }, 2 }, &digit, 1);
    if (decoder->state == CHUNKED_SIZE && is_digit && decoder->left <= UINT32_MAX)
        decoder->left = decoder->left * 16 + digit;
    else if (decoder->state == CHUNKED_SIZE && decoder->line_size && (byte == ';' || byte == ' '))
        decoder->state = CHUNKED_EXTENSION;
    else if (decoder->state == CHUNKED_SIZE || decoder->state == CHUNKED_DATA_END)
        decoder->state = CHUNKED_INVALID;
    decoder->line_size++;
}

static void read_framing(struct chunked *decoder, char byte)
{
    decoder->ignored_size += decoder->state == CHUNKED_EXTENSION || decoder->state == CHUNKED_TRAILER;
    if ((decoder->is_after_return && byte != '\n') || decoder->ignored_size + decoder->line_size > IGNORED_SIZE_MAX)
        decoder->state = CHUNKED_INVALID;
    else if (byte == '\n')
        end_line(decoder);
    else if (byte != '\r')
        read_line_byte(decoder, byte);
    decoder->is_after_return = byte == '\r';
}

size_t chunked_feed(struct chunked *decoder, struct slice input, struct buffer *body)
{
    size_t size = input.size;
    while (input.size && decoder->state < CHUNKED_DONE) {
        struct slice taken = slice_head(input, decoder->state == CHUNKED_DATA ? decoder->left : 1);
        input = slice_after(input, taken.size);
        if (decoder->state == CHUNKED_DATA) {
            buffer_append(body, taken);
            decoder->left -= taken.size;
            decoder->state = decoder->left ? CHUNKED_DATA : CHUNKED_DATA_END;
        } else {
            read_framing(decoder, taken.data[0]);
        }
    }
    return size - input.size;
}
