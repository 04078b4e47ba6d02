/* Fetching the files that a spawn's --collect named. */
#include <fcntl.h>
#include <libgen.h>

#include "agent-client/commands/transfers.h"
#include "broker/cli/cli.h"
#include "common/file.h"

static bool fetch(struct invocation *invocation, const char *transfer_id, const char *path)
{
    struct error *error = error_of(invocation);
    emit_text(&invocation->params, "transferId", transfer_id);
    emit_number(&invocation->params, "offset", 0);
    /* Asked first, so that a second collection does not empty the file that the first one wrote. */
    if (!invoke(invocation, "transfer.read"))
        return error->status == STATUS_NOT_FOUND &&
               fail(error, STATUS_NOT_FOUND, "%s has been collected already, or its hour is up", path);
    if (!directory_make_shared(dirname(arena_text(&invocation->arena, slice_of(path))), error))
        return false;
    /* A link under the file's name may have come out of a sandbox. */
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return file >= 0 ? transfer_download(invocation, transfer_id, file) : fail_file(error, "cannot write", path);
}

bool cli_collect(struct invocation *invocation, const char *name, const char *directory)
{
    struct arena *arena = &invocation->arena;
    emit_text(&invocation->params, "name", name);
    if (!invoke(invocation, "sandbox.get"))
        return false;
    struct words paths = words_of(scan_get(invocation->result, "collect"), arena);
    struct words transfers = words_of(scan_get(invocation->result, "collected"), arena);
    const char *missing = NULL;
    if (paths.count && !scan_get(invocation->result, "endedAt").kind)
        return fail(error_of(invocation), STATUS_WRONG_STATE, "'%s' still runs; its files come when it ends", name);
    for (size_t index = 0; index < paths.count; index++) {
        if (index >= transfers.count || !*transfers.items[index])
            missing = missing ?: paths.items[index];
        else if (!fetch(invocation, transfers.items[index],
                        arena_format(arena, "%s/%s", directory, paths.items[index])))
            return false;
    }
    return !missing || fail(error_of(invocation), STATUS_NOT_FOUND, "'%s' left no file %s to collect", name, missing);
}

bool run_collect_files(struct invocation *invocation)
{
    return cli_collect(invocation, operand(invocation, 0), operand(invocation, 1) ?: ".") && print_done(invocation);
}
