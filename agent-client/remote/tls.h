/*
 * A verified TLS client, on Mbed TLS. Debian builds that library for glibc, so tls.c is compiled with glibc's headers
 * too, and nothing whose layout the two C libraries might disagree on crosses this header.
 */
#pragma once

#include "common/error.h"

struct tls;

/* Once, before the rest. */
bool tls_trust(const char *authorities_path, struct error *error);
/* Shakes hands on a blocking socket. NULL with STATUS_FORBIDDEN for a bad certificate, else STATUS_UNAVAILABLE. */
struct tls *tls_open(int socket, const char *host, struct error *error);
void tls_close(struct tls *tls);
bool tls_write(struct tls *tls, struct slice bytes);
/* 0 at the end, or on failure. */
size_t tls_read(struct tls *tls, char *bytes, size_t size_max);
/* Whether a read has something to give though the socket has not. */
bool tls_has_pending(const struct tls *tls);
