#include "broker/webhook_actor.h"

#include <inttypes.h>
#include <openssl/hmac.h>

#include "common/actor_http.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/fields.h"
#include "common/version.h"

#define SECRET_PREFIX SLICE("whsec_")

enum {
    POST_TIMEOUT_MS = 15000,
};

struct post {
    const char *url, *id;
    struct slice secret;
    struct json body;
};

static const struct field post_fields[] = {
    { FIELD("url", FIELD_TEXT, struct post, url), true },
    { FIELD("id", FIELD_TEXT, struct post, id), true },
    { FIELD("secret", FIELD_STRING, struct post, secret), true },
    { FIELD("body", FIELD_OBJECT, struct post, body), true },
    { 0 },
};

static const char *signature_header(const struct post *post, uint64_t seconds, struct arena *arena)
{
    BUFFER_AUTO struct buffer key = { 0 }, content = { 0 }, encoded = { 0 };
    if (slice_starts_with(post->secret, SECRET_PREFIX))
        base64_decode(&key, slice_after(post->secret, SECRET_PREFIX.size));
    else
        buffer_append(&key, post->secret);
    buffer_format(&content, "%s.%" PRIu64 ".%.*s", post->id, seconds, SLICE_ARGS(post->body.text));
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    HMAC(EVP_sha256(), buffer_slice(&key).data, (int)key.size, (unsigned char *)content.data, content.size, digest,
         &size);
    base64_encode(&encoded, (struct slice){ (const char *)digest, size });
    return arena_format(arena, "webhook-signature: v1,%s", buffer_text(&encoded));
}

static struct curl_slist *headers_of(const struct post *post, struct arena *arena)
{
    uint64_t seconds = clock_wall_ms() / 1000;
    const char *lines[] = { "Content-Type: application/json",
                            "Expect:", arena_format(arena, "webhook-id: %s", post->id),
                            arena_format(arena, "webhook-timestamp: %" PRIu64, seconds),
                            signature_header(post, seconds, arena) };
    struct curl_slist *headers = NULL;
    for (size_t index = 0; index < COUNT_OF(lines); index++)
        headers = curl_slist_append(headers, lines[index]);
    return headers;
}

static size_t discard(char *bytes, size_t size, size_t count, void *context)
{
    return size * count;
}

static bool run_post(struct actor_job *job)
{
    struct post post = { 0 };
    if (!fields_read(post_fields, job->params, &post, &job->arena, &job->error))
        return false;
    struct curl_slist *headers = headers_of(&post, &job->arena);
    CURL *transfer = curl_easy_init();
    curl_easy_setopt(transfer, CURLOPT_URL, post.url);
    curl_easy_setopt(transfer, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long)POST_TIMEOUT_MS);
    curl_easy_setopt(transfer, CURLOPT_USERAGENT, "shoal/" SHOAL_RELEASE);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, post.body.text.data);
    curl_easy_setopt(transfer, CURLOPT_POSTFIELDSIZE, (long)post.body.text.size);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, discard);
    CURLcode code = http_perform(transfer, job->cancelled);
    long status = 0;
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(transfer);
    curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return fail(&job->error, STATUS_UNAVAILABLE, "%s", curl_easy_strerror(code));
    return status / 100 == 2 || fail(&job->error, STATUS_FAILED, "the receiver answered with status %ld", status);
}

static const struct actor_method webhook_jobs[] = { { "webhook.post", run_post }, { 0 } };

const struct actor_kind webhook_actor = { "webhook", (const struct actor_method *const[]){ webhook_jobs, NULL } };
