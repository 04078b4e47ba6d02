/* A JSON-RPC request, found in one validating pass over its text. Every value stays a span of that text. */
#pragma once

#include "common/error.h"
#include "common/scan.h"

enum {
    PARAMETERS_MAX = 32,
};

struct parameter {
    struct json key, value;
};

struct envelope {
    struct json version, id, method, params;
    struct json auth; /* Credentials, where the door has nowhere else to carry them. */
    bool is_object;
    size_t parameter_count; /* May pass PARAMETERS_MAX; the rest are not kept. */
    struct parameter parameters[PARAMETERS_MAX];
};

/* Consumes one value, whatever its kind. False if it is not valid JSON. */
bool envelope_scan(struct scanner *scanner, struct envelope *envelope);
/* Whether it is a request as JSON-RPC defines one. An id of the wrong kind is made null, for the reply. */
bool envelope_check(struct envelope *envelope, struct error *error);
/* The last parameter of that name. */
struct json envelope_parameter(const struct envelope *envelope, struct slice name);
