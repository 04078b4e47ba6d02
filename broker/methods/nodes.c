/* The part of the method table that is about nodes. */
#include "broker/nodes/nodes.h"

#include "broker/methods/rows.h"
#include "broker/nodes/census.h"

static const char *state_of(const struct broker *broker, const struct machine *machine)
{
    return machine_is_up(machine) ? "up" : machine->absent_ms < broker->settings.node_timeout.value ? "away" : "lost";
}

static bool handle_node_list(struct call *call)
{
    struct nodes *nodes = call->broker->nodes;
    census_count(nodes);
    emit_open(call->result, "nodes", '[');
    TABLE_EACH (struct machine, machine, &nodes->machines) {
        if (!machine->name.size && !machine->own_count)
            continue;
        emit_open(call->result, NULL, '{');
        emit_text(call->result, "id", node_id_text(machine->id, &call->arena));
        emit_text(call->result, "state", state_of(call->broker, machine));
        emit_number(call->result, "sandboxes", census_used(nodes, machine));
        if (machine->id & NODE_ATTACHED && machine_is_up(machine))
            emit_text(call->result, "broker", node_id_text(machine->via ?: nodes->own->id, &call->arena));
        machine_emit(machine, call->result);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    return true;
}

static bool handle_describe(struct call *call)
{
    struct machine *machine = machine_of_peer(call->peer);
    if (!machine)
        return fail(call->error, STATUS_UNAVAILABLE, "this actor is not attached");
    machine_read(machine, call->envelope->params);
    census_report(call->broker->nodes);
    return call_ok(call);
}

static bool handle_report(struct call *call)
{
    census_take_report(call->broker->nodes, call->envelope->params);
    return call_ok(call);
}

const struct method node_methods[] = {
    ROW("node.list", handle_node_list, KEY, METHOD_GLOBAL),
    ROW("node.report", handle_report, CREDENTIAL_BROKER, METHOD_GLOBAL),
    ROW("actor.describe", handle_describe, ACTOR, METHOD_GLOBAL),
    { 0 },
};
