/* A program that uses libshoal as a host would, for the wire tests and the crash test to drive. */
#include <inttypes.h>
#include <poll.h>
#include <shoal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static struct shoal *client;

/* One of the library's own names: linking fails if that is not hidden. */
void buffer_fini(void);
void buffer_fini(void)
{
}

static void expect(int holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s (%s)\n", line, condition, shoal_error(client));
    exit(1);
}

static int is(const char *text, const char *expected)
{
    return text && strcmp(text, expected) == 0;
}

static void check_mail(void)
{
    const struct shoal_message *message;
    uint64_t id;
    EXPECT(shoal_send(client, "a", "plain", "{ \"n\": 1.0 }", 0, &id) == SHOAL_OK);
    EXPECT(shoal_send(client, "a", "urgent", "say \"é\"\n", SHOAL_TEXT | SHOAL_STEER, NULL) == SHOAL_OK);
    EXPECT(shoal_receive(client, -1, &message) == SHOAL_OK);
    EXPECT(message->is_steer && is(message->text, "say \"é\"\n") && is(message->type, "urgent"));
    EXPECT(shoal_ack(client, message->id) == SHOAL_OK && shoal_receive(client, -1, &message) == SHOAL_OK);
    EXPECT(message->id == id && message->deliveries == 1 && is(message->payload, "{ \"n\": 1.0 }") && !message->text);
    EXPECT(is(message->from, "a") && is(message->to, "a") && shoal_ack(client, id) == SHOAL_OK);
    EXPECT(shoal_receive(client, 10, &message) == SHOAL_TIMEOUT && !message);
    EXPECT(shoal_send(client, "nobody", "t", NULL, 0, NULL) == SHOAL_REFUSED);
    EXPECT(is(shoal_error_reason(client), "unknown_recipient"));
    EXPECT(shoal_send(client, "a", "t", "1,\"to\":\"b\"", 0, NULL) == SHOAL_INVALID);
    EXPECT(shoal_broadcast(client, "news", NULL, 0, NULL) == SHOAL_OK);
}

static void check_the_rest(void)
{
    const char *json;
    EXPECT(shoal_context_set(client, "k", "[1e400]") == SHOAL_OK);
    EXPECT(shoal_context_get(client, "k", &json) == SHOAL_OK && is(json, "[1e400]"));
    EXPECT(shoal_context_delete(client, "k") == SHOAL_OK);
    EXPECT(shoal_call(client, "context.keys", NULL, &json) == SHOAL_OK && is(json, "{\"keys\":[]}"));
    EXPECT(shoal_call(client, "context.keys", "[", NULL) == SHOAL_INVALID);
    EXPECT(shoal_ask(client, "human", "anyone?", SHOAL_TEXT, 10, &json) == SHOAL_TIMEOUT);
    EXPECT(shoal_ask(client, "echo", "[42]", 0, -1, &json) == SHOAL_OK && is(json, "[42]"));
    EXPECT(shoal_complete(client, NULL, "checked") == SHOAL_OK);
}

/* Prints each message's payload once it is confirmed. */
static void send_many(const char *to, const char *prefix, long count)
{
    /* A long type makes the journal grow faster than the state, which is what brings on snapshots. */
    char type[250] = "";
    memset(type, 't', sizeof type - 1);
    for (long number = 0; number < count; number++) {
        char payload[64];
        snprintf(payload, sizeof payload, "%s:%ld", prefix, number);
        EXPECT(shoal_send(client, to, type, payload, SHOAL_TEXT, NULL) == SHOAL_OK);
        puts(payload);
    }
}

/* From its own poll loop. Prints each message before acknowledging it, and echoes a question. */
static void receive_for_ever(void)
{
    struct pollfd readable = { shoal_fd(client), POLLIN, 0 };
    EXPECT(readable.fd >= 0);
    while (poll(&readable, 1, -1) > 0) {
        const struct shoal_message *message;
        enum shoal_result result = shoal_receive(client, 0, &message);
        if (result == SHOAL_TIMEOUT)
            continue;
        EXPECT(result == SHOAL_OK);
        printf("%s %" PRIu64 " %u\n", message->text ? message->text : "-", message->id, message->deliveries);
        result = message->expects_reply ? shoal_reply(client, message->id, message->payload, 0)
                                        : shoal_ack(client, message->id);
        EXPECT(result == SHOAL_OK);
    }
}

int main(int count, char **words)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    EXPECT(count > 1);
    enum shoal_result opened = shoal_open(&client, NULL);
    if (opened != SHOAL_OK) {
        printf("%d %s\n", (int)opened, shoal_error_reason(client));
    } else if (is(words[1], "send") && count == 5) {
        send_many(words[2], words[3], strtol(words[4], NULL, 10));
    } else if (is(words[1], "receive")) {
        receive_for_ever();
    } else {
        check_mail();
        check_the_rest();
    }
    shoal_close(client);
    return opened != SHOAL_OK;
}
