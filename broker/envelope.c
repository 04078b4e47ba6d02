#include "broker/envelope.h"

static void scan_params(struct scanner *scanner, struct envelope *envelope)
{
    envelope->parameter_count = 0;
    if (!scan_enter(scanner, '{')) {
        scan_value(scanner, &envelope->params);
        return;
    }
    const char *start = scanner->at - 1;
    /* Straight into place: copying what has just been written would stall. */
    for (struct parameter surplus;; envelope->parameter_count++) {
        size_t index = envelope->parameter_count;
        struct parameter *place = index < PARAMETERS_MAX ? &envelope->parameters[index] : &surplus;
        if (!scan_next_member(scanner, &place->key, &place->value))
            break;
    }
    envelope->params = (struct json){ { start, (size_t)(scanner->at - start) }, KIND_OBJECT, false };
}

/* Consumes a key, and gives the place for its value. NULL after the last. */
static struct json *next_place(struct scanner *scanner, struct envelope *envelope, struct json *other)
{
    /* As programs write them, these need no scanning. */
    if (scan_take_key(scanner, SLICE("\"jsonrpc\":")))
        return &envelope->version;
    if (scan_take_key(scanner, SLICE("\"method\":")))
        return &envelope->method;
    if (scan_take_key(scanner, SLICE("\"params\":")))
        return &envelope->params;
    if (scan_take_key(scanner, SLICE("\"id\":")))
        return &envelope->id;
    struct json key;
    if (!scan_next_key(scanner, &key))
        return NULL;
    return scan_string_is(key, SLICE("params"))    ? &envelope->params
           : scan_string_is(key, SLICE("id"))      ? &envelope->id
           : scan_string_is(key, SLICE("method"))  ? &envelope->method
           : scan_string_is(key, SLICE("jsonrpc")) ? &envelope->version
           : scan_string_is(key, SLICE("auth"))    ? &envelope->auth
                                                   : other;
}

bool envelope_scan(struct scanner *scanner, struct envelope *envelope)
{
    struct json other;
    memset(envelope, 0, offsetof(struct envelope, parameters));
    envelope->is_object = scan_enter(scanner, '{');
    if (!envelope->is_object)
        return scan_value(scanner, &other);
    for (struct json *place; (place = next_place(scanner, envelope, &other));) {
        if (place == &envelope->params)
            scan_params(scanner, envelope);
        else
            scan_value(scanner, place);
    }
    return !scanner->failure;
}

static const char *find_fault(const struct envelope *envelope)
{
    if (!envelope->is_object)
        return "it must be an object";
    if (envelope->id.kind == KIND_BOOLEAN || envelope->id.kind >= KIND_ARRAY)
        return "id must be a number or a string";
    if (envelope->method.kind != KIND_STRING)
        return "method must be a string";
    /* Protocol 1 servers have never asked for the version, so it may be left out. */
    if (envelope->version.kind != KIND_ABSENT && !scan_string_is(envelope->version, SLICE("2.0")))
        return "jsonrpc must be \"2.0\"";
    if (envelope->params.kind > KIND_NULL && envelope->params.kind < KIND_ARRAY)
        return "params must be an object";
    return NULL;
}

bool envelope_check(struct envelope *envelope, struct error *error)
{
    const char *fault = find_fault(envelope);
    if (!fault)
        return true;
    if (envelope->id.kind != KIND_NUMBER && envelope->id.kind != KIND_STRING)
        envelope->id = (struct json){ SLICE("null"), KIND_NULL, false };
    return fail(error, STATUS_INVALID_REQUEST, "Invalid Request: %s", fault);
}

struct json envelope_parameter(const struct envelope *envelope, struct slice name)
{
    struct json found = { 0 };
    for (size_t index = 0; index < envelope->parameter_count && index < PARAMETERS_MAX; index++)
        if (scan_string_is(envelope->parameters[index].key, name))
            found = envelope->parameters[index].value;
    return found;
}
