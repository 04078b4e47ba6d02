/* http:// and https:// URLs, read strictly, so that libcurl cannot see another host in one than we did. No I/O. */
#pragma once

#include "common/destination.h"

struct url {
    bool is_secure;
    struct destination destination;
    struct slice authority; /* As written. */
    struct slice rest;      /* The path and the query: empty, or starting with '/' or '?'. */
};

/* The error never quotes a user name or a password. */
bool url_read(struct slice text, struct url *url, struct error *error);
/* Whether the text is all visible characters, with no fragment. */
bool url_is_plain(struct slice text);
/* Whether a path stays below whatever base it is appended to, however a server decodes it. A query is ignored. */
bool url_stays_below(struct slice rest);
