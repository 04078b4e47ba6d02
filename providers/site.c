#include "providers/site.h"

#include <stdlib.h>

#include "common/address.h"
#include "common/emit.h"
#include "common/file.h"

#define SITE_FILE "site"

struct site site_read(const char *data_dir, struct arena *arena)
{
    struct json json = file_read_json(arena_format(arena, "%s/" SITE_FILE, data_dir), arena);
    struct json expose_on = scan_get(json, "exposeOn");
    return json.kind ? (struct site){ scan_text(scan_get(json, "url"), arena),
                                      expose_on.kind == KIND_STRING ? scan_text(expose_on, arena) : NULL,
                                      scan_get(json, "about").text }
                     : (struct site){ .expose_on = SITE_LOOPBACK };
}

bool site_write(const char *data_dir, struct site site, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer json = { 0 };
    const char *path = arena_format(&arena, "%s/" SITE_FILE, data_dir);
    emit_open(&json, NULL, '{');
    emit_text(&json, "url", site.url);
    emit_text(&json, "exposeOn", site.expose_on);
    if (site.about.size)
        emit_raw(&json, "about", site.about);
    emit_close(&json, '}');
    return file_write(path, buffer_slice(&json)) || fail_file(error, "write", path);
}

int site_listen(const char *data_dir, const char **url, struct arena *arena, struct error *error)
{
    const char *colon = strrchr(site_read(data_dir, arena).url ?: "", ':');
    unsigned port = colon ? (unsigned)strtoul(colon + 1, NULL, 10) : 0;
    int listener = listen_on_loopback(&port, error);
    if (listener < 0) {
        port = 0;
        listener = listen_on_loopback(&port, error);
    }
    *url = arena_format(arena, "http://" SITE_LOOPBACK ":%u", port);
    return listener;
}

int site_expose(const struct site *site, unsigned *port, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct host_and_port where;
    struct address address;
    if (!site->expose_on) {
        error_set(error, STATUS_UNSUPPORTED, "this sandbox's node offers no ports: attach it with --expose-on HOST");
        return -1;
    }
    return address_split(slice_of(site->expose_on), arena_format(&arena, "%u", *port), &where, error) &&
                   address_resolve(&where, &address, error)
               ? listen_on_address(address, port, error)
               : -1;
}

const char *site_port_url(const struct site *site, unsigned port, struct arena *arena)
{
    return arena_format(arena, "http://%s:%u", site->expose_on ?: SITE_LOOPBACK, port);
}
