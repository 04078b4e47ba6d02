/* What a supervisor, a load balancer and Prometheus ask: /live, /health, /ready and /metrics. */
#include <openssl/crypto.h>

#include "broker/actor_threads.h"
#include "broker/agentbox/door.h"
#include "broker/logins.h"

#define HEALTHY "{\"status\":\"ok\"}"

/* The cause stays in the log: these routes have no credential. */
static void emit_verdict(struct connection *connection, const char *verdict, struct buffer *body)
{
    emit_open(body, NULL, '{');
    emit_text(body, "status", verdict);
    emit_time(body, "timestamp", broker_now_ms(connection->peer.broker));
    emit_close(body, '}');
    api_allow_origin(connection);
}

static void respond(struct connection *connection, unsigned status, const char *verdict)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_verdict(connection, verdict, &body);
    exchange_respond(connection, status, JSON_TYPE, buffer_slice(&body));
}

static void run_live(struct connection *connection)
{
    respond(connection, 200, "ok");
}

/* The answer waits for a real write, so it fails exactly when a send would. */
static void run_health(struct connection *connection)
{
    struct store *store = &connection->peer.broker->store;
    peer_send(&connection->peer, store_is_writable(store) && !store->is_full ? journal_probe(store) : TICKET_LOST,
              &SLICE(HEALTHY), 1);
}

static unsigned judge_health(struct connection *connection, struct buffer *body)
{
    bool is_healthy = slice_is(buffer_slice(body), HEALTHY);
    body->size = 0;
    emit_verdict(connection, is_healthy ? "ok" : "store_unavailable", body);
    return is_healthy ? 200 : 503;
}

/* A full store is ready, unlike for /health: only clients that reach a broker can drain it. */
static void run_ready(struct connection *connection)
{
    struct broker *broker = connection->peer.broker;
    const char *obstacle = broker->is_stopping                   ? "stopping"
                           : !broker->store.is_up                ? "store_unavailable"
                           : !actor_threads_are_attached(broker) ? "actor_unavailable"
                                                                 : NULL;
    if (obstacle || broker->store.is_full)
        respond(connection, obstacle ? 503 : 200, obstacle ?: "ok");
    else
        run_health(connection);
}

/* It opens nothing else, so a scraper need not hold the API key. */
static bool is_metrics_key(const struct keyring *keyring, struct slice shown)
{
    const char *key = variable("SHOAL_METRICS_KEY");
    if (!key)
        return false;
    struct token expected = keyring_digest(keyring, slice_of(key)), given = keyring_digest(keyring, shown);
    return CRYPTO_memcmp(expected.text, given.text, strlen(expected.text)) == 0;
}

static void run_metrics(struct connection *connection)
{
    struct broker *broker = connection->peer.broker;
    struct slice token = connection->exchange->claim.token;
    struct error error;
    if (!logins_check(&connection->peer, &error)) {
        api_refuse(connection, 429, error.text);
        return;
    }
    if (!keyring_is_api_key(&broker->keyring, token) && !is_metrics_key(&broker->keyring, token)) {
        logins_note_failure(&connection->peer, token);
        exchange_add_header(connection, "WWW-Authenticate", SLICE("Bearer realm=\"shoal\""));
        api_refuse(connection, 401, "/metrics takes the broker's own API key, or its SHOAL_METRICS_KEY\n");
        return;
    }
    BUFFER_AUTO struct buffer text = { 0 };
    metrics_emit(broker, &text);
    exchange_respond(connection, 200, METRICS_TYPE, buffer_slice(&text));
}

const struct route monitoring_routes[] = {
    { WSI_TOKEN_GET_URI, "/live", run_live },
    { WSI_TOKEN_HEAD_URI, "/live", run_live },
    { WSI_TOKEN_GET_URI, "/health", run_health, .judge = judge_health },
    { WSI_TOKEN_HEAD_URI, "/health", run_health, .judge = judge_health },
    { WSI_TOKEN_GET_URI, "/ready", run_ready, .judge = judge_health },
    { WSI_TOKEN_HEAD_URI, "/ready", run_ready, .judge = judge_health },
    { WSI_TOKEN_GET_URI, "/metrics", run_metrics },
    { 0 },
};
