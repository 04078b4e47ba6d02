#include "broker/tenants/tokens.h"

#include "broker/room.h"

struct token token_for(const struct tenant *tenant, struct token bare)
{
    if (!tenant_is_operator(tenant))
        stpcpy(stpcpy(strchr(bare.text, '\0'), "."), tenant->name);
    return bare;
}

struct token room_session_token(const struct room *room)
{
    return token_for(&room->tenant, keyring_session_token(&room->broker->keyring, room->session));
}

struct token room_agent_token(const struct room *room, const struct member *member)
{
    return token_for(&room->tenant, keyring_agent_token(&room->broker->keyring, room->session, member));
}

bool token_is_derived(struct slice token)
{
    static const char *const prefixes[] = { "shoal_agent_", "shoal_session_", "shoal_a2a_", "shoal_actor_" };
    for (size_t index = 0; index < COUNT_OF(prefixes); index++)
        if (slice_starts_with(token, slice_of(prefixes[index])))
            return true;
    return false;
}

struct tenant token_take_tenant(const struct keyring *keyring, struct slice *token)
{
    struct slice name = *token, bare = slice_split(&name, '.');
    struct tenant tenant;
    struct error ignored;
    /* The operator's key may be any text. */
    if (!name.size || !(token_is_derived(bare) || slice_starts_with(bare, SLICE(TENANT_KEY_PREFIX))) ||
        !tenant_read(name, &tenant, &ignored) || tenant_is_operator(&tenant) || keyring_is_api_key(keyring, *token))
        return OPERATOR;
    *token = bare;
    return tenant;
}
