#include "providers/services/provision.h"

#include "common/clock.h"

enum {
    POLL_FIRST_MS = 50,
    POLL_MAX_MS = 2000,
    /* How often to look for a database that a request may have made before its reply was lost. */
    LOOKS = 5,
};

static bool is_in_state(const struct service *service, const char *state)
{
    return slice_is(slice_of(service->state), state);
}

/* db9 may show a password only once, so one that is known is kept. */
static bool note(struct db9 *db9, struct service *service, const struct db9_database *database)
{
    bool learns_address = database->dsn.host && (database->dsn.password || !service->dsn.password);
    if (service->id && is_in_state(service, database->state) &&
        !(learns_address && (!service->dsn.host || strcmp(dsn_url(&service->dsn, &db9->job->arena),
                                                          dsn_url(&database->dsn, &db9->job->arena)) != 0)))
        return true;
    service->id = database->id;
    service->db9_name = database->name;
    service->state = database->state;
    service->dsn = learns_address ? database->dsn : service->dsn;
    return service_save(db9->job, service) || fail_within(&db9->job->error, "db9's database %.100s", database->id);
}

bool provision_refresh(struct db9 *db9, struct service *service)
{
    struct db9_database database;
    if (!service->id)
        return true;
    if (db9_get(db9, service->id, &database))
        return note(db9, service, &database);
    /* A new database may not be found at first. */
    return db9->job->error.status == STATUS_NOT_FOUND &&
           (is_in_state(service, "creating") ||
            note(db9, service, &(struct db9_database){ service->id, service->db9_name, "terminated" }));
}

static bool await_ready(struct db9 *db9, struct service *service, uint64_t deadline_ms)
{
    struct actor_job *job = db9->job;
    for (uint64_t pause_ms = POLL_FIRST_MS; is_in_state(service, "creating");
         pause_ms = lesser(2 * pause_ms, POLL_MAX_MS)) {
        if (!clock_left_ms(deadline_ms))
            return fail(&job->error, STATUS_TIMED_OUT, "db9 is still creating '%s'; the same call again waits for it",
                        service->name);
        /* It is read afresh, since service.get may have noted its progress meanwhile. */
        if (!actor_sleep(job, lesser(pause_ms, (uint64_t)clock_left_ms(deadline_ms))) ||
            !service_require(job, service->name, service) ||
            (!provision_refresh(db9, service) && job->error.status != STATUS_VERSION_CONFLICT))
            return false;
    }
    return is_in_state(service, "ready") ||
           fail(&job->error, STATUS_FAILED, "db9 failed to create '%s'; `shoal service destroy %s` clears it away",
                service->name, service->name);
}

static bool recover(struct db9 *db9, struct service *service)
{
    struct actor_job *job = db9->job;
    struct error cause = job->error;
    struct db9_database database = { 0 };
    for (unsigned look = 0; look < LOOKS && actor_sleep(job, (uint64_t)POLL_FIRST_MS << look); look++)
        if (db9_find(db9, service->name, &database) && database.id)
            return note(db9, service, &database);
    service->state = "unknown";
    return service_save(job, service) &&
           fail(&job->error, STATUS_OUTCOME_UNKNOWN,
                "%.400s. It shows no database '%s' so far; the same call again looks before it asks", cause.text,
                service->name);
}

static bool order(struct db9 *db9, struct service *service, const struct service *parent)
{
    struct actor_job *job = db9->job;
    struct db9_database database;
    service->state = "creating";
    if (!service_save(job, service))
        return false;
    if (db9_create(db9, parent ? parent->id : NULL, service->name, &database))
        return note(db9, service, &database);
    if (db9->reply.may_have_acted)
        return recover(db9, service);
    struct error refusal = job->error;
    service_forget(job, service);
    job->error = refusal;
    return false;
}

/* A database of that name is this service's only if the service was stored while there was none. */
static bool obtain(struct db9 *db9, struct service *service, const struct service *parent)
{
    struct error *error = &db9->job->error;
    struct db9_database database;
    if (!db9_find(db9, service->name, &database))
        return false;
    if (database.id && !service->version)
        return fail(error, STATUS_ALREADY_EXISTS,
                    "db9 has a database '%s' already; `shoal service add %s --db9 %s` uses it", service->name,
                    service->name, service->name);
    if (database.id)
        return note(db9, service, &database);
    if (is_in_state(service, "creating"))
        return fail(
            error, STATUS_WRONG_STATE,
            "db9 is being asked for '%s' already; if that call was cut off, destroy the service and start again",
            service->name);
    return order(db9, service, parent);
}

bool provision_create(struct db9 *db9, const char *name, const struct service *parent, uint64_t timeout_ms,
                      struct service *service)
{
    uint64_t deadline_ms = clock_steady_ms() + timeout_ms;
    const char *parent_name = parent ? parent->name : NULL;
    if (!service_find(db9->job, name, service))
        return false;
    if (!service->version)
        *service = (struct service){ name, .is_db9 = true, .parent = parent_name, .created_ms = clock_wall_ms() };
    else if (!(is_in_state(service, "creating") || is_in_state(service, "unknown")) ||
             !slice_equals(slice_of(service->parent), slice_of(parent_name)))
        return fail(&db9->job->error, STATUS_ALREADY_EXISTS, "there is a service '%s' already", name);
    return (service->id || obtain(db9, service, parent)) && await_ready(db9, service, deadline_ms);
}

bool provision_adopt(struct db9 *db9, const char *database, struct service *service)
{
    struct db9_database found;
    service->is_db9 = true;
    return db9_find(db9, database, &found) &&
           (found.id || fail(&db9->job->error, STATUS_NOT_FOUND, "db9 has no database '%.100s'", database)) &&
           db9_get(db9, found.id, &found) && note(db9, service, &found);
}

bool provision_destroy(struct db9 *db9, const struct service *service)
{
    struct db9_database database = { service->id };
    return (database.id || db9_find(db9, service->name, &database)) && (!database.id || db9_delete(db9, database.id));
}
