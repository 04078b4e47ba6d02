/* A broker's whole state as one archive; see docs/operations.md. Both functions block, and run outside the broker. */
#pragma once

#include "broker/settings.h"

/* In the archive, beside the areas of stage.h. */
#define MANIFEST_FILE "backup.json" /* format, release, createdAt, sessions, and masterKey: its fingerprint. */
#define JOURNALS_FILE "journals"

enum {
    BACKUP_FORMAT = 1,
};

/*
 * The settings' directories must be canonical. Unless the broker `is_running`, the caller has claimed its directory.
 * Each gives the manifest.
 */
bool backup_write(const struct settings *settings, bool is_running, int archive, struct json *manifest,
                  struct arena *arena, struct error *error);
/* Refuses a directory or a Redis that is in use. The caller has claimed the directory. */
bool backup_restore(const struct settings *settings, int archive, struct json *manifest, struct arena *arena,
                    struct error *error);
