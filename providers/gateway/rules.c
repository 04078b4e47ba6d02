#include "providers/gateway/rules.h"

#include "providers/gateway/gateway.h"
#include "providers/gateway/url.h"

struct rule {
    struct destination destination; /* Port 0 stands for 80 and 443. */
    bool is_wildcard;               /* For the names below the host, and not the host itself. */
};

static bool is_web_port(uint16_t port)
{
    return port == 80 || port == 443;
}

const char *rules_suggest(const struct destination *destination, struct arena *arena)
{
    struct destination shortest = *destination;
    shortest.port = is_web_port(shortest.port) ? 0 : shortest.port;
    return destination_text(&shortest, arena);
}

static bool explain_misspelling(const char *text, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct url url;
    if (url_read(slice_of(text), &url, error))
        return fail(error, STATUS_INVALID_PARAMS, "--allow-host takes a host, not a URL: write %s",
                    rules_suggest(&url.destination, &arena));
    if (strpbrk(text, "/@"))
        return fail(error, STATUS_INVALID_PARAMS, "--allow-host takes one host, not a URL, a path or a range");
    return fail(error, STATUS_INVALID_PARAMS,
                "--allow-host '%.300s' is not like example.com, example.com:8443, *.example.com, 192.0.2.1 or "
                "[2001:db8::1]",
                text);
}

static bool read_rule(const char *text, struct rule *rule, struct error *error)
{
    rule->is_wildcard = slice_starts_with(slice_of(text), SLICE("*."));
    struct slice rest = slice_of(text + (rule->is_wildcard ? 2 : 0));
    if (!destination_read(rest, 0, &rule->destination, error) || (rule->is_wildcard && rule->destination.is_address))
        return explain_misspelling(text, error);
    /* Whoever writes 010.0.0.1 or 10.1 hardly means what a resolver makes of it. */
    if (rule->destination.is_address && text[0] != '[' && !slice_starts_with(rest, slice_of(rule->destination.host)))
        return fail(error, STATUS_INVALID_PARAMS, "--allow-host '%s' would mean %s: write four decimal numbers", text,
                    rule->destination.host);
    return true;
}

static bool covers_host(const struct rule *rule, const struct rule *wanted)
{
    const char *host = wanted->destination.host, *own = rule->destination.host;
    if (strcmp(host, own) == 0)
        return rule->is_wildcard == wanted->is_wildcard;
    if (!rule->is_wildcard || wanted->destination.is_address || strlen(host) <= strlen(own))
        return false;
    const char *ending = host + strlen(host) - strlen(own);
    return ending[-1] == '.' && strcmp(ending, own) == 0;
}

static bool any_covers(struct words rules, const struct rule *wanted, uint16_t port)
{
    for (size_t index = 0; index < rules.count; index++) {
        struct rule rule;
        struct error ignored;
        if (read_rule(rules.items[index], &rule, &ignored) && covers_host(&rule, wanted) &&
            (rule.destination.port ? rule.destination.port == port : is_web_port(port)))
            return true;
    }
    return false;
}

bool rules_allow(struct words rules, const struct destination *destination)
{
    return any_covers(rules, &(struct rule){ *destination }, destination->port);
}

bool gateway_check_host(const char *rule, struct error *error)
{
    return read_rule(rule, &(struct rule){ 0 }, error);
}

bool gateway_covers(struct words rules, const char *rule)
{
    struct rule wanted;
    struct error ignored;
    if (!read_rule(rule, &wanted, &ignored))
        return false;
    uint16_t port = wanted.destination.port;
    return any_covers(rules, &wanted, port ?: 80) && any_covers(rules, &wanted, port ?: 443);
}
