/* A sink that takes a SHA-256 of all that passes through it. libarchive does not check gzip's own. */
#pragma once

#include <openssl/evp.h>

#include "common/file_stream.h"

/* The archive's last entry, and the only one that is not summed. */
#define CHECKSUM_FILE "checksum"

struct checksum {
    struct file_sink sink; /* Its `finish` does nothing, so several streams may follow each other. */
    struct file_sink *next;
    EVP_MD_CTX *digest;
    bool is_summing;
    char text[65];
};

void checksum_init(struct checksum *checksum, struct file_sink *next);
/* Fills in `text`, and frees the rest. `next` is the caller's to finish. */
void checksum_end(struct checksum *checksum);
