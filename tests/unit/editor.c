#include "broker/cli/editor.h"

#include <criterion/criterion.h>
#include <locale.h>

/* Feeds the keys in pieces of a size, and says how the last one went. */
static enum editing type(struct editor *editor, const char *keys, size_t piece_size)
{
    BUFFER_AUTO struct buffer unread = { 0 };
    enum editing state = EDITING_GOES_ON;
    setlocale(LC_CTYPE, "C.UTF-8");
    for (struct slice rest = slice_of(keys), piece; rest.size; rest = slice_after(rest, piece.size)) {
        piece = slice_head(rest, piece_size);
        buffer_append(&unread, piece);
        struct slice input = buffer_slice(&unread);
        state = editor_feed(editor, &input);
        buffer_drop_front(&unread, unread.size - input.size);
    }
    return state;
}

Test(editor, keys_do_the_same_however_they_are_cut)
{
    static const char *const cases[][2] = {
        { "a鱼🐟\x1b[D\x7fX\r", "aX🐟" },
        { "one two\x1b[1;5D\x0b\x01\x19 \r", "two one " },
        { "new\x1b[A\x1b[A\x1b[A!\r", "older!" },
        { "new\x1b[A\x1b[B\x1b[B\r", "new" },
        { "\x1b[200~a\r\nb\x15\x1b[Dc\x1b[201~\x1b\rd\r", "a\nbc\nd" },
        { "\x1bx\xffy\xc2\x9b\x1b[99~\r", "xy" },
    };
    for (size_t index = 0; index < 2 * COUNT_OF(cases); index++) {
        struct editor editor = { 0 };
        editor_add_to_history(&editor, SLICE("older\x1b"));
        editor_add_to_history(&editor, SLICE("old"));
        cr_expect_eq(type(&editor, cases[index / 2][0], index % 2 ? 1 : SIZE_MAX), EDITING_ENTERED);
        cr_expect_str_eq(buffer_text(&editor.text), cases[index / 2][1]);
        editor_fini(&editor);
    }
}

Test(editor, a_text_taller_than_the_screen_shows_the_rows_at_the_cursor)
{
    BUFFER_AUTO struct buffer drawing = { 0 };
    struct editor editor = { 0 };
    type(&editor, "鱼鱼鱼鱼鱼鱼", 1);
    editor_draw(&editor, "> ", (struct terminal_size){ 6, 3 }, false, &drawing);
    cr_expect_str_eq(buffer_text(&drawing), "\r\x1b[J鱼鱼\r\n鱼\r\x1b[2C");
    editor_fini(&editor);
}
