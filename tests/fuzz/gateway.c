/* A request to the gateway: its head, and the host and path in its target. */
#include <curl/curl.h>

#include "providers/gateway/gateway.h"
#include "providers/gateway/head.h"
#include "providers/gateway/rules.h"
#include "providers/gateway/url.h"
#include "tests/fuzz/fuzz.h"

/* The rule that a refusal suggests is a valid one, and allows what was refused. */
static void check_suggestion(const struct destination *destination)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct error error;
    const char *rule = rules_suggest(destination, &arena);
    assert(gateway_check_host(rule, &error) && rules_allow((struct words){ &rule, 1 }, destination));
    assert(destination->is_address || !destination_is_public(destination));
}

/* libcurl, which resolves dot segments, finds an accepted path on the same host and below the base. */
static void check_path(struct slice rest)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *base = "https://upstream.test/base";
    CURLU *url = curl_url();
    char *resolved = NULL;
    if (url_stays_below(rest) &&
        !curl_url_set(url, CURLUPART_URL, arena_format(&arena, "%s%.*s", base, SLICE_ARGS(rest)), 0) &&
        !curl_url_get(url, CURLUPART_URL, &resolved, 0))
        assert(slice_starts_with(slice_of(resolved), slice_of(base)) && strchr("/?", resolved[strlen(base)]));
    curl_free(resolved);
    curl_url_cleanup(url);
}

static void check_headers(const struct head *head)
{
    assert(!(head->is_sized && head->is_chunked));
    struct header header;
    for (struct slice rest = head->headers; header_next(&rest, &header);)
        for (const char *byte = "\r\n"; byte; byte = *byte ? byte + 1 : NULL)
            assert(!memchr(header.name.data, *byte, header.name.size) &&
                   !memchr(header.value.data, *byte, header.value.size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = slice_head(input_of(data, size), head_measure(input_of(data, size)));
    struct head head;
    struct url url;
    struct error error;
    if (!text.size || !head_read(text, &head, &error))
        return 0;
    assert(head_measure(text) == text.size && !head_measure(slice_head(text, text.size - 1)));
    check_headers(&head);
    if (head.target.data[0] == '/')
        check_path(head.target);
    else if (url_read(head.target, &url, &error) || destination_read(head.target, 443, &url.destination, &error))
        check_suggestion(&url.destination);
    return 0;
}
