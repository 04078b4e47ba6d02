/* The web console: the files of broker/console, which are part of the program. They hold no secret, so need no key. */
#include "broker/doors/exchange.h"
#include "common/encoding.h"

/* The Makefile lists them. A linter or a fuzzer does without. */
#ifndef CONSOLE_FILES
#define CONSOLE_FILES ""
#endif

/* Nothing but the broker's own files may run or load, and no string can become markup. */
#define POLICY                                                                                                         \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "   \
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

enum {
    SHA1_SIZE = 20,
};

/* For each file, its name and then its text, each with a NUL. An empty name is the end. */
extern const char console_files[];
__asm__(".pushsection .rodata\n"
        "console_files:\n"
        ".irp name, " CONSOLE_FILES "\n"
        ".ifnb \\name\n"
        ".asciz \"\\name\"\n"
        ".incbin \"broker/console/\\name\"\n"
        ".byte 0\n"
        ".endif\n"
        ".endr\n"
        ".byte 0\n"
        ".popsection");

static struct slice find_file(struct slice wanted)
{
    for (const char *name = console_files; *name;) {
        struct slice text = slice_of(name + strlen(name) + 1);
        if (slice_is(wanted, name))
            return text;
        name = text.data + text.size + 1;
    }
    return NO_SLICE;
}

static const char *type_of(struct slice name)
{
    static const struct {
        const char *extension, *type;
    } types[] = { { ".html", "text/html; charset=utf-8" },
                  { ".js", "text/javascript; charset=utf-8" },
                  { ".css", "text/css; charset=utf-8" },
                  { ".svg", "image/svg+xml" } };
    for (size_t index = 0; index < COUNT_OF(types); index++)
        if (strcmp(strrchr(name.data, '.'), types[index].extension) == 0)
            return types[index].type;
    return TEXT_TYPE;
}

/* Gives the text its tag, and says whether the client has it already. A proxy may have made the tag weak. */
static bool add_tag(struct connection *connection, struct slice text)
{
    unsigned char digest[SHA1_SIZE];
    char digits[2 * SHA1_SIZE + 1] = "";
    lws_SHA1((const unsigned char *)text.data, text.size, digest);
    hex_encode(digest, sizeof digest, digits);
    struct slice tag = slice_of(arena_format(&connection->exchange->arena, "\"%s\"", digits));
    struct slice known = exchange_known_header(connection, WSI_TOKEN_HTTP_IF_NONE_MATCH);
    exchange_add_header(connection, "ETag", tag);
    exchange_add_header(connection, "Cache-Control", SLICE("no-cache"));
    return known.size && memmem(known.data, known.size, tag.data, tag.size);
}

static void serve(struct connection *connection, struct slice name)
{
    struct slice text = find_file(name);
    exchange_add_header(connection, "Content-Security-Policy", SLICE(POLICY));
    exchange_add_header(connection, "X-Content-Type-Options", SLICE("nosniff"));
    exchange_add_header(connection, "Referrer-Policy", SLICE("no-referrer"));
    if (!text.data)
        exchange_respond(connection, 404, TEXT_TYPE, SLICE("The console has no such file\n"));
    else if (add_tag(connection, text))
        exchange_respond(connection, 304, NULL, NO_SLICE);
    else
        exchange_respond(connection, 200, type_of(name), text);
}

static void run_page(struct connection *connection)
{
    serve(connection, SLICE("index.html"));
}

static void run_file(struct connection *connection)
{
    serve(connection, exchange_segment(connection, "name"));
}

const struct route console_routes[] = {
    { WSI_TOKEN_GET_URI, "/", run_page },
    { WSI_TOKEN_HEAD_URI, "/", run_page },
    { WSI_TOKEN_GET_URI, "/console/{name...}", run_file },
    { WSI_TOKEN_HEAD_URI, "/console/{name...}", run_file },
    { 0 },
};
