#include "session/harness/settings.h"

#include <strings.h>

#include "common/emit.h"

#define DEFAULT_BASE_URL "https://api.deepseek.com"
#define AT(member) offsetof(struct harness_settings, member)

/* Those from "model" on are also a run's to choose: none of them says where a key goes or what a tool may do. */
static const struct option_row rows[] = {
    { "base-url", NULL, OPTION_TEXT, AT(base_url) },
    { "api-key", NULL, OPTION_TEXT, AT(api_key) },
    { "instructions", NULL, OPTION_TEXT, AT(instructions_file) },
    { "token-prices", NULL, OPTION_TEXT, AT(token_prices) },
    { "max-cost", NULL, OPTION_TEXT, AT(max_cost) },
    { "max-runs", NULL, OPTION_COUNT, AT(runs) },
    { "retries", NULL, OPTION_COUNT, AT(retries) },
    { "request-timeout", NULL, OPTION_DURATION, AT(request_timeout) },
    { "silence-timeout", NULL, OPTION_DURATION, AT(silence_timeout) },
    { "shell-timeout", NULL, OPTION_DURATION, AT(shell_timeout) },
    { "question-timeout", NULL, OPTION_DURATION, AT(question_timeout) },
    { "run-retention", NULL, OPTION_DURATION, AT(run_retention) },
    { "provider", NULL, OPTION_TEXT, AT(provider) },
    { "image", NULL, OPTION_TEXT, AT(image) },
    { "network", NULL, OPTION_TEXT, AT(network) },
    { "skills", NULL, OPTION_LIST, AT(skills) },
    { "model", NULL, OPTION_TEXT, AT(model) },
    { "api", NULL, OPTION_TEXT, AT(api) },
    { "reasoning-effort", NULL, OPTION_TEXT, AT(reasoning_effort) },
    { "no-web-search", NULL, OPTION_FLAG, AT(no_web_search) },
    { "no-memory", NULL, OPTION_FLAG, AT(no_memory) },
    { "recall-limit", NULL, OPTION_COUNT, AT(recall_limit) },
    { "max-rounds", NULL, OPTION_COUNT, AT(rounds) },
    { "max-context-tokens", NULL, OPTION_COUNT, AT(context_tokens) },
    { "max-output-tokens", NULL, OPTION_COUNT, AT(output_tokens) },
    { 0 },
};

static const char *own_variable(const char *suffix)
{
    ARENA_AUTO struct arena arena = { 0 };
    return variable(arena_format(&arena, "SANDBANK_DEEPSEEK_%s", suffix))
               ?: variable(arena_format(&arena, "DEEPSEEK_%s", suffix));
}

/* OpenAI's variables are often set for other programs. Unasked, no key goes to the URL of the other pair. */
static const char *service_variable(const char *suffix)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *url = variable("OPENAI_BASE_URL") ?: "";
    bool has_own = own_variable("BASE_URL") || own_variable("API_KEY");
    bool takes_openai = slice_is(slice_of(variable("SANDBANK_DEEPSEEK_USE_OPENAI_ENV")), "1") ||
                        (!has_own && (strcasestr(url, "deepseek") || strcasestr(url, "openrouter")));
    return own_variable(suffix) ?: takes_openai ? variable(arena_format(&arena, "OPENAI_%s", suffix)) : NULL;
}

void harness_settings_from_environment(struct buffer *section)
{
    emit_string_if(section, "model", slice_of(variable("SANDBANK_DEEPSEEK_MODEL") ?: variable("DEEPSEEK_MODEL")));
    emit_string_if(section, "recall-limit", slice_of(variable("SANDBANK_MEMORY_RECALL_LIMIT")));
    emit_string_if(section, "base-url", slice_of(service_variable("BASE_URL")));
    emit_string_if(section, "api-key", slice_of(service_variable("API_KEY")));
}

static bool store_value(const struct option_row *row, struct json value, struct harness_settings *settings,
                        struct arena *arena, struct error *error)
{
    if (value.kind >= KIND_ARRAY)
        return fail(error, STATUS_INVALID_PARAMS, "%s must be %s", row->name,
                    row->type == OPTION_LIST ? "a list of plain values" : "one plain value");
    const char *text = value.kind == KIND_STRING ? scan_text(value, arena) : arena_text(arena, value.text);
    return value.kind == KIND_NULL || option_store(row, text, settings, arena, error) ||
           fail_within(error, "%s", row->name);
}

static const struct option_row *choice_rows(void)
{
    return options_find(rows, SLICE("model"));
}

static bool fail_unknown(const struct option_row *known, const char *key, struct error *error)
{
    BUFFER_AUTO struct buffer names = { 0 };
    for (const struct option_row *row = known; row->name; row++)
        buffer_format(&names, "%s%s", names.size ? ", " : "", row->name);
    return fail(error, STATUS_INVALID_PARAMS, "unknown key '%.60s'; the keys are: %s%s", key, buffer_text(&names),
                known == rows ? ", tools" : "");
}

static bool store_member(const struct option_row *known, const char *key, struct json value,
                         struct harness_settings *settings, struct arena *arena, struct error *error)
{
    if (known == rows && strcasecmp(key, "tools") == 0) {
        settings->tools = value.kind == KIND_NULL ? (struct json){ 0 } : value;
        return true;
    }
    const struct option_row *row = options_find(known, slice_of(key));
    if (!row)
        return fail_unknown(known, key, error);
    if (row->type != OPTION_LIST || value.kind != KIND_ARRAY)
        return store_value(row, value, settings, arena, error);
    SCAN_EACH (entry, value)
        if (!store_value(row, entry.value, settings, arena, error))
            return false;
    return true;
}

static bool resolve_numbers(struct harness_settings *settings, struct error *error)
{
    const uint64_t minute_ms = 60000;
    const struct {
        struct number *number;
        uint64_t fallback;
    } rules[] = {
        { &settings->rounds, 200 },
        { &settings->context_tokens, 128000 },
        { &settings->runs, 500 },
        { &settings->request_timeout, 30 * minute_ms },
        { &settings->silence_timeout, 5 * minute_ms },
        { &settings->shell_timeout, 10 * minute_ms },
        { &settings->question_timeout, 30 * minute_ms },
        { &settings->run_retention, minute_ms * 60 * 24 * 30 },
    };
    for (size_t index = 0; index < COUNT_OF(rules); index++)
        if (!(rules[index].number->value = number_or(*rules[index].number, rules[index].fallback)))
            return fail(error, STATUS_INVALID_PARAMS, "a limit or a timeout must be more than 0");
    settings->recall_limit.value = number_or(settings->recall_limit, 5);
    settings->retries.value = number_or(settings->retries, 5);
    return true;
}

static bool check(struct harness_settings *settings, struct error *error)
{
    if (strcasecmp(settings->api, "responses") != 0 && strcasecmp(settings->api, "chat") != 0)
        return fail(error, STATUS_INVALID_PARAMS, "api must be responses or chat, not '%.40s'", settings->api);
    return resolve_numbers(settings, error);
}

static bool store_members(const struct option_row *known, struct json object, struct harness_settings *settings,
                          struct arena *arena, struct error *error)
{
    SCAN_EACH (entry, object)
        if (!store_member(known, scan_text(entry.key, arena), entry.value, settings, arena, error))
            return false;
    return check(settings, error);
}

bool harness_settings_read(struct json section, struct harness_settings *settings, struct arena *arena,
                           struct error *error)
{
    *settings = (struct harness_settings){ .model = DEFAULT_MODEL, .base_url = DEFAULT_BASE_URL, .api = "responses" };
    return store_members(rows, section, settings, arena, error);
}

bool harness_settings_choose(struct harness_settings *settings, struct json choices, struct arena *arena,
                             struct error *error)
{
    return store_members(choice_rows(), choices, settings, arena, error) || fail_within(error, "settings");
}

bool harness_settings_choose_words(struct harness_settings *settings, struct words flags, struct arena *arena,
                                   struct error *error)
{
    struct command_line line = { 0 };
    if (!options_parse((const struct option_row *const[]){ choice_rows(), NULL }, flags, settings, &line, arena, error))
        return fail_within(error, "planner");
    if (line.operands.count || line.command.count)
        return fail(error, STATUS_INVALID_PARAMS,
                    "the planner takes only flags such as --model; give its task as --prompt");
    return check(settings, error);
}

bool harness_settings_check_service(const struct harness_settings *settings, struct error *error)
{
    if (strncasecmp(settings->base_url, "http://", 7) != 0 && strncasecmp(settings->base_url, "https://", 8) != 0)
        return fail(error, STATUS_INVALID_PARAMS, "the harness's base URL must start with http:// or https://");
    return settings->api_key || strcmp(settings->base_url, DEFAULT_BASE_URL) != 0 ||
           fail(error, STATUS_INVALID_PARAMS,
                "the planner needs a key for its model: start the broker with DEEPSEEK_API_KEY set, or spawn with "
                "--secret DEEPSEEK_API_KEY");
}
