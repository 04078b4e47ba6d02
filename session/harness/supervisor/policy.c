#include "session/harness/supervisor/policy.h"

#include <ctype.h>
#include <strings.h>

#include "common/file.h"

/* What is NULL, or has no `items`, restricts nothing. */
struct grant {
    const char *kind, *id, *scope;
    struct words actions;
};

struct approval_rule {
    const char *tool, *kind, *id, *scope, *action;
};

/* The root, which "*" stands for too, restricts nothing. */
static bool read_scope(struct setting_reader *reader, struct json value, void *place)
{
    const char **scope = place;
    if (!setting_read_text(reader, value, scope))
        return false;
    *scope = strcmp(*scope, "*") == 0 ? "" : path_from_root(*scope, reader->arena);
    if (strchr(*scope, '*'))
        return SETTING_REFUSE("a path covers all that is below it, and takes no '*'");
    *scope = **scope ? *scope : NULL;
    return true;
}

static bool read_grant(struct setting_reader *reader, struct json value, void *grant)
{
    return setting_read_mapping(reader, value,
                                SETTING_KEYS({ "kind", setting_read_text, offsetof(struct grant, kind), true },
                                             { "id", setting_read_text, offsetof(struct grant, id) },
                                             { "scope", read_scope, offsetof(struct grant, scope) },
                                             { "actions", setting_read_words, offsetof(struct grant, actions) }),
                                grant);
}

static bool read_grants(struct setting_reader *reader, struct json value, void *place)
{
    return setting_read_list(reader, value, read_grant, sizeof(struct grant), place);
}

static bool read_path(struct setting_reader *reader, struct json value, void *place)
{
    return read_scope(reader, value, &((struct grant *)place)->scope);
}

static bool read_paths(struct setting_reader *reader, struct json value, const char *action, struct items *grants)
{
    if (!setting_read_list(reader, value, read_path, sizeof(struct grant), grants))
        return false;
    ITEMS_EACH (struct grant, grant, *grants) {
        grant->kind = WORKSPACE_PATH;
        words_add(&grant->actions, action, reader->arena);
    }
    return true;
}

static bool read_readable(struct setting_reader *reader, struct json value, void *place)
{
    return read_paths(reader, value, "read", place);
}

static bool read_writable(struct setting_reader *reader, struct json value, void *place)
{
    return read_paths(reader, value, "write", place);
}

#define IN_RULE(member) offsetof(struct approval_rule, member)
static bool read_rule(struct setting_reader *reader, struct json value, void *place)
{
    struct approval_rule *rule = place;
    if (value.kind != KIND_STRING)
        return setting_read_mapping(
            reader, value,
            SETTING_KEYS({ "tool", setting_read_text, IN_RULE(tool) }, { "kind", setting_read_text, IN_RULE(kind) },
                         { "id", setting_read_text, IN_RULE(id) }, { "scope", read_scope, IN_RULE(scope) },
                         { "action", setting_read_text, IN_RULE(action) }),
            rule);
    /* That is how Sandbank asks it of every tool. */
    return scan_string_is(value, SLICE("tool.use")) || setting_read_text(reader, value, &rule->tool);
}

static bool read_rules(struct setting_reader *reader, struct json value, void *place)
{
    return setting_read_list(reader, value, read_rule, sizeof(struct approval_rule), place);
}

bool policy_read(struct setting_reader *reader, struct json value, void *place)
{
    static const struct setting_key keys[] = {
        { "allowedTools", setting_read_words, offsetof(struct policy, tools) },
        { "resources", read_grants, offsetof(struct policy, resources) },
        { "readablePaths", read_readable, offsetof(struct policy, readable_paths) },
        { "writablePaths", read_writable, offsetof(struct policy, writable_paths) },
        { "requireApproval", read_rules, offsetof(struct policy, approvals) },
        { "approvalTimeout", setting_read_duration, offsetof(struct policy, approval_timeout) },
        { 0 },
    };
    return setting_read_mapping(reader, value, keys, place);
}

static int as_it_is(int letter)
{
    return letter;
}

/* A rule must catch a tool under the name that a model knows it by, too. */
static int loosely(int letter)
{
    return letter == '.' || letter == '-' ? '_' : tolower(letter);
}

static bool matches(const char *pattern, const char *text, int (*fold)(int letter))
{
    const char *after_star = NULL, *resumed = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resumed = text;
        } else if (fold((unsigned char)*pattern) == fold((unsigned char)*text)) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++resumed;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

bool pattern_matches(const char *pattern, const char *text)
{
    return matches(pattern, text, as_it_is);
}

static bool lists(struct words patterns, const char *text)
{
    for (size_t index = 0; index < patterns.count; index++)
        if (matches(patterns.items[index], text, tolower))
            return true;
    return !patterns.items;
}

bool policy_allows_tool(const struct policy *policy, const char *name)
{
    return lists(policy->tools, name);
}

bool policy_allows_prefix(const struct policy *policy, const char *prefix)
{
    for (size_t index = 0; index < policy->tools.count; index++) {
        const char *pattern = policy->tools.items[index];
        if (strncasecmp(pattern, prefix, strnlen(prefix, strcspn(pattern, "*"))) == 0)
            return true;
    }
    return !policy->tools.items;
}

/* Whoever is handed a scope with ".." in it may or may not take that as a step, so nothing is known of it. */
static const char *known_scope(const struct requirement *requirement, struct arena *arena)
{
    bool is_known = requirement->scope && !slice_lists(slice_of(requirement->scope), '/', SLICE(".."));
    return is_known ? path_from_root(requirement->scope, arena) : NULL;
}

static bool covers(const struct grant *grant, const struct requirement *requirement)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *scope = known_scope(requirement, &arena);
    bool is_host = strcmp(requirement->kind, HTTP_EGRESS) == 0;
    return matches(grant->kind, requirement->kind, tolower) && lists(grant->actions, requirement->action) &&
           (!grant->id || matches(grant->id, requirement->id ?: "", is_host ? tolower : as_it_is)) &&
           (!grant->scope || (scope && path_is_within(scope, grant->scope)));
}

static bool covers_kind(const struct grant *grant, const struct requirement *requirement)
{
    return matches(grant->kind, requirement->kind, tolower);
}

static bool covers_by_name(const struct grant *grant, const struct requirement *requirement)
{
    return grant->id && !strchr(grant->id, '*') && covers(grant, requirement);
}

static bool has_grant(const struct policy *policy, const struct requirement *requirement,
                      bool (*fits)(const struct grant *grant, const struct requirement *requirement))
{
    const struct items parts[] = { policy->resources, policy->readable_paths, policy->writable_paths };
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        ITEMS_EACH (struct grant, grant, parts[index])
            if (fits(grant, requirement))
                return true;
    return false;
}

bool policy_grants(const struct policy *policy, const struct requirement *requirement)
{
    return has_grant(policy, requirement, covers);
}

bool policy_grants_kind(const struct policy *policy, const char *kind)
{
    return has_grant(policy, &(struct requirement){ kind }, covers_kind);
}

bool policy_grants_by_name(const struct policy *policy, const struct requirement *requirement)
{
    return has_grant(policy, requirement, covers_by_name);
}

static bool may_match(const char *pattern, const char *text)
{
    return !pattern || !text || matches(pattern, text, loosely);
}

/* A use of a directory is also one of everything in it. */
static bool catches(const struct approval_rule *rule, const struct requirement *requirement)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *scope = known_scope(requirement, &arena);
    return may_match(rule->kind, requirement->kind) && may_match(rule->id, requirement->id) &&
           may_match(rule->action, requirement->action) &&
           (!rule->scope || !scope || path_is_within(scope, rule->scope) || path_is_within(rule->scope, scope));
}

bool policy_wants_approval(const struct policy *policy, const char *tool, const struct buffer *requirements)
{
    ITEMS_EACH (struct approval_rule, rule, policy->approvals) {
        if (!may_match(rule->tool, tool))
            continue;
        if (!rule->kind && !rule->id && !rule->scope && !rule->action)
            return true;
        for (size_t index = 0; index < BUFFER_COUNT(requirements, struct requirement); index++)
            if (catches(rule, &BUFFER_ITEMS(requirements, struct requirement)[index]))
                return true;
    }
    return false;
}

const char *requirement_describe(const struct requirement *requirement, struct arena *arena)
{
    return arena_format(arena, "%.60s on %.60s%s%.150s%s%.200s", requirement->action, requirement->kind,
                        requirement->id ? " " : "", requirement->id ?: "", requirement->scope ? " at " : "",
                        requirement->scope ?: "");
}
