#include "broker/secrets.h"

#include "common/redact.h"

struct slice plan_seal(struct call *call, const struct plan *plan)
{
    BUFFER_AUTO struct buffer plain = { 0 }, sealed = { 0 };
    plan_emit(plan, &plain);
    keyring_seal(&call->broker->keyring, buffer_slice(&plain), &sealed);
    return (struct slice){ arena_text(&call->arena, buffer_slice(&sealed)), sealed.size };
}

bool plan_unseal(struct call *call, const struct member *member, struct plan *plan)
{
    BUFFER_AUTO struct buffer opened = { 0 };
    struct json json;
    if (!keyring_open(&call->broker->keyring, member->plan, &opened) || scan_document(buffer_slice(&opened), &json))
        return fail(call->error, STATUS_WRONG_STATE, "the sandbox of '%s' has ended", member->name.data);
    return plan_read(json, plan, &call->arena, call->error);
}

bool secrets_redact(struct call *call, const struct member *member)
{
    struct plan plan;
    if (!plan_unseal(call, member, &plan))
        return false;
    struct words secrets = plan_secret_values(&plan, &call->arena);
    for (const struct field *field = call->method->parameters; field->name.data; field++) {
        void *place = (char *)&call->args + field->offset;
        struct json *json = place;
        if (field->type == FIELD_STRING)
            *(struct slice *)place = redact_text(secrets, *(struct slice *)place, &call->arena);
        else if (field->type == FIELD_ANY && json->kind)
            scan_document(redact_json(secrets, json->text, &call->arena), json);
    }
    return true;
}
