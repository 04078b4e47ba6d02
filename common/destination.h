/* Hosts and ports in one spelling each, so that comparing their text is enough. No I/O. */
#pragma once

#include <stdint.h>

#include "common/address.h"
#include "common/memory.h"

struct destination {
    char host[256]; /* Lower case, with no trailing dot; an address is as inet_ntop writes it, without brackets. */
    uint16_t port;
    bool is_address;
};

/* Reads HOST, HOST:PORT or [IPV6]:PORT. Whatever a resolver would take for an address, such as 0x7f.1, becomes one. */
bool destination_read(struct slice text, uint16_t default_port, struct destination *out, struct error *error);
/* An IPv4-mapped address becomes the IPv4 one. */
struct destination destination_of_address(const struct sockaddr *address, uint16_t port);
/* As in a URL or a rule: with brackets if need be, and with the port unless it is 0. */
const char *destination_text(const struct destination *destination, struct arena *arena);
/* False for a name, and for an address that is not one host's on the public Internet. */
bool destination_is_public(const struct destination *destination);
bool destination_is_loopback(const struct destination *destination);
