/* skill. */
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent-client/commands/transfers.h"
#include "broker/cli/cli.h"
#include "common/file.h"
#include "providers/skills/bundle.h"
#include "providers/skills/pack.h"

static bool print_skills(const struct invocation *invocation, struct json skills)
{
    if (invocation->flags.json)
        print_json(skills);
    else
        print_list(skills, (const char *const[]){ "SKILL", "name", "UPDATED", "updatedAt", "DESCRIPTION", "description",
                                                  NULL });
    return true;
}

/* Such as https://host/path, or user@host:path. */
static bool is_url(const char *source)
{
    size_t size = strcspn(source, ":/");
    return access(source, F_OK) < 0 && source[size] == ':' && (strstr(source, "://") || memchr(source, '@', size));
}

/* What a skill without a name is called after: its file, or for a SKILL.md its folder. */
static const char *source_name_of(const char *path, struct arena *arena)
{
    if (strcasecmp(basename(path), "SKILL.md") == 0)
        path = arena_format(arena, "%.*s.", (int)(basename(path) - path), path);
    char *whole = realpath(path, NULL);
    const char *name = arena_text(arena, slice_of(basename(whole ?: path)));
    free(whole);
    return name;
}

/* The file, or a tar file of the folder; -1 on failure. */
static int open_source(const char *path, struct error *error)
{
    struct stat status;
    int source = -1;
    if (stat(path, &status) == 0)
        source = S_ISDIR(status.st_mode) ? descriptor_holding(NO_SLICE) : open(path, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        error_set_errno(error, "%s", path);
    else if (S_ISDIR(status.st_mode) ? !skill_pack_folder(path, source, error) || lseek(source, 0, SEEK_SET) < 0
                                     : !bundle_charge(&(struct bundle_usage){ 0 }, (uint64_t)status.st_size, 0, error))
        descriptor_close(&source);
    return source;
}

static bool add_upload(struct invocation *invocation, const char *path)
{
    DESCRIPTOR_AUTO int source = open_source(path, error_of(invocation));
    const char *id = source < 0 ? NULL : transfer_upload(invocation, source);
    if (!id)
        return false;
    emit_text(&invocation->params, "transferId", id);
    emit_text(&invocation->params, "sourceName", source_name_of(path, &invocation->arena));
    return true;
}

static void add_overrides(struct invocation *invocation)
{
    emit_text(&invocation->params, "name", invocation->flags.name);
    emit_text(&invocation->params, "description", invocation->flags.description);
}

static bool run_add(struct invocation *invocation)
{
    const char *source = operand(invocation, 0);
    if (is_url(source))
        emit_text(&invocation->params, "url", source);
    else if (!add_upload(invocation, source))
        return false;
    add_overrides(invocation);
    emit_text(&invocation->params, "branch", invocation->flags.branch);
    emit_number_if(&invocation->params, "timeoutMs", invocation->flags.timeout.value);
    emit_boolean(&invocation->params, "replace", invocation->flags.replace);
    return invoke_patiently(invocation, "skill.add") &&
           print_skills(invocation, scan_get(invocation->result, "skills"));
}

static bool run_list(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    BUFFER_AUTO struct buffer list = { 0 };
    uint64_t offset = flags->after.value, left = number_or(flags->limit, INT32_MAX), count;
    emit_open(&list, NULL, '[');
    do {
        emit_text(&invocation->params, "search", flags->search);
        emit_number(&invocation->params, "offset", offset);
        emit_number(&invocation->params, "limit", left);
        if (!invoke(invocation, "skill.list"))
            return false;
        struct json page = scan_get(invocation->result, "skills");
        SCAN_EACH (entry, page)
            emit_raw(&list, NULL, entry.value.text);
        count = scan_count(page);
        offset += count;
        left -= count;
    } while (count && left && offset < scan_number(scan_get(invocation->result, "total")));
    emit_close(&list, ']');
    return print_skills(invocation, (struct json){ buffer_slice(&list), KIND_ARRAY });
}

static bool print_skill(struct invocation *invocation)
{
    if (invocation->flags.json) {
        print_json(invocation->result);
        return true;
    }
    struct sheet sheet = { 0 };
    SCAN_EACH (entry, invocation->result)
        SHEET_ROW(&sheet, scan_text(entry.key, &sheet.arena), scan_text(entry.value, &sheet.arena));
    sheet_print(&sheet);
    return true;
}

static bool run_show(struct invocation *invocation)
{
    emit_text(&invocation->params, "skill", operand(invocation, 0));
    return invoke(invocation, "skill.get") && print_skill(invocation);
}

static bool run_edit(struct invocation *invocation)
{
    if (!invocation->flags.name && !invocation->flags.description)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "skill edit needs --name or --description");
    emit_text(&invocation->params, "skill", operand(invocation, 0));
    add_overrides(invocation);
    return invoke_patiently(invocation, "skill.update") && print_skill(invocation);
}

static bool run_remove(struct invocation *invocation)
{
    emit_text(&invocation->params, "skill", operand(invocation, 0));
    return invoke_patiently(invocation, "skill.remove") && print_done(invocation);
}

/* clang-format off */
#define NAME_OPTION { "name", "NAME", OPTION_TEXT, FLAG_AT(name), "in place of the name in SKILL.md" }
#define DESCRIPTION_OPTION { "description", "TEXT", OPTION_TEXT, FLAG_AT(description), "in place of the description in SKILL.md" }

const struct command skill_commands[] = {
    { "skill add", "PATH|URL", "Add the skills of a folder, archive, Markdown file or git URL", run_add, NEEDS_BROKER, 1, 1,
      OPTIONS(NAME_OPTION, DESCRIPTION_OPTION,
              { "replace", NULL, OPTION_FLAG, FLAG_AT(replace), "replace a skill of the same name" },
              { "branch", "NAME", OPTION_TEXT, FLAG_AT(branch), "a git branch or tag, not the default one" },
              { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "give up on git after this long, with exit code 124" }) },
    { "skill ls", "", "List the skills, newest first", run_list, NEEDS_BROKER, 0, 0,
      OPTIONS({ "search", "TEXT", OPTION_TEXT, FLAG_AT(search), "only those with this in the name or the description" },
              { "after", "N", OPTION_COUNT, FLAG_AT(after), "skip this many" },
              { "limit", "N", OPTION_COUNT, FLAG_AT(limit), "at most this many" }) },
    { "skill show", "SKILL", "Print a skill's record", run_show, NEEDS_BROKER, 1, 1 },
    { "skill edit", "SKILL", "Rename a skill, or describe it anew", run_edit, NEEDS_BROKER, 1, 1,
      OPTIONS(NAME_OPTION, DESCRIPTION_OPTION) },
    { "skill rm", "SKILL", "Remove a skill and its files", run_remove, NEEDS_BROKER, 1, 1 },
    { 0 },
};
/* clang-format on */
