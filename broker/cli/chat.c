/* shoal chat: a conversation with the planner, and the commands that list and remove conversations. */
#include "broker/cli/chat.h"

#include "broker/cli/own_session.h"
#include "broker/cli/projects.h"
#include "common/encoding.h"
#include "common/utf8.h"
#include "session/harness/stream/request.h"

#define PROMPT "> "
#define HELP                                                                                                           \
    "Enter sends, and Alt-Enter starts a new line. Up and Down go through earlier messages.\n"                         \
    "Ctrl-C interrupts the planner, or clears the line. Ctrl-D or /exit leaves.\n"                                     \
    "A message that ends with \"remember that ...\" is kept for later conversations: see `shoal memory ls`."

enum {
    ID_DIGITS = 8,
};

static bool check_key(struct chat *chat)
{
    struct invocation *invocation = chat->invocation;
    if (!invoke(invocation, "harness.describe"))
        return false;
    if (scan_is_true(scan_get(invocation->result, "isReady")))
        return true;
    bool is_lasting = invoke(invocation, "broker.status") && !scan_is_true(scan_get(invocation->result, "untilIdle"));
    fprintf(stderr,
            "The planner needs a key for a model's service. For DeepSeek:\n\n"
            "    export DEEPSEEK_API_KEY=...\n%s    shoal chat\n\n"
            "For another service that speaks OpenAI's API, also set DEEPSEEK_BASE_URL and DEEPSEEK_MODEL.\n"
            "One on your own machine may need no key, and `shoal chat --api chat`.\n\n",
            is_lasting ? "    shoal down && shoal up    # the broker that is running reads it when it starts\n" : "");
    return fail(error_of(invocation), STATUS_FAILED, "no key for the model is set");
}

static bool is_a_chat(struct json conversation)
{
    ARENA_AUTO struct arena arena = { 0 };
    return !scan_is_true(scan_get(conversation, "member")) &&
           !slice_starts_with(scan_string(scan_get(conversation, "conversationId"), &arena), SLICE(STREAM_PREFIX));
}

static bool choose_conversation(struct chat *chat)
{
    struct invocation *invocation = chat->invocation;
    chat->conversation_id = operand(invocation, 0);
    if (!chat->flags->resumes) {
        char *id = arena_zeroed(&invocation->arena, ID_DIGITS + 1);
        random_hex(id, ID_DIGITS);
        chat->conversation_id = id;
    }
    if (chat->conversation_id)
        return true;
    emit_text(&invocation->params, "agent", invocation->flags.name);
    emit_number(&invocation->params, "limit", UINT32_MAX);
    if (!invoke(invocation, "harness.list"))
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "conversations"))
        if (!chat->conversation_id && is_a_chat(entry.value))
            chat->conversation_id = member_text(entry.value, "conversationId", &invocation->arena);
    return chat->conversation_id || fail(error_of(invocation), STATUS_NOT_FOUND, "there is no conversation to resume");
}

static bool fail_too_long(struct chat *chat)
{
    return fail(error_of(chat->invocation), STATUS_TOO_LARGE, "a message may have %d KiB", EDITOR_SIZE_MAX / 1024);
}

static bool take_line(struct chat *chat)
{
    struct slice line = slice_trimmed(buffer_slice(&chat->editor.text));
    editor_add_to_history(&chat->editor, line);
    if (chat->editor.is_too_long)
        return fail_too_long(chat);
    if (slice_is(line, "/exit") || slice_is(line, "/quit"))
        chat->is_leaving = true;
    else if (slice_is(line, "/help"))
        chat_note(chat, STYLE_FAINT, HELP);
    else if (line.size)
        return chat_send(chat, line);
    return true;
}

/* A script stops at the first failure, where a person can try again. */
static bool converse(struct chat *chat)
{
    struct invocation *invocation = chat->invocation;
    while (!chat->is_leaving && (chat->is_interactive || !invocation->exit_code)) {
        invocation->exit_code = 0;
        fputs(chat->is_interactive ? "\n" : "", stdout);
        enum reading reading = chat_read_line(chat, PROMPT, CLOCK_NEVER);
        chat->is_leaving |= reading == READING_ENDED;
        if (reading == READING_CANCELLED) {
            bool was_empty = !chat->editor.text.size;
            chat_drop_line(chat, PROMPT);
            invocation->exit_code = chat->is_leaving ? EXIT_INTERRUPTED : 0;
            if (was_empty && !chat->is_leaving)
                chat_note(chat, STYLE_FAINT, "(Ctrl-D leaves)");
        } else if (reading == READING_LINE && !take_line(chat)) {
            if (!chat->is_interactive || chat->is_running)
                return false;
            chat_note(chat, STYLE_TROUBLE, error_of(invocation)->text);
        }
        editor_clear(&chat->editor);
    }
    return true;
}

static bool send_once(struct chat *chat)
{
    BUFFER_AUTO struct buffer message = { 0 };
    const struct flags *flags = &chat->invocation->flags;
    if (flags->agent.prompt)
        buffer_format(&message, "%s\n\n", flags->agent.prompt);
    buffer_append(&message, utf8_skip_mark(buffer_slice(&chat->file)));
    return chat_send(chat, slice_trimmed(buffer_slice(&message)));
}

static bool talk(struct chat *chat)
{
    struct invocation *invocation = chat->invocation;
    bool is_once = invocation->flags.agent.prompt || invocation->flags.file;
    if (chat->is_interactive && !is_once)
        chat_note(chat, STYLE_FAINT,
                  arena_format(&invocation->arena, "Conversation %s. /help lists the keys.", chat->conversation_id));
    if (chat->flags->resumes && !chat_resume(chat, chat->is_interactive && !is_once))
        return false;
    return chat->is_leaving || (is_once ? send_once(chat) : converse(chat));
}

static bool hold_chat(struct chat *chat, struct projects *projects)
{
    struct invocation *invocation = chat->invocation;
    const char *given = invocation->flags.workspace.source;
    projects->session = chat->conversation_id;
    if (!projects_add(projects, &invocation->flags, NULL, &invocation->arena, error_of(invocation)) ||
        !projects_import(invocation, projects) || !chat_open_terminal(chat))
        return false;
    bool has_succeeded = talk(chat);
    struct error cause = *error_of(invocation);
    chat_close_terminal(chat);
    invocation->client.interrupt = chat->terminal.signals;
    projects->is_kept = chat->is_stored;
    bool is_delivered = projects_deliver(invocation, projects);
    if (chat->is_stored && chat->is_interactive)
        fprintf(stderr, "To go on: shoal chat --resume %s%s%s\n", chat->conversation_id,
                projects->list.size ? " --workspace " : "", projects->list.size ? given : "");
    if (!has_succeeded)
        *error_of(invocation) = cause;
    return has_succeeded && is_delivered;
}

static bool run_chat(struct invocation *invocation)
{
    struct chat chat = { invocation, invocation->own_flags };
    struct projects projects = { 0 };
    struct own_session own = { 0 };
    const char *path = chat.flags->common.file;
    invocation->flags = chat.flags->common;
    if (operand(invocation, 0) && !chat.flags->resumes)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS,
                    "give a conversation's id with --resume, or a message with --prompt");
    bool has_succeeded = (!path || read_input(path, EDITOR_SIZE_MAX, &chat.file, error_of(invocation))) &&
                         own_broker_open(&own, invocation) && check_key(&chat) && choose_conversation(&chat) &&
                         hold_chat(&chat, &projects);
    own_session_leave(&own, invocation);
    editor_fini(&chat.editor);
    saying_fini(&chat.saying);
    buffer_fini(&chat.unread);
    buffer_fini(&chat.file);
    buffer_fini(&projects.list);
    slice_free(&chat.question_session);
    return has_succeeded;
}

static bool list(struct invocation *invocation)
{
    emit_text(&invocation->params, "agent", invocation->flags.name);
    emit_given(&invocation->params, "limit", invocation->flags.limit);
    return invoke(invocation, "harness.list") &&
           PRINT_RESULT_LIST(invocation, "conversations", "ID", "conversationId", "AGENT", "agent", "UPDATED",
                             "updatedAt", "RUNNING", "running", "TITLE", "title");
}

static bool remove_one(struct invocation *invocation)
{
    emit_text(&invocation->params, "conversationId", operand(invocation, 0));
    return invoke_patiently(invocation, "harness.delete") && print_done(invocation);
}

static bool run_list(struct invocation *invocation)
{
    return own_broker_run(invocation, list);
}

static bool run_remove(struct invocation *invocation)
{
    return own_broker_run(invocation, remove_one);
}

#define AT(member) offsetof(struct chat_flags, member)
/* clang-format off */
const struct command chat_commands[] = {
    { "chat", "[--resume [ID]]", "Talk with the planner", run_chat, NEEDS_NOTHING, 0, 1,
      OPTIONS({ "resume", NULL, OPTION_FLAG, AT(resumes), "go on with a conversation of `shoal chat ls`, or the latest", 'r' },
              { "prompt", "TEXT", OPTION_TEXT, FLAG_AT(agent.prompt), "send this one message, and leave", 'p' },
              { "file", "PATH", OPTION_TEXT, FLAG_AT(file), "the same from a file, after --prompt; - is standard input" },
              { "workspace", "NAME|DIR", OPTION_TEXT, FLAG_AT(workspace.source), "the files to work on" },
              { "agent", "NAME", OPTION_TEXT, FLAG_AT(name), "whose policy and memory it has (planner)" },
              { "skill", "NAME", OPTION_LIST, FLAG_AT(skills), "a skill that it may load" },
              { "model", "NAME", OPTION_TEXT, AT(model), "in place of the broker's" },
              { "api", "API", OPTION_TEXT, AT(api), "responses or chat" },
              { "no-memory", NULL, OPTION_FLAG, AT(no_memory), "recall nothing, and remember nothing" },
              { "session", "ID", OPTION_TEXT, FLAG_AT(session), "whose inbox also gets its questions (harness)", 's' },
              BROKER_OPTIONS),
      .own_flags_size = sizeof(struct chat_flags) },
    { "chat ls", "", "List conversations, the latest first", run_list, NEEDS_NOTHING, 0, 0,
      OPTIONS({ "agent", "NAME", OPTION_TEXT, FLAG_AT(name), "only this agent's" },
              { "limit", "N", OPTION_COUNT, FLAG_AT(limit), "at most so many (100)" }) },
    { "chat rm", "ID", "Delete a conversation", run_remove, NEEDS_NOTHING, 1, 1 },
    { 0 },
};
/* clang-format on */
