#include "broker/doors/chunked.h"

#include <stdint.h>

#include "common/encoding.h"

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

void chunked_feed(struct chunked *decoder, struct slice input, struct buffer *body)
{
    while (input.size && decoder->state < CHUNKED_DONE) {
        struct slice taken = slice_head(input, decoder->state == CHUNKED_DATA ? decoder->left : 1);
        input = slice_after(input, taken.size);
        if (decoder->state == CHUNKED_DATA) {
            buffer_append(body, taken);
            decoder->left -= taken.size;
            decoder->state = decoder->left ? CHUNKED_DATA : CHUNKED_DATA_END;
        } else if (taken.data[0] == '\n') {
            end_line(decoder);
        } else if (taken.data[0] != '\r') {
            read_line_byte(decoder, taken.data[0]);
        }
    }
}
