#include "agent-client/commands/spawning.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "common/units.h"
#include "common/utf8.h"

/* clang-format off */
const struct option_row spawn_options[] = {
    { "agent", "NAME", OPTION_TEXT, FLAG_AT(agent.adapter), "run claude, codex, planner or another adapter; CMD adds arguments" },
    { "prompt", "TEXT", OPTION_TEXT, FLAG_AT(agent.prompt), "the agent's first message" },
    { "prompt-file", "PATH", OPTION_TEXT, FLAG_AT(agent.prompt_file), "the same from a file; - is standard input" },
    { "max-turns", "N", OPTION_COUNT, FLAG_AT(agent.turns), "wake the agent, or a whole team, at most so often" },
    { "max-cost", "DOLLARS", OPTION_TEXT, FLAG_AT(agent.cost), "end it once it has spent this much" },
    { "token-prices", "IN,CACHED,OUT", OPTION_TEXT, FLAG_AT(agent.prices), "dollars for a million tokens" },
    { "collect", "FILE", OPTION_LIST, FLAG_AT(agent.collected), "keep this file when the agent ends" },
    { "provider", "NAME", OPTION_TEXT, FLAG_AT(provider), "local (the default), docker, or process for no isolation" },
    { "node", "NAME", OPTION_TEXT, FLAG_AT(node), "run it on this machine, whose paths are then meant" },
    { "image", "IMAGE", OPTION_TEXT, FLAG_AT(image), "a container image, or on local a root directory" },
    { "snapshot", "ID", OPTION_TEXT, FLAG_AT(snapshot), "start from a snapshot's files" },
    { "user", "NAME", OPTION_TEXT, FLAG_AT(user), "the sandbox's user" },
    { "env", "K=V", OPTION_LIST, FLAG_AT(environment), "set a variable; K alone passes on your own", 'e' },
    { "secret", "K[@URL]", OPTION_LIST, FLAG_AT(secrets), "pass on your K, redacted; with a URL it never goes in" },
    { "workspace", "NAME|DIR", OPTION_TEXT, FLAG_AT(workspace.source), "work on it at /workspace, and merge at the end" },
    { "ref", "REF", OPTION_TEXT, FLAG_AT(workspace.ref), "start from this checkpoint of the workspace" },
    { "consistency", "MODE", OPTION_TEXT, FLAG_AT(workspace.mode), "branch-merge (the default), exclusive-lock or none" },
    { "on-conflict", "HOW", OPTION_TEXT, FLAG_AT(workspace.resolution), "fail (the default), workspace, sandbox, keep-both" },
    { "git-branch", "BRANCH", OPTION_TEXT, FLAG_AT(workspace.git_branch), "for `run`: the branch that it ends by making" },
    { "mount", "HOST:GUEST[:ro]", OPTION_LIST, FLAG_AT(mounts), "show a directory or file; writable unless :ro" },
    { "volume", "ID:GUEST[:ro]", OPTION_LIST, FLAG_AT(volumes), "attach a volume" },
    { "skill", "NAME", OPTION_LIST, FLAG_AT(skills), "give it a skill from the registry" },
    { "service", "NAME[:PREFIX]", OPTION_LIST, FLAG_AT(services), "give it a database, as DATABASE_URL and PG*" },
    { "cwd", "DIR", OPTION_TEXT, FLAG_AT(directory), "where the command starts (/workspace)" },
    { "allow-host", "HOST", OPTION_LIST, FLAG_AT(hosts), "let it reach this host through a proxy" },
    { "network", "MODE", OPTION_TEXT, FLAG_AT(network), "none (the default) or host" },
    { "port", "[HOST:]GUEST", OPTION_LIST, FLAG_AT(ports), "expose a port on this machine's loopback" },
    { "cpus", "N", OPTION_TEXT, FLAG_AT(cpus), "limit it to so many cores, such as 0.5" },
    { "memory", "SIZE", OPTION_SIZE, FLAG_AT(memory), "limit its memory, such as 512M" },
    { "processes", "N", OPTION_COUNT, FLAG_AT(processes), "limit its processes and threads" },
    { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "end it after this long" },
    { "idle-timeout", "TIME", OPTION_DURATION, FLAG_AT(idle_timeout), "end it after this long without work" },
    { "count", "N", OPTION_COUNT, FLAG_AT(count), "start NAME-1 to NAME-N" },
    { "restart", "POLICY", OPTION_TEXT, FLAG_AT(restart), "never (the default) or on-failure" },
    { "max-restarts", "N", OPTION_COUNT, FLAG_AT(restarts), "with --restart on-failure (3)" },
    { "grant", "RIGHT", OPTION_LIST, FLAG_AT(grants), "spawn: let it start sub-agents" },
    { 0 },
};
/* clang-format on */

struct writer {
    const char *base;
    struct buffer *out;
    struct error *error;
    struct arena arena;
};

const char *spawn_resolve_path(struct slice given, const char *base, struct arena *arena)
{
    const char *path = arena_text(arena, given);
    char real[PATH_MAX];
    if (path[0] == '~' && (!path[1] || path[1] == '/') && variable("HOME"))
        path = arena_format(arena, "%s%s", variable("HOME"), path + 1);
    if (base && path[0] != '/')
        path = arena_format(arena, "%s/%s", base, path);
    return realpath(path, real) ? arena_text(arena, slice_of(real)) : NULL;
}

/* SOURCE:/GUEST[:ro]. Opens an object, and gives the source. */
static bool begin_mount(struct writer *writer, const char *text, const char *form, const char *guest_key,
                        struct slice *source)
{
    struct slice mode = slice_of(text);
    *source = slice_split(&mode, ':');
    struct slice guest = slice_split(&mode, ':');
    if (!source->size || !slice_starts_with(guest, SLICE("/")) ||
        (mode.data && !slice_is(mode, "ro") && !slice_is(mode, "rw")))
        return fail(writer->error, STATUS_INVALID_PARAMS, "'%s' is not %s:/GUEST or %s:/GUEST:ro", text, form, form);
    emit_open(writer->out, NULL, '{');
    emit_string(writer->out, guest_key, guest);
    emit_boolean(writer->out, "readOnly", slice_is(mode, "ro"));
    return true;
}

static bool write_mount(struct writer *writer, const char *text)
{
    struct slice host;
    if (!begin_mount(writer, text, "HOST", "guest", &host))
        return fail_within(writer->error, "mount");
    const char *real = spawn_resolve_path(host, writer->base, &writer->arena);
    if (!real)
        return fail(writer->error, STATUS_INVALID_PARAMS, "cannot mount %.*s: %s", SLICE_ARGS(host), strerror(errno));
    emit_text(writer->out, "host", real);
    emit_close(writer->out, '}');
    return true;
}

static bool write_volume(struct writer *writer, const char *text)
{
    struct slice id;
    if (!begin_mount(writer, text, "ID", "mountPath", &id))
        return fail_within(writer->error, "volume");
    emit_string(writer->out, "id", id);
    emit_close(writer->out, '}');
    return true;
}

static bool write_port(struct writer *writer, const char *text)
{
    struct slice second = slice_of(text), first = slice_split(&second, ':');
    uint64_t host = 0, guest;
    if (!units_count(second.data ?: text, &guest, writer->error) ||
        (second.data && !units_count(arena_text(&writer->arena, first), &host, writer->error)))
        return fail(writer->error, STATUS_INVALID_PARAMS, "port '%s' is not GUEST or HOST:GUEST", text);
    emit_open(writer->out, NULL, '[');
    emit_number(writer->out, NULL, host);
    emit_number(writer->out, NULL, guest);
    emit_close(writer->out, ']');
    return true;
}

static bool check_value(struct writer *writer, struct slice name, struct slice value, const char *hint)
{
    return (value.data && utf8_is_valid(value)) ||
           fail(writer->error, STATUS_INVALID_PARAMS, "the variable %.*s is %s%s", SLICE_ARGS(name),
                value.data ? "not UTF-8" : "not set here", value.data ? "" : hint);
}

static bool write_variable(struct writer *writer, const char *text)
{
    struct slice value = slice_of(text), name = slice_split(&value, '=');
    value = value.data ? value : slice_of(getenv(text));
    emit_foreign_key(writer->out, name);
    emit_string(writer->out, NULL, value);
    return check_value(writer, name, value, "; give it as NAME=VALUE");
}

static bool write_secret(struct writer *writer, const char *text)
{
    struct slice upstream = slice_of(text), name = slice_split(&upstream, '@');
    const char *key = arena_text(&writer->arena, name);
    /* What was given is not repeated, since it may be the secret itself. */
    if (key[strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        return fail(writer->error, STATUS_INVALID_PARAMS,
                    "a secret is given as NAME or NAME@URL, and its value comes from your environment");
    emit_open(writer->out, NULL, '{');
    emit_string(writer->out, "name", name);
    emit_text(writer->out, "value", variable(key));
    emit_string(writer->out, "upstream", upstream);
    emit_close(writer->out, '}');
    return check_value(writer, name, slice_of(variable(key)), "; export it first");
}

static bool write_word(struct writer *writer, const char *text)
{
    emit_text(writer->out, NULL, text);
    return utf8_is_valid(slice_of(text)) ||
           fail(writer->error, STATUS_INVALID_PARAMS, "a word of the command is not UTF-8");
}

static bool write_lists(struct writer *writer, struct words command, const struct flags *flags)
{
    const struct {
        const char *key;
        struct words words;
        bool (*write)(struct writer *writer, const char *text);
    } lists[] = { { "command", command, write_word },
                  { "grants", flags->grants, write_word },
                  { "skills", flags->skills, write_word },
                  { "allowHosts", flags->hosts, write_word },
                  { "mounts", flags->mounts, write_mount },
                  { "volumes", flags->volumes, write_volume },
                  { "ports", flags->ports, write_port },
                  { "secrets", flags->secrets, write_secret },
                  { "env", flags->environment, write_variable },
                  { "services", flags->services, write_word } };
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        const char *brackets = lists[list].write == write_variable ? "{}" : "[]";
        if (!lists[list].words.count)
            continue;
        emit_open(writer->out, lists[list].key, brackets[0]);
        for (size_t index = 0; index < lists[list].words.count; index++)
            if (!lists[list].write(writer, lists[list].words.items[index]))
                return false;
        emit_close(writer->out, brackets[1]);
    }
    return true;
}

static bool write_resources(struct writer *writer, const struct flags *flags)
{
    struct json cpus = { 0 };
    if (flags->cpus &&
        (scan_document(slice_of(arena_format(&writer->arena, "%s%s", flags->cpus[0] == '.' ? "0" : "", flags->cpus)),
                       &cpus) ||
         cpus.kind != KIND_NUMBER))
        return fail(writer->error, STATUS_INVALID_PARAMS, "cpus must be a number such as 2 or 0.5, not '%s'",
                    flags->cpus);
    if (flags->memory.given && flags->memory.value < 1 << 20)
        return fail(writer->error, STATUS_INVALID_PARAMS, "memory needs a unit, as in 512M or 2G");
    if (!flags->cpus && !flags->memory.given && !flags->processes.given)
        return true;
    emit_open(writer->out, "resources", '{');
    emit_raw(writer->out, "cpu", cpus.text);
    emit_number_if(writer->out, "memory", flags->memory.value >> 20);
    emit_given(writer->out, "processes", flags->processes);
    emit_close(writer->out, '}');
    return true;
}

static bool write_workspace(struct writer *writer, const struct workspace_flags *flags)
{
    if (!flags->source)
        return !(flags->ref || flags->mode || flags->resolution || flags->git_branch) ||
               fail(writer->error, STATUS_INVALID_PARAMS,
                    "ref, consistency, on-conflict and git-branch are about a workspace, and there is none");
    emit_open(writer->out, "workspace", '{');
    emit_text(writer->out, "name", flags->source);
    emit_text(writer->out, "ref", flags->ref);
    emit_text(writer->out, "mode", flags->mode);
    emit_text(writer->out, "resolution", flags->resolution);
    emit_close(writer->out, '}');
    return true;
}

bool spawn_emit(const char *name, struct words command, const struct flags *flags, const char *base, struct buffer *out,
                struct error *error)
{
    if ((flags->timeout.given && !flags->timeout.value) || (flags->idle_timeout.given && !flags->idle_timeout.value))
        return fail(error, STATUS_INVALID_PARAMS, "a timeout must be more than 0; leave it out for no limit");
    struct writer writer = { base, out, error };
    bool may_be_path =
        flags->image && (!flags->provider || strchr("./~", flags->image[0]) || strcmp(flags->provider, "local") == 0);
    const char *const texts[][2] = {
        { "name", name },
        { "provider", flags->provider },
        { "node", flags->node },
        { "snapshot", flags->snapshot },
        { "user", flags->user },
        { "image",
          (may_be_path ? spawn_resolve_path(slice_of(flags->image), base, &writer.arena) : NULL) ?: flags->image },
        { "cwd", flags->directory },
        { "network", flags->network },
        { "restart", flags->restart }
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        if (texts[index][1])
            emit_text(out, texts[index][0], texts[index][1]);
    emit_given(out, "timeoutMs", flags->timeout);
    emit_given(out, "idleTimeoutMs", flags->idle_timeout);
    emit_given(out, "count", flags->count);
    emit_given(out, "maxRestarts", flags->restarts);
    bool is_valid = write_lists(&writer, command, flags) && write_resources(&writer, flags) &&
                    spawn_emit_agent(flags, base, out, error) && write_workspace(&writer, &flags->workspace);
    arena_fini(&writer.arena);
    return is_valid;
}
