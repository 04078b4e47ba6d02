#include "broker/tls/certificate.h"

/* Without this, OpenSSL would ask the terminal. */
static int refuse_passphrase(char *passphrase, int size, int is_writing, void *was_asked)
{
    *(bool *)was_asked = true;
    return -1;
}

static bool use_files(SSL_CTX *context, const char *certificate_path, const char *key_path, struct error *error)
{
    bool is_encrypted = false;
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(context, &is_encrypted);
    if (!SSL_CTX_use_certificate_chain_file(context, certificate_path))
        return fail(error, STATUS_INVALID_PARAMS, "tls-cert: cannot read PEM certificates from %s: %s",
                    certificate_path, tls_take_failure());
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
        return fail(error, STATUS_INVALID_PARAMS, "tls-cert: the certificate in %s has expired", certificate_path);
    if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) && SSL_CTX_check_private_key(context))
        return true;
    const char *cause = tls_take_failure();
    return fail(error, STATUS_INVALID_PARAMS, "tls-key: %s is not the certificate's key in PEM: %s", key_path,
                is_encrypted ? "it needs a passphrase" : cause);
}

SSL_CTX *certificate_load(const char *certificate_path, const char *key_path, struct error *error)
{
    SSL_CTX *context = splicer_context_new(TLS_server_method());
    bool is_usable = use_files(context, certificate_path, key_path, error);
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    /* Tickets resume a session with no memory here. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    if (is_usable && SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

SSL *certificate_present(SSL_CTX *context, int socket)
{
    SSL *tls = SSL_new(context);
    if (!tls || !SSL_set_fd(tls, socket))
        abort();
    SSL_set_accept_state(tls);
    return tls;
}
