/* The listener's certificate and key. */
#pragma once

#include "broker/tls/splicer.h"

/* Reads both files, which blocks. NULL unless they are a pair that is valid now, or soon. */
SSL_CTX *certificate_load(const char *certificate_path, const char *key_path, struct error *error);
/* The server's side of a connection, which keeps its context alive. */
SSL *certificate_present(SSL_CTX *context, int socket);
