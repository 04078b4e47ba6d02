/* A repository as a source of skills, through the git program: libgit2 can neither fetch one commit nor time out. */
#pragma once

#include "providers/skills/bundle.h"

struct git_source {
    const char *url;    /* Fit to be shown and stored. */
    const char *branch; /* Or a tag or a commit. NULL for the default one. */
    const char *user, *password;
};

/* Takes the credentials out of the URL. No error repeats the URL. */
bool git_source_init(struct git_source *source, const char *url, const char *branch, struct actor_job *job);
/* Fills the bundle with the files of that commit. */
bool git_source_fetch(const struct git_source *source, struct bundle *bundle, uint64_t timeout_ms);
