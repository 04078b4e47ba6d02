/* The agent's program: its home, its process and its two pipes. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/drive/driver.h"
#include "common/driver_files.h"
#include "common/file.h"
#include "common/process.h"

enum {
    LINE_SIZE_MAX = 64 << 20,
    /* For the program to finish writing its conversation. Less than the supervisor's grace. */
    STOP_PATIENCE_MS = 1000,
    /* What a pipe can hold, in reads. A process that the program left behind could write for ever. */
    LAST_READS_MAX = 256,
};

static const char *state_path(struct driver *driver, const char *name)
{
    return arena_format(&driver->step, "%s/%s", variable(STATE_VARIABLE) ?: ".", name);
}

/* A path in the home directory, with its parents made. */
static const char *make_way(struct driver *driver, const char *name)
{
    struct error ignored;
    char *path = arena_format(&driver->step, "%s/%s", variable("HOME") ?: ".", name), *slash = strrchr(path, '/');
    *slash = '\0';
    directory_make(path, &ignored);
    *slash = '/';
    return path;
}

/* Neither step replaces anything: what is there came with a mount or an image, and is the user's. */
static void furnish_home(struct driver *driver)
{
    struct error error;
    SCAN_EACH (entry, scan_get(driver->brief, "state")) {
        const char *name = scan_text(entry.value, &driver->step), *kept = state_path(driver, name);
        if (directory_make(kept, &error) && symlink(kept, make_way(driver, name)) < 0 && errno != EEXIST)
            report_warning(driver, slice_of(arena_format(&driver->step, "cannot keep ~/%s for a restart", name)));
    }
    SCAN_EACH (entry, file_read_json(GUEST_SETTINGS, &driver->step)) {
        const char *path = make_way(driver, scan_text(entry.key, &driver->step));
        if (access(path, F_OK) != 0)
            file_write(path, scan_string(entry.value, &driver->step));
    }
}

void program_prepare_home(struct driver *driver)
{
    driver->conversation =
        scan_text(file_read_json(state_path(driver, "conversation"), &driver->step), &driver->invocation->arena);
    /* Without isolation the home is the user's own, and lasts by itself. */
    if (slice_is(slice_of(variable(STATE_VARIABLE)), GUEST_STATE))
        furnish_home(driver);
    /* The program starts the MCP server by name, whatever PATH the spawn has set. */
    const char *own = process_own_path(&driver->step);
    if (!process_find("shoal-agent", &driver->step))
        setenv("PATH",
               arena_format(&driver->step, "%s:%.*s", getenv("PATH") ?: "", (int)(strrchr(own, '/') - own), own), 1);
    setenv("SHOAL_DRIVEN", "1", 1);
}

void program_remember(struct driver *driver, const char *conversation)
{
    BUFFER_AUTO struct buffer json = { 0 };
    if (slice_is(slice_of(conversation), driver->conversation))
        return;
    driver->conversation = arena_text(&driver->invocation->arena, slice_of(conversation));
    emit_text(&json, NULL, driver->conversation);
    file_write(state_path(driver, "conversation"), buffer_slice(&json));
}

void program_forget(struct driver *driver)
{
    report_warning(driver, SLICE("the conversation cannot be resumed, so a new one begins"));
    program_remember(driver, "");
}

static struct words command_of(struct driver *driver, const char *prompt, bool *has_prompt)
{
    struct words command = words_of(scan_get(driver->brief, "command"), &driver->step);
    if (*driver->conversation)
        words_add_all(&command, words_of(scan_get(driver->brief, "resume"), &driver->step).items, &driver->step);
    command.items[0] = variable(PROGRAM_VARIABLE) ?: command.items[0];
    for (const char **word = command.items; *word; word++) {
        bool is_prompt = prompt && strcmp(*word, "{prompt}") == 0;
        *word = is_prompt ? prompt : strcmp(*word, "{conversation}") == 0 ? driver->conversation : *word;
        *has_prompt |= is_prompt;
    }
    return command;
}

bool program_start(struct driver *driver, const char *prompt)
{
    struct error error;
    bool has_prompt = false;
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0) {
        driver_fail(driver, "program_error", "cannot make a pipe: %s", strerror(errno));
        return false;
    }
    struct process_plan plan = { command_of(driver, prompt, &has_prompt).items,
                                 .descriptors = { input[0], output[1], STDERR_FILENO }, .descriptor_count = 3,
                                 .signal_when_orphaned = SIGKILL };
    pid_t process = process_start(&plan, &error);
    close(input[0]);
    close(output[1]);
    fcntl(driver->to_program = input[1], F_SETFL, O_NONBLOCK);
    fcntl(driver->from_program = output[0], F_SETFL, O_NONBLOCK);
    if (process < 0)
        driver_fail(driver, error.status == STATUS_NOT_FOUND ? "missing_program" : "program_error", "%s", error.text);
    else
        driver->process = process;
    return has_prompt;
}

void program_end_line(struct driver *driver)
{
    buffer_append_text(&driver->unwritten, "}\n");
}

void program_write(struct driver *driver)
{
    struct buffer *unwritten = &driver->unwritten;
    ssize_t size = unwritten->size ? write(driver->to_program, unwritten->data, unwritten->size) : 0;
    if (size > 0 || (size < 0 && errno != EAGAIN))
        buffer_drop_front(unwritten, size > 0 ? (size_t)size : unwritten->size);
    if (!unwritten->size && driver->protocol->exits_after_turn)
        descriptor_close(&driver->to_program);
}

/* `from` is where the bytes start that have not been searched for the end of a line. */
static void take_lines(struct driver *driver, size_t from)
{
    struct buffer *unread = &driver->unread;
    size_t start = 0;
    for (const char *end; !driver->is_over && (end = memchr(unread->data + from, '\n', unread->size - from));
         arena_fini(&driver->step)) {
        struct slice line = { unread->data + start, (size_t)(end - unread->data) - start };
        struct json json;
        start = from = start + line.size + 1;
        line.size -= line.size && end[-1] == '\r';
        scan_document(line, &json);
        driver->protocol->take(driver, line, json);
    }
    buffer_drop_front(unread, start);
}

bool program_read(struct driver *driver)
{
    size_t before = driver->unread.size;
    ssize_t size = driver->from_program < 0 ? -1 : descriptor_read_some(driver->from_program, &driver->unread);
    if (size == 0)
        descriptor_close(&driver->from_program);
    if (size > 0)
        take_lines(driver, before);
    if (driver->unread.size > LINE_SIZE_MAX)
        driver_fail(driver, "program_error", "the program wrote a line of more than %d bytes", LINE_SIZE_MAX);
    return size > 0;
}

bool program_reap(struct driver *driver, int *wait_status)
{
    if (!driver->process || waitpid(driver->process, wait_status, WNOHANG) <= 0)
        return false;
    driver->process = 0;
    for (int count = 0; count < LAST_READS_MAX && program_read(driver); count++)
        continue;
    if (driver->unread.size) {
        buffer_append_byte(&driver->unread, '\n');
        take_lines(driver, 0);
    }
    driver->unwritten.size = 0;
    program_stop(driver);
    return true;
}

void program_stop(struct driver *driver)
{
    pid_t process = driver->process;
    descriptor_close(&driver->to_program);
    descriptor_close(&driver->from_program);
    driver->process = 0;
    if (!process)
        return;
    kill(process, SIGTERM);
    for (uint64_t until_ms = clock_steady_ms() + STOP_PATIENCE_MS; !waitpid(process, NULL, WNOHANG); clock_sleep_ms(5))
        if (!clock_left_ms(until_ms))
            kill(process, SIGKILL);
}
