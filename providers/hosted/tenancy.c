#include "providers/hosted/tenancy.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/encoding.h"
#include "common/file.h"
#include "common/units.h"

#define PATIENCE_VARIABLE "SHOAL_HOSTED_PATIENCE"
#define TENANCY_FILE "hosted"
/* In the data directory, as a JSON string. Two machines may share an account and a path, so it is random. */
#define NODE_FILE "hosted-node"

enum {
    NODE_SIZE = 12,
    DEFAULT_PATIENCE_MS = 10 * 60 * 1000,
    PATIENCE_MIN_MS = 1000,
};

static bool read_patience(uint64_t *patience_ms, struct error *error)
{
    const char *text = variable(PATIENCE_VARIABLE);
    if (text && units_duration_ms(text, patience_ms, error) && *patience_ms >= PATIENCE_MIN_MS)
        return true;
    *patience_ms = DEFAULT_PATIENCE_MS;
    return !text || fail(error, STATUS_INVALID_PARAMS, PATIENCE_VARIABLE " must be a time such as 30m, of 1s or more");
}

uint64_t hosted_patience_ms(void)
{
    uint64_t patience_ms;
    read_patience(&patience_ms, &(struct error){ 0 });
    return patience_ms;
}

static const char *find_node(const char *data_dir, struct arena *arena, struct error *error)
{
    const char *path = arena_format(arena, "%s/" NODE_FILE, data_dir);
    char fresh[NODE_SIZE + 1];
    random_hex(fresh, NODE_SIZE);
    const char *draft = arena_format(arena, NODE_FILE ".%s", fresh);
    DESCRIPTOR_AUTO int directory = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Of jobs that get here together, the first to link decides. */
    if (access(path, F_OK) != 0 &&
        file_replace(directory, draft, slice_of(arena_format(arena, "\"%s\"", fresh)), error)) {
        if (linkat(directory, draft, directory, NODE_FILE, 0) == 0)
            fsync(directory);
        unlinkat(directory, draft, 0);
    }
    const char *node = scan_text(file_read_json(path, arena), arena);
    if (is_hex(node, NODE_SIZE))
        return node;
    error_set(error, STATUS_FAILED, "cannot make or read %s", path);
    return NULL;
}

bool remote_open(struct remote *remote, const struct provider *provider, const char *data_dir, struct arena *arena,
                 struct error *error)
{
    *remote = (struct remote){ provider->vendor, arena, error, { -1 }, .data_dir = data_dir };
    return read_patience(&(uint64_t){ 0 }, error) && remote_key(remote) &&
           (!remote->vendor->is_set_up || remote->vendor->is_set_up(remote)) &&
           (remote->node = find_node(data_dir, arena, error));
}

const char *tenancy_path(const struct sandbox *sandbox)
{
    return SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" TENANCY_FILE, sandbox->attempt);
}

static const char *name_of(const struct remote *remote, const struct sandbox *sandbox)
{
    return arena_format(remote->arena, "shoal-%s-%s-%u", remote->node, sandbox->id, sandbox->attempt);
}

bool tenancy_open(struct tenancy *tenancy, const struct sandbox *sandbox, struct error *error)
{
    const struct provider *provider = sandbox_provider(sandbox);
    struct remote *remote = &tenancy->remote;
    struct arena *arena = sandbox->arena;
    struct json record = file_read_json(tenancy_path(sandbox), arena);
    *tenancy = (struct tenancy){ .sandbox = sandbox, .shipped = scan_get(record, "shipped") };
    if (!provider || !provider->vendor)
        return fail(error, STATUS_WRONG_STATE, "the sandbox is gone");
    if (!remote_open(remote, provider, sandbox->data_dir, arena, error))
        return false;
    remote->http.cancelled = sandbox->cancelled;
    remote->name = name_of(remote, sandbox);
    remote->id = scan_get(record, "id").kind == KIND_STRING ? scan_text(scan_get(record, "id"), arena) : NULL;
    remote->facts = scan_get(record, "facts");
    remote->needs_sudo = scan_is_true(scan_get(record, "needsSudo"));
    snprintf(tenancy->outpost_key, sizeof tenancy->outpost_key, "%s", scan_text(scan_get(record, "outpost"), arena));
    return true;
}

void tenancy_fini(struct tenancy *tenancy)
{
    remote_fini(&tenancy->remote);
}

bool tenancy_store(const struct tenancy *tenancy)
{
    const struct remote *remote = &tenancy->remote;
    const struct sandbox *sandbox = tenancy->sandbox;
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    emit_text(&record, "id", remote->id);
    emit_raw(&record, "facts", remote->facts.text);
    emit_boolean(&record, "needsSudo", remote->needs_sudo);
    emit_text(&record, "outpost", tenancy->outpost_key);
    emit_raw(&record, "shipped", tenancy->shipped.text);
    emit_close(&record, '}');
    DESCRIPTOR_AUTO int directory =
        open(SANDBOX_PATH(sandbox, FILES_DIRECTORY, sandbox->attempt), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_replace(directory, TENANCY_FILE, buffer_slice(&record), remote->error);
}

bool tenancy_identify(const struct remote *remote, const char *name, const char *data_dir, struct sandbox *sandbox)
{
    struct slice rest = slice_of(name);
    struct error ignored;
    slice_split(&rest, '-');
    slice_split(&rest, '-');
    struct slice id = slice_split(&rest, '-');
    return rest.size &&
           sandbox_locate(sandbox, data_dir, arena_text(remote->arena, id), (unsigned)strtoul(rest.data, NULL, 10),
                          remote->arena, &ignored) &&
           strcmp(name, name_of(remote, sandbox)) == 0;
}
