#include "broker/agentbox/key.h"

#include <openssl/crypto.h>

#include "broker/agentbox/container.h"
#include "common/sandbox_files.h"
#include "session/context.h"

#define DIGEST_KEY "api-key"

enum {
    API_KEY_SIZE_MAX = 1024,
};

/* As a JSON string, which is how it is stored. */
static struct slice digest_of(const struct broker *broker, struct slice key, struct arena *arena)
{
    return slice_of(arena_format(arena, "\"%s\"", keyring_digest(&broker->keyring, key).text));
}

bool agentbox_key_matches(struct broker *broker, struct slice shown)
{
    ARENA_AUTO struct arena arena = { 0 };
    const struct room *room = room_find(broker, &OPERATOR, SLICE(STANDALONE_SESSION));
    const struct context_entry *stored = room ? context_find(room->session, SLICE(DIGEST_KEY)) : NULL;
    if ((room && !room_is_usable(room)) || (!stored && !variable("API_KEY")))
        return false;
    struct slice wanted = stored ? stored->value : digest_of(broker, slice_of(variable("API_KEY")), &arena);
    struct slice given = digest_of(broker, shown, &arena);
    return given.size == wanted.size && CRYPTO_memcmp(given.data, wanted.data, wanted.size) == 0;
}

static bool fits_in_header(struct slice key)
{
    for (size_t index = 0; index < key.size; index++)
        if (key.data[index] <= ' ' || key.data[index] > '~')
            return false;
    return key.size <= API_KEY_SIZE_MAX;
}

bool handle_container_set_key(struct call *call)
{
    struct json given = call->args.payload;
    struct slice key = scan_string(given, &call->arena);
    if (given.kind > KIND_NULL && !key.data) {
        error_set(call->error, STATUS_INVALID_PARAMS, "api_key must be a string");
        return fail_as_malformed(call);
    }
    if (!fits_in_header(key))
        return fail(call->error, STATUS_INVALID_PARAMS, "api_key may have %d visible ASCII characters",
                    API_KEY_SIZE_MAX);
    struct context_write write = { call->member->name, SLICE(DIGEST_KEY), digest_of(call->broker, key, &call->arena) };
    emit_boolean(call->result, "api_key_updated", key.size);
    emit_string(call->result, "new_api_key", key.size ? key : NO_SLICE);
    return containers_check_session(call) && (!key.size || context_set(call->session, &write, call->error));
}
