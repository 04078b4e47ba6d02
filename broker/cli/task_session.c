#include <sys/wait.h>

#include "broker/cli/cli.h"
#include "broker/cli/task_run.h"
#include "broker/data_directory.h"
#include "common/process.h"

enum {
    RETRY_MS = 5,
    HANDOVER_PATIENCE_MS = 10000,
    EXIT_PATIENCE_MS = 5000,
};

/* While the data directory has an owner that does not answer, another run's broker is starting or stopping. */
static bool find_broker(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    for (uint64_t until_ms = clock_steady_ms() + HANDOVER_PATIENCE_MS; !cli_open(invocation, NULL);
         clock_sleep_ms(RETRY_MS)) {
        if (cli_given_url(invocation) || error_of(invocation)->status != STATUS_UNAVAILABLE)
            return false;
        if (!clock_left_ms(until_ms) || !data_directory_owner(cli_data_directory(invocation)))
            return cli_start_broker(
                invocation, (struct words){ (const char *[]){ "--until-idle", "--listen", "127.0.0.1:0", NULL }, 3 },
                &run->own_broker);
    }
    return true;
}

bool task_session_open(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    if (!process_take_stop_signals(&run->signals, error_of(invocation)) || !find_broker(run))
        return false;
    emit_text(&invocation->params, "sessionId", run->projects.session);
    if (!invoke_once(invocation, "session.create"))
        return false;
    /* A broker that stops when idle must not be left without a connection. */
    struct client holder = invocation->client;
    invocation->client = (struct client){ .wire = NO_WIRE };
    run->has_session = cli_open(invocation, run->projects.session);
    invocation->client.interrupt = run->signals;
    client_fini(&holder);
    return run->has_session;
}

bool task_session_close(struct task_run *run)
{
    /* Only a further Ctrl-C gives up on this. */
    while (process_read_signal(run->signals))
        continue;
    return cli_close_session(run->invocation) && projects_deliver(run->invocation, &run->projects);
}

void task_session_leave(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    struct error kept = *error_of(invocation);
    if (run->own_broker <= 0 || !run->has_session)
        return;
    bool will_stop = invoke(invocation, "broker.status") && !scan_number(scan_get(invocation->result, "sandboxes")) &&
                     scan_number(scan_get(invocation->result, "sessionsInUse")) <= 1;
    wire_close(&invocation->client.wire);
    for (uint64_t until_ms = clock_steady_ms() + EXIT_PATIENCE_MS;
         will_stop && clock_left_ms(until_ms) && waitpid(run->own_broker, NULL, WNOHANG) == 0;)
        clock_sleep_ms(RETRY_MS);
    *error_of(invocation) = kept;
}
