/* Reading a plan. Whatever is not understood could be a limit or a protection, so it is refused. */
#include "providers/plan.h"

#include "common/file.h"
#include "common/sandbox_files.h"
#include "providers/gateway/gateway.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

enum {
    PLAIN_NAME_MAX = 64,
    IMAGE_NAME_MAX = 4096,
    /* A shorter one would be found all over the output. */
    SECRET_SIZE_MIN = 4,
    SECRET_SIZE_MAX = 64 * 1024,
    /* The supervisor counts against the limits too. */
    MEMORY_MB_MIN = 16,
    PROCESSES_MIN = 16,
    PROCESSES_MAX = 4000000,
};

struct members {
    struct json command, environment, resources, mounts, volumes, ports, secrets, hosts, skills, workspace;
    const char *directory, *image, *snapshot, *user, *network;
};

static const struct field member_fields[] = {
    { FIELD("command", FIELD_ANY, struct members, command) },
    { FIELD("env", FIELD_OBJECT, struct members, environment) },
    { FIELD("resources", FIELD_OBJECT, struct members, resources) },
    { FIELD("mounts", FIELD_ARRAY, struct members, mounts) },
    { FIELD("volumes", FIELD_ARRAY, struct members, volumes) },
    { FIELD("ports", FIELD_ARRAY, struct members, ports) },
    { FIELD("secrets", FIELD_ARRAY, struct members, secrets) },
    { FIELD("allowHosts", FIELD_ARRAY, struct members, hosts) },
    { FIELD("skills", FIELD_ARRAY, struct members, skills) },
    { FIELD("workspace", FIELD_ANY, struct members, workspace) },
    { FIELD("cwd", FIELD_TEXT, struct members, directory) },
    { FIELD("image", FIELD_TEXT, struct members, image) },
    { FIELD("snapshot", FIELD_TEXT, struct members, snapshot) },
    { FIELD("user", FIELD_TEXT, struct members, user) },
    { FIELD("network", FIELD_TEXT, struct members, network) },
    { 0 },
};

struct reader {
    struct plan *plan;
    struct arena *arena;
    struct error *error;
};

bool plan_has_field(struct json key)
{
    return fields_find(member_fields, key);
}

/* NULL unless it is a string that a C string can hold. */
static const char *text_of(struct json value, struct arena *arena)
{
    struct slice text = scan_string(value, arena);
    return text.data && !memchr(text.data, '\0', text.size) ? arena_text(arena, text) : NULL;
}

bool plan_read_command(struct json json, struct words *command, struct arena *arena, struct error *error)
{
    if (text_of(json, arena))
        WORDS_ADD(command, arena, "sh", "-c", text_of(json, arena));
    SCAN_EACH (entry, json) {
        const char *word = json.kind == KIND_ARRAY ? text_of(entry.value, arena) : NULL;
        if (!word)
            return fail(error, STATUS_INVALID_PARAMS, "command must be a string or an array of strings, without NUL");
        words_add(command, word, arena);
    }
    return (command->count && *command->items[0]) ||
           fail(error, STATUS_INVALID_PARAMS, "command must start with a program");
}

bool plan_read_environment(struct json object, struct words *environment, struct arena *arena, struct error *error)
{
    SCAN_EACH (entry, object) {
        const char *name = text_of(entry.key, arena), *value = text_of(entry.value, arena);
        if (!name || !*name || strchr(name, '=') || !value)
            return fail(error, STATUS_INVALID_PARAMS,
                        "env: %.*s must be a name without '=', with a string as its value",
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
        words_add(environment, arena_format(arena, "%s=%s", name, value), arena);
    }
    return true;
}

bool check_plain_name(const char *name, const char *what, struct error *error)
{
    size_t size = strspn(name, LETTERS DIGITS ".-");
    return (size && size <= PLAIN_NAME_MAX && !name[size] && !strchr(".-", name[0])) ||
           fail(error, STATUS_INVALID_PARAMS,
                "%s '%.100s' must be 1 to %d letters, digits, '_', '.' or '-', and not start with the last two", what,
                name, PLAIN_NAME_MAX);
}

/* Without repeated or trailing slashes, so that paths can be compared. NULL unless it is absolute and has no "..". */
static const char *tidy_path(const char *path, struct arena *arena)
{
    BUFFER_AUTO struct buffer tidy = { 0 };
    for (struct slice rest = slice_of(path); rest.data;) {
        struct slice part = slice_split(&rest, '/');
        if (path[0] != '/' || slice_is(part, ".."))
            return NULL;
        if (part.size && !slice_is(part, "."))
            buffer_format(&tidy, "/%.*s", SLICE_ARGS(part));
    }
    return tidy.size ? arena_text(arena, buffer_slice(&tidy)) : "/";
}

static bool read_exactly(struct reader *reader, const struct field *fields, struct json object, void *target,
                         const char *shape)
{
    if (!fields_read(fields, object, target, reader->arena, reader->error))
        return fail_within(reader->error, "%s", shape);
    SCAN_EACH (entry, object)
        if (!fields_find(fields, entry.key))
            return fail(reader->error, STATUS_INVALID_PARAMS, "%s, and has no %.*s", shape,
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
    return true;
}

struct given_mount {
    const char *host, *guest;
    struct number is_read_only;
};

static bool read_mount(struct reader *reader, struct json json)
{
    static const struct field fields[] = {
        { FIELD("host", FIELD_TEXT, struct given_mount, host), true },
        { FIELD("guest", FIELD_TEXT, struct given_mount, guest), true },
        { FIELD("readOnly", FIELD_FLAG, struct given_mount, is_read_only) },
        { 0 },
    };
    struct given_mount given = { 0 };
    if (!read_exactly(reader, fields, json, &given, "a mount is {host, guest, readOnly}"))
        return false;
    struct mount *mount = &reader->plan->mounts[reader->plan->mount_count++];
    *mount = (struct mount){ tidy_path(given.host, reader->arena), tidy_path(given.guest, reader->arena),
                             given.is_read_only.value };
    return (mount->host && mount->guest) ||
           fail(reader->error, STATUS_INVALID_PARAMS, "mount %s:%s: both paths must be absolute, without '..'",
                given.host, given.guest);
}

static bool read_volume(struct reader *reader, struct json json)
{
    static const struct field fields[] = {
        { FIELD("id", FIELD_TEXT, struct given_mount, host), true },
        { FIELD("mountPath", FIELD_TEXT, struct given_mount, guest), true },
        { FIELD("readOnly", FIELD_FLAG, struct given_mount, is_read_only) },
        { 0 },
    };
    struct given_mount given = { 0 };
    if (!read_exactly(reader, fields, json, &given, "a volume is {id, mountPath, readOnly}") ||
        !check_plain_name(given.host, "volume", reader->error))
        return false;
    struct mount *volume = &reader->plan->volumes[reader->plan->volume_count++];
    *volume = (struct mount){ given.host, tidy_path(given.guest, reader->arena), given.is_read_only.value };
    return volume->guest || fail(reader->error, STATUS_INVALID_PARAMS, "mountPath must be absolute, without '..'");
}

static bool read_port(struct reader *reader, struct json json)
{
    uint64_t numbers[2] = { 0 };
    size_t count = 0;
    bool is_valid = json.kind == KIND_ARRAY && scan_count(json) == COUNT_OF(numbers);
    SCAN_EACH (entry, json)
        is_valid = is_valid && scan_unsigned(entry.value, &numbers[count]) && numbers[count++] <= UINT16_MAX;
    reader->plan->ports[reader->plan->port_count++] = (struct port){ (unsigned)numbers[0], (unsigned)numbers[1] };
    return (is_valid && numbers[1]) ||
           fail(reader->error, STATUS_INVALID_PARAMS,
                "a port is [hostPort, guestPort], each at most 65535; hostPort 0 picks one");
}

bool plan_add_secret(struct plan *plan, struct secret secret, struct error *error)
{
    if (strlen(secret.value) < SECRET_SIZE_MIN || strlen(secret.value) > SECRET_SIZE_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "secret %s must have %d to %d bytes", secret.name, SECRET_SIZE_MIN,
                    SECRET_SIZE_MAX);
    size_t index = 0;
    while (index < plan->secret_count && strcmp(plan->secrets[index].name, secret.name) != 0)
        index++;
    if (index == SECRETS_MAX)
        return fail(error, STATUS_LIMIT_REACHED, "a sandbox may have %d secrets", SECRETS_MAX);
    plan->secrets[index] = secret;
    plan->secret_count += index == plan->secret_count;
    return true;
}

static bool read_secret(struct reader *reader, struct json json)
{
    static const struct field fields[] = {
        { FIELD("name", FIELD_TEXT, struct secret, name), true },
        { FIELD("value", FIELD_TEXT, struct secret, value), true },
        { FIELD("upstream", FIELD_TEXT, struct secret, upstream) },
        { 0 },
    };
    struct secret secret = { 0 };
    if (!read_exactly(reader, fields, json, &secret, "a secret is {name, value, upstream}"))
        return false;
    /* The name is not repeated here: it may be a value that was put in its place. */
    if (secret.name[strspn(secret.name, LETTERS DIGITS)] || strchr(DIGITS, secret.name[0]))
        return fail(reader->error, STATUS_INVALID_PARAMS,
                    "a secret's name must be that of a variable: letters, digits and '_'");
    return plan_add_secret(reader->plan, secret, reader->error) &&
           (!secret.upstream || gateway_check_upstream(secret.upstream, reader->error));
}

static bool read_host(struct reader *reader, struct json json)
{
    const char *rule = text_of(json, reader->arena) ?: "";
    words_add(&reader->plan->hosts, rule, reader->arena);
    return gateway_check_host(rule, reader->error);
}

static bool read_skill(struct reader *reader, struct json json)
{
    const char *name = text_of(json, reader->arena);
    if (name && !words_have(reader->plan->skills, name))
        words_add(&reader->plan->skills, name, reader->arena);
    return name || fail(reader->error, STATUS_INVALID_PARAMS, "skills must be the names of skills in the registry");
}

static bool read_lists(struct reader *reader, const struct members *members)
{
    const struct {
        const char *what;
        struct json list;
        size_t count_max;
        bool (*read)(struct reader *reader, struct json json);
    } lists[] = { { "mounts", members->mounts, MOUNTS_MAX, read_mount },
                  { "volumes", members->volumes, VOLUMES_MAX, read_volume },
                  { "ports", members->ports, PORTS_MAX, read_port },
                  { "secrets", members->secrets, SECRETS_MAX, read_secret },
                  { "allowed hosts", members->hosts, HOSTS_MAX, read_host },
                  { "skills", members->skills, SKILLS_MAX, read_skill } };
    for (size_t index = 0; index < COUNT_OF(lists); index++) {
        if (scan_count(lists[index].list) > lists[index].count_max)
            return fail(reader->error, STATUS_LIMIT_REACHED, "a sandbox may have %zu %s", lists[index].count_max,
                        lists[index].what);
        SCAN_EACH (entry, lists[index].list)
            if (!lists[index].read(reader, entry.value))
                return false;
    }
    return true;
}

static bool read_resources(struct reader *reader, struct json object)
{
    struct given {
        struct json cpu;
        struct number memory, processes, disk;
    } given = { 0 };
    static const struct field fields[] = {
        { FIELD("cpu", FIELD_ANY, struct given, cpu) },
        { FIELD("memory", FIELD_NUMBER, struct given, memory) },
        { FIELD("processes", FIELD_NUMBER, struct given, processes) },
        { FIELD("disk", FIELD_NUMBER, struct given, disk) },
        { 0 },
    };
    if (!read_exactly(reader, fields, object, &given, "resources is {cpu, memory, processes}"))
        return false;
    double cores = given.cpu.kind == KIND_NUMBER ? strtod(arena_text(reader->arena, given.cpu.text), NULL) : 0;
    if (given.disk.given)
        return fail(reader->error, STATUS_UNSUPPORTED, "no provider of this broker can limit disk space");
    if (given.cpu.kind > KIND_NULL && !(cores >= 0.01 && cores <= 4096))
        return fail(reader->error, STATUS_INVALID_PARAMS, "cpu must be a number of cores, from 0.01 to 4096");
    if (given.memory.given && (given.memory.value < MEMORY_MB_MIN || given.memory.value > UINT32_MAX))
        return fail(reader->error, STATUS_INVALID_PARAMS, "memory must be at least %d MiB, and is given in MiB",
                    MEMORY_MB_MIN);
    if (given.processes.given && (given.processes.value < PROCESSES_MIN || given.processes.value > PROCESSES_MAX))
        return fail(reader->error, STATUS_INVALID_PARAMS, "processes must be from %d to %d", PROCESSES_MIN,
                    PROCESSES_MAX);
    reader->plan->resources = (struct resources){ (uint64_t)(cores * 1000) + ((uint64_t)(cores * 2000) & 1),
                                                  given.memory.value, given.processes.value };
    return true;
}

/* NULL is the default, and so is fine. */
static bool is_one_of(const char *word, const char *choices)
{
    return !word || slice_lists(slice_of(choices), ' ', slice_of(word));
}

static bool read_workspace(struct reader *reader, struct json json)
{
    static const struct field fields[] = {
        { FIELD("name", FIELD_TEXT, struct workspace_use, name), true },
        { FIELD("path", FIELD_TEXT, struct workspace_use, path) },
        { FIELD("ref", FIELD_TEXT, struct workspace_use, ref) },
        { FIELD("mode", FIELD_TEXT, struct workspace_use, mode) },
        { FIELD("resolution", FIELD_TEXT, struct workspace_use, resolution) },
        { FIELD("deleteMissing", FIELD_FLAG, struct workspace_use, deletes_missing) },
        { 0 },
    };
    struct plan *plan = reader->plan;
    if (json.kind <= KIND_NULL)
        return true;
    if (!(plan->workspace.name = text_of(json, reader->arena)) &&
        !read_exactly(reader, fields, json, &plan->workspace,
                      "workspace is a name or {name, path, ref, mode, resolution, deleteMissing}"))
        return false;
    if (!is_one_of(plan->workspace.mode, "branch-merge exclusive-lock none") ||
        !is_one_of(plan->workspace.resolution, "fail workspace sandbox keep-both"))
        return fail(reader->error, STATUS_INVALID_PARAMS,
                    "consistency is branch-merge, exclusive-lock or none, and a conflict's resolution fail, workspace, "
                    "sandbox or keep-both");
    for (size_t index = 0; index < plan->mount_count + plan->volume_count; index++)
        if (path_is_within(plan_mount_or_volume(plan, index)->guest, GUEST_WORKSPACE))
            return fail(reader->error, STATUS_INVALID_PARAMS,
                        "the workspace is at " GUEST_WORKSPACE ", so nothing else can be mounted there");
    return true;
}

static bool check_choices(const struct plan *plan, struct arena *arena, struct error *error)
{
    struct slice group = slice_of(plan->user), user = slice_split(&group, ':');
    if (user.size && strspn(user.data, DIGITS) == user.size && strtoull(user.data, NULL, 10) > INT32_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "a user's number may be at most %d", INT32_MAX);
    if (plan->directory && plan->directory[0] != '/')
        return fail(error, STATUS_INVALID_PARAMS, "cwd must be an absolute path");
    if (plan->network && !plan_has_host_network(plan) && strcmp(plan->network, "none") != 0)
        return fail(error, STATUS_INVALID_PARAMS, "network must be none or host");
    if (plan->hosts.count && plan_has_host_network(plan))
        return fail(error, STATUS_INVALID_PARAMS,
                    "the host's network reaches every host, so it cannot go with a list of allowed ones");
    if (plan->image && (plan->snapshot || !*plan->image || strlen(plan->image) > IMAGE_NAME_MAX))
        return fail(error, STATUS_INVALID_PARAMS, "image must have 1 to %d bytes, and a snapshot brings its own",
                    IMAGE_NAME_MAX);
    return (!plan->snapshot || check_plain_name(plan->snapshot, "snapshot", error)) &&
           (!user.data || check_plain_name(arena_text(arena, user), "user", error)) &&
           (!group.data || check_plain_name(group.data, "group", error));
}

static struct json copy_container(struct json value, struct arena *arena)
{
    return value.kind >= KIND_ARRAY ? (struct json){ slice_of(arena_text(arena, value.text)), value.kind }
                                    : (struct json){ 0 };
}

bool plan_read(struct json object, struct plan *plan, struct arena *arena, struct error *error)
{
    struct members members = { 0 };
    struct reader reader = { plan, arena, error };
    if (!fields_read(member_fields, object, &members, arena, error))
        return false;
    *plan = (struct plan){ .directory = members.directory,
                           .image = members.image,
                           .snapshot = members.snapshot,
                           .user = members.user,
                           .network = members.network };
    plan->services = copy_container(scan_get(object, "bindings"), arena);
    plan->driven = copy_container(scan_get(object, "driven"), arena);
    plan->sidecar = copy_container(scan_get(object, "sidecar"), arena);
    return (members.command.kind <= KIND_NULL || plan_read_command(members.command, &plan->command, arena, error)) &&
           plan_read_environment(members.environment, &plan->environment, arena, error) &&
           read_lists(&reader, &members) && (!members.resources.kind || read_resources(&reader, members.resources)) &&
           read_workspace(&reader, members.workspace) && check_choices(plan, arena, error);
}

struct words plan_secret_values(const struct plan *plan, struct arena *arena)
{
    struct words values = { 0 };
    for (size_t index = 0; index < plan->secret_count; index++)
        words_add(&values, plan->secrets[index].value, arena);
    return values;
}

const char *plan_branch_name(struct slice name, struct slice sandbox_id, struct arena *arena)
{
    char *branch = arena_format(arena, "%.*s-%.*s", SLICE_ARGS(slice_head(name, PLAIN_NAME_MAX)),
                                SLICE_ARGS(slice_head(sandbox_id, 8)));
    for (char *letter = branch; *letter; letter++)
        if (!strchr(letter == branch ? LETTERS DIGITS : LETTERS DIGITS "-", *letter))
            *letter = '_';
    return branch;
}

const char *plan_url_variable(const char *name, struct arena *arena)
{
    static const char *const suffixes[] = { "_API_KEY", "_AUTH_TOKEN", "_TOKEN", "_KEY", "" };
    size_t size = strlen(name), index = 0;
    while (size < strlen(suffixes[index]) || strcmp(name + size - strlen(suffixes[index]), suffixes[index]) != 0)
        index++;
    return arena_format(arena, "%.*s_BASE_URL", (int)(size - strlen(suffixes[index])), name);
}
