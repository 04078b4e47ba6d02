#include "broker/cli/projects.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <sys/stat.h>

#include "agent-client/commands/spawning.h"
#include "broker/cli/workspace_commands.h"
#include "common/encoding.h"

enum {
    DIGEST_BYTES = 4,
    BASE_NAME_MAX = 40,
};

static const char *name_for(const char *session, const char *directory, struct arena *arena)
{
    const char *both = arena_format(arena, "%s\n%s", session, directory);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char digits[2 * DIGEST_BYTES + 1], *name = arena_format(arena, "%.*s", BASE_NAME_MAX, strrchr(directory, '/') + 1);
    hex_encode(SHA256((const unsigned char *)both, strlen(both), digest), DIGEST_BYTES, digits);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) || (*letter == '-' && letter > name) ? *letter : '_';
    return arena_format(arena, "%s-%s", *name ? name : "root", digits);
}

bool projects_add(struct projects *projects, struct flags *flags, const char *base, struct arena *arena,
                  struct error *error)
{
    const char *given = flags->workspace.source;
    struct stat status;
    if (!given || (!strchr(given, '/') && given[0] != '.' && given[0] != '~'))
        return true;
    struct project project = { spawn_resolve_path(slice_of(given), base, arena),
                               .git_branch = flags->workspace.git_branch };
    if (!project.directory || stat(project.directory, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail(error, STATUS_INVALID_PARAMS, "workspace: there is no directory %s", given);
    flags->workspace.source = project.workspace = name_for(projects->session, project.directory, arena);
    for (size_t index = 0; index < BUFFER_COUNT(&projects->list, struct project); index++)
        if (strcmp(BUFFER_ITEMS(&projects->list, struct project)[index].workspace, project.workspace) == 0)
            return true;
    BUFFER_PUSH(&projects->list, project);
    return true;
}

static bool ask_about(struct invocation *invocation, const struct project *project, const char *method)
{
    emit_text(&invocation->params, "workspace", project->workspace);
    return invoke_patiently(invocation, method);
}

static bool import(struct invocation *invocation, const struct project *project)
{
    /* This ref is there only once an import is complete. */
    emit_text(&invocation->params, "ref", "imported");
    emit_text(&invocation->params, "path", "/");
    if (ask_about(invocation, project, "workspace.stat"))
        return true;
    return error_of(invocation)->status == STATUS_NOT_FOUND &&
           cli_import_directory(invocation, project->workspace, project->directory);
}

/* Better now than after a night's work. */
static bool check_branch(struct invocation *invocation, const struct project *project)
{
    if (!project->git_branch)
        return true;
    emit_text(&invocation->params, "gitBranch", project->git_branch);
    emit_boolean(&invocation->params, "dryRun", true);
    return ask_about(invocation, project, "workspace.export");
}

bool projects_import(struct invocation *invocation, const struct projects *projects)
{
    for (size_t index = 0; index < BUFFER_COUNT(&projects->list, struct project); index++) {
        const struct project *project = &BUFFER_ITEMS(&projects->list, struct project)[index];
        if (!import(invocation, project) || !check_branch(invocation, project))
            return false;
    }
    return true;
}

bool project_prepare(struct invocation *invocation)
{
    char own[17];
    random_hex(own, sizeof own - 1);
    struct projects projects = { invocation->client.options.session ?: own };
    bool is_ready = projects_add(&projects, &invocation->flags, NULL, &invocation->arena, error_of(invocation)) &&
                    projects_import(invocation, &projects);
    if (is_ready && projects.list.size && !invocation->flags.json)
        fprintf(stderr, "workspace %s\n", invocation->flags.workspace.source);
    buffer_fini(&projects.list);
    return is_ready;
}

static bool has_changes(struct invocation *invocation, const struct project *project, bool *has_any)
{
    emit_text(&invocation->params, "from", "imported");
    emit_number(&invocation->params, "limit", 1);
    bool is_known = ask_about(invocation, project, "workspace.diff");
    *has_any = is_known && scan_count(scan_get(invocation->result, "entries"));
    return is_known;
}

/* Also says what each sandbox's sync left out. */
static bool count_unmerged(struct invocation *invocation, const struct project *project, size_t *count)
{
    emit_text(&invocation->params, "kind", "branches");
    if (!ask_about(invocation, project, "workspace.query"))
        return false;
    *count = scan_get(invocation->result, "nextOffset").kind != KIND_ABSENT;
    SCAN_EACH (entry, scan_get(invocation->result, "rows")) {
        *count += !scan_string_is(scan_get(entry.value, "state"), SLICE("merged"));
        cli_print_notices(entry.value);
    }
    return true;
}

static bool delete_unless_published(struct invocation *invocation, const struct project *project)
{
    emit_text(&invocation->params, "kind", "checkpoints");
    if (!ask_about(invocation, project, "workspace.query"))
        return false;
    bool has_any = scan_get(invocation->result, "nextOffset").kind;
    SCAN_EACH (entry, scan_get(invocation->result, "rows"))
        has_any |= !scan_is_true(scan_get(entry.value, "automatic"));
    if (has_any)
        fprintf(stderr, "Checkpoints are kept: see `shoal ws query %s checkpoints`.\n", project->workspace);
    return has_any || ask_about(invocation, project, "workspace.delete");
}

/* Work that is taken up again gets a further branch, since its owner may have built on the first. NULL on failure. */
static const char *export_branch(struct invocation *invocation, const struct project *project, const char *session)
{
    struct arena *arena = &invocation->arena;
    const char *first = project->git_branch ?: arena_format(arena, "shoal/%s", project->workspace);
    for (unsigned number = 1;; number++) {
        const char *branch = number == 1 ? first : arena_format(arena, "%s-%u", first, number);
        emit_text(&invocation->params, "gitBranch", branch);
        emit_text(&invocation->params, "message", arena_format(arena, "Add the work of session %s", session));
        if (ask_about(invocation, project, "workspace.export"))
            return branch;
        if (project->git_branch || error_of(invocation)->status != STATUS_ALREADY_EXISTS)
            return NULL;
    }
}

static bool make_branch(struct invocation *invocation, const struct project *project, const char *session)
{
    struct arena *arena = &invocation->arena;
    if (!ask_about(invocation, project, "workspace.inspect"))
        return false;
    if (!project->git_branch && scan_get(scan_get(invocation->result, "origin"), "repository").kind != KIND_STRING) {
        fprintf(stderr, "The work is in workspace %s; `shoal ws export %s DIR` writes it out.\n", project->workspace,
                project->workspace);
        return true;
    }
    const char *branch = export_branch(invocation, project, session);
    if (!branch)
        return fail_within(error_of(invocation), "the work is in workspace %s, but there is no git branch of it",
                           project->workspace);
    cli_print_notices(invocation->result);
    fprintf(stderr, "The work is on git branch %s (%.12s), and in workspace %s.\n", branch,
            member_text(invocation->result, "commit", arena), project->workspace);
    return true;
}

static bool deliver(struct invocation *invocation, const struct project *project, const struct projects *projects)
{
    bool is_changed;
    size_t unmerged;
    if (!has_changes(invocation, project, &is_changed))
        return error_of(invocation)->status == STATUS_NOT_FOUND;
    if (!count_unmerged(invocation, project, &unmerged) ||
        (is_changed && !make_branch(invocation, project, projects->session)))
        return false;
    if (unmerged)
        fprintf(stderr, "Work that was not merged is kept: see `shoal ws query %s branches`.\n", project->workspace);
    return is_changed || unmerged || projects->is_kept || delete_unless_published(invocation, project);
}

bool projects_deliver(struct invocation *invocation, const struct projects *projects)
{
    bool is_delivered = true;
    fflush(stdout);
    for (size_t index = 0; index < BUFFER_COUNT(&projects->list, struct project); index++)
        is_delivered &= deliver(invocation, &BUFFER_ITEMS(&projects->list, struct project)[index], projects);
    return is_delivered;
}

bool projects_discard(struct invocation *invocation, const struct projects *projects)
{
    for (size_t index = 0; index < BUFFER_COUNT(&projects->list, struct project); index++)
        if (!ask_about(invocation, &BUFFER_ITEMS(&projects->list, struct project)[index], "workspace.delete") &&
            error_of(invocation)->status != STATUS_NOT_FOUND)
            return false;
    return true;
}
