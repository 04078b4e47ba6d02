#include "providers/services/jobs.h"

#include "common/clock.h"
#include "common/emit.h"
#include "providers/plan.h"
#include "providers/services/binding.h"
#include "providers/services/postgres.h"
#include "providers/services/provision.h"

enum {
    CREATE_PATIENCE_MS = 5 * 60 * 1000,
    SQL_PATIENCE_MS = 30 * 1000,
    PATIENCE_MAX_MS = 50 * 60 * 1000,
    ROWS_DEFAULT = 1000,
    QUERY_ID_SIZE_MAX = 40, /* The server keeps 63 bytes of a client's name. */
};

struct inputs {
    const char *name, *type, *url, *db9, *from, *sql, *query_id;
    struct number timeout, limit, is_repeatable, lists_account;
};

/* clang-format off */
#define INPUT(name, type, member) { FIELD(name, FIELD_##type, struct inputs, member) }

static const struct field input_fields[] = {
    INPUT("name", TEXT, name), INPUT("type", TEXT, type), INPUT("url", TEXT, url), INPUT("db9", TEXT, db9),
    INPUT("from", TEXT, from), INPUT("sql", TEXT, sql), INPUT("queryId", TEXT, query_id),
    INPUT("timeoutMs", NUMBER, timeout), INPUT("limit", NUMBER, limit), INPUT("repeatable", FLAG, is_repeatable),
    INPUT("account", FLAG, lists_account), { 0 },
};
/* clang-format on */

/* The method table has seen to it that what a method needs is there. */
static bool read_inputs(struct actor_job *job, struct inputs *inputs)
{
    *inputs = (struct inputs){ 0 };
    if (!fields_read(input_fields, job->params, inputs, &job->arena, &job->error))
        return false;
    if (inputs->type && strcmp(inputs->type, "postgres") != 0)
        return fail(&job->error, STATUS_UNSUPPORTED, "the only type of service is postgres");
    if (inputs->timeout.given && (!inputs->timeout.value || inputs->timeout.value > PATIENCE_MAX_MS))
        return fail(&job->error, STATUS_INVALID_PARAMS, "the timeout must be more than 0, and at most %d minutes",
                    PATIENCE_MAX_MS / 60000);
    if (slice_of(inputs->query_id).size > QUERY_ID_SIZE_MAX)
        return fail(&job->error, STATUS_INVALID_PARAMS, "queryId may have %d bytes", QUERY_ID_SIZE_MAX);
    return !inputs->query_id || check_plain_name(inputs->query_id, "queryId", &job->error);
}

static bool show(struct actor_job *job, const struct service *service)
{
    service_emit(service, &job->result);
    return true;
}

static bool run_create(struct actor_job *job)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    struct inputs inputs;
    struct service service, parent = { 0 };
    if (!read_inputs(job, &inputs) || (inputs.from && !service_require_ready(job, inputs.from, &parent)))
        return false;
    if (inputs.from && !parent.is_db9)
        return fail(&job->error, STATUS_UNSUPPORTED, "only a db9 service can be branched, and '%s' is a URL",
                    parent.name);
    return provision_create(&db9, inputs.name, inputs.from ? &parent : NULL,
                            number_or(inputs.timeout, CREATE_PATIENCE_MS), &service) &&
           show(job, &service);
}

/* It is tried first, so that a mistake shows now and not in an agent's log. */
static bool add_url(struct actor_job *job, const struct inputs *inputs, struct service *service)
{
    ROWS_AUTO struct rows rows = { 0 };
    struct statement probe = { "SELECT 1", .timeout_ms = number_or(inputs->timeout, SQL_PATIENCE_MS) };
    service->state = "ready";
    return dsn_read(inputs->url, &service->dsn, &job->arena, &job->error) &&
           postgres_run(&service->dsn, &probe, job->cancelled, &rows, &job->error) && service_save(job, service);
}

static bool run_add(struct actor_job *job)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    struct inputs inputs;
    if (!read_inputs(job, &inputs) || !check_plain_name(inputs.name, "service", &job->error))
        return false;
    struct service service = { inputs.name, .created_ms = clock_wall_ms() };
    if (!inputs.url == !inputs.db9)
        return fail(&job->error, STATUS_INVALID_PARAMS, "give either url or db9");
    return (inputs.url ? add_url(job, &inputs, &service) : provision_adopt(&db9, inputs.db9, &service)) &&
           show(job, &service);
}

static bool list_account(struct actor_job *job)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    BUFFER_AUTO struct buffer databases = { 0 };
    if (!db9_list(&db9, &databases))
        return false;
    emit_open(&job->result, "databases", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&databases, struct db9_database); index++) {
        const struct db9_database *database = &BUFFER_ITEMS(&databases, struct db9_database)[index];
        emit_open(&job->result, NULL, '{');
        emit_text(&job->result, "id", database->id);
        emit_text(&job->result, "name", database->name);
        emit_text(&job->result, "state", database->state);
        emit_close(&job->result, '}');
    }
    emit_close(&job->result, ']');
    return true;
}

static bool run_list(struct actor_job *job)
{
    struct inputs inputs;
    return read_inputs(job, &inputs) && services_emit_all(job, "services", &job->result) &&
           (!inputs.lists_account.value || list_account(job));
}

static bool run_get(struct actor_job *job)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    struct inputs inputs;
    struct service service;
    return read_inputs(job, &inputs) && service_require(job, inputs.name, &service) &&
           provision_refresh(&db9, &service) && show(job, &service);
}

static bool take_away(struct actor_job *job, bool deletes_database)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    struct inputs inputs;
    struct service service;
    if (!read_inputs(job, &inputs) || !service_find(job, inputs.name, &service))
        return false;
    emit_boolean(&job->result, "ok", true);
    emit_boolean(&job->result, "existed", service.version);
    return !service.version || ((!deletes_database || !service.is_db9 || provision_destroy(&db9, &service)) &&
                                service_forget(job, &service));
}

static bool run_remove(struct actor_job *job)
{
    return take_away(job, false);
}

static bool run_destroy(struct actor_job *job)
{
    return take_away(job, true);
}

static bool run_sql(struct actor_job *job)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    struct inputs inputs;
    struct service service;
    if (!read_inputs(job, &inputs) || !service_require_ready(job, inputs.name, &service))
        return false;
    ROWS_AUTO struct rows rows = { number_or(inputs.limit, ROWS_DEFAULT) };
    struct statement statement = { inputs.sql, inputs.query_id, number_or(inputs.timeout, SQL_PATIENCE_MS),
                                   inputs.is_repeatable.value };
    if (!(service.is_db9 ? db9_run(&db9, service.id, &statement, &rows)
                         : postgres_run(&service.dsn, &statement, job->cancelled, &rows, &job->error)))
        return false;
    rows_emit(&rows, &job->result);
    return true;
}

static bool run_cancel(struct actor_job *job)
{
    ROWS_AUTO struct rows rows = { 0 };
    struct inputs inputs;
    struct service service;
    if (!read_inputs(job, &inputs) || !service_require_ready(job, inputs.name, &service))
        return false;
    if (service.is_db9)
        return fail(&job->error, STATUS_UNSUPPORTED, "db9 cannot cancel a statement, so it may run to its end");
    struct statement statement = { postgres_cancelling_sql(inputs.query_id, &job->arena),
                                   .timeout_ms = SQL_PATIENCE_MS };
    if (!postgres_run(&service.dsn, &statement, job->cancelled, &rows, &job->error))
        return false;
    emit_boolean(&job->result, "cancelled", rows.count);
    return true;
}

/* For the broker alone, which seals the result into the plans of a spawn. */
static bool run_resolve(struct actor_job *job)
{
    DB9_AUTO struct db9 db9 = DB9_FOR(job);
    emit_open(&job->result, "services", '[');
    SCAN_EACH (entry, scan_get(job->params, "names")) {
        struct service service;
        if (!service_require_ready(job, scan_text(entry.value, &job->arena), &service) ||
            (service.is_db9 && !service.dsn.password && !db9_lend_access(&db9, service.id, &service.dsn)))
            return false;
        binding_emit(
            &(struct binding){ service.name, "", dsn_url(&service.dsn, &job->arena), service.id, service.db9_name },
            &job->result);
    }
    emit_close(&job->result, ']');
    return true;
}

const struct actor_method service_jobs[] = {
    { "service.create", run_create },
    { "service.branch", run_create },
    { "service.add", run_add },
    { "service.list", run_list },
    { "service.get", run_get },
    { "service.remove", run_remove },
    { "service.destroy", run_destroy },
    { "service.sql", run_sql },
    { "service.cancel", run_cancel },
    { "service.resolve", run_resolve },
    { 0 },
};
