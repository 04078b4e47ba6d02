/* The part of the method table that is about sandboxes. An operation's own parameters are in providers/operations. */
#include "broker/methods/rows.h"

#define WHICH MAY(STRING("name", name)), MAY(STRING("sandboxId", sandbox_id))
#define ATTEMPT NEED(STRING("name", name)), NEED(STRING("sandboxId", sandbox_id)), NEED(NUMBER("attempt", attempt))

enum {
    LOOKS = METHOD_STANDS_ALONE,
    ACTS = METHOD_STANDS_ALONE | WRITES,
};

/* clang-format off */
const struct method sandbox_methods[] = {
    /* Its many parameters are read in spawn.c. */
    ROW("sandbox.create", handle_sandbox_create, KEY, METHOD_STANDS_ALONE | CHANGES),
    ROW("sandbox.get", handle_sandbox_get, KEY, LOOKS, WHICH),
    ROW("sandbox.list", handle_sandbox_list, KEY, LOOKS, MAY(ANY("state", payload)), MAY(NUMBER("limit", limit))),
    ROW("sandbox.destroy", handle_destroy, KEY, ACTS, WHICH),
    ROW("sandbox.kill", handle_kill, SPAWNER, ACTS, WHICH),
    ROW("sandbox.logs", handle_logs, SPAWNER, LOOKS, WHICH, MAY(NUMBER("offset", offset)), MAY(NUMBER("wait", wait))),
    ROW("sandbox.gc", handle_gc, KEY, GLOBAL | WRITES, MAY(FLAG("dryRun", dry_run))),

    ROW("sandbox.exec", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.execStart", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.execStream", handle_exec_stream, KEY, LOOKS, WHICH),
    ROW("sandbox.stat", handle_operation, KEY, LOOKS, WHICH),
    ROW("sandbox.readFile", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.writeFile", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.downloadArchive", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.uploadArchive", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.exposePort", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.sleep", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.wake", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.renew", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.snapshot", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.restore", handle_operation, KEY, ACTS, WHICH),
    ROW("sandbox.checkpoint", handle_own_operation, WORKER, ACTS, WHICH),
    ROW("sandbox.pull", handle_own_operation, WORKER, ACTS, WHICH),

    ROW("snapshot.list", handle_shelf_operation, KEY, METHOD_GLOBAL),
    ROW("snapshot.delete", handle_shelf_operation, KEY, METHOD_GLOBAL | WRITES),
    ROW("volume.create", handle_shelf_operation, KEY, METHOD_GLOBAL | WRITES),
    ROW("volume.list", handle_shelf_operation, KEY, METHOD_GLOBAL),
    ROW("volume.delete", handle_shelf_operation, KEY, METHOD_GLOBAL | WRITES),
    ROW("provider.list", handle_provider_list, KEY, METHOD_GLOBAL),

    ROW("transfer.write", handle_provider_job, WORKER, METHOD_GLOBAL),
    ROW("transfer.read", handle_provider_job, WORKER, METHOD_GLOBAL),
    ROW("transfer.remove", handle_provider_job, WORKER, METHOD_GLOBAL),

    ROW("actor.sandboxStarted", handle_started, ACTOR, WRITES, ATTEMPT),
    ROW("actor.sandboxEnded", handle_ended, ACTOR, WRITES,
        ATTEMPT, NEED(STRING("reason", reason)), MAY(NUMBER("exitCode", exit_code)), MAY(NUMBER("signal", signal)),
        MAY(STRING("detail", summary)), MAY(STRING("mergeFailure", merge_failure))),
    ROW("actor.sandboxOutcome", handle_outcome, ACTOR, READS,
        ATTEMPT, NEED(STRING("reason", reason)), MAY(NUMBER("exitCode", exit_code))),
    ROW("actor.sandboxSettled", handle_settled, ACTOR, WRITES, ATTEMPT, MAY(STRING("mergeFailure", merge_failure))),
    ROW("actor.sandboxChanged", handle_changed, ACTOR, WRITES,
        ATTEMPT, MAY(FLAG("asleep", is_asleep)), MAY(NUMBER("deadline", timeout))),
    ROW("actor.sandboxIdle", handle_idle, ACTOR, WRITES, ATTEMPT),
    ROW("actor.sandboxKnown", handle_known, ACTOR, READS, ATTEMPT),
    { 0 },
};
/* clang-format on */
