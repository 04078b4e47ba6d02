#include "common/actor_http.h"

#include <ctype.h>
#include <poll.h>
#include <stdlib.h>
#include <strings.h>

#include "common/clock.h"
#include "common/destination.h"
#include "common/encoding.h"
#include "common/version.h"

enum {
    /* So that a progress callback is heard from while nothing arrives. */
    TICK_MS = 250,
    CONNECT_TIMEOUT_MS = 15000,
    FIRST_PAUSE_MS = 500,
    PAUSE_MAX_MS = 8000,
    /* A service that asks for a longer pause is better reported than waited for. */
    ASKED_PAUSE_MAX_MS = 5 * 60 * 1000,
    HEADERS_SIZE_MAX = 256 * 1024,
    QUOTE_SIZE_MAX = 400,
};

/* One sending of a request. */
struct attempt {
    const struct http_request *request;
    struct http_reply *reply;
    struct error *error;
    CURL *transfer;
    uint64_t deadline_ms, heard_ms;
    curl_off_t moved;
    bool has_streamed, is_stopped, was_sent;
};

static CURLcode perform_in(CURLM *pool, CURL *transfer, int cancelled)
{
    struct curl_waitfd watched = { cancelled, CURL_WAIT_POLLIN, 0 };
    int running = 1, queued;
    curl_multi_add_handle(pool, transfer);
    while (!watched.revents && curl_multi_perform(pool, &running) == CURLM_OK && running)
        curl_multi_poll(pool, &watched, cancelled >= 0, TICK_MS, NULL);
    const CURLMsg *outcome = curl_multi_info_read(pool, &queued);
    CURLcode code = outcome ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(pool, transfer);
    return code;
}

CURLcode http_perform(CURL *transfer, int cancelled)
{
    HTTP_CLIENT_AUTO struct http_client client = { cancelled, curl_multi_init() };
    return perform_in(client.pool, transfer, cancelled);
}

static size_t take_header(char *bytes, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    attempt->heard_ms = clock_steady_ms();
    curl_easy_getinfo(attempt->transfer, CURLINFO_RESPONSE_CODE, &attempt->reply->status);
    buffer_append_bytes(&attempt->reply->headers, bytes, size * count);
    return attempt->reply->headers.size > HEADERS_SIZE_MAX ? 0 : size * count;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    const struct http_request *request = attempt->request;
    struct slice piece = { bytes, size * count };
    size_t size_max = request->size_max ?: HTTP_REPLY_SIZE_MAX;
    if (request->on_body && attempt->reply->status / 100 == 2) {
        attempt->has_streamed = true;
        attempt->is_stopped = !request->on_body(request->context, piece, attempt->error);
    } else if (attempt->reply->body.size + piece.size > size_max) {
        attempt->is_stopped = true;
        error_set(attempt->error, STATUS_TOO_LARGE, "%s sent a reply of more than %zu bytes", request->peer, size_max);
    } else {
        buffer_append(&attempt->reply->body, piece);
    }
    attempt->heard_ms = clock_steady_ms();
    return attempt->is_stopped ? 0 : piece.size;
}

/* libcurl's own measure of a stall is an average in whole seconds. */
static int watch_time(void *context, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
    struct attempt *attempt = context;
    uint64_t now_ms = clock_steady_ms();
    const struct http_request *request = attempt->request;
    if (request->wants_ticks && attempt->has_streamed && !attempt->is_stopped)
        attempt->is_stopped = !request->on_body(request->context, SLICE(""), attempt->error);
    if (attempt->is_stopped)
        return 1;
    if (sent != attempt->moved)
        attempt->heard_ms = now_ms;
    attempt->moved = sent;
    if (now_ms < lesser(attempt->deadline_ms, attempt->heard_ms + (request->silence_ms ?: HTTP_SILENCE_MS)))
        return 0;
    error_set(attempt->error, STATUS_TIMED_OUT, "%s did not answer in time", request->peer);
    return 1;
}

/* The address itself is judged, since a name can resolve to anything. */
static curl_socket_t open_if_public(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct attempt *attempt = context;
    struct destination destination = destination_of_address(&address->addr, 0);
    if (destination_is_public(&destination))
        return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    error_set(attempt->error, STATUS_FORBIDDEN, "%s is not on the public Internet", attempt->request->peer);
    return CURL_SOCKET_BAD;
}

static struct curl_slist *list_headers(const struct http_request *request)
{
    struct curl_slist *list = curl_slist_append(NULL, "Expect:");
    bool has_type = false;
    for (const char *const *header = request->headers; header && *header; header++) {
        has_type |= strncasecmp(*header, "Content-Type:", strlen("Content-Type:")) == 0;
        list = curl_slist_append(list, *header);
    }
    return has_type ? list
                    : curl_slist_append(list, request->body.size ? "Content-Type: application/json" : "Content-Type:");
}

static void describe(struct attempt *attempt, const struct curl_slist *headers)
{
    const struct http_request *request = attempt->request;
    CURL *transfer = attempt->transfer;
    curl_easy_setopt(transfer, CURLOPT_URL, request->url);
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, request->verb);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(transfer, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(transfer, CURLOPT_USERAGENT, "shoal/" SHOAL_RELEASE);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    /* When a kept connection turns out to be dead, libcurl sends the request again by itself. */
    curl_easy_setopt(transfer, CURLOPT_FRESH_CONNECT, (long)!request->is_repeatable);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, attempt);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(transfer, CURLOPT_XFERINFOFUNCTION, watch_time);
    curl_easy_setopt(transfer, CURLOPT_XFERINFODATA, attempt);
    curl_easy_setopt(transfer, CURLOPT_NOPROGRESS, 0L);
    if (request->is_public_only) {
        curl_easy_setopt(transfer, CURLOPT_PROXY, "");
        curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, open_if_public);
        curl_easy_setopt(transfer, CURLOPT_OPENSOCKETDATA, attempt);
    }
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(transfer, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    if (request->body.size || request->verb[0] == 'P') {
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, request->body.data ?: "");
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    }
}

static enum status status_of(long http_status)
{
    switch (http_status) {
    case 400:
    case 422:
        return STATUS_INVALID_PARAMS;
    /* Not STATUS_UNAUTHORIZED, which tells a client that its own token is wrong. */
    case 401:
    case 402:
    case 403:
        return STATUS_FORBIDDEN;
    case 404:
    case 410:
        return STATUS_NOT_FOUND;
    case 408:
    case 504:
        return STATUS_TIMED_OUT;
    case 409:
    case 412:
        return STATUS_WRONG_STATE;
    case 413:
        return STATUS_TOO_LARGE;
    case 429:
    case 507:
        return STATUS_LIMIT_REACHED;
    case 405:
    case 501:
        return STATUS_UNSUPPORTED;
    default:
        return http_status / 100 == 5 ? STATUS_UNAVAILABLE : STATUS_FAILED;
    }
}

/* What the other end says went wrong, on one line and without the secret. */
static const char *quote(const struct http_request *request, const struct http_reply *reply, struct arena *arena)
{
    struct json failure = scan_get(reply->json, "error");
    const struct json places[] = { scan_get(failure, "message"), scan_get(reply->json, "message"), failure,
                                   scan_get(reply->json, "detail") };
    struct slice said = NO_SLICE;
    for (size_t index = 0; index < COUNT_OF(places) && !said.size; index++)
        said = scan_string(places[index], arena);
    char *text = arena_text(arena, said.size ? said : buffer_slice(&reply->body));
    size_t secret_size = slice_of(request->secret).size;
    for (char *at = text; secret_size && (at = strstr(at, request->secret)); at += secret_size)
        memset(at, '*', secret_size);
    text[strnlen(text, QUOTE_SIZE_MAX)] = '\0';
    for (char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    return text;
}

static bool judge(const struct attempt *attempt, CURLcode code)
{
    const char *peer = attempt->request->peer;
    const struct http_reply *reply = attempt->reply;
    if (attempt->is_stopped || attempt->error->status)
        return !attempt->error->status;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail(attempt->error, STATUS_INTERRUPTED, "the call to %s was cancelled", peer);
    if (code != CURLE_OK)
        return fail(attempt->error, STATUS_UNAVAILABLE, "%s %s: %s",
                    attempt->was_sent ? "lost the connection to" : "cannot reach", peer, curl_easy_strerror(code));
    ARENA_AUTO struct arena arena = { 0 };
    return reply->status / 100 == 2 || fail(attempt->error, status_of(reply->status), "%s answered %ld: %s", peer,
                                            reply->status, quote(attempt->request, reply, &arena));
}

static bool try_once(struct http_client *client, struct attempt *attempt)
{
    struct http_reply *reply = attempt->reply;
    struct curl_slist *headers = list_headers(attempt->request);
    long sent_size = 0;
    http_reply_fini(reply);
    attempt->error->status = STATUS_OK;
    attempt->heard_ms = clock_steady_ms();
    attempt->transfer = curl_easy_init();
    client->pool = client->pool ?: curl_multi_init();
    describe(attempt, headers);
    CURLcode code = perform_in(client->pool, attempt->transfer, client->cancelled);
    curl_easy_getinfo(attempt->transfer, CURLINFO_REQUEST_SIZE, &sent_size);
    curl_easy_cleanup(attempt->transfer);
    curl_slist_free_all(headers);
    attempt->was_sent = sent_size > 0;
    reply->may_have_acted = attempt->was_sent && (reply->status / 100 != 4 || reply->status == 408);
    if (scan_document(buffer_slice(&reply->body), &reply->json))
        reply->json = (struct json){ 0 };
    return judge(attempt, code);
}

static bool is_worth_repeating(const struct attempt *attempt)
{
    const struct http_reply *reply = attempt->reply;
    struct slice advice = http_reply_header(reply, "x-should-retry");
    enum status status = attempt->error->status;
    if (attempt->has_streamed || status == STATUS_INTERRUPTED || slice_is(advice, "false") ||
        (reply->may_have_acted && !attempt->request->is_repeatable))
        return false;
    return reply->status == 429 || status == STATUS_UNAVAILABLE || status == STATUS_TIMED_OUT ||
           slice_is(advice, "true");
}

static uint64_t pause_ms_for(const struct http_reply *reply, unsigned tries_before)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice in_ms = http_reply_header(reply, "retry-after-ms");
    const char *asked = arena_text(&arena, in_ms.size ? in_ms : http_reply_header(reply, "retry-after")) ?: "";
    double asked_ms = strtod(asked, NULL) * (in_ms.size ? 1 : 1000);
    if (isdigit((unsigned char)asked[0]))
        return asked_ms < UINT32_MAX ? (uint64_t)asked_ms : UINT32_MAX;
    time_t date = asked[0] ? curl_getdate(asked, NULL) : -1;
    if (date > 0)
        return (uint64_t)date * 1000 - lesser((uint64_t)date * 1000, clock_wall_ms());
    uint64_t pause_ms = lesser((uint64_t)FIRST_PAUSE_MS << lesser(tries_before, 8), PAUSE_MAX_MS);
    uint8_t jitter = 0;
    random_fill(&jitter, sizeof jitter);
    return pause_ms - pause_ms * jitter / 1024;
}

static bool check_headers(const struct http_request *request, struct error *error)
{
    for (const char *const *header = request->headers; header && *header; header++)
        if (strpbrk(*header, "\r\n"))
            return fail(error, STATUS_INVALID_PARAMS, "the %.*s header for %s holds a line break",
                        (int)strcspn(*header, ":\r\n"), *header, request->peer);
    return true;
}

bool http_send(struct http_client *client, const struct http_request *request, struct http_reply *reply,
               struct error *error)
{
    uint64_t deadline_ms = request->timeout_ms ? clock_steady_ms() + request->timeout_ms : CLOCK_NEVER;
    if (!check_headers(request, error))
        return false;
    for (unsigned tries_before = 0;; tries_before++) {
        struct attempt attempt = { request, reply, error, .deadline_ms = deadline_ms };
        if (try_once(client, &attempt))
            return true;
        uint64_t pause_ms = pause_ms_for(reply, tries_before);
        if (tries_before == request->retries || !is_worth_repeating(&attempt) || pause_ms > ASKED_PAUSE_MAX_MS ||
            clock_steady_ms() + pause_ms >= deadline_ms)
            return false;
        if (poll(&(struct pollfd){ client->cancelled, POLLIN, 0 }, 1, (int)pause_ms) > 0)
            return fail(error, STATUS_INTERRUPTED, "the call to %s was cancelled", request->peer);
    }
}

struct slice http_reply_header(const struct http_reply *reply, const char *name)
{
    for (struct slice rest = buffer_slice(&reply->headers); rest.size;) {
        struct slice value = slice_split(&rest, '\n'), key = slice_split(&value, ':');
        if (value.data && key.size == strlen(name) && strncasecmp(key.data, name, key.size) == 0)
            return slice_trimmed(value);
    }
    return NO_SLICE;
}

void http_reply_fini(struct http_reply *reply)
{
    buffer_fini(&reply->headers);
    buffer_fini(&reply->body);
    *reply = (struct http_reply){ 0 };
}

void http_client_fini(struct http_client *client)
{
    curl_multi_cleanup(client->pool);
    client->pool = NULL;
}

const char *http_escape(struct slice text, struct arena *arena)
{
    BUFFER_AUTO struct buffer escaped = { 0 };
    /* Dots alone would be a step in the path. */
    bool is_step = slice_is(text, ".") || slice_is(text, "..");
    for (size_t index = 0; index < text.size; index++) {
        unsigned char byte = (unsigned char)text.data[index];
        if (!is_step && (isalnum(byte) || (byte && strchr("-._~", byte))))
            buffer_append_byte(&escaped, (char)byte);
        else
            buffer_format(&escaped, "%%%02X", byte);
    }
    return arena_text(arena, buffer_slice(&escaped));
}
