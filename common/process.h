/* Starting programs. Safe in a process with threads. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/memory.h"

enum {
    PROCESS_DESCRIPTORS_MAX = 96,
};

struct process_plan {
    const char *const *arguments;   /* The first is the program: a path, or a name to find on this process's PATH. */
    const char *const *environment; /* NULL inherits. */
    const char *directory;          /* NULL inherits. */
    /* What the child gets as 0, 1, 2 and so on; -1 gives /dev/null. It inherits no other descriptor. */
    int descriptors[PROCESS_DESCRIPTORS_MAX];
    int descriptor_count;
    bool new_session;
    int signal_when_orphaned; /* Sent when the starting thread ends; 0 for none. */
    /* Optional. Runs in the child, which shares this process's memory, so it may only make system calls. */
    bool (*prepare)(const void *context);
    const void *context;
};

/* Returns once the program runs, with default signal handling; -1 if it cannot, with STATUS_NOT_FOUND if missing. */
pid_t process_start(const struct process_plan *plan, struct error *error);
/* Makes these this process's 0, 1, 2 and so on, with /dev/null for -1, and closes every other. */
bool process_place_descriptors(const int *descriptors, int count);
/* Waits, and returns the status as waitpid gives it. */
int process_wait(pid_t process);
/* From now on SIGINT, SIGTERM and SIGHUP arrive on a descriptor, and so does SIGCHLD after the second call. */
bool process_take_stop_signals(int *descriptor, struct error *error);
int process_watch_children(void);
/* The next signal on such a descriptor; 0 if there is none. */
int process_read_signal(int descriptor);
/* A program's path on this process's PATH, or NULL. */
const char *process_find(const char *name, struct arena *arena);
/* This program's own path. */
const char *process_own_path(struct arena *arena);
/* "exited with code 3" or "was killed by signal 9". */
const char *process_describe_end(int wait_status, struct arena *arena);
