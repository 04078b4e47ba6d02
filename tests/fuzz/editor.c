/* Keys for the line editor. Whatever they are, its text stays UTF-8 that cannot drive a terminal. */
#include <locale.h>

#include "broker/cli/editor.h"
#include "common/utf8.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    struct terminal_size screen = { 1 + take_byte(&input) % 20, 1 + take_byte(&input) % 5 };
    struct editor editor = { 0 };
    setlocale(LC_CTYPE, "C.UTF-8");
    for (enum editing state = EDITING_ENTERED; state;) {
        BUFFER_AUTO struct buffer drawing = { 0 };
        state = editor_feed(&editor, &input);
        struct slice text = buffer_slice(&editor.text);
        assert(editor.cursor <= text.size && utf8_is_valid(text) && !memchr(text.data, 0x1b, text.size));
        editor_draw(&editor, "> ", screen, false, &drawing);
        editor_add_to_history(&editor, text);
        editor_clear(&editor);
    }
    editor_fini(&editor);
    return 0;
}
