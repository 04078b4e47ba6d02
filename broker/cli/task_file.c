/* What the keys of a task file mean. */
#include <errno.h>
#include <libgen.h>

#include "agent-client/commands/spawning.h"
#include "broker/cli/task_keys.h"
#include "providers/provider.h"

#define IN_REQUEST(member) offsetof(struct task_request, member)

static bool read_priority(struct task_reader *reader, const struct node *node, void *place)
{
    char *end;
    if (!key_check_kind(reader, node, NODE_SCALAR))
        return false;
    errno = 0;
    *(int64_t *)place = strtoll(node->text.data, &end, 10);
    return (node->text.size && !*end && !errno) || REFUSE(node, "priority must be a whole number");
}

const char *task_resolve_image(const char *image, const char *base, struct arena *arena)
{
    return (image && *image && strchr("./~", *image) ? spawn_resolve_path(slice_of(image), base, arena) : NULL)
               ?: image;
}

static bool read_image(struct task_reader *reader, const struct node *node, void *place)
{
    const char **image = place;
    if (!key_read_text(reader, node, image))
        return false;
    *image = task_resolve_image(*image, reader->request->base, reader->arena);
    return true;
}

/* A configuration on its way to JSON. What a flag can say is gathered as flags, and is written as they are. */
struct draft {
    struct buffer object;
    struct flags flags;
    const char *image;
};

static bool copy_member(struct task_reader *reader, const struct node *node, void *place)
{
    emit_key(place, reader->key);
    node_emit(node, place);
    return true;
}

static bool read_environment(struct task_reader *reader, const struct node *node, void *place)
{
    if (node->kind != NODE_MAPPING)
        return key_read_words(reader, node, place);
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        const char *name = item->key->text.data, *value;
        if (!key_check_kind(reader, node, NODE_MAPPING) || !key_read_text(reader, item->value, &value))
            return false;
        if (strchr(name, '='))
            return REFUSE(item->key, "'%s' cannot be the name of a variable", name);
        words_add(place, arena_format(reader->arena, "%s=%s", name, value), reader->arena);
    }
    return true;
}

#define IN_DRAFT(member) offsetof(struct draft, member)
static const struct key config_keys[] = {
    { "image", read_image, IN_DRAFT(image) },
    { "snapshot", key_read_text, IN_DRAFT(flags.snapshot) },
    { "user", key_read_text, IN_DRAFT(flags.user) },
    { "env", read_environment, IN_DRAFT(flags.environment) },
    { "secrets", key_read_words, IN_DRAFT(flags.secrets) },
    { "mounts", key_read_words, IN_DRAFT(flags.mounts) },
    { "volumes", key_read_words, IN_DRAFT(flags.volumes) },
    { "skills", key_read_words, IN_DRAFT(flags.skills) },
    { "services", key_read_words, IN_DRAFT(flags.services) },
    { "allowHosts", key_read_words, IN_DRAFT(flags.hosts) },
    { "network", key_read_text, IN_DRAFT(flags.network) },
    { "ports", key_read_words, IN_DRAFT(flags.ports) },
    { "resources", copy_member, IN_DRAFT(object) },
    { 0 },
};

/* An image alone, or a mapping. */
static bool read_config(struct task_reader *reader, const struct node *node, void *place)
{
    struct draft draft = { 0 };
    struct json *config = place;
    struct plan plan;
    emit_open(&draft.object, NULL, '{');
    bool is_read = node->kind == NODE_SCALAR ? node_is_null(node) || read_image(reader, node, &draft.image)
                                             : key_read_mapping(reader, node, config_keys, &draft);
    emit_string_if(&draft.object, "image", slice_of(draft.image));
    bool is_written = is_read && spawn_emit(NULL, (struct words){ 0 }, &draft.flags, reader->request->base,
                                            &draft.object, reader->error);
    *config = config_finish(&draft.object, reader->arena);
    buffer_fini(&draft.object);
    return is_read && ((is_written && plan_read(*config, &plan, reader->arena, reader->error)) ||
                       document_blame(&reader->document, node, reader->error));
}

static bool read_candidates(struct task_reader *reader, const struct node *node, void *place)
{
    const struct key *keys = KEYS({ "provider", key_read_text, offsetof(struct candidate, provider) },
                                  { "capabilities", key_read_words, offsetof(struct candidate, capabilities) },
                                  { "priority", read_priority, offsetof(struct candidate, priority) },
                                  { "createConfig", read_config, offsetof(struct candidate, config) });
    if (!key_check_kind(reader, node, NODE_SEQUENCE))
        return false;
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        struct candidate candidate = { 0 };
        reader->key = "a provider";
        if (item->value->kind == NODE_SCALAR ? !key_read_text(reader, item->value, &candidate.provider)
                                             : !key_read_mapping(reader, item->value, keys, &candidate))
            return false;
        if (!candidate.provider)
            return REFUSE(item->value, "this entry needs `provider: NAME`");
        BUFFER_PUSH((struct buffer *)place, candidate);
    }
    return true;
}

static bool add_to_catalog(struct task_reader *reader, const char *name, const char *provider, const struct node *node)
{
    struct catalog_entry entry = { name, provider };
    reader->key = name;
    if (!read_config(reader, node, &entry.config))
        return false;
    BUFFER_PUSH(&reader->request->catalog, entry);
    return true;
}

/* Providers stand under `providers`, or beside `default`. */
static bool read_choices(struct task_reader *reader, const char *name, const struct node *node, bool is_nested)
{
    if (!key_check_kind(reader, node, NODE_MAPPING))
        return false;
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        const char *key = item->key->text.data;
        bool is_default = !is_nested && is_spelled("default", key), nests = !is_nested && is_spelled("providers", key);
        if (!is_default && !nests && !provider_find(key))
            return REFUSE(item->key, "unknown key '%s'; the keys are %sthe names that `shoal provider ls` prints", key,
                          is_nested ? "" : "those of createConfig, or default, providers and ");
        reader->key = key;
        if (nests ? !read_choices(reader, name, item->value, true)
                  : !add_to_catalog(reader, name, is_default ? NULL : key, item->value))
            return false;
    }
    return true;
}

static bool read_catalog(struct task_reader *reader, const struct node *node, void *place)
{
    if (!key_check_kind(reader, node, NODE_MAPPING))
        return false;
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        const struct node *value = item->value;
        bool has_choices = value->kind == NODE_MAPPING && value->count && !key_find(config_keys, value->items);
        if (has_choices ? !read_choices(reader, item->key->text.data, value, false)
                        : !add_to_catalog(reader, item->key->text.data, NULL, value))
            return false;
    }
    return true;
}

static bool read_command(struct task_reader *reader, const struct node *node, void *place)
{
    struct task *task = place;
    return node->kind == NODE_SCALAR ? key_read_text(reader, node, &task->line)
                                     : key_read_words(reader, node, &task->words);
}

static bool read_mount(struct task_reader *reader, const struct node *node, void *request)
{
    return key_read_mapping(reader, node,
                            KEYS({ "mode", key_read_text, IN_REQUEST(task.mount_mode) },
                                 { "workspacePath", key_read_text, IN_REQUEST(task.workspace_path) },
                                 { "sandboxPath", key_read_text, IN_REQUEST(task.sandbox_path) }),
                            request);
}

static bool read_task(struct task_reader *reader, const struct node *node, void *request)
{
    static const struct key keys[] = {
        { "kind", key_read_text, IN_REQUEST(task.kind) },
        { "command", read_command, IN_REQUEST(task) },
        { "path", key_read_text, IN_REQUEST(task.path) },
        { "args", key_read_words, IN_REQUEST(task.arguments) },
        { "python", key_read_text, IN_REQUEST(task.python) },
        { "prompt", key_read_text, IN_REQUEST(task.prompt) },
        { "promptPath", key_read_text, IN_REQUEST(task.prompt_path) },
        { "goal", key_read_text, IN_REQUEST(task.goal) },
        { "goalPath", key_read_text, IN_REQUEST(task.goal_path) },
        { "sessionName", key_read_text, IN_REQUEST(task.session_name) },
        { "codex", key_read_text, IN_REQUEST(task.codex) },
        { "dangerouslyBypassApprovalsAndSandbox", key_read_switch, IN_REQUEST(task.bypasses_approvals) },
        { "image", read_image, IN_REQUEST(task.image) },
        { "createConfig", read_config, IN_REQUEST(task.config) },
        { "requiredCapabilities", key_read_words, IN_REQUEST(task.required) },
        { "timeout", key_read_duration, IN_REQUEST(timeout) },
        { "timeoutMs", key_read_count, IN_REQUEST(timeout) },
        { "mount", read_mount },
        { 0 },
    };
    return key_read_mapping(reader, node, keys, request) && (task_check(&reader->request->task, reader->error) ||
                                                             document_blame(&reader->document, node, reader->error));
}

static bool read_consistency(struct task_reader *reader, const struct node *node, void *request)
{
    if (node->kind == NODE_SCALAR)
        return key_read_text(reader, node, &reader->request->workspace.mode);
    return key_read_mapping(reader, node,
                            KEYS({ "mode", key_read_text, IN_REQUEST(workspace.mode) },
                                 { "conflictResolution", key_read_text, IN_REQUEST(workspace.resolution) },
                                 { "deleteMissing", key_read_switch, IN_REQUEST(deletes_missing) }),
                            request);
}

static bool read_probes(struct task_reader *reader, const struct node *node, void *place)
{
    struct written {
        const char *name, *line;
        struct number is_required;
    };
    const struct key *keys = KEYS({ "name", key_read_text, offsetof(struct written, name) },
                                  { "command", key_read_text, offsetof(struct written, line) },
                                  { "required", key_read_switch, offsetof(struct written, is_required) });
    if (!key_check_kind(reader, node, NODE_SEQUENCE))
        return false;
    for (size_t index = 0; index < node->count; index++) {
        const struct item *item = &node->items[index];
        struct written written = { 0 };
        reader->key = "a probe";
        if (!key_read_mapping(reader, item->value, keys, &written))
            return false;
        if (!written.line)
            return REFUSE(item->value, "a probe needs a command");
        struct probe probe = { written.name ?: written.line, .is_optional = !number_or(written.is_required, true) };
        WORDS_ADD(&probe.command, reader->arena, "sh", "-c", written.line);
        BUFFER_PUSH((struct buffer *)place, probe);
    }
    return true;
}

static bool read_destroy(struct task_reader *reader, const struct node *node, void *place)
{
    struct number destroys;
    return key_read_switch(reader, node, &destroys) &&
           (destroys.value || REFUSE(node, "destroySandbox cannot be false: a task's files and output are kept without "
                                           "its sandbox, and `shoal sandbox create` makes one that stays"));
}

static bool read_preflight(struct task_reader *reader, const struct node *node, void *request)
{
    if (node->kind == NODE_SCALAR)
        return key_read_switch(reader, node, &reader->request->has_preflight);
    return key_read_mapping(
        reader, node,
        KEYS({ "runtime", key_read_switch, IN_REQUEST(probes_runtime) }, { "probes", read_probes, IN_REQUEST(probes) },
             { "probeTimeoutMs", key_read_count, IN_REQUEST(probe_timeout) }, { "destroySandbox", read_destroy }),
        request);
}

bool task_file_read(struct task_request *request, const struct document *document, struct error *error)
{
    const struct key *keys =
        KEYS({ "task", read_task }, { "workspace", key_read_text, IN_REQUEST(workspace.source) },
             { "providers", read_candidates, IN_REQUEST(candidates) }, { "imageCatalog", read_catalog },
             { "consistency", read_consistency }, { "preflight", read_preflight },
             { "runId", key_read_text, IN_REQUEST(run_id) }, { "destroySandbox", read_destroy });
    struct task_reader reader = { request, *document, document->arena, error, "a task file" };
    return key_read_mapping(&reader, document->root, keys, request);
}

bool task_file_load(struct task_request *request, const char *path, struct arena *arena, struct error *error)
{
    struct document document;
    request->base = dirname(arena_text(arena, slice_of(path)));
    if (document_load(&document, path, arena, error) && task_file_read(request, &document, error))
        return true;
    error->status = STATUS_INVALID_PARAMS;
    return false;
}
