/* The frame of both command lines, shoal and shoal-agent: tables of commands, most of which the two share. */
#pragma once

#include "agent-client/commands/workspace_flags.h"
#include "agent-client/lib/client.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/options.h"

enum exit_code {
    EXIT_FAILED = 1,
    EXIT_MISUSE = 2,
    EXIT_TIMEOUT = 124,
    EXIT_INTERRUPTED = 130,
};

/* --agent, and what goes with it. */
struct agent_flags {
    const char *adapter, *prompt, *prompt_file, *cost, *prices;
    struct number turns, replies;
    struct words collected;
};

/* The options of all commands. Those that a command's table does not name stay zero. */
struct flags {
    bool json, steer, follow, raw, replace, dry_run;
    const char *session, *as, *url, *data_dir, *attach;
    const char *until, *key, *file, *status, *summary, *types, *secret, *provider, *restart, *directory;
    const char *name, *description, *branch, *search, *image, *snapshot, *user, *network, *cpus, *node;
    struct number wait, timeout, limit, after, if_version, ttl, lease, attempts, count, restarts, patience;
    struct number memory, processes, idle_timeout;
    struct words environment, mounts, grants, dependencies, secrets, volumes, skills, services, hosts, ports;
    struct {
        struct number sessions, sandboxes, connections, bytes;
    } quotas;
    struct workspace_flags workspace;
    struct agent_flags agent;
};

#define FLAG_AT(member) offsetof(struct flags, member)
#define OPTIONS(...) ((const struct option_row[]){ __VA_ARGS__, { 0 } })
/* clang-format off */
#define FILE_OPTION { "file", "PATH", OPTION_TEXT, FLAG_AT(file), "take the value from a file; - is standard input" }
#define KEY_OPTION { "key", "KEY", OPTION_TEXT, FLAG_AT(key), "idempotency key: the same one is stored once" }
#define TIMEOUT_OPTION { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "give up after this long, with exit code 124" }
#define FOLLOW_OPTION { "follow", NULL, OPTION_FLAG, FLAG_AT(follow), "keep waiting for more", 'f' }
/* clang-format on */

struct invocation {
    const struct program *program;
    const struct command *command;
    struct words arguments; /* Everything after the command's name. */
    struct words operands, command_words;
    struct flags flags;
    void *own_flags;
    struct arena arena;
    struct client client; /* Its error is the invocation's. */
    struct buffer params; /* An open object, for the next call. */
    struct json result;
    /* Optional. Makes the calls in place of the client, for a command's code that runs within an actor. */
    bool (*carry)(struct invocation *invocation, const struct request *request);
    int exit_code; /* For a command that ran, but has bad news. */
};

enum need {
    NEEDS_NOTHING,
    NEEDS_BROKER,
    NEEDS_SESSION,
    NEEDS_ANY_SESSION, /* One is made if there is none. */
    NEEDS_SANDBOX,     /* The first operand names one, in a session or in none. */
    NEEDS_WORKER,      /* The same with --agent. */
};

enum {
    ANY_COUNT = 1 << 20,
};

struct command {
    const char *name; /* One word or two. NULL ends the table. */
    const char *usage, *summary;
    bool (*run)(struct invocation *invocation);
    enum need need;
    size_t operands_min, operands_max;
    const struct option_row *options;
    bool takes_command;    /* What follows "--" is a program to run, not more operands. */
    size_t own_flags_size; /* If set, its options fill a struct of its own, and it takes no common ones. */
};

struct program {
    const char *name, *summary, *epilogue;
    const struct command *const *tables; /* Ends with NULL. */
    const struct option_row *common_options;
    bool (*connect)(struct invocation *invocation);
    bool (*prepare_spawn)(struct invocation *invocation); /* Optional. */
    int misuse_code;
    bool speaks_json; /* It prints data as JSON even without --json. */
};

extern const struct command mail_commands[], context_commands[], queue_commands[], agent_commands[], log_commands[],
    workspace_commands[], mcp_commands[], drive_commands[];

int program_run(const struct program *program, struct words arguments);

static inline struct error *error_of(struct invocation *invocation)
{
    return &invocation->client.error;
}

static inline void emit_given(struct buffer *out, const char *key, struct number number)
{
    if (number.given)
        emit_number(out, key, number.value);
}

/* NULL past the last. */
const char *operand(const struct invocation *invocation, size_t index);
bool operand_number(struct invocation *invocation, size_t index, uint64_t *number);
/* Adds the operand, or the content of --file, as JSON if it is and otherwise as a string; nothing if there is neither.
 */
bool add_payload(struct invocation *invocation, const char *key, size_t index);
/* A file, or with "-" standard input. */
bool read_input(const char *path, size_t size_max, struct buffer *out, struct error *error);
/* The steady time at which a duration from now ends; for one that was not given, `fallback`. */
uint64_t deadline_of(struct number duration, uint64_t fallback);

/* Each sends `params`, leaves them empty again, and sets `result`. They differ in what a lost reply leads to. */
bool invoke(struct invocation *invocation, const char *method);
bool invoke_once(struct invocation *invocation, const char *method);
/* As invoke_once, for a method that may take as long as an hour. */
bool invoke_patiently(struct invocation *invocation, const char *method);
/* Repeats a method that waits until `is_final` accepts its result or the time has come; neither is a failure. */
bool invoke_until(struct invocation *invocation, const char *method, const char *wait_key, uint64_t until_ms,
                  bool (*is_final)(struct json result));
/* A member of the `data` of the error with which the broker answered the last call. */
struct json error_detail(const struct invocation *invocation, const char *key);
/* Starts the parameters afresh with an idempotency key: that of --key, or a new one. */
void begin_keyed(struct invocation *invocation);
/* Whether the result's first member is a list with something in it. */
bool has_items(struct json result);
