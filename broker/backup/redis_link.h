/* A broker's Redis, of any shape, for a command that may block. Every failure is left in `error`. */
#pragma once

#include "broker/store/store.h"

#define LINK_AUTO __attribute__((cleanup(link_close)))
#define REPLY_AUTO __attribute__((cleanup(reply_free)))

struct redis_link {
    uv_loop_t loop;
    uv_prepare_t turn;
    struct servers servers;
    struct private_redis private;
    size_t unanswered;
    bool has_failed;
    redisReply *reply; /* The latest. */
    struct error *error;
};

/* `runs_private` starts the data directory's own Redis until the link closes; the caller has claimed the directory. */
bool link_open(struct redis_link *link, const struct settings *settings, bool runs_private, struct arena *arena,
               struct error *error);
/* Accepts a link that is all zeros. */
void link_close(struct redis_link *link);

/* Queues a command, whose words follow with redis_add. */
void link_begin(struct redis_link *link, struct redis *server, size_t word_count);
/* Until everything that was queued has been answered. An error reply is a failure. */
bool link_wait(struct redis_link *link);
/* The reply, which is the caller's; NULL on failure. */
redisReply *link_ask(struct redis_link *link, struct redis *server, const char *const *words);
/* The same, for a command whose second word is its key. */
redisReply *link_ask_about_key(struct redis_link *link, const char *const *words);
/* The keys that match a pattern on any of the servers, sorted and each once. */
bool link_scan(struct redis_link *link, const char *pattern, struct words *keys, struct arena *arena);

static inline void reply_free(redisReply **reply)
{
    freeReplyObject(*reply);
    *reply = NULL;
}
