/* What AgentBox's routes share: its key, CORS, JSON bodies, and errors in plain text. */
#pragma once

#include "broker/doors/exchange.h"
#include "common/emit.h"
#include "common/redact.h"

/* The guard of every route. */
bool api_guard(struct connection *connection);
/* The same, but the key may also be `token` in the URL, as a browser's WebSocket cannot send a header. */
bool api_guard_with_token(struct connection *connection);
void api_run_preflight(struct connection *connection);
/* Lets a page from one of ALLOWED_ORIGINS read the response. */
void api_allow_origin(struct connection *connection);

void api_refuse(struct connection *connection, unsigned status, const char *text);
/* Responds with the answer's error if it has one, and says whether it had none. */
bool api_check(struct connection *connection, const struct answer *answer);
/* Opens `params` with the path's id under `id_name`, unless that is NULL. */
void api_open_params(struct connection *connection, const char *id_name, struct buffer *params);
/* Adds the members of a JSON body that are among `names`, which have spaces between. If false, it has responded. */
bool api_copy_body(struct connection *connection, const char *names, struct buffer *params);
/* A number in the URL, where one below 0 counts as 0. If false, it has responded. */
bool api_read_number(struct connection *connection, const char *name, struct number *number);
/* Steps that end a route: with the result, with 201 and the result, and with 204. */
exchange_step api_respond_ok, api_respond_created, api_respond_deleted;

/* The broker's own keys, which no stream from a container may show. */
struct words api_secrets(struct connection *connection);
/* The sandbox that the path's id names. */
const char *api_sandbox_name(struct connection *connection);

/* query_route.c and log_route.c */
void api_run_query(struct connection *connection);
void api_run_logs(struct connection *connection);
