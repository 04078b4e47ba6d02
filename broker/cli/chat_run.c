/* One run of a chat: its events as they come, its questions, and its interruption. */
#include "broker/cli/chat.h"
#include "common/encoding.h"

enum {
    /* How soon a prompt goes once its question was answered elsewhere, or has timed out. */
    QUESTION_LOOK_MS = 300,
};

static struct buffer *params_about(struct chat *chat)
{
    emit_text(&chat->invocation->params, "conversationId", chat->conversation_id);
    return &chat->invocation->params;
}

static const char *prompt_of(const struct chat *chat)
{
    return chat->is_approval ? "approve? [y/N] " : "answer> ";
}

static void take_event(struct chat *chat, struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *status = member_text(event, "status", &arena);
    chat_show_event(chat, event);
    chat->question_id = scan_number(scan_get(event, "questionId"));
    chat->is_approval = scan_get(event, "label").kind;
    slice_replace(&chat->question_session, scan_string(scan_get(event, "sessionId"), &arena));
    if (!scan_string_is(scan_get(event, "type"), SLICE("ended")))
        return;
    chat->is_running = false;
    chat->invocation->exit_code = strcmp(status, "completed") == 0     ? 0
                                  : strcmp(status, "interrupted") == 0 ? EXIT_INTERRUPTED
                                                                       : EXIT_FAILED;
}

static bool read_events(struct chat *chat, uint64_t until_ms)
{
    emit_number(params_about(chat), "after", chat->cursor);
    return invoke_until(chat->invocation, "harness.events", "wait", until_ms, has_items);
}

static bool take_events(struct chat *chat)
{
    struct invocation *invocation = chat->invocation;
    chat_show_waiting(chat, true);
    bool has_events = read_events(chat, CLOCK_NEVER);
    chat_show_waiting(chat, false);
    if (!has_events)
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "events"))
        if (chat->is_running)
            take_event(chat, entry.value);
    chat->cursor = scan_number(scan_get(invocation->result, "cursor"));
    return print_flush(error_of(invocation));
}

/* Returns once the run has ended. */
static bool interrupt(struct chat *chat)
{
    chat->question_id = 0;
    params_about(chat);
    return invoke_patiently(chat->invocation, "harness.interrupt");
}

/* Clears `question_id` if the question is closed already. */
static bool present_question(struct chat *chat)
{
    uint64_t id = chat->question_id;
    emit_string(&chat->invocation->params, "sessionId", chat->question_session);
    if (!invoke(chat->invocation, "question.inbox"))
        return false;
    chat->question_id = 0;
    SCAN_EACH (entry, scan_get(chat->invocation->result, "questions"))
        if (scan_number(scan_get(entry.value, "id")) == id) {
            chat->question_id = id;
            chat_discard_typing(chat);
            chat_show_question(chat, entry.value);
        }
    return true;
}

static bool reply(struct chat *chat, struct slice answer)
{
    struct invocation *invocation = chat->invocation;
    emit_string(&invocation->params, "sessionId", chat->question_session);
    emit_number(&invocation->params, "id", chat->question_id);
    emit_string(&invocation->params, "payload", answer.size || !chat->is_approval ? answer : SLICE("no"));
    editor_clear(&chat->editor);
    if (invoke(invocation, "question.reply"))
        return true;
    enum status status = error_of(invocation)->status;
    if (status != STATUS_ALREADY_ANSWERED && status != STATUS_NOT_FOUND)
        return false;
    chat_note(chat, STYLE_FAINT, "(the question was closed before this answer)");
    return true;
}

static bool await_answer(struct chat *chat)
{
    for (;;) {
        enum reading reading = chat_read_line(chat, prompt_of(chat), clock_steady_ms() + QUESTION_LOOK_MS);
        if (reading == READING_LINE)
            return reply(chat, buffer_slice(&chat->editor.text));
        if (reading == READING_ENDED)
            return reply(chat, SLICE("Nobody is there to answer."));
        if (reading == READING_NOTHING_YET && read_events(chat, 0) && !has_items(chat->invocation->result))
            continue;
        chat_drop_line(chat, prompt_of(chat));
        if (reading == READING_CANCELLED)
            return interrupt(chat);
        chat_note(chat, STYLE_FAINT, "(the question was answered elsewhere, or has timed out)");
        return true;
    }
}

static bool settle_question(struct chat *chat)
{
    bool is_settled = present_question(chat) && (!chat->question_id || await_answer(chat));
    chat->question_id = is_settled ? 0 : chat->question_id;
    return is_settled;
}

/* A signal ends whatever call is under way. A second Ctrl-C leaves without waiting for the run to stop. */
static bool follow(struct chat *chat)
{
    struct error *error = error_of(chat->invocation);
    chat->is_running = true;
    for (bool must_stop = false; chat->is_running;) {
        if (must_stop ? interrupt(chat) : chat->question_id ? settle_question(chat) : take_events(chat)) {
            must_stop = false;
            continue;
        }
        if (error->status != STATUS_INTERRUPTED) {
            /* Nobody reads the output any more, so nobody wants the rest of the run. */
            struct error cause = *error;
            if (ferror(stdout))
                interrupt(chat);
            *error = cause;
            return false;
        }
        bool is_asked = chat_take_signals(chat);
        if (is_asked && must_stop)
            return false;
        must_stop |= is_asked;
    }
    return true;
}

static void emit_choices(const struct chat *chat, struct buffer *params)
{
    const struct flags *flags = &chat->invocation->flags;
    emit_text(params, "agent", flags->name);
    emit_text(params, "workspace", flags->workspace.source);
    emit_text(params, "sessionId", flags->session);
    if (flags->skills.count)
        words_emit(flags->skills, "skills", params);
    emit_open(params, "settings", '{');
    emit_text(params, "model", chat->flags->model);
    emit_text(params, "api", chat->flags->api);
    if (chat->flags->no_memory)
        emit_boolean(params, "no-memory", true);
    emit_close(params, '}');
}

bool chat_send(struct chat *chat, struct slice message)
{
    struct invocation *invocation = chat->invocation;
    char id[17];
    random_hex(id, sizeof id - 1);
    emit_string(params_about(chat), "message", message);
    emit_text(&invocation->params, "id", id);
    emit_boolean(&invocation->params, "create", !chat->is_stored);
    emit_choices(chat, &invocation->params);
    editor_clear(&chat->editor);
    /* A Ctrl-C waits for the answer, which says what there is to interrupt. */
    invocation->client.interrupt = -1;
    bool is_sent = invoke(invocation, "harness.send");
    invocation->client.interrupt = chat->terminal.wakers;
    if (!is_sent)
        return false;
    chat->is_stored = true;
    chat->cursor = scan_number(scan_get(invocation->result, "cursor"));
    return follow(chat);
}

/* The events of a run that goes on are shown from their start, so its part of the history is left out. */
static bool rejoin(struct chat *chat, const char *run_id)
{
    emit_text(params_about(chat), "runId", run_id);
    emit_number(&chat->invocation->params, "limit", 1);
    if (!invoke(chat->invocation, "harness.events"))
        return false;
    struct entries events = scan_entries(scan_get(chat->invocation->result, "events"));
    chat->cursor = scan_number(scan_get(chat->invocation->result, "cursor")) - scan_next_entry(&events);
    return follow(chat);
}

bool chat_resume(struct chat *chat, bool shows_history)
{
    struct invocation *invocation = chat->invocation;
    const char *open_run = NULL;
    for (struct json next = { SLICE("0"), KIND_NUMBER }; next.kind; next = scan_get(invocation->result, "nextOffset")) {
        emit_raw(params_about(chat), "offset", next.text);
        if (!invoke(invocation, "harness.get"))
            return false;
        if (scan_is_true(scan_get(invocation->result, "running")))
            open_run = member_text(invocation->result, "runId", &invocation->arena);
        SCAN_EACH (entry, scan_get(invocation->result, "history"))
            if (shows_history && (!open_run || !scan_string_is(scan_get(entry.value, "runId"), slice_of(open_run)) ||
                                  scan_string_is(scan_get(entry.value, "type"), SLICE("seen"))))
                chat_show_past_event(chat, entry.value);
    }
    chat->is_stored = true;
    return !open_run || rejoin(chat, open_run);
}
