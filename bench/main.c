/* The load generator's command line. It prints one JSON object, or says what went wrong and exits with 1. */
#include <malloc.h>
#include <sys/resource.h>

#include "bench/scenario.h"
#include "common/emit.h"
#include "common/encoding.h"

#define AT(member) offsetof(struct plan, member)

enum {
    EXIT_MISUSE = 2,
    QUANTITY_MAX = 1 << 24,
    HEAP_BLOCK_MAX = 32 << 20,
};

struct scenario {
    const char *name;
    bool (*measure)(struct run *run, struct buffer *report);
    uint64_t in_flight;
    bool needs_protocol2, needs_count;
    const char *help;
};

/* clang-format off */
static const struct scenario scenarios[] = {
    { "pairs", scenario_pairs, 64, .help = "each sender keeps messages in flight to its own recipient" },
    { "ping-pong", scenario_ping_pong, 1, .help = "round trips: a message to another agent, and one back" },
    { "broadcast", scenario_broadcast, 16, .help = "one sender, and every recipient must have each message" },
    { "sessions", scenario_sessions, 1, .help = "in each of many sessions, the orchestrator writes to itself" },
    { "fill", scenario_fill, 64, true, true, "each sender writes to a recipient that is not connected" },
    { "drain", scenario_drain, 1, true, true, "those recipients connect and take it all; repeat fill's options" },
    { "spawn", scenario_spawn, 1, true, .help = "from session.spawn to the agent's first message" },
    { "command", scenario_command, 1, .help = "from the start of the command after -- to its exit" },
};

static const struct option_row rows[] = {
    { "url", "URL", OPTION_TEXT, AT(url), "the server (http://127.0.0.1:7462)" },
    { "token", "TOKEN", OPTION_TEXT, AT(token), "one that may create a session (SHOAL_API_KEY)" },
    { "driver", "NAME", OPTION_TEXT, AT(driver), "protocol1, protocol2, nats or jetstream (protocol1)" },
    { "session", "ID", OPTION_TEXT, AT(session), "the session to make or join (a new one)" },
    { "prefix", "TEXT", OPTION_TEXT, AT(prefix), "how the agents' names begin (a)" },
    { "pairs", "N", OPTION_COUNT, AT(pairs), "senders, each with a recipient (8)" },
    { "in-flight", "N", OPTION_COUNT, AT(in_flight), "incomplete messages a sender (64; broadcast 16; else 1)" },
    { "payload", "SIZE", OPTION_SIZE, AT(payload_bytes), "bytes in a payload (128)" },
    { "duration", "TIME", OPTION_DURATION, AT(duration_ms), "to measure, after a fifth as long to warm up (1s)" },
    { "count", "N", OPTION_COUNT, AT(count), "messages a sender, instead of a duration; or launches (20)" },
    { "idle", "N", OPTION_COUNT, AT(idle), "more agents, which connect and do nothing (0)" },
    { "recipients", "N", OPTION_COUNT, AT(recipients), "of a broadcast (10)" },
    { "sessions", "N", OPTION_COUNT, AT(sessions), "for the scenario of that name (100)" },
    { "backlog", "N", OPTION_COUNT, AT(backlog), "messages that the session holds for others (0)" },
    { "watch", "PID", OPTION_COUNT, AT(watched_process), "report its memory before and after connecting" },
    { 0 },
};
/* clang-format on */

static const struct driver *const drivers[] = { &protocol1_driver, &protocol2_driver, &nats_driver, &jetstream_driver };

struct request {
    struct plan plan;
    const struct scenario *scenario;
    const struct driver *driver;
};

static void print_help(void)
{
    puts("usage: load SCENARIO [OPTIONS] [-- COMMAND...]\n");
    for (size_t index = 0; index < COUNT_OF(scenarios); index++)
        printf("  %-11s%s\n", scenarios[index].name, scenarios[index].help);
    putchar('\n');
    options_describe(rows, stdout);
}

static struct plan default_plan(struct arena *arena)
{
    char session[8] = "";
    random_hex(session, 4);
    return (struct plan){ .url = "http://127.0.0.1:7462",
                          .token = variable("SHOAL_API_KEY") ?: "load",
                          .driver = protocol1_driver.name,
                          .session = arena_text(arena, slice_of(session)),
                          .prefix = "a",
                          .pairs.value = 8,
                          .payload_bytes.value = 128,
                          .duration_ms.value = 1000,
                          .recipients.value = 10,
                          .sessions.value = 100 };
}

static bool check_quantities(const struct plan *plan, struct error *error)
{
    const struct number sizes[] = { plan->pairs, plan->in_flight, plan->recipients, plan->sessions, plan->duration_ms };
    for (size_t index = 0; index < COUNT_OF(sizes); index++)
        if (!sizes[index].value || sizes[index].value > QUANTITY_MAX || plan->idle.value > QUANTITY_MAX)
            return fail(error, STATUS_INVALID_PARAMS, "a quantity is 0, or more than %d", QUANTITY_MAX);
    if (plan->payload_bytes.value < PAYLOAD_SIZE_MIN || plan->payload_bytes.value > QUANTITY_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "a payload has %d to %d bytes", PAYLOAD_SIZE_MIN, QUANTITY_MAX);
    return true;
}

static bool resolve(struct request *request, const struct command_line *line, struct error *error)
{
    struct plan *plan = &request->plan;
    for (size_t index = 0; line->operands.count == 1 && index < COUNT_OF(scenarios); index++)
        if (strcmp(scenarios[index].name, line->operands.items[0]) == 0)
            request->scenario = &scenarios[index];
    for (size_t index = 0; index < COUNT_OF(drivers); index++)
        if (strcmp(drivers[index]->name, plan->driver) == 0)
            request->driver = drivers[index];
    if (!request->scenario)
        return fail(error, STATUS_INVALID_PARAMS, "name one scenario; --help lists them");
    if (!request->driver)
        return fail(error, STATUS_INVALID_PARAMS, "there is no driver '%s'", plan->driver);
    if (request->scenario->needs_protocol2 && request->driver != &protocol2_driver)
        return fail(error, STATUS_INVALID_PARAMS, "%s needs --driver protocol2", request->scenario->name);
    if (request->scenario->needs_count && !plan->count.given)
        return fail(error, STATUS_INVALID_PARAMS, "%s needs --count", request->scenario->name);
    plan->command = line->command;
    plan->in_flight.value = number_or(plan->in_flight, request->scenario->in_flight);
    return check_quantities(plan, error);
}

static void prepare_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    /* A wire frees a large input buffer whenever it is empty. Page faults for that would tax servers of large frames.
     */
    mallopt(M_MMAP_THRESHOLD, HEAP_BLOCK_MAX);
    mallopt(M_TRIM_THRESHOLD, 8 * HEAP_BLOCK_MAX);
    memory_abort_when_exhausted();
}

static bool carry_out(const struct request *request)
{
    const struct plan *plan = &request->plan;
    size_t agents_max = 1 + 2 * plan->pairs.value + plan->recipients.value + plan->sessions.value + plan->idle.value;
    BUFFER_AUTO struct buffer report = { 0 };
    struct run run;
    emit_open(&report, NULL, '{');
    bool has_passed = run_init(&run, plan, request->driver, agents_max) && request->scenario->measure(&run, &report);
    histogram_emit(&run.latency, &report);
    emit_close(&report, '}');
    if (has_passed)
        puts(buffer_text(&report));
    else
        fprintf(stderr, "load: %s\n", run.error.text);
    run_fini(&run);
    return has_passed;
}

int main(int count, char **arguments)
{
    prepare_process();
    ARENA_AUTO struct arena arena = { 0 };
    struct request request = { .plan = default_plan(&arena) };
    struct command_line line = { 0 };
    struct error error;
    struct words words = { (const char **)arguments + 1, (size_t)count - 1 };
    if (!options_parse((const struct option_row *const[]){ rows, NULL }, words, &request.plan, &line, &arena, &error) ||
        (!line.wants_help && !resolve(&request, &line, &error))) {
        fprintf(stderr, "load: %s\n", error.text);
        return EXIT_MISUSE;
    }
    if (line.wants_help)
        print_help();
    return line.wants_help || carry_out(&request) ? EXIT_SUCCESS : EXIT_FAILURE;
}
