#include "broker/cli/node_commands.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/actor_threads.h"
#include "broker/cli/cli.h"
#include "broker/data_directory.h"
#include "broker/nodes/forwarder.h"
#include "broker/nodes/nodes.h"
#include "common/conduit.h"
#include "common/file.h"
#include "common/log.h"
#include "common/process.h"
#include "providers/provider.h"
#include "providers/provider_actor.h"
#include "providers/site.h"
#include "workspace/workspace_actor.h"

struct actor_flags {
    const char *attach, *data_dir, *content_dir, *name, *providers, *expose_on;
    struct number capacity;
};

static const char *derive_token(struct invocation *invocation, const char *directory)
{
    struct keyring keyring;
    const char *master_key = data_directory_master_key(directory, false, &invocation->arena, error_of(invocation));
    return master_key && keyring_init(&keyring, master_key, NULL, error_of(invocation))
               ? arena_text(&invocation->arena, slice_of(keyring_actor_token(&keyring).text))
               : NULL;
}

static bool run_until_stopped(struct invocation *invocation, const struct actor_kind *kind,
                              struct actor_options options, int signals)
{
    struct arena *arena = &invocation->arena;
    struct address address;
    if (!address_of_path(arena_format(arena, "%s/" DATA_ACTOR_SOCKET, options.data_dir), &address,
                         error_of(invocation)))
        return false;
    options.url = options.url ?: arena_format(arena, "ipc://%s", address_path(&address));
    struct actor_loop *loop = actor_loop_start(kind, &options, error_of(invocation));
    while (loop && !process_read_signal(signals))
        poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, -1);
    actor_loop_stop(loop);
    return loop;
}

static bool check_providers(const char *names, struct arena *arena, struct error *error)
{
    for (struct slice rest = slice_of(names); rest.data;)
        if (!provider_choose(arena_text(arena, slice_split(&rest, ',')), &(struct plan){ 0 }, error))
            return fail_within(error, "--providers");
    return true;
}

static bool plan_site(const struct actor_flags *flags, struct site *site, struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer about = { 0 };
    char host[HOST_NAME_MAX + 1] = "node";
    gethostname(host, sizeof host - 1);
    const char *name = flags->name ?: host, *offered = flags->providers ?: providers[0]->name;
    emit_open(&about, NULL, '{');
    emit_text(&about, "name", name);
    emit_text(&about, "providers", offered);
    emit_number(&about, "capacity", number_or(flags->capacity, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN)));
    emit_close(&about, '}');
    *site = (struct site){ .expose_on = flags->expose_on, .about = slice_of(arena_text(arena, buffer_slice(&about))) };
    unsigned port = 0;
    DESCRIPTOR_AUTO int trial = flags->expose_on ? site_expose(site, &port, error) : -1;
    if (flags->expose_on && trial < 0)
        return fail_within(error, "--expose-on %s", flags->expose_on);
    return name_check(slice_of(name), "--name", error) && check_providers(offered, arena, error);
}

static bool forward_path(struct forwarder *forwarder, const char *path, bool is_for_actor, struct error *error)
{
    /* This process holds the directory's lock, so a socket that is there is a dead one's. */
    unlink(path);
    int listener = listen_at_path(path, error);
    return listener >= 0 && (chmod(path, is_for_actor ? 0600 : 0666) == 0 || fail_file(error, "open up", path)) &&
           forwarder_serve(forwarder, listener, is_for_actor, error);
}

static bool open_sockets(struct forwarder *forwarder, const char *directory, struct site site, struct arena *arena,
                         struct error *error)
{
    const char *shown = arena_format(arena, "%s/" BROKER_SOCKET_DIRECTORY, directory);
    int loopback = site_listen(directory, &site.url, arena, error);
    return loopback >= 0 && forwarder_serve(forwarder, loopback, false, error) && site_write(directory, site, error) &&
           (chmod(shown, 0755) == 0 || fail_file(error, "open up", shown)) &&
           forward_path(forwarder, arena_format(arena, "%s/" BROKER_SOCKET, directory), false, error) &&
           forward_path(forwarder, arena_format(arena, "%s/" DATA_ACTOR_SOCKET, directory), true, error);
}

/* A workspace's jobs read and write a sandbox's files, so the node runs those too. */
static struct actor_kind kind_of_node(const char *id, struct arena *arena)
{
    const struct actor_kind *const parts[] = { &provider_actor, &workspace_actor };
    BUFFER_AUTO struct buffer tables = { 0 };
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        for (const struct actor_method *const *table = parts[index]->tables; *table; table++)
            buffer_append_bytes(&tables, (const void *)table, sizeof(void *));
    void *joined = memcpy(arena_zeroed(arena, tables.size + sizeof(void *)), buffer_text(&tables), tables.size);
    return (struct actor_kind){ arena_format(arena, NODE_KIND_PREFIX "%s", id),
                                (const struct actor_method *const *)joined };
}

static const char *find_node_token(struct invocation *invocation, const char *directory)
{
    const char *given = variable("SHOAL_NODE_TOKEN");
    if (given)
        return arena_text(&invocation->arena, slice_trimmed(slice_of(given)));
    if (variable("SHOAL_MASTER_KEY"))
        return derive_token(invocation, directory);
    error_set(error_of(invocation), STATUS_INVALID_PARAMS,
              "set SHOAL_NODE_TOKEN to what `shoal node token` prints on the broker's machine");
    return NULL;
}

static void prepare_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    signal(SIGPIPE, SIG_IGN);
}

static bool run_node(struct invocation *invocation, const char *directory, int signals)
{
    const struct actor_flags *flags = invocation->own_flags;
    struct arena *arena = &invocation->arena;
    struct error *error = error_of(invocation);
    struct site site;
    const char *token = find_node_token(invocation, directory), *id;
    prepare_process();
    if (!token || !plan_site(flags, &site, arena, error) ||
        !(directory = data_directory_claim(directory, arena, error)) ||
        !(id = data_directory_node(directory, arena, error)) ||
        !data_directory_link_content(directory, flags->content_dir ?: variable("SHOAL_CONTENT_DIR"), arena, error))
        return false;
    struct forwarder *forwarder = forwarder_new(flags->attach, token, error);
    if (!forwarder || !open_sockets(forwarder, directory, site, arena, error))
        return false;
    log_info("node %s is attaching to %s; data in %s", id, flags->attach, directory);
    struct actor_kind kind = kind_of_node(id, arena);
    return run_until_stopped(invocation, &kind, (struct actor_options){ NULL, token, directory }, signals);
}

static bool run_actor(struct invocation *invocation)
{
    const struct actor_flags *flags = invocation->own_flags;
    struct arena *arena = &invocation->arena;
    struct error *error = error_of(invocation);
    const struct actor_kind *kind = actor_kind_find(slice_of(operand(invocation, 0)));
    const char *directory = data_directory_locate(flags->data_dir, arena);
    bool is_node = slice_starts_with(slice_of(flags->attach), SLICE("http"));
    int signals;
    if (!kind)
        return fail(error, STATUS_INVALID_PARAMS, "the kinds of actor are " ACTOR_KINDS);
    if (is_node ? kind != &provider_actor
                : flags->content_dir || flags->name || flags->providers || flags->expose_on || flags->capacity.given)
        return fail(error, STATUS_INVALID_PARAMS, "a node is run by `shoal actor provider --attach https://HOST:PORT`");
    if (!log_choose_format(variable("SHOAL_LOG_FORMAT"), error) || !process_take_stop_signals(&signals, error))
        return false;
    if (is_node)
        return run_node(invocation, directory, signals);
    struct actor_options options = { flags->attach, derive_token(invocation, directory),
                                     realpath(directory, arena_zeroed(arena, PATH_MAX)) ?: directory };
    return options.token && run_until_stopped(invocation, kind, options, signals);
}

static bool run_token(struct invocation *invocation)
{
    const char *token = derive_token(invocation, cli_data_directory(invocation));
    return token && puts(token) >= 0;
}

static bool run_list(struct invocation *invocation)
{
    return invoke(invocation, "node.list") &&
           PRINT_RESULT_LIST(invocation, "nodes", "NAME", "name", "ID", "id", "STATE", "state", "SANDBOXES",
                             "sandboxes", "CAPACITY", "capacity", "PROVIDERS", "providers", "CONTENT", "seesContent");
}

#define AT(member) offsetof(struct actor_flags, member)

/* clang-format off */
const struct command node_commands[] = {
    { "actor", "KIND", "Run an actor outside the broker, or this machine as a node", run_actor, NEEDS_NOTHING, 1, 1,
      OPTIONS({ "attach", "URL", OPTION_TEXT, AT(attach), "the broker's nng URL; for a node, https:// URLs with commas" },
              { "data-dir", "DIR", OPTION_TEXT, AT(data_dir), "the broker's data directory, or the node's own (SHOAL_DATA_DIR)" },
              { "content-dir", "DIR", OPTION_TEXT, AT(content_dir), "where the node sees the broker's content directory" },
              { "capacity", "N", OPTION_COUNT, AT(capacity), "sandboxes that it runs at once (one for each processor)" },
              { "name", "NAME", OPTION_TEXT, AT(name), "what --node calls it (the host's name)" },
              { "providers", "LIST", OPTION_TEXT, AT(providers), "the providers that it offers (local)" },
              { "expose-on", "HOST", OPTION_TEXT, AT(expose_on), "its address at which sandboxes' ports are offered" }),
      .own_flags_size = sizeof(struct actor_flags) },
    { "node ls", "", "List the machines that run sandboxes", run_list, NEEDS_BROKER },
    { "node token", "", "Print the token with which a node attaches", run_token },
    { 0 },
};
/* clang-format on */
