/* How the monitor brings a supervisor to life: as the child of a wrapper, or by meeting one that an engine starts. */
#pragma once

#include "common/options.h"
#include "common/process.h"

struct wrapper {
    struct words command; /* Empty where an engine starts the supervisor. */
    struct words cgroups; /* Files that a process joins by writing to. */
    bool protects_devices;
    /* The supervisor's. Once it has them, all but the first are closed here. */
    int descriptors[PROCESS_DESCRIPTORS_MAX];
    int descriptor_count;
};

/* -1 on failure. */
pid_t wrapper_start(struct wrapper *wrapper, struct error *error);
/* The socket at which a container's supervisor asks for its descriptors; -1 on failure. */
int wrapper_listen(struct error *error);
/* Serves the first caller, and removes the socket before anything else in the container can run. */
void wrapper_hand_over(struct wrapper *wrapper, int *listener);
