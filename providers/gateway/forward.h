/* Passing the guest's current request to a server through libcurl, with both bodies streamed. It blocks. */
#pragma once

#include <curl/curl.h>

#include "common/options.h"
#include "providers/gateway/guest.h"

struct forward_plan {
    const char *url;
    struct words headers; /* From forward_add_header. */
    struct words secrets; /* To be taken out of the response. */
    int server;           /* A socket that is connected already, for this one request; or -1. */
    bool may_use_proxy;   /* The one in the broker's HTTPS_PROXY. */
};

void forward_add_header(struct forward_plan *plan, struct header header, struct arena *arena);
/* `pool` keeps the server's connection for the next request. Returns whether the guest may send one. */
bool forward_request(struct guest *guest, const struct forward_plan *plan, CURLM *pool);
