#include "broker/keyring.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "common/encoding.h"

#define AGENT_PREFIX "shoal_agent_"

enum {
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
};

/* HMAC-SHA-256 of a purpose and a subject, so that what is derived for one use is worthless for another. */
static void derive(const struct keyring *keyring, const char *purpose, struct slice subject,
                   unsigned char out[DIGEST_SIZE])
{
    BUFFER_AUTO struct buffer input = { 0 };
    buffer_append_bytes(&input, purpose, strlen(purpose) + 1);
    buffer_append(&input, subject);
    if (!HMAC(EVP_sha256(), keyring->master, DIGEST_SIZE, (const unsigned char *)input.data, input.size, out, NULL))
        abort();
}

static struct token derive_token(const struct keyring *keyring, const char *prefix, struct slice subject)
{
    unsigned char digest[DIGEST_SIZE];
    derive(keyring, prefix, subject, digest);
    struct token token;
    hex_encode(digest, sizeof digest, stpcpy(token.text, prefix));
    return token;
}

static bool token_is(struct token token, struct slice shown)
{
    return strlen(token.text) == shown.size && CRYPTO_memcmp(token.text, shown.data, shown.size) == 0;
}

bool keyring_init(struct keyring *keyring, const char *master_key, const char *api_key, struct error *error)
{
    *keyring = (struct keyring){ 0 };
    if (!hex_decode(slice_of(master_key), keyring->master, DIGEST_SIZE))
        return fail(error, STATUS_INVALID_PARAMS, "the master key must be 64 hexadecimal digits");
    if (api_key)
        derive(keyring, "api key", slice_of(api_key), keyring->api_key_digest);
    return true;
}

struct token keyring_fingerprint(const struct keyring *keyring)
{
    return derive_token(keyring, "fingerprint_", NO_SLICE);
}

struct token keyring_actor_token(const struct keyring *keyring)
{
    return derive_token(keyring, "shoal_actor_", NO_SLICE);
}

struct token keyring_link_key(const struct keyring *keyring, const char *tenure)
{
    return derive_token(keyring, "link_", slice_of(tenure));
}

struct token keyring_session_token(const struct keyring *keyring, const struct session *session)
{
    return derive_token(keyring, "shoal_session_", session->nonce);
}

struct token keyring_agent_token(const struct keyring *keyring, const struct session *session,
                                 const struct member *member)
{
    char prefix[48], subject[128];
    snprintf(prefix, sizeof prefix, AGENT_PREFIX "%" PRIu64 "_", member->serial);
    snprintf(subject, sizeof subject, "%" PRIu64 " %.*s", member->attempt, SLICE_ARGS(session->nonce));
    return derive_token(keyring, prefix, slice_of(subject));
}

struct token keyring_caller_token(const struct keyring *keyring, struct slice nonce)
{
    return derive_token(keyring, "shoal_a2a_", nonce);
}

struct token keyring_digest(const struct keyring *keyring, struct slice token)
{
    return derive_token(keyring, "chosen_", token);
}

bool keyring_is_api_key(const struct keyring *keyring, struct slice shown)
{
    unsigned char digest[DIGEST_SIZE];
    derive(keyring, "api key", shown, digest);
    return CRYPTO_memcmp(digest, keyring->api_key_digest, DIGEST_SIZE) == 0;
}

bool keyring_is_actor_token(const struct keyring *keyring, struct slice shown)
{
    return slice_starts_with(shown, SLICE("shoal_actor_")) && token_is(keyring_actor_token(keyring), shown);
}

bool keyring_is_session_token(const struct keyring *keyring, const struct session *session, struct slice shown)
{
    if (session->token_digest.size && token_is(keyring_digest(keyring, shown), session->token_digest))
        return true;
    return slice_starts_with(shown, SLICE("shoal_session_")) &&
           token_is(keyring_session_token(keyring, session), shown);
}

bool keyring_is_caller_token(const struct keyring *keyring, struct slice nonce, struct slice shown)
{
    return token_is(keyring_caller_token(keyring, nonce), shown);
}

struct member *keyring_find_agent(const struct keyring *keyring, const struct session *session, struct slice name,
                                  struct slice shown)
{
    if (!slice_starts_with(shown, SLICE(AGENT_PREFIX)))
        return NULL;
    uint64_t serial = 0;
    for (size_t index = strlen(AGENT_PREFIX); index < shown.size && shown.data[index] != '_'; index++)
        serial = serial * 10 + (uint64_t)(shown.data[index] - '0');
    struct member *found = member_find(session, name);
    TABLE_EACH (struct member, member, &session->members) {
        if (found && found->serial == serial)
            break;
        found = member;
    }
    return found && serial && token_is(keyring_agent_token(keyring, session, found), shown) ? found : NULL;
}

/* Encrypts or decrypts `input` onto `out`; the tag is written or checked. */
static bool run_cipher(const struct keyring *keyring, bool encrypts, const void *nonce, struct slice input,
                       unsigned char *tag, struct buffer *out)
{
    unsigned char key[DIGEST_SIZE], *room = (unsigned char *)buffer_reserve(out, input.size);
    derive(keyring, "seal", NO_SLICE, key);
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int size = 0, rest = 0;
    bool done = cipher && EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, encrypts) &&
                EVP_CipherUpdate(cipher, room, &size, (const unsigned char *)input.data, (int)input.size) &&
                (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
                EVP_CipherFinal_ex(cipher, room + size, &rest) &&
                (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(cipher);
    out->size += done ? input.size : 0;
    return done;
}

void keyring_seal(const struct keyring *keyring, struct slice plain, struct buffer *sealed)
{
    unsigned char nonce[NONCE_SIZE], tag[TAG_SIZE];
    if (!random_fill(nonce, sizeof nonce))
        abort();
    buffer_append_bytes(sealed, nonce, sizeof nonce);
    if (!run_cipher(keyring, true, nonce, plain, tag, sealed))
        abort();
    buffer_append_bytes(sealed, tag, sizeof tag);
}

bool keyring_open(const struct keyring *keyring, struct slice sealed, struct buffer *plain)
{
    if (sealed.size < NONCE_SIZE + TAG_SIZE)
        return false;
    unsigned char tag[TAG_SIZE];
    memcpy(tag, sealed.data + sealed.size - TAG_SIZE, TAG_SIZE);
    struct slice body = { sealed.data + NONCE_SIZE, sealed.size - NONCE_SIZE - TAG_SIZE };
    return run_cipher(keyring, false, sealed.data, body, tag, plain);
}
