#include "session/harness/settings.h"

#include <strings.h>

#include "common/emit.h"

#define AT(member) offsetof(struct harness_settings, member)

static const struct option_row rows[] = {
    { "model", NULL, OPTION_TEXT, AT(model) },
    { "base-url", NULL, OPTION_TEXT, AT(base_url) },
    { "api-key", NULL, OPTION_TEXT, AT(api_key) },
    { "api", NULL, OPTION_TEXT, AT(api) },
    { "instructions", NULL, OPTION_TEXT, AT(instructions_file) },
    { "reasoning-effort", NULL, OPTION_TEXT, AT(reasoning_effort) },
    { "no-web-search", NULL, OPTION_FLAG, AT(no_web_search) },
    { "token-prices", NULL, OPTION_TEXT, AT(token_prices) },
    { "max-cost", NULL, OPTION_TEXT, AT(max_cost) },
    { "max-rounds", NULL, OPTION_COUNT, AT(rounds) },
    { "max-context-tokens", NULL, OPTION_COUNT, AT(context_tokens) },
    { "max-output-tokens", NULL, OPTION_COUNT, AT(output_tokens) },
    { "max-runs", NULL, OPTION_COUNT, AT(runs) },
    { "retries", NULL, OPTION_COUNT, AT(retries) },
    { "request-timeout", NULL, OPTION_DURATION, AT(request_timeout) },
    { "silence-timeout", NULL, OPTION_DURATION, AT(silence_timeout) },
    { "shell-timeout", NULL, OPTION_DURATION, AT(shell_timeout) },
    { "question-timeout", NULL, OPTION_DURATION, AT(question_timeout) },
    { "provider", NULL, OPTION_TEXT, AT(provider) },
    { "image", NULL, OPTION_TEXT, AT(image) },
    { "network", NULL, OPTION_TEXT, AT(network) },
    { "skills", NULL, OPTION_LIST, AT(skills) },
    { 0 },
};

/* OpenAI's variables are often set for other programs, and their key must not go to another service unasked. */
static const char *service_variable(const char *suffix)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *url = variable("OPENAI_BASE_URL") ?: "";
    bool takes_openai = slice_is(slice_of(variable("SANDBANK_DEEPSEEK_USE_OPENAI_ENV")), "1") ||
                        strcasestr(url, "deepseek") || strcasestr(url, "openrouter");
    return variable(arena_format(&arena, "SANDBANK_DEEPSEEK_%s", suffix))
               ?: variable(arena_format(&arena, "DEEPSEEK_%s", suffix))
               ?: takes_openai ? variable(arena_format(&arena, "OPENAI_%s", suffix))
                               : NULL;
}

void harness_settings_from_environment(struct buffer *section)
{
    emit_string_if(section, "model", slice_of(variable("SANDBANK_DEEPSEEK_MODEL") ?: variable("DEEPSEEK_MODEL")));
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

static bool fail_unknown(const char *key, struct error *error)
{
    BUFFER_AUTO struct buffer names = { 0 };
    for (const struct option_row *row = rows; row->name; row++)
        buffer_format(&names, "%s, ", row->name);
    return fail(error, STATUS_INVALID_PARAMS, "unknown key '%.60s'; the keys are: %stools", key, buffer_text(&names));
}

static bool store_member(const char *key, struct json value, struct harness_settings *settings, struct arena *arena,
                         struct error *error)
{
    if (strcasecmp(key, "tools") == 0) {
        settings->tools = value.kind == KIND_NULL ? (struct json){ 0 } : value;
        return true;
    }
    const struct option_row *row = options_find(rows, slice_of(key));
    if (!row)
        return fail_unknown(key, error);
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
    };
    for (size_t index = 0; index < COUNT_OF(rules); index++)
        if (!(rules[index].number->value = number_or(*rules[index].number, rules[index].fallback)))
            return fail(error, STATUS_INVALID_PARAMS, "a limit or a timeout must be more than 0");
    settings->retries.value = number_or(settings->retries, 5);
    return true;
}

bool harness_settings_read(struct json section, struct harness_settings *settings, struct arena *arena,
                           struct error *error)
{
    *settings = (struct harness_settings){ .model = "deepseek-v4-pro",
                                           .base_url = "https://api.deepseek.com",
                                           .api = "responses" };
    SCAN_EACH (entry, section)
        if (!store_member(scan_text(entry.key, arena), entry.value, settings, arena, error))
            return false;
    if (strcasecmp(settings->api, "responses") != 0 && strcasecmp(settings->api, "chat") != 0)
        return fail(error, STATUS_INVALID_PARAMS, "api must be responses or chat, not '%.40s'", settings->api);
    return resolve_numbers(settings, error);
}
