#include "providers/docker/engine.h"

#include <stdarg.h>
#include <unistd.h>

#include "common/actor_http.h"
#include "common/file.h"
#include "common/options.h"

#define DEFAULT_SOCKET "/var/run/docker.sock"

enum {
    CONNECT_TIMEOUT_SECONDS = 10,
    PATIENCE_SECONDS = 10,
    REPLY_SIZE_MAX = 64 << 20,
};

struct exchange {
    struct engine *engine;
    CURL *transfer;
    struct buffer reply;
    size_t taken; /* Of the reply, as lines. */
    bool is_stopped;
};

static const char *find_host(struct arena *arena)
{
    const char *sockets[] = { DEFAULT_SOCKET,
                              arena_format(arena, "%s/docker.sock", variable("XDG_RUNTIME_DIR") ?: "/run"),
                              arena_format(arena, "%s/podman/podman.sock", variable("XDG_RUNTIME_DIR") ?: "/run") };
    if (variable("DOCKER_HOST"))
        return variable("DOCKER_HOST");
    for (size_t index = 0; index < COUNT_OF(sockets); index++)
        if (access(sockets[index], F_OK) == 0)
            return arena_format(arena, "unix://%s", sockets[index]);
    return "unix://" DEFAULT_SOCKET;
}

static bool aim(CURL *transfer, const char *host, const char *path, struct engine *engine)
{
    struct arena *arena = engine->arena;
    const char *keys = variable("DOCKER_CERT_PATH") ?: arena_format(arena, "%s/.docker", variable("HOME") ?: "");
    const char *base = "http://engine";
    if (slice_starts_with(slice_of(host), SLICE("unix://"))) {
        curl_easy_setopt(transfer, CURLOPT_UNIX_SOCKET_PATH, host + strlen("unix://"));
    } else if (slice_starts_with(slice_of(host), SLICE("tcp://"))) {
        base = arena_format(arena, "http%s%s", variable("DOCKER_TLS_VERIFY") ? "s" : "", host + strlen("tcp"));
        curl_easy_setopt(transfer, CURLOPT_CAINFO, arena_format(arena, "%s/ca.pem", keys));
        curl_easy_setopt(transfer, CURLOPT_SSLCERT, arena_format(arena, "%s/cert.pem", keys));
        curl_easy_setopt(transfer, CURLOPT_SSLKEY, arena_format(arena, "%s/key.pem", keys));
    } else {
        return fail(engine->error, STATUS_UNSUPPORTED, "DOCKER_HOST must start with unix:// or tcp://");
    }
    /* With no version in the path, the engine uses its own. */
    curl_easy_setopt(transfer, CURLOPT_URL, arena_format(arena, "%s%s", base, path));
    curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    return true;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    struct engine *engine = exchange->engine;
    long status = 0;
    curl_easy_getinfo(exchange->transfer, CURLINFO_RESPONSE_CODE, &status);
    if (engine->download && status == 200)
        return descriptor_write_all(*engine->download, (struct slice){ bytes, size * count }) ? size * count : 0;
    buffer_append_bytes(&exchange->reply, bytes, size * count);
    for (struct slice rest = slice_after(buffer_slice(&exchange->reply), exchange->taken);
         engine->on_line && !exchange->is_stopped;) {
        struct slice text = slice_split(&rest, '\n');
        struct json line;
        if (!rest.data)
            break;
        exchange->taken += text.size + 1;
        scan_document(text, &line);
        exchange->is_stopped = !engine->on_line(engine->context, line);
    }
    return exchange->is_stopped || exchange->reply.size > REPLY_SIZE_MAX ? 0 : size * count;
}

static int tick(void *context, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
    struct exchange *exchange = context;
    const struct engine *engine = exchange->engine;
    exchange->is_stopped =
        exchange->is_stopped || (engine->on_line && !engine->on_line(engine->context, (struct json){ 0 }));
    return exchange->is_stopped;
}

static CURLcode perform(CURL *transfer, const char *verb, struct slice body, struct exchange *exchange)
{
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, verb);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(transfer, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(transfer, CURLOPT_LOW_SPEED_TIME, exchange->engine->patience_seconds ?: (long)PATIENCE_SECONDS);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(transfer, CURLOPT_XFERINFOFUNCTION, tick);
    curl_easy_setopt(transfer, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(transfer, CURLOPT_NOPROGRESS, 0L);
    if (strcmp(verb, "POST") == 0) {
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, body.data ?: "");
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDSIZE, (long)body.size);
    }
    CURLcode code = http_perform(transfer, exchange->engine->cancelled);
    curl_slist_free_all(headers);
    return code;
}

static bool judge(struct engine *engine, const char *host, CURLcode code, long status)
{
    if (code != CURLE_OK)
        return fail(engine->error, STATUS_FAILED,
                    "cannot reach a container engine at %s: %s. Start Docker or `podman system service`, "
                    "and see that the broker's user may use it, or set DOCKER_HOST for the broker",
                    host, curl_easy_strerror(code));
    /* 304 is for a container that runs already. */
    if (status / 100 == 2 || status == 304)
        return true;
    struct slice message = scan_string(scan_get(engine->reply, "message"), engine->arena);
    return fail(engine->error,
                status == 404   ? STATUS_NOT_FOUND
                : status == 409 ? STATUS_WRONG_STATE
                                : STATUS_FAILED,
                "the engine answered %ld: %.*s", status, SLICE_ARGS(message.size ? message : engine->body));
}

bool engine_call(struct engine *engine, const char *verb, struct slice body, const char *path_format, ...)
{
    char *path;
    va_list arguments;
    va_start(arguments, path_format);
    if (vasprintf(&path, path_format, arguments) < 0)
        abort();
    va_end(arguments);
    const char *host = find_host(engine->arena);
    CURL *transfer = curl_easy_init();
    struct exchange exchange = { engine, transfer };
    bool is_aimed = aim(transfer, host, path, engine);
    CURLcode code = is_aimed ? perform(transfer, verb, body, &exchange) : CURLE_OK;
    long status = 0;
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(transfer);
    free(path);
    engine->body = (struct slice){ arena_text(engine->arena, buffer_slice(&exchange.reply)), exchange.reply.size };
    buffer_fini(&exchange.reply);
    scan_document(engine->body, &engine->reply);
    return is_aimed && !exchange.is_stopped && judge(engine, host, code, status);
}

bool engine_delete(struct engine *engine, const char *path)
{
    return engine_call(engine, "DELETE", NO_SLICE, "%s", path) || engine->error->status == STATUS_NOT_FOUND;
}
