/* The workspace actor's methods, and what several of them share. */
#pragma once

#include "workspace/state/access.h"
#include "workspace/state/branch.h"

enum {
    PAGE_ROWS_DEFAULT = 1000,
    PAGE_SIZE_MAX = 512 * 1024,
    /* How long a merge waits for others' locks, unless it is told. */
    MERGE_WAIT_MS = 10 * 60 * 1000,
};

extern const struct actor_method workspace_reading_jobs[], workspace_editing_jobs[], workspace_query_jobs[],
    workspace_diff_jobs[], workspace_history_jobs[], workspace_log_jobs[], workspace_lock_jobs[],
    workspace_keeping_jobs[], workspace_collecting_jobs[], workspace_exchange_jobs[], workspace_begin_jobs[],
    workspace_save_jobs[], workspace_live_jobs[], workspace_binding_jobs[];

/* A list in the result, which is cut at `limit` rows or at a size, with `next` saying where to start again. */
struct page {
    struct workspace *workspace;
    const char *start; /* NULL for the first page. */
    const char *next;
    uint64_t count;
};

bool page_open(struct page *page, struct workspace *workspace, const char *key);
/* Counts a row, or returns false if the page is full and the next must start at `path`. */
bool page_admit(struct page *page, const char *path);
/* Returns true. */
bool page_close(struct page *page);

/* Adds the members that describe a path in the head. */
bool entry_emit_at(struct workspace *workspace, const char *path);
const char *entry_type(const char *path, struct item item);
/* Adds the entries below `path` under `key`. */
bool entries_list(struct page *page, struct workspace *workspace, const char *key, bool is_recursive);
/* Adds the log's entries under `key`, and `cursor`. */
bool log_list(struct workspace *workspace, const char *key, uint64_t *count);

/* Answers a query that has `sql`. */
bool query_sql(struct workspace *workspace);

/* Makes a transfer for the caller, names it in the result under `key`, and has `write` fill it. */
bool result_transfer(struct workspace *workspace, const char *key, bool (*write)(void *context, int descriptor),
                     void *context);

/* Of its automatic checkpoints. */
const char *run_label(struct workspace *workspace, const struct branch *branch, const char *when);
/* Adds a list's paths to `paths`. */
bool run_read_injected(struct workspace *workspace, struct json list, struct words *paths);
/* Reads the run's files from wherever the inputs say, if they do, into its tree and its `saved`. */
bool run_capture(struct workspace *workspace, struct branch *branch);
/* Adds `changes`, and the transfers that turn a sandbox's files from the one tree into the other, to the result. */
bool run_hand_over(struct workspace *workspace, struct item before, struct item after);
/* Adds the branch, and the members of its last save and its last merge, to the result. Returns true. */
bool branch_report(struct workspace *workspace, const struct branch *branch);
/* Takes `resolution` from the inputs, if it is there. */
bool branch_choose_resolution(struct workspace *workspace, struct branch *branch);
