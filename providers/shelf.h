/*
 * Volumes and snapshots: what outlasts a sandbox on the node where it was made. Each has a directory in the data
 * directory, and exists from the moment that has a description.
 */
#pragma once

#include "common/actor.h"
#include "providers/provider.h"

#define SHELF_DESCRIPTION "about"
#define SHELF_FILES "files"

enum shelf {
    SHELF_VOLUMES,
    SHELF_SNAPSHOTS,
};

struct shelved {
    struct arena *arena;
    enum shelf shelf;
    const char *data_dir;   /* The node's, which has its id and its wallet's ledger. */
    const char *tenant_dir; /* Which has the shelf. */
    const char *name, *directory;
    int cancelled;
    int claim; /* Locked from shelf_claim to shelf_publish. */
    /* Set by shelf_find. */
    struct json about;
    const struct provider *provider;
};

const char *shelf_directory(const char *tenant_dir, enum shelf shelf, struct arena *arena);
/* "volume" or "snapshot". */
const char *shelf_noun(enum shelf shelf);
bool shelf_locate(struct shelved *shelved, const struct actor_job *job, enum shelf shelf, const char *name,
                  struct arena *arena, struct error *error);
/* STATUS_NOT_FOUND if there is none. With a `provider`, it must be that one's. */
bool shelf_find(struct shelved *shelved, const struct provider *provider, struct error *error);

/* Takes the name; shelf_publish then describes it if it `is_made`, and otherwise gives the name up and returns false.
 */
bool shelf_claim(struct shelved *shelved, const struct provider *provider, struct error *error);
/* `more` is empty, or further members of the description after a comma. */
bool shelf_publish(struct shelved *shelved, const struct provider *provider, bool is_made, struct slice more,
                   struct error *error);
/* Whether it is half made, by an actor that has died. */
bool shelf_is_abandoned(const struct shelved *shelved);
/* One that is not there is fine. */
bool shelf_remove(const struct shelved *shelved, struct error *error);
