#include "broker/doors/secure.h"

#include "broker/handle.h"
#include "broker/tls/certificate.h"
#include "common/log.h"

static void on_reload(uv_signal_t *handle, int number)
{
    struct secure *secure = handle->data;
    struct error error;
    if (!secure->context)
        return;
    SSL_CTX *fresh = certificate_load(secure->settings->tls_cert, secure->settings->tls_key, &error);
    if (!fresh) {
        log_error("keeping the old certificate: %s", error.text);
        return;
    }
    SSL_CTX_free(secure->context);
    secure->context = fresh;
    log_info("read the certificate in %s again", secure->settings->tls_cert);
}

bool secure_start(struct secure *secure, struct broker *broker, struct error *error)
{
    const struct settings *settings = secure->settings = &broker->settings;
    secure->reload = memory_zeroed(sizeof *secure->reload);
    uv_signal_init(&broker->loop, secure->reload);
    secure->reload->data = secure;
    uv_signal_start(secure->reload, on_reload, SIGHUP);
    return !settings->tls_cert || ((secure->context = certificate_load(settings->tls_cert, settings->tls_key, error)) &&
                                   (secure->splicer = splicer_start(error)));
}

int secure_wrap(struct secure *secure, int socket)
{
    return splicer_wrap(secure->splicer, socket, certificate_present(secure->context, socket));
}

void secure_stop(struct secure *secure)
{
    handle_free(secure->reload);
    splicer_stop(secure->splicer);
    SSL_CTX_free(secure->context);
}
