#include "providers/skills/edition.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/transfer.h"
#include "common/tree.h"
#include "providers/skills/front_matter.h"
#include "providers/skills/git.h"
#include "providers/skills/layout.h"
#include "providers/skills/limits.h"
#include "providers/skills/unicode.h"

struct request {
    const char *skill, *name, *description;
    const char *transfer_id, *url, *branch, *source_name;
    struct number replace, timeout_ms;
};

struct addition {
    struct actor_job *job;
    struct request request;
    struct bundle bundle;
    struct bundle_usage usage;
    struct skill *skills;
    size_t count;
};

static bool read_request(struct actor_job *job, const struct field *fields, struct request *request)
{
    if (!fields_read(fields, job->params, request, &job->arena, &job->error))
        return false;
    request->name = request->name ? unicode_compose(request->name, &job->arena) : NULL;
    return (!request->name || skill_check_name(request->name, &job->error)) &&
           (!request->description || skill_check_description(request->description, &job->error));
}

/* A new file, since the old one may share its content with another name. */
static bool write_skill_file(struct actor_job *job, const char *directory, const struct skill_file *file,
                             const struct skill *skill)
{
    BUFFER_AUTO struct buffer text = { 0 };
    if (!skill_file_write(file, skill->name, skill->description, &text, &job->error))
        return fail_within(&job->error, "SKILL.md of '%s'", skill->name);
    const char *path = arena_format(&job->arena, "%s/SKILL.md", directory);
    unlink(path);
    DESCRIPTOR_AUTO int written = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (written >= 0 && descriptor_write_all(written, buffer_slice(&text)) && fchmod(written, 0644) == 0) ||
           fail_errno(&job->error, "cannot write %s", path);
}

static bool fail_as_taken(struct actor_job *job, const char *name, const char *advice)
{
    return fail(&job->error, STATUS_NAME_IN_USE, "there is a skill '%s' already%s", name, advice);
}

/* The last component of a path or a URL, without its extension. */
static const char *stem_of(const char *path, struct arena *arena)
{
    struct slice stem = NO_SLICE;
    for (struct slice rest = slice_of(path), name; rest.data;)
        if ((name = slice_split(&rest, '/')).size)
            stem = slice_split(&name, '.');
    return arena_text(arena, stem);
}

/* What a skill with no name is called after. */
static const char *namesake_of(const struct skill_root *root, const char *source_name)
{
    if (strcasecmp(basename(root->entry->path), "SKILL.md") != 0)
        return root->entry->path;
    return *root->prefix ? root->prefix : source_name;
}

static bool choose_name(struct addition *addition, const struct skill_root *root, const struct skill_file *file,
                        struct skill *skill)
{
    struct actor_job *job = addition->job;
    const struct request *request = &addition->request;
    const char *name = request->name ?: file->name, *source_name = request->source_name ?: request->url;
    if (!name && !root->entry)
        return fail(&job->error, STATUS_INVALID_PARAMS, "the source has no SKILL.md");
    if (!name && !source_name)
        return fail(&job->error, STATUS_INVALID_PARAMS, "the front matter has no name, and none was given");
    skill->name = unicode_compose(name ?: stem_of(namesake_of(root, source_name), &job->arena), &job->arena);
    if (skill_check_name(skill->name, &job->error))
        return true;
    return name ? fail_within(&job->error, "line %zu", file->name_line)
                : fail_within(&job->error, "the front matter has no name");
}

static bool prepare_skill(struct addition *addition, const struct skill_root *root, struct skill *skill)
{
    struct actor_job *job = addition->job;
    const struct request *request = &addition->request;
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer bytes = { 0 };
    struct skill_file file;
    if (!layout_read(&addition->bundle, root, &bytes))
        return false;
    *skill = (struct skill){ .url = request->url, .branch = request->branch };
    if (!skill_file_read(&file, buffer_slice(&bytes), &arena, &job->error) ||
        !choose_name(addition, root, &file, skill))
        return root->entry && fail_within(&job->error, "%.200s", root->entry->path);
    skill->description = arena_text(&job->arena, slice_of(request->description ?: file.description));
    const char *directory = draft_new_edition(addition->bundle.draft, skill, job);
    return directory && layout_build(&addition->bundle, root, directory, &addition->usage) &&
           write_skill_file(job, directory, &file, skill) && draft_sync_edition(addition->bundle.draft, skill, job);
}

static bool prepare_skills(struct addition *addition)
{
    struct actor_job *job = addition->job;
    BUFFER_AUTO struct buffer found = { 0 };
    if (!layout_find(&addition->bundle, &found))
        return false;
    const struct skill_root *roots = BUFFER_ITEMS(&found, struct skill_root);
    size_t count = addition->count = BUFFER_COUNT(&found, struct skill_root);
    if (count > 1 && (addition->request.name || addition->request.description))
        return fail(&job->error, STATUS_INVALID_PARAMS, "a name or a description is for one skill, and there are %zu",
                    count);
    struct skill *skills = addition->skills = arena_zeroed(&job->arena, count * sizeof *skills);
    for (size_t index = 0; index < count; index++) {
        if (!prepare_skill(addition, &roots[index], &skills[index]))
            return false;
        for (size_t other = 0; other < index; other++)
            if (strcmp(skills[other].name, skills[index].name) == 0)
                return fail(&job->error, STATUS_INVALID_PARAMS, "%.200s and %.200s are both called '%s'",
                            roots[other].prefix, roots[index].prefix, skills[index].name);
    }
    return true;
}

static bool check_room(const struct addition *addition, const struct registry *registry)
{
    size_t total = registry->count;
    for (size_t index = 0; index < addition->count; index++) {
        const struct skill *old = registry_named(registry, addition->skills[index].name);
        if (old && !addition->request.replace.value)
            return fail_as_taken(addition->job, old->name, "; --replace replaces it");
        total += !old;
    }
    return total <= SKILLS_MAX ||
           fail(&addition->job->error, STATUS_LIMIT_REACHED, "the registry may hold %d skills", SKILLS_MAX);
}

static bool store_skills(struct addition *addition)
{
    struct actor_job *job = addition->job;
    REGISTRY_AUTO struct registry registry;
    if (!registry_open(&registry, job, true) || !check_room(addition, &registry))
        return false;
    emit_open(&job->result, "skills", '[');
    for (size_t index = 0; index < addition->count; index++) {
        struct skill *skill = &addition->skills[index];
        if (!registry_store(&registry, skill, registry_named(&registry, skill->name), addition->bundle.draft))
            return index && fail_within(&job->error, "only %zu of the %zu skills were added", index, addition->count);
        skill_emit_element(skill, &job->result);
    }
    emit_close(&job->result, ']');
    return true;
}

static bool unpack_repository(struct addition *addition)
{
    struct request *request = &addition->request;
    struct git_source source;
    if (!git_source_init(&source, request->url, request->branch, addition->job))
        return false;
    request->url = source.url;
    uint64_t timeout_ms = lesser(request->timeout_ms.value ?: SOURCE_FETCH_MAX_MS, SOURCE_FETCH_MAX_MS);
    return git_source_fetch(&source, &addition->bundle, timeout_ms) ||
           fail_within(&addition->job->error, "%.200s", source.url);
}

static bool unpack_source(struct addition *addition)
{
    struct actor_job *job = addition->job;
    const struct request *request = &addition->request;
    if (!request->url == !request->transfer_id)
        return fail(&job->error, STATUS_INVALID_PARAMS, "give either transferId or url");
    if (request->url)
        return unpack_repository(addition);
    if (request->branch)
        return fail(&job->error, STATUS_INVALID_PARAMS, "a branch goes only with a git URL");
    DESCRIPTOR_AUTO int file = transfer_open(job, request->transfer_id, O_RDONLY, &job->error);
    struct stat status = { 0 };
    return file >= 0 && (fstat(file, &status) == 0 || fail_errno(&job->error, "cannot read the transfer")) &&
           bundle_charge(&(struct bundle_usage){ 0 }, (uint64_t)status.st_size, 0, &job->error) &&
           bundle_unpack(&addition->bundle, file);
}

bool skill_run_add(struct actor_job *job)
{
    static const struct field fields[] = {
        { FIELD("transferId", FIELD_TEXT, struct request, transfer_id) },
        { FIELD("sourceName", FIELD_TEXT, struct request, source_name) },
        { FIELD("url", FIELD_TEXT, struct request, url) },
        { FIELD("branch", FIELD_TEXT, struct request, branch) },
        { FIELD("timeoutMs", FIELD_NUMBER, struct request, timeout_ms) },
        { FIELD("name", FIELD_TEXT, struct request, name) },
        { FIELD("description", FIELD_TEXT, struct request, description) },
        { FIELD("replace", FIELD_FLAG, struct request, replace) },
        { 0 },
    };
    DRAFT_AUTO struct draft draft;
    struct addition addition = { job, .bundle = { job, &draft } };
    bool is_unpacked =
        draft_open(&draft, job) && read_request(job, fields, &addition.request) && unpack_source(&addition);
    transfer_remove(job, scan_text(scan_get(job->params, "transferId"), &job->arena));
    return is_unpacked && prepare_skills(&addition) && store_skills(&addition);
}

/* Agents read the name and the description from SKILL.md, so a change of either needs new files. */
static bool copy_edition(struct actor_job *job, const char *from, const struct draft *draft, struct skill *skill)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    struct skill_file file;
    const char *directory = draft_new_edition(draft, skill, job);
    return directory && tree_copy(from, directory, &job->error) &&
           file_read(AT_FDCWD, arena_format(&job->arena, "%s/SKILL.md", from), SKILL_FILE_SIZE_MAX, &bytes,
                     &job->error) &&
           skill_file_read(&file, buffer_slice(&bytes), &job->arena, &job->error) &&
           write_skill_file(job, directory, &file, skill) && draft_sync_edition(draft, skill, job);
}

bool skill_run_update(struct actor_job *job)
{
    static const struct field fields[] = {
        { FIELD("skill", FIELD_TEXT, struct request, skill), true },
        { FIELD("name", FIELD_TEXT, struct request, name) },
        { FIELD("description", FIELD_TEXT, struct request, description) },
        { 0 },
    };
    struct request request = { 0 };
    DRAFT_AUTO struct draft draft;
    if (!draft_open(&draft, job) || !read_request(job, fields, &request))
        return false;
    REGISTRY_AUTO struct registry registry;
    const struct skill *old = registry_open(&registry, job, true) ? registry_find(&registry, request.skill) : NULL;
    if (!old)
        return false;
    struct skill skill = *old;
    skill.name = request.name ?: old->name;
    skill.description = request.description ?: old->description;
    if ((registry_named(&registry, skill.name) ?: old) != old)
        return fail_as_taken(job, skill.name, "");
    if (!copy_edition(job, registry_directory(&registry, old), &draft, &skill) ||
        !registry_store(&registry, &skill, old, &draft))
        return false;
    skill_emit(&skill, &job->result);
    return true;
}
