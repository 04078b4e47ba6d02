/* The system calls that a local sandbox is denied. */
#pragma once

#include "common/error.h"

/* A file that holds the filter, as bubblewrap takes it; -1 on failure. */
int seccomp_filter_open(struct error *error);
