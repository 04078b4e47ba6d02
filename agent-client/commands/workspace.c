/* `ws`: the commands that agents and people share. Those that print lists are in workspace_lists.c. */
#include "agent-client/commands/workspace.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent-client/commands/transfers.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/spelling.h"

void ws_add_bytes(struct invocation *invocation, const char *key, const char *bytes)
{
    if (bytes)
        emit_spelled(&invocation->params, key, slice_of(bytes));
}

static void add_flag(struct invocation *invocation, const char *key, bool is_set)
{
    if (is_set)
        emit_boolean(&invocation->params, key, true);
}

static void add_number(struct invocation *invocation, const char *key, struct number number)
{
    if (number.given)
        emit_number(&invocation->params, key, number.value);
}

void ws_begin(struct invocation *invocation)
{
    const struct workspace_flags *flags = &invocation->flags.workspace;
    ws_add_bytes(invocation, "workspace", operand(invocation, 0));
    ws_add_bytes(invocation, "ref", flags->ref);
    ws_add_bytes(invocation, "path", flags->path);
    ws_add_bytes(invocation, "area", flags->area);
    ws_add_bytes(invocation, "agent", flags->agent);
    ws_add_bytes(invocation, "lock", flags->lock);
    ws_add_bytes(invocation, "resolution", flags->resolution);
    add_flag(invocation, "recursive", flags->recursive);
    add_flag(invocation, "force", flags->force);
    add_flag(invocation, "missingOk", flags->missing_ok);
    add_flag(invocation, "executable", flags->executable);
    add_number(invocation, "ifMatch", invocation->flags.if_version);
    add_number(invocation, "ttlMs", invocation->flags.ttl);
    add_number(invocation, "wait", invocation->flags.wait);
}

void ws_begin_at(struct invocation *invocation)
{
    ws_begin(invocation);
    ws_add_bytes(invocation, "path", operand(invocation, 1));
}

const char *ws_bytes(struct json object, const char *key, struct arena *arena)
{
    return spelling_read(scan_get(object, key), arena).data ?: "";
}

bool ws_call(struct invocation *invocation, const char *method, const char *key)
{
    if (!invoke_patiently(invocation, method))
        return false;
    if (invocation->flags.json || (key && !*key))
        print_json(invocation->result);
    else
        puts(key ? member_text(invocation->result, key, &invocation->arena) : "OK");
    return true;
}

bool ws_add_upload(struct invocation *invocation, int descriptor)
{
    struct slice earlier = slice_of(arena_text(&invocation->arena, slice_after(buffer_slice(&invocation->params), 1)));
    invocation->params.size = 1;
    const char *id = transfer_upload(invocation, descriptor);
    buffer_append(&invocation->params, earlier);
    emit_text(&invocation->params, "transferId", id);
    return id;
}

static bool print_content(struct invocation *invocation)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    emit_text(&invocation->params, "encoding", "bytes");
    if (!invoke_patiently(invocation, "workspace.read"))
        return false;
    const char *id = member_text(invocation->result, "transferId", &invocation->arena);
    if (*id)
        return transfer_download(invocation, id, STDOUT_FILENO);
    base64_decode(&bytes, scan_string(scan_get(invocation->result, "data"), &invocation->arena));
    return descriptor_write_all(STDOUT_FILENO, buffer_slice(&bytes)) ||
           fail_errno(error_of(invocation), "cannot write");
}

static bool run_cat(struct invocation *invocation)
{
    ws_begin_at(invocation);
    return print_content(invocation);
}

static bool run_task(struct invocation *invocation)
{
    const char *id = operand(invocation, 1), *ending = strrchr(id, '.');
    invocation->flags.workspace.area = "inbox";
    ws_begin(invocation);
    ws_add_bytes(invocation, "path",
                 slice_is(slice_of(ending), ".json") ? id : arena_format(&invocation->arena, "%s.json", id));
    return print_content(invocation);
}

static bool add_file(struct invocation *invocation, const char *path)
{
    BUFFER_AUTO struct buffer content = { 0 };
    DESCRIPTOR_AUTO int file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno(error_of(invocation), "cannot read %s", path);
    size_t size_max = piece_size_for(&invocation->client);
    if (!S_ISREG(status.st_mode) || (size_t)status.st_size > size_max)
        return ws_add_upload(invocation, file);
    if (!descriptor_read_all(file, size_max, &content, error_of(invocation)))
        return false;
    emit_base64(&invocation->params, "data", buffer_slice(&content));
    return true;
}

static bool send_content(struct invocation *invocation, const char *method)
{
    const char *text = operand(invocation, 2), *path = invocation->flags.file;
    if (text && path)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "give TEXT or --file, not both");
    ws_begin_at(invocation);
    ws_add_bytes(invocation, "text", text);
    return (text || add_file(invocation, path ?: "-")) && ws_call(invocation, method, NULL);
}

static bool run_write(struct invocation *invocation)
{
    return send_content(invocation, "workspace.write");
}

static bool run_append(struct invocation *invocation)
{
    return send_content(invocation, "workspace.append");
}

static bool run_link(struct invocation *invocation)
{
    emit_text(&invocation->params, "type", "link");
    return run_write(invocation);
}

static bool run_transaction(struct invocation *invocation)
{
    ws_begin(invocation);
    if (!operand(invocation, 1) && !invocation->flags.file)
        invocation->flags.file = "-";
    return add_payload(invocation, "operations", 1) && ws_call(invocation, "workspace.transaction", NULL);
}

static bool run_move(struct invocation *invocation)
{
    add_flag(invocation, "overwrite", invocation->flags.replace);
    ws_begin(invocation);
    ws_add_bytes(invocation, "from", operand(invocation, 1));
    ws_add_bytes(invocation, "to", operand(invocation, 2));
    return ws_call(invocation, "workspace.move", NULL);
}

static bool run_note(struct invocation *invocation)
{
    ws_begin(invocation);
    ws_add_bytes(invocation, "action", operand(invocation, 1));
    return add_payload(invocation, "payload", 2) && ws_call(invocation, "workspace.log", "id");
}

static bool run_unlock(struct invocation *invocation)
{
    ws_begin(invocation);
    ws_add_bytes(invocation, invocation->flags.workspace.force ? "path" : "lock", operand(invocation, 1));
    return ws_call(invocation, "workspace.unlock", NULL);
}

/* A command that passes its second operand on under `key`, and prints the member `shown`; see ws_call. */
#define PLAIN_COMMAND(name, key, shown)                                                                                \
    static bool run_##name(struct invocation *invocation)                                                              \
    {                                                                                                                  \
        ws_begin(invocation);                                                                                          \
        ws_add_bytes(invocation, key, operand(invocation, 1));                                                         \
        return ws_call(invocation, "workspace." #name, shown);                                                         \
    }

PLAIN_COMMAND(stat, "path", "")
PLAIN_COMMAND(inspect, "path", "")
PLAIN_COMMAND(mkdir, "path", NULL)
PLAIN_COMMAND(remove, "path", NULL)
PLAIN_COMMAND(checkpoint, "label", "ref")
PLAIN_COMMAND(rollback, "ref", NULL)
PLAIN_COMMAND(lock, "path", "lock")
PLAIN_COMMAND(renew, "lock", "expiresAt")

/* clang-format off */
#define AGENT_OPTION { "agent", "NAME", OPTION_TEXT, WS_AT(agent), "whose area, for the API key" }
#define AREA_OPTIONS { "area", "AREA", OPTION_TEXT, WS_AT(area), "take paths within your state, artifacts or inbox" }, AGENT_OPTION
#define LOCK_OPTIONS { "lock", "TOKEN", OPTION_TEXT, WS_AT(lock), "the token of a lock that you hold" }, WS_WAIT_OPTION
#define EDIT_OPTIONS { "if-match", "N", OPTION_COUNT, FLAG_AT(if_version), "only if it is at this version; 0 is absent" }, LOCK_OPTIONS, AREA_OPTIONS
#define CONTENT_OPTIONS OPTIONS(FILE_OPTION, { "executable", NULL, OPTION_FLAG, WS_AT(executable), "make it a program", 'x' }, EDIT_OPTIONS)
#define RECURSIVE_OPTION { "recursive", NULL, OPTION_FLAG, WS_AT(recursive), "with all that is below it", 'r' }
#define LIMIT_OPTION { "limit", "N", OPTION_COUNT, FLAG_AT(limit), "print at most so many" }
#define AFTER_OPTION { "after", "SEQ", OPTION_COUNT, FLAG_AT(after), "start after this operation" }
#define TTL_OPTION { "ttl", "TIME", OPTION_DURATION, FLAG_AT(ttl), "how long it lasts (1m)" }
#define WHOSE_OPTION { "agent", "NAME", OPTION_TEXT, WS_AT(agent), "whose sandbox, if not your own" }

const struct command workspace_commands[] = {
    { "ws ls", "[NAME [PATH]]", "List a directory of a workspace, or the workspaces", run_ws_ls, NEEDS_BROKER, 0, 2,
      OPTIONS(RECURSIVE_OPTION, LIMIT_OPTION, WS_REF_OPTION, AREA_OPTIONS) },
    { "ws cat", "NAME PATH", "Print a file's bytes", run_cat, NEEDS_BROKER, 2, 2, OPTIONS(WS_REF_OPTION, AREA_OPTIONS) },
    { "ws task", "NAME ID", "Print a task from your inbox", run_task, NEEDS_BROKER, 2, 2, OPTIONS(AGENT_OPTION) },
    { "ws stat", "NAME PATH", "Describe a path, with its version", run_stat, NEEDS_BROKER, 2, 2, OPTIONS(WS_REF_OPTION, AREA_OPTIONS) },
    { "ws inspect", "NAME", "Describe a workspace, or your rights in it", run_inspect, NEEDS_BROKER, 1, 1 },
    { "ws write", "NAME PATH [TEXT]", "Write a file; without TEXT, from standard input", run_write, NEEDS_BROKER, 2, 3, CONTENT_OPTIONS },
    { "ws append", "NAME PATH [TEXT]", "Add to the end of a file", run_append, NEEDS_BROKER, 2, 3, CONTENT_OPTIONS },
    { "ws link", "NAME PATH TARGET", "Make a symbolic link", run_link, NEEDS_BROKER, 3, 3, OPTIONS(EDIT_OPTIONS) },
    { "ws mkdir", "NAME PATH", "Make a directory", run_mkdir, NEEDS_BROKER, 2, 2, OPTIONS(EDIT_OPTIONS) },
    { "ws rm", "NAME PATH", "Remove a path", run_remove, NEEDS_BROKER, 2, 2,
      OPTIONS(RECURSIVE_OPTION, { "missing-ok", NULL, OPTION_FLAG, WS_AT(missing_ok), "it need not exist" }, EDIT_OPTIONS) },
    { "ws mv", "NAME FROM TO", "Move a path", run_move, NEEDS_BROKER, 3, 3,
      OPTIONS({ "overwrite", NULL, OPTION_FLAG, FLAG_AT(replace), "replace what is there" }, EDIT_OPTIONS) },
    { "ws transaction", "NAME [JSON]", "Carry out a list of operations, all or none", run_transaction, NEEDS_BROKER, 1, 2,
      OPTIONS(FILE_OPTION, LOCK_OPTIONS) },
    { "ws search", "NAME TEXT [PATH]", "Find the lines that hold a text", run_ws_search, NEEDS_BROKER, 2, 3,
      OPTIONS(LIMIT_OPTION, WS_REF_OPTION, AREA_OPTIONS) },
    { "ws query", "NAME KIND", "List checkpoints, branches, locks, grants or files", run_ws_query, NEEDS_BROKER, 2, 2, OPTIONS(LIMIT_OPTION) },
    { "ws checkpoint", "NAME [LABEL]", "Keep the files as they are now, and print the ref", run_checkpoint, NEEDS_BROKER, 1, 2 },
    { "ws diff", "NAME [FROM [TO]]", "Compare two refs; by default the import and now", run_ws_diff, NEEDS_BROKER, 1, 3,
      OPTIONS({ "patch", NULL, OPTION_FLAG, WS_AT(patch), "as a unified patch", 'p' }, WS_PATH_OPTION, LIMIT_OPTION) },
    { "ws rollback", "NAME REF", "Make the files what they were", run_rollback, NEEDS_BROKER, 2, 2, OPTIONS(WS_PATH_OPTION, LOCK_OPTIONS) },
    { "ws publish", "[LABEL]", "Make a checkpoint of a running sandbox's files, and print the ref", run_ws_publish, NEEDS_WORKER, 0, 1,
      OPTIONS({ "merge", NULL, OPTION_FLAG, WS_AT(merge), "merge them into the workspace too" }, WHOSE_OPTION) },
    { "ws pull", "", "Take what others have merged into a running sandbox", run_ws_pull, NEEDS_WORKER, 0, 0,
      OPTIONS({ "resolution", "HOW", OPTION_TEXT, WS_AT(resolution), "for a conflict: fail, workspace or sandbox" }, WHOSE_OPTION) },
    { "ws log", "NAME [PATH]", "Print the operations so far", run_ws_log, NEEDS_BROKER, 1, 2, OPTIONS(AFTER_OPTION, LIMIT_OPTION) },
    { "ws watch", "NAME [PATH]", "Print operations as they happen", run_ws_watch, NEEDS_BROKER, 1, 2,
      OPTIONS(AFTER_OPTION, LIMIT_OPTION, TIMEOUT_OPTION, AREA_OPTIONS) },
    { "ws note", "NAME ACTION [PAYLOAD]", "Add an entry of your own to the log", run_note, NEEDS_BROKER, 2, 3, OPTIONS(WS_PATH_OPTION, FILE_OPTION) },
    { "ws lock", "NAME PATH", "Stop others' changes below a path, and print the token", run_lock, NEEDS_BROKER, 2, 2, OPTIONS(TTL_OPTION, WS_WAIT_OPTION) },
    { "ws renew", "NAME TOKEN", "Keep a lock for longer", run_renew, NEEDS_BROKER, 2, 2, OPTIONS(TTL_OPTION) },
    { "ws unlock", "NAME TOKEN", "Release a lock", run_unlock, NEEDS_BROKER, 2, 2,
      OPTIONS({ "force", NULL, OPTION_FLAG, WS_AT(force), "break anyone's lock, given its path for TOKEN" }) },
    { 0 },
};
/* clang-format on */
