#include "common/destination.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>

enum {
    NAME_SIZE_MAX = 253,
    LABEL_SIZE_MAX = 63,
};

struct range {
    const char *first;
    unsigned bits;
};

/* Multicast, and the blocks that IANA's special-purpose registries do not call globally reachable. */
static const struct range special_ipv4[] = {
    { "0.0.0.0", 8 },     { "10.0.0.0", 8 },      { "100.64.0.0", 10 },  { "127.0.0.0", 8 },    { "169.254.0.0", 16 },
    { "172.16.0.0", 12 }, { "192.0.0.0", 24 },    { "192.0.2.0", 24 },   { "192.88.99.0", 24 }, { "192.168.0.0", 16 },
    { "198.18.0.0", 15 }, { "198.51.100.0", 24 }, { "203.0.113.0", 24 }, { "224.0.0.0", 3 },
};
static const struct range special_ipv6[] = { { "2001::", 23 }, { "2001:db8::", 32 }, { "3fff::", 20 } };
static const struct range global_unicast = { "2000::", 3 }, nat64 = { "64:ff9b::", 96 }, six_to_four = { "2002::", 16 };

struct destination destination_of_address(const struct sockaddr *address, uint16_t port)
{
    struct destination out = { .port = port, .is_address = true };
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (address->sa_family == AF_INET)
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, out.host, sizeof out.host);
    else if (IN6_IS_ADDR_V4MAPPED(six))
        inet_ntop(AF_INET, six->s6_addr + 12, out.host, sizeof out.host);
    else
        inet_ntop(AF_INET6, six, out.host, sizeof out.host);
    return out;
}

static bool read_ipv6(const char *host, struct destination *out)
{
    struct sockaddr_in6 address = { .sin6_family = AF_INET6 };
    if (inet_pton(AF_INET6, host, &address.sin6_addr) != 1)
        return false;
    *out = destination_of_address((struct sockaddr *)&address, out->port);
    return true;
}

static bool read_name_or_ipv4(struct slice host, struct destination *out)
{
    host.size -= host.data[host.size - 1] == '.';
    for (size_t index = 0; index < host.size; index++)
        out->host[index] = (char)tolower((unsigned char)host.data[index]);
    struct slice label = NO_SLICE;
    for (struct slice rest = slice_of(out->host); rest.data;) {
        label = slice_split(&rest, '.');
        if (!label.size || label.size > LABEL_SIZE_MAX ||
            strspn(label.data, "abcdefghijklmnopqrstuvwxyz0123456789-_") != label.size)
            return false;
    }
    struct in_addr address;
    out->is_address = inet_aton(out->host, &address);
    if (out->is_address)
        return inet_ntop(AF_INET, &address, out->host, sizeof out->host);
    return host.size <= NAME_SIZE_MAX && strspn(label.data, "0123456789") != label.size;
}

bool destination_read(struct slice text, uint16_t default_port, struct destination *out, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct host_and_port parts;
    if (!address_split(text, "0", &parts, error))
        return false;
    bool is_bracketed = text.data[0] == '[';
    const char *host = is_bracketed ? arena_format(&arena, "[%s]", parts.host) : parts.host;
    uint16_t port = (uint16_t)strtoul(parts.port, NULL, 10);
    *out = (struct destination){ .port = port ?: default_port };
    /* Putting the parts together again shows whatever the split passed over. */
    if (slice_is(text, port ? arena_format(&arena, "%s:%s", host, parts.port) : host) &&
        (is_bracketed ? read_ipv6(parts.host, out) : read_name_or_ipv4(slice_of(parts.host), out)))
        return true;
    return fail(error, STATUS_INVALID_PARAMS, "'%.*s' is not HOST or HOST:PORT", SLICE_ARGS(text));
}

const char *destination_text(const struct destination *destination, struct arena *arena)
{
    const char *host = arena_format(arena, strchr(destination->host, ':') ? "[%s]" : "%s", destination->host);
    return destination->port ? arena_format(arena, "%s:%u", host, destination->port) : host;
}

static bool is_within(int family, const unsigned char *address, const struct range *ranges, size_t count)
{
    for (const struct range *range = ranges; range < ranges + count; range++) {
        unsigned char first[16] = { 0 };
        inet_pton(family, range->first, first);
        unsigned whole = range->bits / 8;
        if (memcmp(address, first, whole) == 0 && (address[whole] ^ first[whole]) >> (8 - range->bits % 8) == 0)
            return true;
    }
    return false;
}

static bool is_public_ipv4(const unsigned char *address)
{
    return !is_within(AF_INET, address, special_ipv4, COUNT_OF(special_ipv4));
}

bool destination_is_public(const struct destination *destination)
{
    unsigned char address[16];
    if (inet_pton(AF_INET, destination->host, address) == 1)
        return is_public_ipv4(address);
    if (inet_pton(AF_INET6, destination->host, address) != 1)
        return false;
    if (is_within(AF_INET6, address, &nat64, 1))
        return is_public_ipv4(address + 12);
    if (is_within(AF_INET6, address, &six_to_four, 1))
        return is_public_ipv4(address + 2);
    return is_within(AF_INET6, address, &global_unicast, 1) &&
           !is_within(AF_INET6, address, special_ipv6, COUNT_OF(special_ipv6));
}

bool destination_is_loopback(const struct destination *destination)
{
    struct slice host = slice_of(destination->host);
    if (!destination->is_address)
        return slice_is(host, "localhost");
    return slice_is(host, "::1") || slice_starts_with(host, SLICE("127."));
}
