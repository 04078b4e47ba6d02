#include "providers/payment/wallet.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/options.h"
#include "common/units.h"

#define BASE_NETWORK "eip155:8453"
#define USDC_ON_BASE "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
#define LEDGER "spent"

enum {
    DAY_MS = 24 * 60 * 60 * 1000,
    LEDGER_SIZE_MAX = 256,
};

uint64_t chain_read(const char *network)
{
    uint64_t chain = strcmp(network, "base") == 0 ? 8453 : strcmp(network, "base-sepolia") == 0 ? 84532 : 0;
    struct error ignored;
    if (slice_starts_with(slice_of(network), SLICE("eip155:")) &&
        !units_count(network + strlen("eip155:"), &chain, &ignored))
        return 0;
    return chain;
}

static bool read_cap(const char *name, uint64_t *cap, struct error *error)
{
    return !variable(name) || units_count(variable(name), cap, error) ||
           fail_within(error, "%s counts the asset's smallest units, 1000000 to a dollar of USDC", name);
}

static bool read_account(const char *name, const char *fallback, struct account *account, struct error *error)
{
    const char *text = variable(name) ?: fallback;
    return !text || account_read(slice_of(text), account) ||
           fail(error, STATUS_INVALID_PARAMS, "%s must be an address: 0x and 40 hexadecimal digits", name);
}

bool wallet_open(struct wallet *wallet, const char *data_dir, struct error *error)
{
    *wallet = (struct wallet){ .has_payee = variable("SHOAL_X402_PAYEE"),
                               .chain = chain_read(variable("SHOAL_X402_NETWORK") ?: BASE_NETWORK),
                               .price_cap = UINT64_MAX,
                               .data_dir = data_dir };
    if (!variable(WALLET_KEY_VARIABLE) || !variable("SHOAL_X402_DAILY_CAP"))
        return fail(error, STATUS_FORBIDDEN,
                    "paying takes " WALLET_KEY_VARIABLE " and SHOAL_X402_DAILY_CAP in the broker's environment");
    if (!signing_key_read(slice_trimmed(slice_of(variable(WALLET_KEY_VARIABLE))), &wallet->key))
        return fail(error, STATUS_INVALID_PARAMS, WALLET_KEY_VARIABLE " must be a key of 64 hexadecimal digits");
    if (!wallet->chain)
        return fail(error, STATUS_INVALID_PARAMS, "SHOAL_X402_NETWORK must have the form of " BASE_NETWORK);
    return read_cap("SHOAL_X402_DAILY_CAP", &wallet->daily_cap, error) &&
           read_cap("SHOAL_X402_PRICE_CAP", &wallet->price_cap, error) &&
           read_account("SHOAL_X402_ASSET", USDC_ON_BASE, &wallet->asset, error) &&
           read_account("SHOAL_X402_PAYEE", NULL, &wallet->payee, error);
}

bool wallet_check(const struct wallet *wallet, const struct token_transfer *transfer, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (transfer->chain != wallet->chain)
        return fail(error, STATUS_FORBIDDEN, "the network eip155:%" PRIu64 " is not SHOAL_X402_NETWORK",
                    transfer->chain);
    if (!account_equals(&transfer->token, &wallet->asset))
        return fail(error, STATUS_FORBIDDEN, "the asset %s is not SHOAL_X402_ASSET",
                    account_text(&transfer->token, &arena));
    if (wallet->has_payee && !account_equals(&transfer->to, &wallet->payee))
        return fail(error, STATUS_FORBIDDEN, "the payee %s is not SHOAL_X402_PAYEE",
                    account_text(&transfer->to, &arena));
    return transfer->value <= wallet->price_cap ||
           fail(error, STATUS_LIMIT_REACHED, "the price %" PRIu64 " is over SHOAL_X402_PRICE_CAP", transfer->value);
}

/* A ledger that cannot be read stops all payment, and a clock that steps back starts no new day. */
static bool read_ledger(int directory, uint64_t *day, uint64_t *spent, struct error *error)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json ledger;
    uint64_t today = clock_wall_ms() / DAY_MS;
    *day = *spent = 0;
    if (file_read(directory, LEDGER, LEDGER_SIZE_MAX, &text, error)) {
        scan_document(buffer_slice(&text), &ledger);
        if (!scan_unsigned(scan_get(ledger, "day"), day) || !scan_unsigned(scan_get(ledger, "spent"), spent))
            return fail(error, STATUS_FAILED, "x402/" LEDGER " in the data directory is damaged; remove it to go on");
    } else if (error->status != STATUS_NOT_FOUND) {
        return false;
    }
    *spent = today > *day ? 0 : *spent;
    *day = greater(*day, today);
    return true;
}

bool wallet_spend(const struct wallet *wallet, uint64_t amount, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = arena_format(&arena, "%s/x402", wallet->data_dir);
    uint64_t day, spent;
    if (!directory_make(path, error))
        return false;
    DESCRIPTOR_AUTO int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX) < 0)
        return fail_file(error, "cannot lock", path);
    if (!read_ledger(directory, &day, &spent, error))
        return false;
    if (amount > wallet->daily_cap - lesser(spent, wallet->daily_cap))
        return fail(error, STATUS_LIMIT_REACHED,
                    "%" PRIu64 " has been spent today, and %" PRIu64 " more would pass SHOAL_X402_DAILY_CAP", spent,
                    amount);
    return file_replace(
        directory, LEDGER,
        slice_of(arena_format(&arena, "{\"day\":%" PRIu64 ",\"spent\":%" PRIu64 "}\n", day, spent + amount)), error);
}
