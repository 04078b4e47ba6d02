/* What may be paid, from the environment; and what has been paid today, in the data directory. */
#pragma once

#include "providers/payment/ethereum.h"

#define WALLET_KEY_VARIABLE "SANDBANK_WALLET_KEY"

/* Amounts are in the asset's smallest unit: a millionth of a dollar for USDC. */
struct wallet {
    struct signing_key key;
    struct account asset, payee;
    bool has_payee; /* Otherwise any will do. */
    uint64_t chain, daily_cap, price_cap;
    const char *data_dir;
};

/* Fails, naming the variable, unless there is a key and a cap. */
bool wallet_open(struct wallet *wallet, const char *data_dir, struct error *error);
/* "eip155:8453", or a name of x402's first version; 0 for any other. */
uint64_t chain_read(const char *network);
/* Fails unless the transfer is of the configured asset, on its network, to its payee and within the price. */
bool wallet_check(const struct wallet *wallet, const struct token_transfer *transfer, struct error *error);
/* Counts an amount against the day's cap, on disk, or fails. Any process on the data directory may call it. */
bool wallet_spend(const struct wallet *wallet, uint64_t amount, struct error *error);
