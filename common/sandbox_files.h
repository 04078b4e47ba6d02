/*
 * What a sandbox's monitor keeps in its directory, for the provider actor to read. A monitor may be older than the
 * broker, so this is a stored format.
 */
#pragma once

#include <stdint.h>

/* In the data directory. Sandboxes are shown the socket's own directory, and nothing else of it. */
#define BROKER_SOCKET_DIRECTORY "run"
#define BROKER_SOCKET_NAME "broker.sock"
#define BROKER_SOCKET BROKER_SOCKET_DIRECTORY "/" BROKER_SOCKET_NAME

/* The reserved session of the sandboxes that are in no other, which also has the events of volumes and snapshots. */
#define STANDALONE_SESSION "@sandboxes"

/* A FIFO for each attempt. The monitor reads it for as long as it lives, so it also shows whether it does. */
#define CONTROL_FILE "control.%u"
/* JSON, written once: reason, and exitCode, signal, outOfMemory and detail where known. */
#define ENDING_FILE "ending.%u"
/* The supervisor's socket; see sandbox_service.h. Nothing inside the sandbox can reach it. */
#define SERVICE_FILE "service.%u"
/* The output of all attempts: pieces, each after its header. */
#define OUTPUT_FILE "output"
/* Its time of modification is that of the last work that printed nothing. */
#define ACTIVITY_FILE "activity"
/* A renewed deadline, as a JSON number. */
#define DEADLINE_FILE "deadline"
/* The one directory in it that the sandbox sees, at GUEST_LINK. A container's supervisor finds its monitor there. */
#define LINK_DIRECTORY "link"
#define RENDEZVOUS_SOCKET "monitor.sock"
#define GATEWAY_SOCKET "gateway.sock"

#define GUEST_ROOT "/run/shoal"
#define GUEST_BIN GUEST_ROOT "/bin"
#define GUEST_AGENT GUEST_BIN "/shoal-agent"
#define GUEST_SOCKETS GUEST_ROOT "/socket"
#define GUEST_LINK GUEST_ROOT "/link"
#define GUEST_WORKSPACE "/workspace"
#define GUEST_SKILLS GUEST_WORKSPACE "/skills"

enum control {
    CONTROL_KILL = 'k',
    CONTROL_CANCEL = 'c',
    CONTROL_IDLE = 'i',
    CONTROL_RESTORE = 'r',
    CONTROL_SYNC = 's', /* Does nothing, but is read only after the output that came before it has been kept. */
};

enum stream {
    STREAM_OUTPUT = 1,
    STREAM_ERROR = 2,
    STREAM_OMITTED = 3, /* A uint64_t: how many bytes were left out here, past the limit. */
};

struct piece_header {
    uint32_t stream, size;
};

enum {
    PIECE_SIZE_MAX = 64 * 1024,
    /* What the monitor is started with. It closes the first once the command runs, or has failed to. */
    DESCRIPTOR_STARTED = 3,
    /*
     * JSON for the supervisor: command, env, cwd, user, hasUsers, owned, deadline, secrets, skills, forwards, meterMs,
     * workspace, awaitsFiles and oomCounters. It and the rest go on to the supervisor, but for the lifeline, which the
     * monitor holds until it ends.
     */
    DESCRIPTOR_LAUNCH = 4,
    DESCRIPTOR_SERVICE = 5,
    DESCRIPTOR_ACTIVITY = 6,
    DESCRIPTOR_LIFELINE = 7,
    DESCRIPTOR_FIRST_EXTRA = 8,
};
