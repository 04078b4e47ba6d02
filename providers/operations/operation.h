/* What a caller can have done to a running sandbox, a volume or a snapshot. One table says what each takes and needs.
 */
#pragma once

#include "common/emit.h"
#include "providers/report.h"

/* The parameters of all operations. */
struct asked {
    const char *directory, *user, *exec_id, *path, *transfer_id, *snapshot_id, *id, *provider, *label, *resolution;
    struct slice input, data;
    struct json command, environment;
    struct number timeout, output_max, columns, rows, offset, input_offset, ends_input, signal, wait, mode, gzip, port,
        host_port, merges, is_public;
};

struct operation {
    struct subject subject; /* For a volume or a snapshot, it has no name and no sandbox. */
    struct asked asked;
    struct arena *arena;
    struct buffer *result;
    struct error *error;
    struct buffer event;   /* An open object: the data of its event. */
    struct buffer request; /* An open object, for the supervisor. */
    struct conduit conduit;
};

/* The job. Its parameters are the subject's, the `method`, and that call's own as `request`. */
bool run_operation(struct actor_job *job);

/* Sends `request` with this as its `do`, and with a listener unless that is -1. The answer comes on the conduit. */
bool operation_request(struct operation *operation, const char *action, int listener);
/* The same, and waits for the one piece that is the answer. */
bool operation_ask(struct operation *operation, const char *action, int listener);
/* Adds an event of this type with the data gathered so far, and starts afresh. */
bool operation_note(struct operation *operation, const char *type);

typedef bool operate(struct operation *operation);

/* exec.c */
operate operate_exec, operate_exec_start, operate_exec_stream;
/* files.c */
operate operate_stat, operate_read, operate_write, operate_download, operate_upload;
/* state.c */
operate operate_expose, operate_sleep, operate_wake, operate_renew, operate_snapshot, operate_restore;
/* workspace.c */
operate operate_checkpoint, operate_pull;
/* shelves.c */
operate operate_volume_create, operate_volume_list, operate_volume_delete, operate_snapshot_list,
    operate_snapshot_delete;
