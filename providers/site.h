/*
 * What sandboxes need to know of the machine that they start on. Their session's broker may be elsewhere, so whoever
 * holds the data directory writes it there.
 */
#pragma once

#include "common/error.h"
#include "common/memory.h"
#include "common/slice.h"

struct site {
    const char *url;       /* Plain HTTP to a broker, for a sandbox on the host's network. NULL if none was written. */
    const char *expose_on; /* The host at which a sandbox's ports are offered; NULL if they cannot be. */
    struct slice about;    /* JSON: what an attached node states of itself. */
};

#define SITE_LOOPBACK "127.0.0.1"

struct site site_read(const char *data_dir, struct arena *arena);
bool site_write(const char *data_dir, struct site site, struct error *error);
/* Listens on loopback and sets `url`. Sandboxes outlive the listener, so it has the last one's port if that is free. */
int site_listen(const char *data_dir, const char **url, struct arena *arena, struct error *error);

/* A listener for a sandbox's port, or -1. Port 0 becomes the one that was picked. */
int site_expose(const struct site *site, unsigned *port, struct error *error);
const char *site_port_url(const struct site *site, unsigned port, struct arena *arena);
