#include "agent-client/commands/command.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "agent-client/commands/print.h"
#include "common/file.h"
#include "common/units.h"
#include "common/utf8.h"
#include "common/version.h"

enum {
    PAYLOAD_SIZE_MAX = 16 << 20,
    LONG_PATIENCE_MS = 61 * 60 * 1000,
};

#define EACH_COMMAND(command, program)                                                                                 \
    for (const struct command *const *table = (program)->tables; *table; table++)                                      \
        for (const struct command *command = *table; (command)->name; (command)++)

const char *operand(const struct invocation *invocation, size_t index)
{
    return index < invocation->operands.count ? invocation->operands.items[index] : NULL;
}

bool operand_number(struct invocation *invocation, size_t index, uint64_t *number)
{
    return units_count(operand(invocation, index), number, error_of(invocation));
}

bool read_input(const char *path, size_t size_max, struct buffer *out, struct error *error)
{
    if (strcmp(path, "-") != 0)
        return file_read(AT_FDCWD, path, size_max, out, error);
    return descriptor_read_all(STDIN_FILENO, size_max, out, error) || fail_within(error, "standard input");
}

bool add_payload(struct invocation *invocation, const char *key, size_t index)
{
    struct error *error = error_of(invocation);
    const char *text = operand(invocation, index), *path = invocation->flags.file;
    if (text && path)
        return fail(error, STATUS_INVALID_PARAMS, "give the %s or --file, not both", key);
    BUFFER_AUTO struct buffer content = { 0 };
    if (path && !read_input(path, PAYLOAD_SIZE_MAX, &content, error))
        return false;
    return (!text && !path) ||
           emit_json_or_string(&invocation->params, key, text ? slice_of(text) : utf8_skip_mark(buffer_slice(&content)),
                               error);
}

uint64_t deadline_of(struct number duration, uint64_t fallback)
{
    return duration.given ? clock_steady_ms() + duration.value : fallback;
}

static void empty_params(struct invocation *invocation)
{
    invocation->params.size = 0;
    emit_open(&invocation->params, NULL, '{');
}

static bool send_params(struct invocation *invocation, struct request request, bool (*is_final)(struct json result))
{
    emit_close(&invocation->params, '}');
    request.params = buffer_slice(&invocation->params);
    bool succeeded;
    do
        succeeded = invocation->carry ? invocation->carry(invocation, &request)
                                      : client_call(&invocation->client, &request, &invocation->result);
    while (succeeded && is_final && !is_final(invocation->result) && clock_left_ms(request.until_ms));
    empty_params(invocation);
    return succeeded;
}

bool invoke(struct invocation *invocation, const char *method)
{
    return send_params(invocation, (struct request){ method, .is_repeatable = true }, NULL);
}

bool invoke_once(struct invocation *invocation, const char *method)
{
    return send_params(invocation, (struct request){ method }, NULL);
}

bool invoke_patiently(struct invocation *invocation, const char *method)
{
    uint64_t *patience_ms = &invocation->client.options.patience_ms, before_ms = *patience_ms;
    /* The long patience is for the answer, not for a broker that is away. */
    if (!invocation->carry && !client_connect(&invocation->client))
        return false;
    *patience_ms = greater(before_ms, LONG_PATIENCE_MS);
    bool succeeded = invoke_once(invocation, method);
    *patience_ms = before_ms;
    return succeeded;
}

bool invoke_until(struct invocation *invocation, const char *method, const char *wait_key, uint64_t until_ms,
                  bool (*is_final)(struct json result))
{
    return send_params(invocation, (struct request){ method, NO_SLICE, true, wait_key, until_ms }, is_final);
}

struct json error_detail(const struct invocation *invocation, const char *key)
{
    struct rpc_message reply;
    rpc_read(buffer_slice(&invocation->client.reply), &reply);
    return scan_get(scan_get(reply.error, "data"), key);
}

void begin_keyed(struct invocation *invocation)
{
    invocation->params.size = 0;
    client_open_keyed(&invocation->client, invocation->flags.key, &invocation->params);
}

bool has_items(struct json result)
{
    struct entries members = scan_entries(result);
    return scan_next_entry(&members) && members.value.text.size > strlen("[]");
}

static bool is_in_group(const struct command *command, const char *group)
{
    size_t size = strcspn(command->name, " ");
    return !group || (strlen(group) == size && strncmp(command->name, group, size) == 0);
}

/* Lists the commands that start with `group`, or all of them. Returns how many. */
static size_t list_commands(const struct program *program, const char *group, FILE *out)
{
    size_t count = 0;
    EACH_COMMAND (command, program) {
        if (!is_in_group(command, group))
            continue;
        char usage[128];
        snprintf(usage, sizeof usage, "%s %s", command->name, command->usage);
        if (!count++)
            fprintf(out, "usage: %s COMMAND [OPTIONS]\n\n%s\n\n", program->name, program->summary);
        fprintf(out, "  %-34s %s\n", usage, command->summary);
    }
    if (count)
        fprintf(out, "\n%s\n", program->epilogue);
    return count;
}

static void describe_command(const struct program *program, const struct command *command)
{
    printf("usage: %s %s [OPTIONS] %s\n\n%s\n\n", program->name, command->name, command->usage, command->summary);
    if (command->options)
        options_describe(command->options, stdout);
    if (!command->own_flags_size)
        options_describe(program->common_options, stdout);
}

static void tabulate_options(const struct option_row *row)
{
    for (; row && row->name; row++)
        printf("option\t%s\t%s\t%s\t%.1s\n", row->name, row->placeholder ?: "", row->help, &row->letter);
}

/* What packaging/describe makes the manual and the shells' completions from. */
static int tabulate(const struct program *program)
{
    printf("program\t%s\t" SHOAL_RELEASE "\t%s\n", program->name, program->summary);
    tabulate_options(program->common_options);
    EACH_COMMAND (command, program) {
        printf("command\t%s\t%s\t%s\t%d\n", command->name, command->usage, command->summary, !command->own_flags_size);
        tabulate_options(command->options);
    }
    return fflush(stdout) != 0;
}

/* Takes the command's name off the arguments. A name of two words goes before one of one. */
static const struct command *take_command(const struct program *program, struct words *arguments)
{
    const struct command *found = NULL;
    size_t taken = 0;
    EACH_COMMAND (command, program) {
        const char *second = strchr(command->name, ' ');
        bool matches = is_in_group(command, arguments->items[0]) &&
                       (!second || (arguments->count > 1 && strcmp(second + 1, arguments->items[1]) == 0));
        if (matches && taken < (second ? 2u : 1u)) {
            found = command;
            taken = second ? 2 : 1;
        }
    }
    *arguments = (struct words){ arguments->items + taken, arguments->count - taken };
    return found;
}

static int explain_unknown(const struct program *program, struct words arguments)
{
    const char *last = arguments.count ? arguments.items[arguments.count - 1] : "";
    bool wants_help = strcmp(last, "--help") == 0 || strcmp(last, "-h") == 0 || strcmp(last, "help") == 0;
    const char *group = arguments.count > (wants_help ? 1u : 0u) ? arguments.items[0] : NULL;
    if (strcmp(last, "--version") == 0)
        return printf("%s " SHOAL_RELEASE "\n", program->name) < 0;
    if (strcmp(last, "--tabulate") == 0)
        return tabulate(program);
    if (list_commands(program, group, wants_help ? stdout : stderr))
        return wants_help ? 0 : program->misuse_code;
    fprintf(stderr, "Unknown command: %s. See `%s --help`.\n", group, program->name);
    return program->misuse_code;
}

static bool parse(struct invocation *invocation, bool *wants_help)
{
    const struct command *command = invocation->command;
    const struct option_row *common = command->own_flags_size ? NULL : invocation->program->common_options;
    const struct option_row *tables[] = { command->options ?: common, common, NULL };
    struct command_line line = { 0 };
    invocation->own_flags = arena_zeroed(&invocation->arena, command->own_flags_size);
    if (!options_parse(tables, invocation->arguments, common ? &invocation->flags : invocation->own_flags, &line,
                       &invocation->arena, error_of(invocation)))
        return false;
    if (!command->takes_command)
        words_add_all(&line.operands, line.command.items, &invocation->arena);
    invocation->operands = line.operands;
    invocation->command_words = line.command;
    *wants_help = line.wants_help;
    size_t count = line.operands.count;
    return line.wants_help || (count >= command->operands_min && count <= command->operands_max) ||
           fail(error_of(invocation), STATUS_INVALID_PARAMS, "usage: %s %s %s", invocation->program->name,
                command->name, command->usage);
}

static bool execute(struct invocation *invocation)
{
    bool wants_help;
    if (!parse(invocation, &wants_help))
        return false;
    invocation->flags.json |= invocation->program->speaks_json;
    if (wants_help)
        describe_command(invocation->program, invocation->command);
    else if ((invocation->command->need && !invocation->program->connect(invocation)) ||
             !invocation->command->run(invocation))
        return false;
    return print_flush(error_of(invocation));
}

static int report_failure(const struct program *program, const struct error *error)
{
    fflush(stdout);
    fprintf(stderr, "%s: ", program->name);
    print_safely(slice_of(error->text), stderr);
    fputc('\n', stderr);
    switch (error->status) {
    case STATUS_INVALID_PARAMS:
        return program->misuse_code;
    case STATUS_TIMED_OUT:
        return EXIT_TIMEOUT;
    case STATUS_INTERRUPTED:
        return EXIT_INTERRUPTED;
    default:
        return EXIT_FAILED;
    }
}

int program_run(const struct program *program, struct words arguments)
{
    signal(SIGPIPE, SIG_IGN);
    /* A closed standard input would otherwise become the broker's socket. */
    if (fcntl(STDIN_FILENO, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
        return EXIT_FAILED;
    struct invocation invocation = { .program = program, .client.wire = NO_WIRE };
    invocation.command = arguments.count ? take_command(program, &arguments) : NULL;
    if (!invocation.command)
        return explain_unknown(program, arguments);
    invocation.arguments = arguments;
    empty_params(&invocation);
    int code = execute(&invocation) ? invocation.exit_code : report_failure(program, error_of(&invocation));
    client_fini(&invocation.client);
    buffer_fini(&invocation.params);
    arena_fini(&invocation.arena);
    return code;
}
