/* What the parts of the outpost share. */
#pragma once

#include <sys/types.h>

#include "common/outpost_files.h"
#include "common/scan.h"

/* Only the outpost's own user can enter it. */
#define PRIVATE_DIRECTORY GUEST_ROOT "/outpost"
#define SERVICE_SOCKET PRIVATE_DIRECTORY "/service"
#define CARRIER_SOCKET PRIVATE_DIRECTORY "/%s"

enum {
    COURIERS_MAX = 8,
};

/* Where the bridge's parcels arrive. */
struct depot {
    int listener;
    struct courier couriers[COURIERS_MAX];
    struct courier *current; /* The one that came last, until it has all of its answer. */
    bool is_leaving[COURIERS_MAX];
    struct parcel terms;
    uint64_t due_ms;
    size_t arrivals;
};

/* Its supervisor's side of the descriptors. Before and after the command, a porter serves files in its place. */
struct tenant {
    pid_t process;
    enum {
        STAGE_BEFORE,
        STAGE_COMMAND,
        STAGE_AFTER
    } stage;
    int service, activity, channel;
    int outputs[2];
    struct buffer launch;
    unsigned extra_count;
    uint64_t meter_ms, metered_ms;
};

struct outpost {
    struct tunnel tunnel;
    struct depot depot;
    struct tenant tenant;
    struct buffer mirrors; /* The numbers, as uint32_t, of the listeners that stand for the bridge's. */
    int ways[WAYS_MAX];    /* Listeners, or -1. */
};

/* outpost.c. It returns only if the outpost is told to end, or the bridge breaks a rule. */
void outpost_serve(struct outpost *outpost);
/* A listener that stands for the bridge's of this number; -1 on failure. */
int outpost_mirror(struct outpost *outpost, uint32_t number);

/* depot.c. `watched` has room for the couriers and then the listener. */
void depot_init(struct depot *depot, int listener);
void depot_watch(const struct depot *depot, struct pollfd *watched);
void depot_receive(struct depot *depot, struct duplex *duplex, const struct pollfd *watched);
void depot_answer(struct depot *depot, const struct duplex *duplex);

/* tenant.c */
bool tenant_open(struct tenant *tenant, struct error *error);
bool tenant_launch(struct outpost *outpost, struct json launch, struct error *error);
void tenant_tell(struct outpost *outpost, struct slice control);
/* Passes on its output, its activity and its reports. */
void tenant_listen(struct outpost *outpost);

/* public_url.c. STATUS_UNAVAILABLE if the broker cannot be reached there; otherwise it serves the listener for good. */
bool public_url_serve(const char *url, int listener, struct error *error);
