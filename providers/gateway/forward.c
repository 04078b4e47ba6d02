#include "providers/gateway/forward.h"

#include <fcntl.h>

#include "common/clock.h"
#include "providers/gateway/activity.h"
#include "providers/gateway/limits.h"
#include "providers/gateway/reply.h"

struct passage {
    struct guest *guest;
    struct reply reply;
    CURL *transfer;
    uint64_t heard_ms;
    bool is_paused, is_malformed;
    char complaint[CURL_ERROR_SIZE];
};

void forward_add_header(struct forward_plan *plan, struct header header, struct arena *arena)
{
    /* To libcurl "NAME:" means no such header, and "NAME;" an empty one. */
    words_add(&plan->headers,
              arena_format(arena, "%.*s%s%.*s", SLICE_ARGS(header.name), header.value.size ? ": " : ";",
                           SLICE_ARGS(header.value)),
              arena);
}

static size_t on_head_line(char *bytes, size_t one, size_t size, void *context)
{
    struct passage *passage = context;
    passage->heard_ms = clock_steady_ms();
    return reply_add_head_line(&passage->reply, (struct slice){ bytes, size }) ? size : 0;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct passage *passage = context;
    bool is_sent = reply_add_body(&passage->reply, (struct slice){ bytes, size });
    passage->heard_ms = clock_steady_ms();
    return is_sent ? size : 0;
}

static size_t on_room(char *room, size_t one, size_t size_max, void *context)
{
    struct passage *passage = context;
    struct guest *guest = passage->guest;
    BUFFER_AUTO struct buffer piece = { 0 };
    while (!piece.size && guest->input.size && !guest_has_sent_body(guest) && !passage->is_malformed)
        passage->is_malformed = !guest_take_body(guest, size_max, &piece);
    if (passage->is_malformed)
        return CURL_READFUNC_ABORT;
    passage->heard_ms = clock_steady_ms();
    passage->is_paused = !piece.size && !guest_has_sent_body(guest);
    slice_put(room, buffer_slice(&piece));
    return passage->is_paused ? CURL_READFUNC_PAUSE : piece.size;
}

static curl_socket_t on_socket_wanted(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    const struct forward_plan *plan = context;
    return fcntl(plan->server, F_DUPFD_CLOEXEC, 0);
}

static int on_socket_made(void *context, curl_socket_t descriptor, curlsocktype purpose)
{
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static void set_route(CURL *transfer, const struct forward_plan *plan)
{
    curl_easy_setopt(transfer, CURLOPT_URL, plan->url);
    curl_easy_setopt(transfer, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(transfer, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, (long)GATEWAY_SETUP_MS);
    curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(transfer, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (!plan->may_use_proxy)
        curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    if (variable("SSL_CERT_FILE"))
        curl_easy_setopt(transfer, CURLOPT_CAINFO, variable("SSL_CERT_FILE"));
    if (variable("SSL_CERT_DIR"))
        curl_easy_setopt(transfer, CURLOPT_CAPATH, variable("SSL_CERT_DIR"));
    if (plan->server < 0)
        return;
    curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, on_socket_wanted);
    curl_easy_setopt(transfer, CURLOPT_OPENSOCKETDATA, plan);
    curl_easy_setopt(transfer, CURLOPT_SOCKOPTFUNCTION, on_socket_made);
    curl_easy_setopt(transfer, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(transfer, CURLOPT_FORBID_REUSE, 1L);
}

static void set_streams(struct passage *passage, struct arena *arena)
{
    CURL *transfer = passage->transfer;
    const struct head *head = &passage->guest->head;
    curl_easy_setopt(transfer, CURLOPT_UPLOAD, (long)(head->is_sized || head->is_chunked));
    curl_easy_setopt(transfer, CURLOPT_INFILESIZE_LARGE, head->is_sized ? (curl_off_t)head->body_size : (curl_off_t)-1);
    curl_easy_setopt(transfer, CURLOPT_NOBODY, (long)slice_is(head->method, "HEAD"));
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, arena_text(arena, head->method));
    curl_easy_setopt(transfer, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(transfer, CURLOPT_READDATA, passage);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, on_head_line);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, passage);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, passage);
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, passage->complaint);
    /* A secret cannot be seen in compressed bytes. If a server compresses all the same, libcurl decodes or fails. */
    if (passage->reply.redactor.secrets.count)
        curl_easy_setopt(transfer, CURLOPT_ACCEPT_ENCODING, "identity");
}

static struct curl_slist *list_headers(const struct forward_plan *plan)
{
    struct curl_slist *list = NULL;
    for (size_t index = 0; index < plan->headers.count; index++)
        list = curl_slist_append(list, plan->headers.items[index]);
    /* These keep libcurl from adding its own. */
    return curl_slist_append(curl_slist_append(list, "Accept:"), "Expect:");
}

/* Waits for either side, for one tick at most. False if the guest has left. */
static bool wait_for_bytes(struct passage *passage, CURLM *pool)
{
    struct guest *guest = passage->guest;
    struct curl_waitfd input = { guest->socket, CURL_WAIT_POLLIN, 0 };
    curl_multi_poll(pool, &input, guest->input.size < GATEWAY_PIECE_SIZE, ACTIVITY_TICK_MS, NULL);
    if (guest->input.size < GATEWAY_PIECE_SIZE && !guest_receive(guest))
        return false;
    if (passage->is_paused && guest->input.size) {
        passage->is_paused = false;
        curl_easy_pause(passage->transfer, CURLPAUSE_CONT);
    }
    return true;
}

static CURLcode perform(struct passage *passage, CURLM *pool)
{
    int running, queued;
    while (curl_multi_perform(pool, &running) == CURLM_OK && running) {
        activity_note();
        if (clock_steady_ms() - passage->heard_ms > GATEWAY_SILENCE_MS)
            return CURLE_OPERATION_TIMEDOUT;
        if (!wait_for_bytes(passage, pool))
            return CURLE_ABORTED_BY_CALLBACK;
    }
    activity_note();
    const CURLMsg *outcome = curl_multi_info_read(pool, &queued);
    return outcome ? outcome->data.result : CURLE_FAILED_INIT;
}

static bool conclude(struct passage *passage, CURLcode code, struct arena *arena)
{
    struct reply *reply = &passage->reply;
    if (reply->has_begun)
        return code == CURLE_OK && reply_finish(reply) && !reply->is_last;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return guest_refuse(passage->guest, "400 Bad Request",
                            passage->is_malformed ? "the chunked body is malformed"
                                                  : "the client closed its side before the response came");
    const char *cause = reply->problem ?: passage->complaint[0] ? passage->complaint : curl_easy_strerror(code);
    struct slice sentence = slice_of(arena_format(arena, "no usable response from the server: %s", cause));
    return guest_refuse(passage->guest, code == CURLE_OPERATION_TIMEDOUT ? "504 Gateway Timeout" : "502 Bad Gateway",
                        redact_text(reply->redactor.secrets, sentence, arena).data);
}

bool forward_request(struct guest *guest, const struct forward_plan *plan, CURLM *pool)
{
    if (guest->head.expects_continue && !guest_send(guest, SLICE("HTTP/1.1 100 Continue\r\n\r\n")))
        return false;
    ARENA_AUTO struct arena arena = { 0 };
    struct passage passage = {
        .guest = guest,
        .reply = { .guest = guest, .redactor.secrets = plan->secrets, .is_last = plan->server >= 0 },
        .transfer = curl_easy_init(),
        .heard_ms = clock_steady_ms(),
    };
    struct curl_slist *headers = list_headers(plan);
    curl_easy_setopt(passage.transfer, CURLOPT_HTTPHEADER, headers);
    set_route(passage.transfer, plan);
    set_streams(&passage, &arena);
    curl_multi_add_handle(pool, passage.transfer);
    bool may_go_on = conclude(&passage, perform(&passage, pool), &arena);
    curl_multi_remove_handle(pool, passage.transfer);
    curl_easy_cleanup(passage.transfer);
    curl_slist_free_all(headers);
    reply_fini(&passage.reply);
    return may_go_on;
}
