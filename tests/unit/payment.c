#include <criterion/criterion.h>
#include <stdlib.h>

#include "common/encoding.h"
#include "common/tree.h"
#include "providers/payment/wallet.h"
#include "providers/payment/x402.h"

#define KEY "0x1111111111111111111111111111111111111111111111111111111111111111"
#define USDC "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
#define PAYEE "0x2222222222222222222222222222222222222222"
#define OFFER(network, asset, amount)                                                                                  \
    "{\"scheme\":\"exact\",\"network\":\"" network "\",\"asset\":\"" asset "\",\"amount\":\"" amount                   \
    "\",\"payTo\":\"" PAYEE "\",\"maxTimeoutSeconds\":60,\"extra\":{\"name\":\"USD Coin\",\"version\":\"2\"}}"

static char directory[] = "/tmp/shoal-test-XXXXXX";
static struct arena arena;
static struct error error;

static void set_up(void)
{
    cr_assert(mkdtemp(directory));
    setenv(WALLET_KEY_VARIABLE, KEY, true);
    setenv("SHOAL_X402_DAILY_CAP", "50000", true);
}

static void clean_up(void)
{
    cr_expect(tree_remove(directory, &error));
}

TestSuite(payment, .init = set_up, .fini = clean_up);

static const char *pay(const char *offers)
{
    HTTP_REPLY_AUTO struct http_reply demand = { 402 };
    buffer_append_text(&demand.headers, "Payment-Required: ");
    base64_encode(&demand.headers, slice_of(arena_format(&arena, "{\"x402Version\":2,\"accepts\":[%s]}", offers)));
    return x402_pay(&demand, directory, &arena, &error);
}

static void assert_refused(const char *offer, const char *cause)
{
    cr_assert_null(pay(offer));
    cr_assert(strstr(error.text, cause), "%s", error.text);
}

/* The expected values are those of ethers 6. The token's name fills exactly one block of the hash. */
Test(payment, an_address_and_a_signature_agree_with_another_implementation)
{
    char name[136];
    memset(name, 'n', sizeof name);
    struct signing_key key;
    struct token_transfer transfer = { { name, sizeof name }, SLICE("2"),       .chain = 8453,
                                       .value = 20000,        .valid_after = 1, .valid_before = 5000000000,
                                       .nonce = { 7 } };
    cr_assert(signing_key_read(SLICE(KEY), &key) && account_read(SLICE(USDC), &transfer.token) &&
              account_read(SLICE(PAYEE), &transfer.to));
    cr_assert_str_eq(account_text(&key.account, &arena), "0x19E7E376E7C213B7E7e7e46cc70A5dD086DAff2A");
    cr_assert_str_eq(token_transfer_sign(&transfer, &key, &arena),
                     "0x90c771408c7f0224aff40a29be891158e865673d1195683546d552e4b6cffba5"
                     "3bcc3939670f0a31618a428257390e82c1d9c53922f87d39e4dd3b9077100f0c1c");
}

Test(payment, payments_stop_at_the_days_cap)
{
    const char *first = pay(OFFER("eip155:8453", USDC, "20000")), *second = pay(OFFER("eip155:8453", USDC, "20000"));
    cr_assert(first && second && strcmp(first, second) != 0);
    assert_refused(OFFER("eip155:8453", USDC, "10001"), "40000 has been spent today");
    assert_refused(OFFER("eip155:8453", USDC, "18446744073709551617"), "valid amount");
    cr_assert(pay(OFFER("eip155:8453", USDC, "10000")));
}

Test(payment, only_what_was_configured_is_paid)
{
    assert_refused(OFFER("eip155:1", USDC, "1"), "SHOAL_X402_NETWORK");
    assert_refused(OFFER("eip155:8453", PAYEE, "1"), "SHOAL_X402_ASSET");
    assert_refused(OFFER("solana:x", USDC, "1"), "EVM");
    assert_refused(OFFER("eip155:8453", USDC, "-1"), "valid amount");
    cr_assert(pay(OFFER("eip155:1", USDC, "1") "," OFFER("eip155:8453", USDC, "1")));
    setenv("SHOAL_X402_PRICE_CAP", "5", true);
    assert_refused(OFFER("eip155:8453", USDC, "6"), "SHOAL_X402_PRICE_CAP");
    setenv("SHOAL_X402_PAYEE", USDC, true);
    assert_refused(OFFER("eip155:8453", USDC, "1"), "SHOAL_X402_PAYEE");
    unsetenv("SHOAL_X402_DAILY_CAP");
    assert_refused(OFFER("eip155:8453", USDC, "1"), "SHOAL_X402_DAILY_CAP");
}
