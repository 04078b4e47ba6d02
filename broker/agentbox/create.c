/* Making a container. The call's progress is its sandbox's serial, doubled, plus one on the try without limits. */
#include "broker/actors.h"
#include "broker/agentbox/blueprint.h"
#include "broker/sandboxes.h"
#include "common/encoding.h"
#include "common/log.h"

static const char *new_id(struct arena *arena)
{
    char digits[33];
    random_hex(digits, 32);
    return arena_format(arena, "%.8s-%.4s-4%.3s-%c%.3s-%.12s", digits, digits + 8, digits + 13, "89ab"[digits[16] & 3],
                        digits + 17, digits + 20);
}

/* What the provider cannot do was asked for by the caller, as far as AgentBox's clients can tell. */
static bool blame_request(struct error *error)
{
    if (error->status == STATUS_UNSUPPORTED)
        error->status = STATUS_INVALID_PARAMS;
    return false;
}

static bool await_start(struct call *call)
{
    return call_wait(call, &call->room->waiting[CHANGE_AGENTS], JOB_PATIENCE_MS) ||
           fail(call->error, STATUS_TIMED_OUT, "the container is still starting");
}

static bool start(struct call *call, const char *id, bool has_default_limits)
{
    BUFFER_AUTO struct buffer record = { 0 }, spawn = { 0 };
    struct blueprint blueprint;
    if (!blueprint_read(call, has_default_limits, &blueprint))
        return false;
    blueprint.id = id;
    blueprint_emit_record(&blueprint, &record);
    blueprint_emit_spawn(&blueprint, &spawn);
    bool has_started = container_store(call, slice_of(arena_format(&call->arena, CONTAINER_PREFIX "%s", blueprint.id)),
                                       buffer_slice(&record)) &&
                       spawn_for_broker(call, (struct json){ buffer_slice(&spawn), KIND_OBJECT });
    containers_prune(call);
    call->progress = call->session->last_member_serial * 2 + !has_default_limits;
    return has_started ? await_start(call) : blame_request(call->error);
}

static struct member *find_own(const struct call *call)
{
    TABLE_EACH (struct member, member, &call->session->members)
        if (member->serial == call->progress / 2)
            return member;
    return NULL;
}

/* A limit that nobody asked for does not keep a container from starting where cgroups are out of reach. */
static bool take_failure(struct call *call, const struct container *container)
{
    struct member *member = container->member;
    const char *id = arena_text(&call->arena, container_id(container));
    bool is_unsupported = member->is_unsupported && !member->stop_reason.size;
    error_set(call->error, is_unsupported ? STATUS_INVALID_PARAMS : STATUS_SPAWN_FAILED,
              "cannot start the container: %s", member->completion.summary.data ?: member->ending.reason.data);
    container_forget(call, member);
    if (!is_unsupported || call->progress % 2)
        return false;
    log_warning("%s; trying without the default limits", call->error->text);
    return start(call, id, false);
}

bool handle_container_create(struct call *call)
{
    if (!containers_check_session(call) || !actor_check_attached(call->broker, PROVIDER_ACTOR, call->error))
        return false;
    if (!call->progress)
        return start(call, new_id(&call->arena), true);
    struct container container;
    if (!container_of(call->session, find_own(call), &container))
        return fail(call->error, STATUS_SPAWN_FAILED, "the container was deleted while it started");
    if (container.member->phase == PHASE_STARTING)
        return await_start(call);
    if (container.member->phase == PHASE_ENDED)
        return take_failure(call, &container);
    container_render(&container, call->result);
    return true;
}
