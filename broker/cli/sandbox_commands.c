/* sandbox, snapshot, volume, provider and gc. */
#include "agent-client/commands/agents.h"
#include "agent-client/commands/spawning.h"
#include "broker/cli/cli.h"
#include "broker/cli/projects.h"
#include "broker/cli/provider_check.h"
#include "common/units.h"

static bool print_member(struct invocation *invocation, const char *key)
{
    if (invocation->flags.json)
        print_json(invocation->result);
    else
        puts(member_text(invocation->result, key, &invocation->arena));
    return true;
}

/* SHOAL_SESSION is for agents: here only --session puts a sandbox in one. */
static bool run_create(struct invocation *invocation)
{
    return cli_open(invocation, invocation->flags.session) && project_prepare(invocation) &&
           spawn_emit(operand(invocation, 0), invocation->command_words, &invocation->flags, NULL, &invocation->params,
                      error_of(invocation)) &&
           spawn_invoke(invocation, "sandbox.create") && print_spawned(invocation);
}

static bool run_list(struct invocation *invocation)
{
    emit_text(&invocation->params, "sessionId", invocation->flags.session);
    emit_text(&invocation->params, "state", invocation->flags.status);
    return invoke(invocation, "sandbox.list") &&
           PRINT_RESULT_LIST(invocation, "sandboxes", "NAME", "name", "STATE", "state", "PROVIDER", "provider", "IMAGE",
                             "image", "CREATED", "createdAt", "REASON", "reason");
}

static void name_sandbox(struct invocation *invocation)
{
    emit_text(&invocation->params, "name", operand(invocation, 0));
}

static bool run_get(struct invocation *invocation)
{
    name_sandbox(invocation);
    if (!invoke(invocation, "sandbox.get"))
        return false;
    print_json(invocation->result);
    return true;
}

static bool run_destroy(struct invocation *invocation)
{
    for (size_t index = 0; operand(invocation, index); index++) {
        bool is_there = cli_open_sandbox(invocation, operand(invocation, index));
        if (!is_there && error_of(invocation)->status != STATUS_NOT_FOUND)
            return false;
        emit_text(&invocation->params, "name", operand(invocation, index));
        if (!invoke(invocation, "sandbox.destroy"))
            return false;
    }
    return print_done(invocation);
}

/* For sleep and wake, whose methods are named as their commands are. */
static bool run_by_name(struct invocation *invocation)
{
    name_sandbox(invocation);
    return invoke(invocation,
                  arena_format(&invocation->arena, "sandbox.%s", strchr(invocation->command->name, ' ') + 1)) &&
           print_done(invocation);
}

static bool run_renew(struct invocation *invocation)
{
    uint64_t timeout_ms;
    if (!units_duration_ms(operand(invocation, 1), &timeout_ms, error_of(invocation)))
        return false;
    name_sandbox(invocation);
    emit_number(&invocation->params, "timeoutMs", timeout_ms);
    return invoke(invocation, "sandbox.renew") && print_member(invocation, "expiresAt");
}

static bool run_expose(struct invocation *invocation)
{
    uint64_t port, host_port = 0;
    if (!operand_number(invocation, 1, &port) || (operand(invocation, 2) && !operand_number(invocation, 2, &host_port)))
        return false;
    name_sandbox(invocation);
    emit_number(&invocation->params, "port", port);
    emit_number_if(&invocation->params, "hostPort", host_port);
    if (strcmp(invocation->command->name, "sandbox publish") == 0)
        emit_boolean(&invocation->params, "public", true);
    return invoke(invocation, "sandbox.exposePort") && print_member(invocation, "url");
}

static bool invoke_with_snapshot(struct invocation *invocation, const char *method)
{
    name_sandbox(invocation);
    emit_text(&invocation->params, "snapshotId", operand(invocation, 1));
    return invoke_patiently(invocation, method);
}

static bool run_snapshot(struct invocation *invocation)
{
    return invoke_with_snapshot(invocation, "sandbox.snapshot") && print_member(invocation, "snapshotId");
}

static bool run_restore(struct invocation *invocation)
{
    return invoke_with_snapshot(invocation, "sandbox.restore") && print_done(invocation);
}

static bool run_snapshot_list(struct invocation *invocation)
{
    emit_string_if(&invocation->params, "node", slice_of(invocation->flags.node));
    return invoke(invocation, "snapshot.list") &&
           PRINT_RESULT_LIST(invocation, "snapshots", "SNAPSHOT", "id", "PROVIDER", "provider", "SANDBOX", "sandbox",
                             "IMAGE", "image", "CREATED", "createdAt");
}

static bool run_volume_create(struct invocation *invocation)
{
    emit_text(&invocation->params, "id", operand(invocation, 0));
    emit_text(&invocation->params, "provider", invocation->flags.provider);
    emit_string_if(&invocation->params, "node", slice_of(invocation->flags.node));
    return invoke_patiently(invocation, "volume.create") && print_member(invocation, "id");
}

static bool run_volume_list(struct invocation *invocation)
{
    emit_string_if(&invocation->params, "node", slice_of(invocation->flags.node));
    return invoke(invocation, "volume.list") &&
           PRINT_RESULT_LIST(invocation, "volumes", "VOLUME", "id", "PROVIDER", "provider", "CREATED", "createdAt",
                             "ATTACHED TO", "attachedTo");
}

/* For volumes and snapshots alike. */
static bool run_delete(struct invocation *invocation)
{
    const char *name = invocation->command->name;
    for (size_t index = 0; operand(invocation, index); index++) {
        emit_text(&invocation->params, "id", operand(invocation, index));
        if (!invoke_patiently(invocation,
                              arena_format(&invocation->arena, "%.*s.delete", (int)strcspn(name, " "), name)))
            return false;
    }
    return print_done(invocation);
}

/* With no capability, the row of names. */
static void print_capability_row(struct json providers, const char *capability, struct arena *arena)
{
    printf("%-18s", capability ?: "CAPABILITY");
    SCAN_EACH (entry, providers) {
        const char *name = member_text(entry.value, "name", arena);
        bool has_it = capability && words_have(words_of(scan_get(entry.value, "capabilities"), arena), capability);
        printf("  %*s", (int)greater(strlen(name), strlen("yes")), !capability ? name : has_it ? "yes" : "-");
    }
    putchar('\n');
}

static bool run_provider_list(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    struct words printed = { 0 };
    if (!invoke(invocation, "provider.list"))
        return false;
    struct json providers = scan_get(invocation->result, "providers");
    if (invocation->flags.json) {
        print_json(providers);
        return true;
    }
    print_capability_row(providers, NULL, arena);
    SCAN_EACH (provider, providers)
        SCAN_EACH (entry, scan_get(provider.value, "capabilities")) {
            const char *capability = scan_text(entry.value, arena);
            if (!words_have(printed, capability))
                print_capability_row(providers, capability, arena);
            words_add(&printed, capability, arena);
        }
    return true;
}

/* Returns whether there was anything. */
static bool print_sweep(struct json sweep, struct json workspaces, bool is_dry_run, struct arena *arena)
{
    const char *removed = is_dry_run ? "would remove" : "removed";
    size_t count = scan_count(scan_get(sweep, "adopted")) + scan_count(scan_get(sweep, "removed"));
    SCAN_EACH (entry, scan_get(sweep, "adopted"))
        printf("%s sandbox %s\n", is_dry_run ? "would adopt" : "adopted", scan_text(entry.value, arena));
    SCAN_EACH (entry, scan_get(sweep, "removed"))
        printf("%s %s %s\n", removed, member_text(entry.value, "kind", arena), member_text(entry.value, "name", arena));
    SCAN_EACH (entry, workspaces)
        if (scan_number(scan_get(entry.value, "bytes")) && ++count)
            printf("%s %s bytes of workspace %s\n", removed, member_text(entry.value, "bytes", arena),
                   member_text(entry.value, "workspace", arena));
    return count;
}

static bool run_gc(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    emit_boolean(&invocation->params, "dryRun", invocation->flags.dry_run);
    if (!invoke_patiently(invocation, "sandbox.gc"))
        return false;
    struct json sweep = { slice_of(arena_text(arena, invocation->result.text)), KIND_OBJECT };
    emit_boolean(&invocation->params, "dryRun", invocation->flags.dry_run);
    if (!invoke_patiently(invocation, "workspace.gc"))
        return false;
    struct json workspaces = scan_get(invocation->result, "workspaces");
    if (invocation->flags.json)
        print_json((struct json){ slice_of(arena_format(arena, "%.*s,\"workspaces\":%.*s}", (int)sweep.text.size - 1,
                                                        sweep.text.data, SLICE_ARGS(workspaces.text))),
                                  KIND_OBJECT });
    else if (!print_sweep(sweep, workspaces, invocation->flags.dry_run, arena))
        puts("nothing to do");
    struct words failures = words_of(scan_get(sweep, "failures"), arena);
    return !failures.count || fail(error_of(invocation), STATUS_FAILED, "%zu could not be done, among them: %s",
                                   failures.count, failures.items[0]);
}

/* clang-format off */
#define NODE_OPTION { "node", "NAME", OPTION_TEXT, FLAG_AT(node), "on this machine, and not the broker's" }

const struct command sandbox_commands[] = {
    { "sandbox create", "[NAME] [-- CMD...]", "Start a sandbox that is in no session", run_create, NEEDS_NOTHING,
      0, 1, spawn_options, true },
    { "sandbox ls", "", "List those, or with --session that session's", run_list, NEEDS_BROKER, 0, 0,
      OPTIONS({ "state", "STATE", OPTION_TEXT, FLAG_AT(status), "creating, running, stopped, terminated or error" }) },
    { "sandbox get", "NAME", "Describe a sandbox", run_get, NEEDS_SANDBOX, 1, 1 },
    { "sandbox rm", "NAME...", "Destroy sandboxes; their logs are kept", run_destroy, NEEDS_NOTHING, 1, ANY_COUNT },
    { "sandbox sleep", "NAME", "Stop every process in it", run_by_name, NEEDS_SANDBOX, 1, 1 },
    { "sandbox wake", "NAME", "Let them go on", run_by_name, NEEDS_SANDBOX, 1, 1 },
    { "sandbox renew", "NAME TIME", "Have it end this long from now", run_renew, NEEDS_SANDBOX, 2, 2 },
    { "sandbox expose", "NAME PORT [HOST-PORT]", "Expose a port, and print its URL", run_expose, NEEDS_SANDBOX, 2, 3 },
    { "sandbox publish", "NAME PORT", "Print a hosted provider's own URL for a port, which anyone can reach",
      run_expose, NEEDS_SANDBOX, 2, 2 },
    { "sandbox snapshot", "NAME [ID]", "Keep a copy of its files", run_snapshot, NEEDS_SANDBOX, 1, 2 },
    { "sandbox restore", "NAME ID", "Start it again from a snapshot", run_restore, NEEDS_SANDBOX, 2, 2 },
    { "snapshot ls", "", "List snapshots", run_snapshot_list, NEEDS_BROKER, 0, 0, OPTIONS(NODE_OPTION) },
    { "snapshot rm", "ID...", "Delete snapshots", run_delete, NEEDS_BROKER, 1, ANY_COUNT },
    { "volume create", "ID", "Make a volume, which outlasts sandboxes", run_volume_create, NEEDS_BROKER, 1, 1,
      OPTIONS({ "provider", "NAME", OPTION_TEXT, FLAG_AT(provider), "one that has volumes (local)" }, NODE_OPTION) },
    { "volume ls", "", "List volumes", run_volume_list, NEEDS_BROKER, 0, 0, OPTIONS(NODE_OPTION) },
    { "volume rm", "ID...", "Delete volumes and their files", run_delete, NEEDS_BROKER, 1, ANY_COUNT },
    { "provider ls", "", "List the providers and what each can do", run_provider_list, NEEDS_BROKER, 0, 0 },
    { "provider check", "NAME", "Try everything that a provider declares, and clean up", run_provider_check,
      NEEDS_NOTHING, 1, 1, OPTIONS({ "image", "IMAGE", OPTION_TEXT, FLAG_AT(image), "in place of its default" }) },
    { "gc", "", "Adopt or remove whatever has been orphaned", run_gc, NEEDS_BROKER, 0, 0,
      OPTIONS({ "dry-run", NULL, OPTION_FLAG, FLAG_AT(dry_run), "only say what would be done" }) },
    { "exec", "NAME -- CMD...", "Run a command in a sandbox; passes on input, output and exit code", run_exec,
      NEEDS_SANDBOX, 1, 1, exec_options, true },
    { "attach", "NAME [-- CMD...]", "Open a terminal in a sandbox, with a shell by default", run_attach,
      NEEDS_SANDBOX, 1, 1, exec_options, true },
    { "cp", "FROM TO", "Copy a file, or a directory's content; one side is NAME:PATH", run_copy, NEEDS_NOTHING, 2, 2,
      OPTIONS({ "user", "NAME", OPTION_TEXT, FLAG_AT(user), "act as this user of the sandbox" }) },
    { 0 },
};
/* clang-format on */
