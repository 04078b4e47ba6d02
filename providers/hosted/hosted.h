/*
 * What turns a vendor's adapter into a provider. For the monitor a hosted sandbox is a container: the bridge meets it
 * as a supervisor would, and carries what passes between them to the outpost, which runs the real one.
 */
#pragma once

#include "providers/hosted/vendor.h"
#include "providers/provider.h"

enum {
    /* How long a sandbox is paid for only because it holds work that could not be saved. */
    UNSAVED_WORK_SECONDS = 24 * 60 * 60,
};

/* `more` are those of CAN_LIMIT, CAN_CLOSE_NETWORK, CAN_PUBLISH_PORTS, CAN_SNAPSHOT and CAN_KEEP_VOLUMES that it has.
 */
#define HOSTED_PROVIDER(its_name, its_vendor, more)                                                                    \
    {                                                                                                                  \
        .name = (its_name), .vendor = (its_vendor),                                                                    \
        .capabilities = CAN_RUN_REMOTELY | CAN_STREAM | CAN_OPEN_TERMINAL | CAN_EXPOSE | CAN_SLEEP | CAN_ISOLATE |     \
                        CAN_SWITCH_USERS | CAN_TAKE_WORKSPACE | CAN_SYNC_LIVE | (more),                                \
        .accepts = hosted_accepts, .prepare = hosted_prepare, .start = hosted_start, .release = hosted_release,        \
        .sync_form = hosted_sync_form, .read_workspace = hosted_read_workspace, .publish_port = hosted_publish_port,   \
        .make_snapshot = hosted_make_snapshot, .make_volume = hosted_make_volume, .discard = hosted_discard,           \
        .sweep = hosted_sweep,                                                                                         \
    }

/* tenancy.c. How long a service may be out of reach, or a broker stay away, before Shoal stops waiting. */
uint64_t hosted_patience_ms(void);
/* creating.c */
bool hosted_accepts(const struct provider *provider, const struct plan *plan, struct error *error);
bool hosted_prepare(struct launch *launch, struct error *error);
/* starting.c */
bool hosted_start(const struct sandbox *sandbox, const struct order *order, struct error *error);
enum sync_form hosted_sync_form(const struct launch *launch);
bool hosted_read_workspace(const struct sandbox *sandbox, struct file_sink *sink, struct error *error);
/* leftovers.c */
bool hosted_release(const struct sandbox *sandbox, struct error *error);
bool hosted_sweep(struct sweep *sweep, struct error *error);
/* extras.c */
const char *hosted_publish_port(const struct sandbox *sandbox, unsigned port, struct error *error);
bool hosted_make_snapshot(const struct sandbox *sandbox, const struct shelved *snapshot, struct error *error);
bool hosted_make_volume(const struct shelved *volume, struct error *error);
bool hosted_discard(const struct shelved *shelved, struct error *error);

/* bridge.c: `shoal bridge`, with the words after that. */
int bridge_main(struct words arguments);
