/* The parameters of all workspace methods. Paths stay JSON until path_read has undone their spelling. */
#pragma once

#include "common/fields.h"

struct inputs {
    const char *workspace, *area, *agent, *op, *type, *encoding, *transfer_id, *progress_id, *kind, *label, *ref;
    const char *lock, *action, *branch, *mode, *resolution, *as, *host, *git_branch, *message, *offer, *sql;
    const char *service;
    struct slice data;
    struct json path, from, to, start, text, target, payload, metadata, operations, read, write;
    struct json directory, upper, file, repository, injected, removed, conflict_root;
    struct number if_match, recursive, missing_ok, overwrite, executable, limit, offset, length, after, start_line;
    struct number wait, ttl, timeout, patch, force, dry_run, revoke, git, merge, partial, delete_missing, automatic;
};

bool inputs_read(struct json object, struct inputs *inputs, struct arena *arena, struct error *error);
/* Of a workspace or a branch. */
bool inputs_check_name(const char *name, const char *what, struct error *error);
/* The place of `word` in a list that ends with NULL; no word gives 0. */
bool inputs_choose(const char *word, const char *what, const char *const *choices, size_t *choice, struct error *error);
/* An absolute path on the broker's machine. */
bool inputs_host_path(struct json string, const char *what, const char **path, struct arena *arena,
                      struct error *error);
