/* The HTTP client of every actor: libcurl with deadlines, retries and cancellation. Everything here blocks. */
#pragma once

#include <curl/curl.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"

enum {
    HTTP_SILENCE_MS = 60 * 1000,
    HTTP_REPLY_SIZE_MAX = 64 << 20,
};

/* Keeps connections open between requests. One thread at a time. */
struct http_client {
    int cancelled; /* A request ends at once, with STATUS_INTERRUPTED, if this becomes readable. -1 for none. */
    CURLM *pool;
};

struct http_request {
    const char *verb, *url;     /* Redirects are not followed, so that a key goes nowhere else. */
    const char *const *headers; /* "Name: value", ending with NULL. A body is JSON unless one says otherwise. */
    struct slice body;
    const char *peer;   /* Names the other end in errors, which never hold the URL. */
    const char *secret; /* Optional. Blanked where the other end quotes it in an error. */

    uint64_t timeout_ms; /* For all tries together; 0 for no limit. */
    uint64_t silence_ms; /* For one try; 0 for HTTP_SILENCE_MS. */
    size_t size_max;     /* Of a reply's body that is kept; 0 for HTTP_REPLY_SIZE_MAX. */
    unsigned retries;
    /* Sending it twice does no harm. Any other request is repeated only after a 429 or a failure to connect. */
    bool is_repeatable;
    /* For a URL that an agent chose: connects only to the public Internet, and so through no proxy. */
    bool is_public_only;

    /*
     * Optional. Takes the body of a 2xx reply as it arrives, in place of `reply->body`; from its first call on there
     * is no retry. Returning false ends the request, which succeeds unless the error was set.
     */
    bool (*on_body)(void *context, struct slice bytes, struct error *error);
    void *context;
    /* Once it has begun, `on_body` is also called with no bytes, a few times a second, to pass on what it holds. */
    bool wants_ticks;
};

struct http_reply {
    long status; /* 0 if none came. */
    struct buffer headers, body;
    struct json json;    /* The body, if it is JSON. */
    bool may_have_acted; /* After a failure: the other end may have carried the request out all the same. */
};

#define HTTP_CLIENT_AUTO __attribute__((cleanup(http_client_fini)))
#define HTTP_REPLY_AUTO __attribute__((cleanup(http_reply_fini)))

/*
 * True for a 2xx reply. Otherwise the error's status follows from the HTTP status alone, and its text quotes the
 * body's message. Pauses between tries obey Retry-After. The reply, zeroed or used before, is that of the last try.
 */
bool http_send(struct http_client *client, const struct http_request *request, struct http_reply *reply,
               struct error *error);
/* By its name in any case, without the colon; absent if the reply has none. */
struct slice http_reply_header(const struct http_reply *reply, const char *name);
void http_reply_fini(struct http_reply *reply);
void http_client_fini(struct http_client *client);

/* Text as one segment of a URL's path, or one value of its query. */
const char *http_escape(struct slice text, struct arena *arena);

/* Like curl_easy_perform, but it ends at once, with CURLE_ABORTED_BY_CALLBACK, if `cancelled` becomes readable. */
CURLcode http_perform(CURL *transfer, int cancelled);
