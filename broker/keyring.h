/* Tokens and sealed data, all under one master key that Redis never sees. No token is stored: each is derived. */
#pragma once

#include "session/member.h"

enum {
    DIGEST_SIZE = 32,
};

struct keyring {
    unsigned char master[DIGEST_SIZE];
    unsigned char api_key_digest[DIGEST_SIZE];
};

struct token {
    char text[160];
};

/* `api_key` may be NULL where only an actor's token is needed. */
bool keyring_init(struct keyring *keyring, const char *master_key, const char *api_key, struct error *error);
/* Tells master keys apart, and gives nothing away. */
struct token keyring_fingerprint(const struct keyring *keyring);

struct token keyring_actor_token(const struct keyring *keyring);
/* For the links that a broker takes during one tenure. */
struct token keyring_link_key(const struct keyring *keyring, const char *tenure);
struct token keyring_session_token(const struct keyring *keyring, const struct session *session);
struct token keyring_agent_token(const struct keyring *keyring, const struct session *session,
                                 const struct member *member);
/* For the callers of a published agent, from its publication's nonce. */
struct token keyring_caller_token(const struct keyring *keyring, struct slice nonce);
/* What a session keeps of a token that its creator chose. */
struct token keyring_digest(const struct keyring *keyring, struct slice token);

/* These compare in constant time. */
bool keyring_is_api_key(const struct keyring *keyring, struct slice shown);
bool keyring_is_actor_token(const struct keyring *keyring, struct slice shown);
bool keyring_is_session_token(const struct keyring *keyring, const struct session *session, struct slice shown);
bool keyring_is_caller_token(const struct keyring *keyring, struct slice nonce, struct slice shown);
/* The agent whose token this is, even one that has ended; else NULL. `name` is only a hint. */
struct member *keyring_find_agent(const struct keyring *keyring, const struct session *session, struct slice name,
                                  struct slice shown);

/* AES-256-GCM. Opening fails for data that was changed, or sealed under another master key. */
void keyring_seal(const struct keyring *keyring, struct slice plain, struct buffer *sealed);
bool keyring_open(const struct keyring *keyring, struct slice sealed, struct buffer *plain);
