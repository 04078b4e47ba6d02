#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "broker/cluster/cluster.h"
#include "common/file.h"
#include "common/log.h"

enum {
    STRANGERS_MAX = 64, /* Connections that have not shown the key. One more ends the oldest. */
};

static struct trunk *trunk_new(struct cluster *cluster, int socket, struct tenure called)
{
    struct trunks *trunks = &cluster->trunks;
    struct trunk *trunk = memory_zeroed(sizeof *trunk);
    char host[TENURE_SIZE];
    tenure_write(called.term ? called : cluster->roster.own, host);
    *trunk = (struct trunk){
        .channel = { .on_input = strands_receive, .key = keyring_link_key(&cluster->broker->keyring, host) },
        .cluster = cluster,
        .tenure = called,
    };
    trunks->tls = trunks->tls ?: channel_context_new();
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    channel_open(&trunk->channel, &cluster->broker->loop, trunks->tls, socket, called.term);
    table_init(&trunk->strands);
    list_append(&trunks->all, &trunk->link);
    return trunk;
}

static void limit_strangers(struct trunks *trunks)
{
    struct trunk *oldest = NULL;
    size_t count = 0;
    LIST_EACH (struct trunk, trunk, &trunks->all, link)
        if (!trunk->tenure.term && !trunk->channel.is_ready && !count++)
            oldest = trunk;
    if (count > STRANGERS_MAX)
        channel_fail(&oldest->channel, "too many strangers");
}

static void on_acceptable(uv_poll_t *watcher, int status, int events)
{
    struct cluster *cluster = watcher->data;
    int socket = accept4(cluster->trunks.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED)
        uv_poll_stop(watcher);
    if (socket < 0)
        return;
    trunk_new(cluster, socket, (struct tenure){ 0 });
    limit_strangers(&cluster->trunks);
}

static const char *describe(const struct address *host, const struct address *port, struct arena *arena)
{
    struct host_and_port where = { 0 };
    getnameinfo((const struct sockaddr *)&host->storage, host->size, where.host, sizeof where.host, NULL, 0,
                NI_NUMERICHOST);
    getnameinfo((const struct sockaddr *)&port->storage, port->size, NULL, 0, where.port, sizeof where.port,
                NI_NUMERICSERV);
    return arena_format(arena, host->storage.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", where.host, where.port);
}

static bool resolve(const char *text, const char *default_port, bool keeps_port, struct address *address,
                    struct error *error)
{
    struct host_and_port where;
    if (!address_split(slice_of(text), default_port, &where, error))
        return false;
    if (!keeps_port)
        strcpy(where.port, "0");
    return address_resolve(&where, address, error);
}

/* As numbers, so that no other broker has to look a name up. */
static bool choose_advertised(struct cluster *cluster, struct error *error)
{
    struct trunks *trunks = &cluster->trunks;
    struct broker *broker = cluster->broker;
    const char *bound = describe(&trunks->address, &trunks->address, &broker->arena);
    struct address given;
    if (broker->settings.advertise &&
        !resolve(broker->settings.advertise, strrchr(bound, ':') + 1, true, &given, error))
        return fail_within(error, "--advertise");
    if (broker->settings.advertise)
        trunks->advertised = describe(&given, &given, &broker->arena);
    else if (strncmp(bound, "0.0.0.0:", 8) != 0 && strncmp(bound, "[::]:", 5) != 0)
        trunks->advertised = bound;
    return true;
}

bool trunks_start(struct cluster *cluster, struct error *error)
{
    struct trunks *trunks = &cluster->trunks;
    const struct settings *settings = &cluster->broker->settings;
    struct address *address = &trunks->address;
    list_init(&trunks->all);
    if (!resolve(settings->link ?: settings->listen, "0", settings->link, address, error))
        return fail_within(error, "--link");
    trunks->listener = address_listen(address);
    if (trunks->listener < 0)
        return fail_errno(error, "cannot listen for other brokers on %s", settings->link ?: settings->listen);
    getsockname(trunks->listener, (struct sockaddr *)&address->storage, &address->size);
    trunks->watcher = watcher_new(&cluster->broker->loop, trunks->listener, cluster);
    return choose_advertised(cluster, error);
}

/* On every interface, it gives the one that leads to Redis, which the others reach too. */
const char *trunks_address(struct cluster *cluster, struct arena *arena)
{
    struct trunks *trunks = &cluster->trunks;
    struct address local = { .size = sizeof local.storage };
    if (trunks->advertised)
        return trunks->advertised;
    if (getsockname(cluster->broker->store.servers.main->redis.socket, (struct sockaddr *)&local.storage, &local.size) <
            0 ||
        local.storage.ss_family == AF_UNIX)
        local = address_on_loopback(trunks->address.storage.ss_family, 0);
    return describe(&local, &trunks->address, arena);
}

struct trunk *trunk_to(const struct cluster *cluster, uint64_t node)
{
    LIST_EACH (struct trunk, trunk, &cluster->trunks.all, link)
        if (trunk->tenure.term && trunk->tenure.node == node && !*trunk->channel.failure)
            return trunk;
    return NULL;
}

static void dial(struct cluster *cluster, const struct colleague *broker)
{
    struct address address;
    struct error error;
    int descriptor = resolve(broker->address, "0", true, &address, &error)
                         ? socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)
                         : -1;
    if (descriptor < 0)
        return;
    int failure = connect(descriptor, (struct sockaddr *)&address.storage, address.size) < 0 ? errno : EINPROGRESS;
    struct trunk *trunk = trunk_new(cluster, descriptor, broker->tenure);
    if (failure != EINPROGRESS)
        channel_fail(&trunk->channel, strerror(failure));
}

void trunks_tend(struct cluster *cluster)
{
    const struct roster *roster = &cluster->roster;
    LIST_EACH (struct trunk, trunk, &cluster->trunks.all, link)
        if (trunk->tenure.term && !roster_has(roster, trunk->tenure))
            channel_fail(&trunk->channel, "it has left the roster");
        else if (uv_now(&cluster->broker->loop) > trunk->channel.heard_ms + cluster->broker->settings.lease.value)
            channel_fail(&trunk->channel, "it does not answer");
        else if (trunk->tenure.term)
            strands_ping(trunk);
    if (!roster->own.term)
        return;
    if (!uv_is_active((uv_handle_t *)cluster->trunks.watcher))
        uv_poll_start(cluster->trunks.watcher, UV_READABLE, on_acceptable);
    for (size_t index = 0; index < roster_count(roster); index++) {
        const struct colleague *broker = roster_at(roster, index);
        if (broker->tenure.node != roster->own.node && !trunk_to(cluster, broker->tenure.node))
            dial(cluster, broker);
    }
}

void trunks_fail_all(struct cluster *cluster, const char *cause)
{
    LIST_EACH (struct trunk, trunk, &cluster->trunks.all, link)
        channel_fail(&trunk->channel, cause);
}

static void complain(struct cluster *cluster, const struct trunk *trunk)
{
    const struct colleague *broker = roster_find(&cluster->roster, trunk->tenure.node);
    struct error complaint;
    if (trunk->was_ready || !broker || !roster_has(&cluster->roster, trunk->tenure) || cluster->broker->is_stopping)
        return;
    error_set(&complaint, STATUS_UNAVAILABLE, "cannot reach the broker of node " NODE_FORMAT " at %s: %s",
              broker->tenure.node, broker->address, trunk->channel.failure);
    if (strcmp(complaint.text, cluster->trunks.complaint.text) != 0)
        log_warning("%s", complaint.text);
    cluster->trunks.complaint = complaint;
}

static void trunk_free(struct trunk *trunk)
{
    list_remove(&trunk->link);
    strands_break(trunk);
    channel_close(&trunk->channel);
    table_fini(&trunk->strands);
    free(trunk);
}

static bool has_news(const struct trunk *trunk)
{
    return *trunk->channel.failure || trunk->channel.is_ready != trunk->was_ready;
}

void trunks_settle(struct cluster *cluster)
{
    LIST_EACH (struct trunk, trunk, &cluster->trunks.all, link) {
        if (!has_news(trunk))
            continue;
        /* A broker joins the roster before it calls, and leaves it before it hangs up. */
        if (trunk->channel.is_ready)
            roster_refresh(cluster);
        if (*trunk->channel.failure) {
            complain(cluster, trunk);
            trunk_free(trunk);
        } else {
            trunk->was_ready = true;
            cluster_use_trunk(cluster);
        }
    }
}

bool trunks_have_work(const struct cluster *cluster)
{
    LIST_EACH (struct trunk, trunk, &cluster->trunks.all, link)
        if (has_news(trunk))
            return true;
    return false;
}

void trunks_flush(struct cluster *cluster)
{
    LIST_EACH (struct trunk, trunk, &cluster->trunks.all, link)
        channel_flush(&trunk->channel);
}

void trunks_stop(struct cluster *cluster)
{
    struct trunks *trunks = &cluster->trunks;
    trunks_flush(cluster);
    trunks_fail_all(cluster, "the broker is stopping");
    LIST_EACH (struct trunk, trunk, &trunks->all, link)
        trunk_free(trunk);
    handle_free(trunks->watcher);
    if (trunks->watcher)
        descriptor_close(&trunks->listener);
    SSL_CTX_free(trunks->tls);
}
