#include "broker/tenants/accounts.h"

#include "broker/call.h"
#include "broker/harness.h"
#include "broker/tenants/quotas.h"
#include "common/emit.h"
#include "common/rpc.h"

enum {
    /* Among several brokers, an answer also shows that the keys' session has not moved. */
    SHARED_WAIT_MS = 5000,
    TRUSTED_MS = 30000,
    ALONE_WAIT_MS = 3600 * 1000,
    RETRY_MS = 200,
};

struct key {
    struct table_entry entry; /* Owns its digest. */
    const struct account *account;
    uint64_t number;
};

static bool is_current(const struct broker *broker)
{
    const struct accounts *accounts = broker->accounts;
    return accounts->version.size && (!broker->cluster || uv_now(&broker->loop) < accounts->heard_ms + TRUSTED_MS);
}

struct account *account_find(const struct broker *broker, const struct tenant *tenant, struct error *error)
{
    if (!is_current(broker)) {
        error_set(error, STATUS_STORE_UNAVAILABLE, "the tenants' keys cannot be read yet");
        return NULL;
    }
    struct account *account = table_find(&broker->accounts->table, slice_of(tenant->name));
    if (!account)
        error_set(error, STATUS_UNAUTHORIZED, "Invalid token");
    return account;
}

uint64_t account_find_key(const struct broker *broker, const struct account *account, struct slice shown)
{
    const struct key *key = table_find(&broker->accounts->keys, slice_of(keyring_digest(&broker->keyring, shown).text));
    return key && key->account == account ? key->number : 0;
}

bool account_admit(struct account *account, struct peer *peer, uint64_t key_number, struct error *error)
{
    if (!quota_check(account, QUOTA_CONNECTIONS, account->peer_count + 1, error))
        return false;
    peer->account = account;
    peer->key_number = key_number;
    list_append(&account->peers, &peer->of_account);
    account->peer_count++;
    return true;
}

void account_release(struct peer *peer)
{
    if (peer->account)
        peer->account->peer_count--;
    peer->account = NULL;
    list_remove(&peer->of_account);
}

static void forget_keys(struct accounts *accounts)
{
    TABLE_EACH (struct key, key, &accounts->keys) {
        table_remove(&accounts->keys, &key->entry);
        slice_free(&key->entry.key);
        free(key);
    }
    TABLE_EACH (struct account, account, &accounts->table)
        account->key_count = 0;
}

/* Terms that this release cannot read allow nothing. */
static void take_tenant(struct accounts *accounts, struct json record, struct arena *arena)
{
    struct tenant tenant;
    struct error ignored;
    if (!tenant_read(scan_string(scan_get(record, "tenant"), arena), &tenant, &ignored))
        return;
    struct account *account = table_find(&accounts->table, slice_of(tenant.name));
    if (!account) {
        account = memory_zeroed(sizeof *account);
        account->tenant = tenant;
        list_init(&account->peers);
        table_insert(&accounts->table, &account->entry, slice_of(account->tenant.name));
    }
    unsigned grants_before = account->terms.grants;
    if (!terms_read(record, &account->terms, &ignored))
        account->terms = (struct terms){ 0 };
    if (account->terms.grants & ~grants_before & GRANT_HARNESS)
        harness_recover(accounts->watcher.broker, &tenant);
}

static void take_key(struct accounts *accounts, struct json record, struct arena *arena)
{
    struct account *account = table_find(&accounts->table, scan_string(scan_get(record, "tenant"), arena));
    if (!account)
        return;
    struct key *key = memory_zeroed(sizeof *key);
    *key = (struct key){ .account = account, .number = strtoull(scan_text(scan_get(record, "id"), arena), NULL, 16) };
    table_insert(&accounts->keys, &key->entry, slice_copy(scan_string(scan_get(record, "digest"), arena)));
    account->key_count++;
}

static bool has_key(const struct accounts *accounts, uint64_t number)
{
    TABLE_EACH (struct key, key, &accounts->keys)
        if (key->number == number)
            return true;
    return false;
}

static void send_away(struct peer *peer, enum close_code code, const char *reason)
{
    peer_dismiss(peer, code, reason);
    /* One that was closing already has been left as it was. */
    peer_leave(peer);
}

static void enforce(struct accounts *accounts, struct account *account)
{
    LIST_EACH (struct peer, peer, &account->peers, of_account)
        if (!account->key_count || (peer->key_number && !has_key(accounts, peer->key_number)))
            send_away(peer, CLOSE_POLICY, "the key has been revoked");
    if (account->key_count)
        return;
    table_remove(&accounts->table, &account->entry);
    free(account);
}

static void take_copy(struct accounts *accounts, struct json copy)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice version = scan_string(scan_get(copy, "version"), &arena);
    accounts->heard_ms = uv_now(&accounts->watcher.broker->loop);
    if (slice_equals(version, buffer_slice(&accounts->version)))
        return;
    accounts->version.size = 0;
    buffer_append(&accounts->version, version);
    forget_keys(accounts);
    SCAN_EACH (entry, scan_get(copy, "tenants"))
        take_tenant(accounts, entry.value, &arena);
    SCAN_EACH (entry, scan_get(copy, "keys"))
        take_key(accounts, entry.value, &arena);
    TABLE_EACH (struct account, account, &accounts->table)
        enforce(accounts, account);
}

static void ask(struct peer *watcher)
{
    struct broker *broker = watcher->broker;
    BUFFER_AUTO struct buffer params = { 0 }, request = { 0 };
    if (broker->accounts->is_asking || broker->is_stopping)
        return;
    broker->accounts->is_asking = true;
    buffer_format(&params, "{\"version\":\"%s\",\"wait\":%d}", buffer_text(&broker->accounts->version),
                  broker->cluster ? SHARED_WAIT_MS : ALONE_WAIT_MS);
    rpc_open_request(&request, 1, "key.watch", buffer_slice(&params));
    emit_close(&request, '}');
    calls_receive(watcher, buffer_slice(&request));
}

static void take_answer(struct peer *watcher)
{
    struct accounts *accounts = watcher->broker->accounts;
    struct slice text = outbox_released(&watcher->outbox);
    struct rpc_message reply;
    if (!text.size)
        return;
    rpc_read(text, &reply);
    if (reply.result.kind)
        take_copy(accounts, reply.result);
    outbox_take(&watcher->outbox, text.size);
    accounts->is_asking = false;
    if (reply.result.kind)
        ask(watcher);
    else if (watcher->broker->store.is_up)
        peer_set_deadline(watcher, RETRY_MS);
}

void accounts_start(struct broker *broker)
{
    static const struct door door = { .flush = take_answer, .expire = ask };
    struct accounts *accounts = broker->accounts = memory_zeroed(sizeof *accounts);
    table_init(&accounts->table);
    table_init(&accounts->keys);
    list_init(&accounts->rooms);
    list_init(&accounts->watchers);
    peer_init(&accounts->watcher, broker, &door);
    accounts->watcher.credential = CREDENTIAL_BROKER;
    accounts->watcher.protocol = 2;
}

void accounts_refresh(struct broker *broker)
{
    /* An answer that is on its way may be the failure that went before. */
    peer_set_deadline(&broker->accounts->watcher, RETRY_MS);
    ask(&broker->accounts->watcher);
}

void accounts_sweep(struct broker *broker)
{
    quotas_measure(broker);
    if (is_current(broker))
        return;
    TABLE_EACH (struct account, account, &broker->accounts->table)
        LIST_EACH (struct peer, peer, &account->peers, of_account)
            send_away(peer, CLOSE_TRY_LATER, "this broker cannot read the tenants' keys; try another");
}

void accounts_stop(struct broker *broker)
{
    peer_fini(&broker->accounts->watcher);
}

void accounts_free(struct broker *broker)
{
    struct accounts *accounts = broker->accounts;
    forget_keys(accounts);
    TABLE_EACH (struct account, account, &accounts->table)
        free(account);
    table_fini(&accounts->table);
    table_fini(&accounts->keys);
    buffer_fini(&accounts->version);
    free(accounts);
}
