#include "providers/watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/actor_state.h"
#include "common/clock.h"
#include "common/file.h"
#include "providers/gateway/gateway.h"

/* How much of the gateway's file has become events. */
#define REPORTED_FILE "refusals.reported"

enum {
    LOOK_MS = 250,
};

static bool report_refusals(const struct subject *subject, const struct sandbox *sandbox)
{
    const char *reported = SANDBOX_PATH(sandbox, REPORTED_FILE);
    DESCRIPTOR_AUTO int file = open(SANDBOX_PATH(sandbox, GATEWAY_REFUSALS_FILE), O_RDONLY | O_CLOEXEC);
    uint64_t offset = file < 0 ? 0 : scan_number(file_read_json(reported, sandbox->arena));
    BUFFER_AUTO struct buffer lines = { 0 };
    struct error ignored;
    if (file < 0 || lseek(file, (off_t)offset, SEEK_SET) < 0 || !descriptor_read_all(file, SIZE_MAX, &lines, &ignored))
        return true;
    for (struct slice rest = buffer_slice(&lines), line = slice_split(&rest, '\n'); rest.data;
         line = slice_split(&rest, '\n')) {
        struct json refusal;
        if (scan_document(line, &refusal) == SCAN_FINE &&
            !actor_note(subject->job, subject->session_id, subject->name, "network.refused", line))
            return false;
        offset += line.size + 1;
        file_write(reported, slice_of(arena_format(sandbox->arena, "%ju", (uintmax_t)offset)));
    }
    return true;
}

static uint64_t modified_ms(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0
               ? 0
               : (uint64_t)status.st_mtim.tv_sec * 1000 + (uint64_t)status.st_mtim.tv_nsec / 1000000;
}

/* The broker has the last word: it knows of tasks held and calls waiting. */
static void report_if_idle(const struct subject *subject, const struct sandbox *sandbox, uint64_t idle_ms,
                           uint64_t watched_since_ms)
{
    uint64_t active_ms =
        greater(modified_ms(SANDBOX_PATH(sandbox, ACTIVITY_FILE)), modified_ms(SANDBOX_PATH(sandbox, OUTPUT_FILE)));
    if (clock_wall_ms() >= greater(active_ms, watched_since_ms) + idle_ms)
        report(subject, "actor.sandboxIdle", NO_SLICE);
}

bool watch_until_end(const struct subject *subject, uint64_t idle_ms)
{
    bool has_gateway = access(SANDBOX_PATH(&subject->sandbox, LINK_DIRECTORY "/" GATEWAY_SOCKET), F_OK) == 0;
    uint64_t watched_since_ms = clock_wall_ms();
    for (bool has_ended = false; !has_ended;) {
        /* This may go on for days, so each round has an arena of its own. */
        ARENA_AUTO struct arena arena = { 0 };
        struct sandbox sandbox = subject->sandbox;
        sandbox.arena = &arena;
        has_ended = sandbox_await_end(&sandbox, has_gateway || idle_ms ? LOOK_MS : -1);
        if (!actor_sleep(subject->job, 0))
            return false;
        report_refusals(subject, &sandbox);
        if (idle_ms && !has_ended)
            report_if_idle(subject, &sandbox, idle_ms, watched_since_ms);
    }
    return true;
}
