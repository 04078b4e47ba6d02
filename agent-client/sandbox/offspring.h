/* Everything that descends from this process. It must be a subreaper, so that no orphan gets away. */
#pragma once

#include <stdint.h>

/* Returns once they have all gone. */
void offspring_kill(void);
void offspring_signal(int number);
/* The processor time that this process and they have used. */
uint64_t offspring_cpu_ms(void);
