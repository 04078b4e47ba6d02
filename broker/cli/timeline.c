#include "broker/cli/timeline.h"

#include <unistd.h>

#include "agent-client/commands/agents.h"
#include "agent-client/commands/print.h"
#include "session/a2a/state.h"

enum {
    /* For agents that have reported their result and not yet exited. */
    LAST_WORDS_MS = 3000,
    REMOTE_POLL_MS = 100,
    SHOWN_OUTPUT_MAX = 64 * 1024,
};

static bool keep_end(void *context, int descriptor, struct slice bytes)
{
    struct buffer *kept = context;
    buffer_append(kept, bytes);
    if (kept->size > 2 * (size_t)SHOWN_OUTPUT_MAX)
        buffer_drop_front(kept, kept->size - SHOWN_OUTPUT_MAX - 1);
    return true;
}

static bool keep_errors(void *context, int descriptor, struct slice bytes)
{
    return descriptor != STDERR_FILENO || keep_end(context, descriptor, bytes);
}

/* A driven agent's standard output is its events, which have been shown. */
static bool print_output(struct invocation *invocation, const char *name)
{
    BUFFER_AUTO struct buffer kept = { 0 };
    emit_text(&invocation->params, "name", name);
    if (!invoke(invocation, "sandbox.get") ||
        !logs_read(invocation, name, false, scan_get(invocation->result, "agent").kind ? keep_errors : keep_end, &kept))
        return false;
    struct slice rest = buffer_slice(&kept);
    if (rest.size > SHOWN_OUTPUT_MAX) {
        rest = slice_after(rest, rest.size - SHOWN_OUTPUT_MAX);
        printf("  | [the last %d bytes; `shoal logs` has all of it]\n", SHOWN_OUTPUT_MAX);
    }
    while (rest.size) {
        fputs("  | ", stdout);
        print_safely(slice_split(&rest, '\n'), stdout);
        putchar('\n');
    }
    return true;
}

/* Shows a page of events. Says whether an agent's result may have changed. */
static bool show_page(struct timeline *timeline, uint64_t until_ms, bool *has_news)
{
    struct invocation *invocation = timeline->invocation;
    struct json events;
    if (!log_read(invocation, &timeline->reader, until_ms, &events))
        return false;
    *has_news = timeline->reader.has_ended;
    SCAN_EACH (entry, events) {
        ARENA_AUTO struct arena arena = { 0 };
        const char *type = member_text(entry.value, "type", &arena);
        *has_news |= strncmp(type, "agent.", 6) == 0 || strcmp(type, "gap") == 0;
        if (invocation->flags.json) {
            print_json_line(entry.value);
            continue;
        }
        if (strcmp(type, "session.created") == 0)
            printf("session %s\n", invocation->client.options.session);
        else if (strcmp(type, "task.added") != 0 && strcmp(type, "agent.spawned") != 0 &&
                 strcmp(type, "session.closed") != 0)
            print_event(entry.value);
        if (strcmp(type, "agent.ended") == 0 && !print_output(invocation, member_text(entry.value, "name", &arena)))
            return false;
    }
    return print_flush(error_of(invocation));
}

static bool is_remote(struct json agent)
{
    return scan_string_is(scan_get(agent, "sandboxId"), SLICE(A2A_REMOTE));
}

/* Closing the session would cancel what the team has sent to its remote members. No event marks the end of that. */
static bool await_remote_members(struct timeline *timeline)
{
    for (bool has_news;;) {
        uint64_t count = 0;
        if (!invoke(timeline->invocation, "session.get"))
            return false;
        SCAN_EACH (entry, scan_get(timeline->invocation->result, "agents"))
            count += is_remote(entry.value) ? scan_number(scan_get(entry.value, "mail")) : 0;
        if (!count || timeline->reader.has_ended)
            return true;
        if (!show_page(timeline, clock_steady_ms() + REMOTE_POLL_MS, &has_news))
            return false;
    }
}

bool timeline_follow(struct timeline *timeline)
{
    struct invocation *invocation = timeline->invocation;
    timeline->reader.cursor.given = true;
    for (uint64_t until_ms = CLOCK_NEVER; clock_left_ms(until_ms);) {
        bool has_news;
        if (!show_page(timeline, until_ms, &has_news) || (has_news && !invoke(invocation, "session.get")))
            return false;
        if (!has_news)
            continue;
        bool is_over = true;
        SCAN_EACH (entry, scan_get(invocation->result, "agents"))
            is_over = is_over && (scan_get(entry.value, "completion").kind || is_remote(entry.value));
        if (is_over && !scan_number(scan_get(invocation->result, "sandboxCount")))
            break;
        until_ms = is_over ? lesser(until_ms, clock_steady_ms() + LAST_WORDS_MS) : CLOCK_NEVER;
    }
    return await_remote_members(timeline);
}

bool timeline_conclude(struct timeline *timeline)
{
    struct invocation *invocation = timeline->invocation;
    for (bool has_news; !timeline->reader.has_ended;)
        if (!show_page(timeline, CLOCK_NEVER, &has_news))
            return false;
    if (!invoke_until(invocation, "session.wait", "timeoutMs", 0, NULL))
        return false;
    if (!invocation->flags.json)
        putchar('\n');
    (invocation->flags.json ? print_json_line : print_completions)(invocation->result);
    invocation->exit_code = wait_exit_code(invocation->result);
    return true;
}

void timeline_fini(struct timeline *timeline)
{
    buffer_fini(&timeline->reader.page);
}
