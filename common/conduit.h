/* A blocking exchange of pieces over a unix socket, between the provider actor and a sandbox. Neither trusts a size. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"

enum conduit_kind {
    CONDUIT_DATA = 1,
    CONDUIT_ENTRY,
    CONDUIT_DONE,
    CONDUIT_FAILURE, /* Never received as such: it becomes the error. */
};

enum {
    CONDUIT_PIECE_MAX = 32 << 20,
    DESCRIPTORS_SENT_MAX = 128,
};

struct conduit {
    int socket;
    int cancelled;   /* Ends any wait by becoming readable; or -1. */
    int patience_ms; /* For each step; -1 for no end. Past it the error is STATUS_TIMED_OUT. */
    enum conduit_kind kind;
    struct buffer piece; /* The last one received. */
};

#define CONDUIT_AUTO __attribute__((cleanup(conduit_fini)))

/* Takes the socket, which may be -1. */
struct conduit conduit_on(int socket, int cancelled, int patience_ms);
/* Fails with STATUS_NOT_FOUND if nobody listens there. */
bool conduit_connect(struct conduit *conduit, const char *path, struct error *error);
void conduit_fini(struct conduit *conduit);

/* One piece, made of two parts. If the other side has stopped reading, the error is the one it gave. */
bool conduit_send(struct conduit *conduit, enum conduit_kind kind, struct slice head, struct slice rest,
                  struct error *error);
bool conduit_receive(struct conduit *conduit, struct error *error);
/* CONDUIT_DONE with nothing in it, or with an error CONDUIT_FAILURE. */
void conduit_conclude(struct conduit *conduit, const struct error *error);

#define BYTES_OF(value) ((struct slice){ (const char *)&(value), sizeof(value) })
/* Copies the start of the last piece into a struct, and gives what follows it. */
bool conduit_take(const struct conduit *conduit, void *head, size_t size, struct slice *rest, struct error *error);

/* False, or -1, with errno set. What is received is closed on exec. */
bool descriptors_send(int socket, const int *descriptors, int count);
int descriptors_receive(int socket, int *descriptors, int count_max);
/* A listening unix socket, or -1 with errno set. */
int listen_at_path(const char *path, struct error *error);
