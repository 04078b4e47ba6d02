/* Paying for an HTTP request by x402, versions 1 and 2, with the `exact` scheme on an EVM chain. */
#pragma once

#include "common/actor_http.h"

/*
 * From a 402 reply, the header that pays for the request when it is sent again; NULL unless the wallet allows one of
 * the offers. The amount counts as spent from here on, since whoever has the header can collect it. It can be
 * collected only once, so a retry uses the same header.
 */
const char *x402_pay(const struct http_reply *demand, const char *data_dir, struct arena *arena, struct error *error);
/* As http_send, but a 402 is paid, once. */
bool x402_send(struct http_client *client, const struct http_request *request, const char *data_dir,
               struct http_reply *reply, struct error *error);
