#include "broker/tenants/quotas.h"

#include <inttypes.h>

#include "common/emit.h"

enum {
    MEASURE_MS = 1000,
    /* For even an empty session, so that closed and reserved ones cannot take all of the broker's --max-sessions. */
    ROOM_BYTES = 64 * 1024,
};

bool quota_check(const struct account *account, enum quota quota, uint64_t wanted, struct error *error)
{
    static const char *const units[] = { "open sessions", "live sandboxes", "connections", "bytes in its sessions" };
    return wanted <= account->terms.quotas[quota] ||
           fail(error, STATUS_LIMIT_REACHED, "tenant '%s' has reached its quota of %" PRIu64 " %s (%s)",
                account->tenant.name, account->terms.quotas[quota], units[quota], quota_name(quota));
}

static size_t count_used(const struct broker *broker, const struct tenant *tenant, enum quota quota)
{
    size_t count = 0;
    LIST_EACH (struct room, room, &broker->accounts->rooms, of_tenants)
        if (tenant_is(&room->tenant, tenant))
            count += quota == QUOTA_SANDBOXES ? room->session->live_sandboxes
                                              : !is_reserved(room->id) && !room->session->closed_ms;
    return count;
}

bool quota_check_more(const struct broker *broker, const struct tenant *tenant, enum quota quota, size_t count,
                      struct error *error)
{
    if (tenant_is_operator(tenant))
        return true;
    const struct account *account = account_find(broker, tenant, error);
    return account && quota_check(account, QUOTA_BYTES, account->bytes, error) &&
           quota_check(account, quota, count_used(broker, tenant, quota) + count, error);
}

bool quota_take_room(const struct broker *broker, const struct tenant *tenant, bool is_reserved, struct error *error)
{
    /* An actor may still have work to store for a tenant that is locked out. */
    struct account *account = table_find(&broker->accounts->table, slice_of(tenant->name));
    if (is_reserved ? account && !quota_check(account, QUOTA_BYTES, account->bytes, error)
                    : !quota_check_more(broker, tenant, QUOTA_SESSIONS, 1, error))
        return false;
    /* Thousands could be made before the next measure. */
    if (account)
        account->bytes += ROOM_BYTES;
    return true;
}

void quotas_measure(struct broker *broker)
{
    struct accounts *accounts = broker->accounts;
    if (uv_now(&broker->loop) < accounts->measured_ms + MEASURE_MS)
        return;
    accounts->measured_ms = uv_now(&broker->loop);
    TABLE_EACH (struct account, account, &accounts->table)
        account->bytes = 0;
    LIST_EACH (struct room, room, &accounts->rooms, of_tenants) {
        struct account *account = table_find(&accounts->table, slice_of(room->tenant.name));
        if (account)
            account->bytes += ROOM_BYTES + session_weight(room->session);
    }
}

void quotas_emit(const struct broker *broker, const struct account *account, struct buffer *out)
{
    emit_text(out, "tenant", account->tenant.name);
    terms_emit(&account->terms, out);
    emit_number(out, "sessions", count_used(broker, &account->tenant, QUOTA_SESSIONS));
    emit_number(out, "sandboxes", count_used(broker, &account->tenant, QUOTA_SANDBOXES));
    emit_number(out, "connections", account->peer_count);
    emit_number(out, "bytes", account->bytes);
}
