#include "providers/plan.h"

#include "common/emit.h"
#include "common/file.h"

struct members {
    struct json command, environment, mounts;
    const char *directory;
};

static const struct field member_fields[] = {
    { FIELD("command", FIELD_ARRAY, struct members, command), true },
    { FIELD("env", FIELD_OBJECT, struct members, environment) },
    { FIELD("mounts", FIELD_ARRAY, struct members, mounts) },
    { FIELD("cwd", FIELD_TEXT, struct members, directory) },
    { 0 },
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

static bool read_words(const struct members *members, struct plan *plan, struct arena *arena, struct error *error)
{
    SCAN_EACH (entry, members->command) {
        const char *word = text_of(entry.value, arena);
        if (!word)
            return fail(error, STATUS_INVALID_PARAMS, "command must be an array of strings without NUL");
        words_add(&plan->command, word, arena);
    }
    if (!plan->command.count || !*plan->command.items[0])
        return fail(error, STATUS_INVALID_PARAMS, "command must start with a program");
    SCAN_EACH (entry, members->environment) {
        const char *name = text_of(entry.key, arena), *value = text_of(entry.value, arena);
        if (!name || !*name || strchr(name, '=') || !value)
            return fail(error, STATUS_INVALID_PARAMS,
                        "env: %.*s must be a name without '=', with a string as its value",
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
        words_add(&plan->environment, arena_format(arena, "%s=%s", name, value), arena);
    }
    return true;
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

static bool read_mount(struct json json, struct mount *mount, struct arena *arena, struct error *error)
{
    struct given {
        const char *host, *guest;
        struct number is_read_only;
    } given = { 0 };
    static const struct field fields[] = {
        { FIELD("host", FIELD_TEXT, struct given, host), true },
        { FIELD("guest", FIELD_TEXT, struct given, guest), true },
        { FIELD("readOnly", FIELD_FLAG, struct given, is_read_only) },
        { 0 },
    };
    if (!fields_read(fields, json, &given, arena, error))
        return fail_within(error, "a mount is {host, guest, readOnly}");
    /* A misspelt readOnly must not leave a directory writable. */
    SCAN_EACH (entry, json)
        if (!fields_find(fields, entry.key))
            return fail(error, STATUS_INVALID_PARAMS, "a mount has no %.*s",
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
    *mount = (struct mount){ tidy_path(given.host, arena), tidy_path(given.guest, arena), given.is_read_only.value };
    return (mount->host && mount->guest) ||
           fail(error, STATUS_INVALID_PARAMS, "mount %s:%s: both paths must be absolute, without '..'", given.host,
                given.guest);
}

bool plan_read(struct json object, struct plan *plan, struct arena *arena, struct error *error)
{
    struct members members = { 0 };
    *plan = (struct plan){ 0 };
    if (!fields_read(member_fields, object, &members, arena, error) || !read_words(&members, plan, arena, error))
        return false;
    if (members.directory && members.directory[0] != '/')
        return fail(error, STATUS_INVALID_PARAMS, "cwd must be an absolute path");
    plan->directory = members.directory;
    SCAN_EACH (entry, members.mounts) {
        if (plan->mount_count == MOUNTS_MAX)
            return fail(error, STATUS_LIMIT_REACHED, "an agent may have %d mounts", MOUNTS_MAX);
        if (!read_mount(entry.value, &plan->mounts[plan->mount_count++], arena, error))
            return false;
    }
    return true;
}

void plan_emit(const struct plan *plan, struct buffer *out)
{
    emit_open(out, NULL, '{');
    words_emit(plan->command, "command", out);
    emit_open(out, "env", '{');
    for (size_t index = 0; index < plan->environment.count; index++) {
        struct slice value = slice_of(plan->environment.items[index]);
        emit_foreign_key(out, slice_split(&value, '='));
        emit_string(out, NULL, value);
    }
    emit_close(out, '}');
    emit_text(out, "cwd", plan->directory);
    emit_open(out, "mounts", '[');
    for (const struct mount *mount = plan->mounts; mount < plan->mounts + plan->mount_count; mount++) {
        emit_open(out, NULL, '{');
        emit_text(out, "host", mount->host);
        emit_text(out, "guest", mount->guest);
        emit_boolean(out, "readOnly", mount->is_read_only);
        emit_close(out, '}');
    }
    buffer_append_text(out, "]}");
}

bool plan_confine(struct plan *plan, const struct plan *parent, struct error *error)
{
    for (struct mount *mount = plan->mounts; mount < plan->mounts + plan->mount_count; mount++) {
        const struct mount *own = NULL;
        for (size_t index = 0; index < parent->mount_count; index++)
            if (strcmp(parent->mounts[index].guest, mount->host) == 0)
                own = &parent->mounts[index];
        if (!own)
            return fail(error, STATUS_FORBIDDEN, "an agent can pass on only a whole mount of its own, and %s is none",
                        mount->host);
        if (own->is_read_only && !mount->is_read_only)
            return fail(error, STATUS_FORBIDDEN, "%s is read-only here, so it must be for a sub-agent too",
                        mount->host);
        /* Passing on a read-only part's surroundings alone would uncover it. */
        for (size_t index = 0; index < parent->mount_count; index++)
            if (&parent->mounts[index] != own && path_is_within(parent->mounts[index].guest, own->guest))
                return fail(error, STATUS_FORBIDDEN, "%s has another mount within it, so it cannot be passed on",
                            mount->host);
        mount->host = own->host;
    }
    return true;
}
