#include "broker/cli/editor.h"

#include <wchar.h>

#include "common/utf8.h"

#define ESCAPE "\x1b"

enum {
    SEQUENCE_SIZE_MAX = 32,
};

size_t editor_character_size(struct slice text)
{
    struct slice rest = text;
    utf8_take(&rest);
    for (struct slice next = rest; next.size && wcwidth((wchar_t)utf8_take(&next)) == 0;)
        rest = next;
    return text.size - rest.size;
}

static struct slice after(const struct editor *editor, size_t at)
{
    return slice_after(buffer_slice(&editor->text), at);
}

static size_t character_after(const struct editor *editor)
{
    return editor->cursor +
           (after(editor, editor->cursor).size ? editor_character_size(after(editor, editor->cursor)) : 0);
}

static size_t character_before(const struct editor *editor)
{
    size_t at = editor->cursor;
    while (at) {
        struct slice rest = after(editor, --at);
        if ((rest.data[0] & 0xc0) != 0x80 && wcwidth((wchar_t)utf8_take(&rest)) != 0)
            break;
    }
    return at;
}

static size_t word_after(const struct editor *editor)
{
    size_t at = editor->cursor;
    for (int is_in_word = 0; is_in_word < 2; is_in_word++)
        while (at < editor->text.size && is_white_space(editor->text.data[at]) != is_in_word)
            at++;
    return at;
}

static size_t word_before(const struct editor *editor)
{
    size_t at = editor->cursor;
    for (int is_in_word = 0; is_in_word < 2; is_in_word++)
        while (at && is_white_space(editor->text.data[at - 1]) != is_in_word)
            at--;
    return at;
}

static size_t start(const struct editor *editor)
{
    return 0;
}

static size_t end(const struct editor *editor)
{
    return editor->text.size;
}

static void insert(struct editor *editor, struct slice text)
{
    size_t tail_size = editor->text.size - editor->cursor;
    editor->is_too_long |= editor->text.size + text.size > EDITOR_SIZE_MAX;
    if (!text.size || editor->text.size + text.size > EDITOR_SIZE_MAX)
        return;
    buffer_append(&editor->text, text);
    char *at = editor->text.data + editor->cursor;
    memmove(at + text.size, at, tail_size);
    memcpy(at, text.data, text.size);
    editor->cursor += text.size;
}

static void set(struct buffer *buffer, struct slice text)
{
    buffer->size = 0;
    buffer_append(buffer, text);
}

static void move(struct editor *editor, size_t to)
{
    editor->cursor = to;
}

static void erase(struct editor *editor, size_t to)
{
    size_t first = to < editor->cursor ? to : editor->cursor, last = to + editor->cursor - first;
    if (first < last)
        memmove(editor->text.data + first, editor->text.data + last, editor->text.size - last);
    editor->text.size -= last - first;
    editor->cursor = first;
}

static void cut(struct editor *editor, size_t to)
{
    size_t first = to < editor->cursor ? to : editor->cursor;
    set(&editor->killed, slice_head(after(editor, first), to + editor->cursor - 2 * first));
    erase(editor, to);
}

static void show_history(struct editor *editor, size_t steps_back)
{
    if (steps_back > editor->history.count)
        return;
    if (!editor->steps_back)
        set(&editor->draft, buffer_slice(&editor->text));
    editor->steps_back = steps_back;
    set(&editor->text, steps_back ? slice_of(editor->history.items[editor->history.count - steps_back])
                                  : buffer_slice(&editor->draft));
    editor->cursor = editor->text.size;
}

static size_t older(const struct editor *editor)
{
    return editor->steps_back + 1;
}

static size_t newer(const struct editor *editor)
{
    return editor->steps_back ? editor->steps_back - 1 : SIZE_MAX;
}

/* Terminals differ in what they send for a key, so each row lists several, with spaces between. */
static const struct {
    const char *keys;
    void (*act)(struct editor *editor, size_t target);
    size_t (*target)(const struct editor *editor);
} bindings[] = {
    { "\x02 " ESCAPE "[D " ESCAPE "OD", move, character_before },
    { "\x06 " ESCAPE "[C " ESCAPE "OC", move, character_after },
    { ESCAPE "b " ESCAPE "[1;5D " ESCAPE "[1;3D", move, word_before },
    { ESCAPE "f " ESCAPE "[1;5C " ESCAPE "[1;3C", move, word_after },
    { "\x01 " ESCAPE "[H " ESCAPE "OH " ESCAPE "[1~ " ESCAPE "[7~", move, start },
    { "\x05 " ESCAPE "[F " ESCAPE "OF " ESCAPE "[4~ " ESCAPE "[8~", move, end },
    { "\x7f \b", erase, character_before },
    { "\x04 " ESCAPE "[3~", erase, character_after },
    { "\x17 " ESCAPE "\x7f", cut, word_before },
    { ESCAPE "d", cut, word_after },
    { "\x15", cut, start },
    { "\x0b", cut, end },
    { "\x10 " ESCAPE "[A " ESCAPE "OA", show_history, older },
    { "\x0e " ESCAPE "[B " ESCAPE "OB", show_history, newer },
};

/* 0 if the rest has yet to come. */
static size_t key_size(struct slice input)
{
    unsigned char first = (unsigned char)input.data[0];
    if (first != ESCAPE[0]) {
        size_t wanted = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 1;
        bool may_go_on = input.size < wanted && (input.size == 1 || (input.data[input.size - 1] & 0xc0) == 0x80);
        return utf8_character_size(input) ?: !may_go_on;
    }
    if (input.size == 1)
        return 0;
    /* The Escape key by itself means nothing, and must not swallow the letter that follows. */
    if (input.data[1] != '[' && input.data[1] != 'O')
        return input.data[1] && strchr("bfd\x7f\r\n", input.data[1]) ? 2 : 1;
    for (size_t size = 2; size < input.size; size++)
        if (input.data[size] < ' ' || input.data[size] > '?' || size == SEQUENCE_SIZE_MAX)
            return size + 1;
    return 0;
}

static bool is_text(struct slice key)
{
    uint32_t character = utf8_character_size(key) ? utf8_take(&key) : 0;
    return character == '\t' || character == '\n' || (character >= ' ' && (character < 0x7f || character >= 0xa0));
}

static enum editing press(struct editor *editor, struct slice key)
{
    bool is_return = slice_is(key, "\r"), is_break = is_return || slice_is(key, "\n");
    bool ends_pair = is_break && !is_return && editor->is_after_return;
    editor->is_after_return = is_return;
    if (slice_is(key, ESCAPE "[200~") || slice_is(key, ESCAPE "[201~"))
        editor->is_in_paste = slice_is(key, ESCAPE "[200~");
    else if (ends_pair)
        return EDITING_GOES_ON;
    else if (is_break && !editor->is_in_paste)
        return EDITING_ENTERED;
    else if (is_break || slice_is(key, ESCAPE "\r") || slice_is(key, ESCAPE "\n"))
        insert(editor, SLICE("\n"));
    else if (is_text(key))
        insert(editor, key);
    if (editor->is_in_paste || is_text(key))
        return EDITING_GOES_ON;
    if (slice_is(key, "\x04") && !editor->text.size)
        return EDITING_ENDED;
    if (slice_is(key, "\x19"))
        insert(editor, buffer_slice(&editor->killed));
    for (size_t index = 0; index < COUNT_OF(bindings); index++)
        if (slice_lists(slice_of(bindings[index].keys), ' ', key))
            bindings[index].act(editor, bindings[index].target(editor));
    return EDITING_GOES_ON;
}

enum editing editor_feed(struct editor *editor, struct slice *input)
{
    enum editing state = EDITING_GOES_ON;
    for (size_t size; !state && input->size && (size = key_size(*input));) {
        state = press(editor, slice_head(*input, size));
        *input = slice_after(*input, size);
    }
    return state;
}

void editor_clear(struct editor *editor)
{
    editor->text.size = editor->cursor = editor->steps_back = 0;
    editor->is_too_long = editor->is_in_paste = false;
}

/* A line of a stored conversation may hold anything. */
void editor_add_to_history(struct editor *editor, struct slice line)
{
    BUFFER_AUTO struct buffer kept = { 0 };
    for (size_t size; line.size; line = slice_after(line, size)) {
        size = utf8_character_size(line) ?: 1;
        if (is_text(slice_head(line, size)))
            buffer_append(&kept, slice_head(line, size));
    }
    size_t count = editor->history.count;
    if (kept.size && !(count && slice_is(buffer_slice(&kept), editor->history.items[count - 1])))
        words_add(&editor->history, arena_text(&editor->arena, buffer_slice(&kept)), &editor->arena);
}

void editor_fini(struct editor *editor)
{
    buffer_fini(&editor->text);
    buffer_fini(&editor->draft);
    buffer_fini(&editor->killed);
    arena_fini(&editor->arena);
}
