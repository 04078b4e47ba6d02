#include "providers/skills/skills.h"

#include "common/clock.h"
#include "common/emit.h"
#include "providers/skills/edition.h"
#include "providers/skills/limits.h"
#include "providers/skills/registry.h"
#include "providers/skills/unicode.h"

struct query {
    const char *skill, *search;
    struct number offset, limit;
};

static bool run_list(struct actor_job *job)
{
    static const struct field fields[] = {
        { FIELD("search", FIELD_TEXT, struct query, search) },
        { FIELD("offset", FIELD_NUMBER, struct query, offset) },
        { FIELD("limit", FIELD_NUMBER, struct query, limit) },
        { 0 },
    };
    struct query query = { 0 };
    REGISTRY_AUTO struct registry registry = { .lock = -1 };
    if (!fields_read(fields, job->params, &query, &job->arena, &job->error) || !registry_open(&registry, job, false))
        return false;
    if (slice_of(query.search).size > SKILL_DESCRIPTION_SIZE_MAX)
        return fail(&job->error, STATUS_TOO_LARGE, "a search may have %d bytes", SKILL_DESCRIPTION_SIZE_MAX);
    uint64_t total = 0, end = query.offset.value + lesser(number_or(query.limit, SKILL_PAGE_MAX), SKILL_PAGE_MAX);
    emit_open(&job->result, "skills", '[');
    for (size_t index = registry.count; index-- > 0;) {
        const struct skill *skill = &registry.skills[index];
        if (query.search && !unicode_contains(skill->name, query.search) &&
            !unicode_contains(skill->description, query.search))
            continue;
        if (total >= query.offset.value && total < end)
            skill_emit_element(skill, &job->result);
        total++;
    }
    emit_close(&job->result, ']');
    emit_number(&job->result, "total", total);
    return true;
}

/* Opens the registry, and finds the skill that the job names. */
static const struct skill *open_at_skill(struct registry *registry, struct actor_job *job, bool will_change)
{
    static const struct field fields[] = { { FIELD("skill", FIELD_TEXT, struct query, skill), true }, { 0 } };
    struct query query = { 0 };
    bool is_open =
        registry_open(registry, job, will_change) && fields_read(fields, job->params, &query, &job->arena, &job->error);
    return is_open ? registry_find(registry, query.skill) : NULL;
}

static bool run_get(struct actor_job *job)
{
    REGISTRY_AUTO struct registry registry;
    const struct skill *skill = open_at_skill(&registry, job, false);
    if (skill)
        skill_emit(skill, &job->result);
    return skill;
}

static bool run_remove(struct actor_job *job)
{
    REGISTRY_AUTO struct registry registry;
    const struct skill *skill = open_at_skill(&registry, job, true);
    emit_boolean(&job->result, "ok", true);
    return skill && registry_remove(&registry, skill);
}

const struct actor_method skill_jobs[] = {
    { "skill.add", skill_run_add },       { "skill.list", run_list },     { "skill.get", run_get },
    { "skill.update", skill_run_update }, { "skill.remove", run_remove }, { 0 },
};
