#include "workspace/exchange/ignore.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/utf8.h"
#include "workspace/store/path.h"

enum {
    RULES_SIZE_MAX = 16 << 20,
};

struct ruled_directory {
    struct table_entry entry;
    const struct ignore_rule *rules;
    bool is_ignored;
};

struct ignores {
    const char *root;
    const struct ignore_rule *general;
    struct table directories;
    struct arena arena;
};

static struct slice trim(struct slice line)
{
    line.size -= line.size && line.data[line.size - 1] == '\r';
    while (line.size && line.data[line.size - 1] == ' ' && (line.size < 2 || line.data[line.size - 2] != '\\'))
        line.size--;
    return line;
}

static void add_segments(struct ignore_rule *rule, struct slice pattern, struct arena *arena)
{
    struct words segments = { 0 };
    if (!memchr(pattern.data, '/', pattern.size))
        words_add(&segments, "**", arena);
    for (struct slice rest = slice_after(pattern, pattern.data[0] == '/'); rest.data;) {
        struct slice segment = slice_split(&rest, '/');
        /* At the end, two stars stand for at least one name. */
        if (!rest.data && slice_is(segment, "**"))
            words_add(&segments, "*", arena);
        words_add(&segments, arena_text(arena, segment), arena);
    }
    rule->segments = segments.items;
    rule->segment_count = segments.count;
}

const struct ignore_rule *ignore_parse(struct slice text, const char *directory, const struct ignore_rule *earlier,
                                       struct arena *arena)
{
    size_t depth = 0;
    for (struct slice rest = slice_of(directory); rest.size; depth++)
        slice_split(&rest, '/');
    for (struct slice rest = utf8_skip_mark(text); rest.size;) {
        struct slice line = trim(slice_split(&rest, '\n'));
        struct ignore_rule rule = { earlier, .depth = depth, .is_negated = slice_starts_with(line, SLICE("!")),
                                    .wants_directory = line.size && line.data[line.size - 1] == '/' };
        if (line.size <= (size_t)rule.is_negated + rule.wants_directory || line.data[0] == '#')
            continue;
        line.size -= rule.wants_directory;
        add_segments(&rule, slice_after(line, rule.is_negated), arena);
        earlier = memcpy(arena_zeroed(arena, sizeof rule), &rule, sizeof rule);
    }
    return earlier;
}

/* Only the last "**" ever needs to take another name, so the cost is at most the product of the two lengths. */
static bool rule_matches(const struct ignore_rule *rule, struct words names, size_t at)
{
    size_t segment = 0, retry_segment = 0, retry_at = 0;
    while (at < names.count || segment < rule->segment_count) {
        const char *pattern = segment < rule->segment_count ? rule->segments[segment] : NULL;
        if (pattern && strcmp(pattern, "**") == 0) {
            retry_segment = ++segment;
            retry_at = at;
        } else if (pattern && at < names.count && fnmatch(pattern, names.items[at], 0) == 0) {
            segment++;
            at++;
        } else if (retry_segment && retry_at < names.count) {
            segment = retry_segment;
            at = ++retry_at;
        } else {
            return false;
        }
    }
    return true;
}

bool ignore_matches(const struct ignore_rule *rules, const char *path, bool is_directory)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct words names = { 0 };
    for (struct slice rest = slice_of(rules ? path : NULL); rest.data;)
        words_add(&names, arena_text(&arena, slice_split(&rest, '/')), &arena);
    for (const struct ignore_rule *rule = rules; rule; rule = rule->earlier)
        if ((is_directory || !rule->wants_directory) && rule_matches(rule, names, rule->depth))
            return !rule->is_negated;
    return false;
}

static const struct ignore_rule *load(struct ignores *ignores, const char *file, const char *directory,
                                      const struct ignore_rule *earlier)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct error ignored;
    struct stat status;
    if (stat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        !file_read(AT_FDCWD, file, RULES_SIZE_MAX, &text, &ignored))
        return earlier;
    return ignore_parse(buffer_slice(&text), directory, earlier, &ignores->arena);
}

static const char *user_rules_path(git_repository *repository, struct arena *arena)
{
    git_config *config = NULL;
    git_buf named = { 0 };
    const char *path = variable("XDG_CONFIG_HOME")
                           ? arena_format(arena, "%s/git/ignore", variable("XDG_CONFIG_HOME"))
                           : arena_format(arena, "%s/.config/git/ignore", variable("HOME") ?: "");
    if (git_repository_config_snapshot(&config, repository) == 0 &&
        git_config_get_path(&named, config, "core.excludesFile") == 0)
        path = arena_text(arena, slice_of(named.ptr));
    git_buf_dispose(&named);
    git_config_free(config);
    return path;
}

struct ignores *ignores_new(git_repository *repository)
{
    struct ignores *ignores = memory_zeroed(sizeof *ignores);
    struct arena *arena = &ignores->arena;
    table_init(&ignores->directories);
    ignores->root = arena_text(arena, slice_of(git_repository_workdir(repository) ?: git_repository_path(repository)));
    ignores->general = load(ignores, arena_format(arena, "%s/info/exclude", git_repository_commondir(repository)), "",
                            load(ignores, user_rules_path(repository, arena), "", NULL));
    return ignores;
}

void ignores_free(struct ignores *ignores)
{
    if (!ignores)
        return;
    table_fini(&ignores->directories);
    arena_fini(&ignores->arena);
    free(ignores);
}

static const struct ruled_directory *parent_of(struct ignores *ignores, const char *path);

/* With the rules from above it alone. */
static struct ruled_directory *add_directory(struct ignores *ignores, struct slice path)
{
    const char *name = arena_text(&ignores->arena, path);
    struct ruled_directory *directory = arena_zeroed(&ignores->arena, sizeof *directory);
    directory->is_ignored = *name && ignores_cover(ignores, name, true);
    directory->rules = *name ? parent_of(ignores, name)->rules : ignores->general;
    table_insert(&ignores->directories, &directory->entry, slice_of(name));
    return directory;
}

static const struct ruled_directory *parent_of(struct ignores *ignores, const char *path)
{
    size_t size = (size_t)(path_name(path) - path);
    struct slice key = { path, size - !!size };
    struct ruled_directory *directory = table_find(&ignores->directories, key);
    if (directory)
        return directory;
    directory = add_directory(ignores, key);
    const char *name = directory->entry.key.data;
    directory->rules =
        load(ignores, arena_format(&ignores->arena, "%s/%s/.gitignore", ignores->root, name), name, directory->rules);
    return directory;
}

void ignores_override(struct ignores *ignores, const char *path, struct slice text)
{
    struct ruled_directory *directory = add_directory(ignores, slice_of(path));
    directory->rules = ignore_parse(text, path, directory->rules, &ignores->arena);
}

bool ignores_cover(struct ignores *ignores, const char *path, bool is_directory)
{
    const struct ruled_directory *parent = parent_of(ignores, path);
    return parent->is_ignored || ignore_matches(parent->rules, path, is_directory);
}
