#include "broker/nodes/nodes.h"

#include "broker/cluster/cluster.h"
#include "broker/nodes/census.h"
#include "broker/sandboxes.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/log.h"

enum {
    ID_DIGITS = 12,
    SILENCE_MAX_MS = 10000,
    /* A longer gap between two looks is this broker's own absence, and is not held against others. */
    TEND_GAP_MAX_MS = 1000,
    LOST_LISTED_MS = 60 * 60 * 1000,
};

static struct machine *machine_new(struct nodes *nodes, uint64_t id)
{
    struct machine *machine = memory_zeroed(sizeof *machine);
    machine->id = id;
    table_insert(&nodes->machines, &machine->entry, table_number_key(&machine->id));
    return machine;
}

static void machine_free(struct nodes *nodes, struct machine *machine)
{
    struct slice *owned[] = { &machine->name, &machine->providers, &machine->stock, &machine->counts };
    for (size_t index = 0; index < COUNT_OF(owned); index++)
        slice_free(owned[index]);
    table_remove(&nodes->machines, &machine->entry);
    free(machine);
}

bool nodes_start(struct broker *broker)
{
    struct nodes *nodes = broker->nodes = memory_zeroed(sizeof *nodes);
    nodes->broker = broker;
    table_init(&nodes->machines);
    nodes->own = machine_new(nodes, cluster_node(broker->cluster));
    nodes->own->actor = actor_get(broker, SLICE(PROVIDER_ACTOR));
    nodes->own->name = slice_copy(SLICE(BROKER_NODE_NAME));
    nodes->own->capacity = broker->settings.capacity;
    return true;
}

void nodes_free(struct broker *broker)
{
    if (!broker->nodes)
        return;
    TABLE_EACH (struct machine, machine, &broker->nodes->machines)
        machine_free(broker->nodes, machine);
    table_fini(&broker->nodes->machines);
    free(broker->nodes);
}

struct machine *machine_at(struct nodes *nodes, uint64_t home)
{
    if (!(home & NODE_ATTACHED) && !cluster_is_abroad(nodes->broker->cluster, home))
        return nodes->own;
    return table_find(&nodes->machines, table_number_key(&home)) ?: machine_new(nodes, home);
}

bool machine_is_up(const struct machine *machine)
{
    return machine->actor ? machine->actor->connection_id : machine->is_reported;
}

const char *node_id_text(uint64_t id, struct arena *arena)
{
    return arena_format(arena, NODE_FORMAT, (uint64_t)(id & ~NODE_ATTACHED));
}

void machine_read(struct machine *machine, struct json about)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json capacity = scan_get(about, "capacity"), sees_content = scan_get(about, "seesContent");
    if (scan_get(about, "stock").kind == KIND_ARRAY)
        slice_replace(&machine->stock, scan_get(about, "stock").text);
    if (sees_content.kind)
        machine->sees_content = scan_is_true(sees_content);
    if (scan_get(about, "name").kind != KIND_STRING)
        return;
    slice_replace(&machine->name, scan_string(scan_get(about, "name"), &arena));
    slice_replace(&machine->providers, scan_string(scan_get(about, "providers"), &arena));
    machine->capacity = (struct number){ .value = scan_number(capacity), .given = capacity.kind == KIND_NUMBER };
}

void machine_emit(const struct machine *machine, struct buffer *out)
{
    emit_string_if(out, "name", machine->name);
    emit_string_if(out, "providers", machine->providers);
    if (machine->capacity.given)
        emit_number(out, "capacity", machine->capacity.value);
    emit_boolean(out, "seesContent", machine->sees_content);
    emit_raw(out, "stock", machine->stock.size ? machine->stock : SLICE("[]"));
}

uint64_t nodes_silence_ms(const struct broker *broker)
{
    return lesser(broker->settings.node_timeout.value / 2, SILENCE_MAX_MS);
}

struct machine *machine_of_kind(struct broker *broker, struct slice kind)
{
    if (!slice_starts_with(kind, SLICE(NODE_KIND_PREFIX)))
        return NULL;
    ARENA_AUTO struct arena arena = { 0 };
    const char *id = arena_text(&arena, kind) + strlen(NODE_KIND_PREFIX);
    return is_hex(id, ID_DIGITS) ? machine_at(broker->nodes, NODE_ATTACHED | strtoull(id, NULL, 16)) : NULL;
}

struct machine *machine_of_peer(const struct peer *peer)
{
    TABLE_EACH (struct machine, machine, &peer->broker->nodes->machines)
        if (peer->connection_id && machine->actor && machine->actor->connection_id == peer->connection_id)
            return machine;
    return NULL;
}

static const char *kind_of(const struct machine *machine, struct arena *arena)
{
    return arena_format(arena, NODE_KIND_PREFIX "%s", node_id_text(machine->id, arena));
}

void nodes_emit_sweep(const struct broker *broker, struct buffer *params)
{
    emit_boolean(params, "checksContent", broker->settings.content_dir);
}

static void post_sweep(struct broker *broker, struct machine *machine)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct error ignored;
    emit_open(&params, NULL, '{');
    nodes_emit_sweep(broker, &params);
    emit_close(&params, '}');
    const struct job *job = actor_post(broker, &OPERATOR, machine->actor->entry.key.data, "provider.sweep",
                                       buffer_slice(&params), &ignored);
    machine->sweep_job_id = job ? job->id : 0;
    machine->swept_ms = uv_now(&broker->loop);
}

void machine_arrive(struct broker *broker, struct machine *machine)
{
    ARENA_AUTO struct arena arena = { 0 };
    log_info("node %s has attached", node_id_text(machine->id, &arena));
    machine->actor = actor_get(broker, slice_of(kind_of(machine, &arena)));
    machine->via = machine->absent_ms = 0;
    machine->heard_ms = uv_now(&broker->loop);
    post_sweep(broker, machine);
    sandboxes_watch_soon(broker);
    census_report(broker->nodes);
}

bool nodes_find_way(struct broker *broker, uint64_t *node, const char **kind, struct arena *arena, struct error *error)
{
    if (!(*node & NODE_ATTACHED))
        return true;
    const struct machine *machine = machine_at(broker->nodes, *node);
    *node = machine->via;
    *kind = kind_of(machine, arena);
    return machine_is_up(machine) ||
           (store_check_writable(&broker->store, error) &&
            fail(error, STATUS_UNAVAILABLE, "node %s is not attached", node_id_text(machine->id, arena)));
}

static void end_as_lost(struct room *room, const struct machine *machine, struct slice detail)
{
    struct session *session = room_session(room);
    TABLE_EACH (struct member, member, &session->members) {
        if (!member_has_sandbox(member) || member->home != machine->id)
            continue;
        /* Another attempt would have the same home. */
        member_ask_stop(session, member, SLICE("lost"));
        member_ended(session, member, member->attempt, (struct ending){ SLICE("lost") }, detail);
    }
}

static void give_up(struct broker *broker, struct machine *machine)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *id = node_id_text(machine->id, &arena);
    struct slice detail =
        slice_of(arena_format(&arena, "its node, %s, has been away for longer than --node-timeout", id));
    log_warning("node %s is lost, and so is any sandbox on it", id);
    TABLE_EACH (struct room, room, &broker->rooms)
        if (room_is_usable(room) && room->session->live_sandboxes)
            end_as_lost(room, machine, detail);
    machine->is_awaited = false;
}

static void check_link(struct broker *broker, struct machine *machine)
{
    uint64_t now_ms = uv_now(&broker->loop);
    bool is_silent = now_ms > machine->heard_ms + nodes_silence_ms(broker);
    if (!machine->actor)
        machine->is_reported &= !is_silent && trunk_to(broker->cluster, machine->via);
    else if (is_silent)
        actors_detach(broker, machine->actor->connection_id);
    else if (now_ms >= machine->swept_ms + broker->settings.sweep_interval.value &&
             !table_find(&broker->jobs, table_number_key(&machine->sweep_job_id)))
        post_sweep(broker, machine);
}

/* A broker's sandboxes report to it, so they are safe for as long as it has its lease. */
static bool is_present(const struct broker *broker, const struct machine *machine)
{
    return machine->id & NODE_ATTACHED ? machine_is_up(machine)
                                       : roster_find(&broker->cluster->roster, machine->id) != NULL;
}

void nodes_tend(struct broker *broker)
{
    struct nodes *nodes = broker->nodes;
    uint64_t passed_ms = lesser(uv_now(&broker->loop) - nodes->tended_ms, TEND_GAP_MAX_MS),
             timeout_ms = broker->settings.node_timeout.value;
    nodes->tended_ms = uv_now(&broker->loop);
    TABLE_EACH (struct machine, machine, &nodes->machines) {
        if (machine == nodes->own)
            continue;
        if (machine_is_up(machine))
            check_link(broker, machine);
        machine->absent_ms = is_present(broker, machine) ? 0 : machine->absent_ms + passed_ms;
        if (machine->absent_ms >= timeout_ms && machine->is_awaited)
            give_up(broker, machine);
        else if (machine->absent_ms >= timeout_ms + LOST_LISTED_MS)
            machine_free(nodes, machine);
    }
    census_tend(nodes);
}
