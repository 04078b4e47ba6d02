/* top: the overview, drawn again every second. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "broker/cli/overview.h"
#include "broker/cli/terminal.h"
#include "common/file.h"
#include "common/process.h"

/* Another screen, no cursor, and long lines cut off rather than wrapped. */
#define TAKE_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define RETURN_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"
#define HINT "q quit   Left/Right session   Up/Down/PgUp/PgDn agents"

enum {
    REFRESH_MS = 1000,
    PATIENCE_MS = 2000,
    PAGE = 10,
    FRAME_SIZE_MAX = 64 * 1024,
    /* In a pipe there is no screen to fit. */
    UNLIMITED_ROWS = 1 << 20,
};

struct top {
    struct invocation *invocation;
    struct terminal terminal;
    struct overview overview; /* The last that could be read. */
    const char *wanted;       /* The session to show. */
    size_t first_agent;
    bool is_connected, is_over;
};

static const struct {
    const char *keys;
    int session_step, agent_step;
} bindings[] = {
    { "\033[C", 1 },        { "\033[D", -1 },        { "l", 1 },    { "h", -1 },    { "\t", 1 },
    { "\033[B", 0, 1 },     { "\033[A", 0, -1 },     { "j", 0, 1 }, { "k", 0, -1 }, { " ", 0, PAGE },
    { "\033[6~", 0, PAGE }, { "\033[5~", 0, -PAGE },
};

static void refresh(struct top *top)
{
    struct invocation *invocation = top->invocation;
    struct overview fresh = { 0 };
    /* What a reading leaves in the invocation's arena would pile up all night. */
    struct arena lasting = invocation->arena;
    invocation->arena = (struct arena){ 0 };
    bool can_ask = top->is_connected || cli_open(invocation, NULL);
    invocation->client.options.patience_ms = PATIENCE_MS;
    top->is_connected = can_ask && overview_read(&fresh, invocation, top->wanted);
    arena_fini(&invocation->arena);
    invocation->arena = lasting;
    arena_fini(top->is_connected ? &top->overview.arena : &fresh.arena);
    if (!top->is_connected)
        return;
    top->overview = fresh;
    top->wanted = fresh.session_id;
}

static void draw(struct top *top)
{
    unsigned rows = terminal_size().rows;
    fputs(CLEAR_SCREEN, stdout);
    if (top->overview.status.kind)
        overview_print(&top->overview, rows - 1, &top->first_agent);
    printf("\033[%u;1H\033[7m ", rows);
    print_safely(slice_of(top->is_connected ? HINT : error_of(top->invocation)->text), stdout);
    fputs(" \033[m", stdout);
    top->is_over = !print_flush(error_of(top->invocation));
}

/* Gives the size of the key that the input starts with. */
static size_t take_key(struct top *top, struct slice input)
{
    top->is_over |= input.data[0] == 'q';
    for (size_t index = 0; index < COUNT_OF(bindings); index++) {
        if (!slice_starts_with(input, slice_of(bindings[index].keys)))
            continue;
        long first = (long)top->first_agent + bindings[index].agent_step;
        top->first_agent = first < 0 || bindings[index].session_step ? 0 : (size_t)first;
        if (bindings[index].session_step)
            top->wanted = overview_neighbour(&top->overview, bindings[index].session_step);
        return strlen(bindings[index].keys);
    }
    return 1;
}

static void await_user(struct top *top)
{
    BUFFER_AUTO struct buffer input = { 0 };
    poll(&(struct pollfd){ top->terminal.wakers, POLLIN, 0 }, 1, REFRESH_MS);
    for (int number; (number = process_read_signal(top->terminal.signals));)
        top->is_over |= number != SIGWINCH;
    top->is_over |= terminal_has_input() && descriptor_read_some(STDIN_FILENO, &input) <= 0;
    for (struct slice rest = buffer_slice(&input); rest.size;)
        rest = slice_after(rest, take_key(top, rest));
}

static bool watch(struct top *top)
{
    static char frame[FRAME_SIZE_MAX];
    if (!terminal_open(&top->terminal, error_of(top->invocation)))
        return false;
    terminal_set_mode(&top->terminal, TERMINAL_KEYS);
    terminal_watch_input(&top->terminal, true);
    /* A frame that goes out in one write does not flicker. */
    setvbuf(stdout, frame, _IOFBF, sizeof frame);
    fputs(TAKE_SCREEN, stdout);
    for (draw(top); await_user(top), !top->is_over; draw(top))
        refresh(top);
    fputs(RETURN_SCREEN, stdout);
    terminal_restore(&top->terminal);
    return true;
}

static bool show(struct top *top)
{
    struct invocation *invocation = top->invocation;
    const char *named = top->wanted;
    refresh(top);
    if (!top->is_connected)
        return false;
    if (named && strcmp(named, top->wanted) != 0)
        return fail(error_of(invocation), STATUS_NOT_FOUND, "there is no session '%s'", named);
    if (invocation->flags.json)
        overview_print_json(&top->overview);
    else if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !slice_is(slice_of(variable("TERM")), "dumb"))
        return watch(top);
    else
        overview_print(&top->overview, UNLIMITED_ROWS, &top->first_agent);
    return true;
}

static bool run_top(struct invocation *invocation)
{
    struct top top = { invocation, .wanted = invocation->flags.session ?: variable("SHOAL_SESSION") };
    bool is_shown = show(&top);
    arena_fini(&top.overview.arena);
    return is_shown;
}

const struct command top_commands[] = {
    { "top", "", "Watch sessions, agents, queues and events; in a pipe, print them once", run_top, NEEDS_NOTHING },
    { 0 },
};
