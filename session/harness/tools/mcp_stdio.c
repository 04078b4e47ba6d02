/* An MCP server as a child process, with one message a line. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "session/harness/tools/mcp_link.h"

enum {
    COMPLAINTS_KEPT = 300,
    EXIT_PATIENCE_MS = 1000,
};

static bool expand_all(struct words given, struct words *out, struct actor_job *job)
{
    for (size_t index = 0; index < given.count; index++) {
        const char *text = mcp_expand(given.items[index], job);
        if (!text)
            return false;
        words_add(out, text, &job->arena);
    }
    return true;
}

/* The rest of the broker's environment holds keys. */
static void inherit_basics(struct words *environment, struct arena *arena)
{
    static const char *const names[] = { "PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "SSL_CERT_FILE" };
    for (size_t name = 0; name < COUNT_OF(names); name++) {
        const char *prefix = arena_format(arena, "%s=", names[name]);
        bool is_given = false;
        for (size_t index = 0; index < environment->count; index++)
            is_given |= slice_starts_with(slice_of(environment->items[index]), slice_of(prefix));
        if (!is_given && getenv(names[name]))
            words_add(environment, arena_format(arena, "%s%s", prefix, getenv(names[name])), arena);
    }
}

/* A socket, since writing to a pipe whose reader has gone raises a signal. Gives the child's end. */
static int connect_child(int *own)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    *own = ends[0];
    return ends[1];
}

static bool start(struct mcp_client *client, struct actor_job *job)
{
    const struct mcp_settings *settings = client->settings;
    struct words command = { 0 }, environment = { 0 };
    if (!expand_all(settings->command, &command, job) || !expand_all(settings->arguments, &command, job) ||
        !expand_all(settings->environment, &environment, job))
        return false;
    inherit_basics(&environment, &job->arena);
    DESCRIPTOR_AUTO int channel = connect_child(&client->channel), complaints = connect_child(&client->complaints);
    if (channel < 0 || complaints < 0)
        return fail_errno(&job->error, "cannot make a socket");
    pid_t process = process_start(&(struct process_plan){ command.items,
                                                          environment.items ?: (const char *[]){ NULL },
                                                          settings->directory,
                                                          { channel, channel, complaints },
                                                          3,
                                                          true,
                                                          SIGKILL },
                                  &job->error);
    client->process = process > 0 ? process : 0;
    return client->process;
}

static void take_complaints(struct mcp_client *client)
{
    struct buffer *kept = &client->last_complaints;
    if (descriptor_read_some(client->complaints, kept) <= 0)
        descriptor_close(&client->complaints);
    buffer_drop_front(kept, kept->size - lesser(kept->size, COMPLAINTS_KEPT));
}

/* The end of its input asks it to go. Its standard error closes once it, and all that it started, have. */
static void let_go(struct mcp_client *client)
{
    uint64_t until_ms = clock_steady_ms() + EXIT_PATIENCE_MS;
    descriptor_close(&client->channel);
    while (client->complaints >= 0 && clock_left_ms(until_ms) &&
           poll(&(struct pollfd){ client->complaints, POLLIN, 0 }, 1, clock_left_ms(until_ms)) > 0)
        take_complaints(client);
    descriptor_close(&client->complaints);
}

static void stop(struct mcp_client *client, struct actor_job *job)
{
    let_go(client);
    if (client->process) {
        kill(-client->process, SIGKILL);
        process_wait(client->process);
    }
    client->process = 0;
    client->version[0] = '\0';
    buffer_fini(&client->unsent);
    buffer_fini(&client->unread);
    buffer_fini(&client->last_complaints);
}

/* The next use starts it again. */
static bool fail_ended(struct mcp_exchange *exchange, const char *how)
{
    struct mcp_client *client = exchange->client;
    let_go(client);
    struct buffer *said = &client->last_complaints;
    while (said->size && strchr(" \r\n", said->data[said->size - 1]))
        said->size--;
    error_set(&exchange->job->error, STATUS_UNAVAILABLE, "%s %s%s%s", client->peer, how, said->size ? ": " : "",
              buffer_text(said));
    stop(client, exchange->job);
    return false;
}

/* Lines that are not messages are passed over: servers print banners. */
static bool take_output(struct mcp_exchange *exchange)
{
    struct buffer *unread = &exchange->client->unread;
    size_t size_before = unread->size;
    if (descriptor_read_some(exchange->client->channel, unread) <= 0)
        return fail_ended(exchange, "has ended");
    const char *last_end = memrchr(unread->data + size_before, '\n', unread->size - size_before);
    if (last_end) {
        size_t size = (size_t)(last_end - unread->data);
        for (struct slice rest = { unread->data, size }; rest.data;)
            mcp_take(exchange, slice_split(&rest, '\n'), &exchange->client->unsent);
        buffer_drop_front(unread, size + 1);
    }
    return unread->size + exchange->client->unsent.size <= MCP_MESSAGE_SIZE_MAX ||
           fail_ended(exchange, "sent more than 16 MiB at once");
}

static bool give_input(struct mcp_exchange *exchange)
{
    struct mcp_client *client = exchange->client;
    ssize_t count = send(client->channel, client->unsent.data, client->unsent.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count > 0)
        buffer_drop_front(&client->unsent, (size_t)count);
    return count >= 0 || errno == EAGAIN || fail_ended(exchange, "has ended");
}

static bool step(struct mcp_exchange *exchange)
{
    struct mcp_client *client = exchange->client;
    struct pollfd watched[] = { { client->channel, (short)(POLLIN | (client->unsent.size ? POLLOUT : 0)), 0 },
                                { client->complaints, POLLIN, 0 },
                                { exchange->job->cancelled, POLLIN, 0 } };
    int left_ms = clock_left_ms(exchange->deadline_ms);
    if (!left_ms || poll(watched, COUNT_OF(watched), left_ms) == 0)
        return fail(&exchange->job->error, STATUS_TIMED_OUT, "%s did not answer in time", client->peer);
    if (watched[2].revents)
        return fail(&exchange->job->error, STATUS_INTERRUPTED, "the call to %s was cancelled", client->peer);
    if (watched[1].revents)
        take_complaints(client);
    if (watched[0].revents & ~POLLOUT)
        return take_output(exchange);
    return !watched[0].revents || give_input(exchange);
}

static bool has_hung_up(const struct mcp_client *client)
{
    return poll(&(struct pollfd){ client->channel, POLLRDHUP, 0 }, 1, 0) > 0;
}

static bool exchange_lines(struct mcp_exchange *exchange)
{
    struct mcp_client *client = exchange->client;
    if (!client->process && !start(client, exchange->job))
        return fail_within(&exchange->job->error, "cannot start %s", client->peer);
    exchange->has_lost_session = client->version[0] && has_hung_up(client);
    buffer_append(&client->unsent, exchange->message);
    buffer_append_byte(&client->unsent, '\n');
    while (exchange->id ? !exchange->reply.kind : client->unsent.size)
        if (!step(exchange))
            return false;
    return true;
}

const struct mcp_transport mcp_stdio = { exchange_lines, stop };
