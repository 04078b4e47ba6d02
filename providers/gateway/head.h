/* The head of an HTTP/1 request (RFC 9112). Whatever two readers could take differently is refused. No I/O. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct head {
    struct slice method, target, headers;
    uint64_t body_size;
    bool is_sized, is_chunked, is_http_1_0, expects_continue, is_last;
};

struct header {
    struct slice name, value;
};

/* The size of the head that starts `input`, with its empty line; 0 if it is not all there. */
size_t head_measure(struct slice input);
/* The result borrows from `text`. Past a limit, the status is STATUS_TOO_LARGE. */
bool head_read(struct slice text, struct head *head, struct error *error);

/* Takes the next line from `rest`; false at an empty one. The value is absent if the line has no colon. */
bool header_next(struct slice *rest, struct header *header);
/* Whether a list with commas holds the word, in any case. */
bool header_list_has(struct slice list, struct slice word);
/* Whether a header is about one connection or its framing, by its nature or because one of `headers` says so. */
bool header_is_for_one_hop(struct slice name, struct slice headers);
