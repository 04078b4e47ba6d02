#include "broker/nodes/census.h"

#include "broker/cluster/cluster.h"
#include "broker/cluster/errands.h"
#include "broker/sandboxes.h"
#include "common/clock.h"
#include "common/emit.h"
#include "providers/provider.h"

enum {
    REPORTS_PER_SILENCE = 8,
};

static void count_in(struct nodes *nodes, const struct session *session)
{
    TABLE_EACH (struct member, member, &session->members) {
        const struct provider *provider = member_has_sandbox(member) ? provider_find(member->provider.data) : NULL;
        if (provider && !(provider->capabilities & CAN_RUN_REMOTELY))
            machine_at(nodes, member->home)->own_count++;
    }
}

void census_count(struct nodes *nodes)
{
    TABLE_EACH (struct machine, machine, &nodes->machines)
        machine->own_count = 0;
    TABLE_EACH (struct room, room, &nodes->broker->rooms)
        if (room_is_usable(room) && room->session->live_sandboxes)
            count_in(nodes, room->session);
}

uint64_t census_used(const struct nodes *nodes, const struct machine *machine)
{
    ARENA_AUTO struct arena arena = { 0 };
    uint64_t used = machine->own_count;
    TABLE_EACH (struct machine, other, &nodes->machines)
        if (other->counts.size && !other->absent_ms)
            used +=
                scan_number(scan_get((struct json){ other->counts, KIND_OBJECT }, node_id_text(machine->id, &arena)));
    return used;
}

static void emit_machines(const struct nodes *nodes, struct buffer *out)
{
    uint64_t now_ms = uv_now(&nodes->broker->loop);
    emit_open(out, "machines", '[');
    TABLE_EACH (struct machine, machine, &nodes->machines) {
        if (!machine->actor || !machine_is_up(machine))
            continue;
        emit_open(out, NULL, '{');
        emit_number(out, "id", machine->id);
        emit_number(out, "silentMs", machine == nodes->own ? 0 : now_ms - machine->heard_ms);
        machine_emit(machine, out);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

void census_report(struct nodes *nodes)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer report = { 0 };
    struct cluster *cluster = nodes->broker->cluster;
    if (!cluster || roster_count(&cluster->roster) < 2)
        return;
    /* Counting takes time, so unless there is a limit to keep, it is done only after a change. */
    bool must_count = nodes->has_news;
    TABLE_EACH (struct machine, machine, &nodes->machines)
        must_count |= machine->capacity.given;
    if (must_count)
        census_count(nodes);
    emit_open(&report, NULL, '{');
    emit_number(&report, "from", nodes->own->id);
    emit_machines(nodes, &report);
    emit_open(&report, "counts", '{');
    TABLE_EACH (struct machine, machine, &nodes->machines)
        emit_number_if(&report, node_id_text(machine->id, &arena), machine->own_count);
    buffer_append_text(&report, "}}");
    errands_tell_all(cluster, "node.report", buffer_slice(&report));
    nodes->reported_ms = uv_now(&nodes->broker->loop);
    nodes->has_news = false;
}

void census_tend(struct nodes *nodes)
{
    if (nodes->has_news ||
        uv_now(&nodes->broker->loop) >= nodes->reported_ms + nodes_silence_ms(nodes->broker) / REPORTS_PER_SILENCE)
        census_report(nodes);
}

/* A node that has moved may be claimed by two brokers for a while. It is with the one that heard from it last. */
static void take_claim(struct nodes *nodes, uint64_t via, struct json claim)
{
    struct broker *broker = nodes->broker;
    struct machine *machine = machine_at(nodes, scan_number(scan_get(claim, "id")));
    uint64_t now_ms = uv_now(&broker->loop),
             heard_ms = now_ms - lesser(scan_number(scan_get(claim, "silentMs")), now_ms);
    bool was_up = machine_is_up(machine);
    if (machine == nodes->own || (was_up && machine->via != via && heard_ms <= machine->heard_ms))
        return;
    if (was_up && machine->actor)
        actors_detach(broker, machine->actor->connection_id);
    if (!was_up || machine->via != via)
        sandboxes_watch_soon(broker);
    machine->actor = NULL;
    machine->via = via;
    machine->is_reported = true;
    machine->heard_ms = heard_ms;
    machine_read(machine, claim);
}

static bool lists(struct json claims, uint64_t id)
{
    SCAN_EACH (entry, claims)
        if (scan_number(scan_get(entry.value, "id")) == id)
            return true;
    return false;
}

void census_take_report(struct nodes *nodes, struct json report)
{
    struct json claims = scan_get(report, "machines");
    uint64_t via = scan_number(scan_get(report, "from"));
    slice_replace(&machine_at(nodes, via)->counts, scan_get(report, "counts").text);
    SCAN_EACH (entry, claims)
        take_claim(nodes, via, entry.value);
    TABLE_EACH (struct machine, machine, &nodes->machines)
        if (machine->via == via && !lists(claims, machine->id))
            machine->is_reported = false;
}
