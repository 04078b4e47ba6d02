/* Signing an EIP-3009 transfer of a token, as EIP-712 typed data. */
#pragma once

#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"

enum {
    WORD_SIZE = 32,
    ACCOUNT_SIZE = 20,
};

/* Of a wallet or a contract. */
struct account {
    uint8_t bytes[ACCOUNT_SIZE];
};

struct signing_key {
    uint8_t secret[WORD_SIZE];
    struct account account;
};

struct token_transfer {
    struct slice token_name, token_version;
    struct account token, to;
    uint64_t chain, value, valid_after, valid_before;
    uint8_t nonce[WORD_SIZE];
};

/* Both take hexadecimal digits, with or without "0x". */
bool account_read(struct slice text, struct account *account);
bool signing_key_read(struct slice text, struct signing_key *key);

bool account_equals(const struct account *left, const struct account *right);
/* With the mixed case of EIP-55, which is a checksum. */
const char *account_text(const struct account *account, struct arena *arena);
/* "0x" and two digits a byte. */
const char *ethereum_hex(const void *bytes, size_t size, struct arena *arena);
/* The signature's 65 bytes, in that form. */
const char *token_transfer_sign(const struct token_transfer *transfer, const struct signing_key *key,
                                struct arena *arena);
