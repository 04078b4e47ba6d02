/* shoal memory. */
#include "broker/cli/harness_commands.h"
#include "broker/cli/own_session.h"

static bool ask(struct invocation *invocation, const char *method)
{
    emit_text(&invocation->params, "agent", invocation->flags.name);
    return invoke(invocation, method);
}

static bool list(struct invocation *invocation)
{
    emit_text(&invocation->params, "query", operand(invocation, 0));
    emit_text(&invocation->params, "type", invocation->flags.types);
    emit_given(&invocation->params, "limit", invocation->flags.limit);
    if (!ask(invocation, "memory.list"))
        return false;
    if (scan_number(scan_get(invocation->result, "skippedLines")))
        fprintf(stderr,
                "shoal: lines of memories.jsonl that are not JSON with id, this agent's agent_id, and content: %s\n",
                member_text(invocation->result, "skippedLines", &invocation->arena));
    return PRINT_RESULT_LIST(invocation, "memories", "ID", "id", "TYPE", "memory_type", "STATE", "state", "CONTENT",
                             "content");
}

static bool add(struct invocation *invocation)
{
    emit_text(&invocation->params, "content", operand(invocation, 0));
    emit_text(&invocation->params, "type", invocation->flags.types);
    words_emit(invocation->flags.environment, "tags", &invocation->params);
    if (!ask(invocation, "memory.add"))
        return false;
    struct json memory = scan_get(invocation->result, "memory");
    if (invocation->flags.json)
        print_json(memory);
    else
        puts(member_text(memory, "id", &invocation->arena));
    return true;
}

static bool forget(struct invocation *invocation)
{
    emit_text(&invocation->params, "id", operand(invocation, 0));
    emit_boolean(&invocation->params, "all", invocation->flags.replace);
    return ask(invocation, "memory.forget") && print_done(invocation);
}

static bool run_list(struct invocation *invocation)
{
    return own_broker_run(invocation, list);
}

static bool run_add(struct invocation *invocation)
{
    return own_broker_run(invocation, add);
}

static bool run_forget(struct invocation *invocation)
{
    return own_broker_run(invocation, forget);
}

/* clang-format off */
#define AGENT_OPTION { "agent", "NAME", OPTION_TEXT, FLAG_AT(name), "whose memory (planner)" }
#define TYPE_OPTION { "type", "TYPE", OPTION_TEXT, FLAG_AT(types), "pinned, insight or session" }

const struct command memory_commands[] = {
    { "memory ls", "[QUERY]", "List an agent's memories, or those that a query would recall", run_list, NEEDS_NOTHING, 0, 1,
      OPTIONS(AGENT_OPTION, TYPE_OPTION, { "limit", "N", OPTION_COUNT, FLAG_AT(limit), "at most so many" }) },
    { "memory add", "TEXT", "Give an agent something to remember", run_add, NEEDS_NOTHING, 1, 1,
      OPTIONS(AGENT_OPTION, TYPE_OPTION,
              { "tag", "TAG", OPTION_LIST, FLAG_AT(environment), "a further word to recall it by; `always` for every run" }) },
    { "memory forget", "ID | --all", "Remove a memory", run_forget, NEEDS_NOTHING, 0, 1,
      OPTIONS(AGENT_OPTION, { "all", NULL, OPTION_FLAG, FLAG_AT(replace), "all of the agent's" }) },
    { 0 },
};
/* clang-format on */
