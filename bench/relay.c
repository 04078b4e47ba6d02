/*
 * JSON-RPC relays. What counts:
 *
 * Protocol 1, for any relay: the sender has the result of message.send, and the recipient has the notification.
 * Protocol 2: the same, and the recipient acknowledges every id, with one message.ack notification for each read. The
 * run fails unless the broker has dropped every acknowledged message by the end.
 *
 * Each request is a frame of its own, as the protocol demands, and a turn's frames leave in one write.
 */
#include "bench/driver.h"
#include "common/emit.h"
#include "common/rpc.h"

#define MESSAGE_TYPE "load"
/* Sends are numbered, so every other request can be told from them by this id. */
#define CALL_ID "\"call\""

static void queue_scratch(struct agent *agent)
{
    wire_queue(&agent->wire, buffer_slice(&agent->run->scratch));
    agent->run->scratch.size = 0;
}

static void queue_call(struct agent *agent, const char *method, struct slice params)
{
    struct buffer *out = &agent->run->scratch;
    rpc_open_request(out, 0, method, params);
    emit_raw(out, "id", SLICE(CALL_ID));
    emit_close(out, '}');
    queue_scratch(agent);
    agent_flush_later(agent);
}

void relay_call(struct agent *agent, const char *method, struct slice params)
{
    queue_call(agent, method, params);
    agent->run->owed++;
}

static void prepare_heads(struct agent *agent)
{
    struct arena *arena = &agent->run->arena;
    const struct flow *out = agent->sends, *in = agent->receives;
    if (out)
        agent->send_head =
            slice_of(arena_format(arena, "{\"jsonrpc\":\"2.0\",\"method\":%s\"type\":\"" MESSAGE_TYPE "\",\"payload\":",
                                  out->to ? arena_format(arena, "\"message.send\",\"params\":{\"to\":\"%s\",", out->to)
                                          : "\"message.broadcast\",\"params\":{"));
    if (in)
        agent->delivery_head =
            slice_of(arena_format(arena,
                                  "{\"jsonrpc\":\"2.0\",\"method\":\"message\",\"params\":{\"from\":\"%s\",\"to\":%s,"
                                  "\"type\":\"" MESSAGE_TYPE "\",\"payload\":",
                                  in->sender->name, in->to ? arena_format(arena, "\"%s\"", in->to) : "null"));
}

static void greet(struct agent *agent)
{
    struct run *run = agent->run;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "sessionId", agent->session);
    emit_text(&params, "token", agent->is_orchestrator ? run->plan->token : run->session_token);
    emit_text(&params, agent->is_orchestrator ? "role" : "sandboxName", agent->name);
    emit_number_if(&params, "protocol", run->driver->acknowledges ? 2 : 0);
    emit_close(&params, '}');
    queue_call(agent, "session.auth", buffer_slice(&params));
    prepare_heads(agent);
}

static bool register_agents(struct run *run)
{
    for (struct agent *agent = run->agents; agent < run->agents + run->agent_count; agent++)
        if (!agent->is_orchestrator)
            relay_call(run->agents, "session.register",
                       slice_of(arena_format(&run->arena, "{\"name\":\"%s\",\"sandboxId\":\"%s\"}", agent->name,
                                             agent->name)));
    return run_await(run);
}

static bool connect_agents(struct run *run)
{
    return run_connect(run, true) && register_agents(run) && run_connect(run, false);
}

static void send_message(struct flow *flow)
{
    struct run *run = flow->sender->run;
    buffer_append(&run->scratch, flow->sender->send_head);
    payload_append(&run->payloads, flow->number, flow->sent, &run->scratch);
    buffer_append_text(&run->scratch, "},\"id\":");
    emit_digits(&run->scratch, flow->sent + 1);
    buffer_append_byte(&run->scratch, '}');
    queue_scratch(flow->sender);
}

static bool receive(struct agent *agent, struct slice payload, struct slice id)
{
    if (agent->run->driver->acknowledges) {
        if (!id.size)
            return fail(&agent->run->error, STATUS_FAILED, "got a message without an id");
        emit_raw(&agent->batch, NULL, id);
        agent_flush_later(agent);
    }
    return flow_deliver(agent, payload);
}

static void seal_acknowledgements(struct agent *agent)
{
    struct buffer *out = &agent->run->scratch;
    buffer_append_text(out, "{\"jsonrpc\":\"2.0\",\"method\":\"message.ack\",\"params\":{\"ids\":[");
    buffer_append(out, buffer_slice(&agent->batch));
    buffer_append_text(out, "]}}");
    queue_scratch(agent);
}

static bool take_answer(struct agent *agent, struct json result)
{
    struct run *run = agent->run;
    if (!run->session_token)
        run->session_token = scan_text(scan_get(result, "token"), &run->arena);
    run->mail_left += scan_number(scan_get(result, "mailCount"));
    run->owed--;
    return true;
}

static bool take_any_layout(struct agent *agent, struct slice text)
{
    struct rpc_message message;
    rpc_read(text, &message);
    if (scan_string_is(message.method, SLICE("message")))
        return receive(agent, scan_get(message.params, "payload").text, scan_get(message.params, "id").text);
    if (message.method.kind == KIND_STRING)
        return true;
    if (!rpc_check_result(&message, &agent->run->error))
        return false;
    return slice_is(message.id.text, CALL_ID) ? take_answer(agent, message.result) : flow_confirm(agent);
}

static struct slice leading_digits(struct slice text)
{
    size_t count = 0;
    while (count < text.size && text.data[count] >= '0' && text.data[count] <= '9')
        count++;
    return slice_head(text, count);
}

static bool is_plain_confirmation(struct slice text)
{
    const struct slice head = SLICE("{\"jsonrpc\":\"2.0\",\"id\":");
    if (!slice_starts_with(text, head))
        return false;
    text = slice_after(text, head.size);
    return slice_starts_with(slice_after(text, leading_digits(text).size), SLICE(",\"result\":{\"ok\":true"));
}

static struct slice find_id(struct slice tail)
{
    const struct slice key = SLICE(",\"id\":");
    const char *found = memmem(tail.data, tail.size, key.data, key.size);
    return found ? leading_digits(slice_after(tail, (size_t)(found - tail.data) + key.size)) : NO_SLICE;
}

/* The generator shares its cores with the server, so the usual layouts are recognised without parsing them. */
static bool take(struct agent *agent, struct slice text)
{
    const struct run *run = agent->run;
    size_t head_size = agent->delivery_head.size, tail_start = head_size + run->payloads.size;
    if (head_size && text.size > tail_start && slice_starts_with(text, agent->delivery_head))
        return receive(agent, (struct slice){ text.data + head_size, run->payloads.size },
                       run->driver->acknowledges ? find_id(slice_after(text, tail_start)) : NO_SLICE);
    return is_plain_confirmation(text) ? flow_confirm(agent) : take_any_layout(agent, text);
}

static void audit(struct agent *agent)
{
    if (agent->is_orchestrator)
        relay_call(agent, "session.get", NO_SLICE);
}

const struct driver protocol1_driver = {
    .name = "protocol1",
    .confirms = true,
    .connect = connect_agents,
    .greet = greet,
    .send = send_message,
    .take = take,
};

const struct driver protocol2_driver = {
    .name = "protocol2",
    .confirms = true,
    .acknowledges = true,
    .connect = connect_agents,
    .greet = greet,
    .send = send_message,
    .take = take,
    .seal_batch = seal_acknowledgements,
    .audit = audit,
};
