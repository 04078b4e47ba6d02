/* A server's response on its way to the guest, as libcurl hands it over: framed afresh, and cleared of a secret. */
#pragma once

#include "common/redact.h"
#include "providers/gateway/guest.h"

/* Zeroed but for `guest` and the redactor's secrets. With secrets, libcurl must undo the content coding. */
struct reply {
    struct guest *guest;
    struct redactor redactor;
    struct buffer head;
    bool is_last; /* The connection closes after it. The caller may set this beforehand. */
    bool has_begun, is_chunked, has_no_body;
    const char *problem; /* Why the response was not accepted. */
};

/* Each returns false if the transfer must stop. */
bool reply_add_head_line(struct reply *reply, struct slice line);
bool reply_add_body(struct reply *reply, struct slice bytes);
/* Only for a response that arrived whole: without this, the guest sees that it was cut. */
bool reply_finish(struct reply *reply);
void reply_fini(struct reply *reply);
