#include "session/harness/supervisor/templates.h"

#include <strings.h>

#define FROM_INPUT "$input."

static bool read_template(struct setting_reader *reader, struct json value, void *place)
{
    static const struct setting_key keys[] = {
        { "kind", setting_read_text, offsetof(struct requirement, kind), true },
        { "id", setting_read_text, offsetof(struct requirement, id) },
        { "scope", setting_read_text, offsetof(struct requirement, scope) },
        { "action", setting_read_text, offsetof(struct requirement, action), true },
        { 0 },
    };
    return setting_read_mapping(reader, value, keys, place);
}

bool templates_read(struct setting_reader *reader, struct json value, void *place)
{
    return setting_read_list(reader, value, read_template, sizeof(struct requirement), place);
}

/* The tool's own parser may take the first of two members, or ignore case, and so act on one that was not checked. */
static bool step_into(struct json *value, const char *name, struct actor_job *job)
{
    size_t count = 0;
    SCAN_EACH (entry, *value)
        count += strcasecmp(scan_text(entry.key, &job->arena), name) == 0;
    *value = scan_get(*value, name);
    return count == (value->kind != KIND_ABSENT) ||
           fail(&job->error, STATUS_INVALID_PARAMS, "the input must have %s once, and spelled so", name);
}

static bool fill(const char **text, bool is_required, struct tool_use *use)
{
    struct actor_job *job = use->job;
    struct json value = use->input;
    if (!slice_starts_with(slice_of(*text), SLICE(FROM_INPUT)))
        return true;
    const char *path = *text + strlen(FROM_INPUT);
    for (struct slice rest = slice_of(path); rest.data;)
        if (!step_into(&value, arena_text(&job->arena, slice_split(&rest, '.')), job))
            return false;
    *text = NULL;
    return (value.kind <= KIND_NULL && !is_required) ||
           setting_read_text(&(struct setting_reader){ &job->arena, &job->error }, value, text) ||
           fail_within(&job->error, "the input's %s", path);
}

bool templates_require(struct items templates, struct tool_use *use)
{
    ITEMS_EACH (struct requirement, template, templates) {
        struct requirement filled = *template;
        if (!fill(&filled.kind, true, use) || !fill(&filled.id, false, use) || !fill(&filled.scope, false, use) ||
            !fill(&filled.action, true, use))
            return false;
        tool_require(use, filled);
    }
    return true;
}
