#include "agent-client/sandbox/sidecar.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent-client/sandbox/forwarder.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    REQUEST_PATIENCE_MS = 60000,
    CONNECT_PATIENCE_MS = 10000,
    RETRY_MS = 20,
};

static void respond(int client, unsigned status, const char *text)
{
    BUFFER_AUTO struct buffer response = { 0 };
    buffer_format(&response,
                  "HTTP/1.1 %u \r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  status, strlen(text), text);
    descriptor_write_all(client, buffer_slice(&response));
}

static void serve_query(int client, struct slice body)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json request;
    struct query query;
    struct error error;
    if (scan_document(body, &request))
        respond(client, 400, "the body is not JSON");
    else if (!query_read(request, &query, &arena, &error))
        respond(client, error.status == STATUS_INVALID_PARAMS ? 422 : 400, error.text);
    else if (query.directory && chdir(query.directory) < 0 && !fail_file(&error, "cannot enter", query.directory))
        respond(client, 400, error.text);
    else if (!sidecar_run_query(client, &query, &error))
        respond(client, 500, error.text);
}

static void serve(int client)
{
    BUFFER_AUTO struct buffer input = { 0 };
    struct slice body = NO_SLICE;
    unsigned refusal = 0;
    while (!body.data && !refusal) {
        if (poll(&(struct pollfd){ client, POLLIN, 0 }, 1, REQUEST_PATIENCE_MS) <= 0 ||
            descriptor_read_some(client, &input) <= 0)
            return;
        body = query_find_body(buffer_slice(&input), &refusal);
    }
    if (refusal)
        respond(client, refusal, "a request must state its length, of at most 2 MiB");
    else if (slice_starts_with(buffer_slice(&input), SLICE("GET /health ")))
        respond(client, 200, "ok");
    else if (slice_starts_with(buffer_slice(&input), SLICE("POST /query ")))
        serve_query(client, body);
    else
        respond(client, 404, "Not found");
}

static bool listen_and_serve(const struct address *address, const char *name, struct error *error)
{
    /* It asks for no credential, so a socket in a directory is its user's alone. */
    mode_t mask = umask(077);
    int listener = address_listen(address);
    umask(mask);
    if (listener < 0)
        return fail_errno(error, "cannot listen on %s", name);
    fprintf(stderr, "%sthe sidecar is listening on %s\n", variable(SIDECAR_NOTES_VARIABLE) ?: "", name);
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, -1);
        DESCRIPTOR_AUTO int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (client < 0) {
            clock_sleep_ms(RETRY_MS);
        } else if (fork() == 0) {
            close(listener);
            signal(SIGCHLD, SIG_DFL);
            serve(client);
            _exit(0);
        }
    }
}

static void *copy_request(void *server)
{
    descriptor_copy(STDIN_FILENO, *(int *)server);
    return NULL;
}

/* The sandbox counts as running a moment before its sidecar listens. */
static bool relay(const struct address *address, const char *name, struct error *error)
{
    static int server;
    for (int waited_ms = 0; waited_ms < CONNECT_PATIENCE_MS; waited_ms += RETRY_MS) {
        server = socket(address->storage.ss_family, SOCK_STREAM, 0);
        if (connect(server, (const struct sockaddr *)&address->storage, address->size) == 0 &&
            thread_start(copy_request, &server)) {
            descriptor_copy(server, STDOUT_FILENO);
            return true;
        }
        descriptor_close(&server);
        clock_sleep_ms(RETRY_MS);
    }
    return fail(error, STATUS_UNAVAILABLE, "no sidecar answers on %s", name);
}

int sidecar_main(struct words arguments)
{
    const char *name = variable(SIDECAR_VARIABLE) ?: "127.0.0.1:9000";
    struct host_and_port where;
    struct address address;
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    bool is_placed = strchr(name, '/') ? address_of_path(name, &address, &error)
                                       : address_split(slice_of(name), "9000", &where, &error) &&
                                             address_resolve(&where, &address, &error);
    if (is_placed && (words_have(arguments, "--relay") ? relay : listen_and_serve)(&address, name, &error))
        return 0;
    fprintf(stderr, "%s\n", error.text);
    return 1;
}
