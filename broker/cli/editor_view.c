/* Drawing the editor's text. It breaks the rows itself, short of the last column, where terminals disagree. */
#include <wchar.h>

#include "broker/cli/editor.h"
#include "common/clock.h"
#include "common/utf8.h"

struct place {
    size_t row, column;
};

struct view {
    size_t columns, first_row, last_row;
    struct place at, cursor;
    struct buffer *out; /* NULL to measure only. */
};

static bool is_shown(const struct view *view)
{
    return view->out && view->at.row >= view->first_row && view->at.row <= view->last_row;
}

static void break_row(struct view *view)
{
    if (is_shown(view) && view->at.row < view->last_row)
        buffer_append_text(view->out, "\r\n");
    view->at = (struct place){ view->at.row + 1, 0 };
}

static void put(struct view *view, struct slice character, bool has_cursor)
{
    struct slice rest = character;
    int width = wcwidth((wchar_t)utf8_take(&rest));
    size_t cells = width < 0 ? 1 : (size_t)width;
    bool is_break = character.data[0] == '\n';
    if (!is_break && view->at.column + cells >= view->columns)
        break_row(view);
    if (has_cursor)
        view->cursor = view->at;
    if (is_break) {
        break_row(view);
        return;
    }
    if (is_shown(view))
        buffer_append(view->out, character.data[0] == '\t' ? SLICE(" ") : character);
    view->at.column += cells;
}

static void lay_out(struct view *view, struct slice text, size_t cursor)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        size = text.data[at] == '\n' ? 1 : editor_character_size(slice_after(text, at));
        put(view, (struct slice){ text.data + at, size }, at <= cursor && cursor < at + size);
    }
    if (cursor == text.size)
        view->cursor = view->at;
}

static void move_up(size_t rows, struct buffer *out)
{
    buffer_append_byte(out, '\r');
    if (rows)
        buffer_format(out, "\x1b[%zuA", rows);
}

void editor_draw(struct editor *editor, const char *prompt, struct terminal_size size, bool is_final,
                 struct buffer *out)
{
    BUFFER_AUTO struct buffer line = { 0 };
    buffer_append_text(&line, prompt);
    buffer_append(&line, buffer_slice(&editor->text));
    struct view measured = { size.columns };
    lay_out(&measured, buffer_slice(&line), strlen(prompt) + editor->cursor);
    /* The cursor cannot go back to a row that has left the screen, so a tall text is shown in part. */
    size_t height = is_final ? measured.at.row + 1 : greater(size.rows, 2) - 1;
    size_t first = measured.cursor.row + 1 - lesser(height, measured.cursor.row + 1);
    struct view view = { size.columns, first, lesser(measured.at.row, first + height - 1), .out = out };
    move_up(editor->cursor_row, out);
    buffer_append_text(out, "\x1b[J");
    lay_out(&view, buffer_slice(&line), 0);
    editor->cursor_row = is_final ? 0 : measured.cursor.row - first;
    if (is_final) {
        buffer_append_text(out, "\r\n");
        return;
    }
    move_up(view.last_row - measured.cursor.row, out);
    if (measured.cursor.column)
        buffer_format(out, "\x1b[%zuC", measured.cursor.column);
}
