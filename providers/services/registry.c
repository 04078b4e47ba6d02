#include "providers/services/registry.h"

#include "common/actor_state.h"
#include "common/emit.h"
#include "providers/plan.h"

#define SPACE "@services"

/* Only the broker has the master key. */
static bool ask_keyring(struct actor_job *job, const char *method, const char *given, const char **text)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json result;
    emit_open(&params, NULL, '{');
    emit_text(&params, "text", given);
    emit_close(&params, '}');
    if (!actor_ask(job, method, buffer_slice(&params), &result))
        return false;
    *text = scan_text(scan_get(result, "text"), &job->arena);
    return true;
}

static const char *text_if(struct json record, const char *key, struct arena *arena)
{
    return scan_get(record, key).kind == KIND_STRING ? scan_text(scan_get(record, key), arena) : NULL;
}

/* With only those parts of the address that are stored in clear. */
static struct service service_of(struct json record, struct arena *arena)
{
    return (struct service){ text_if(record, "name", arena),
                             text_if(record, "state", arena),
                             scan_string_is(scan_get(record, "backend"), SLICE("db9")),
                             text_if(record, "databaseId", arena),
                             text_if(record, "databaseName", arena),
                             text_if(record, "parent", arena),
                             { text_if(record, "host", arena), text_if(record, "port", arena),
                               text_if(record, "user", arena), text_if(record, "database", arena) },
                             scan_number(scan_get(record, "createdMs")) };
}

bool service_find(struct actor_job *job, const char *name, struct service *service)
{
    struct state_entry stored;
    if (!check_plain_name(name, "service", &job->error) || !state_get(job, SPACE, slice_of(name), &stored))
        return false;
    *service = service_of(stored.value, &job->arena);
    service->name = name;
    service->version = stored.version;
    const char *url = text_if(stored.value, "sealed", &job->arena);
    return !url ||
           (ask_keyring(job, "actor.unseal", url, &url) && dsn_read(url, &service->dsn, &job->arena, &job->error));
}

bool service_require(struct actor_job *job, const char *name, struct service *service)
{
    return service_find(job, name, service) &&
           (service->version ||
            fail(&job->error, STATUS_NOT_FOUND, "there is no service '%s'; `shoal service ls` lists them", name));
}

bool service_require_ready(struct actor_job *job, const char *name, struct service *service)
{
    return service_require(job, name, service) &&
           (strcmp(service->state, "ready") == 0 ||
            fail(&job->error, STATUS_WRONG_STATE, "service '%s' is not ready: its state is %s", name, service->state));
}

static bool explain_conflict(struct actor_job *job, const struct service *service)
{
    return job->error.status == STATUS_VERSION_CONFLICT &&
           fail(&job->error, service->version ? STATUS_VERSION_CONFLICT : STATUS_ALREADY_EXISTS,
                service->version ? "another call has changed service '%s'" : "there is a service '%s' already",
                service->name);
}

bool service_save(struct actor_job *job, struct service *service)
{
    BUFFER_AUTO struct buffer record = { 0 };
    const char *sealed = NULL;
    struct json result;
    if (service->dsn.host && !ask_keyring(job, "actor.seal", dsn_url(&service->dsn, &job->arena), &sealed))
        return false;
    emit_open(&record, NULL, '{');
    emit_text(&record, "sessionId", SPACE);
    emit_text(&record, "key", service->name);
    emit_number(&record, "ifVersion", service->version);
    emit_open(&record, "value", '{');
    service_emit(service, &record);
    emit_number(&record, "createdMs", service->created_ms);
    emit_text(&record, "sealed", sealed);
    buffer_append_text(&record, "}}");
    /* Not state_set, which does not say what the version has become. */
    if (!actor_ask(job, "context.set", buffer_slice(&record), &result))
        return explain_conflict(job, service);
    service->version = scan_number(scan_get(result, "version"));
    return true;
}

bool service_forget(struct actor_job *job, const struct service *service)
{
    return state_delete(job, SPACE, slice_of(service->name), IF_VERSION(service->version)) ||
           explain_conflict(job, service);
}

void service_emit(const struct service *service, struct buffer *out)
{
    const char *const texts[][2] = { { "name", service->name },
                                     { "type", "postgres" },
                                     { "backend", service->is_db9 ? "db9" : "url" },
                                     { "state", service->state },
                                     { "databaseId", service->id },
                                     { "databaseName", service->db9_name },
                                     { "parent", service->parent },
                                     { "host", service->dsn.host },
                                     { "port", service->dsn.port },
                                     { "user", service->dsn.user },
                                     { "database", service->dsn.database } };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        emit_string_if(out, texts[index][0], slice_of(texts[index][1]));
    emit_time(out, "createdAt", service->created_ms);
}

bool services_emit_all(struct actor_job *job, const char *key, struct buffer *out)
{
    struct json entries;
    if (!state_list(job, SPACE, NO_SLICE, &entries))
        return false;
    emit_open(out, key, '[');
    SCAN_EACH (entry, entries) {
        struct service service = service_of(scan_get(entry.value, "value"), &job->arena);
        emit_open(out, NULL, '{');
        service_emit(&service, out);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    return true;
}
