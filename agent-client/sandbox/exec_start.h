/* Starting an exec's command, on pipes or on a terminal. */
#pragma once

#include "agent-client/sandbox/supervisor.h"

struct started {
    pid_t process;
    int input, output, errors; /* Non-blocking. A terminal is both the first and the second, and has no third. */
    bool has_terminal;
};

bool exec_start(struct service_call *call, struct started *started);
void terminal_resize(int terminal, uint64_t columns, uint64_t rows);
