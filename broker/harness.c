#include "broker/harness.h"

#include <errno.h>
#include <limits.h>
#include <strings.h>

#include "broker/actors.h"
#include "broker/cluster/cluster.h"
#include "broker/cluster/errands.h"
#include "broker/harness_member.h"
#include "broker/task_actor.h"
#include "broker/tenants/accounts.h"
#include "common/emit.h"
#include "session/harness/conversation.h"
#include "session/harness/harness_actor.h"
#include "session/harness/settings.h"
#include "session/harness/supervisor/toolbox.h"
#include "session/turn.h"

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

/* A path is taken from the configuration's directory, and the actor may run in another. */
static bool emit_instructions(const struct document *document, const struct node *value, struct buffer *out,
                              struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = value->text.data, *slash = strrchr(document->path, '/');
    char real[PATH_MAX];
    if (path[0] != '/' && slash)
        path = arena_format(&arena, "%.*s/%s", (int)(slash - document->path), document->path, path);
    if (!realpath(path, real))
        return document_fail(document, value, error, "cannot read %s: %s", path, strerror(errno));
    emit_text(out, NULL, real);
    return true;
}

/* Dollars are the broker's to read, and the actor gets millionths. */
static bool read_meter(struct slice section, struct tally *meter, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct harness_settings settings;
    uint64_t prices[3] = { 0 };
    if (!harness_settings_read((struct json){ section, KIND_OBJECT }, &settings, &arena, error) ||
        (settings.token_prices && !prices_read(settings.token_prices, prices, error)))
        return false;
    *meter = (struct tally){ settings.token_prices ? TURN_KNOWS_COST : 0, .input_price = prices[0],
                             .cached_price = prices[1], .output_price = prices[2] };
    if (settings.max_cost && !dollars_read(settings.max_cost, &meter->cost_max, "max-cost", error))
        return false;
    return !settings.max_cost || (settings.token_prices && meter->cost_max) ||
           fail(error, STATUS_INVALID_PARAMS, "max-cost must be more than 0, and needs token-prices");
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
        const struct item *item = &mapping->items[index];
        emit_foreign_key(&text, item->key->text);
        if (strcasecmp(item->key->text.data, "instructions") != 0 || node_is_null(item->value))
            node_emit(item->value, &text);
        else if (!emit_instructions(document, item->value, &text, error))
            return false;
    }
    emit_close(&text, '}');
    *section = slice_of(arena_text(arena, buffer_slice(&text)));
    return !mapping || read_meter(*section, &(struct tally){ 0 }, error) || document_blame(document, mapping, error);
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

static bool forward(struct call *call, struct slice more)
{
    BUFFER_AUTO struct buffer caller = identify(call->peer), job = { 0 };
    struct json params = call->envelope->params;
    harness_open_job(call->broker, buffer_slice(&caller), &job);
    emit_raw(&job, "params", params.kind == KIND_OBJECT ? params.text : SLICE("{}"));
    if (more.size)
        emit_raw(&job, NULL, more);
    emit_close(&job, '}');
    return actor_forward(call, HARNESS_ACTOR, call->method->name.data, buffer_slice(&job), JOB_PATIENCE_MS);
}

bool handle_harness_job(struct call *call)
{
    return forward(call, NO_SLICE);
}

static void emit_meter(const struct tally *prices, uint64_t budget, struct buffer *out)
{
    if (!(prices->flags & TURN_KNOWS_COST))
        return;
    emit_open(out, "meter", '{');
    emit_number(out, "inputPrice", prices->input_price);
    emit_number(out, "cachedPrice", prices->cached_price);
    emit_number(out, "outputPrice", prices->output_price);
    if (budget != UINT64_MAX)
        emit_number(out, "budget", budget);
    emit_close(out, '}');
}

/* Of several brokers, the one that owns its session runs it, so that the jobs about it meet in one process. */
static bool seek_conversation(struct call *call)
{
    struct slice id = scan_string(envelope_parameter(call->envelope, SLICE("conversationId")), &call->arena);
    struct room *room;
    return !id.size || room_seek(call->peer, slice_of(conversation_space_of(id, &call->arena)), &room, call->error);
}

bool handle_conversation_job(struct call *call)
{
    BUFFER_AUTO struct buffer more = { 0 };
    const struct peer *peer = call->peer;
    struct tally meter;
    if (peer->credential == CREDENTIAL_AGENT) {
        if (!harness_emit_member(call, &more))
            return false;
        emit_meter(&peer->seat->member->turns.tally, turn_budget(peer->room->session, peer->seat->member), &more);
    } else {
        if (!seek_conversation(call) || !read_meter(call->broker->settings.harness, &meter, call->error))
            return false;
        emit_meter(&meter, meter.cost_max ?: UINT64_MAX, &more);
    }
    return forward(call, buffer_slice(&more));
}

void harness_recover(struct broker *broker, const struct tenant *tenant)
{
    BUFFER_AUTO struct buffer job = { 0 };
    struct error ignored;
    harness_open_job(broker, SLICE("{}"), &job);
    emit_close(&job, '}');
    actor_post(broker, tenant, HARNESS_ACTOR, "harness.recover", buffer_slice(&job), &ignored);
}

void harness_reconcile(struct broker *broker)
{
    harness_recover(broker, &OPERATOR);
    TABLE_EACH (struct account, account, &broker->accounts->table)
        if (account->terms.grants & GRANT_HARNESS)
            harness_recover(broker, &account->tenant);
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
