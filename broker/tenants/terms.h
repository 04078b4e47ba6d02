/* What the operator allows one tenant. */
#pragma once

#include "common/buffer.h"
#include "common/scan.h"
#include "common/tenant.h"

enum grant {
    GRANT_HOST_FILES = 1 << 0,
    GRANT_HOST_NETWORK = 1 << 1,
    GRANT_PORTS = 1 << 2,
    GRANT_PROCESS = 1 << 3,
    GRANT_DOCKER = 1 << 4,
    GRANT_HOSTED = 1 << 5,
    GRANT_MODEL = 1 << 6,
    GRANT_HARNESS = 1 << 7,
};

enum quota {
    QUOTA_SESSIONS,
    QUOTA_SANDBOXES,
    QUOTA_CONNECTIONS,
    QUOTA_BYTES,
    QUOTA_COUNT,
};

struct terms {
    unsigned grants;
    uint64_t quotas[QUOTA_COUNT];
};

/* No grant, and the usual quotas. */
struct terms terms_usual(void);
/* Changes those that the object names. */
bool terms_read(struct json object, struct terms *terms, struct error *error);
/* Adds them to an open object. */
void terms_emit(const struct terms *terms, struct buffer *out);

/* Of the lowest bit. */
const char *grant_name(unsigned grants);
/* As a parameter. */
const char *quota_name(enum quota quota);
