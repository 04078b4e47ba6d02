#include "broker/cli/own_session.h"

#include <sys/wait.h>

#include "broker/cli/cli.h"
#include "broker/data_directory.h"
#include "common/process.h"

enum {
    RETRY_MS = 5,
    HANDOVER_PATIENCE_MS = 10000,
    EXIT_PATIENCE_MS = 5000,
};

/* While the data directory has an owner that does not answer, another run's broker is starting or stopping. */
static bool find_broker(struct own_session *own, struct invocation *invocation)
{
    for (uint64_t until_ms = clock_steady_ms() + HANDOVER_PATIENCE_MS; !cli_open(invocation, NULL);
         clock_sleep_ms(RETRY_MS)) {
        if (cli_given_url(invocation) || error_of(invocation)->status != STATUS_UNAVAILABLE)
            return false;
        if (!clock_left_ms(until_ms) || !data_directory_owner(cli_data_directory(invocation)))
            return cli_start_broker(
                invocation, (struct words){ (const char *[]){ "--until-idle", "--listen", "127.0.0.1:0", NULL }, 3 },
                &own->broker);
    }
    return true;
}

bool own_session_open(struct own_session *own, struct invocation *invocation, const char *id)
{
    if (!process_take_stop_signals(&own->signals, error_of(invocation)) || !find_broker(own, invocation))
        return false;
    emit_text(&invocation->params, "sessionId", id);
    if (!invoke_once(invocation, "session.create"))
        return false;
    /* A broker that stops when idle must not be left without a connection. */
    struct client holder = invocation->client;
    invocation->client = (struct client){ .wire = NO_WIRE };
    own->is_open = cli_open(invocation, id);
    invocation->client.interrupt = own->signals;
    client_fini(&holder);
    return own->is_open;
}

bool own_broker_open(struct own_session *own, struct invocation *invocation)
{
    own->is_open = process_take_stop_signals(&own->signals, error_of(invocation)) && find_broker(own, invocation);
    invocation->client.interrupt = own->signals;
    return own->is_open;
}

bool own_broker_run(struct invocation *invocation, bool (*work)(struct invocation *invocation))
{
    struct own_session own = { 0 };
    bool has_succeeded = own_broker_open(&own, invocation) && work(invocation);
    own_session_leave(&own, invocation);
    return has_succeeded;
}

bool own_session_close(struct own_session *own, struct invocation *invocation)
{
    while (process_read_signal(own->signals))
        continue;
    return cli_close_session(invocation);
}

void own_session_leave(struct own_session *own, struct invocation *invocation)
{
    struct error kept = *error_of(invocation);
    if (own->broker <= 0 || !own->is_open)
        return;
    bool will_stop = invoke(invocation, "broker.status") && !scan_number(scan_get(invocation->result, "sandboxes")) &&
                     scan_number(scan_get(invocation->result, "sessionsInUse")) <= 1;
    wire_close(&invocation->client.wire);
    for (uint64_t until_ms = clock_steady_ms() + EXIT_PATIENCE_MS;
         will_stop && clock_left_ms(until_ms) && waitpid(own->broker, NULL, WNOHANG) == 0;)
        clock_sleep_ms(RETRY_MS);
    *error_of(invocation) = kept;
}
