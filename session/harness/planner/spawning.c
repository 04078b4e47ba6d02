/* For a member that was granted spawn. The calls are its own, so the broker confines them as it does any agent's. */
#include "common/clock.h"
#include "common/emit.h"
#include "session/harness/planner/waiting.h"

enum {
    WAIT_DEFAULT_S = 600,
    WAIT_MAX_S = 24 * 3600,
};

static void copy_members(struct json from, const char *const *keys, struct buffer *out)
{
    for (; *keys; keys++)
        if (scan_get(from, *keys).kind > KIND_NULL)
            emit_raw(out, *keys, scan_get(from, *keys).text);
}

static bool ask_as_member(struct tool_use *use, const char *method, struct buffer *params, const char *said)
{
    struct json result;
    emit_close(params, '}');
    if (!actor_await(use->job, job_caller(use->job).text, method, buffer_slice(params), &result))
        return false;
    emit_text(use->output, NULL, said);
    return true;
}

static bool run_spawn(struct tool_use *use)
{
    struct planner *planner = planner_of(use);
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    copy_members(use->input, (const char *[]){ "name", "agent", "prompt", NULL }, &params);
    copy_members(planner->member, (const char *[]){ "secrets", "skills", "allowHosts", "network", NULL }, &params);
    emit_string_if(&params, "workspace", slice_of(planner->conversation->workspace));
    return ask_as_member(use, "session.spawn", &params,
                         "It has started. Direct it with send, and use wait_for_agents.");
}

static bool is_settled(struct json result)
{
    return !scan_count(scan_get(result, "pending")) || scan_is_true(scan_get(result, "idle"));
}

static bool run_wait(struct tool_use *use)
{
    BUFFER_AUTO struct buffer params = { 0 };
    uint64_t seconds = WAIT_DEFAULT_S;
    struct json result;
    scan_unsigned(scan_get(use->input, "wait"), &seconds);
    emit_open(&params, NULL, '{');
    copy_members(use->input, (const char *[]){ "names", NULL }, &params);
    emit_boolean(&params, "untilIdle", true);
    if (!planner_await(use, "session.wait", buffer_slice(&params), "timeoutMs", lesser(seconds, WAIT_MAX_S) * 1000,
                       is_settled, &result))
        return false;
    emit_raw(use->output, NULL, result.text);
    return true;
}

static bool run_stop(struct tool_use *use)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    copy_members(use->input, (const char *[]){ "name", NULL }, &params);
    return ask_as_member(use, "sandbox.kill", &params, "It has ended.");
}

/* clang-format off */
static const struct tool tools[] = {
    { "spawn_agent",
      "Start a teammate in a sandbox of its own, with your keys, skills and workspace. It sees your files only if you "
      "first run `shoal-agent ws publish --merge`. Its own are merged when it succeeds, and `shoal-agent ws pull` then "
      "brings them to you.",
      "{\"type\":\"object\",\"properties\":{\"name\":{\"type\":\"string\"},"
      "\"agent\":{\"type\":\"string\",\"description\":\"claude, codex, planner, or another of the broker's adapters\"},"
      "\"prompt\":{\"type\":\"string\",\"description\":\"Its whole task: it knows nothing that you know\"}},"
      "\"required\":[\"name\",\"agent\",\"prompt\"]}",
      .run = run_spawn },
    { "wait_for_agents",
      "Wait until the named agents have finished, or everyone else is idle, and get what they reported.",
      "{\"type\":\"object\",\"properties\":{\"names\":{\"type\":\"array\",\"items\":{\"type\":\"string\"}},"
      "\"wait\":{\"type\":\"integer\",\"description\":\"Seconds\",\"default\":600}},\"required\":[\"names\"]}",
      .run = run_wait },
    { "stop_agent", "Kill an agent that you started. Its work is not merged.",
      "{\"type\":\"object\",\"properties\":{\"name\":{\"type\":\"string\"}},\"required\":[\"name\"]}",
      .run = run_stop },
};
/* clang-format on */

bool planner_add_spawning(struct planner *planner)
{
    for (size_t index = 0; index < COUNT_OF(tools) && scan_is_true(scan_get(planner->member, "maySpawn")); index++) {
        struct tool tool = tools[index];
        tool.context = planner;
        if (!toolbox_add(planner->toolbox, &tool, &planner->job.error))
            return false;
    }
    return true;
}
