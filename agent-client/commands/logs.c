/* events, publish and subscribe: the two logs that are read by cursor. */
#include "agent-client/commands/logs.h"

#include <inttypes.h>

#include "agent-client/commands/print.h"

/* An expired cursor is said in the stream, and reading goes on from the oldest that is kept. */
static bool take_gap(struct invocation *invocation, struct log_reader *reader)
{
    if (error_of(invocation)->status != STATUS_GAP)
        return false;
    uint64_t last = scan_number(error_detail(invocation, "lastMissing"));
    buffer_format(&reader->page,
                  "[{\"seq\":%" PRIu64 ",\"type\":\"gap\",\"timestamp\":\"%s\",\"firstMissing\":%" PRIu64
                  ",\"lastMissing\":%" PRIu64 "}]",
                  last, clock_stamp(clock_wall_ms()), reader->cursor.value + 1, last);
    reader->cursor = (struct number){ last, true };
    reader->has_gap = true;
    return true;
}

bool log_read(struct invocation *invocation, struct log_reader *reader, uint64_t until_ms, struct json *items)
{
    if (reader->cursor.given)
        emit_number(&invocation->params, "after", reader->cursor.value);
    emit_string_if(&invocation->params, reader->is_topics ? "pattern" : "types", slice_of(reader->pattern));
    reader->page.size = 0;
    if (invoke_until(invocation, reader->is_topics ? "topic.read" : "events.read", "wait", until_ms, NULL)) {
        buffer_append(&reader->page, scan_get(invocation->result, reader->is_topics ? "messages" : "events").text);
        reader->cursor = (struct number){ scan_number(scan_get(invocation->result, "cursor")), true };
        reader->has_ended = scan_is_true(scan_get(invocation->result, "ended"));
    } else if (!take_gap(invocation, reader)) {
        return false;
    }
    *items = (struct json){ buffer_slice(&reader->page), KIND_ARRAY, false };
    return true;
}

static bool print_log(struct invocation *invocation, struct log_reader *reader, bool follows)
{
    const struct flags *flags = &invocation->flags;
    uint64_t until_ms = follows ? deadline_of(flags->timeout, CLOCK_NEVER) : 0,
             left = number_or(flags->limit, UINT64_MAX);
    for (bool has_more = true; has_more && left && !reader->has_ended;) {
        struct json items;
        if (!log_read(invocation, reader, until_ms, &items))
            return false;
        SCAN_EACH (entry, items)
            if (left && left--)
                (flags->json || reader->is_topics ? print_json_line : print_event)(entry.value);
        if (!print_flush(error_of(invocation)))
            return false;
        has_more = follows ? clock_left_ms(until_ms) != 0 : scan_count(items) > 0;
    }
    if (follows && left && !reader->has_ended)
        return fail(error_of(invocation), STATUS_TIMED_OUT, "the time is up; resume with --after %" PRIu64,
                    reader->cursor.value);
    return !reader->has_gap ||
           fail(error_of(invocation), STATUS_GAP, "gap: some of the log had expired, and is missing above");
}

static bool run_reader(struct invocation *invocation, struct log_reader reader, bool follows)
{
    reader.cursor = invocation->flags.after;
    bool printed = print_log(invocation, &reader, follows);
    buffer_fini(&reader.page);
    return printed;
}

static bool run_events(struct invocation *invocation)
{
    return run_reader(invocation, (struct log_reader){ .pattern = invocation->flags.types }, invocation->flags.follow);
}

static bool run_subscribe(struct invocation *invocation)
{
    return run_reader(invocation, (struct log_reader){ .is_topics = true, .pattern = operand(invocation, 0) }, true);
}

static bool run_publish(struct invocation *invocation)
{
    begin_keyed(invocation);
    emit_text(&invocation->params, "topic", operand(invocation, 0));
    return add_payload(invocation, "payload", 1) && invoke(invocation, "topic.publish") && print_done(invocation);
}

/* clang-format off */
#define AFTER_OPTION { "after", "SEQ", OPTION_COUNT, FLAG_AT(after), "start after this one, not at the oldest kept" }
#define LIMIT_OPTION { "limit", "N", OPTION_COUNT, FLAG_AT(limit), "stop after this many" }

const struct command log_commands[] = {
    { "events", "", "Print the session's events", run_events, NEEDS_SESSION, 0, 0,
      OPTIONS(FOLLOW_OPTION, AFTER_OPTION, LIMIT_OPTION, TIMEOUT_OPTION,
              { "types", "PATTERN", OPTION_TEXT, FLAG_AT(types), "only types such as agent.*" }) },
    { "publish", "TOPIC [PAYLOAD]", "Publish to a topic", run_publish, NEEDS_SESSION, 1, 2,
      OPTIONS(FILE_OPTION, KEY_OPTION) },
    { "subscribe", "PATTERN", "Follow the topics that match, a line of JSON each", run_subscribe, NEEDS_SESSION, 1, 1,
      OPTIONS(AFTER_OPTION, LIMIT_OPTION, TIMEOUT_OPTION) },
    { 0 },
};
/* clang-format on */
