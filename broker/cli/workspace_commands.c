/* The `ws` commands that take the API key. */
#include "broker/cli/workspace_commands.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent-client/commands/transfers.h"
#include "agent-client/commands/workspace.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/transfer.h"
#include "common/utf8.h"
#include "workspace/sync/host.h"

enum {
    PROGRESS_EVERY_MS = 1000,
};

/* The call that does the work holds its connection, so progress is asked for on a second one. */
struct progress {
    struct invocation invocation;
    const char *id;
    int stop;
};

static void *show_progress(void *argument)
{
    struct progress *progress = argument;
    struct invocation *invocation = &progress->invocation;
    bool is_terminal = isatty(STDERR_FILENO);
    while (poll(&(struct pollfd){ progress->stop, POLLIN, 0 }, 1, PROGRESS_EVERY_MS) == 0) {
        BUFFER_AUTO struct buffer text = { 0 };
        struct json amounts;
        emit_text(&invocation->params, "transferId", progress->id);
        if (!invoke_once(invocation, "transfer.read"))
            continue;
        base64_decode(&text, scan_string(scan_get(invocation->result, "data"), &invocation->arena));
        if (scan_document(buffer_slice(&text), &amounts) == SCAN_FINE)
            fprintf(stderr, "%" PRIu64 " files, %" PRIu64 " MiB so far%s", scan_number(scan_get(amounts, "files")),
                    scan_number(scan_get(amounts, "bytes")) >> 20, is_terminal ? "\r" : "\n");
    }
    fputs(is_terminal ? "\033[K" : "", stderr);
    return NULL;
}

static bool invoke_with_progress(struct invocation *invocation, const char *method)
{
    DESCRIPTOR_AUTO int stop = eventfd(0, EFD_CLOEXEC);
    struct progress progress = { { .client.wire = NO_WIRE }, transfer_new_id(&invocation->arena), stop };
    pthread_t thread;
    emit_text(&invocation->params, "progressId", progress.id);
    emit_open(&progress.invocation.params, NULL, '{');
    bool is_shown = stop >= 0 && client_init(&progress.invocation.client, &invocation->client.options);
    progress.invocation.client.interrupt = stop;
    is_shown = is_shown && pthread_create(&thread, NULL, show_progress, &progress) == 0;
    bool succeeded = invoke_patiently(invocation, method);
    if (is_shown && eventfd_write(stop, 1) == 0)
        pthread_join(thread, NULL);
    client_fini(&progress.invocation.client);
    buffer_fini(&progress.invocation.params);
    arena_fini(&progress.invocation.arena);
    return succeeded;
}

static void print_remarks(struct json result, const char *list, const char *count, const char *format, const char *key)
{
    ARENA_AUTO struct arena arena = { 0 };
    uint64_t left = scan_number(scan_get(result, count));
    SCAN_EACH (entry, scan_get(result, list)) {
        print_safely(slice_of(arena_format(&arena, "%s%s: %s", format, ws_bytes(entry.value, "path", &arena),
                                           member_text(entry.value, key, &arena))),
                     stderr);
        fputc('\n', stderr);
        left--;
    }
    if (left)
        fprintf(stderr, "%sand %" PRIu64 " more\n", format, left);
}

void cli_print_notices(struct json result)
{
    print_remarks(result, "notices", "noticeCount", "notice: ", "reason");
    print_remarks(result, "conflicts", "conflictCount", "conflict: ", "kind");
}

static bool check_merged(struct invocation *invocation, const char *workspace)
{
    const char *branch = member_text(invocation->result, "branch", &invocation->arena);
    return scan_is_true(scan_get(invocation->result, "merged")) ||
           fail(error_of(invocation), STATUS_MERGE_CONFLICT,
                "nothing was merged. The work is on a branch: `shoal ws diff %s base:%s branch:%s -p` shows it, and "
                "`shoal ws merge %s %s --resolution workspace|sandbox|keep-both` settles it",
                workspace, branch, branch, workspace, branch);
}

static bool add_host_path(struct invocation *invocation, const char *key, const char *path)
{
    char *current = *path == '/' ? NULL : getcwd(NULL, 0);
    if (*path != '/' && !current)
        return fail_errno(error_of(invocation), "cannot find the working directory");
    ws_add_bytes(invocation, key, current ? arena_format(&invocation->arena, "%s/%s", current, path) : path);
    emit_text(&invocation->params, "host", host_identity(&invocation->arena));
    free(current);
    return true;
}

bool cli_import_directory(struct invocation *invocation, const char *workspace, const char *directory)
{
    emit_text(&invocation->params, "workspace", workspace);
    if (!add_host_path(invocation, "directory", directory) || !invoke_with_progress(invocation, "workspace.import"))
        return false;
    cli_print_notices(invocation->result);
    return check_merged(invocation, workspace);
}

/* A Sandbank store starts with a brace. A tar file starts with a name, and has its mark further on. */
static bool add_file(struct invocation *invocation, const char *path)
{
    DESCRIPTOR_AUTO int file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    char start[263] = "";
    if (file < 0)
        return fail_errno(error_of(invocation), "cannot read %s", path);
    const char *text = pread(file, start, sizeof start - 1, 0) > 0 ? utf8_skip_mark(slice_of(start)).data : "";
    bool is_store = text[strspn(text, " \t\r\n")] == '{' && strcmp(start + 257, "ustar") != 0;
    emit_text(&invocation->params, "as", is_store ? "sandbank" : "tar");
    return ws_add_upload(invocation, file);
}

/* Returns true. */
static bool print_outcome(struct invocation *invocation, const char *summary)
{
    if (invocation->flags.json) {
        print_json(invocation->result);
        return true;
    }
    cli_print_notices(invocation->result);
    if (summary)
        puts(summary);
    return true;
}

static const char *result_text(struct invocation *invocation, const char *key)
{
    return member_text(invocation->result, key, &invocation->arena);
}

static bool print_merge(struct invocation *invocation)
{
    bool is_merged = scan_is_true(scan_get(invocation->result, "merged"));
    const char *summary =
        arena_format(&invocation->arena, "%s: %s changed", operand(invocation, 0), result_text(invocation, "applied"));
    return print_outcome(invocation, is_merged ? summary : NULL) && check_merged(invocation, operand(invocation, 0));
}

static bool run_import(struct invocation *invocation)
{
    const char *source = operand(invocation, 1);
    struct stat status;
    if (!source == !invocation->flags.workspace.service)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "give either DIR or FILE, or --service");
    ws_begin(invocation);
    ws_add_bytes(invocation, "service", invocation->flags.workspace.service);
    return (!source ||
            (stat(source, &status) == 0 && S_ISDIR(status.st_mode) ? add_host_path(invocation, "directory", source)
                                                                   : add_file(invocation, source))) &&
           invoke_with_progress(invocation, "workspace.import") && print_merge(invocation);
}

static bool run_export(struct invocation *invocation)
{
    const struct workspace_flags *flags = &invocation->flags.workspace;
    const char *directory = operand(invocation, 1);
    bool is_tar = slice_is(slice_of(directory), "-");
    if (!!directory + !!flags->git_branch + !!flags->service != 1 || (!directory && flags->path))
        return fail(error_of(invocation), STATUS_INVALID_PARAMS,
                    "give either DIR, with --path if you like, or --git-branch, or --service");
    ws_begin(invocation);
    ws_add_bytes(invocation, "gitBranch", flags->git_branch);
    ws_add_bytes(invocation, "service", flags->service);
    ws_add_bytes(invocation, "message", flags->message);
    ws_add_bytes(invocation, "as", is_tar ? "tar" : NULL);
    if ((directory && !is_tar && !add_host_path(invocation, "directory", directory)) ||
        (flags->repository && !add_host_path(invocation, "repository", flags->repository)) ||
        !invoke_with_progress(invocation, "workspace.export"))
        return false;
    if (is_tar)
        return transfer_download(invocation, result_text(invocation, "transferId"), STDOUT_FILENO);
    return print_outcome(invocation,
                         !flags->git_branch
                             ? arena_format(&invocation->arena, "wrote %s files", result_text(invocation, "files"))
                             : arena_format(&invocation->arena, "%s is %.12s in %s", flags->git_branch,
                                            result_text(invocation, "commit"), result_text(invocation, "repository")));
}

static bool run_merge(struct invocation *invocation)
{
    ws_begin(invocation);
    ws_add_bytes(invocation, "branch", operand(invocation, 1));
    return invoke_patiently(invocation, "workspace.merge") && print_merge(invocation);
}

static bool run_drop(struct invocation *invocation)
{
    struct slice what = slice_of(operand(invocation, 1));
    ws_begin(invocation);
    if (slice_starts_with(what, SLICE("checkpoint:")) || slice_starts_with(what, SLICE("checkpoint-")))
        ws_add_bytes(invocation, "ref", what.data);
    else
        ws_add_bytes(invocation, "branch",
                     what.data + (slice_starts_with(what, SLICE("branch:")) ? strlen("branch:") : 0));
    return ws_call(invocation, "workspace.drop", NULL);
}

static void add_paths(struct invocation *invocation, const char *key, struct words paths)
{
    emit_open(&invocation->params, key, '[');
    for (size_t index = 0; index < paths.count; index++)
        ws_add_bytes(invocation, NULL, paths.items[index]);
    emit_close(&invocation->params, ']');
}

static bool run_grant(struct invocation *invocation)
{
    const struct workspace_flags *flags = &invocation->flags.workspace;
    ws_begin(invocation);
    emit_text(&invocation->params, "agent", operand(invocation, 1));
    emit_boolean(&invocation->params, "revoke", flags->revoke);
    add_paths(invocation, "read", flags->readable);
    add_paths(invocation, "write", flags->writable);
    return ws_call(invocation, "workspace.grant", NULL);
}

static bool run_create(struct invocation *invocation)
{
    ws_begin(invocation);
    return ws_call(invocation, "workspace.create", NULL);
}

static bool run_delete(struct invocation *invocation)
{
    ws_begin(invocation);
    return ws_call(invocation, "workspace.delete", NULL);
}

static bool run_collect(struct invocation *invocation)
{
    ws_begin(invocation);
    emit_boolean(&invocation->params, "dryRun", invocation->flags.dry_run);
    return invoke_patiently(invocation, "workspace.gc") &&
           PRINT_RESULT_LIST(invocation, "workspaces", "WORKSPACE", "workspace", "OBJECTS", "objects", "BYTES", "bytes",
                             "RECORDS", "records", "SKIPPED", "skipped");
}

/* clang-format off */
#define FORCE_OPTION(help) { "force", NULL, OPTION_FLAG, WS_AT(force), help }
#define SERVICE_OPTION(help) { "service", "NAME", OPTION_TEXT, WS_AT(service), help }
#define MERGE_OPTIONS(...) OPTIONS(__VA_ARGS__ __VA_OPT__(,) \
    { "resolution", "HOW", OPTION_TEXT, WS_AT(resolution), "for a conflict: fail, workspace, sandbox (the incoming side) or keep-both" }, \
    { "lock", "TOKEN", OPTION_TEXT, WS_AT(lock), "the token of a lock that you hold" }, WS_WAIT_OPTION)

const struct command workspace_host_commands[] = {
    { "ws import", "NAME [DIR|FILE]", "Take in a directory, a tar file or a Sandbank store", run_import, NEEDS_BROKER, 1, 2,
      MERGE_OPTIONS(SERVICE_OPTION("take the workspace that Sandbank keeps in this db9 service")) },
    { "ws export", "NAME [DIR]", "Write the files to a directory, a tar file (-) or a git branch", run_export, NEEDS_BROKER, 1, 2,
      OPTIONS({ "git-branch", "BRANCH", OPTION_TEXT, WS_AT(git_branch), "make this branch on top of the imported commit" },
              { "message", "TEXT", OPTION_TEXT, WS_AT(message), "the commit's message", 'm' },
              { "repository", "DIR", OPTION_TEXT, WS_AT(repository), "another clone than the imported one" },
              SERVICE_OPTION("write to this db9 service, as Sandbank keeps a workspace"),
              FORCE_OPTION("replace the branch, or the service's files"), WS_REF_OPTION, WS_PATH_OPTION) },
    { "ws merge", "NAME BRANCH", "Merge work that was left on a branch", run_merge, NEEDS_BROKER, 2, 2, MERGE_OPTIONS() },
    { "ws drop", "NAME BRANCH|CHECKPOINT", "Forget a branch or a checkpoint", run_drop, NEEDS_BROKER, 2, 2,
      OPTIONS(FORCE_OPTION("even a branch whose run has not finished")) },
    { "ws grant", "NAME AGENT", "Give an agent its own areas in a workspace, and more", run_grant, NEEDS_SESSION, 2, 2,
      OPTIONS({ "read", "PATH", OPTION_LIST, WS_AT(readable), "it may read below this path" },
              { "write", "PATH", OPTION_LIST, WS_AT(writable), "it may read and write below this path" },
              { "revoke", NULL, OPTION_FLAG, WS_AT(revoke), "take its grant away" }) },
    { "ws create", "NAME", "Make an empty workspace", run_create, NEEDS_BROKER, 1, 1 },
    { "ws delete", "NAME", "Delete a workspace, with all its history", run_delete, NEEDS_BROKER, 1, 1,
      OPTIONS(FORCE_OPTION("even while something runs in it")) },
    { "ws gc", "[NAME]", "Remove content that nothing refers to", run_collect, NEEDS_BROKER, 0, 1,
      OPTIONS({ "dry-run", NULL, OPTION_FLAG, FLAG_AT(dry_run), "only say what would go" }) },
    { 0 },
};
/* clang-format on */
