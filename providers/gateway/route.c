#include "providers/gateway/route.h"

#include "common/file.h"
#include "providers/gateway/bound.h"
#include "providers/gateway/dial.h"
#include "providers/gateway/rules.h"
#include "providers/gateway/tunnel.h"
#include "providers/gateway/url.h"

struct visit {
    const struct gateway_plan *plan;
    struct refusals *refusals;
    struct guest *guest;
    CURLM *pool;
};

static CURLM *pool_of(struct visit *visit)
{
    return visit->pool = visit->pool ?: curl_multi_init();
}

/* On failure it has answered the guest. */
static int reach(const struct visit *visit, const struct destination *wanted, struct destination *reached)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct error error;
    int server = dial_if_allowed(visit->plan->hosts, wanted, reached, &error);
    if (server < 0 && error.status == STATUS_FORBIDDEN) {
        refusals_add(visit->refusals, wanted, error.text);
        /* Of a refused CONNECT, many tools show only the status line. */
        guest_refuse(visit->guest, arena_format(&arena, "403 Forbidden: %s", error.text), error.text);
    } else if (server < 0) {
        guest_refuse(visit->guest, "502 Bad Gateway", error.text);
    }
    return server;
}

static bool serve_tunnel(const struct visit *visit)
{
    struct destination wanted, reached;
    struct error error;
    if (!destination_read(visit->guest->head.target, 443, &wanted, &error))
        return guest_refuse(visit->guest, "400 Bad Request", error.text);
    DESCRIPTOR_AUTO int server = reach(visit, &wanted, &reached);
    if (server >= 0)
        tunnel_carry(visit->guest, server);
    return false;
}

static bool serve_plain(struct visit *visit, const struct url *url)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct destination reached;
    DESCRIPTOR_AUTO int server = reach(visit, &url->destination, &reached);
    if (server < 0)
        return false;
    /* libcurl gets the address, so that it resolves nothing. */
    struct forward_plan plan = {
        .url = arena_format(&arena, "http://%s%.*s", destination_text(&reached, &arena), SLICE_ARGS(url->rest)),
        .server = server,
    };
    forward_add_header(&plan, (struct header){ SLICE("Host"), url->authority }, &arena);
    struct header header;
    for (struct slice all = visit->guest->head.headers, rest = all; header_next(&rest, &header);)
        if (!header_is_for_one_hop(header.name, all) && !header_list_has(SLICE("host"), header.name))
            forward_add_header(&plan, header, &arena);
    return forward_request(visit->guest, &plan, pool_of(visit));
}

static bool serve_url(struct visit *visit)
{
    struct url url;
    struct error error;
    if (!url_read(visit->guest->head.target, &url, &error))
        return guest_refuse(visit->guest, "400 Bad Request", error.text);
    if (url.is_secure)
        return guest_refuse(visit->guest, "400 Bad Request", "an https:// URL needs a tunnel: use CONNECT");
    /* The port that the gateway has inside the sandbox is not known here, so any that no rule names may be it. */
    struct slice rest;
    const struct gateway_binding *binding = bound_find(visit->plan, url.rest, &rest);
    if (binding && destination_is_loopback(&url.destination) && !rules_allow(visit->plan->hosts, &url.destination))
        return bound_serve(binding, rest, visit->guest, pool_of(visit));
    return serve_plain(visit, &url);
}

/* Returns whether the guest may send another request. */
static bool serve(struct visit *visit)
{
    struct guest *guest = visit->guest;
    if (slice_is(guest->head.method, "CONNECT"))
        return serve_tunnel(visit);
    /* Without chunks, a response that was cut would look complete. */
    if (guest->head.is_http_1_0)
        return guest_refuse(guest, "505 HTTP Version Not Supported", "only CONNECT may use HTTP/1.0: use HTTP/1.1");
    if (guest->head.target.data[0] != '/')
        return serve_url(visit);
    struct slice rest;
    const struct gateway_binding *binding = bound_find(visit->plan, guest->head.target, &rest);
    return binding ? bound_serve(binding, rest, guest, pool_of(visit))
                   : guest_refuse(guest, "404 Not Found", "the path does not start with the name of a bound secret");
}

void route_requests(const struct gateway_plan *plan, struct refusals *refusals, struct guest *guest)
{
    struct visit visit = { plan, refusals, guest };
    while (guest_read_head(guest) && serve(&visit))
        continue;
    curl_multi_cleanup(visit.pool);
}
