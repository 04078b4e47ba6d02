/* Socket addresses from text. */
#pragma once

#include <sys/socket.h>

#include "common/error.h"

struct address {
    struct sockaddr_storage storage;
    socklen_t size;
    int directory; /* Held open for a long unix path; otherwise -1. */
};

struct host_and_port {
    char host[256];
    char port[8];
};

/* Reads HOST, HOST:PORT or [IPV6]:PORT. */
bool address_split(struct slice text, const char *default_port, struct host_and_port *out, struct error *error);
/* Blocks if the host is a name. Prefers IPv4, which is what the broker listens on by default. */
bool address_resolve(const struct host_and_port *where, struct address *address, struct error *error);
/* A path too long for a unix socket is reached through a descriptor of its directory. */
bool address_of_path(const char *path, struct address *address, struct error *error);
const char *address_path(const struct address *address);
bool address_is_loopback(const struct address *address);
void address_fini(struct address *address);
/* AF_INET or AF_INET6. */
struct address address_on_loopback(int family, unsigned port);
/* A non-blocking listening socket, or -1 with errno set. */
int address_listen(const struct address *address);
/* The same for TCP at an address with that port, and on 127.0.0.1. Port 0 becomes the one that was picked. */
int listen_on_address(struct address address, unsigned *port, struct error *error);
int listen_on_loopback(unsigned *port, struct error *error);
