/*
 * A thread that carries bytes both ways between pairs of sockets, and speaks TLS on one of each pair if asked to. So
 * whoever has the other end of the near socket needs no TLS of its own, and spends no time on a handshake.
 */
#pragma once

#include <openssl/ssl.h>

#include "common/error.h"

/* NULL on failure. */
struct splicer *splicer_start(struct error *error);
/* Passes on what can go at once, closes every pair, and frees it. Accepts NULL. */
void splicer_stop(struct splicer *splicer);

/* From any thread. Takes both sockets, and `tls`, which is bound to the far one or NULL. Its handshake may be undone.
 */
void splicer_join(struct splicer *splicer, int near, int far, SSL *tls);
/* The same with a new pair of sockets. Returns the caller's, which does not block; or -1 with errno set. */
int splicer_wrap(struct splicer *splicer, int far, SSL *tls);
/* Closes the pairs that there are now. */
void splicer_cut(struct splicer *splicer);

/* What a context needs for its connections to be spliced. */
SSL_CTX *splicer_context_new(const SSL_METHOD *method);
/* The cause of the first of this thread's OpenSSL errors, which it clears. */
const char *tls_take_failure(void);
