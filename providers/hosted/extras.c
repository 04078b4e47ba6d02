/* What only some services have: public URLs, snapshots and volumes. */
#include "common/encoding.h"
#include "common/file.h"
#include "providers/hosted/tenancy.h"

/* In a place on the shelf: {id, name}, as the service knows it. */
#define FACTS_FILE "hosted"

enum {
    NAME_DIGITS = 16,
};

const char *hosted_publish_port(const struct sandbox *sandbox, unsigned port, struct error *error)
{
    TENANCY_AUTO struct tenancy tenancy = { 0 };
    return tenancy_open(&tenancy, sandbox, error) &&
                   (tenancy.remote.id || fail(error, STATUS_WRONG_STATE, "the sandbox has ended"))
               ? tenancy.remote.vendor->publish_port(&tenancy.remote, port)
               : NULL;
}

static const char *facts_path(const struct shelved *shelved)
{
    return arena_format(shelved->arena, "%s/" FACTS_FILE, shelved->directory);
}

const char *shelved_fact(const struct shelved *shelved, const char *key)
{
    return scan_text(scan_get(file_read_json(facts_path(shelved), shelved->arena), key), shelved->arena);
}

/* Services differ in what a name may hold, and share names across an account, so the user's own stays here. */
static bool make(struct remote *remote, const struct shelved *shelved,
                 const char *(*slot)(struct remote *remote, const char *name))
{
    char digits[NAME_DIGITS + 1];
    random_hex(digits, NAME_DIGITS);
    const char *name = arena_format(remote->arena, "shoal_%s", digits), *id = slot(remote, name);
    BUFFER_AUTO struct buffer facts = { 0 };
    emit_open(&facts, NULL, '{');
    emit_text(&facts, "id", id);
    emit_text(&facts, "name", name);
    emit_close(&facts, '}');
    if (!id && remote->reply.may_have_acted)
        error_add_context(remote->error, "the %s may exist as %s", shelf_noun(shelved->shelf), name);
    return id && (file_write(facts_path(shelved), buffer_slice(&facts)) ||
                  fail_errno(remote->error, "cannot record the %s %s", shelf_noun(shelved->shelf), id));
}

bool hosted_make_snapshot(const struct sandbox *sandbox, const struct shelved *snapshot, struct error *error)
{
    TENANCY_AUTO struct tenancy tenancy = { 0 };
    return tenancy_open(&tenancy, sandbox, error) &&
           make(&tenancy.remote, snapshot, tenancy.remote.vendor->make_snapshot);
}

static bool open_for(struct remote *remote, const struct shelved *shelved, struct error *error)
{
    bool is_open = remote_open(remote, shelved->provider, shelved->data_dir, shelved->arena, error);
    remote->http.cancelled = shelved->cancelled;
    return is_open;
}

bool hosted_make_volume(const struct shelved *volume, struct error *error)
{
    REMOTE_AUTO struct remote remote = { 0 };
    return open_for(&remote, volume, error) && make(&remote, volume, remote.vendor->make_volume);
}

bool hosted_discard(const struct shelved *shelved, struct error *error)
{
    REMOTE_AUTO struct remote remote = { 0 };
    const struct vendor *vendor = shelved->provider->vendor;
    const char *id = shelved_fact(shelved, "id");
    return !*id || (open_for(&remote, shelved, error) &&
                    ((shelved->shelf == SHELF_VOLUMES ? vendor->delete_volume : vendor->delete_snapshot)(&remote, id) ||
                     error->status == STATUS_NOT_FOUND));
}
