#include "common/redact.h"

#include <criterion/criterion.h>

static struct words secrets_of(const char **items)
{
    struct words secrets = { items };
    while (items[secrets.count])
        secrets.count++;
    return secrets;
}

#define SECRETS(...) secrets_of((const char *[]){ __VA_ARGS__, NULL })

Test(redact, a_stream_reads_the_same_however_it_is_cut)
{
    struct words secrets = SECRETS("abab", "ababc", "bbba");
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        ARENA_AUTO struct arena arena = { 0 };
        BUFFER_AUTO struct buffer text = { 0 }, out = { 0 };
        struct redactor redactor = { secrets };
        for (int count = rand_r(&seed) % 40; count; count--)
            buffer_append_byte(&text, "aabbc"[rand_r(&seed) % 5]);
        for (struct slice rest = buffer_slice(&text), piece; rest.size; rest = slice_after(rest, piece.size))
            redactor_feed(&redactor, piece = slice_head(rest, (size_t)rand_r(&seed) % 6), &out);
        redactor_finish(&redactor, &out);
        cr_assert(slice_equals(buffer_slice(&out), redact_text(secrets, buffer_slice(&text), &arena)), "%s",
                  buffer_text(&text));
        for (size_t index = 0; index < secrets.count; index++)
            cr_assert_null(strstr(buffer_text(&out), secrets.items[index]), "%s", buffer_text(&text));
    }
}

Test(redact, the_longest_secret_wins_and_a_mere_start_is_given_back)
{
    ARENA_AUTO struct arena arena = { 0 };
    cr_assert(slice_is(redact_text(SECRETS("token", "token-2"), SLICE("token-2 token tok"), &arena),
                       REDACTED " " REDACTED " tok"));
}

Test(redact, json_stays_json_and_escapes_hide_nothing)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice clean = SLICE("{\"a\": [1e400, \"\\ud800\", true]}");
    struct words secrets = SECRETS("s\"ec", "12345", "true");
    cr_assert_eq(redact_json(secrets, clean, &arena).data, clean.data);
    cr_assert(slice_is(redact_json(secrets, SLICE("{\"\\u0073\\\"ec\": [\"a s\\u0022ec\", 912345]}"), &arena),
                       "{\"" REDACTED "\": [\"a " REDACTED "\", \"9" REDACTED "\"]}"));
}
