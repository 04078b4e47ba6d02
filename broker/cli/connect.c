/* Finding the broker, its key and the session. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "broker/cli/cli.h"
#include "broker/data_directory.h"
#include "broker/tls/dial.h"
#include "common/file.h"
#include "common/process.h"
#include "session/harness/harness_actor.h"

enum {
    PATIENCE_MS = 15000,
    /* A wait rides out a restart of the broker, but not its being gone for good. */
    WAITING_PATIENCE_MS = 5 * 60 * 1000,
    LOG_TAIL_MAX = 1 << 20,
};

const char *cli_data_directory(struct invocation *invocation)
{
    return data_directory_locate(invocation->flags.data_dir, &invocation->arena);
}

const char *cli_given_url(const struct invocation *invocation)
{
    return invocation->flags.url ?: invocation->flags.data_dir ? NULL : variable("SHOAL_URL");
}

/* The data directory's key is for the broker on this machine, and goes nowhere else. */
static bool is_local(const char *url)
{
    struct endpoint endpoint;
    struct address address;
    struct error ignored;
    bool is_list = strchr(url, ',') && strncmp(url, "unix:", strlen("unix:")) != 0;
    return !is_list && endpoint_parse(url, &endpoint, &ignored) &&
           (!endpoint.where.host[0] ||
            (address_resolve(&endpoint.where, &address, &ignored) && address_is_loopback(&address)));
}

static const char *find_key(struct invocation *invocation, const char *url)
{
    const char *key = variable("SHOAL_API_KEY") ?: cli_given_url(invocation) ? variable("SHOAL_TOKEN") : NULL;
    if (!key && is_local(url))
        key = data_directory_api_key(cli_data_directory(invocation), false, &invocation->arena, error_of(invocation));
    if (!key)
        error_set(error_of(invocation), STATUS_UNAUTHORIZED, "no API key for %s: set SHOAL_API_KEY", url);
    return key;
}

bool cli_open(struct invocation *invocation, const char *session)
{
    struct client *client = &invocation->client;
    const char *directory = cli_data_directory(invocation), *url = cli_given_url(invocation);
    wire_dial_securely = dial;
    if (!url && !data_directory_owner(directory))
        return fail(&client->error, STATUS_UNAVAILABLE, "no broker is running for %s; start one with `shoal up`",
                    directory);
    /* The socket comes after the keys, so without it there may be no key to read yet. */
    const char *socket = arena_format(&invocation->arena, "%s/" BROKER_SOCKET, directory);
    if (!url && access(socket, F_OK) != 0)
        return fail(&client->error, STATUS_UNAVAILABLE, "the broker for %s is starting or stopping", directory);
    url = url ?: arena_format(&invocation->arena, "unix://%s", socket);
    struct client_options options = { url,
                                      session,
                                      session ? invocation->flags.as : NULL,
                                      find_key(invocation, url),
                                      .patience_ms = PATIENCE_MS,
                                      .waiting_patience_ms = WAITING_PATIENCE_MS };
    if (!options.token)
        return false;
    int interrupt = client->options.url ? client->interrupt : -1;
    client_fini(client);
    bool is_valid = client_init(client, &options);
    client->interrupt = interrupt;
    if (is_valid && client_connect(client))
        return true;
    return session && client->error.status == STATUS_UNAUTHORIZED &&
           fail_within(&client->error, "session '%s'", session);
}

const char *cli_origin(struct invocation *invocation)
{
    const struct endpoint *endpoint = &invocation->client.endpoint;
    const char *host = endpoint->where.host, *scheme = endpoint->is_secure ? "https" : "http";
    return *host ? arena_format(&invocation->arena, strchr(host, ':') ? "%s://[%s]:%s" : "%s://%s:%s", scheme, host,
                                endpoint->where.port)
                 : NULL;
}

bool cli_list_sessions(struct invocation *invocation, struct json *sessions)
{
    BUFFER_AUTO struct buffer list = { 0 };
    emit_open(&list, NULL, '[');
    for (struct json next = { SLICE("null"), KIND_NULL }; next.kind; next = scan_get(invocation->result, "next")) {
        emit_raw(&invocation->params, "after", next.text);
        if (!invoke(invocation, "session.list"))
            return false;
        SCAN_EACH (entry, scan_get(invocation->result, "sessions"))
            emit_raw(&list, NULL, entry.value.text);
    }
    emit_close(&list, ']');
    *sessions = (struct json){ slice_of(arena_text(&invocation->arena, buffer_slice(&list))), KIND_ARRAY, false };
    return true;
}

static bool is_planners_inbox(const char *session)
{
    struct slice id = slice_of(session);
    struct slice name = slice_split(&id, '-');
    return slice_is(name, INBOX_SESSION) && (!id.data || (id.size && strspn(id.data, "0123456789") == id.size));
}

/* Sessions that Shoal opens for itself do not stand in for the user's. */
static bool may_be_meant(const struct command *command, const char *id)
{
    /* It outlasts its chats. An answer alone may be for it, and must not go to another session's question instead. */
    if (is_planners_inbox(id))
        return strcmp(command->name, "reply") == 0;
    /* A run closes its session when its own agents are done, so nothing else is put there by default. */
    return command->need != NEEDS_ANY_SESSION || !slice_starts_with(slice_of(id), SLICE(RUN_SESSION_PREFIX));
}

/* The one open session; if there is none, a new one, or for a command that only looks, the one that closed last. */
static const char *choose_session(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    bool may_create = invocation->command->need == NEEDS_ANY_SESSION;
    struct json sessions;
    struct words open = { 0 };
    const char *latest = NULL, *latest_time = "";
    if (!cli_list_sessions(invocation, &sessions))
        return NULL;
    SCAN_EACH (entry, sessions) {
        const char *id = member_text(entry.value, "sessionId", arena),
                   *closed = member_text(entry.value, "closedAt", arena);
        if (!*closed && may_be_meant(invocation->command, id))
            words_add(&open, id, arena);
        if (strcmp(closed, latest_time) > 0) {
            latest = id;
            latest_time = closed;
        }
    }
    if (open.count > 1)
        error_set(error_of(invocation), STATUS_INVALID_PARAMS,
                  "%zu sessions are open, among them %s and %s; choose one with --session or SHOAL_SESSION", open.count,
                  open.items[0], open.items[1]);
    else if (open.count)
        return open.items[0];
    else if (may_create)
        return invoke_once(invocation, "session.create") ? member_text(invocation->result, "sessionId", arena) : NULL;
    else if (!latest)
        error_set(error_of(invocation), STATUS_NOT_FOUND, "there is no session; make one with `shoal session new`");
    return open.count ? NULL : latest;
}

static bool has_sandbox(struct invocation *invocation, const char *session, const char *name)
{
    emit_text(&invocation->params, "sessionId", session);
    emit_text(&invocation->params, "name", name);
    return invoke(invocation, "sandbox.get");
}

/* --session is the only place to look. Otherwise the named or open session and the standalone sandboxes both are. */
bool cli_open_sandbox(struct invocation *invocation, const char *name)
{
    const char *session = variable("SHOAL_SESSION");
    if (invocation->flags.session || (cli_given_url(invocation) && !variable("SHOAL_API_KEY") && session))
        return cli_open(invocation, invocation->flags.session ?: session);
    if (!cli_open(invocation, NULL))
        return false;
    if (session && has_sandbox(invocation, session, name))
        return cli_open(invocation, session);
    bool stands_alone = has_sandbox(invocation, NULL, name);
    if (stands_alone && !scan_get(invocation->result, "endedAt").kind)
        return true;
    /* One that has ended gives way to an agent of the same name. */
    session = session ?: choose_session(invocation);
    if (session && has_sandbox(invocation, session, name))
        return cli_open(invocation, session);
    if (!stands_alone && !session && error_of(invocation)->status == STATUS_NOT_FOUND)
        error_set(error_of(invocation), STATUS_NOT_FOUND, "there is no sandbox '%s'", name);
    return stands_alone;
}

bool cli_connect(struct invocation *invocation)
{
    const char *session = invocation->flags.session ?: variable("SHOAL_SESSION");
    if (invocation->command->need == NEEDS_SANDBOX)
        return cli_open_sandbox(invocation, operand(invocation, 0));
    if (invocation->command->need == NEEDS_WORKER && invocation->flags.workspace.agent)
        return cli_open_sandbox(invocation, invocation->flags.workspace.agent);
    if (invocation->command->need == NEEDS_BROKER)
        return cli_open(invocation, NULL);
    if (!session && (!cli_open(invocation, NULL) || !(session = choose_session(invocation))))
        return false;
    return cli_open(invocation, session);
}

/* The broker's last words are its reason. */
static bool fail_with_log(struct invocation *invocation, int log, off_t start)
{
    BUFFER_AUTO struct buffer text = { 0 };
    lseek(log, start, SEEK_SET);
    descriptor_read_all(log, LOG_TAIL_MAX, &text, error_of(invocation));
    struct slice last = SLICE("it ended without a word");
    for (struct slice rest = buffer_slice(&text); rest.size;)
        last = slice_split(&rest, '\n');
    last = slice_after(last, slice_starts_with(last, SLICE("shoal: ")) ? strlen("shoal: ") : 0);
    return fail(error_of(invocation), STATUS_FAILED, "the broker did not start: %.*s", SLICE_ARGS(last));
}

bool cli_start_broker(struct invocation *invocation, struct words options, pid_t *process)
{
    struct arena *arena = &invocation->arena;
    struct error *error = error_of(invocation);
    const char *directory = invocation->flags.data_dir = cli_data_directory(invocation);
    if (!directory_make(directory, error))
        return false;
    DESCRIPTOR_AUTO int log =
        open(arena_format(arena, "%s/" DATA_LOG, directory), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return fail_errno(error, "cannot write to %s", directory);
    off_t start = lseek(log, 0, SEEK_END);
    struct words command = { 0 };
    WORDS_ADD(&command, arena, process_own_path(arena), "serve", "--data-dir", directory);
    words_add_all(&command, options.items, arena);
    struct process_plan plan = { command.items, .descriptors = { -1, log, log }, .descriptor_count = 3,
                                 .new_session = true };
    if ((*process = process_start(&plan, error)) < 0)
        return false;
    /* Another may have started one in the same instant, which serves as well. */
    while (!cli_open(invocation, NULL)) {
        if (*process && waitpid(*process, NULL, WNOHANG) != 0)
            *process = 0;
        if (!*process && !data_directory_owner(directory))
            return fail_with_log(invocation, log, start);
        if (error->status == STATUS_INTERRUPTED || (!*process && error->status == STATUS_UNAUTHORIZED))
            return false;
        clock_sleep_ms(3);
    }
    return true;
}
