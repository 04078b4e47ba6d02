/* The provider actor's requests. What takes time gets a worker, so that the supervisor itself never waits. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/sandbox/forwarder.h"
#include "agent-client/sandbox/offspring.h"
#include "agent-client/sandbox/supervisor.h"
#include "common/file.h"
#include "common/process.h"

enum {
    WORKERS_MAX = 1024,
    REQUEST_PATIENCE_MS = 5000,
    WORKER_PATIENCE_MS = 10 * 60 * 1000,
    /* A worker keeps these and DESCRIPTOR_ACTIVITY. */
    WORKER_CONDUIT = 3,
    WORKER_LISTENER = 4,
};

void note_activity(void)
{
    ssize_t ignored = pwrite(DESCRIPTOR_ACTIVITY, "", 1, 0);
    (void)ignored;
}

static bool update_stopped(const struct supervisor *supervisor)
{
    int number = supervisor->is_asleep || supervisor->holder >= 0 ? SIGSTOP : SIGCONT;
    if (getpid() == 1)
        kill(-1, number);
    else
        offspring_signal(number);
    note_activity();
    return true;
}

static bool serve_sleep(struct service_call *call)
{
    call->supervisor->is_asleep = true;
    return update_stopped(call->supervisor);
}

static bool serve_wake(struct service_call *call)
{
    call->supervisor->is_asleep = false;
    return update_stopped(call->supervisor);
}

static bool serve_hold(struct service_call *call)
{
    if (call->supervisor->holder >= 0)
        return fail(&call->error, STATUS_WRONG_STATE, "another snapshot of the sandbox is being made");
    call->supervisor->holder = fcntl(call->conduit.socket, F_DUPFD_CLOEXEC, 0);
    return call->supervisor->holder >= 0 ? update_stopped(call->supervisor)
                                         : fail_errno(&call->error, "cannot hold the sandbox");
}

void service_release_hold(struct supervisor *supervisor)
{
    descriptor_close(&supervisor->holder);
    update_stopped(supervisor);
}

static bool serve_go(struct service_call *call)
{
    call->supervisor->awaits_files = false;
    return true;
}

static bool serve_renew(struct service_call *call)
{
    call->supervisor->deadline_ms = steady_deadline(scan_number(scan_get(call->request, "deadline")));
    return true;
}

static bool serve_expose(struct service_call *call)
{
    if (!forwarder_to_port(call->listener, (unsigned)scan_number(scan_get(call->request, "port")), &call->error))
        return false;
    call->listener = -1;
    return true;
}

static const struct service {
    const char *name;
    bool (*run)(struct service_call *call);
    enum {
        IN_SUPERVISOR,
        IN_WORKER,
        AS_USER
    } place;
} services[] = {
    { "exec", serve_exec, IN_WORKER },
    { "stat", serve_stat, AS_USER },
    { "read", serve_read, AS_USER },
    { "write", serve_write, AS_USER },
    { "pack", serve_pack, AS_USER },
    { "unpack", serve_unpack, AS_USER },
    { "list", serve_list, AS_USER },
    { "packSome", serve_pack_some, AS_USER },
    { "remove", serve_remove, AS_USER },
    { "go", serve_go },
    { "expose", serve_expose },
    { "renew", serve_renew },
    { "sleep", serve_sleep },
    { "wake", serve_wake },
    { "hold", serve_hold },
};

static bool choose_account(struct service_call *call)
{
    const struct account *own = &call->supervisor->account;
    const char *name = scan_text(scan_get(call->request, "user"), &call->arena);
    call->account = *own;
    if (!*name)
        return true;
    bool is_found = account_find(name, &call->account, &call->arena, &call->error);
    if (scan_is_true(scan_get(call->supervisor->launch, "hasUsers"))) {
        if (is_found && call->account.user != own->user)
            account_export(&call->account, true);
        return is_found;
    }
    bool is_own = is_found && call->account.user == own->user;
    call->account = *own;
    return is_own || fail(&call->error, STATUS_UNSUPPORTED,
                          "this provider has one user in a sandbox, here '%s'; choose it when creating one", own->name);
}

/* It stays as hard to inspect as the supervisor, and holds none of that one's descriptors. */
static _Noreturn void work(struct service_call *call, const struct service *service)
{
    const int kept[] = { -1,
                         -1,
                         -1,
                         [WORKER_CONDUIT] = call->conduit.socket,
                         [WORKER_LISTENER] = call->listener,
                         -1,
                         [DESCRIPTOR_ACTIVITY] = DESCRIPTOR_ACTIVITY };
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (!process_place_descriptors(kept, COUNT_OF(kept)))
        _exit(1);
    call->conduit = conduit_on(WORKER_CONDUIT, -1, WORKER_PATIENCE_MS);
    call->listener = WORKER_LISTENER;
    note_activity();
    bool stays = service->place != AS_USER || scan_is_true(scan_get(call->request, "asSupervisor"));
    bool succeeded = choose_account(call) &&
                     (stays || account_assume(&call->account) || fail_errno(&call->error, "cannot change user")) &&
                     service->run(call);
    if (!succeeded)
        conduit_conclude(&call->conduit, &call->error);
    _exit(0);
}

static bool start_worker(struct service_call *call, const struct service *service)
{
    struct supervisor *supervisor = call->supervisor;
    if (supervisor->is_asleep)
        return fail(&call->error, STATUS_WRONG_STATE, "the sandbox is asleep; wake it first");
    if (supervisor->holder >= 0)
        return fail(&call->error, STATUS_WRONG_STATE, "a snapshot of the sandbox is being made");
    if (BUFFER_COUNT(&supervisor->workers, pid_t) == WORKERS_MAX)
        return fail(&call->error, STATUS_LIMIT_REACHED, "a sandbox may have %d commands and transfers at once",
                    WORKERS_MAX);
    pid_t worker = fork();
    if (worker == 0)
        work(call, service);
    if (worker > 0)
        BUFFER_PUSH(&supervisor->workers, worker);
    return worker > 0 || fail_errno(&call->error, "cannot start a process in the sandbox");
}

void service_note_child(struct supervisor *supervisor, pid_t process, int wait_status)
{
    pid_t *workers = BUFFER_ITEMS(&supervisor->workers, pid_t);
    for (size_t count = BUFFER_COUNT(&supervisor->workers, pid_t), index = 0; index < count; index++)
        if (workers[index] == process && WIFSTOPPED(wait_status)) {
            /* A command that stopped its worker would have no timeout. */
            if (!supervisor->is_asleep && supervisor->holder < 0)
                kill(process, SIGCONT);
        } else if (workers[index] == process) {
            workers[index] = workers[count - 1];
            supervisor->workers.size -= sizeof(pid_t);
            return;
        }
}

static bool serve(struct service_call *call)
{
    const struct service *service = services;
    while (service < services + COUNT_OF(services) &&
           !scan_string_is(scan_get(call->request, "do"), slice_of(service->name)))
        service++;
    if (service == services + COUNT_OF(services))
        return fail(&call->error, STATUS_UNSUPPORTED, "the sandbox was started by a release that cannot do this");
    if (call->supervisor->cause)
        return fail(&call->error, STATUS_WRONG_STATE, "the sandbox is ending");
    if (service->place != IN_SUPERVISOR)
        return start_worker(call, service);
    if (!service->run(call))
        return false;
    conduit_conclude(&call->conduit, NULL);
    return true;
}

void service_accept(struct supervisor *supervisor)
{
    struct service_call call = { supervisor,
                                 .conduit = conduit_on(accept4(DESCRIPTOR_SERVICE, NULL, NULL, SOCK_CLOEXEC), -1,
                                                       REQUEST_PATIENCE_MS) };
    int received[2] = { -1, -1 };
    setsockopt(call.conduit.socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ REQUEST_PATIENCE_MS / 1000 },
               sizeof(struct timeval));
    bool has_request = descriptors_receive(call.conduit.socket, received, COUNT_OF(received)) > 0;
    call.request = channel_read_json(received[0], &call.arena);
    call.listener = received[1];
    if (has_request && !serve(&call))
        conduit_conclude(&call.conduit, &call.error);
    descriptor_close(&received[0]);
    descriptor_close(&call.listener);
    conduit_fini(&call.conduit);
    arena_fini(&call.arena);
}
