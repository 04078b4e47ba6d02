/* context, and claims on its keys. */
#include "agent-client/commands/print.h"

static void add_key(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    emit_text(&invocation->params, "key", operand(invocation, 0));
    emit_number_if(&invocation->params, "ttlMs", flags->ttl.value);
    if (flags->if_version.given)
        emit_number(&invocation->params, "ifVersion", flags->if_version.value);
}

/* A compare-and-set that was stored would fail if it were sent again. */
static bool write_key(struct invocation *invocation, const char *method)
{
    return (invocation->flags.if_version.given ? invoke_once : invoke)(invocation, method) && print_done(invocation);
}

static bool run_get(struct invocation *invocation)
{
    add_key(invocation);
    if (!invoke(invocation, "context.get"))
        return false;
    print_json(invocation->flags.raw ? invocation->result : scan_get(invocation->result, "value"));
    return true;
}

static bool run_set(struct invocation *invocation)
{
    if (!operand(invocation, 1) && !invocation->flags.file)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "context set needs a VALUE, or --file");
    add_key(invocation);
    return add_payload(invocation, "value", 1) && write_key(invocation, "context.set");
}

static bool run_delete(struct invocation *invocation)
{
    add_key(invocation);
    return write_key(invocation, "context.delete");
}

static bool run_claim(struct invocation *invocation)
{
    add_key(invocation);
    return add_payload(invocation, "value", 1) && write_key(invocation, "context.claim");
}

static bool run_keys(struct invocation *invocation)
{
    if (!invoke(invocation, "context.keys"))
        return false;
    struct json keys = scan_get(invocation->result, "keys");
    if (invocation->flags.json) {
        print_json(keys);
        return true;
    }
    SCAN_EACH (entry, keys) {
        print_safely(scan_string(entry.value, &invocation->arena), stdout);
        putchar('\n');
    }
    return true;
}

/* clang-format off */
#define VERSION_OPTION { "if-version", "N", OPTION_COUNT, FLAG_AT(if_version), "only if it is at this version; 0 is absent" }
#define TTL_OPTION { "ttl", "TIME", OPTION_DURATION, FLAG_AT(ttl), "delete it after this long" }

const struct command context_commands[] = {
    { "context get", "KEY", "Print a shared value", run_get, NEEDS_SESSION, 1, 1,
      OPTIONS({ "with-version", NULL, OPTION_FLAG, FLAG_AT(raw), "print {value, version}" }) },
    { "context set", "KEY VALUE", "Set a shared value", run_set, NEEDS_ANY_SESSION, 1, 2,
      OPTIONS(FILE_OPTION, VERSION_OPTION, TTL_OPTION) },
    { "context delete", "KEY", "Delete a shared value, or release a claim", run_delete, NEEDS_SESSION, 1, 1,
      OPTIONS(VERSION_OPTION) },
    { "context keys", "", "List the shared keys", run_keys, NEEDS_SESSION, 0, 0 },
    { "claim", "KEY [VALUE]", "Take a key until you end; fails, naming the holder, if it is taken", run_claim,
      NEEDS_SESSION, 1, 2, OPTIONS(TTL_OPTION) },
    { 0 },
};
/* clang-format on */
