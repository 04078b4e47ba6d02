#include "broker/store/redis.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "common/emit.h"
#include "common/file.h"

enum {
    OUTPUT_KEPT = 2 << 20,
};

void redis_close(struct redis *redis)
{
    if (!redis_is_open(redis))
        return;
    if (redis->watcher)
        handle_free(redis->watcher);
    handle_free(redis->timer);
    redis->watcher = NULL;
    redis->timer = NULL;
    descriptor_close(&redis->socket);
    redisReaderFree(redis->reader);
    buffer_fini(&redis->output);
    buffer_fini(&redis->expected);
    for (size_t index = 0; index < BUFFER_COUNT(&redis->unreplicated, redisReply *); index++)
        freeReplyObject(BUFFER_ITEMS(&redis->unreplicated, redisReply *)[index]);
    buffer_fini(&redis->unreplicated);
    redis->output_sent = redis->output_dropped = redis->expected_next = 0;
}

void redis_fail(struct redis *redis, const char *cause)
{
    /* The cause may belong to the reader. */
    char kept[256];
    snprintf(kept, sizeof kept, "%s", cause);
    redis_close(redis);
    redis->on_failure(redis, kept);
}

static struct expectation *expectation_at(const struct redis *redis, size_t ahead)
{
    size_t index = redis->expected_next + ahead;
    return index < BUFFER_COUNT(&redis->expected, struct expectation)
               ? &BUFFER_ITEMS(&redis->expected, struct expectation)[index]
               : NULL;
}

static struct expectation take_expectation(struct redis *redis)
{
    const struct expectation *next = expectation_at(redis, 0);
    struct expectation expected = next ? *next : (struct expectation){ 0 };
    redis->expected_next += next != NULL;
    if (2 * redis->expected_next >= BUFFER_COUNT(&redis->expected, struct expectation)) {
        buffer_drop_front(&redis->expected, redis->expected_next * sizeof expected);
        redis->expected_next = 0;
    }
    return expected;
}

/* Where the oldest unanswered command starts in the output. */
static size_t unanswered_offset(const struct redis *redis)
{
    const struct expectation *next = expectation_at(redis, 0);
    return next ? next->start - redis->output_dropped : redis->output.size;
}

static bool redirect(struct redis *redis, const redisReply *reply, struct expectation expected)
{
    /* A copy, as it may be added to this same output. */
    BUFFER_AUTO struct buffer command = { 0 };
    buffer_append(&command, slice_after(slice_head(buffer_slice(&redis->output), unanswered_offset(redis)),
                                        expected.start - redis->output_dropped));
    return redis->on_redirect(redis, reply->str, buffer_slice(&command), expected);
}

static void dispatch(struct redis *redis, redisReply *reply)
{
    struct expectation expected = take_expectation(redis);
    bool is_error = reply->type == REDIS_REPLY_ERROR, is_kept = false;
    if (is_error && !expected.callback)
        redis_fail(redis, reply->str);
    else if (expected.callback && !(is_error && redis->on_redirect && redirect(redis, reply, expected)))
        is_kept = expected.callback(expected.context, reply);
    if (!is_kept)
        freeReplyObject(reply);
}

/* Only marks a WAIT among the expectations. */
static bool on_replicated(void *context, redisReply *reply)
{
    return false;
}

static void release_replies(struct redis *redis)
{
    BUFFER_AUTO struct buffer replies = redis->unreplicated;
    const uv_poll_t *watcher = redis->watcher;
    redis->unreplicated = (struct buffer){ 0 };
    for (size_t index = 0; index < BUFFER_COUNT(&replies, redisReply *); index++)
        if (redis->watcher == watcher)
            dispatch(redis, BUFFER_ITEMS(&replies, redisReply *)[index]);
        else
            freeReplyObject(BUFFER_ITEMS(&replies, redisReply *)[index]);
}

/* Replies wait for that of the WAIT which ends their write. */
static void hold_reply(struct redis *redis, redisReply *reply)
{
    const struct expectation *expected = expectation_at(redis, BUFFER_COUNT(&redis->unreplicated, redisReply *));
    BUFFER_PUSH(&redis->unreplicated, reply);
    bool is_wait = expected && expected->callback == on_replicated;
    char cause[96];
    if (reply->type == REDIS_REPLY_ERROR && (is_wait || !expected || !expected->callback)) {
        redis_fail(redis, reply->str);
    } else if (is_wait && (uint64_t)reply->integer < redis->replicas) {
        snprintf(cause, sizeof cause, "only %lld of %" PRIu64 " replicas answered in time", reply->integer,
                 redis->replicas);
        redis_fail(redis, cause);
    } else if (is_wait) {
        release_replies(redis);
    }
}

static void ask_for_replication(struct redis *redis)
{
    size_t count = BUFFER_COUNT(&redis->expected, struct expectation);
    if (!count || BUFFER_ITEMS(&redis->expected, struct expectation)[count - 1].callback == on_replicated)
        return;
    char replicas[DIGITS_MAX + 1], patience_ms[DIGITS_MAX + 1];
    *put_digits(replicas, redis->replicas) = '\0';
    *put_digits(patience_ms, redis->timeout_ms * 3 / 4 + 1) = '\0';
    redis_command(redis, on_replicated, NULL, REDIS_WORDS("WAIT", replicas, patience_ms));
}

/* What may yet be redirected is kept until it is answered. */
static void drop_sent_output(struct redis *redis)
{
    size_t size = redis->on_redirect ? unanswered_offset(redis) : redis->output.size;
    if (size == redis->output.size)
        buffer_reset(&redis->output, OUTPUT_KEPT);
    else if (2 * size >= redis->output.size)
        buffer_drop_front(&redis->output, size);
    else
        return;
    redis->output_dropped += size;
    redis->output_sent -= size;
}

void redis_receive(struct redis *redis)
{
    if (!redis->watcher)
        return;
    char bytes[64 * 1024];
    ssize_t size = recv(redis->socket, bytes, sizeof bytes, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        redis_fail(redis, size ? strerror(errno) : "the connection was closed");
        return;
    }
    redis->heard_ms = uv_now(redis->loop);
    redisReaderFeed(redis->reader, bytes, (size_t)size);
    /* A callback may close the connection, or even open another. */
    for (const uv_poll_t *watcher = redis->watcher; redis->watcher == watcher;) {
        void *reply = NULL;
        if (redisReaderGetReply(redis->reader, &reply) != REDIS_OK)
            redis_fail(redis, redis->reader->errstr);
        if (!reply)
            return;
        (redis->replicas ? hold_reply : dispatch)(redis, reply);
    }
}

static void on_ready(uv_poll_t *watcher, int status, int events)
{
    struct redis *redis = watcher->data;
    /* After an error libuv stops watching, and reading tells what the error was. */
    if (status < 0)
        redis->watched_events = 0;
    if (status < 0 || events & UV_READABLE)
        redis_receive(redis);
    if (status < 0 || events & UV_WRITABLE)
        redis_flush(redis);
}

void redis_flush(struct redis *redis)
{
    if (redis->replicas)
        ask_for_replication(redis);
    while (redis->watcher && redis->output_sent < redis->output.size) {
        struct slice rest = slice_after(buffer_slice(&redis->output), redis->output_sent);
        ssize_t sent = send(redis->socket, rest.data, rest.size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            redis_fail(redis, strerror(errno));
        if (sent < 0)
            break;
        redis->output_sent += (size_t)sent;
        /* Draining a long command shows life; the socket's buffer taking a short one does not. */
        if (redis->watched_events & UV_WRITABLE)
            redis->heard_ms = uv_now(redis->loop);
    }
    if (!redis->watcher)
        return;
    bool has_sent_all = redis->output_sent == redis->output.size;
    if (has_sent_all && redis->output.size)
        drop_sent_output(redis);
    int events = UV_READABLE | (has_sent_all ? 0 : UV_WRITABLE);
    if (events != redis->watched_events)
        uv_poll_start(redis->watcher, redis->watched_events = events, on_ready);
}

static bool is_overdue(const struct redis *redis)
{
    return redis_is_open(redis) && redis->expected.size && uv_now(redis->loop) - redis->heard_ms >= redis->timeout_ms;
}

static void on_timer(uv_timer_t *timer)
{
    struct redis *redis = timer->data;
    /* It may be the broker that was held up, with the answer waiting. */
    if (is_overdue(redis) && redis->watcher)
        on_ready(redis->watcher, 0, UV_READABLE | UV_WRITABLE);
    if (is_overdue(redis))
        redis_fail(redis, redis->watcher ? "it did not answer in time" : "its name was not resolved in time");
}

void redis_open(struct redis *redis, const struct redis_login *login)
{
    redis->socket = -1;
    redis->watched_events = 0;
    redis->reader = redisReaderCreate();
    redis->timer = timer_new(redis->loop, redis);
    uv_timer_start(redis->timer, on_timer, redis->timeout_ms / 8 + 1, redis->timeout_ms / 8 + 1);
    if (login->password)
        redis_command(redis, NULL, NULL, REDIS_WORDS("AUTH", login->user ?: "default", login->password));
    if (login->database)
        redis_command(redis, NULL, NULL, REDIS_WORDS("SELECT", login->database));
}

bool redis_connect(struct redis *redis, const struct address *address)
{
    const struct sockaddr *where = (const struct sockaddr *)&address->storage;
    redis->socket = socket(where->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (redis->socket < 0 || (connect(redis->socket, where, address->size) < 0 && errno != EINPROGRESS)) {
        struct error error;
        error_set_errno(&error, "cannot connect");
        redis_fail(redis, error.text);
        return false;
    }
    if (where->sa_family == AF_UNIX)
        setsockopt(redis->socket, SOL_SOCKET, SO_SNDBUF, &(int){ OUTPUT_KEPT }, sizeof(int));
    else
        setsockopt(redis->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    redis->watcher = watcher_new(redis->loop, redis->socket, redis);
    return true;
}

static void add_count(struct redis *redis, char mark, size_t count)
{
    buffer_append_byte(&redis->output, mark);
    emit_digits(&redis->output, count);
    buffer_append_text(&redis->output, "\r\n");
}

static void expect(struct redis *redis, struct expectation expected)
{
    if (!redis->expected.size)
        redis->heard_ms = uv_now(redis->loop);
    expected.start = redis->output_dropped + redis->output.size;
    BUFFER_PUSH(&redis->expected, expected);
}

void redis_resend(struct redis *redis, struct slice command, struct expectation expected)
{
    expect(redis, expected);
    buffer_append(&redis->output, command);
}

void redis_begin(struct redis *redis, size_t word_count, redis_callback *callback, void *context)
{
    expect(redis, (struct expectation){ callback, context });
    add_count(redis, '*', word_count);
}

void redis_add_parts(struct redis *redis, struct slice first, struct slice second)
{
    add_count(redis, '$', first.size + second.size);
    buffer_append(&redis->output, first);
    buffer_append(&redis->output, second);
    buffer_append_text(&redis->output, "\r\n");
}

void redis_command(struct redis *redis, redis_callback *callback, void *context, const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    redis_begin(redis, count, callback, context);
    for (size_t index = 0; index < count; index++)
        redis_add(redis, words[index]);
}

const redisReply *reply_get(const redisReply *reply, const char *name)
{
    for (size_t index = 0; reply->type == REDIS_REPLY_ARRAY && index + 1 < reply->elements; index += 2)
        if (slice_is(reply_text(reply->element[index]), name))
            return reply->element[index + 1];
    return NULL;
}
