#include "broker/backup/redis_link.h"

#include "common/clock.h"

enum {
    START_PATIENCE_MS = 10000,
    RETRY_MS = 10,
};

static void on_failure(struct servers *servers, const char *cause)
{
    struct redis_link *link = CONTAINER_OF(servers, struct redis_link, servers);
    link->has_failed = true;
    error_set(link->error, STATUS_FAILED, "cannot use Redis at %s: %s", servers->url.description, cause);
}

static void on_open(struct servers *servers)
{
    CONTAINER_OF(servers, struct redis_link, servers)->unanswered--;
}

static bool on_reply(void *context, redisReply *reply)
{
    struct redis_link *link = context;
    if (reply->type == REDIS_REPLY_ERROR) {
        servers_fail(&link->servers, reply->str);
        return false;
    }
    reply_free(&link->reply);
    link->reply = reply;
    link->unanswered--;
    return true;
}

static void on_turn(uv_prepare_t *turn)
{
    struct redis_link *link = turn->data;
    servers_flush(&link->servers);
    if (!link->unanswered || link->has_failed)
        uv_stop(&link->loop);
}

bool link_wait(struct redis_link *link)
{
    uv_run(&link->loop, UV_RUN_DEFAULT);
    return !link->has_failed;
}

void link_begin(struct redis_link *link, struct redis *server, size_t word_count)
{
    /* The loop has stood still since the last wait, and the command's time limit starts now. */
    uv_update_time(&link->loop);
    link->unanswered++;
    redis_begin(server, word_count, on_reply, link);
}

redisReply *link_ask(struct redis_link *link, struct redis *server, const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    link_begin(link, server, count);
    while (*words)
        redis_add(server, *words++);
    if (!link_wait(link))
        return NULL;
    redisReply *reply = link->reply;
    link->reply = NULL;
    return reply;
}

redisReply *link_ask_about_key(struct redis_link *link, const char *const *words)
{
    return link_ask(link, servers_for(&link->servers, slice_of(words[1])), words);
}

static bool try_open(struct redis_link *link)
{
    link->has_failed = false;
    link->unanswered = 1;
    uv_update_time(&link->loop);
    servers_open(&link->servers);
    REPLY_AUTO redisReply *reply = link_wait(link) ? link_ask_about_key(link, REDIS_WORDS("EXISTS", MASTER_KEY)) : NULL;
    return reply;
}

static bool start_private(struct redis_link *link)
{
    for (uint64_t until_ms = clock_steady_ms() + START_PATIENCE_MS; clock_left_ms(until_ms); clock_sleep_ms(RETRY_MS)) {
        bool runs = private_redis_ensure(&link->private, link->error);
        if (!runs && link->error->status != STATUS_UNAVAILABLE)
            return false;
        if (runs && try_open(link))
            return true;
        if (strstr(link->error->text, "LOADING"))
            until_ms = clock_steady_ms() + START_PATIENCE_MS;
    }
    return false;
}

bool link_open(struct redis_link *link, const struct settings *settings, bool runs_private, struct arena *arena,
               struct error *error)
{
    *link = (struct redis_link){ .servers = { .loop = &link->loop,
                                              .timeout_ms = greater(settings->store_timeout.value, START_PATIENCE_MS),
                                              .may_be_cluster = settings->redis,
                                              .on_open = on_open,
                                              .on_failure = on_failure },
                                 .error = error };
    uv_loop_init(&link->loop);
    uv_prepare_init(&link->loop, &link->turn);
    link->turn.data = link;
    uv_prepare_start(&link->turn, on_turn);
    if ((!settings->redis && !private_redis_init(&link->private, settings, arena, error)) ||
        !servers_init(&link->servers, settings->redis ?: private_redis_url(&link->private, arena), arena, error))
        return false;
    if (runs_private)
        return start_private(link);
    bool is_open = try_open(link);
    for (size_t tried = 1; !is_open && tried < link->servers.host_count; tried++)
        is_open = try_open(link);
    return is_open;
}

void link_close(struct redis_link *link)
{
    if (!link->error)
        return;
    reply_free(&link->reply);
    servers_fini(&link->servers);
    private_redis_stop(&link->private);
    uv_close((uv_handle_t *)&link->turn, NULL);
    uv_run(&link->loop, UV_RUN_DEFAULT);
    uv_loop_close(&link->loop);
    link->error = NULL;
}

static bool scan_server(struct redis_link *link, struct redis *server, const char *pattern, struct words *keys,
                        struct arena *arena)
{
    const char *cursor = "0";
    do {
        REPLY_AUTO redisReply *page =
            link_ask(link, server, REDIS_WORDS("SCAN", cursor, "MATCH", pattern, "COUNT", "2000"));
        if (!page || (page->elements != 2 && !fail(link->error, STATUS_FAILED, "Redis does not list its keys")))
            return false;
        cursor = arena_text(arena, reply_text(page->element[0]));
        for (size_t index = 0; index < page->element[1]->elements; index++)
            words_add(keys, arena_text(arena, reply_text(page->element[1]->element[index])), arena);
    } while (strcmp(cursor, "0") != 0);
    return true;
}

bool link_scan(struct redis_link *link, const char *pattern, struct words *keys, struct arena *arena)
{
    struct words found = { 0 };
    for (struct server *server = NULL; (server = servers_next_master(&link->servers, server));)
        if (!scan_server(link, &server->redis, pattern, &found, arena))
            return false;
    words_sort(found);
    for (size_t index = 0; index < found.count; index++)
        if (!index || strcmp(found.items[index - 1], found.items[index]) != 0)
            words_add(keys, found.items[index], arena);
    return true;
}
