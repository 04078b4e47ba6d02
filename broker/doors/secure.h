/* TLS for the TCP listener. The doors behind it see plain bytes, on one of a pair of sockets. */
#pragma once

#include "broker/broker.h"
#include "broker/tls/splicer.h"

enum {
    DESCRIPTORS_PER_SECURE_CONNECTION = 3,
};

struct secure {
    const struct settings *settings;
    SSL_CTX *context; /* NULL for a plain listener. */
    struct splicer *splicer;
    uv_signal_t *reload;
};

/* From now on SIGHUP reads the certificate again, if there is one. Call secure_stop even if it fails. */
bool secure_start(struct secure *secure, struct broker *broker, struct error *error);
/* Takes a socket that was accepted, and gives the one to serve; or -1. */
int secure_wrap(struct secure *secure, int socket);
/* Call once the connections are closed, so that their last words are passed on. */
void secure_stop(struct secure *secure);
