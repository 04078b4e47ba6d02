/* A conversation on the screen. Whatever came from a model or a tool is printed by print_safely. */
#include "broker/cli/chat.h"

enum {
    DETAIL_SIZE_MAX = 160,
    OUTPUT_LINES_SHOWN = 4,
};

static void print_lines(struct slice text, FILE *out)
{
    while (text.data) {
        struct slice line = slice_split(&text, '\n');
        line.size -= line.size && line.data[line.size - 1] == '\r';
        print_safely(line, out);
        if (text.data)
            fputc('\n', out);
    }
}

static void end_line(struct chat *chat)
{
    if (chat->is_in_line)
        putchar('\n');
    chat->is_in_line = false;
    fflush(stdout);
}

void chat_note(struct chat *chat, enum style style, const char *text)
{
    end_line(chat);
    if (chat->is_styled)
        fprintf(stderr, "\x1b[%dm", style);
    print_lines(slice_of(text), stderr);
    fputs(chat->is_styled ? "\x1b[m\n" : "\n", stderr);
}

void chat_show_waiting(const struct chat *chat, bool is_waiting)
{
    if (!chat->is_interactive || chat->is_in_line)
        return;
    fputs(is_waiting ? "...\r" : "\x1b[K", stdout);
    fflush(stdout);
}

/* An input with one member is shown as that member, which for a shell is the command. */
static const char *describe_input(struct json input, struct arena *arena)
{
    struct entries members = scan_entries(input);
    bool is_one_text = scan_count(input) == 1 && scan_next_entry(&members) && members.value.kind == KIND_STRING;
    return is_one_text ? scan_text(members.value, arena) : arena_text(arena, input.text);
}

/* ask_developer shows itself as its question. */
static bool is_asking(struct json event)
{
    return scan_string_is(scan_get(event, "tool"), SLICE("ask_developer"));
}

static void show_call(struct chat *chat, struct json event, struct arena *arena)
{
    if (!is_asking(event) || !chat->is_running)
        chat_note(chat, STYLE_TOOL,
                  arena_format(arena, "* %s %s", abridge(member_text(event, "tool", arena), DETAIL_SIZE_MAX, arena),
                               abridge(describe_input(scan_get(event, "input"), arena), DETAIL_SIZE_MAX, arena)));
}

static void show_result(struct chat *chat, struct json event, struct arena *arena)
{
    enum style style = scan_is_true(scan_get(event, "isError")) ? STYLE_TROUBLE : STYLE_FAINT;
    struct slice rest = slice_trimmed(scan_string(scan_get(event, "text"), arena));
    size_t count = 0;
    while (rest.size && (!is_asking(event) || !chat->is_running || style == STYLE_TROUBLE)) {
        struct slice line = slice_split(&rest, '\n');
        if (count++ < OUTPUT_LINES_SHOWN)
            chat_note(chat, style,
                      arena_format(arena, "  | %s", abridge(arena_text(arena, line), DETAIL_SIZE_MAX, arena)));
    }
    if (count > OUTPUT_LINES_SHOWN)
        chat_note(chat, style, arena_format(arena, "  | ... %zu lines in all", count));
}

static void show_warning(struct chat *chat, struct json event, struct arena *arena)
{
    chat_note(chat, STYLE_FAINT, arena_format(arena, "(%s)", member_text(event, "text", arena)));
}

static void show_retry(struct chat *chat, struct json event, struct arena *arena)
{
    chat_note(chat, STYLE_FAINT, arena_format(arena, "(trying again: %s)", member_text(event, "text", arena)));
}

static void show_memory(struct chat *chat, struct json event, struct arena *arena)
{
    const char *label = member_text(event, "label", arena), *detail = member_text(event, "detail", arena);
    if (strcmp(label, "memory.recalled") == 0)
        chat_note(chat, STYLE_FAINT, arena_format(arena, "(%s)", detail));
    else if (strcmp(label, "memory.pinned") == 0)
        chat_note(chat, STYLE_FAINT, arena_format(arena, "(remembered as %s)", detail));
}

static void show_end(struct chat *chat, struct json event, struct arena *arena)
{
    const char *status = member_text(event, "status", arena);
    end_line(chat);
    if (strcmp(status, "interrupted") == 0)
        chat_note(chat, STYLE_FAINT, "(interrupted)");
    else if (strcmp(status, "failed") == 0)
        chat_note(chat, STYLE_TROUBLE, arena_format(arena, "The run failed: %s", member_text(event, "error", arena)));
}

static void show_pause(struct chat *chat, struct json event, struct arena *arena)
{
    end_line(chat);
}

void chat_show_event(struct chat *chat, struct json event)
{
    static const struct {
        const char *type;
        void (*show)(struct chat *chat, struct json event, struct arena *arena);
    } rows[] = {
        { "tool_call", show_call }, { "tool_result", show_result }, { "warning", show_warning },
        { "retry", show_retry },    { "supervisor", show_memory },  { "usage", show_pause },
        { "ended", show_end },
    };
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    saying_take(&chat->saying, event, &text);
    if (text.size) {
        print_lines(buffer_slice(&text), stdout);
        chat->is_in_line = text.data[text.size - 1] != '\n';
    }
    for (size_t index = 0; index < COUNT_OF(rows); index++)
        if (scan_string_is(scan_get(event, "type"), slice_of(rows[index].type)))
            rows[index].show(chat, event, &arena);
}

void chat_show_past_event(struct chat *chat, struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (scan_string_is(scan_get(event, "type"), SLICE("seen"))) {
        struct slice text = scan_string(scan_get(event, "text"), &arena);
        end_line(chat);
        fputs("\n> ", stdout);
        print_lines(text, stdout);
        putchar('\n');
        editor_add_to_history(&chat->editor, text);
    }
    chat_show_event(chat, event);
}

/* All of an input is shown, since all of it is approved. */
void chat_show_question(struct chat *chat, struct json question)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer input = { 0 };
    struct json payload = scan_get(question, "payload");
    const char *text =
        chat->is_approval ? member_text(payload, "question", &arena) : member_text(question, "payload", &arena);
    chat_note(chat, STYLE_QUESTION, arena_format(&arena, "? %s", text));
    if (!chat->is_approval)
        return;
    if (*member_text(payload, "reason", &arena))
        chat_note(chat, STYLE_QUESTION, arena_format(&arena, "Its reason: %s", member_text(payload, "reason", &arena)));
    emit_indented(&input, scan_get(payload, "input").text);
    chat_note(chat, STYLE_QUESTION, buffer_text(&input));
}
