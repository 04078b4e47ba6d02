/* What one gateway allows its sandbox. docs/network.md states the same. */
#pragma once

enum {
    GATEWAY_HEAD_SIZE_MAX = 64 * 1024,
    GATEWAY_HEADERS_MAX = 256,
    GATEWAY_CONNECTIONS_MAX = 256,
    GATEWAY_SETUP_MS = 30 * 1000, /* For a request's head to arrive, and again for connecting. */
    GATEWAY_SILENCE_MS = 30 * 60 * 1000,
    GATEWAY_PIECE_SIZE = 32 * 1024, /* How much of a stream is held at a time. */
};
