/* load_skill. The model is told each skill's name and purpose, and gets its text only when it asks. */
#include "common/emit.h"
#include "session/harness/planner/sandbox.h"

#define SKILLS_DIRECTORY "/workspace/skills/"

enum {
    PURPOSE_SIZE_MAX = 1024,
};

/* The registry keeps every SKILL.md with LF, and with front matter. */
static struct slice body_of(struct slice file)
{
    struct slice fence = SLICE("\n---\n");
    const char *end = memmem(file.data, file.size, fence.data, fence.size);
    return end ? slice_after(file, (size_t)(end - file.data) + fence.size) : file;
}

static bool run_load(struct tool_use *use)
{
    struct actor_job *job = use->job;
    const char *name = scan_text(scan_get(use->input, "name"), &job->arena);
    const char *directory = arena_format(&job->arena, SKILLS_DIRECTORY "%s", name);
    OUTCOME_AUTO struct command_outcome outcome = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    if (!planner_run_command(planner_of(use), job,
                             (const char *[]){ "cat", arena_format(&job->arena, "%s/SKILL.md", directory), NULL },
                             &outcome))
        return false;
    if (!outcome.output.size || strpbrk(name, "/."))
        return fail(&job->error, STATUS_NOT_FOUND, "you have no skill '%.64s'", name);
    buffer_append(&text, body_of(buffer_slice(&outcome.output)));
    buffer_format(&text, "\n[This skill's files are in %s.]", directory);
    emit_string(use->output, NULL, buffer_slice(&text));
    return true;
}

static bool describe_skill(struct actor_job *job, struct json wanted, struct buffer *description)
{
    const char *params = arena_format(&job->arena, "{\"skill\":%.*s}", SLICE_ARGS(wanted.text));
    struct json skill;
    if (!actor_ask_for(job, THE_API_KEY, "skill.get", slice_of(params), &skill))
        return false;
    buffer_format(description, "\n- %s: %.*s", scan_text(scan_get(skill, "name"), &job->arena), PURPOSE_SIZE_MAX,
                  scan_text(scan_get(skill, "description"), &job->arena));
    return true;
}

bool planner_add_skills(struct planner *planner)
{
    struct actor_job *job = &planner->job;
    BUFFER_AUTO struct buffer description = { 0 };
    if (!scan_count(planner->conversation->skills))
        return true;
    buffer_append_text(&description, "Load the instructions of a skill, before a task that it is for. The skills are:");
    /* One that has left the registry since the spawn is no reason to end a member. */
    SCAN_EACH (entry, planner->conversation->skills)
        if (!describe_skill(job, entry.value, &description) &&
            !(planner->member.kind && job->error.status == STATUS_NOT_FOUND))
            return false;
    const struct tool tool = {
        "load_skill",
        arena_text(&job->arena, buffer_slice(&description)),
        "{\"type\":\"object\",\"properties\":{\"name\":{\"type\":\"string\"}},\"required\":[\"name\"]}",
        .run = run_load,
        .context = planner,
    };
    return toolbox_add(planner->toolbox, &tool, &job->error);
}
