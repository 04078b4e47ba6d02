/*
 * A line editor with history. It does no I/O, so its caller can wait for a key and for the broker at once: keys come
 * in as bytes, and the drawing goes out as bytes. Widths are those of the locale. Zeroed is ready.
 */
#pragma once

#include "broker/cli/terminal.h"
#include "common/options.h"

enum {
    EDITOR_SIZE_MAX = 512 * 1024,
};

struct editor {
    struct buffer text; /* UTF-8, with no control character but line breaks and tabs. */
    size_t cursor;
    bool is_too_long; /* Some input did not fit. */

    struct words history;
    size_t steps_back; /* Into the history. */
    struct buffer draft, killed;
    struct arena arena;
    bool is_in_paste, is_after_return;
    size_t cursor_row; /* Of the drawing on the screen. */
};

enum editing {
    EDITING_GOES_ON,
    EDITING_ENTERED,
    EDITING_ENDED, /* Ctrl-D on an empty line. */
};

/* Takes input as far as the end of a line. Part of a key is left for when the rest has come. */
enum editing editor_feed(struct editor *editor, struct slice *input);
/* Replaces the last drawing. With `is_final`, it shows all of the text and leaves the cursor below. */
void editor_draw(struct editor *editor, const char *prompt, struct terminal_size size, bool is_final,
                 struct buffer *out);
void editor_clear(struct editor *editor);
void editor_add_to_history(struct editor *editor, struct slice line);
void editor_fini(struct editor *editor);

/* Of the first character, together with the marks that combine with it. */
size_t editor_character_size(struct slice text);
