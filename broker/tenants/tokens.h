/*
 * A tenant's keys and tokens end in a dot and its name, which says among whose sessions to look. The name proves
 * nothing: what comes before it is good for one session, or is one key, of one tenant.
 */
#pragma once

#include "broker/keyring.h"
#include "common/tenant.h"

#define TENANT_KEY_PREFIX "shoal_key_"

struct room;

struct token token_for(const struct tenant *tenant, struct token bare);
struct token room_session_token(const struct room *room);
struct token room_agent_token(const struct room *room, const struct member *member);

/* The tenant that a token names. Takes that name off it. */
struct tenant token_take_tenant(const struct keyring *keyring, struct slice *token);
/* Whether it has the form of a token that the broker derives, which nobody can guess. */
bool token_is_derived(struct slice token);
