#include "broker/harness.h"

#include "broker/actors.h"
#include "broker/cluster/cluster.h"
#include "broker/cluster/errands.h"
#include "broker/task_actor.h"
#include "common/emit.h"
#include "session/harness/harness_actor.h"
#include "session/harness/settings.h"
#include "session/harness/supervisor/toolbox.h"

/* By itself, so that an error can name its line. */
static bool check_item(const struct document *document, const struct item *item, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    struct harness_settings settings;
    struct json section;
    node_emit(&(struct node){ NODE_MAPPING, .items = &(struct item){ item->key, item->value }, .count = 1 }, &text);
    scan_document(buffer_slice(&text), &section);
    if (!harness_settings_read(section, &settings, &arena, error) ||
        !toolbox_check_configuration(settings.tools, error))
        return document_blame(document, item->key, error);
    return !settings.tools.kind || task_check_settings(document, item->value, error);
}

bool harness_configure(const struct document *document, const struct node *mapping, struct slice *section,
                       struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer text = { 0 };
    if (mapping && mapping->kind != NODE_MAPPING && !node_is_null(mapping))
        return document_fail(document, mapping, error, "harness takes lines such as `model: NAME`");
    emit_open(&text, NULL, '{');
    harness_settings_from_environment(&text);
    for (size_t index = 0; mapping && index < mapping->count; index++) {
        if (!check_item(document, &mapping->items[index], error))
            return false;
        emit_foreign_key(&text, mapping->items[index].key->text);
        node_emit(mapping->items[index].value, &text);
    }
    emit_close(&text, '}');
    *section = slice_of(arena_text(arena, buffer_slice(&text)));
    return true;
}

void harness_open_job(struct broker *broker, struct slice caller, struct buffer *job)
{
    emit_open(job, NULL, '{');
    emit_raw(job, "settings", broker->settings.harness);
    emit_raw(job, "caller", caller);
    cluster_emit_nodes(broker->cluster, job);
}

/* A name can be used again, and so can a session's id. The serial and the time tell such agents apart. */
static struct buffer identify(const struct peer *peer)
{
    struct buffer caller = { 0 };
    emit_open(&caller, NULL, '{');
    if (peer->credential == CREDENTIAL_AGENT) {
        emit_string(&caller, "sessionId", peer->room->id);
        emit_string(&caller, "agent", peer->seat->member->name);
        emit_number(&caller, "serial", peer->seat->member->serial);
        emit_number(&caller, "joined", peer->seat->member->joined_ms);
    }
    emit_close(&caller, '}');
    return caller;
}

bool handle_harness_job(struct call *call)
{
    BUFFER_AUTO struct buffer caller = identify(call->peer), job = { 0 };
    struct json params = call->envelope->params;
    harness_open_job(call->broker, buffer_slice(&caller), &job);
    emit_raw(&job, "params", params.kind == KIND_OBJECT ? params.text : SLICE("{}"));
    emit_close(&job, '}');
    return actor_forward(call, HARNESS_ACTOR, call->method->name.data, buffer_slice(&job), JOB_PATIENCE_MS);
}

void harness_reconcile(struct broker *broker)
{
    BUFFER_AUTO struct buffer job = { 0 };
    struct error ignored;
    harness_open_job(broker, SLICE("{}"), &job);
    emit_close(&job, '}');
    actor_post(broker, HARNESS_ACTOR, "harness.recover", buffer_slice(&job), &ignored);
}

static struct member *find_agent(struct room *room, struct json caller, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct member *agent = member_find(room->session, scan_string(scan_get(caller, "agent"), &arena));
    if (agent && agent->phase != PHASE_ENDED && agent->serial == scan_number(scan_get(caller, "serial")) &&
        agent->joined_ms == scan_number(scan_get(caller, "joined")))
        return agent;
    error_set(error, STATUS_UNAUTHORIZED, "the agent has ended");
    return NULL;
}

bool harness_admit_for(struct peer *peer, struct json caller, struct error *error)
{
    bool is_harness = peer->credential == CREDENTIAL_ACTOR && !peer->room &&
                      (peer->connection_id == actor_get(peer->broker, SLICE(HARNESS_ACTOR))->connection_id ||
                       peer->connection_id == actor_get(peer->broker, SLICE(TASK_ACTOR))->connection_id);
    peer_unseat(peer);
    if (!is_harness)
        return fail(error, STATUS_FORBIDDEN, "only the attached harness and task actors may act for another");
    return harness_seat_for(peer, caller, error);
}

bool harness_seat_for(struct peer *peer, struct json caller, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice session_id = scan_string(scan_get(caller, "sessionId"), &arena);
    if (!session_id.data) {
        peer->credential = CREDENTIAL_API_KEY;
        return true;
    }
    struct room *room;
    if (!room_seek(peer, session_id, &room, error)) {
        errand_act_for(peer, caller, error);
        return false;
    }
    if (!room)
        return fail(error, STATUS_NOT_FOUND, "Session not found");
    if (!room_check_usable(room, error))
        return false;
    bool is_agent = scan_get(caller, "agent").kind;
    struct member *member = is_agent ? find_agent(room, caller, error) : room->session->orchestrator;
    if (!member)
        return false;
    peer->credential = is_agent ? CREDENTIAL_AGENT : CREDENTIAL_API_KEY;
    peer->is_orchestrator = !is_agent;
    peer_enter(peer, room, member);
    return true;
}
