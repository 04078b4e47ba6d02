/* shoal-agent drive: the command of every sandbox that was spawned with an adapter. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/commands/logs.h"
#include "agent-client/commands/transfers.h"
#include "agent-client/drive/driver.h"
#include "agent-client/sandbox/forwarder.h"
#include "common/file.h"
#include "common/process.h"

enum watch {
    WATCH_OUTPUT,
    WATCH_INPUT,
    WATCH_BELL,
    WATCH_CHILDREN,
    WATCH_SIGNALS,
    WATCH_COUNT,
};

/* Whatever could give the agent something to do is an event, so the event log serves as a doorbell. */
struct bell {
    struct invocation invocation;
    struct log_reader reader;
    int ends[2];
};

static void *ring_at_events(void *argument)
{
    struct bell *bell = argument;
    for (struct json events;; descriptor_write_all(bell->ends[1], SLICE("!")))
        if (!log_read(&bell->invocation, &bell->reader, CLOCK_NEVER, &events) || bell->reader.has_ended)
            clock_sleep_ms(1000);
    return NULL;
}

static int start_bell(struct driver *driver)
{
    static struct bell bell;
    emit_open(&bell.invocation.params, NULL, '{');
    bell.reader.cursor = (struct number){ scan_number(scan_get(driver->brief, "lastEventSeq")), true };
    if (!client_init(&bell.invocation.client, &driver->invocation->client.options) ||
        pipe2(bell.ends, O_CLOEXEC | O_NONBLOCK) < 0 || !thread_start(ring_at_events, &bell))
        driver_fail(driver, "program_error", "cannot start a thread");
    return bell.ends[0];
}

static bool read_brief(struct driver *driver)
{
    static const struct protocol *const protocols[] = { &claude_protocol, &codex_protocol, &lines_protocol,
                                                        &oneshot_protocol, &planner_protocol };
    struct invocation *invocation = driver->invocation;
    if (!invoke(invocation, "turn.brief"))
        return false;
    scan_document(slice_of(arena_text(&invocation->arena, invocation->result.text)), &driver->brief);
    for (size_t index = 0; index < COUNT_OF(protocols); index++)
        if (json_is(driver->brief, "protocol", protocols[index]->name))
            driver->protocol = protocols[index];
    return driver->protocol || fail(error_of(invocation), STATUS_UNSUPPORTED, "this shoal-agent is too old");
}

/* Returns the signal that the driver is to end by, or 0. */
static int note_exit(struct driver *driver, int wait_status)
{
    if (!wait_status && driver->protocol->exits_after_turn) {
        program_remember(driver, "begun");
        driver_saw(driver, NULL);
        driver_end_turn(driver);
        return 0;
    }
    /* The driver ends as the program did, so that the reason is the one that any command would have had. */
    if (!driver->is_over)
        driver->invocation->exit_code = WEXITSTATUS(wait_status);
    driver->is_over = true;
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
}

static int serve(struct driver *driver, int signals, int children, int bell)
{
    int fatal_signal = 0;
    for (int wait_status; !driver->is_over && !fatal_signal; arena_fini(&driver->step)) {
        struct pollfd watched[WATCH_COUNT] = { { driver->from_program, POLLIN, 0 },
                                               { driver->unwritten.size ? driver->to_program : -1, POLLOUT, 0 },
                                               { bell, POLLIN, 0 },
                                               { children, POLLIN, 0 },
                                               { signals, POLLIN, 0 } };
        poll(watched, WATCH_COUNT, clock_left_ms(driver->is_ready ? driver->ask_ms : CLOCK_NEVER));
        char rings[256];
        if (watched[WATCH_BELL].revents && read(bell, rings, sizeof rings) > 0)
            driver->ask_ms = 0;
        program_read(driver);
        fatal_signal = process_read_signal(signals);
        if (!fatal_signal && process_read_signal(children) && program_reap(driver, &wait_status))
            fatal_signal = note_exit(driver, wait_status);
        if (driver->is_ready && !driver->is_over && !fatal_signal && !clock_left_ms(driver->ask_ms))
            driver_ask_for_input(driver);
        program_write(driver);
    }
    return fatal_signal;
}

/* The sandbox's files go with it, so these are handed to the broker first. */
static void collect(struct driver *driver)
{
    struct invocation *invocation = driver->invocation;
    struct words transfers = { 0 };
    SCAN_EACH (entry, scan_get(driver->brief, "collect")) {
        DESCRIPTOR_AUTO int file = open(scan_text(entry.value, &driver->step), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        struct stat status;
        bool is_there = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
        words_add(&transfers, (is_there ? transfer_upload(invocation, file) : NULL) ?: "", &driver->step);
    }
    if (!transfers.count)
        return;
    words_emit(transfers, "transferIds", &invocation->params);
    driver_call(driver, "turn.collect");
}

static void end_by(int number)
{
    sigset_t none;
    sigemptyset(&none);
    signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(number);
}

static bool run_drive(struct invocation *invocation)
{
    static struct driver driver = { .to_program = -1, .from_program = -1 };
    driver.invocation = invocation;
    int signals, children = process_watch_children();
    if (!process_take_stop_signals(&signals, error_of(invocation)) || !read_brief(&driver))
        return false;
    int bell = start_bell(&driver);
    program_prepare_home(&driver);
    driver.protocol->begin(&driver);
    int fatal_signal = serve(&driver, signals, children, bell);
    collect(&driver);
    program_stop(&driver);
    if (fatal_signal)
        end_by(fatal_signal);
    return true;
}

const struct command drive_commands[] = {
    { "drive", "", "Run the program of an adapter; `spawn --agent` does this", run_drive, NEEDS_SESSION, 0, 0 },
    { 0 },
};
