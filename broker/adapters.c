#include "broker/adapters.h"

#include <strings.h>

#include "session/turn.h"

#define WORDS(...)                                                                                                     \
    {                                                                                                                  \
        (const char *[]){ __VA_ARGS__, NULL }, COUNT_OF(((const char *[]){ __VA_ARGS__ }))                             \
    }
#define AT(member) offsetof(struct adapter, member)
#define DOLLARS_MAX 1e9

static const char claude_mcp_option[] =
    "--mcp-config={\"mcpServers\":{\"shoal\":{\"command\":\"shoal-agent\",\"args\":[\"mcp\"],\"alwaysLoad\":true}}}";

/* clang-format off */
static const struct adapter built_in[] = {
    { "claude", "claude",
      .command = WORDS("claude", "--print", "--input-format", "stream-json", "--output-format", "stream-json",
                       "--verbose", "--replay-user-messages", "--permission-mode", "bypassPermissions",
                       claude_mcp_option, "--append-system-prompt", "{primer}"),
      .resume = WORDS("--resume", "{conversation}"),
      .budget = WORDS("--max-budget-usd", "{budget}"),
      /* The second lets it run as root, and the third keeps a settings file from replacing the gateway's URL. */
      .environment = WORDS("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "IS_SANDBOX=1",
                           "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST=1"),
      .keys = WORDS("ANTHROPIC_API_KEY@https://api.anthropic.com", "ANTHROPIC_AUTH_TOKEN@https://api.anthropic.com"),
      .settings = WORDS(".claude/settings.json", ".claude/CLAUDE.md"),
      .state = WORDS(".claude/projects"),
      .steers = true },
    { "codex", "codex",
      .command = WORDS("codex", "app-server", "-c", "sandbox_mode=danger-full-access"),
      .keys = WORDS("OPENAI_API_KEY@https://api.openai.com/v1"),
      .settings = WORDS(".codex/config.toml", ".codex/AGENTS.md"),
      /* The second is for an image that has the first. */
      .state = WORDS(".codex", ".codex/sessions"),
      .steers = true },
    /* It has no program: the harness runs its loop. The other keys are for the agents that it starts. */
    { "planner", PLANNER_PROTOCOL,
      .command = WORDS("planner"),
      .keys = WORDS("DEEPSEEK_API_KEY@https://api.deepseek.com", "ANTHROPIC_API_KEY@https://api.anthropic.com",
                    "ANTHROPIC_AUTH_TOKEN@https://api.anthropic.com", "OPENAI_API_KEY@https://api.openai.com/v1"),
      .steers = true },
};
/* clang-format on */

static const struct option_row rows[] = {
    { "protocol", NULL, OPTION_TEXT, AT(protocol) },
    { "command", NULL, OPTION_LIST, AT(command) },
    { "resume", NULL, OPTION_LIST, AT(resume) },
    { "budget", NULL, OPTION_LIST, AT(budget) },
    { "env", NULL, OPTION_LIST, AT(environment) },
    { "keys", NULL, OPTION_LIST, AT(keys) },
    { "settings", NULL, OPTION_LIST, AT(settings) },
    { "state", NULL, OPTION_LIST, AT(state) },
    { "steers", NULL, OPTION_FLAG, AT(steers) },
    { "token-prices", NULL, OPTION_TEXT, AT(prices) },
    { 0 },
};

static const struct adapter *find_among(const struct adapter *adapters, size_t count, const char *name)
{
    for (size_t index = 0; index < count; index++)
        if (strcasecmp(adapters[index].name, name) == 0)
            return &adapters[index];
    return NULL;
}

const struct adapter *adapter_find(const struct adapters *configured, const char *name, struct error *error)
{
    const struct adapter *found =
        find_among(configured->items, configured->count, name) ?: find_among(built_in, COUNT_OF(built_in), name);
    if (found)
        return found;
    BUFFER_AUTO struct buffer names = { 0 };
    for (size_t index = 0; index < COUNT_OF(built_in); index++)
        buffer_format(&names, "%s%s", index ? ", " : "", built_in[index].name);
    for (size_t index = 0; index < configured->count; index++)
        if (!find_among(built_in, COUNT_OF(built_in), configured->items[index].name))
            buffer_format(&names, ", %s", configured->items[index].name);
    error_set(error, STATUS_INVALID_PARAMS, "there is no adapter '%.100s'; the broker has: %s", name,
              buffer_text(&names));
    return NULL;
}

static bool any_names_upstream(const struct adapter *adapters, size_t count, const char *url)
{
    for (const struct adapter *adapter = adapters; count--; adapter++)
        for (size_t index = 0; index < adapter->keys.count; index++)
            if (strcmp((strchr(adapter->keys.items[index], '@') ?: "@") + 1, url) == 0)
                return true;
    return false;
}

bool adapters_name_upstream(const struct adapters *configured, const char *url)
{
    return any_names_upstream(configured->items, configured->count, url) ||
           any_names_upstream(built_in, COUNT_OF(built_in), url);
}

static bool speaks(const struct adapter *adapter, const char *protocol)
{
    return slice_is(slice_of(adapter->protocol), protocol);
}

bool adapter_is_planner(const struct adapter *adapter)
{
    return speaks(adapter, PLANNER_PROTOCOL);
}

bool adapter_reports_cost(const struct adapter *adapter)
{
    return speaks(adapter, "claude") || speaks(adapter, "lines");
}

bool adapter_reports_tokens(const struct adapter *adapter)
{
    return !speaks(adapter, "oneshot");
}

bool dollars_read(const char *text, uint64_t *micros, const char *what, struct error *error)
{
    char *end;
    const char *digits = text + strspn(text, " $");
    double dollars = strtod(digits, &end);
    if (end == digits || end[strspn(end, " ")] || !(dollars >= 0 && dollars <= DOLLARS_MAX))
        return fail(error, STATUS_INVALID_PARAMS, "%s must be an amount of dollars such as 2.50, not '%.40s'", what,
                    text);
    *micros = ((uint64_t)(dollars * 2 * MICROS) + 1) / 2;
    return true;
}

bool dollars_read_json(struct json amount, uint64_t *micros, const char *what, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    return dollars_read(amount.kind == KIND_NUMBER ? arena_text(&arena, amount.text) : scan_text(amount, &arena),
                        micros, what, error);
}

bool prices_read(const char *text, uint64_t micros[3], struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice rest = slice_of(text);
    bool is_valid = true;
    for (int index = 0; index < 3; index++)
        is_valid = is_valid && rest.data &&
                   dollars_read(arena_text(&arena, slice_split(&rest, ',')), &micros[index], "", error);
    return (is_valid && !rest.data) ||
           fail(error, STATUS_INVALID_PARAMS,
                "token prices are INPUT,CACHED,OUTPUT in dollars for a million tokens, such as 2,0.2,10");
}

bool path_stays_below(const char *path)
{
    for (struct slice rest = slice_of(path); rest.data;)
        if (slice_is(slice_split(&rest, '/'), ".."))
            return false;
    return *path && *path != '/';
}

static bool all_have(struct words words, char separator)
{
    for (size_t index = 0; index < words.count; index++)
        if (!strchr(words.items[index], separator) || words.items[index][0] == separator)
            return false;
    return true;
}

static bool all_stay_below(struct words paths)
{
    for (size_t index = 0; index < paths.count; index++)
        if (!path_stays_below(paths.items[index]))
            return false;
    return true;
}

static bool check(const struct adapter *adapter, struct error *error)
{
    uint64_t prices[3];
    const char *problem = NULL;
    if (!adapter_reports_cost(adapter) && !speaks(adapter, "codex") && !speaks(adapter, "oneshot") &&
        !adapter_is_planner(adapter))
        problem = "protocol must be claude, codex, planner, lines or oneshot";
    else if (!adapter->command.count || !*adapter->command.items[0])
        problem = "command must be a list of words that starts with the program";
    else if (!all_have(adapter->environment, '='))
        problem = "env must be a list of NAME=VALUE";
    else if (!all_have(adapter->keys, '@'))
        problem = "keys must be a list of NAME@URL";
    else if (!all_stay_below(adapter->settings) || !all_stay_below(adapter->state))
        problem = "settings and state must be paths below the home directory, such as .config/tool";
    else if (adapter->steers && speaks(adapter, "oneshot"))
        problem = "a one-shot program cannot be steered";
    if (problem)
        return fail(error, STATUS_INVALID_PARAMS, "%s", problem);
    return !adapter->prices || prices_read(adapter->prices, prices, error);
}

/* It starts as the built-in one that `like` or its own name says, and each key replaces what that one has. */
static bool read_adapter(const struct document *document, const struct item *entry, struct adapter *adapter,
                         struct error *error)
{
    const struct node *node = entry->value, *like = entry->key;
    if (node->kind != NODE_MAPPING)
        return document_fail(document, entry->key, error, "an adapter takes lines such as `command: [...]`");
    for (const struct item *item = node->items; item < node->items + node->count; item++)
        like = strcasecmp(item->key->text.data, "like") == 0 ? item->value : like;
    const struct adapter *base = find_among(built_in, COUNT_OF(built_in), like->text.data ?: "");
    if (!base && like != entry->key)
        return document_fail(document, like, error, "like must be claude, codex or planner");
    *adapter = base ? *base : (struct adapter){ .protocol = "oneshot" };
    adapter->name = entry->key->text.data;
    for (const struct item *item = node->items; item < node->items + node->count; item++) {
        const struct option_row *row = options_find(rows, item->key->text);
        if (row && row->type == OPTION_LIST)
            *(struct words *)(void *)((char *)adapter + row->offset) = (struct words){ 0 };
        if (strcasecmp(item->key->text.data, "like") != 0 &&
            !document_store(document, item, rows, ", like", adapter, error))
            return false;
    }
    return check(adapter, error) || document_blame(document, entry->key, error);
}

bool adapters_read(const struct document *document, const struct node *mapping, struct adapters *adapters,
                   struct error *error)
{
    if (mapping->kind != NODE_MAPPING && !node_is_null(mapping))
        return document_fail(document, mapping, error, "adapters takes a name for each, with its keys below that");
    *adapters =
        (struct adapters){ arena_zeroed(document->arena, mapping->count * sizeof(struct adapter)), mapping->count };
    for (size_t index = 0; index < mapping->count; index++)
        if (!read_adapter(document, &mapping->items[index], &adapters->items[index], error))
            return false;
    return true;
}
