#include "broker/store/redis.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"

enum {
    OUTPUT_KEPT = 2 << 20,
};

struct expectation {
    redis_callback *callback;
    void *context;
};

static const char *percent_decode(struct slice text, struct arena *arena)
{
    char *decoded = arena_zeroed(arena, text.size + 1), *out = decoded;
    while (text.size) {
        bool is_escape = text.data[0] == '%' && hex_decode(slice_head(slice_after(text, 1), 2), out, 1);
        if (!is_escape)
            *out = text.data[0];
        out++;
        text = slice_after(text, is_escape ? 3 : 1);
    }
    return decoded;
}

bool redis_target_parse(const char *url, struct redis_target *target, struct arena *arena, struct error *error)
{
    *target = (struct redis_target){ .description = url };
    if (slice_starts_with(slice_of(url), SLICE("unix:")))
        return address_of_path(url + (strncmp(url, "unix://", 7) == 0 ? 7 : 5), &target->address, error);
    if (!slice_starts_with(slice_of(url), SLICE("redis://")))
        return fail(error, STATUS_INVALID_PARAMS, "the Redis URL must start with redis:// or unix://");
    const char *start = url + strlen("redis://"), *at = strrchr(start, '@');
    if (at) {
        struct slice password = { start, (size_t)(at - start) }, user = slice_split(&password, ':');
        target->password = percent_decode(password.data ? password : user, arena);
        target->user = password.data && user.size ? percent_decode(user, arena) : NULL;
        start = at + 1;
    }
    struct slice database = slice_of(start), host = slice_split(&database, '/');
    target->database = database.size ? database.data : NULL;
    target->description = arena_format(arena, "redis://%s", start);
    struct host_and_port where;
    return address_split(host, "6379", &where, error) && address_resolve(&where, &target->address, error);
}

void redis_close(struct redis *redis)
{
    if (!redis->watcher)
        return;
    handle_free(redis->watcher);
    handle_free(redis->timer);
    redis->watcher = NULL;
    descriptor_close(&redis->socket);
    redisReaderFree(redis->reader);
    buffer_fini(&redis->output);
    buffer_fini(&redis->expected);
    redis->output_sent = redis->expected_next = 0;
}

void redis_fail(struct redis *redis, const char *cause)
{
    /* The cause may belong to the reader. */
    char kept[256];
    snprintf(kept, sizeof kept, "%s", cause);
    redis_close(redis);
    redis->on_failure(redis, kept);
}

static void dispatch(struct redis *redis, redisReply *reply)
{
    size_t count = BUFFER_COUNT(&redis->expected, struct expectation);
    struct expectation expected = { 0 };
    if (redis->expected_next < count)
        expected = BUFFER_ITEMS(&redis->expected, struct expectation)[redis->expected_next++];
    if (2 * redis->expected_next >= count) {
        buffer_drop_front(&redis->expected, redis->expected_next * sizeof expected);
        redis->expected_next = 0;
    }
    if (!expected.callback && reply->type == REDIS_REPLY_ERROR)
        redis_fail(redis, reply->str);
    if (!expected.callback || !expected.callback(expected.context, reply))
        freeReplyObject(reply);
}

void redis_receive(struct redis *redis)
{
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
        dispatch(redis, reply);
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
    if (redis->output_sent == redis->output.size) {
        buffer_reset(&redis->output, OUTPUT_KEPT);
        redis->output_sent = 0;
    }
    int events = UV_READABLE | (redis->output.size ? UV_WRITABLE : 0);
    if (events != redis->watched_events)
        uv_poll_start(redis->watcher, redis->watched_events = events, on_ready);
}

static bool is_overdue(const struct redis *redis)
{
    return redis->watcher && redis->expected.size && uv_now(redis->loop) - redis->heard_ms >= redis->timeout_ms;
}

static void on_timer(uv_timer_t *timer)
{
    struct redis *redis = timer->data;
    /* It may be the broker that was held up, with the answer waiting. */
    if (is_overdue(redis))
        on_ready(redis->watcher, 0, UV_READABLE | UV_WRITABLE);
    if (is_overdue(redis))
        redis_fail(redis, "it did not answer in time");
}

bool redis_open(struct redis *redis, const struct redis_target *target, struct error *error)
{
    const struct address *address = &target->address;
    int descriptor = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0 ||
        (connect(descriptor, (const struct sockaddr *)&address->storage, address->size) < 0 && errno != EINPROGRESS)) {
        descriptor_close(&descriptor);
        return fail_errno(error, "cannot connect");
    }
    if (address->storage.ss_family == AF_UNIX)
        setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){ OUTPUT_KEPT }, sizeof(int));
    else
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    redis->socket = descriptor;
    redis->watcher = watcher_new(redis->loop, descriptor, redis);
    redis->watched_events = 0;
    redis->reader = redisReaderCreate();
    redis->timer = timer_new(redis->loop, redis);
    uv_timer_start(redis->timer, on_timer, redis->timeout_ms / 8 + 1, redis->timeout_ms / 8 + 1);
    if (target->password)
        redis_command(redis, NULL, NULL, REDIS_WORDS("AUTH", target->user ?: "default", target->password));
    if (target->database)
        redis_command(redis, NULL, NULL, REDIS_WORDS("SELECT", target->database));
    return true;
}

static void add_count(struct redis *redis, char mark, size_t count)
{
    buffer_append_byte(&redis->output, mark);
    emit_digits(&redis->output, count);
    buffer_append_text(&redis->output, "\r\n");
}

void redis_begin(struct redis *redis, size_t word_count, redis_callback *callback, void *context)
{
    if (!redis->expected.size)
        redis->heard_ms = uv_now(redis->loop);
    struct expectation expected = { callback, context };
    BUFFER_PUSH(&redis->expected, expected);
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
