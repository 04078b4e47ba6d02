/* What the files of sync/ share: the record of a run, and calls to the workspace actor about it. */
#pragma once

#include "providers/sync/sync.h"

/* In the sandbox's directory, from before the run begins until it has ended. */
#define RUN_DIRECTORY "workspace"

struct run {
    const struct subject *subject;
    struct actor_job *job;
    const char *directory, *workspace, *branch;
    enum sync_form form;
    int lock;
};

#define RUN_AUTO __attribute__((cleanup(run_close)))

/* Waits until no other job works on it. Fails with STATUS_WRONG_STATE if there is none. */
bool run_open(struct run *run, const struct subject *subject);
void run_close(struct run *run);
/* `more` is empty, or further parameters after a comma. It waits for long work, and a while for an absent actor. */
bool run_call(const struct run *run, const char *method, struct slice more, struct json *result);

/* archives.c, for a sandbox whose files only its supervisor can reach. */

/* Removes what `removedTransferId` lists and unpacks `transferId`, each if the object has it. */
bool archives_apply(const struct run *run, struct json changes);
/* Removes both transfers. */
void archives_discard(const struct run *run, struct json changes);
/* Empties the sandbox's workspace, of whatever its image or snapshot had there. */
bool archives_clear(const struct run *run);
/* Notes the files as they are now, so that later only what has changed is moved. */
bool archives_mark(const struct run *run);
bool archives_are_marked(const struct run *run);
/*
 * Saves the changes since the mark, and moves it. The mark must follow every change of the branch's tree: a file that
 * only the branch knows of could never be reported as removed.
 */
bool archives_save(const struct run *run, struct json *result);
