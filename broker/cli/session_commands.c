/* session, inbox and webhook. */
#include "agent-client/commands/spawning.h"
#include "broker/cli/cli.h"

enum {
    INBOX_LOOK_MS = 200,
    /* A sandbox has seconds to end, but its workspace may be large. */
    CLOSE_PATIENCE_MS = 15 * 60 * 1000,
};

static bool run_limit(struct invocation *invocation)
{
    emit_turn_limits(&invocation->flags.agent, &invocation->params);
    if (!invoke(invocation, "session.limit"))
        return false;
    print_json(invocation->result);
    return true;
}

/* Leaves the result as it was. */
static bool limit_new_session(struct invocation *invocation)
{
    struct json created;
    scan_document(slice_of(arena_text(&invocation->arena, invocation->result.text)), &created);
    emit_raw(&invocation->params, "sessionId", scan_get(created, "sessionId").text);
    emit_turn_limits(&invocation->flags.agent, &invocation->params);
    bool is_limited = invoke(invocation, "session.limit");
    invocation->result = created;
    return is_limited || fail_within(error_of(invocation), "session %s was made, but has no limits",
                                     member_text(created, "sessionId", &invocation->arena));
}

static bool run_new(struct invocation *invocation)
{
    emit_text(&invocation->params, "sessionId", operand(invocation, 0));
    const struct agent_flags *limits = &invocation->flags.agent;
    bool has_limits = limits->cost || limits->turns.given || limits->replies.given;
    if (!invoke_once(invocation, "session.create") || (has_limits && !limit_new_session(invocation)))
        return false;
    if (invocation->flags.json)
        print_json(invocation->result);
    else
        puts(member_text(invocation->result, "sessionId", &invocation->arena));
    return true;
}

static bool run_list(struct invocation *invocation)
{
    struct json sessions;
    if (!cli_list_sessions(invocation, &sessions))
        return false;
    if (invocation->flags.json)
        print_json(sessions);
    else
        print_list(sessions,
                   (const char *const[]){ "SESSION", "sessionId", "STATE", "state", "CREATED", "createdAt", "AGENTS",
                                          "agentCount", "RUNNING", "sandboxCount", "MAIL", "mailCount", NULL });
    return true;
}

static bool has_no_sandbox(struct json session)
{
    return !scan_number(scan_get(session, "sandboxCount"));
}

bool cli_close_session(struct invocation *invocation)
{
    if (!invoke(invocation, "session.close"))
        return false;
    for (uint64_t until_ms = clock_steady_ms() + CLOSE_PATIENCE_MS; invoke(invocation, "session.get");
         clock_sleep_ms(10)) {
        if (has_no_sandbox(invocation->result))
            return true;
        if (!clock_left_ms(until_ms))
            return fail(error_of(invocation), STATUS_TIMED_OUT,
                        "the session is closed, but some of its sandboxes have yet to end");
    }
    return false;
}

static bool run_close(struct invocation *invocation)
{
    invocation->flags.session = operand(invocation, 0) ?: invocation->flags.session;
    return cli_connect(invocation) && cli_close_session(invocation) && print_done(invocation);
}

/* Adds a session's open questions to a list, each with the session's id. */
static bool gather_questions(struct invocation *invocation, const char *session, struct buffer *list)
{
    emit_text(&invocation->params, "sessionId", session);
    if (!invoke(invocation, "question.inbox"))
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "questions")) {
        emit_raw(list, NULL, slice_head(entry.value.text, entry.value.text.size - 1));
        emit_text(list, "sessionId", session);
        emit_close(list, '}');
    }
    return true;
}

static bool gather_inbox(struct invocation *invocation, const char *session, struct buffer *list)
{
    struct json sessions = { 0 };
    if (session ? !gather_questions(invocation, session, list) : !cli_list_sessions(invocation, &sessions))
        return false;
    SCAN_EACH (entry, sessions)
        if (scan_number(scan_get(entry.value, "questionCount")) &&
            !gather_questions(invocation, member_text(entry.value, "sessionId", &invocation->arena), list))
            return false;
    return true;
}

static void print_question(struct json question, struct arena *arena)
{
    const char *id = member_text(question, "id", arena), *session = member_text(question, "sessionId", arena);
    print_safely(slice_of(arena_format(arena, "#%s from %s in %s:", id, member_text(question, "from", arena), session)),
                 stdout);
    for (struct slice rest = slice_of(member_text(question, "payload", arena)); rest.data;) {
        fputs("\n    ", stdout);
        print_safely(slice_split(&rest, '\n'), stdout);
    }
    fputs("\n", stdout);
}

static bool run_inbox(struct invocation *invocation)
{
    const char *session = invocation->flags.session ?: variable("SHOAL_SESSION");
    BUFFER_AUTO struct buffer list = { 0 };
    emit_open(&list, NULL, '[');
    for (uint64_t until_ms = deadline_of(invocation->flags.wait, 0);; clock_sleep_ms(INBOX_LOOK_MS)) {
        if (!gather_inbox(invocation, session, &list))
            return false;
        if (list.size > 1 || !clock_left_ms(until_ms))
            break;
    }
    emit_close(&list, ']');
    struct json questions = { buffer_slice(&list), KIND_ARRAY, false };
    if (invocation->flags.json) {
        print_json(questions);
        return true;
    }
    SCAN_EACH (entry, questions)
        print_question(entry.value, &invocation->arena);
    puts(scan_count(questions) ? "Answer with: shoal reply [--session SESSION] ID ANSWER"
                               : "No questions are waiting.");
    return true;
}

static bool run_webhook_add(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    if (flags->secret && !variable(flags->secret))
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "--secret names a variable, and that one is not set");
    emit_text(&invocation->params, "url", operand(invocation, 0));
    emit_text(&invocation->params, "types", flags->types);
    emit_text(&invocation->params, "secret", flags->secret ? variable(flags->secret) : NULL);
    if (flags->after.given)
        emit_number(&invocation->params, "after", flags->after.value);
    if (!invoke_once(invocation, "webhook.add"))
        return false;
    if (flags->json)
        print_json(invocation->result);
    else
        printf("webhook %s signs with %s\n", member_text(invocation->result, "id", &invocation->arena),
               flags->secret ?: member_text(invocation->result, "secret", &invocation->arena));
    return true;
}

static bool run_webhook_list(struct invocation *invocation)
{
    return invoke(invocation, "webhook.list") &&
           PRINT_RESULT_LIST(invocation, "webhooks", "ID", "id", "URL", "url", "TYPES", "types", "CURSOR", "cursor",
                             "FAILURES", "failures", "LAST ERROR", "lastError");
}

static bool run_webhook_remove(struct invocation *invocation)
{
    uint64_t id;
    if (!operand_number(invocation, 0, &id))
        return false;
    emit_number(&invocation->params, "id", id);
    return invoke_once(invocation, "webhook.remove") && print_done(invocation);
}

/* clang-format off */
static const struct option_row limit_options[] = {
    { "max-turns", "N", OPTION_COUNT, FLAG_AT(agent.turns), "turns of all its agents together; 0 for no limit" },
    { "max-cost", "DOLLARS", OPTION_TEXT, FLAG_AT(agent.cost), "what they may spend together; 0 for no limit" },
    { "max-replies", "N", OPTION_COUNT, FLAG_AT(agent.replies), "times in a row that one may wake another (50)" },
    { 0 },
};

const struct command session_commands[] = {
    { "session new", "[ID]", "Make a session and print its id", run_new, NEEDS_BROKER, 0, 1, limit_options },
    { "session limit", "", "Show or change what a session's agents may use", run_limit, NEEDS_SESSION, 0, 0, limit_options },
    { "session ls", "", "List the sessions", run_list, NEEDS_BROKER, 0, 0 },
    { "session close", "[ID]", "Cancel a session's agents; it stays readable", run_close, NEEDS_NOTHING, 0, 1 },
    { "collect", "NAME [DIR]", "Fetch the files of an ended agent's --collect", run_collect_files, NEEDS_SESSION, 1, 2 },
    { "inbox", "", "List the questions that wait for a person", run_inbox, NEEDS_BROKER, 0, 0,
      OPTIONS({ "wait", "TIME", OPTION_DURATION, FLAG_AT(wait), "wait this long for one" }) },
    { "webhook add", "URL", "Post the session's events to a URL", run_webhook_add, NEEDS_SESSION, 1, 1,
      OPTIONS({ "types", "PATTERN", OPTION_TEXT, FLAG_AT(types), "only types such as agent.*" },
              { "after", "SEQ", OPTION_COUNT, FLAG_AT(after), "start after this event, not from now" },
              { "secret", "VARIABLE", OPTION_TEXT, FLAG_AT(secret), "sign with this variable's value, not a new secret" }) },
    { "webhook ls", "", "List the webhooks and how they are doing", run_webhook_list, NEEDS_SESSION, 0, 0 },
    { "webhook rm", "ID", "Remove a webhook", run_webhook_remove, NEEDS_SESSION, 1, 1 },
    { 0 },
};
/* clang-format on */
