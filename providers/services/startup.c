#include "providers/services/startup.h"

#include <arpa/inet.h>

enum code {
    CODE_VERSION_3 = 3 << 16,
    CODE_CANCEL = 80877102,
    CODE_TLS = 80877103,
    CODE_GSSAPI = 80877104,
};

static uint32_t take_number(struct slice *input)
{
    uint32_t number;
    memcpy(&number, input->data, sizeof number);
    *input = slice_after(*input, sizeof number);
    return ntohl(number);
}

static bool read_settings(struct slice rest, struct startup *startup, struct arena *arena, struct error *error)
{
    for (struct slice name; (name = slice_split(&rest, '\0')).size;) {
        const char *value = arena_text(arena, slice_split(&rest, '\0'));
        if (slice_is(name, "user"))
            startup->user = value;
        else if (slice_is(name, "database"))
            startup->database = value;
        else
            WORDS_ADD(&startup->settings, arena, arena_text(arena, name), value);
    }
    startup->kind = STARTUP_SESSION;
    startup->database = startup->database && *startup->database ? startup->database : startup->user;
    return (rest.data && !rest.size && startup->user) ||
           fail(error, STATUS_INVALID_REQUEST, "the startup packet is malformed, or names no user");
}

bool startup_read(struct slice input, struct startup *startup, struct arena *arena, struct error *error)
{
    *startup = (struct startup){ STARTUP_INCOMPLETE };
    if (input.size < 2 * sizeof(uint32_t))
        return true;
    struct slice rest = input;
    startup->size = take_number(&rest);
    uint32_t code = take_number(&rest);
    if (startup->size < 2 * sizeof(uint32_t) || startup->size > STARTUP_SIZE_MAX)
        return fail(error, STATUS_INVALID_REQUEST, "this port speaks PostgreSQL's protocol, without TLS");
    if (input.size < startup->size)
        return true;
    rest.size -= input.size - startup->size;
    if (code == CODE_VERSION_3)
        return read_settings(rest, startup, arena, error);
    if (code == CODE_CANCEL && rest.size == 2 * sizeof(uint32_t)) {
        startup->kind = STARTUP_CANCEL;
        startup->process = take_number(&rest);
        startup->key = take_number(&rest);
        return true;
    }
    startup->kind = STARTUP_ENCRYPTION;
    return code == CODE_TLS || code == CODE_GSSAPI ||
           fail(error, STATUS_UNSUPPORTED, "only version 3.0 of PostgreSQL's protocol is supported");
}

void backend_put_number(struct buffer *body, uint32_t number)
{
    uint32_t ordered = htonl(number);
    BUFFER_PUSH(body, ordered);
}

void backend_put_text(struct buffer *body, const char *text)
{
    buffer_append_bytes(body, text, strlen(text) + 1);
}

void backend_put_message(struct buffer *out, char type, struct slice body)
{
    buffer_append_byte(out, type);
    backend_put_number(out, (uint32_t)(sizeof(uint32_t) + body.size));
    buffer_append(out, body);
}

void backend_put_refusal(struct buffer *out, const struct error *error)
{
    BUFFER_AUTO struct buffer body = { 0 };
    backend_put_text(&body, "SFATAL");
    backend_put_text(&body, "VFATAL");
    backend_put_text(&body, error->status == STATUS_FORBIDDEN ? "C28000" : "C08001");
    buffer_append_text(&body, "MShoal's gateway: ");
    backend_put_text(&body, error->text);
    buffer_append_byte(&body, '\0');
    backend_put_message(out, 'E', buffer_slice(&body));
}
