/* The outpost's supervisor, which gets the descriptors that a monitor would give it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent-client/remote/outpost.h"
#include "agent-client/sandbox/channel.h"
#include "agent-client/sandbox/offspring.h"
#include "common/conduit.h"
#include "common/file.h"
#include "common/process.h"

#define PORTER_LAUNCH                                                                                                  \
    "{\"awaitsFiles\":true,\"hasUsers\":true,\"cwd\":\"/\",\"env\":[\"HOME=/\"],\"workspace\":\"" GUEST_WORKSPACE "\"" \
    "}"

enum {
    /* Enough for the largest pipe, and few enough that something which goes on writing holds up no report. */
    LAST_READS_MAX = 32,
};

/* Takes the descriptors that are in the plan. */
static bool start(struct tenant *tenant, struct process_plan *plan, struct slice launch, struct error *error)
{
    int channel[2] = { -1, -1 }, *descriptors = plan->descriptors;
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel);
    descriptors[STDIN_FILENO] = descriptors[DESCRIPTOR_LIFELINE] = -1;
    descriptors[DESCRIPTOR_CHANNEL] = channel[1];
    descriptors[DESCRIPTOR_LAUNCH] = descriptor_holding(launch);
    descriptors[DESCRIPTOR_SERVICE] = fcntl(tenant->service, F_DUPFD_CLOEXEC, 0);
    descriptors[DESCRIPTOR_ACTIVITY] = fcntl(tenant->activity, F_DUPFD_CLOEXEC, 0);
    plan->arguments = (const char *const[]){ OUTPOST_PROGRAM, "supervise", NULL };
    tenant->process = process_start(plan, error);
    for (int index = 0; index < plan->descriptor_count; index++)
        descriptor_close(&descriptors[index]);
    descriptor_close(&tenant->channel);
    tenant->channel = channel[0];
    return tenant->process > 0;
}

static bool start_porter(struct tenant *tenant, struct error *error)
{
    struct process_plan plan = { .descriptors = { -1, -1, -1 }, .descriptor_count = DESCRIPTOR_FIRST_EXTRA };
    return start(tenant, &plan, SLICE(PORTER_LAUNCH), error);
}

bool tenant_open(struct tenant *tenant, struct error *error)
{
    *tenant = (struct tenant){ .activity = descriptor_holding(NO_SLICE), .channel = -1, .outputs = { -1, -1 } };
    unlink(SERVICE_SOCKET);
    tenant->service = listen_at_path(SERVICE_SOCKET, error);
    return tenant->service >= 0 && start_porter(tenant, error);
}

static int open_output(int *ours)
{
    int ends[2] = { -1, -1 };
    if (pipe2(ends, O_CLOEXEC) == 0) {
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        /* Another user must be able to open /dev/stdout. */
        fchmod(ends[1], 0666);
    }
    *ours = ends[0];
    return ends[1];
}

bool tenant_launch(struct outpost *outpost, struct json launch, struct error *error)
{
    struct tenant *tenant = &outpost->tenant;
    tenant->meter_ms = scan_number(scan_get(launch, "meterMs"));
    tenant->stage = STAGE_COMMAND;
    offspring_kill();
    struct process_plan plan = { .descriptors = { -1, open_output(&tenant->outputs[0]),
                                                  open_output(&tenant->outputs[1]) },
                                 .descriptor_count = DESCRIPTOR_FIRST_EXTRA + (int)tenant->extra_count };
    for (int index = DESCRIPTOR_FIRST_EXTRA; index < plan.descriptor_count; index++)
        plan.descriptors[index] = outpost_mirror(outpost, (uint32_t)index);
    return start(tenant, &plan, launch.text, error);
}

void tenant_tell(struct outpost *outpost, struct slice control)
{
    struct tenant *tenant = &outpost->tenant;
    if (tenant->stage == STAGE_BEFORE) {
        tenant->stage = STAGE_AFTER;
        tunnel_send(&outpost->tunnel, (struct passage){ PASSAGE_CHANNEL }, NO_SLICE);
    } else if (tenant->stage == STAGE_COMMAND && control.size) {
        send(tenant->channel, control.data, control.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    } else if (tenant->stage == STAGE_COMMAND) {
        shutdown(tenant->channel, SHUT_WR);
    }
}

static bool pass_output(struct outpost *outpost, int descriptor)
{
    static char bytes[PIECE_SIZE_MAX];
    int *source = &outpost->tenant.outputs[descriptor - STDOUT_FILENO];
    ssize_t size = *source < 0 ? 0 : read(*source, bytes, sizeof bytes);
    if (size == 0)
        descriptor_close(source);
    if (size > 0)
        tunnel_send(&outpost->tunnel, (struct passage){ PASSAGE_OUTPUT, .number = (uint32_t)descriptor },
                    (struct slice){ bytes, (size_t)size });
    return size > 0;
}

static bool pass_outputs(struct outpost *outpost)
{
    return pass_output(outpost, STDOUT_FILENO) + pass_output(outpost, STDERR_FILENO);
}

static void pass_activity(struct outpost *outpost)
{
    struct tenant *tenant = &outpost->tenant;
    struct stat status;
    if (!tenant->meter_ms || clock_left_ms(tenant->metered_ms + tenant->meter_ms) ||
        fstat(tenant->activity, &status) < 0 || !status.st_size || ftruncate(tenant->activity, 0) < 0)
        return;
    tenant->metered_ms = clock_steady_ms();
    tunnel_send(&outpost->tunnel, (struct passage){ PASSAGE_ACTIVITY }, NO_SLICE);
}

/* Nothing of the command's is left, and its files can still be fetched for as long as the sandbox is there. */
static void succeed(struct tenant *tenant)
{
    struct error ignored;
    offspring_kill();
    if (tenant->stage == STAGE_COMMAND)
        tenant->stage = STAGE_AFTER;
    else
        clock_sleep_ms(OUTPOST_TICK_MS);
    start_porter(tenant, &ignored);
}

static bool pass_report(struct outpost *outpost)
{
    struct tenant *tenant = &outpost->tenant;
    struct report report;
    ssize_t size = recv(tenant->channel, &report, sizeof report, MSG_DONTWAIT);
    /* A channel that was closed with our last word unread says so once, ahead of what it still holds. */
    if (size < 0)
        return errno == ECONNRESET;
    if (tenant->stage == STAGE_COMMAND) {
        bool is_start = size && report.kind == REPORT_STARTED;
        for (int count = 0; !is_start && count < LAST_READS_MAX && pass_outputs(outpost); count++)
            continue;
        tunnel_send(&outpost->tunnel, (struct passage){ PASSAGE_CHANNEL },
                    (struct slice){ (const char *)&report, (size_t)size });
    }
    if (!size)
        succeed(tenant);
    return size;
}

void tenant_listen(struct outpost *outpost)
{
    while (pass_report(outpost))
        continue;
    if (tunnel_has_room(&outpost->tunnel))
        pass_outputs(outpost);
    pass_activity(outpost);
}
