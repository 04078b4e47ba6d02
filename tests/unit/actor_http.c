#include "common/actor_http.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/file.h"

#define ANSWER(status, headers, body) "HTTP/1.1 " status " X\r\nConnection: close\r\n" headers "\r\n" body
#define AT_ONCE "Retry-After: 0\r\n"
#define SCRIPT(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Criterion gives each test a process of its own. */
static const char *const *answers;
static atomic_int request_count;
static int listener;
static struct http_reply reply;
static struct error error;

/* After the last answer it accepts no more, so a further request hears nothing. */
static void *serve(void *unused)
{
    for (; *answers; answers++) {
        char request[4096];
        int peer = accept(listener, NULL, NULL);
        request_count += read(peer, request, sizeof request) > 0;
        descriptor_write_all(peer, slice_of(*answers));
        close(peer);
    }
    return NULL;
}

static bool send_to(const char *const *script, struct http_request request, int cancelled)
{
    struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    pthread_t server;
    answers = script;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 8) &&
              !getsockname(listener, (struct sockaddr *)&address, &size));
    cr_assert(!pthread_create(&server, NULL, serve, NULL) && !pthread_detach(server));
    ARENA_AUTO struct arena arena = { 0 };
    HTTP_CLIENT_AUTO struct http_client client = { cancelled };
    request.verb = "POST";
    request.peer = "the service";
    request.url = arena_format(&arena, "http://127.0.0.1:%d/", ntohs(address.sin_port));
    return http_send(&client, &request, &reply, &error);
}

Test(http, a_repeatable_request_outlasts_refusals_and_cut_replies)
{
    cr_assert(send_to(SCRIPT(ANSWER("429", AT_ONCE, ""), ANSWER("503", "retry-after-ms: 1\r\n", ""),
                             ANSWER("200", AT_ONCE "Content-Length: 9\r\n", "{"),
                             ANSWER("200", "X-Next:  b \r\n", "{\"a\":1}")),
                      (struct http_request){ .retries = 3, .is_repeatable = true }, -1));
    cr_assert_eq(scan_number(scan_get(reply.json, "a")), 1);
    cr_assert(slice_is(http_reply_header(&reply, "x-next"), "b"));
}

Test(http, another_is_repeated_only_if_it_cannot_have_been_carried_out)
{
    cr_assert_not(send_to(SCRIPT(ANSWER("429", AT_ONCE, ""), ANSWER("500", AT_ONCE, ""), ANSWER("200", "", "")),
                          (struct http_request){ .retries = 5 }, -1));
    cr_assert(request_count == 2 && reply.may_have_acted && error.status == STATUS_UNAVAILABLE);
}

Test(http, a_pause_past_the_deadline_is_not_begun)
{
    cr_assert_not(send_to(SCRIPT(ANSWER("429", "Retry-After: 120\r\n", ""), ANSWER("200", "", "")),
                          (struct http_request){ .retries = 1, .timeout_ms = 100000 }, -1));
    cr_assert_eq(error.status, STATUS_LIMIT_REACHED);
}

Test(http, an_error_follows_the_status_and_hides_the_key)
{
    cr_assert_not(send_to(SCRIPT(ANSWER("401", "", "{\"error\":{\"message\":\"sk-1234\\nnot found\"}}")),
                          (struct http_request){ .secret = "sk-1234" }, -1));
    cr_assert_eq(error.status, STATUS_FORBIDDEN);
    cr_assert_str_eq(error.text, "the service answered 401: ******* not found");
}

Test(http, silence_ends_a_request)
{
    cr_assert_not(send_to(SCRIPT(NULL), (struct http_request){ .silence_ms = 1 }, -1));
    cr_assert_eq(error.status, STATUS_TIMED_OUT);
}

Test(http, cancellation_ends_a_request)
{
    cr_assert_not(send_to(SCRIPT(NULL), (struct http_request){ .retries = 9 }, eventfd(1, 0)));
    cr_assert_eq(error.status, STATUS_INTERRUPTED);
}

Test(http, a_header_cannot_bring_another)
{
    cr_assert_not(send_to(SCRIPT(NULL), (struct http_request){ .headers = SCRIPT("Key: a\r\nHost: b") }, -1));
    cr_assert_str_eq(error.text, "the Key header for the service holds a line break");
}

Test(http, escaped_text_is_one_segment)
{
    ARENA_AUTO struct arena arena = { 0 };
    cr_assert_str_eq(http_escape(SLICE("a.b/?&= é"), &arena), "a.b%2F%3F%26%3D%20%C3%A9");
    cr_assert_str_eq(http_escape(SLICE(".."), &arena), "%2E%2E");
}
