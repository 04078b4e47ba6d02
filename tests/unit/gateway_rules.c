#include "providers/gateway/gateway.h"
#include "providers/gateway/rules.h"
#include "providers/gateway/url.h"
#include "tests/unit/fixture.h"

TestSuite(gateway_rules, .fini = fixture_fini);

#define TEXTS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define RULES(...) ((struct words){ TEXTS(__VA_ARGS__), COUNT_OF(TEXTS(__VA_ARGS__)) - 1 })

static struct destination destination(const char *text)
{
    struct destination out;
    cr_assert(destination_read(slice_of(text), 443, &out, &refusal), "%s", refusal.text);
    return out;
}

static void expect_allowed(bool expected, const char *rule, const char **texts)
{
    for (; *texts; texts++) {
        struct destination wanted = destination(*texts);
        cr_assert_eq(rules_allow(RULES(rule), &wanted), expected, "%s by %s", *texts, rule);
    }
}

static void expect_public(bool expected, const char **texts)
{
    for (; *texts; texts++) {
        struct destination address = destination(*texts);
        cr_assert(address.is_address && destination_is_public(&address) == expected, "%s", *texts);
    }
}

Test(gateway_rules, a_name_allows_the_web_ports_in_any_case)
{
    expect_allowed(true, "Example.COM.", TEXTS("example.com:80", "EXAMPLE.com.:443"));
    expect_allowed(false, "example.com", TEXTS("example.com:22", "a.example.com", "example.com.test", "xexample.com"));
    expect_allowed(true, "example.com:8443", TEXTS("example.com:8443"));
    expect_allowed(false, "example.com:8443", TEXTS("example.com:443"));
}

Test(gateway_rules, a_wildcard_allows_only_the_names_below)
{
    expect_allowed(true, "*.example.com", TEXTS("a.example.com", "a.b.example.com:80"));
    expect_allowed(false, "*.example.com", TEXTS("example.com", "aexample.com", "a.example.com:22", "com"));
}

Test(gateway_rules, an_address_is_the_same_in_every_spelling)
{
    expect_allowed(true, "127.0.0.1", TEXTS("2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:7f00:1]", "127.0.0.1."));
    expect_allowed(true, "[2001:DB8:0::1]:5", TEXTS("[2001:db8::1]:5"));
    expect_allowed(false, "127.0.0.1", TEXTS("127.0.0.2", "[::1]", "localhost", "[64:ff9b::7f00:1]"));
}

Test(gateway_rules, a_bad_rule_is_refused_with_advice)
{
    for (const char **rule = TEXTS("", "*", "*.", ".", "a..b", "a.*.b", "*a.b", "a b", "a,b", "a:", "a:0", "a:65536",
                                   "a:1:2", "::1", "[::1", "[::1]x", "[::1]x:1", "[fe80::1%lo]", "[a]", "*.0.0.1",
                                   "1.2.3.256", "010.0.0.1", "10.1", "10.0.0.0/8", "bücher.example");
         *rule; rule++)
        cr_assert_not(gateway_check_host(*rule, &refusal), "%s", *rule);
    cr_assert_not(gateway_check_host("https://Example.com:8443/path", &refusal));
    cr_assert_str_eq(refusal.text, "--allow-host takes a host, not a URL: write example.com:8443");
    cr_assert_not(gateway_check_host("https://me:password@example.com", &refusal));
    cr_assert_null(strstr(refusal.text, "password"));
}

Test(gateway_rules, a_sub_agent_gets_no_more_than_its_parent)
{
    struct words parent = RULES("*.example.com", "one.test:443", "two.test:80", "two.test:443", "[::1]:9");
    for (const char **rule = TEXTS("*.example.com", "*.a.example.com", "A.example.com:80", "two.test", "[0::1]:9");
         *rule; rule++)
        cr_assert(gateway_covers(parent, *rule), "%s", *rule);
    for (const char **rule = TEXTS("example.com", "*.com", "a.example.com:22", "one.test", "*.two.test", "[::1]", "*");
         *rule; rule++)
        cr_assert_not(gateway_covers(parent, *rule), "%s", *rule);
}

Test(gateway_rules, special_addresses_are_not_public)
{
    expect_public(false,
                  TEXTS("0", "0.1.2.3", "10.255.255.255", "100.64.0.0", "100.127.255.255", "127.9.9.9", "169.254.0.1",
                        "172.16.0.0", "172.31.255.255", "192.0.0.8", "192.0.2.1", "192.168.1.1", "198.19.255.255",
                        "198.51.100.1", "203.0.113.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"));
    expect_public(false, TEXTS("[::]", "[::1]", "[::10.0.0.1]", "[::ffff:10.0.0.1]", "[::ffff:0:10.0.0.1]",
                               "[64:ff9b::10.0.0.1]", "[64:ff9b:1::1]", "[2002:7f00:1::]", "[2001::1]", "[2001:db8::1]",
                               "[fd00::1]", "[fe80::1]", "[fec0::1]", "[ff02::1]", "[100::1]"));
}

Test(gateway_rules, their_neighbours_are)
{
    expect_public(true, TEXTS("9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "172.15.255.255",
                              "172.32.0.0", "198.20.0.0", "223.255.255.255", "[::ffff:11.0.0.1]", "[64:ff9b::11.0.0.1]",
                              "[2002:b00:1::]", "[2001:200::1]", "[2a00::1]"));
}

Test(gateway_rules, an_upstream_is_a_plain_base_url)
{
    for (const char **url = TEXTS("https://api.example.com", "HTTP://127.0.0.1:8/v1/", "https://[::1]/a"); *url; url++)
        cr_assert(gateway_check_upstream(*url, &refusal), "%s: %s", *url, refusal.text);
    for (const char **url = TEXTS("", "example.com", "ftp://a", "https://", "https://u:p@a", "https://a?b",
                                  "https://a/#b", "https://a/ b", "https://a/../b", "https://a\\b");
         *url; url++)
        cr_assert_not(gateway_check_upstream(*url, &refusal), "%s", *url);
}

Test(gateway_rules, a_path_cannot_climb_in_any_spelling)
{
    for (const char **path = TEXTS("", "/", "?a=/../", "/a/b.c/..d/.e", "/@scope%2Fname", "/a/https://b", "/100%");
         *path; path++)
        cr_assert(url_stays_below(slice_of(*path)), "%s", *path);
    for (const char **path = TEXTS("/..", "/a/./b", "/%2e%2E/", "/.%2e?a", "/%252e%252e/", "/a%2f..%2fb", "/a\\..\\b",
                                   "/..;a/", "/..%20/", "/..%00", "/%c0%ae%c0%ae/", "/%u002e%u002e/", "//a", "/%2fa",
                                   "/\\a", "@a", ".a", "/%25252525252e");
         *path; path++)
        cr_assert_not(url_stays_below(slice_of(*path)), "%s", *path);
}
