/*
 * Takes a duplex's parcels to the outpost and back by running `carry` there: as one long command where the service can
 * stream, and otherwise as one command for each exchange. Each call to the service is a trip, on a thread of its own;
 * everything else is the owner's thread alone.
 */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/parcel.h"
#include "providers/hosted/tenancy.h"

enum trip_kind {
    TRIP_NONE,
    TRIP_EXCHANGE,
    TRIP_STREAM,
    TRIP_LEASE,
};

struct trip {
    enum trip_kind kind;
    pthread_t thread;
    struct remote remote;
    struct arena arena;
    struct error error;
    struct remote_exec exec;
    int socket; /* The service's end of a stream. */
    int doorbell;
    bool resumes_first, is_brief, has_succeeded;
    atomic_bool is_back;
};

enum {
    /* One waits for the outpost to speak while the other goes with what has come up meanwhile. */
    LANE_COUNT = 2,
    CARRIER_WATCH_COUNT = 2,
};

struct carrier {
    const struct tenancy *tenancy;
    struct duplex *duplex;
    struct trip lanes[LANE_COUNT], lease;
    int doorbell, recall;
    struct courier courier; /* Our end of a stream. Its `sent` serves exchanges too. */
    size_t input_max, output_max;
    uint64_t departure_ms, retry_ms, heard_ms, heartbeat_ms, failing_since_ms;
    uint64_t renewed_ms; /* By the wall clock. */
    uint64_t pace_ms, paced_until_ms;
    unsigned failures, silent_streams;
    bool has_heard;
};

void carrier_init(struct carrier *carrier, const struct tenancy *tenancy, struct duplex *duplex);
/* Ends every trip. The next carrier_send starts afresh. */
void carrier_recall(struct carrier *carrier);
/* Says what to wait for, and gives the steady time by which to go on regardless. */
uint64_t carrier_watch(const struct carrier *carrier, struct pollfd watched[CARRIER_WATCH_COUNT]);
/* False once the outpost is lost. */
bool carrier_receive(struct carrier *carrier, struct error *error);
void carrier_send(struct carrier *carrier);
