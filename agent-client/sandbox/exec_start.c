#include "agent-client/sandbox/exec_start.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/process.h"

struct child {
    const struct account *account;
    int terminal; /* Or -1. */
};

static bool prepare_child(const void *context)
{
    const struct child *child = context;
    /* Without its worker a command would have no timeout. This comes last, as a change of user clears it. */
    return (child->terminal < 0 || ioctl(child->terminal, TIOCSCTTY, 0) == 0) && account_assume(child->account) &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

void terminal_resize(int terminal, uint64_t columns, uint64_t rows)
{
    ioctl(terminal, TIOCSWINSZ,
          &(struct winsize){ .ws_col = (uint16_t)lesser(columns, UINT16_MAX),
                             .ws_row = (uint16_t)lesser(rows, UINT16_MAX) });
}

static bool open_terminal(struct service_call *call, struct started *started, int theirs[3])
{
    if (openpty(&started->output, &theirs[0], NULL, NULL, NULL) < 0)
        return fail_errno(&call->error, "cannot open a terminal");
    terminal_resize(started->output, scan_number(scan_get(call->request, "columns")),
                    scan_number(scan_get(call->request, "rows")));
    if (call->account.user != getuid() && fchown(theirs[0], call->account.user, (gid_t)-1) < 0)
        return fail_errno(&call->error, "cannot give the terminal to its user");
    theirs[1] = dup(theirs[0]);
    theirs[2] = dup(theirs[0]);
    started->input = dup(started->output);
    started->errors = -1;
    setenv("TERM", "xterm-256color", false);
    return true;
}

static bool open_pipes(struct service_call *call, struct started *started, int theirs[3])
{
    int *ours[] = { &started->input, &started->output, &started->errors };
    for (int index = 0; index < 3; index++) {
        int ends[2];
        if (pipe(ends) < 0)
            return fail_errno(&call->error, "cannot make pipes");
        theirs[index] = ends[index != STDIN_FILENO];
        *ours[index] = ends[index == STDIN_FILENO];
        /* Another user must be able to open /dev/stdout. */
        fchmod(theirs[index], 0666);
    }
    return true;
}

bool exec_start(struct service_call *call, struct started *started)
{
    struct arena *arena = &call->arena;
    const char *directory = scan_text(scan_get(call->request, "cwd"), arena);
    struct child child = { &call->account };
    struct process_plan plan = { words_of(scan_get(call->request, "command"), arena).items, .descriptor_count = 3,
                                 .new_session = true, .prepare = prepare_child, .context = &child };
    SCAN_EACH (entry, scan_get(call->request, "env"))
        putenv((char *)scan_text(entry.value, arena));
    if (*directory && chdir(directory) < 0)
        return fail_file(&call->error, "cannot enter", directory);
    started->has_terminal = scan_number(scan_get(call->request, "columns"));
    if (!(started->has_terminal ? open_terminal : open_pipes)(call, started, plan.descriptors))
        return false;
    child.terminal = started->has_terminal ? plan.descriptors[0] : -1;
    started->process = process_start(&plan, &call->error);
    const int ours[] = { started->input, started->output, started->errors };
    for (int index = 0; index < 3; index++) {
        close(plan.descriptors[index]);
        fcntl(ours[index], F_SETFL, O_NONBLOCK);
    }
    return started->process > 0;
}
