/*
 * NATS over WebSocket. What counts:
 *
 * Core: the recipient has the message. Core has no reply to a publication, and none is asked for (neither +OK nor a
 * PING), so the server writes one thing a message where a relay writes two.
 * JetStream: the sender has the publish acknowledgement, and the recipient has the message and acknowledges it
 * explicitly, without waiting. The run fails unless the server has taken every acknowledgement by the end.
 *
 * Each flow has a file stream of its own, so that flows share no lock, and each recipient a durable push consumer,
 * which spares pull requests. Retention is by limits, so the server need not delete what is acknowledged, as Shoal
 * must. A turn's commands leave in one binary frame and one write, without headers or compression.
 */
#include "bench/driver.h"
#include "common/frame.h"

enum subscription {
    SUBSCRIPTION_MESSAGES = '1',
    SUBSCRIPTION_CONFIRMATIONS = '2',
    SUBSCRIPTION_ANSWERS = '3',
};

enum {
    /* As many as Shoal pushes unacknowledged. */
    ACKS_PENDING_MAX = 1024,
};

/* Also the name of its stream. Subjects travel with every message, so they are short. */
static const char *subject_of(const struct flow *flow)
{
    struct run *run = flow->sender->run;
    return arena_format(&run->arena, "%s-%u", run->plan->session, flow->number);
}

static const char *inbox_of(const struct agent *agent, enum subscription subscription)
{
    struct run *run = agent->run;
    return arena_format(&run->arena, "%s.%c%td", run->plan->session, subscription, agent - run->agents);
}

static void subscribe(struct agent *agent, const char *subject, enum subscription subscription)
{
    buffer_format(&agent->batch, "SUB %s %c\r\n", subject, subscription);
}

static void greet(struct agent *agent)
{
    struct run *run = agent->run;
    bool is_stored = run->driver->acknowledges;
    buffer_append_text(&agent->batch, "CONNECT {\"verbose\":false,\"pedantic\":false}\r\n");
    if (agent->receives)
        subscribe(agent, is_stored ? inbox_of(agent, SUBSCRIPTION_MESSAGES) : subject_of(agent->receives),
                  SUBSCRIPTION_MESSAGES);
    const char *reply_to = is_stored ? inbox_of(agent, SUBSCRIPTION_CONFIRMATIONS) : "";
    if (is_stored) {
        subscribe(agent, reply_to, SUBSCRIPTION_CONFIRMATIONS);
        subscribe(agent, inbox_of(agent, SUBSCRIPTION_ANSWERS), SUBSCRIPTION_ANSWERS);
    }
    if (agent->sends)
        agent->send_head = slice_of(arena_format(&run->arena, "PUB %s %s%s%zu\r\n", subject_of(agent->sends), reply_to,
                                                 is_stored ? " " : "", run->payloads.size));
    buffer_append_text(&agent->batch, "PING\r\n");
    agent_flush_later(agent);
}

static void call(struct agent *agent, const char *api, const char *target, const char *body)
{
    buffer_format(&agent->batch, "PUB $JS.API.%s.%s %s %zu\r\n%s\r\n", api, target,
                  inbox_of(agent, SUBSCRIPTION_ANSWERS), strlen(body), body);
    agent_flush_later(agent);
    agent->run->owed++;
}

static const char *consumer_of(const struct agent *agent)
{
    return arena_format(&agent->run->arena, "%s.%s", subject_of(agent->receives), agent->name);
}

static bool create_stream(struct agent *agent)
{
    const char *name = subject_of(agent->sends);
    call(agent, "STREAM.CREATE", name,
         arena_format(&agent->run->arena,
                      "{\"name\":\"%s\",\"subjects\":[\"%s\"],\"storage\":\"file\",\"retention\":\"limits\"}", name,
                      name));
    return run_await(agent->run);
}

static bool create_consumer(struct agent *agent)
{
    call(agent, "CONSUMER.DURABLE.CREATE", consumer_of(agent),
         arena_format(&agent->run->arena,
                      "{\"stream_name\":\"%s\",\"config\":{\"durable_name\":\"%s\",\"deliver_subject\":\"%s\","
                      "\"ack_policy\":\"explicit\",\"max_ack_pending\":%d}}",
                      subject_of(agent->receives), agent->name, inbox_of(agent, SUBSCRIPTION_MESSAGES),
                      ACKS_PENDING_MAX));
    return run_await(agent->run);
}

static bool connect_core(struct run *run)
{
    return run_connect(run, true) && run_connect(run, false);
}

static bool connect_jetstream(struct run *run)
{
    if (!connect_core(run))
        return false;
    for (struct agent *agent = run->agents; agent < run->agents + run->agent_count; agent++)
        if (agent->sends && !create_stream(agent))
            return false;
    for (struct agent *agent = run->agents; agent < run->agents + run->agent_count; agent++)
        if (agent->receives && !create_consumer(agent))
            return false;
    return true;
}

static void publish(struct flow *flow)
{
    struct agent *sender = flow->sender;
    buffer_append(&sender->batch, sender->send_head);
    payload_append(&sender->run->payloads, flow->number, flow->sent, &sender->batch);
    buffer_append_text(&sender->batch, "\r\n");
}

static void seal_commands(struct agent *agent)
{
    /* Any mask but zero, which a server may take as leave not to unmask. */
    frame_append_masked(&agent->wire.output, OPCODE_BINARY, buffer_slice(&agent->batch),
                        (uint32_t)agent->wire.mask_state | 1);
}

static bool fail_with(struct agent *agent, struct slice said)
{
    return fail(&agent->run->error, STATUS_FAILED, "the server said: %.*s", SLICE_ARGS(slice_head(said, 300)));
}

static bool take_answer(struct agent *agent, struct slice body)
{
    struct json answer;
    if (scan_document(body, &answer) != SCAN_FINE || scan_get(answer, "error").kind)
        return fail_with(agent, body);
    agent->run->mail_left += scan_number(scan_get(answer, "num_ack_pending"));
    agent->run->owed--;
    return true;
}

struct delivery {
    enum subscription subscription;
    struct slice reply_to, body;
};

static bool take_delivery(struct agent *agent, const struct delivery *delivery)
{
    if (delivery->subscription == SUBSCRIPTION_ANSWERS)
        return take_answer(agent, delivery->body);
    if (delivery->subscription == SUBSCRIPTION_CONFIRMATIONS)
        return slice_starts_with(delivery->body, SLICE("{\"stream\":")) ? flow_confirm(agent)
                                                                        : fail_with(agent, delivery->body);
    if (delivery->reply_to.size) {
        buffer_append_text(&agent->batch, "PUB ");
        buffer_append(&agent->batch, delivery->reply_to);
        buffer_append_text(&agent->batch, " 0\r\n\r\n");
        agent_flush_later(agent);
    }
    return flow_deliver(agent, delivery->body);
}

/* Reads "SUBJECT SUBSCRIPTION [REPLY-TO] SIZE\r". The body is given its size, but no data. */
static struct delivery read_delivery(struct slice words)
{
    slice_split(&words, ' ');
    struct slice subscription = slice_split(&words, ' '), third = slice_split(&words, ' ');
    struct delivery delivery = { .subscription = subscription.size ? (enum subscription)subscription.data[0] : 0,
                                 .reply_to = words.data ? third : NO_SLICE };
    struct slice digits = words.data ? words : third;
    for (size_t index = 0; index + 1 < digits.size; index++)
        delivery.body.size = delivery.body.size * 10 + (size_t)(digits.data[index] - '0');
    return delivery;
}

static bool take_control(struct agent *agent, struct slice line)
{
    if (slice_is(line, "PONG\r")) {
        agent->run->owed--;
    } else if (slice_is(line, "PING\r")) {
        buffer_append_text(&agent->batch, "PONG\r\n");
        agent_flush_later(agent);
    } else if (!slice_starts_with(line, SLICE("INFO "))) {
        return fail_with(agent, line);
    }
    return true;
}

/* Leaves in `input` the start of a command that is not whole yet. */
static bool take_commands(struct agent *agent, struct slice *input)
{
    for (;;) {
        struct slice rest = *input, line = slice_split(&rest, '\n');
        if (!rest.data)
            return true;
        if (!slice_starts_with(line, SLICE("MSG "))) {
            *input = rest;
            if (!take_control(agent, line))
                return false;
            continue;
        }
        struct delivery delivery = read_delivery(slice_after(line, strlen("MSG ")));
        if (rest.size < 2 || rest.size - 2 < delivery.body.size)
            return true;
        delivery.body.data = rest.data;
        *input = slice_after(rest, delivery.body.size + 2);
        if (!take_delivery(agent, &delivery))
            return false;
    }
}

/* Frames carry a byte stream. They usually end where a command does, and then nothing is copied. */
static bool take(struct agent *agent, struct slice input)
{
    struct buffer *unparsed = &agent->unparsed;
    bool is_continued = unparsed->size > 0;
    if (is_continued) {
        buffer_append(unparsed, input);
        input = buffer_slice(unparsed);
    }
    if (!take_commands(agent, &input))
        return false;
    if (is_continued)
        buffer_drop_front(unparsed, unparsed->size - input.size);
    else
        buffer_append(unparsed, input);
    return true;
}

static void audit(struct agent *agent)
{
    if (agent->receives)
        call(agent, "CONSUMER.INFO", consumer_of(agent), "");
}

const struct driver nats_driver = {
    .name = "nats",
    .connect = connect_core,
    .greet = greet,
    .send = publish,
    .take = take,
    .seal_batch = seal_commands,
};

const struct driver jetstream_driver = {
    .name = "jetstream",
    .confirms = true,
    .acknowledges = true,
    .connect = connect_jetstream,
    .greet = greet,
    .send = publish,
    .take = take,
    .seal_batch = seal_commands,
    .audit = audit,
};
