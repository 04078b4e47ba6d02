/* The life of a db9 service. It is stored before db9 is asked, so a repeated or a racing call makes no second one. */
#pragma once

#include "providers/services/db9.h"
#include "providers/services/registry.h"

/* Returns once it is ready. `parent` is NULL unless it is a branch. The same call again takes up where one left off. */
bool provision_create(struct db9 *db9, const char *name, const struct service *parent, uint64_t timeout_ms,
                      struct service *service);
/* Makes a service of a database that db9 has already, given by id or by name. */
bool provision_adopt(struct db9 *db9, const char *database, struct service *service);
/* Brings its state up to date. */
bool provision_refresh(struct db9 *db9, struct service *service);
/* Deletes its database, and leaves the record to the caller. */
bool provision_destroy(struct db9 *db9, const struct service *service);
