/* Lines from the person: through the editor at a terminal, and as they come from anything else. */
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#include "broker/cli/chat.h"
#include "common/file.h"
#include "common/process.h"
#include "common/utf8.h"

bool chat_open_terminal(struct chat *chat)
{
    bool is_capable = !slice_is(slice_of(variable("TERM")), "dumb");
    chat->is_interactive = is_capable && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    chat->is_styled = is_capable && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) && !variable("NO_COLOR");
    /* Text is UTF-8 whatever the environment says, and only widths are taken from the locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    if (!terminal_open(&chat->terminal, error_of(chat->invocation)))
        return false;
    chat->invocation->client.interrupt = chat->terminal.wakers;
    if (chat->is_interactive) {
        terminal_set_mode(&chat->terminal, TERMINAL_KEYS);
        /* Pasted text is marked, so that its line breaks send nothing. */
        fputs("\x1b[?2004h", stdout);
    }
    return true;
}

void chat_close_terminal(struct chat *chat)
{
    if (chat->terminal.is_changed)
        fputs("\x1b[?2004l", stdout);
    fflush(stdout);
    terminal_restore(&chat->terminal);
}

bool chat_take_signals(struct chat *chat)
{
    bool has_any = false;
    for (int number; (number = process_read_signal(chat->terminal.signals));) {
        has_any |= number != SIGWINCH;
        chat->is_leaving |= number != SIGWINCH && (number != SIGINT || !chat->is_interactive);
    }
    return has_any;
}

void chat_discard_typing(struct chat *chat)
{
    if (!isatty(STDIN_FILENO))
        return;
    tcflush(STDIN_FILENO, TCIFLUSH);
    chat->unread.size = 0;
}

static void draw(struct chat *chat, const char *prompt, bool is_final)
{
    BUFFER_AUTO struct buffer drawing = { 0 };
    if (!chat->is_interactive)
        return;
    editor_draw(&chat->editor, prompt, terminal_size(), is_final, &drawing);
    fputs(buffer_text(&drawing), stdout);
    fflush(stdout);
}

void chat_drop_line(struct chat *chat, const char *prompt)
{
    draw(chat, prompt, true);
    editor_clear(&chat->editor);
}

static enum editing take_plain_line(struct chat *chat, struct slice *input)
{
    struct slice rest = *input, line = slice_split(&rest, '\n');
    chat->editor.is_too_long = line.size > EDITOR_SIZE_MAX;
    if (!input->size || (!rest.data && !chat->has_input_ended && !chat->editor.is_too_long))
        return EDITING_GOES_ON;
    buffer_append(&chat->editor.text, slice_trimmed(utf8_skip_mark(line)));
    *input = rest;
    return EDITING_ENTERED;
}

static enum editing take_unread(struct chat *chat)
{
    struct slice input = buffer_slice(&chat->unread);
    enum editing state = chat->is_interactive ? editor_feed(&chat->editor, &input) : take_plain_line(chat, &input);
    buffer_drop_front(&chat->unread, chat->unread.size - input.size);
    return state ?: chat->has_input_ended ? EDITING_ENDED : EDITING_GOES_ON;
}

/* The client has to answer the broker meanwhile, or it would be taken for gone. */
static void await_input(struct chat *chat, uint64_t until_ms)
{
    terminal_watch_input(&chat->terminal, true);
    if (!terminal_has_input())
        client_step(&chat->invocation->client, until_ms);
    terminal_watch_input(&chat->terminal, false);
    if (!terminal_has_input())
        return;
    ssize_t size = descriptor_read_some(STDIN_FILENO, &chat->unread);
    chat->has_input_ended = size == 0 || (size < 0 && errno != EAGAIN);
}

enum reading chat_read_line(struct chat *chat, const char *prompt, uint64_t until_ms)
{
    for (;; await_input(chat, until_ms)) {
        if (chat_take_signals(chat))
            return READING_CANCELLED;
        enum editing state = take_unread(chat);
        if (state || !terminal_has_input())
            draw(chat, prompt, state);
        if (state)
            return state == EDITING_ENTERED ? READING_LINE : READING_ENDED;
        if (!clock_left_ms(until_ms))
            return READING_NOTHING_YET;
    }
}
