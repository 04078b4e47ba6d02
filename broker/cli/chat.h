/* What the files of `shoal chat` share. */
#pragma once

#include "broker/cli/editor.h"
#include "broker/cli/harness_commands.h"
#include "session/harness/saying.h"

struct chat_flags {
    struct flags common;
    const char *model, *api;
    bool resumes, no_memory;
};

struct chat {
    struct invocation *invocation;
    const struct chat_flags *flags;
    const char *conversation_id;
    bool is_stored; /* The conversation exists. */
    uint64_t cursor;
    bool is_running;
    uint64_t question_id; /* Of the question or approval that waits; 0 for none. */
    struct slice question_session;
    bool is_approval;
    struct buffer file; /* The content of --file. */

    struct terminal terminal;
    bool is_interactive, is_styled;
    struct editor editor;
    struct buffer unread;
    bool has_input_ended, is_leaving;
    struct saying saying;
    bool is_in_line; /* The model's text has not ended its line. */
};

enum reading {
    READING_LINE, /* It is the editor's text. */
    READING_NOTHING_YET,
    READING_CANCELLED, /* By Ctrl-C. */
    READING_ENDED,
};

/* chat_input.c */
bool chat_open_terminal(struct chat *chat);
void chat_close_terminal(struct chat *chat);
/* May be called again for the same line, after READING_NOTHING_YET. */
enum reading chat_read_line(struct chat *chat, const char *prompt, uint64_t until_ms);
/* Leaves a line that is being edited on the screen, and starts afresh. */
void chat_drop_line(struct chat *chat, const char *prompt);
/* Says whether Ctrl-C has come, or a signal to end, which also sets `is_leaving`. */
bool chat_take_signals(struct chat *chat);
/* So that nothing which was typed before a question can answer it. */
void chat_discard_typing(struct chat *chat);

/* chat_view.c. The model's text goes to standard output, and all else to standard error. */
enum style {
    STYLE_FAINT = 2,
    STYLE_TROUBLE = 31,
    STYLE_QUESTION = 33,
    STYLE_TOOL = 36,
};

void chat_note(struct chat *chat, enum style style, const char *text);
/* A sign of life where the next line will be, which must be taken away before anything is printed. */
void chat_show_waiting(const struct chat *chat, bool is_waiting);
void chat_show_event(struct chat *chat, struct json event);
/* The same for one of a stored history, which also shows what the person said. */
void chat_show_past_event(struct chat *chat, struct json event);
/* `question` is as question.inbox has it. */
void chat_show_question(struct chat *chat, struct json question);

/* chat_run.c. Each returns once the run has ended, and sets the exit code by how. */
bool chat_send(struct chat *chat, struct slice message);
/* Shows a stored conversation, and follows its run if it has one. */
bool chat_resume(struct chat *chat, bool shows_history);
