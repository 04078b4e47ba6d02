#include "providers/skills/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/actor_content.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/log.h"
#include "common/tree.h"
#include "providers/skills/skills.h"
#include "providers/skills/unicode.h"

#define SPACE "@skills"
#define DRAFT_PREFIX "draft-"

enum {
    ID_SIZE = 32,
    SETTLED_SECONDS = 3600,
    LISTED_NAMES_SIZE_MAX = 300, /* So that they fit in an error. */
};

static const char *new_id(struct arena *arena)
{
    char *id = arena_zeroed(arena, ID_SIZE + 1);
    random_hex(id, ID_SIZE);
    return id;
}

/* -1 with errno set. */
static int open_locked(const char *path, int operation)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    while (directory >= 0 && flock(directory, operation) < 0)
        if (errno != EINTR)
            descriptor_close(&directory);
    return directory;
}

static const char *registry_path(struct actor_job *job)
{
    return arena_format(&job->arena, "%s/skills%s%s", content_directory(job->data_dir, &job->arena),
                        tenant_is_operator(&job->tenant) ? "" : "/" SKILLS_OF_TENANT, job->tenant.name);
}

static bool lock_registry(struct registry *registry, struct actor_job *job, int operation)
{
    *registry = (struct registry){ job, registry_path(job), .lock = -1 };
    return content_check(job) && directory_make(registry->path, &job->error) &&
           ((registry->lock = open_locked(registry->path, operation)) >= 0 ||
            fail_errno(&job->error, "cannot lock %s", registry->path));
}

bool draft_open(struct draft *draft, struct actor_job *job)
{
    /* The lock keeps the sweep away between making the draft and locking it. */
    REGISTRY_AUTO struct registry registry;
    *draft = (struct draft){ .directory = -1 };
    if (!lock_registry(&registry, job, LOCK_SH))
        return false;
    draft->path = arena_format(&job->arena, "%s/" DRAFT_PREFIX "%s", registry.path, new_id(&job->arena));
    return (mkdir(draft->path, 0700) == 0 && (draft->directory = open_locked(draft->path, LOCK_EX)) >= 0) ||
           fail_errno(&job->error, "cannot make %s", draft->path);
}

void draft_close(struct draft *draft)
{
    struct error error;
    if (draft->path && !tree_remove(draft->path, &error))
        log_warning("%s", error.text);
    descriptor_close(&draft->directory);
}

const char *draft_new_edition(const struct draft *draft, struct skill *skill, struct actor_job *job)
{
    skill->files = new_id(&job->arena);
    const char *path = arena_format(&job->arena, "%s/%s", draft->path, skill->files);
    return directory_make(path, &job->error) ? arena_format(&job->arena, "%s/%s", path, skill->name) : NULL;
}

/* False with errno set. */
static bool sync_tree(int parent, const char *name)
{
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    for (const char *entry; (entry = listing_next(listing));)
        if (!sync_tree(dirfd(listing), entry))
            return false;
    DESCRIPTOR_AUTO int file = listing || errno == ENOTDIR ? openat(parent, name, O_RDONLY | O_CLOEXEC) : -1;
    return file >= 0 && fsync(file) == 0;
}

bool draft_sync_edition(const struct draft *draft, const struct skill *skill, struct actor_job *job)
{
    return sync_tree(draft->directory, skill->files) || fail_errno(&job->error, "cannot write '%s'", skill->name);
}

static bool read_record(struct json entry, struct skill *skill, struct actor_job *job)
{
    static const struct field fields[] = {
        { FIELD("id", FIELD_TEXT, struct skill, id), true },
        { FIELD("name", FIELD_TEXT, struct skill, name), true },
        { FIELD("description", FIELD_TEXT, struct skill, description) },
        { FIELD("files", FIELD_TEXT, struct skill, files), true },
        { FIELD("url", FIELD_TEXT, struct skill, url) },
        { FIELD("branch", FIELD_TEXT, struct skill, branch) },
        { FIELD("createdMs", FIELD_NUMBER, struct skill, created_ms) },
        { FIELD("updatedMs", FIELD_NUMBER, struct skill, updated_ms) },
        { 0 },
    };
    *skill = (struct skill){ .description = "", .version = scan_number(scan_get(entry, "version")) };
    return fields_read(fields, scan_get(entry, "value"), skill, &job->arena, &job->error) ||
           fail_within(&job->error, "a skill's record is damaged");
}

bool registry_open(struct registry *registry, struct actor_job *job, bool will_change)
{
    struct json entries;
    if (!lock_registry(registry, job, will_change ? LOCK_EX : LOCK_SH) || !state_list(job, SPACE, NO_SLICE, &entries))
        return false;
    registry->skills = arena_zeroed(&job->arena, scan_count(entries) * sizeof *registry->skills);
    SCAN_EACH (entry, entries)
        if (!read_record(entry.value, &registry->skills[registry->count++], job))
            return false;
    return true;
}

void registry_close(struct registry *registry)
{
    /* A child that is just being started has a copy of the descriptor, so closing alone might not unlock. */
    if (registry->lock >= 0)
        flock(registry->lock, LOCK_UN);
    descriptor_close(&registry->lock);
}

const struct skill *registry_named(const struct registry *registry, const char *name)
{
    for (size_t index = 0; index < registry->count; index++)
        if (strcmp(registry->skills[index].name, name) == 0)
            return &registry->skills[index];
    return NULL;
}

static void explain_missing(const struct registry *registry, const char *name)
{
    BUFFER_AUTO struct buffer names = { 0 };
    size_t index = 0;
    for (; index < registry->count && names.size < LISTED_NAMES_SIZE_MAX; index++)
        buffer_format(&names, "%s%s", index ? ", " : "the skills are ", registry->skills[index].name);
    if (index < registry->count)
        buffer_format(&names, " and %zu more", registry->count - index);
    error_set(&registry->job->error, STATUS_NOT_FOUND, "there is no skill '%.100s'; %s", name,
              index ? buffer_text(&names) : "add one with `shoal skill add`");
}

const struct skill *registry_find(const struct registry *registry, const char *name)
{
    for (size_t index = 0; index < registry->count; index++)
        if (strcmp(registry->skills[index].id, name) == 0)
            return &registry->skills[index];
    const struct skill *skill = registry_named(registry, unicode_compose(name, &registry->job->arena));
    if (!skill)
        explain_missing(registry, name);
    return skill;
}

const char *registry_directory(const struct registry *registry, const struct skill *skill)
{
    return arena_format(&registry->job->arena, "%s/%s/%s", registry->path, skill->files, skill->name);
}

static void emit_identity(const struct skill *skill, struct buffer *out)
{
    emit_text(out, "id", skill->id);
    emit_text(out, "name", skill->name);
    emit_text(out, "description", skill->description);
    emit_string_if(out, "url", slice_of(skill->url));
    emit_string_if(out, "branch", slice_of(skill->branch));
}

void skill_emit(const struct skill *skill, struct buffer *out)
{
    emit_identity(skill, out);
    emit_time(out, "createdAt", skill->created_ms.value);
    emit_time(out, "updatedAt", skill->updated_ms.value);
}

void skill_emit_element(const struct skill *skill, struct buffer *out)
{
    emit_open(out, NULL, '{');
    skill_emit(skill, out);
    emit_close(out, '}');
}

static bool write_record(struct actor_job *job, const struct skill *skill)
{
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    emit_identity(skill, &record);
    emit_text(&record, "files", skill->files);
    emit_number(&record, "createdMs", skill->created_ms.value);
    emit_number(&record, "updatedMs", skill->updated_ms.value);
    emit_close(&record, '}');
    return state_set(job, SPACE, slice_of(skill->id), buffer_slice(&record), IF_VERSION(skill->version));
}

static bool announce(struct actor_job *job, const char *type, const struct skill *skill)
{
    BUFFER_AUTO struct buffer data = { 0 };
    emit_open(&data, NULL, '{');
    emit_identity(skill, &data);
    emit_close(&data, '}');
    return actor_note(job, SPACE, skill->name, type, buffer_slice(&data));
}

/* What is locked, or cannot be removed now, is left for the sweep. */
static void discard_files(const struct registry *registry, const struct skill *skill)
{
    const char *path = arena_format(&registry->job->arena, "%s/%s", registry->path, skill->files);
    DESCRIPTOR_AUTO int lock = open_locked(path, LOCK_EX | LOCK_NB);
    struct error error;
    if (lock >= 0 && !tree_remove(path, &error))
        log_warning("%s", error.text);
}

bool registry_store(struct registry *registry, struct skill *skill, const struct skill *old, const struct draft *draft)
{
    struct actor_job *job = registry->job;
    skill->id = old ? old->id : new_id(&job->arena);
    skill->version = old ? old->version : 0;
    skill->updated_ms.value = greater(clock_wall_ms(), old ? old->updated_ms.value + 1 : 0);
    skill->created_ms = old ? old->created_ms : skill->updated_ms;
    DESCRIPTOR_AUTO int data = openat(registry->lock, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (data < 0 || renameat(draft->directory, skill->files, registry->lock, skill->files) < 0 ||
        fsync(registry->lock) < 0 || fsync(data) < 0)
        return fail_errno(&job->error, "cannot store '%s'", skill->name);
    if (!write_record(job, skill)) {
        /* A write whose answer was lost may yet have been stored. The sweep will know. */
        if (job->error.status != STATUS_UNAVAILABLE && job->error.status != STATUS_STORE_UNAVAILABLE)
            discard_files(registry, skill);
        return false;
    }
    if (old)
        discard_files(registry, old);
    return announce(job, old ? "skill.updated" : "skill.added", skill);
}

bool registry_remove(struct registry *registry, const struct skill *skill)
{
    if (!state_delete(registry->job, SPACE, slice_of(skill->id), IF_VERSION(skill->version)))
        return false;
    discard_files(registry, skill);
    return announce(registry->job, "skill.removed", skill);
}

const char *skills_locate(struct actor_job *job, const char *name)
{
    REGISTRY_AUTO struct registry registry;
    const struct skill *skill = registry_open(&registry, job, false) ? registry_find(&registry, name) : NULL;
    return skill ? registry_directory(&registry, skill) : NULL;
}

static bool is_orphan(const struct registry *registry, const char *name)
{
    for (size_t index = 0; index < registry->count; index++)
        if (strcmp(registry->skills[index].files, name) == 0)
            return false;
    bool is_draft = slice_starts_with(slice_of(name), SLICE(DRAFT_PREFIX));
    return is_hex(name + (is_draft ? strlen(DRAFT_PREFIX) : 0), ID_SIZE);
}

/* Not every shared file system shows one machine the locks that another holds on a directory. */
static bool may_be_anothers(struct actor_job *job, const char *path)
{
    struct stat status;
    return content_apart(job->data_dir, &job->arena) && lstat(path, &status) == 0 &&
           status.st_ctime + SETTLED_SECONDS > time(NULL);
}

bool skills_sweep(struct actor_job *job, bool is_dry_run, struct words *removed)
{
    if (access(registry_path(job), F_OK) != 0)
        return true;
    REGISTRY_AUTO struct registry registry;
    if (!registry_open(&registry, job, true))
        return false;
    LISTING_AUTO DIR *listing = listing_open(registry.lock, ".");
    for (const char *name; (name = listing_next(listing));) {
        const char *path = arena_format(&job->arena, "%s/%s", registry.path, name);
        DESCRIPTOR_AUTO int lock =
            is_orphan(&registry, name) && !may_be_anothers(job, path) ? open_locked(path, LOCK_EX | LOCK_NB) : -1;
        if (lock < 0)
            continue;
        if (!is_dry_run && !tree_remove(path, &job->error))
            return false;
        words_add(removed, path, &job->arena);
    }
    return listing || fail_errno(&job->error, "cannot list %s", registry.path);
}
