#include "broker/tls/splicer.h"

#include <errno.h>
#include <openssl/err.h>
#include <pthread.h>
#include <signal.h>

#include "broker/handle.h"
#include "common/file.h"
#include "common/list.h"

enum {
    RECORD_SIZE_MAX = 16 * 1024, /* With room for a whole one, OpenSSL keeps back nothing that the loop cannot see. */
    RECORDS_AT_ONCE = 16,
    /* Once the near side has said all: how long the far one has to take the rest, and then to close. */
    DRAIN_MS = 60000,
    LINGER_MS = 2000,
};

struct end {
    int socket, needs, watched; /* The last two are events of uv_poll. */
    SSL *tls;
    uv_poll_t *watcher;
    struct buffer unsent; /* For this end. */
    bool has_all;         /* Nothing more will be written to it. */
};

struct splice {
    struct link link;
    struct end near, far;
    uv_timer_t *linger;
};

struct splicer {
    uv_loop_t loop;
    uv_async_t wake;
    pthread_t thread;
    struct link splices;
    pthread_mutex_t lock; /* For the rest. */
    struct link arrivals;
    bool must_cut, must_stop;
};

SSL_CTX *splicer_context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        abort();
    /* HTTP and WebSocket frames say where they end, so a cut is noticed without close_notify. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    return context;
}

const char *tls_take_failure(void)
{
    unsigned long code = ERR_peek_error();
    ERR_clear_error();
    return ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
                                  : ERR_reason_error_string(code) ?: "the connection was closed";
}

static ssize_t move_securely(struct end *end, char *bytes, size_t size, bool is_sending)
{
    static const char hint[] = "HTTP/1.1 400 This Port Needs TLS\r\nConnection: close\r\n\r\nUse https:// or wss://\n";
    int moved = is_sending ? SSL_write(end->tls, bytes, (int)size) : SSL_read(end->tls, bytes, (int)size);
    int outcome = SSL_get_error(end->tls, moved);
    if (outcome == SSL_ERROR_SSL && ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST) {
        /* Closing with the request unread would reset the connection, and lose the hint. */
        recv(end->socket, bytes, size, 0);
        send(end->socket, hint, sizeof hint - 1, MSG_NOSIGNAL);
    }
    ERR_clear_error();
    end->needs |= outcome == SSL_ERROR_WANT_READ ? UV_READABLE : outcome == SSL_ERROR_WANT_WRITE ? UV_WRITABLE : 0;
    return moved > 0 ? moved : outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE ? 0 : -1;
}

/* The bytes that were moved; 0 if it has to wait, and -1 once it has closed. */
static ssize_t move(struct end *end, char *bytes, size_t size, bool is_sending)
{
    if (end->tls)
        return move_securely(end, bytes, size, is_sending);
    ssize_t moved = is_sending ? send(end->socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT)
                               : recv(end->socket, bytes, size, MSG_DONTWAIT);
    if (moved >= 0 || errno != EAGAIN)
        return moved > 0 ? moved : -1;
    end->needs |= is_sending ? UV_WRITABLE : UV_READABLE;
    return 0;
}

/* One read or write of one direction, with a result like that of move. */
static ssize_t step(struct end *from, struct end *to)
{
    char bytes[RECORD_SIZE_MAX];
    ssize_t size =
        to->unsent.size ? move(to, to->unsent.data, to->unsent.size, true) : move(from, bytes, sizeof bytes, false);
    if (size > 0 && !to->unsent.size)
        buffer_append_bytes(&to->unsent, bytes, (size_t)size);
    else if (size > 0 && (size_t)size < to->unsent.size)
        buffer_drop_front(&to->unsent, (size_t)size);
    else if (size)
        buffer_fini(&to->unsent);
    return size;
}

static void carry(struct end *from, struct end *to)
{
    ssize_t size = 1;
    for (int count = 0; !to->has_all && size > 0 && (count < 2 * RECORDS_AT_ONCE || to->unsent.size); count++)
        size = step(from, to);
    if (size > 0 && !to->has_all)
        from->needs |= UV_READABLE;
    if (size >= 0)
        return;
    to->has_all = true;
    if (to->tls && SSL_is_init_finished(to->tls))
        SSL_shutdown(to->tls);
    ERR_clear_error();
    shutdown(to->socket, SHUT_WR);
}

static void end_close(struct end *end)
{
    handle_free(end->watcher);
    SSL_free(end->tls);
    /* Another descriptor of the same socket would keep it open. */
    shutdown(end->socket, SHUT_RDWR);
    descriptor_close(&end->socket);
    buffer_fini(&end->unsent);
}

static void splice_free(struct splice *splice)
{
    end_close(&splice->near);
    end_close(&splice->far);
    handle_free(splice->linger);
    list_remove(&splice->link);
    free(splice);
}

static void on_lingered(uv_timer_t *timer)
{
    splice_free(timer->data);
}

static void linger(struct splice *splice, uint64_t patience_ms)
{
    splice->linger = splice->linger ?: timer_new(splice->near.watcher->loop, splice);
    if (!uv_is_active((uv_handle_t *)splice->linger) || patience_ms < uv_timer_get_due_in(splice->linger))
        uv_timer_start(splice->linger, on_lingered, patience_ms, 0);
}

static void on_ready(uv_poll_t *watcher, int status, int events);

static void watch(struct end *end)
{
    if (end->needs != end->watched || !uv_is_active((uv_handle_t *)end->watcher))
        uv_poll_start(end->watcher, end->watched = end->needs, on_ready);
}

static void on_ready(uv_poll_t *watcher, int status, int events)
{
    struct splice *splice = watcher->data;
    struct end *near = &splice->near, *far = &splice->far;
    near->needs = far->needs = 0;
    carry(far, near);
    carry(near, far);
    if (near->has_all && far->has_all) {
        splice_free(splice);
        return;
    }
    if (far->has_all || (watcher == near->watcher && (status < 0 || events & UV_DISCONNECT)))
        linger(splice, far->has_all || (far->tls && !SSL_is_init_finished(far->tls)) ? LINGER_MS : DRAIN_MS);
    near->needs |= splice->linger ? 0 : UV_DISCONNECT;
    watch(near);
    watch(far);
}

static void on_wake(uv_async_t *wake)
{
    struct splicer *splicer = wake->data;
    pthread_mutex_lock(&splicer->lock);
    if (splicer->must_cut || splicer->must_stop)
        LIST_EACH (struct splice, splice, &splicer->splices, link) {
            carry(&splice->near, &splice->far);
            splice_free(splice);
        }
    LIST_EACH (struct splice, splice, &splicer->arrivals, link) {
        if (splicer->must_stop) {
            splice_free(splice);
            continue;
        }
        list_remove(&splice->link);
        list_append(&splicer->splices, &splice->link);
        splice->near.watcher = watcher_new(&splicer->loop, splice->near.socket, splice);
        splice->far.watcher = watcher_new(&splicer->loop, splice->far.socket, splice);
        /* Not a first step here: the lock must not be held through a handshake. */
        splice->near.needs = UV_READABLE | UV_WRITABLE;
        watch(&splice->near);
    }
    splicer->must_cut = false;
    if (splicer->must_stop)
        uv_close((uv_handle_t *)wake, NULL);
    pthread_mutex_unlock(&splicer->lock);
}

static void *run(void *argument)
{
    uv_run(&((struct splicer *)argument)->loop, UV_RUN_DEFAULT);
    return NULL;
}

struct splicer *splicer_start(struct error *error)
{
    struct splicer *splicer = memory_zeroed(sizeof *splicer);
    *splicer = (struct splicer){ .lock = PTHREAD_MUTEX_INITIALIZER, .wake.data = splicer };
    list_init(&splicer->splices);
    list_init(&splicer->arrivals);
    /* The thread takes no signal: not SIGPIPE from OpenSSL's writes, nor one that another is waiting for. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool runs = uv_loop_init(&splicer->loop) == 0 && uv_async_init(&splicer->loop, &splicer->wake, on_wake) == 0 &&
                pthread_create(&splicer->thread, NULL, run, splicer) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (runs)
        return splicer;
    error_set(error, STATUS_LIMIT_REACHED, "cannot start a thread for TLS");
    free(splicer);
    return NULL;
}

static void order(struct splicer *splicer, bool *flag)
{
    pthread_mutex_lock(&splicer->lock);
    *flag = true;
    uv_async_send(&splicer->wake);
    pthread_mutex_unlock(&splicer->lock);
}

void splicer_cut(struct splicer *splicer)
{
    order(splicer, &splicer->must_cut);
}

void splicer_stop(struct splicer *splicer)
{
    if (!splicer)
        return;
    order(splicer, &splicer->must_stop);
    pthread_join(splicer->thread, NULL);
    uv_loop_close(&splicer->loop);
    free(splicer);
}

void splicer_join(struct splicer *splicer, int near, int far, SSL *tls)
{
    struct splice *splice = memory_zeroed(sizeof *splice);
    *splice = (struct splice){ .near.socket = near, .far = { .socket = far, .tls = tls } };
    pthread_mutex_lock(&splicer->lock);
    list_append(&splicer->arrivals, &splice->link);
    uv_async_send(&splicer->wake);
    pthread_mutex_unlock(&splicer->lock);
}

int splicer_wrap(struct splicer *splicer, int far, SSL *tls)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        SSL_free(tls);
        descriptor_close(&far);
        return -1;
    }
    splicer_join(splicer, pair[1], far, tls);
    return pair[0];
}
