#include "providers/payment/ethereum.h"

#include <ctype.h>
#include <nettle/sha3.h>
#include <secp256k1_recovery.h>
#include <stdlib.h>

#include "common/encoding.h"

#define DOMAIN_TYPE "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
#define TRANSFER_TYPE                                                                                                  \
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,"          \
    "bytes32 nonce)"

enum {
    KECCAK_RATE = 136,
    SIGNATURE_SIZE = 2 * WORD_SIZE + 1,
    FIRST_RECOVERY_ID = 27,
};

static void absorb(struct sha3_state *state, size_t place, uint8_t byte)
{
    state->a[place / 8] ^= (uint64_t)byte << place % 8 * 8;
}

/* Ethereum's hash is SHA3-256 but for one bit of padding, and no library in Debian 12 has it by name. */
static void keccak(struct slice bytes, uint8_t digest[WORD_SIZE])
{
    struct sha3_state state = { 0 };
    for (size_t index = 0; index < bytes.size; index++) {
        absorb(&state, index % KECCAK_RATE, (uint8_t)bytes.data[index]);
        if (index % KECCAK_RATE == KECCAK_RATE - 1)
            sha3_permute(&state);
    }
    absorb(&state, bytes.size % KECCAK_RATE, 0x01);
    absorb(&state, KECCAK_RATE - 1, 0x80);
    sha3_permute(&state);
    for (size_t index = 0; index < WORD_SIZE; index++)
        digest[index] = (uint8_t)(state.a[index / 8] >> index % 8 * 8);
}

static void add_hash(struct buffer *words, struct slice bytes)
{
    uint8_t digest[WORD_SIZE];
    keccak(bytes, digest);
    buffer_append_bytes(words, digest, sizeof digest);
}

static void add_padded(struct buffer *words, const void *bytes, size_t size)
{
    buffer_append_bytes(words, (const uint8_t[WORD_SIZE]){ 0 }, WORD_SIZE - size);
    buffer_append_bytes(words, bytes, size);
}

static void add_number(struct buffer *words, uint64_t number)
{
    number = htobe64(number);
    add_padded(words, &number, sizeof number);
}

static void digest_of(const struct token_transfer *transfer, const struct account *from, uint8_t digest[WORD_SIZE])
{
    BUFFER_AUTO struct buffer domain = { 0 }, message = { 0 }, whole = { 0 };
    add_hash(&domain, SLICE(DOMAIN_TYPE));
    add_hash(&domain, transfer->token_name);
    add_hash(&domain, transfer->token_version);
    add_number(&domain, transfer->chain);
    add_padded(&domain, &transfer->token, ACCOUNT_SIZE);

    add_hash(&message, SLICE(TRANSFER_TYPE));
    add_padded(&message, from, ACCOUNT_SIZE);
    add_padded(&message, &transfer->to, ACCOUNT_SIZE);
    add_number(&message, transfer->value);
    add_number(&message, transfer->valid_after);
    add_number(&message, transfer->valid_before);
    add_padded(&message, transfer->nonce, WORD_SIZE);

    buffer_append_text(&whole, "\x19\x01");
    add_hash(&whole, buffer_slice(&domain));
    add_hash(&whole, buffer_slice(&message));
    keccak(buffer_slice(&whole), digest);
}

static bool read_hex(struct slice text, void *bytes, size_t size)
{
    bool has_prefix = slice_starts_with(text, SLICE("0x")) || slice_starts_with(text, SLICE("0X"));
    return hex_decode(slice_after(text, has_prefix ? 2 : 0), bytes, size);
}

bool account_read(struct slice text, struct account *account)
{
    return read_hex(text, account->bytes, ACCOUNT_SIZE);
}

/* The seed blinds the arithmetic against side channels. */
static secp256k1_context *new_context(void)
{
    uint8_t seed[WORD_SIZE];
    secp256k1_context *context = secp256k1_context_create(SECP256K1_CONTEXT_SIGN);
    if (!random_fill(seed, sizeof seed) || !secp256k1_context_randomize(context, seed))
        abort();
    return context;
}

bool signing_key_read(struct slice text, struct signing_key *key)
{
    secp256k1_context *context = new_context();
    secp256k1_pubkey public_key;
    uint8_t point[1 + 2 * WORD_SIZE], digest[WORD_SIZE];
    size_t size = sizeof point;
    bool is_valid =
        read_hex(text, key->secret, WORD_SIZE) && secp256k1_ec_pubkey_create(context, &public_key, key->secret);
    if (is_valid) {
        secp256k1_ec_pubkey_serialize(context, point, &size, &public_key, SECP256K1_EC_UNCOMPRESSED);
        keccak((struct slice){ (const char *)point + 1, size - 1 }, digest);
        memcpy(key->account.bytes, digest + WORD_SIZE - ACCOUNT_SIZE, ACCOUNT_SIZE);
    }
    secp256k1_context_destroy(context);
    return is_valid;
}

bool account_equals(const struct account *left, const struct account *right)
{
    return memcmp(left->bytes, right->bytes, ACCOUNT_SIZE) == 0;
}

const char *account_text(const struct account *account, struct arena *arena)
{
    char digits[2 * ACCOUNT_SIZE + 1];
    uint8_t digest[WORD_SIZE];
    hex_encode(account->bytes, ACCOUNT_SIZE, digits);
    keccak(slice_of(digits), digest);
    for (size_t index = 0; digits[index]; index++)
        if (digest[index / 2] & (index % 2 ? 0x08 : 0x80))
            digits[index] = (char)toupper((unsigned char)digits[index]);
    return arena_format(arena, "0x%s", digits);
}

const char *ethereum_hex(const void *bytes, size_t size, struct arena *arena)
{
    char *digits = arena_zeroed(arena, 2 * size + 1);
    hex_encode(bytes, size, digits);
    return arena_format(arena, "0x%s", digits);
}

const char *token_transfer_sign(const struct token_transfer *transfer, const struct signing_key *key,
                                struct arena *arena)
{
    secp256k1_context *context = new_context();
    secp256k1_ecdsa_recoverable_signature signature;
    uint8_t digest[WORD_SIZE], bytes[SIGNATURE_SIZE];
    int recovery_id;
    digest_of(transfer, &key->account, digest);
    /* It fails only for a key that signing_key_read refuses. */
    if (!secp256k1_ecdsa_sign_recoverable(context, &signature, digest, key->secret, NULL, NULL))
        abort();
    secp256k1_ecdsa_recoverable_signature_serialize_compact(context, bytes, &recovery_id, &signature);
    secp256k1_context_destroy(context);
    bytes[SIGNATURE_SIZE - 1] = (uint8_t)(FIRST_RECOVERY_ID + recovery_id);
    return ethereum_hex(bytes, sizeof bytes, arena);
}
