/*
 * What a hosted sandbox's two stand-ins for each other agree on: the bridge, which the monitor takes for a supervisor,
 * and the outpost, which the supervisor takes for a monitor.
 *
 * The outpost adds one request to those of sandbox_service.h. Until then a supervisor serves files and runs nothing.
 *
 *   launch  publicUrl?       starts the real supervisor; why the URL is not used, if it is not, comes back as text
 */
#pragma once

#include "common/sandbox_files.h"
#include "common/tunnel.h"

/* Not below GUEST_ROOT, as /run may be mounted noexec. */
#define OUTPOST_DIRECTORY "/opt/shoal"
#define OUTPOST_PROGRAM OUTPOST_DIRECTORY "/shoal-agent"
/* The certificates that the public URL is verified against. */
#define OUTPOST_AUTHORITIES GUEST_ROOT "/authorities.pem"

enum {
    /* The exit code of `shoal-agent remote carry` when no outpost answers. */
    EXIT_NO_OUTPOST = 69,
    OUTPOST_TICK_MS = 250,
    /* A way out is one of the launch's `forwards` that has a socket, and is numbered by its place among them all. */
    WAYS_MAX = 64,
};

enum outpost_passage {
    /* Either way. */
    PASSAGE_CHANNEL = PASSAGE_FIRST_OWN, /* One message of the monitor's or the supervisor's; empty for the end. */
    PASSAGE_OPEN,                        /* A connection to listener `number`, or from the outpost to a way out. */
    /* From the bridge. */
    PASSAGE_LAUNCH, /* The JSON. Its `number` descriptors from DESCRIPTOR_FIRST_EXTRA on are listeners of those numbers.
                     */
    PASSAGE_REQUEST, /* A connection, with the request's JSON, and the `number` of its listener or 0. */
    /* From the outpost. */
    PASSAGE_OUTPUT, /* `number` is the descriptor. */
    PASSAGE_ACTIVITY,
    PASSAGE_UNHEARD, /* Nothing listens on `number` any more. */
};
