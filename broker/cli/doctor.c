/* shoal doctor: each check does the real thing where it can, and a failure names its cause and the fix. */
#include <unistd.h>

#include "broker/cli/cli.h"
#include "broker/data_directory.h"
#include "providers/launch.h"

/* Each returns what it found, or NULL with an error. */
static const char *check_data_directory(struct invocation *invocation, struct error *error)
{
    const char *directory = cli_data_directory(invocation);
    char *existing = arena_text(&invocation->arena, slice_of(directory));
    while (access(existing, F_OK) != 0 && strrchr(existing, '/') > existing)
        *strrchr(existing, '/') = '\0';
    if (access(access(existing, F_OK) == 0 ? existing : "/", W_OK | X_OK) == 0)
        return directory;
    error_set(error, STATUS_FAILED, "cannot write to %s. Choose another with SHOAL_DATA_DIR.", directory);
    return NULL;
}

static const char *check_redis(struct invocation *invocation, struct error *error)
{
    error_set(error, STATUS_NOT_FOUND,
              "redis-server is not on the PATH. Install it (apt install redis-server), or serve with --redis URL.");
    return process_find("redis-server", &invocation->arena);
}

static const char *check_agent(struct invocation *invocation, struct error *error)
{
    return sandbox_find_agent_program(&invocation->arena, error);
}

static const char *check_sandbox(struct invocation *invocation, struct error *error)
{
    if (!provider_try(providers[0], (struct resources){ 0 }, error))
        return NULL;
    return arena_format(&invocation->arena, "the %s provider starts an isolated sandbox", providers[0]->name);
}

/* Limits are optional, so their absence is a finding and no failure. */
static const char *check_limits(struct invocation *invocation, struct error *error)
{
    const struct {
        const char *flag;
        struct resources resources;
    } limits[] = { { "--cpus", { .millicores = 1000 } },
                   { "--memory", { .memory_mb = 256 } },
                   { "--processes", { .processes = 256 } } };
    const char *enforced = "", *why_not = "";
    for (size_t index = 0; index < COUNT_OF(limits); index++) {
        if (provider_try(providers[0], limits[index].resources, error))
            enforced = arena_format(&invocation->arena, "%s %s", enforced, limits[index].flag);
        else if (error->status == STATUS_UNSUPPORTED)
            why_not = arena_format(&invocation->arena, "; %s", error->text);
        else
            return NULL;
    }
    return arena_format(&invocation->arena, "enforced:%s%s", *enforced ? enforced : " none", why_not);
}

static const char *check_broker(struct invocation *invocation, struct error *error)
{
    struct arena *arena = &invocation->arena;
    if (!cli_given_url(invocation) && !data_directory_owner(cli_data_directory(invocation)))
        return "not running; `shoal up` starts one, and `shoal run` starts its own";
    if (!cli_open(invocation, NULL) || !invoke(invocation, "broker.status")) {
        *error = *error_of(invocation);
        return NULL;
    }
    struct entries warnings = scan_entries(scan_get(invocation->result, "warnings"));
    const char *trouble = member_text(invocation->result, "storeError", arena);
    if (!*trouble && !scan_next_entry(&warnings))
        return arena_format(arena, "up on %s", member_text(invocation->result, "url", arena));
    error_set(error, STATUS_FAILED, "%s%s", *trouble ? "its store is unavailable: " : scan_text(warnings.value, arena),
              trouble);
    return NULL;
}

bool run_doctor(struct invocation *invocation)
{
    static const struct {
        const char *name;
        const char *(*run)(struct invocation *invocation, struct error *error);
    } checks[] = { { "data directory", check_data_directory },
                   { "redis", check_redis },
                   { "shoal-agent", check_agent },
                   { "sandbox", check_sandbox },
                   { "limits", check_limits },
                   { "broker", check_broker } };
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '[');
    for (size_t index = 0; index < COUNT_OF(checks); index++) {
        struct error error;
        const char *found = checks[index].run(invocation, &error);
        invocation->exit_code |= found ? 0 : EXIT_FAILED;
        emit_open(&json, NULL, '{');
        emit_text(&json, "check", checks[index].name);
        emit_boolean(&json, "ok", found);
        emit_text(&json, "detail", found ?: error.text);
        emit_close(&json, '}');
        if (!invocation->flags.json)
            printf("%-4s  %-14s  %s\n", found ? "ok" : "FAIL", checks[index].name, found ?: error.text);
    }
    emit_close(&json, ']');
    if (invocation->flags.json)
        print_json((struct json){ buffer_slice(&json), KIND_ARRAY, false });
    return true;
}
