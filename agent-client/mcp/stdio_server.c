/*
 * The main thread reads, answers what needs no broker, and keeps leases alive. Each tool call has a thread and a
 * connection of its own: closing that connection ends its wait in the broker, and gives back any mail it had taken.
 */
#include "agent-client/mcp/stdio_server.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent-client/mcp/request.h"
#include "common/file.h"
#include "common/list.h"
#include "common/utf8.h"

enum {
    CALLS_MAX = 64,
    LINE_SIZE_MAX = 16 << 20,
    STACK_SIZE = 1 << 20,
    LEASE_DEFAULT_MS = 30000,
    TICK_MAX_MS = 5000,
    WAIT_MAX_MS = 60 * 60 * 1000,
};

struct server {
    struct client *client; /* The main thread's. */
    struct tool_setting setting;
    struct link workers;
    struct buffer input;
    bool is_skipping; /* The rest of a line that is too long. */
    /* Guards standard output, the two below, and each worker's stage. */
    pthread_mutex_t lock;
    struct buffer leases; /* Of struct slice, each a copy. */
    int output_errno;
};

struct worker {
    struct link link;
    struct server *server;
    struct mcp_request request;
    struct client client;
    pthread_t thread;
    int cancellation;
    uint64_t progress;
    enum {
        WORKER_CALLING,
        WORKER_SILENT, /* It has been answered or cancelled, so nothing more is written for it. */
        WORKER_DONE,
    } stage;
};

/* With the lock held. */
static bool write_line(struct server *server, struct buffer *line)
{
    buffer_append_byte(line, '\n');
    if (!server->output_errno && !descriptor_write_all(STDOUT_FILENO, buffer_slice(line)))
        server->output_errno = errno;
    return !server->output_errno;
}

static void note_leases(struct server *server, const struct tool_call *call)
{
    struct slice *leases = BUFFER_ITEMS(&server->leases, struct slice);
    for (size_t index = BUFFER_COUNT(&server->leases, struct slice); call->lease_ended && index--;) {
        if (!slice_is(leases[index], call->lease_ended))
            continue;
        slice_free(&leases[index]);
        server->leases.size -= sizeof *leases;
        leases[index] = leases[BUFFER_COUNT(&server->leases, struct slice)];
    }
    struct slice taken = slice_copy(slice_of(call->lease_taken));
    if (taken.data)
        BUFFER_PUSH(&server->leases, taken);
}

static void take_step(struct worker *worker)
{
    const struct tool_call *call = &worker->request.call;
    struct request request = { call->step->method, buffer_slice(&call->params), !(call->step->flags & STEP_ONCE),
                               tool_call_waits(call) ? "wait" : NULL, call->until_ms };
    struct json result = { 0 };
    bool succeeded = client_call(&worker->client, &request, &result);
    mcp_request_advance(&worker->request, result, succeeded ? NULL : &worker->client.error);
}

static bool write_reply(struct worker *worker)
{
    struct server *server = worker->server;
    pthread_mutex_lock(&server->lock);
    bool is_written = worker->stage == WORKER_CALLING && write_line(server, &worker->request.reply);
    worker->stage = WORKER_SILENT;
    if (is_written)
        note_leases(server, &worker->request.call);
    pthread_mutex_unlock(&server->lock);
    return is_written;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct tool_call *call = &worker->request.call;
    while (call->step)
        take_step(worker);
    if (write_reply(worker) && call->mail_ids.size) {
        const char *params = arena_format(&call->arena, "{\"ids\":[%s]}", buffer_text(&call->mail_ids));
        client_call(&worker->client, &(struct request){ "message.ack", slice_of(params), true }, &(struct json){ 0 });
    }
    client_fini(&worker->client);
    pthread_mutex_lock(&worker->server->lock);
    worker->stage = WORKER_DONE;
    pthread_mutex_unlock(&worker->server->lock);
    return NULL;
}

static void worker_free(struct worker *worker)
{
    list_remove(&worker->link);
    descriptor_close(&worker->cancellation);
    mcp_request_fini(&worker->request);
    free(worker);
}

/* With the lock held. Returns how many are left. */
static size_t reap_workers(struct server *server)
{
    size_t count = 0;
    LIST_EACH (struct worker, worker, &server->workers, link) {
        count += worker->stage != WORKER_DONE;
        if (worker->stage == WORKER_DONE) {
            pthread_join(worker->thread, NULL);
            worker_free(worker);
        }
    }
    return count;
}

static bool start_worker(struct worker *worker)
{
    struct server *server = worker->server;
    if (reap_workers(server) >= CALLS_MAX || (worker->cancellation = eventfd(0, EFD_CLOEXEC)) < 0)
        return false;
    client_init(&worker->client, &server->client->options);
    worker->client.interrupt = worker->cancellation;
    /* The broker has been reached before, so its absence is a restart to ride out. */
    worker->client.connection_count = 1;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool has_started = pthread_create(&worker->thread, &attributes, work, worker) == 0;
    pthread_attr_destroy(&attributes);
    if (has_started)
        list_append(&server->workers, &worker->link);
    else
        client_fini(&worker->client);
    return has_started;
}

static void cancel(struct worker *worker)
{
    if (worker->stage != WORKER_CALLING)
        return;
    worker->stage = WORKER_SILENT;
    eventfd_write(worker->cancellation, 1);
}

/* With the lock held. */
static void take_line(struct server *server, struct slice line)
{
    struct worker *worker = memory_zeroed(sizeof *worker);
    struct mcp_request *request = &worker->request;
    *worker = (struct worker){ .server = server, .cancellation = -1 };
    if (line.size > LINE_SIZE_MAX)
        mcp_request_refuse(request, MCP_INVALID_REQUEST, "Payload too large: a line may have 16 MiB");
    else if (mcp_request_read(request, utf8_skip_mark(line), &server->setting))
        mcp_request_start(request);
    LIST_EACH (struct worker, other, &server->workers, link)
        if (slice_equals(other->request.id.text, request->cancelled_id.text))
            cancel(other);
    if (request->call.step && start_worker(worker))
        return;
    if (request->call.step)
        mcp_request_advance(request, request->params,
                            &(struct error){ STATUS_LIMIT_REACHED, "too many calls are under way" });
    if (request->reply.size)
        write_line(server, &request->reply);
    worker_free(worker);
}

/* False at the end of the input, which also ends its last line. */
static bool take_input(struct server *server)
{
    struct buffer *input = &server->input;
    size_t start = 0, searched = input->size;
    ssize_t size = descriptor_read_some(STDIN_FILENO, input);
    bool is_open = size > 0 || (size < 0 && errno == EAGAIN);
    if (!is_open)
        buffer_append_byte(input, '\n');
    for (const char *end; (end = memchr(input->data + searched, '\n', input->size - searched));) {
        struct slice line = { input->data + start, (size_t)(end - input->data) - start };
        if (!server->is_skipping && strspn(line.data, " \t\r") < line.size)
            take_line(server, line);
        server->is_skipping = false;
        start = searched = start + line.size + 1;
    }
    buffer_drop_front(input, start);
    if (input->size > LINE_SIZE_MAX && !server->is_skipping) {
        take_line(server, buffer_slice(input));
        server->is_skipping = true;
    }
    if (server->is_skipping)
        input->size = 0;
    return is_open;
}

static void report_progress(struct worker *worker)
{
    BUFFER_AUTO struct buffer line = { 0 };
    rpc_open_request(&line, 0, "notifications/progress", SLICE("{"));
    emit_raw(&line, "progressToken", worker->request.progress_token.text);
    emit_number(&line, "progress", ++worker->progress);
    buffer_append_text(&line, "}}");
    write_line(worker->server, &line);
}

static void tick(struct server *server)
{
    LIST_EACH (struct worker, worker, &server->workers, link)
        if (worker->stage == WORKER_CALLING && worker->request.progress_token.kind)
            report_progress(worker);
    for (size_t index = 0; index < BUFFER_COUNT(&server->leases, struct slice); index++) {
        BUFFER_AUTO struct buffer params = { 0 };
        emit_open(&params, NULL, '{');
        emit_string(&params, "lease", BUFFER_ITEMS(&server->leases, struct slice)[index]);
        emit_close(&params, '}');
        client_notify(server->client, "queue.renew", buffer_slice(&params));
    }
    reap_workers(server);
}

static void serve(struct server *server)
{
    uint64_t interval_ms = lesser(server->setting.lease_ms / 4 + 1, TICK_MAX_MS), tick_ms = 0;
    server->client->interrupt = STDIN_FILENO;
    for (bool is_open = true; is_open;) {
        bool has_input = !client_step(server->client, tick_ms) && server->client->error.status == STATUS_INTERRUPTED;
        pthread_mutex_lock(&server->lock);
        if (!clock_left_ms(tick_ms)) {
            tick_ms = clock_steady_ms() + interval_ms;
            tick(server);
        }
        is_open = (!has_input || take_input(server)) && !server->output_errno;
        pthread_mutex_unlock(&server->lock);
    }
}

/* Nobody is left to wait for. What was only to be sent or stored still is. */
static void stop(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    LIST_EACH (struct worker, worker, &server->workers, link)
        if (worker->request.call.until_ms)
            cancel(worker);
    pthread_mutex_unlock(&server->lock);
    LIST_EACH (struct worker, worker, &server->workers, link) {
        pthread_join(worker->thread, NULL);
        worker_free(worker);
    }
    for (size_t index = 0; index < BUFFER_COUNT(&server->leases, struct slice); index++)
        slice_free(&BUFFER_ITEMS(&server->leases, struct slice)[index]);
    buffer_fini(&server->leases);
    buffer_fini(&server->input);
}

bool run_mcp(struct invocation *invocation)
{
    struct server server = { .client = &invocation->client,
                             .setting = { .agent = invocation->client.options.agent,
                                          .is_driven = slice_is(slice_of(variable("SHOAL_DRIVEN")), "1"),
                                          .renews_leases = true,
                                          .lease_ms = number_or(invocation->flags.lease, LEASE_DEFAULT_MS),
                                          .wait_max_ms = WAIT_MAX_MS },
                             .lock = PTHREAD_MUTEX_INITIALIZER };
    list_init(&server.workers);
    serve(&server);
    stop(&server);
    errno = server.output_errno;
    return !errno || fail_errno(error_of(invocation), "cannot write to standard output");
}
