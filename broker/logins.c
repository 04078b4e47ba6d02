#include "broker/logins.h"

#include <inttypes.h>
#include <netinet/in.h>

#include "common/clock.h"

enum {
    PLACE_BITS = 12,
    FAILURES_USUAL = 30,
    WINDOW_MS = 60000,
    TOKENS_KEPT = 4,
};

struct offender {
    uint64_t source, until_ms, failure_count;
    uint64_t recent[TOKENS_KEPT]; /* Of the tokens' digests. */
};

uint64_t login_source(const struct sockaddr *address)
{
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    uint64_t source = 0;
    if (address->sa_family == AF_INET)
        source = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
    else if (address->sa_family != AF_INET6)
        return 0;
    else if (IN6_IS_ADDR_V4MAPPED(six))
        source = six->s6_addr32[3];
    else
        memcpy(&source, six, sizeof source);
    return source ?: 1;
}

static struct offender *place_of(const struct peer *peer)
{
    return &peer->broker->offenders[peer->source * 0x9e3779b97f4a7c15 >> (64 - PLACE_BITS)];
}

bool logins_check(const struct peer *peer, struct error *error)
{
    const struct broker *broker = peer->broker;
    if (!broker->offenders || !peer->source)
        return true;
    const struct offender *offender = place_of(peer);
    uint64_t now_ms = uv_now(&broker->loop), limit = number_or(broker->settings.login_failures, FAILURES_USUAL);
    return !limit || offender->source != peer->source || now_ms >= offender->until_ms ||
           offender->failure_count < limit ||
           fail(error, STATUS_RATE_LIMITED, "too many failed logins from this address; try again in %" PRIu64 " s",
                (offender->until_ms - now_ms + 999) / 1000);
}

void logins_note_failure(const struct peer *peer, struct slice token)
{
    struct broker *broker = peer->broker;
    if (!peer->source || !token.size)
        return;
    broker->offenders = broker->offenders ?: arena_zeroed(&broker->arena, sizeof(struct offender) << PLACE_BITS);
    struct offender *offender = place_of(peer);
    if (offender->source != peer->source || uv_now(&broker->loop) >= offender->until_ms)
        *offender = (struct offender){ peer->source, uv_now(&broker->loop) + WINDOW_MS };
    struct token digest = keyring_digest(&broker->keyring, token);
    uint64_t mark = strtoull(strchr(digest.text, '\0') - 2 * sizeof mark, NULL, 16);
    for (size_t index = 0; index < TOKENS_KEPT; index++)
        if (offender->recent[index] == mark)
            return;
    offender->recent[offender->failure_count++ % TOKENS_KEPT] = mark;
}
