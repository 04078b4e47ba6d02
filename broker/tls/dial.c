#include "broker/tls/dial.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "broker/tls/splicer.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    PATIENCE_MS = 5000,
};

static SSL_CTX *shared_context;
static struct splicer *shared_splicer;
static struct error start_failure;

static void make_context(void)
{
    shared_context = splicer_context_new(TLS_client_method());
    SSL_CTX_set_default_verify_paths(shared_context);
    SSL_CTX_set_verify(shared_context, SSL_VERIFY_PEER, NULL);
}

static void start_splicer(void)
{
    /* The thread runs until the process ends, so OpenSSL must not be torn down under it. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    shared_splicer = splicer_start(&start_failure);
}

struct splicer *dial_splicer(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_splicer);
    if (!shared_splicer)
        *error = start_failure;
    return shared_splicer;
}

static bool await(int socket, short events, uint64_t until_ms, struct error *error)
{
    return poll(&(struct pollfd){ socket, events, 0 }, 1, clock_left_ms(until_ms)) > 0 ||
           fail(error, STATUS_UNAVAILABLE, "it does not answer");
}

static bool connect_to(int socket, const struct address *address, int patience_ms, struct error *error)
{
    /* Probes find a host that has vanished. */
    const int options[][3] = { { IPPROTO_TCP, TCP_NODELAY, 1 },
                               { SOL_SOCKET, SO_KEEPALIVE, 1 },
                               { IPPROTO_TCP, TCP_KEEPIDLE, 15 },
                               { IPPROTO_TCP, TCP_KEEPINTVL, 5 },
                               { IPPROTO_TCP, TCP_KEEPCNT, 3 } };
    for (size_t index = 0; socket >= 0 && index < COUNT_OF(options); index++)
        setsockopt(socket, options[index][0], options[index][1], &options[index][2], sizeof(int));
    int cause =
        socket < 0 || connect(socket, (const struct sockaddr *)&address->storage, address->size) < 0 ? errno : 0;
    if (cause == EINPROGRESS && !await(socket, POLLOUT, clock_steady_ms() + (uint64_t)patience_ms, error))
        return false;
    if (cause == EINPROGRESS)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    return !cause || fail(error, STATUS_UNAVAILABLE, "%s", strerror(cause));
}

static bool fail_handshake(SSL *tls, struct error *error)
{
    bool is_plain = ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
    const char *cause = tls_take_failure();
    if (SSL_get_verify_result(tls) != X509_V_OK)
        return fail(error, STATUS_UNAUTHORIZED, "its certificate is refused: %s (SSL_CERT_FILE names whom to trust)",
                    X509_verify_cert_error_string(SSL_get_verify_result(tls)));
    return fail(error, STATUS_UNAVAILABLE, "TLS has failed: %s", is_plain ? "it does not speak TLS" : cause);
}

/* OpenSSL writes without MSG_NOSIGNAL. */
static int connect_step(SSL *tls)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    int outcome = SSL_get_error(tls, SSL_connect(tls));
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return outcome;
}

static bool shake_hands(SSL *tls, int socket, const char *host, int patience_ms, struct error *error)
{
    uint64_t until_ms = clock_steady_ms() + (uint64_t)patience_ms;
    if (!tls || !SSL_set_fd(tls, socket) ||
        !(X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) ||
          (SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host))))
        return fail(error, STATUS_UNAVAILABLE, "TLS has failed: %s", tls_take_failure());
    ERR_clear_error();
    for (int outcome; (outcome = connect_step(tls)) != SSL_ERROR_NONE;) {
        if (outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_WANT_WRITE)
            return fail_handshake(tls, error);
        if (!await(socket, outcome == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, until_ms, error))
            return false;
    }
    return true;
}

int dial_within(const struct endpoint *endpoint, int patience_ms, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct address address;
    if (!dial_splicer(error) || !address_resolve(&endpoint->where, &address, error))
        return -1;
    if (endpoint->is_secure)
        pthread_once(&once, make_context);
    int far = socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_open = connect_to(far, &address, patience_ms, error);
    SSL *tls = is_open && endpoint->is_secure ? SSL_new(shared_context) : NULL;
    if (!is_open || (endpoint->is_secure && !shake_hands(tls, far, endpoint->where.host, patience_ms, error))) {
        SSL_free(tls);
        descriptor_close(&far);
        return -1;
    }
    int near = tls ? splicer_wrap(shared_splicer, far, tls) : far;
    if (near < 0)
        error_set_errno(error, "cannot make a socket");
    return near;
}

int dial(const struct endpoint *endpoint, struct error *error)
{
    return dial_within(endpoint, PATIENCE_MS, error);
}
