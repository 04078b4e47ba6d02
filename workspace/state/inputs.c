#include "workspace/state/inputs.h"

#include "common/buffer.h"
#include "common/spelling.h"

enum {
    NAME_BYTES_MAX = 128,
    LABEL_BYTES_MAX = 1024,
};

/* clang-format off */
#define INPUT(name, type, member) { FIELD(name, FIELD_##type, struct inputs, member) }

static const struct field fields[] = {
    INPUT("workspace", TEXT, workspace), INPUT("area", TEXT, area), INPUT("agent", TEXT, agent), INPUT("op", TEXT, op),
    INPUT("type", TEXT, type), INPUT("encoding", TEXT, encoding), INPUT("transferId", TEXT, transfer_id),
    INPUT("progressId", TEXT, progress_id), INPUT("kind", TEXT, kind), INPUT("label", TEXT, label),
    INPUT("ref", TEXT, ref), INPUT("lock", TEXT, lock), INPUT("action", TEXT, action), INPUT("branch", TEXT, branch),
    INPUT("mode", TEXT, mode), INPUT("resolution", TEXT, resolution), INPUT("as", TEXT, as), INPUT("host", TEXT, host),
    INPUT("gitBranch", TEXT, git_branch), INPUT("message", TEXT, message), INPUT("offer", TEXT, offer),
    INPUT("sql", TEXT, sql), INPUT("service", TEXT, service), INPUT("data", STRING, data),

    INPUT("path", ANY, path), INPUT("from", ANY, from), INPUT("to", ANY, to), INPUT("start", ANY, start),
    INPUT("text", ANY, text), INPUT("targetPath", ANY, target), INPUT("payload", ANY, payload),
    INPUT("metadata", ANY, metadata), INPUT("operations", ARRAY, operations), INPUT("read", ARRAY, read),
    INPUT("write", ARRAY, write), INPUT("directory", ANY, directory), INPUT("upper", ANY, upper),
    INPUT("file", ANY, file), INPUT("repository", ANY, repository), INPUT("injected", ARRAY, injected),
    INPUT("removed", ARRAY, removed), INPUT("conflictRoot", ANY, conflict_root),

    INPUT("ifMatch", NUMBER, if_match), INPUT("limit", NUMBER, limit), INPUT("offset", NUMBER, offset),
    INPUT("length", NUMBER, length), INPUT("after", NUMBER, after), INPUT("startLine", NUMBER, start_line),
    INPUT("wait", NUMBER, wait), INPUT("ttlMs", NUMBER, ttl), INPUT("timeoutMs", NUMBER, timeout),

    INPUT("recursive", FLAG, recursive), INPUT("missingOk", FLAG, missing_ok), INPUT("overwrite", FLAG, overwrite),
    INPUT("executable", FLAG, executable), INPUT("patch", FLAG, patch), INPUT("force", FLAG, force),
    INPUT("dryRun", FLAG, dry_run), INPUT("revoke", FLAG, revoke), INPUT("git", FLAG, git), INPUT("merge", FLAG, merge),
    INPUT("partial", FLAG, partial), INPUT("deleteMissing", FLAG, delete_missing),
    INPUT("automatic", FLAG, automatic),
    { 0 },
};
/* clang-format on */

bool inputs_read(struct json object, struct inputs *inputs, struct arena *arena, struct error *error)
{
    *inputs = (struct inputs){ 0 };
    if (!fields_read(fields, object, inputs, arena, error))
        return false;
    for (const struct field *field = fields; field->name.data; field++) {
        struct json *value = (void *)((char *)inputs + field->offset);
        if (field->type == FIELD_ANY && value->kind == KIND_NULL)
            *value = (struct json){ 0 };
    }
    return (slice_of(inputs->label).size <= LABEL_BYTES_MAX && slice_of(inputs->agent).size <= LABEL_BYTES_MAX) ||
           fail(error, STATUS_INVALID_PARAMS, "label and agent may have %d bytes", LABEL_BYTES_MAX);
}

bool inputs_check_name(const char *name, const char *what, struct error *error)
{
    if (!name)
        return fail(error, STATUS_INVALID_PARAMS, "Missing %s", what);
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (size && size <= NAME_BYTES_MAX && !name[size] && name[0] != '.') ||
           fail(error, STATUS_INVALID_PARAMS,
                "%s '%.200s' must be 1 to %d letters, digits, dots, dashes and underscores, and not start with a dot",
                what, name, NAME_BYTES_MAX);
}

bool inputs_choose(const char *word, const char *what, const char *const *choices, size_t *choice, struct error *error)
{
    BUFFER_AUTO struct buffer all = { 0 };
    for (*choice = 0; choices[*choice]; ++*choice) {
        if (!word || strcmp(word, choices[*choice]) == 0)
            return true;
        buffer_format(&all, "%s%s", !*choice ? "" : choices[*choice + 1] ? ", " : " or ", choices[*choice]);
    }
    return fail(error, STATUS_INVALID_PARAMS, "%s must be %s, not '%.100s'", what, buffer_text(&all), word);
}

bool inputs_host_path(struct json string, const char *what, const char **path, struct arena *arena, struct error *error)
{
    struct slice text = spelling_read(string, arena);
    while (text.size > 1 && text.data[text.size - 1] == '/')
        text.size--;
    *path = arena_text(arena, text);
    return (**path == '/' && strlen(*path) == text.size) ||
           fail(error, STATUS_INVALID_PARAMS, "%s must be an absolute path on the broker's machine", what);
}
