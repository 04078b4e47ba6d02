/* The spawn flags that go with --agent. */
#include <unistd.h>

#include "agent-client/commands/spawning.h"
#include "common/utf8.h"

enum {
    PROMPT_SIZE_MAX = 16 << 20, /* The most that a broker can be set to take. */
};

#define URL_SUFFIX "_BASE_URL"

static bool is_about_a_secret(struct slice name, struct words secrets)
{
    size_t size = strlen(URL_SUFFIX);
    if (name.size <= size || !slice_is(slice_after(name, name.size - size), URL_SUFFIX))
        return false;
    for (size_t index = 0; index < secrets.count; index++)
        if (slice_starts_with(slice_of(secrets.items[index]), slice_head(name, name.size - size)))
            return true;
    return false;
}

/* What the broker needs to find the caller's program, settings and model. None of it goes into the sandbox. */
static void emit_caller(const struct flags *flags, struct buffer *out)
{
    emit_open(out, "callerEnv", '{');
    for (char **entry = environ; *entry; entry++) {
        struct slice value = slice_of(*entry), name = slice_split(&value, '=');
        if (!slice_is(name, "PATH") && !slice_is(name, "HOME") && !is_about_a_secret(name, flags->secrets))
            continue;
        emit_foreign_key(out, name);
        emit_string(out, NULL, value);
    }
    emit_close(out, '}');
}

/* Given both, the file follows the text. */
static bool emit_prompt(const struct agent_flags *flags, const char *base, struct buffer *out, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer file = { 0 }, prompt = { 0 };
    const char *path = flags->prompt_file;
    if (path && !read_input(base && path[0] != '/' ? arena_format(&arena, "%s/%s", base, path) : path, PROMPT_SIZE_MAX,
                            &file, error))
        return false;
    buffer_format(&prompt, "%s%s", flags->prompt ?: "", flags->prompt && path ? "\n\n" : "");
    buffer_append(&prompt, utf8_skip_mark(buffer_slice(&file)));
    if (flags->prompt || path)
        emit_string(out, "prompt", buffer_slice(&prompt));
    return utf8_is_valid(buffer_slice(&prompt)) || fail(error, STATUS_INVALID_PARAMS, "the prompt is not UTF-8");
}

void emit_turn_limits(const struct agent_flags *flags, struct buffer *out)
{
    emit_given(out, "maxTurns", flags->turns);
    emit_given(out, "maxReplies", flags->replies);
    emit_string_if(out, "maxCost", slice_of(flags->cost));
}

bool spawn_emit_agent(const struct flags *flags, const char *base, struct buffer *out, struct error *error)
{
    const struct agent_flags *agent = &flags->agent;
    if (agent->adapter) {
        emit_text(out, "agent", agent->adapter);
        emit_caller(flags, out);
    }
    emit_turn_limits(agent, out);
    emit_string_if(out, "tokenPrices", slice_of(agent->prices));
    if (agent->collected.count)
        words_emit(agent->collected, "collect", out);
    return emit_prompt(agent, base, out, error);
}
