#include "providers/scheduler/task.h"

#include <ctype.h>
#include <strings.h>

#include "common/file.h"
#include "common/sandbox_files.h"
#include "common/utf8.h"
#include "providers/scheduler/codex.h"

#define REFUSE(...) fail(error, STATUS_INVALID_PARAMS, __VA_ARGS__)
/* Debian has only python3, and some images have only python. */
#define FIND_PYTHON "command -v python3 || command -v python"

static void run_command(const struct task *task, const char *run_id, struct words *out, struct arena *arena)
{
    if (task->line)
        WORDS_ADD(out, arena, "sh", "-c", task->line);
    words_add_all(out, task->words.items, arena);
}

static void run_python(const struct task *task, const char *run_id, struct words *out, struct arena *arena)
{
    static const char script[] = TAKE_FILE "exec \"${0:-$(" FIND_PYTHON " || echo python3)}\" \"$file\" \"$@\"";
    WORDS_ADD(out, arena, "sh", "-c", script, task->python ?: "", task_file(task, arena));
    words_add_all(out, task->arguments.items, arena);
}

/* The lists are separated by spaces. */
static const struct task_kind {
    const char *name, *sources, *extras, *needs, *programs, *optional_programs, *config;
    void (*run)(const struct task *task, const char *run_id, struct words *out, struct arena *arena);
} kinds[] = {
    { "command", "command", .run = run_command },
    /* A script that is killed loses what it has buffered, and compiled modules are not its work. */
    { "python", "path", "args python", "runtime.python", .run = run_python,
      .config = "{\"env\":{\"PYTHONUNBUFFERED\":\"1\",\"PYTHONDONTWRITEBYTECODE\":\"1\"}}" },
    { "codex.exec", "prompt promptPath", "args codex dangerouslyBypassApprovalsAndSandbox", "runtime.codex codex.exec",
      "git", .run = codex_exec },
    { "codex.goal", "goal goalPath", "args codex dangerouslyBypassApprovalsAndSandbox sessionName",
      "runtime.codex codex.goal", "git tmux bash", "gh", .run = codex_goal },
};

static const struct task_kind *kind_of(const struct task *task)
{
    for (size_t index = 0; task->kind && index < COUNT_OF(kinds); index++)
        if (strcasecmp(task->kind, kinds[index].name) == 0)
            return &kinds[index];
    return NULL;
}

static struct words split(const char *list, struct arena *arena)
{
    struct words words = { 0 };
    for (struct slice rest = slice_of(list); rest.size;)
        words_add(&words, arena_text(arena, slice_split(&rest, ' ')), arena);
    return words;
}

static bool lists(const char *list, const char *word)
{
    return slice_lists(slice_of(list), ' ', slice_of(word));
}

static bool check_text(const char *key, const char *text, struct error *error)
{
    if (strlen(text) > TASK_TEXT_MAX)
        return REFUSE("the task's %s is over %d KiB; put it in a file of the workspace", key, TASK_TEXT_MAX / 1024);
    if (!text[strspn(text, " \t\r\n")])
        return REFUSE("the task's %s is empty", key);
    return utf8_is_valid(slice_of(text)) || REFUSE("the task's %s is not UTF-8", key);
}

static bool check_members(struct task *task, struct error *error)
{
    const struct {
        const char *key, *text;
        bool is_given;
    } members[] = { { "command", task->line, task->words.count },
                    { "path", task->path },
                    { "prompt", task->prompt },
                    { "promptPath", task->prompt_path },
                    { "goal", task->goal },
                    { "goalPath", task->goal_path },
                    { "python", task->python },
                    { "codex", task->codex },
                    { "sessionName", task->session_name },
                    { "args", NULL, task->arguments.count },
                    { "dangerouslyBypassApprovalsAndSandbox", NULL, task->bypasses_approvals.given } };
    const char *source = NULL;
    for (size_t index = 0; index < COUNT_OF(members); index++) {
        const char *key = members[index].key, *text = members[index].text;
        if (!text && !members[index].is_given)
            continue;
        for (size_t each = 0; !task->kind && each < COUNT_OF(kinds); each++)
            task->kind = lists(kinds[each].sources, key) ? kinds[each].name : NULL;
        if (!task->kind)
            break;
        bool is_source = lists(kind_of(task)->sources, key);
        if (!is_source && !lists(kind_of(task)->extras, key))
            return REFUSE("a %s task takes no %s", task->kind, key);
        if (is_source && source)
            return REFUSE("give %s or %s, not both", source, key);
        if (text && !check_text(key, text, error))
            return false;
        source = is_source ? key : source;
    }
    if (!task->kind)
        return REFUSE(
            "there is nothing to run: a task needs a command, the path of a Python script, a prompt or a goal");
    return source || REFUSE("a %s task needs one of: %s", task->kind, kind_of(task)->sources);
}

static bool check_mount(const struct task *task, struct error *error)
{
    if (task->mount_mode && !lists("snapshot live", task->mount_mode))
        return REFUSE("a mount's mode is snapshot or live, not '%s'", task->mount_mode);
    return !task->sandbox_path || lists(GUEST_WORKSPACE " " GUEST_WORKSPACE "/", task->sandbox_path) ||
           REFUSE("sandboxPath cannot be '%s': a workspace is always at " GUEST_WORKSPACE, task->sandbox_path);
}

bool task_check(struct task *task, struct error *error)
{
    if (task->kind && !kind_of(task))
        return REFUSE("a task's kind is command, python, codex.exec or codex.goal, not '%s'", task->kind);
    task->kind = task->kind ? kind_of(task)->name : NULL;
    for (size_t index = 0; index < task->words.count + task->arguments.count; index++)
        if (!utf8_is_valid(slice_of(index < task->words.count ? task->words.items[index]
                                                              : task->arguments.items[index - task->words.count])))
            return REFUSE("an argument is not UTF-8");
    return check_members(task, error) && check_mount(task, error);
}

struct words task_runtime_needs(const struct task *task, struct arena *arena)
{
    return split(kind_of(task)->needs, arena);
}

struct words task_needs(const struct task *task, struct arena *arena)
{
    struct words needs = task_runtime_needs(task, arena);
    words_add(&needs, arena_format(arena, "workspace.%s", task->mount_mode ?: "snapshot"), arena);
    for (size_t index = 0; index < task->required.count; index++)
        if (!words_have(needs, task->required.items[index]))
            words_add(&needs, task->required.items[index], arena);
    return needs;
}

struct json task_default_config(const struct task *task)
{
    return (struct json){ slice_of(kind_of(task)->config ?: "{}"), KIND_OBJECT };
}

const char *task_file(const struct task *task, struct arena *arena)
{
    const char *given = task->path ?: task->prompt_path ?: task->goal_path;
    if (!given)
        return NULL;
    if (given[0] != '/')
        return path_from_root(arena_format(arena, GUEST_WORKSPACE "/%s", given), arena);
    const char *path = path_from_root(given, arena), *root = path_from_root(task->workspace_path, arena);
    return *root && path_is_within(path, root) ? arena_format(arena, GUEST_WORKSPACE "%s", path + strlen(root)) : path;
}

const char *task_session_name(const struct task *task, const char *run_id, struct arena *arena)
{
    if (kind_of(task)->run != codex_goal)
        return NULL;
    /* It also names a socket, whose path must be short. */
    char *name = arena_format(arena, "%s%.48s", task->session_name ? "" : "goal_", task->session_name ?: run_id);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) || *letter == '-' ? *letter : '_';
    return name;
}

struct words task_command(const struct task *task, const char *run_id, struct arena *arena)
{
    struct words command = { 0 };
    kind_of(task)->run(task, run_id, &command, arena);
    return command;
}

static void add_probe(struct buffer *probes, const char *name, const char *program, bool is_optional,
                      struct arena *arena)
{
    struct probe probe = { name, .is_optional = is_optional };
    WORDS_ADD(&probe.command, arena, "sh", "-c", program ? "command -v -- \"$0\"" : FIND_PYTHON, program);
    BUFFER_PUSH(probes, probe);
}

void task_probes(const struct task *task, struct buffer *probes, struct arena *arena)
{
    const struct task_kind *kind = kind_of(task);
    if (lists(kind->extras, "python"))
        add_probe(probes, "python", task->python, false, arena);
    if (lists(kind->extras, "codex"))
        add_probe(probes, "codex", task->codex ?: "codex", false, arena);
    struct words programs = split(kind->programs, arena);
    words_add_all(&programs, split(kind->optional_programs, arena).items, arena);
    for (size_t index = 0; index < programs.count; index++)
        add_probe(probes, programs.items[index], programs.items[index], !lists(kind->programs, programs.items[index]),
                  arena);
}
