#include "agent-client/remote/tls.h"

#include <mbedtls/ssl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/encoding.h"
#include "common/memory.h"

struct tls {
    mbedtls_ssl_context context;
    int socket;
};

static mbedtls_x509_crt authorities;
static mbedtls_ssl_config configuration;

static int fill_randomly(void *unused, unsigned char *bytes, size_t size)
{
    return random_fill(bytes, size) ? 0 : MBEDTLS_ERR_SSL_NO_RNG;
}

bool tls_trust(const char *authorities_path, struct error *error)
{
    mbedtls_x509_crt_init(&authorities);
    mbedtls_ssl_config_init(&configuration);
    if (mbedtls_x509_crt_parse_file(&authorities, authorities_path) < 0 ||
        mbedtls_ssl_config_defaults(&configuration, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT))
        return fail(error, STATUS_FAILED, "cannot read the certificates of the authorities that the broker trusts");
    mbedtls_ssl_conf_authmode(&configuration, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(&configuration, &authorities, NULL);
    mbedtls_ssl_conf_min_version(&configuration, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_rng(&configuration, fill_randomly, NULL);
    return true;
}

static int send_some(void *tls, const unsigned char *bytes, size_t size)
{
    return (int)write(((struct tls *)tls)->socket, bytes, size);
}

static int receive_some(void *tls, unsigned char *bytes, size_t size_max)
{
    return (int)read(((struct tls *)tls)->socket, bytes, size_max);
}

static void explain(const struct tls *tls, int code, struct error *error)
{
    char text[256];
    if (code != MBEDTLS_ERR_X509_CERT_VERIFY_FAILED) {
        error_set(error, STATUS_UNAVAILABLE, "the TLS 1.2 handshake failed (Mbed TLS error -0x%04x)", (unsigned)-code);
        return;
    }
    mbedtls_x509_crt_verify_info(text, sizeof text, "", mbedtls_ssl_get_verify_result(&tls->context));
    error_set(error, STATUS_FORBIDDEN, "its certificate is refused: %.*s", (int)strcspn(text, "\n"), text);
}

struct tls *tls_open(int socket, const char *host, struct error *error)
{
    struct tls *tls = memory_zeroed(sizeof *tls);
    tls->socket = socket;
    mbedtls_ssl_init(&tls->context);
    mbedtls_ssl_set_bio(&tls->context, tls, send_some, receive_some, NULL);
    int code = mbedtls_ssl_setup(&tls->context, &configuration)
                   ?: mbedtls_ssl_set_hostname(&tls->context, host) ?: mbedtls_ssl_handshake(&tls->context);
    if (!code)
        return tls;
    explain(tls, code, error);
    tls_close(tls);
    return NULL;
}

void tls_close(struct tls *tls)
{
    mbedtls_ssl_free(&tls->context);
    free(tls);
}

bool tls_write(struct tls *tls, struct slice bytes)
{
    for (int size; bytes.size; bytes = slice_after(bytes, (size_t)size))
        if ((size = mbedtls_ssl_write(&tls->context, (const unsigned char *)bytes.data, bytes.size)) <= 0)
            return false;
    return true;
}

size_t tls_read(struct tls *tls, char *bytes, size_t size_max)
{
    int size = mbedtls_ssl_read(&tls->context, (unsigned char *)bytes, size_max);
    return size > 0 ? (size_t)size : 0;
}

bool tls_has_pending(const struct tls *tls)
{
    return mbedtls_ssl_check_pending(&tls->context);
}
