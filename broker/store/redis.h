/*
 * One pipelined connection to Redis, on the loop. hiredis parses the replies. Its own asynchronous layer is not used:
 * that has no timeouts, hides some connection errors, and copies every command twice.
 */
#pragma once

#include <hiredis/hiredis.h>

#include "broker/handle.h"
#include "broker/store/redis_url.h"
#include "common/address.h"
#include "common/buffer.h"

/* Returns whether it keeps the reply, which it must then free. It may close the connection. */
typedef bool redis_callback(void *context, redisReply *reply);

/* A command that has not been answered. */
struct expectation {
    redis_callback *callback;
    void *context;
    uint64_t start;         /* Of its text, among all that the connection has been given. */
    uint64_t redirected_ms; /* When it first was; or 0. */
};

struct redis {
    uv_loop_t *loop;
    uint64_t timeout_ms;
    uint64_t replicas; /* No reply is passed on before so many have all that the server had by then. */
    /* The connection is closed by then, and the callbacks of unanswered commands are never called. */
    void (*on_failure)(struct redis *redis, const char *cause);
    /* Optional. Is shown each error with the command that it answers, and returns whether it has dealt with it. */
    bool (*on_redirect)(struct redis *redis, const char *refusal, struct slice command, struct expectation expected);

    int socket;
    uv_poll_t *watcher; /* NULL until redis_connect. */
    uv_timer_t *timer;  /* NULL while closed. */
    int watched_events;
    redisReader *reader;
    struct buffer output, expected;
    struct buffer unreplicated; /* Of redisReply *. */
    size_t output_sent, expected_next;
    uint64_t output_dropped, heard_ms;
};

/* Commands may be queued at once. They wait for redis_connect, and their time runs. */
void redis_open(struct redis *redis, const struct redis_login *login);
/* Ends in redis_fail if it cannot begin. */
bool redis_connect(struct redis *redis, const struct address *address);
/* Safe to repeat. Does not call on_failure. */
void redis_close(struct redis *redis);
/* Closes, and calls on_failure. */
void redis_fail(struct redis *redis, const char *cause);

/* A command is begun with its number of words, which then follow. Without a callback, an error reply is a failure. */
void redis_begin(struct redis *redis, size_t word_count, redis_callback *callback, void *context);
/* One word, made of two parts. */
void redis_add_parts(struct redis *redis, struct slice first, struct slice second);
/* A whole command; `words` ends with NULL. */
void redis_command(struct redis *redis, redis_callback *callback, void *context, const char *const *words);
#define REDIS_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* A command as on_redirect was given it. */
void redis_resend(struct redis *redis, struct slice command, struct expectation expected);
/* Takes what has arrived, without waiting for the loop to say so. */
void redis_receive(struct redis *redis);
/* Writes what is queued, as far as the socket takes it. */
void redis_flush(struct redis *redis);

static inline bool redis_is_open(const struct redis *redis)
{
    return redis->timer;
}

static inline void redis_add(struct redis *redis, const char *word)
{
    redis_add_parts(redis, slice_of(word), NO_SLICE);
}

static inline struct slice reply_text(const redisReply *reply)
{
    return reply && reply->str ? (struct slice){ reply->str, reply->len } : NO_SLICE;
}

static inline bool reply_is_out_of_memory(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ERROR && slice_starts_with(reply_text(reply), SLICE("OOM"));
}

/* In a flat array of names and values; NULL if it is not there. */
const redisReply *reply_get(const redisReply *reply, const char *name);
