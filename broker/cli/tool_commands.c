/* shoal tool and shoal audit. */
#include "broker/cli/cli.h"

enum {
    DESCRIPTION_SIZE_MAX = 80,
};

/* A session is only needed for approvals, so having none, or several to choose from, is no error. */
static bool add_agent(struct invocation *invocation)
{
    const char *session = invocation->flags.session ?: variable("SHOAL_SESSION");
    struct json sessions = { 0 };
    size_t open_count = 0;
    if (!session && !cli_list_sessions(invocation, &sessions))
        return false;
    SCAN_EACH (entry, sessions)
        if (!*member_text(entry.value, "closedAt", &invocation->arena))
            session = open_count++ ? NULL : member_text(entry.value, "sessionId", &invocation->arena);
    emit_text(&invocation->params, "agent", invocation->flags.name ?: invocation->flags.as);
    emit_text(&invocation->params, "sessionId", session);
    return true;
}

static bool run_list(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    struct sheet sheet = { 0 };
    if (!add_agent(invocation) || !invoke_patiently(invocation, "tool.list"))
        return false;
    if (invocation->flags.json) {
        print_json(scan_get(invocation->result, "tools"));
        return true;
    }
    SHEET_ROW(&sheet, "NAME", "DESCRIPTION");
    SCAN_EACH (entry, scan_get(invocation->result, "tools"))
        SHEET_ROW(&sheet, member_text(entry.value, "name", arena),
                  abridge(member_text(entry.value, "description", arena), DESCRIPTION_SIZE_MAX, arena));
    sheet_print(&sheet);
    return true;
}

static bool run_use(struct invocation *invocation)
{
    if (!add_agent(invocation))
        return false;
    emit_text(&invocation->params, "tool", operand(invocation, 0));
    emit_text(&invocation->params, "workspace", invocation->flags.workspace.source);
    emit_text(&invocation->params, "reason", invocation->flags.summary);
    if (!add_payload(invocation, "input", 1) || !invoke_patiently(invocation, "tool.use"))
        return false;
    print_json(invocation->flags.json ? invocation->result : scan_get(invocation->result, "output"));
    return true;
}

static void print_entry(struct json entry)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer line = { 0 };
    struct json metadata = scan_get(entry, "metadata");
    static const char *const details[] = { "tool", "checkpoint", "path", "message", "status", "reason" };
    buffer_format(&line, "%s  %s  %s  %s", member_text(entry, "createdAt", &arena),
                  member_text(metadata, "runId", &arena), member_text(metadata, "agentId", &arena),
                  member_text(entry, "action", &arena));
    for (size_t index = 0; index < COUNT_OF(details); index++)
        if (scan_get(metadata, details[index]).kind)
            buffer_format(&line, "  %s", abridge(member_text(metadata, details[index], &arena), 300, &arena));
    print_safely(buffer_slice(&line), stdout);
    putchar('\n');
}

static bool run_audit(struct invocation *invocation)
{
    for (struct number after = invocation->flags.after;;) {
        emit_text(&invocation->params, "agent", invocation->flags.name);
        emit_text(&invocation->params, "runId", invocation->flags.key);
        emit_text(&invocation->params, "sessionId", invocation->flags.session);
        emit_given(&invocation->params, "after", after);
        if (!invoke(invocation, "audit.read"))
            return false;
        if (scan_get(invocation->result, "expired").kind)
            fprintf(stderr, "shoal: the first %s entries are now only in their runs' audit.jsonl\n",
                    member_text(invocation->result, "expired", &invocation->arena));
        SCAN_EACH (entry, scan_get(invocation->result, "entries"))
            (invocation->flags.json ? print_json_line : print_entry)(entry.value);
        if (!scan_is_true(scan_get(invocation->result, "more")))
            return true;
        after = (struct number){ scan_number(scan_get(invocation->result, "cursor")), true };
    }
}

/* clang-format off */
#define AGENT_OPTION { "agent", "NAME", OPTION_TEXT, FLAG_AT(name), "under this agent's policy (operator)" }

const struct command tool_commands[] = {
    { "tool ls", "", "List the tools that a policy allows", run_list, NEEDS_BROKER, 0, 0, OPTIONS(AGENT_OPTION) },
    { "tool use", "TOOL [JSON]", "Use a tool under a policy, with no model", run_use, NEEDS_BROKER, 1, 2,
      OPTIONS(AGENT_OPTION, FILE_OPTION,
              { "workspace", "NAME", OPTION_TEXT, FLAG_AT(workspace.source), "what it works on (the agent's, else harness)" },
              { "reason", "TEXT", OPTION_TEXT, FLAG_AT(summary), "for whoever approves it" }) },
    { "audit", "", "Print what was done with tools, and what was refused", run_audit, NEEDS_BROKER, 0, 0,
      OPTIONS({ "agent", "NAME", OPTION_TEXT, FLAG_AT(name), "only this agent's" },
              { "run", "ID", OPTION_TEXT, FLAG_AT(key), "only this run's" },
              { "after", "SEQ", OPTION_COUNT, FLAG_AT(after), "only later entries" }) },
    { 0 },
};
/* clang-format on */
