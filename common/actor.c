#include "common/actor.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/actor_close.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/list.h"
#include "common/log.h"
#include "common/rpc.h"

enum {
    POLL_MS = 30000,
    CALL_TIMEOUT_MS = 2 * POLL_MS,
    RETRY_MS = 100,
    JOB_STACK_SIZE = 512 * 1024,
};

struct actor_loop {
    const struct actor_kind *kind;
    struct actor_options options;
    struct arena arena;
    pthread_t thread;
    int cancelled;

    pthread_mutex_t lock; /* For the rest. The socket changes only while no job runs. */
    pthread_cond_t changed;
    nng_socket socket;
    struct link operations;
    size_t job_count;
    bool is_cancelling, is_stopping;
};

/* A call in progress. Closing a socket under one can leave it waiting for ever, so each is stopped by itself first. */
struct operation {
    struct link link;
    nng_ctx context;
    nng_aio *aio;
    int interrupt, finished; /* Both -1, but for a call that may be interrupted. */
};

struct job_thread {
    struct actor_job job;
    const struct actor_method *method;
    uint64_t id;
    struct slice tenant;
    bool has_answered;
};

/* Ends every call and job of this attachment. The lock must be held. */
static void cancel_all(struct actor_loop *loop)
{
    loop->is_cancelling = true;
    eventfd_write(loop->cancelled, 1);
    LIST_EACH (struct operation, operation, &loop->operations, link)
        nng_aio_cancel(operation->aio);
}

static void on_finished(void *argument)
{
    eventfd_write(((struct operation *)argument)->finished, 1);
}

static void await(struct operation *operation)
{
    struct pollfd watched[] = { { operation->finished, POLLIN, 0 }, { operation->interrupt, POLLIN, 0 } };
    eventfd_t count;
    if (operation->finished >= 0 && poll(watched, COUNT_OF(watched), -1) > 0 && !watched[0].revents)
        nng_aio_cancel(operation->aio);
    nng_aio_wait(operation->aio);
    if (operation->finished >= 0)
        eventfd_read(operation->finished, &count);
}

static int perform(struct actor_loop *loop, void (*begin)(nng_ctx context, nng_aio *aio), struct operation *operation)
{
    pthread_mutex_lock(&loop->lock);
    bool may_begin = !loop->is_cancelling;
    if (may_begin) {
        list_append(&loop->operations, &operation->link);
        begin(operation->context, operation->aio);
    }
    pthread_mutex_unlock(&loop->lock);
    if (!may_begin)
        return NNG_ECANCELED;
    await(operation);
    pthread_mutex_lock(&loop->lock);
    list_remove(&operation->link);
    pthread_mutex_unlock(&loop->lock);
    return nng_aio_result(operation->aio);
}

/* With an `interrupt` other than -1 there is no time limit. */
static int exchange(struct actor_loop *loop, struct slice request, int interrupt, struct buffer *reply)
{
    DESCRIPTOR_AUTO int finished = interrupt < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    struct operation operation = { .context = NNG_CTX_INITIALIZER, .interrupt = interrupt, .finished = finished };
    nng_msg *message = NULL;
    int result = nng_ctx_open(&operation.context, loop->socket);
    result = result ?: nng_aio_alloc(&operation.aio, finished < 0 ? NULL : on_finished, &operation);
    result = result ?: nng_msg_alloc(&message, 0);
    result = result ?: nng_msg_append(message, request.data, request.size);
    if (result == 0) {
        nng_aio_set_timeout(operation.aio, interrupt < 0 ? CALL_TIMEOUT_MS : NNG_DURATION_INFINITE);
        nng_aio_set_msg(operation.aio, message);
        result = perform(loop, nng_ctx_send, &operation);
    }
    if (result == 0) {
        result = perform(loop, nng_ctx_recv, &operation);
        message = result == 0 ? nng_aio_get_msg(operation.aio) : NULL;
    }
    if (result == 0)
        buffer_append_bytes(reply, nng_msg_body(message), nng_msg_len(message));
    nng_msg_free(message);
    nng_aio_free(operation.aio);
    nng_ctx_close(operation.context);
    return result;
}

static bool is_readable(int descriptor)
{
    return descriptor >= 0 && poll(&(struct pollfd){ descriptor, POLLIN, 0 }, 1, 0) > 0;
}

/* The result borrows from `reply`. */
static bool call(struct actor_loop *loop, const struct tenant *tenant, struct slice caller, const char *method,
                 struct slice params, int interrupt, struct buffer *reply, struct json *result, struct error *error)
{
    BUFFER_AUTO struct buffer request = { 0 };
    rpc_open_request(&request, 1, method, params);
    emit_open(&request, "auth", '{');
    emit_text(&request, "token", loop->options.token);
    emit_string_if(&request, "tenant", slice_of(tenant->name));
    if (caller.size)
        emit_raw(&request, "actsFor", caller);
    buffer_append_text(&request, "}}");
    int failure = is_readable(interrupt) ? NNG_ECANCELED : exchange(loop, buffer_slice(&request), interrupt, reply);
    if (failure == NNG_ECANCELED && is_readable(interrupt))
        return fail(error, STATUS_INTERRUPTED, "it was cancelled");
    if (failure) {
        /* The broker may have missed something. Attaching again is what makes the two agree. */
        pthread_mutex_lock(&loop->lock);
        cancel_all(loop);
        pthread_mutex_unlock(&loop->lock);
        return fail(error, STATUS_UNAVAILABLE, "cannot reach the broker: %s", nng_strerror(failure));
    }
    struct rpc_message message;
    rpc_read(buffer_slice(reply), &message);
    *result = message.result;
    return rpc_check_result(&message, error);
}

bool actor_call(struct actor_job *job, const char *method, struct slice params)
{
    BUFFER_AUTO struct buffer reply = { 0 };
    struct json result;
    return call(job->loop, &job->tenant, NO_SLICE, method, params, -1, &reply, &result, &job->error);
}

static bool ask(struct actor_job *job, struct slice caller, const char *method, struct slice params, int interrupt,
                struct json *result)
{
    BUFFER_AUTO struct buffer reply = { 0 };
    if (!call(job->loop, &job->tenant, caller, method, params, interrupt, &reply, result, &job->error))
        return false;
    result->text.data = arena_text(&job->arena, result->text);
    return true;
}

bool actor_ask(struct actor_job *job, const char *method, struct slice params, struct json *result)
{
    return ask(job, NO_SLICE, method, params, -1, result);
}

bool actor_ask_for(struct actor_job *job, struct slice caller, const char *method, struct slice params,
                   struct json *result)
{
    return ask(job, caller, method, params, -1, result);
}

bool actor_await(struct actor_job *job, struct slice caller, const char *method, struct slice params,
                 struct json *result)
{
    return ask(job, caller, method, params, job->cancelled, result);
}

bool actor_sleep(struct actor_job *job, uint64_t duration_ms)
{
    return poll(&(struct pollfd){ job->cancelled, POLLIN, 0 }, 1, (int)duration_ms) <= 0 ||
           fail(&job->error, STATUS_UNAVAILABLE, "the job was cancelled");
}

bool actor_enter_tenant(struct actor_job *job, struct slice name)
{
    bool is_tenant = tenant_read(name, &job->tenant, &job->error);
    job->tenant_dir = tenant_is_operator(&job->tenant)
                          ? job->data_dir
                          : arena_format(&job->arena, "%s/" TENANTS_DIRECTORY "/%s", job->data_dir, job->tenant.name);
    return is_tenant;
}

static void count_jobs(struct actor_loop *loop, int change)
{
    pthread_mutex_lock(&loop->lock);
    loop->job_count += (size_t)change;
    pthread_cond_broadcast(&loop->changed);
    pthread_mutex_unlock(&loop->lock);
}

void actor_answer(struct actor_job *job, bool has_succeeded)
{
    struct job_thread *thread = CONTAINER_OF(job, struct job_thread, job);
    BUFFER_AUTO struct buffer params = { 0 };
    if (thread->has_answered)
        return;
    thread->has_answered = true;
    emit_open(&params, NULL, '{');
    emit_number(&params, "id", thread->id);
    if (has_succeeded) {
        emit_raw(&params, "result", buffer_slice(&job->result));
    } else {
        emit_open(&params, "error", '{');
        emit_text(&params, "reason", status_reason(job->error.status));
        emit_text(&params, "message", job->error.text);
    }
    buffer_append_text(&params, "}}");
    actor_call(job, "actor.reply", buffer_slice(&params));
}

static void *run_job(void *argument)
{
    struct job_thread *thread = argument;
    struct actor_job *job = &thread->job;
    struct actor_loop *loop = job->loop;
    buffer_append_byte(&job->result, '{');
    actor_answer(job, actor_enter_tenant(job, thread->tenant) && thread->method->run(job));
    buffer_fini(&job->result);
    arena_fini(&job->arena);
    free(thread);
    count_jobs(loop, -1);
    return NULL;
}

static const struct actor_method *find_method(const struct actor_kind *kind, struct json name)
{
    for (const struct actor_method *const *table = kind->tables; *table; table++)
        for (const struct actor_method *method = *table; method->name; method++)
            if (scan_string_is(name, slice_of(method->name)))
                return method;
    return NULL;
}

static bool start_job(struct actor_loop *loop, struct json description, struct error *error)
{
    const struct actor_method *method = find_method(loop->kind, scan_get(description, "method"));
    if (!method)
        return fail(error, STATUS_UNSUPPORTED, "the broker asked for a method that was not announced");
    struct job_thread *thread = memory_zeroed(sizeof *thread);
    *thread =
        (struct job_thread){ .job = { .data_dir = loop->options.data_dir, .cancelled = loop->cancelled, .loop = loop },
                             .method = method,
                             .id = scan_number(scan_get(description, "id")) };
    thread->job.params = scan_get(description, "params");
    thread->job.params.text.data = arena_text(&thread->job.arena, thread->job.params.text);
    struct slice tenant = scan_string(scan_get(description, "tenant"), &thread->job.arena);
    thread->tenant = tenant.data ? slice_of(arena_text(&thread->job.arena, tenant)) : NO_SLICE;
    pthread_attr_t attributes;
    pthread_t handle;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, JOB_STACK_SIZE);
    count_jobs(loop, 1);
    int failure = pthread_create(&handle, &attributes, run_job, thread);
    pthread_attr_destroy(&attributes);
    if (!failure)
        return true;
    count_jobs(loop, -1);
    arena_fini(&thread->job.arena);
    free(thread);
    return fail(error, STATUS_LIMIT_REACHED, "cannot start a thread: %s", strerror(failure));
}

/* Returns when the link fails. */
static void serve(struct actor_loop *loop, bool *has_attached, struct error *error)
{
    BUFFER_AUTO struct buffer params = { 0 }, reply = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "kind", loop->kind->name);
    emit_number(&params, "wait", POLL_MS);
    emit_open(&params, "methods", '[');
    for (const struct actor_method *const *table = loop->kind->tables; *table; table++)
        for (const struct actor_method *method = *table; method->name; method++)
            emit_text(&params, NULL, method->name);
    buffer_append_text(&params, "]}");
    struct json result;
    for (const char *method = "actor.attach";
         call(loop, &OPERATOR, NO_SLICE, method, buffer_slice(&params), -1, &reply, &result, error);
         method = "actor.next") {
        *has_attached = true;
        SCAN_EACH (entry, scan_get(result, "jobs"))
            if (!start_job(loop, entry.value, error))
                return;
        buffer_fini(&reply);
    }
}

static bool open_socket(struct actor_loop *loop)
{
    eventfd_t count;
    pthread_mutex_lock(&loop->lock);
    bool is_open = !loop->is_stopping && nng_req0_open(&loop->socket) == 0;
    loop->is_cancelling = false;
    eventfd_read(loop->cancelled, &count);
    pthread_mutex_unlock(&loop->lock);
    if (is_open) {
        /* A resend would run a request twice. */
        nng_socket_set_ms(loop->socket, NNG_OPT_REQ_RESENDTIME, 24 * 3600 * 1000);
        nng_socket_set_size(loop->socket, NNG_OPT_RECVMAXSZ, 0);
    }
    return is_open;
}

static void end_jobs(struct actor_loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    cancel_all(loop);
    while (loop->job_count)
        pthread_cond_wait(&loop->changed, &loop->lock);
    pthread_mutex_unlock(&loop->lock);
    close_nng_socket(loop->socket);
}

static void *run_loop(void *argument)
{
    struct actor_loop *loop = argument;
    enum status last_complaint = STATUS_OK;
    while (open_socket(loop)) {
        struct error error;
        bool has_attached = false;
        int failure = nng_dial(loop->socket, loop->options.url, NULL, 0);
        if (failure)
            error_set(&error, STATUS_NOT_FOUND, "cannot reach %s: %s", loop->options.url, nng_strerror(failure));
        else
            serve(loop, &has_attached, &error);
        end_jobs(loop);
        /* The broker tells of its own troubles. */
        if (error.status != last_complaint && error.status != STATUS_UNAVAILABLE &&
            error.status != STATUS_STORE_UNAVAILABLE)
            log_warning("%s actor: %s; trying again", loop->kind->name, error.text);
        last_complaint = error.status;
        clock_sleep_ms(has_attached && error.status != STATUS_LIMIT_REACHED ? 0 : RETRY_MS);
    }
    return NULL;
}

static void loop_free(struct actor_loop *loop)
{
    close(loop->cancelled);
    arena_fini(&loop->arena);
    free(loop);
}

struct actor_loop *actor_loop_start(const struct actor_kind *kind, const struct actor_options *options,
                                    struct error *error)
{
    struct actor_loop *loop = memory_zeroed(sizeof *loop);
    *loop = (struct actor_loop){ .kind = kind,
                                 .cancelled = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER };
    list_init(&loop->operations);
    loop->options = (struct actor_options){ arena_text(&loop->arena, slice_of(options->url)),
                                            arena_text(&loop->arena, slice_of(options->token)),
                                            arena_text(&loop->arena, slice_of(options->data_dir)) };
    if (loop->cancelled >= 0 && pthread_create(&loop->thread, NULL, run_loop, loop) == 0)
        return loop;
    error_set(error, STATUS_FAILED, "cannot start the %s actor", kind->name);
    loop_free(loop);
    return NULL;
}

void actor_loop_stop(struct actor_loop *loop)
{
    if (!loop)
        return;
    pthread_mutex_lock(&loop->lock);
    loop->is_stopping = true;
    cancel_all(loop);
    pthread_mutex_unlock(&loop->lock);
    pthread_join(loop->thread, NULL);
    loop_free(loop);
}
