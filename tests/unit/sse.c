#include "common/sse.h"

#include <criterion/criterion.h>

static void list_events(struct sse_reader *reader, struct slice input, struct buffer *list)
{
    while (sse_next(reader, &input))
        buffer_format(list, "[%s|%s|%s]", buffer_text(&reader->name), buffer_text(&reader->id),
                      buffer_text(&reader->data));
}

Test(sse, a_stream_reads_the_same_wherever_it_is_cut)
{
    struct slice input = SLICE("\xEF\xBB\xBF"
                               "event: one\r\nid: 7\r\ndata: a\r\ndata:  b\r\n\r\n"
                               ": keep-alive\n\nevent: dropped\n\ndata\r\rdata:{}\n\ndata: unfinished\n");
    for (size_t cut = 0; cut <= input.size; cut++) {
        SSE_AUTO struct sse_reader reader = { 0 };
        BUFFER_AUTO struct buffer list = { 0 };
        list_events(&reader, slice_head(input, cut), &list);
        list_events(&reader, slice_after(input, cut), &list);
        cr_assert_str_eq(buffer_text(&list), "[one|7|a\n b][|7|][|7|{}]");
    }
}
