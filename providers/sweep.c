#include "providers/sweep.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/actor_state.h"
#include "common/content.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/log.h"
#include "common/transfer.h"
#include "common/tree.h"
#include "providers/describe.h"
#include "providers/report.h"
#include "providers/shelf.h"
#include "providers/site.h"
#include "providers/skills/skills.h"

enum {
    /* Whoever was making it, or was to fetch it, has given up by now. */
    STALE_SECONDS = 3600,
};

bool sweep_decide(struct sweep *sweep, const char *kind, const char *name)
{
    emit_open(&sweep->removed, NULL, '{');
    emit_text(&sweep->removed, "kind", kind);
    emit_text(&sweep->removed, "name", name);
    emit_close(&sweep->removed, '}');
    if (!sweep->is_dry_run)
        log_info("sweep: removing %s %s", kind, name);
    return !sweep->is_dry_run;
}

static void check(struct sweep *sweep, bool succeeded)
{
    if (succeeded || !actor_sleep(sweep->job, 0))
        return;
    log_warning("sweep: %s", sweep->job->error.text);
    emit_text(&sweep->failures, NULL, sweep->job->error.text);
}

static bool is_stale(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_mtime + STALE_SECONDS < time(NULL);
}

static void sweep_execs(const struct sandbox *sandbox)
{
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, SANDBOX_PATH(sandbox, EXEC_DIRECTORY));
    for (const char *name; (name = listing_next(listing));) {
        const char *ending = SANDBOX_PATH(sandbox, EXEC_DIRECTORY "/%s" EXEC_ENDING_SUFFIX, name);
        if (is_stale(ending) && unlinkat(dirfd(listing), name, 0) == 0)
            unlink(ending);
    }
}

/* The attempts that the broker knows to be over should have been cleared when they ended. */
static void sweep_attempts(struct sweep *sweep, struct subject subject, struct json known)
{
    struct sandbox *sandbox = &subject.sandbox;
    unsigned last = (unsigned)scan_number(scan_get(known, "attempt")),
             over = last - !scan_is_true(scan_get(known, "hasEnded"));
    sandbox->attempt = last;
    /* It was given up for lost while this node was away. */
    if (over == last && !sandbox_await_end(sandbox, 0) && sweep_decide(sweep, "lost sandbox", sandbox->id))
        check(sweep, sandbox_kill(sandbox, &sweep->job->error));
    for (sandbox->attempt = 1; sandbox->attempt <= over; sandbox->attempt++)
        if (access(SANDBOX_PATH(sandbox, FILES_DIRECTORY, sandbox->attempt), F_OK) == 0 &&
            sandbox_await_end(sandbox, 0) &&
            sweep_decide(sweep, "files",
                         arena_format(sandbox->arena, "%s/" FILES_DIRECTORY, sandbox->id, sandbox->attempt)))
            check(sweep, subject_clear(&subject, sandbox->attempt == last));
    if (!sweep->is_dry_run)
        sweep_execs(sandbox);
}

static void sweep_sandbox(struct sweep *sweep, const char *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct actor_job *job = sweep->job;
    struct subject subject = { job };
    struct json known;
    if (!sandbox_locate(&subject.sandbox, job->data_dir, id, 1, &arena, &job->error))
        return;
    subject.sandbox.cancelled = job->cancelled;
    struct json owner = sandbox_read_owner(&subject.sandbox);
    subject.session_id = scan_text(scan_get(owner, "sessionId"), &arena);
    subject.name = scan_text(scan_get(owner, "name"), &arena);
    if (!owner.kind || !actor_enter_tenant(job, scan_string(scan_get(owner, "tenant"), &arena)))
        return;
    /* Only when the broker says for certain that it does not know it. */
    if (report_ask(&subject, "actor.sandboxKnown", NO_SLICE, &known))
        sweep_attempts(sweep, subject, known);
    else if (job->error.status == STATUS_NOT_FOUND && sweep_decide(sweep, "sandbox", id))
        check(sweep, subject_remove(subject));
}

static void sweep_transfer(struct sweep *sweep, const char *name)
{
    struct actor_job *job = sweep->job;
    struct slice tenant = slice_of(name);
    const char *id = arena_text(&job->arena, slice_split(&tenant, '.'));
    if (is_hex(id, TRANSFER_ID_SIZE) && actor_enter_tenant(job, tenant) &&
        is_stale(arena_format(&job->arena, "%s/%s", transfers_directory(job->data_dir, &job->arena), name)) &&
        sweep_decide(sweep, "transfer", name))
        transfer_remove(job, id);
}

static void sweep_snapshot(struct sweep *sweep, const char *name)
{
    struct actor_job *job = sweep->job;
    struct shelved snapshot;
    if (shelf_locate(&snapshot, job, SHELF_SNAPSHOTS, name, &job->arena, &job->error) && is_stale(snapshot.directory) &&
        shelf_is_abandoned(&snapshot) && sweep_decide(sweep, "unfinished snapshot", name))
        check(sweep, shelf_remove(&snapshot, &job->error));
}

static void sweep_directory(struct sweep *sweep, const char *path, void (*visit)(struct sweep *sweep, const char *name))
{
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, path);
    for (const char *name; actor_sleep(sweep->job, 0) && (name = listing_next(listing));)
        visit(sweep, name);
    actor_enter_tenant(sweep->job, NO_SLICE);
}

static void sweep_snapshots(struct sweep *sweep, const char *tenant)
{
    struct actor_job *job = sweep->job;
    if (actor_enter_tenant(job, slice_of(tenant)))
        sweep_directory(sweep, shelf_directory(job->tenant_dir, SHELF_SNAPSHOTS, &job->arena), sweep_snapshot);
}

static void sweep_skills(struct sweep *sweep)
{
    struct words skills = { 0 };
    check(sweep, skills_sweep(sweep->job, sweep->is_dry_run, &skills));
    for (size_t index = 0; index < skills.count; index++)
        sweep_decide(sweep, "skill files", skills.items[index]);
}

static void sweep_tenants_skills(struct sweep *sweep, const char *name)
{
    if (slice_starts_with(slice_of(name), SLICE(SKILLS_OF_TENANT)) &&
        actor_enter_tenant(sweep->job, slice_of(name + strlen(SKILLS_OF_TENANT))) &&
        !tenant_is_operator(&sweep->job->tenant))
        sweep_skills(sweep);
}

static void sweep_everything(struct sweep *sweep)
{
    struct actor_job *job = sweep->job;
    sweep_directory(sweep, sandboxes_directory(job->data_dir, &job->arena), sweep_sandbox);
    sweep_directory(sweep, transfers_directory(job->data_dir, &job->arena), sweep_transfer);
    sweep_snapshots(sweep, NULL);
    sweep_directory(sweep, arena_format(&job->arena, "%s/" TENANTS_DIRECTORY, job->data_dir), sweep_snapshots);
    for (size_t index = 0; (sweep->provider = providers[index]); index++)
        check(sweep, !sweep->provider->sweep || sweep->provider->sweep(sweep, &job->error));
    /* An attached node leaves these to the brokers, and so is never the first to mark a content directory as the real
     * one. */
    if (site_read(job->data_dir, &job->arena).about.size)
        return;
    sweep_skills(sweep);
    sweep_directory(sweep, arena_format(&job->arena, "%s/skills", content_directory(job->data_dir, &job->arena)),
                    sweep_tenants_skills);
}

bool run_sweep(struct actor_job *job)
{
    struct sweep sweep = { job, scan_is_true(scan_get(job->params, "dryRun")) };
    describe_node(job);
    sweep_everything(&sweep);
    emit_raw(&job->result, "adopted", scan_get(job->params, "adopted").text);
    buffer_format(&job->result, ",\"removed\":[%s],\"failures\":[%s]", buffer_text(&sweep.removed),
                  buffer_text(&sweep.failures));
    if (sweep.removed.size && !sweep.is_dry_run)
        actor_note(job, STANDALONE_SESSION, NULL, "sandbox.swept",
                   slice_of(arena_format(&job->arena, "{\"removed\":[%s]}", buffer_text(&sweep.removed))));
    buffer_fini(&sweep.removed);
    buffer_fini(&sweep.failures);
    return true;
}
