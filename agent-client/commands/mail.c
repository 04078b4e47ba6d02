/* send, broadcast, recv, ask, reply, and dead letters. */
#include <inttypes.h>

#include "agent-client/commands/print.h"
#include "agent-client/lib/ask.h"

static void begin_letter(struct invocation *invocation, const char *to)
{
    begin_keyed(invocation);
    emit_string_if(&invocation->params, "to", slice_of(to));
    if (invocation->flags.steer)
        emit_text(&invocation->params, "priority", "steer");
}

static bool is_past_stored(struct json receipt)
{
    return !scan_string_is(scan_get(receipt, "state"), SLICE("stored"));
}

static bool is_past_seen(struct json receipt)
{
    return is_past_stored(receipt) && !scan_string_is(scan_get(receipt, "state"), SLICE("seen"));
}

static bool await_receipt(struct invocation *invocation, uint64_t id, const char *until)
{
    bool (*is_final)(struct json) = strcmp(until, "seen") == 0 ? is_past_stored : is_past_seen;
    emit_number(&invocation->params, "id", id);
    emit_text(&invocation->params, "until", until);
    if (!invoke_until(invocation, "message.receipt", "wait", deadline_of(invocation->flags.timeout, CLOCK_NEVER),
                      is_final))
        return false;
    const char *state = member_text(invocation->result, "state", &invocation->arena);
    if (!is_final(invocation->result))
        return fail(error_of(invocation), STATUS_TIMED_OUT, "message %" PRIu64 " is %s, not %s", id, state, until);
    if (strcmp(state, "seen") != 0 && strcmp(state, "done") != 0)
        return fail(error_of(invocation), STATUS_FAILED, "message %" PRIu64 " was stored, not %s: it is %s", id, until,
                    strcmp(state, "unread") == 0 ? "unread, and its recipient has ended" : state);
    const char *result =
        arena_format(&invocation->arena, "{\"ok\":true,\"id\":%" PRIu64 ",\"state\":\"%s\"}", id, state);
    scan_document(slice_of(result), &invocation->result);
    return true;
}

/* The operands are TO, unless it is a broadcast, then TYPE and PAYLOAD. */
static bool post(struct invocation *invocation, bool is_broadcast)
{
    const char *until = invocation->flags.until ?: "stored";
    if (strcmp(until, "stored") != 0 && strcmp(until, "seen") != 0 && strcmp(until, "done") != 0)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "--until must be stored, seen or done");
    begin_letter(invocation, is_broadcast ? NULL : operand(invocation, 0));
    emit_text(&invocation->params, "type", operand(invocation, !is_broadcast));
    if (!add_payload(invocation, "payload", 1u + !is_broadcast) ||
        !invoke(invocation, is_broadcast ? "message.broadcast" : "message.send"))
        return false;
    const char *warning = member_text(invocation->result, "warning", &invocation->arena);
    if (*warning)
        fprintf(stderr, "%s: %s\n", invocation->program->name, warning);
    uint64_t id = scan_number(scan_get(invocation->result, "id"));
    return (strcmp(until, "stored") == 0 || await_receipt(invocation, id, until)) && print_done(invocation);
}

static bool run_send(struct invocation *invocation)
{
    return post(invocation, false);
}

static bool run_broadcast(struct invocation *invocation)
{
    return post(invocation, true);
}

static void print_message(struct json message)
{
    ARENA_AUTO struct arena arena = { 0 };
    bool is_steer = scan_string_is(scan_get(message, "priority"), SLICE("steer"));
    print_safely(slice_of(arena_format(&arena, "#%s %s from %s%s%s%s: %.*s", member_text(message, "id", &arena),
                                       member_text(message, "type", &arena), member_text(message, "from", &arena),
                                       is_steer ? " (steer)" : "",
                                       scan_number(scan_get(message, "deliveries")) > 1 ? " (repeat)" : "",
                                       scan_get(message, "expectsReply").kind ? " (expects a reply)" : "",
                                       SLICE_ARGS(scan_get(message, "payload").text))),
                 stdout);
    putchar('\n');
}

static bool has_mail_or_no_more(struct json result)
{
    return has_items(result) || scan_is_true(scan_get(result, "ended"));
}

/* What was not written out is not acknowledged, so it comes again. */
static bool run_recv(struct invocation *invocation)
{
    if (invocation->flags.limit.given)
        emit_number(&invocation->params, "limit", invocation->flags.limit.value);
    if (!invoke_until(invocation, "message.recv", "wait", deadline_of(invocation->flags.wait, 0), has_mail_or_no_more))
        return false;
    struct json messages = scan_get(invocation->result, "messages");
    if (invocation->flags.json)
        print_json(messages);
    emit_open(&invocation->params, "ids", '[');
    SCAN_EACH (entry, messages) {
        if (!invocation->flags.json)
            print_message(entry.value);
        emit_raw(&invocation->params, NULL, scan_get(entry.value, "id").text);
    }
    emit_close(&invocation->params, ']');
    return print_flush(error_of(invocation)) && (!has_items(invocation->result) || invoke(invocation, "message.ack"));
}

static bool run_ask(struct invocation *invocation)
{
    struct json answer;
    begin_letter(invocation, operand(invocation, 0));
    if (!add_payload(invocation, "payload", 1))
        return false;
    emit_close(&invocation->params, '}');
    if (!client_ask(&invocation->client, buffer_slice(&invocation->params),
                    deadline_of(invocation->flags.timeout, CLOCK_NEVER), &answer))
        return false;
    /* Text comes out bare, as a shell script wants it, unless the caller asks for JSON in so many words. */
    if (answer.kind == KIND_STRING && !invocation->flags.raw)
        puts(scan_text(answer, &invocation->arena));
    else
        print_json(answer);
    return true;
}

static bool run_reply(struct invocation *invocation)
{
    uint64_t id;
    if (!operand_number(invocation, 0, &id))
        return false;
    emit_number(&invocation->params, "id", id);
    return add_payload(invocation, "payload", 1) && invoke(invocation, "question.reply") && print_done(invocation);
}

static bool run_parked(struct invocation *invocation)
{
    emit_number(&invocation->params, "limit", number_or(invocation->flags.limit, 100));
    if (!invoke(invocation, "message.parked"))
        return false;
    struct json parked = scan_get(invocation->result, "parked");
    if (invocation->flags.json) {
        print_json(parked);
        return true;
    }
    SCAN_EACH (entry, parked) {
        print_safely(slice_of(member_text(entry.value, "recipient", &invocation->arena)), stdout);
        fputs(": ", stdout);
        print_message(scan_get(entry.value, "message"));
    }
    return true;
}

static bool run_requeue(struct invocation *invocation)
{
    uint64_t id = 0;
    if (operand(invocation, 0) && !operand_number(invocation, 0, &id))
        return false;
    emit_number_if(&invocation->params, "id", id);
    return invoke_once(invocation, "message.requeue") && print_done(invocation);
}

#define STEER_OPTION                                                                                                   \
    {                                                                                                                  \
        "steer", NULL, OPTION_FLAG, FLAG_AT(steer), "go ahead of ordinary messages"                                    \
    }
#define LIMIT_OPTION                                                                                                   \
    {                                                                                                                  \
        "limit", "N", OPTION_COUNT, FLAG_AT(limit), "at most this many messages (100)"                                 \
    }

static const struct option_row post_options[] = {
    STEER_OPTION,
    FILE_OPTION,
    KEY_OPTION,
    { "until", "RECEIPT", OPTION_TEXT, FLAG_AT(until), "return once it is stored (the default), seen or done" },
    TIMEOUT_OPTION,
    { 0 },
};

/* clang-format off */
const struct command mail_commands[] = {
    { "send", "TO TYPE [PAYLOAD]", "Send a message; a payload that is not JSON goes as a string",
      run_send, NEEDS_SESSION, 2, 3, post_options },
    { "broadcast", "TYPE [PAYLOAD]", "Send a message to everyone else", run_broadcast, NEEDS_SESSION, 1, 2, post_options },
    { "recv", "", "Print waiting messages, then acknowledge them", run_recv, NEEDS_SESSION, 0, 0,
      OPTIONS({ "wait", "TIME", OPTION_DURATION, FLAG_AT(wait), "wait this long for one; a bare number is seconds" },
              LIMIT_OPTION) },
    { "ask", "TO [QUESTION]", "Ask an agent, or `human`, and print the answer", run_ask, NEEDS_SESSION, 1, 2,
      OPTIONS(STEER_OPTION, FILE_OPTION, KEY_OPTION, TIMEOUT_OPTION,
              { "json", NULL, OPTION_FLAG, FLAG_AT(raw), "print even a text answer as JSON" }) },
    { "reply", "ID [ANSWER]", "Answer a question", run_reply, NEEDS_SESSION, 1, 2, OPTIONS(FILE_OPTION) },
    { "parked", "", "List dead letters: messages that failed too often", run_parked, NEEDS_SESSION, 0, 0,
      OPTIONS(LIMIT_OPTION) },
    { "requeue", "[ID]", "Offer a dead letter again, or all of them", run_requeue, NEEDS_SESSION, 0, 1 },
    { 0 },
};
/* clang-format on */
