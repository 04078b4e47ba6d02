/* The fields of a multipart/form-data body (RFC 7578) that is all in memory. Everything is borrowed from it. */
#pragma once

#include "common/error.h"

enum {
    BOUNDARY_SIZE_MAX = 70,
};

struct multipart {
    char delimiter[sizeof "\r\n--" + BOUNDARY_SIZE_MAX];
    size_t delimiter_size;
    struct slice rest; /* After the last delimiter that was found. */
    bool is_whole;     /* The closing delimiter has been reached. */
};

/* A name that the field lacks is absent. */
struct form_field {
    struct slice name, file_name, content;
};

bool multipart_open(struct multipart *form, struct slice content_type, struct slice body, struct error *error);
/* False after the last field, and where the body is malformed. */
bool multipart_next(struct multipart *form, struct form_field *field);
