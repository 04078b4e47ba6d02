/* What a driven agent gets from the host: its program, a copy of the user's settings, and a directory that lasts. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/driver_files.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/redact.h"
#include "providers/credentials.h"
#include "providers/launch.h"

enum {
    SETTINGS_SIZE_MAX = 256 * 1024,
    SHEBANG_SIZE_MAX = 256,
};

/* A file of this name, beside a program's bin directory, marks the two as parts of one installation. */
static const char *const installation_marks[] = { "pyvenv.cfg", "codex-package.json" };

static const char *driven_text(const struct launch *launch, const char *key)
{
    return scan_text(scan_get(launch->plan->driven, key), launch->arena);
}

static bool has_own_programs(const struct launch *launch)
{
    return launch->image || launch->order->provider->capabilities & CAN_RUN_REMOTELY;
}

static const char *real_program(const char *path, struct arena *arena)
{
    char real[PATH_MAX];
    struct stat status;
    bool is_program = path[0] == '/' && realpath(path, real) && stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
                      access(real, X_OK) == 0;
    return is_program ? arena_text(arena, slice_of(real)) : NULL;
}

/* On the PATH of whoever asked for the spawn, and then on the broker's. Gives the real path. */
static const char *find_program(const struct launch *launch, const char *name)
{
    struct arena *arena = launch->arena;
    const char *found = strchr(name, '/') ? real_program(name, arena) : NULL;
    const char *places = arena_format(arena, "%s:%s", driven_text(launch, "PATH"), variable("PATH") ?: "");
    for (struct slice rest = slice_of(places); rest.data && !found && !strchr(name, '/');) {
        struct slice directory = slice_split(&rest, ':');
        found =
            directory.size ? real_program(arena_format(arena, "%.*s/%s", SLICE_ARGS(directory), name), arena) : NULL;
    }
    return found;
}

/* As little as will run: the file, its marked installation, or for a script the packages that it may load. */
static const char *installation_of(const char *program, bool is_script, struct arena *arena)
{
    const char *packages = strstr(program, "/node_modules/");
    if (packages && is_script)
        return arena_format(arena, "%.*s/node_modules", (int)(packages - program), program);
    char *root = arena_text(arena, slice_of(program));
    for (int count = 0; count < 2 && strrchr(root, '/'); count++)
        *strrchr(root, '/') = '\0';
    for (size_t index = 0; index < COUNT_OF(installation_marks); index++)
        if (*root && access(arena_format(arena, "%s/%s", root, installation_marks[index]), F_OK) == 0)
            return root;
    return program;
}

/* At the path that it has on the host, which is the one that its links and its first line name. */
static bool show_installed(struct launch *launch, const char *path, struct error *error)
{
    static const char *const shown_anyway[] = { "/usr", "/bin", "/sbin", "/lib", "/lib64" };
    for (size_t index = 0; index < COUNT_OF(shown_anyway); index++)
        if (path_is_within(path, shown_anyway[index]))
            return true;
    for (size_t index = 0; index < BUFFER_COUNT(&launch->shown, struct shown); index++) {
        const struct mount *mount = &BUFFER_ITEMS(&launch->shown, struct shown)[index].mount;
        if (strcmp(mount->host, mount->guest) == 0 && path_is_within(path, mount->guest))
            return true;
    }
    return launch_show_asked(launch, (struct shown){ { path, path, true }, .is_the_users = true }, error);
}

/* The program that a script's first line names, also through env; NULL for a file that is no script. */
static const char *interpreter_of(const char *program, struct arena *arena)
{
    char *line = arena_zeroed(arena, SHEBANG_SIZE_MAX + 1), *rest;
    DESCRIPTOR_AUTO int file = open(program, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, line, SHEBANG_SIZE_MAX) < 2 || strncmp(line, "#!", 2) != 0)
        return NULL;
    line[strcspn(line, "\r\n")] = '\0';
    const char *word = strtok_r(line + 2, " \t", &rest);
    if (!word || strcmp(basename(word), "env") != 0)
        return word;
    while ((word = strtok_r(NULL, " \t", &rest)) && (word[0] == '-' || strchr(word, '=')))
        continue;
    return word;
}

static bool show_interpreter(struct launch *launch, const char *program, const char *name, struct error *error)
{
    const char *real = find_program(launch, name);
    if (!real)
        return fail(error, STATUS_NOT_FOUND, "%s needs %s, which is not installed or not on the PATH", program, name);
    if (!strchr(name, '/'))
        launch_show_own(launch, real, arena_format(launch->arena, GUEST_BIN "/%s", name));
    return show_installed(launch, installation_of(real, false, launch->arena), error);
}

static bool provide_program(struct launch *launch, const char *name, bool is_isolated, struct error *error)
{
    const char *program = find_program(launch, name);
    if (!program)
        return fail(error, STATUS_NOT_FOUND,
                    "the program %s is missing: install it on the PATH, or give an --image that has it", name);
    launch_set_variable(launch, PROGRAM_VARIABLE, program);
    const char *interpreter = interpreter_of(program, launch->arena);
    return !is_isolated || (show_installed(launch, installation_of(program, interpreter, launch->arena), error) &&
                            (!interpreter || show_interpreter(launch, program, interpreter, error)));
}

static bool copy_setting(struct launch *launch, const char *name, struct buffer *json, struct error *error)
{
    BUFFER_AUTO struct buffer content = { 0 }, cleaned = { 0 };
    const char *path = arena_format(launch->arena, "%s/%s", driven_text(launch, "HOME"), name);
    if (access(path, R_OK) != 0)
        return true;
    if (!file_read(AT_FDCWD, path, SETTINGS_SIZE_MAX, &content, error))
        return false;
    credentials_blank(buffer_slice(&content), &cleaned);
    emit_foreign_key(json, slice_of(name));
    emit_string(json, NULL,
                redact_text(plan_secret_values(launch->plan, launch->arena), buffer_slice(&cleaned), launch->arena));
    return true;
}

/* One file of JSON, from which the driver makes copies that belong to the sandbox's user. */
static bool provide_settings(struct launch *launch, struct error *error)
{
    const char *path = arena_format(launch->arena, "%s/settings", launch->files);
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    SCAN_EACH (entry, scan_get(launch->plan->driven, "settings"))
        if (*driven_text(launch, "HOME") && !copy_setting(launch, scan_text(entry.value, launch->arena), &json, error))
            return false;
    emit_close(&json, '}');
    launch_show_own(launch, path, GUEST_SETTINGS);
    return (file_write(path, buffer_slice(&json)) && chmod(path, 0644) == 0) ||
           fail_errno(error, "cannot write %s", path);
}

/* A container starts without the program too, and its queries then say that it is missing. */
static bool provide_for_sidecar(struct launch *launch, bool is_isolated, struct error *error)
{
    const char *name = scan_text(scan_get(launch->plan->sidecar, "program"), launch->arena);
    launch_set_variable(launch, PROGRAM_VARIABLE, name);
    return has_own_programs(launch) || !find_program(launch, name) || provide_program(launch, name, is_isolated, error);
}

bool launch_provide_agent(struct launch *launch, struct error *error)
{
    const struct provider *provider = launch->order->provider;
    bool is_isolated = provider->capabilities & CAN_ISOLATE;
    const char *state = SANDBOX_PATH(launch->sandbox, STATE_DIRECTORY);
    if (!launch->plan->driven.kind)
        return !launch->plan->sidecar.kind || provide_for_sidecar(launch, is_isolated, error);
    const char *name = words_of(scan_get(launch->plan->driven, "command"), launch->arena).items[0];
    /* By its path, since the plan may set another PATH. */
    launch->plan->command.items[0] = is_isolated ? GUEST_AGENT : launch->agent_program;
    launch_set_variable(launch, STATE_VARIABLE, is_isolated ? GUEST_STATE : state);
    launch_show(launch, (struct shown){ { state, GUEST_STATE } });
    if (provider->capabilities & CAN_SWITCH_USERS)
        words_add(&launch->owned, GUEST_STATE, launch->arena);
    bool has_program = !scan_string_is(scan_get(launch->plan->driven, "protocol"), SLICE(PLANNER_PROTOCOL));
    /* In an image, the driver looks for the program on the PATH. */
    return directory_make(state, error) && (!is_isolated || provide_settings(launch, error)) &&
           (has_own_programs(launch) || !has_program || provide_program(launch, name, is_isolated, error));
}
