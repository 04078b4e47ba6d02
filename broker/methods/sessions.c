#include <unistd.h>

#include "broker/actors.h"
#include "broker/auth.h"
#include "broker/cluster/cluster.h"
#include "broker/cluster/errands.h"
#include "broker/delivery.h"
#include "broker/methods/handlers.h"
#include "broker/render.h"
#include "broker/tenants/quotas.h"
#include "broker/tenants/tokens.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/version.h"
#include "session/turn.h"

bool handle_auth(struct call *call)
{
    const struct arguments *args = &call->args;
    struct peer *peer = call->peer;
    struct claim claim = { .token = args->token,
                           .session_id = args->session_id,
                           .name = args->name,
                           .protocol = (unsigned)lesser(number_or(args->protocol, 1), 3),
                           .may_create = number_or(args->create, true) };
    claim.is_orchestrator =
        scan_string_is(args->role, SLICE("orchestrator")) || (claim.protocol >= 2 && !args->name.size);
    if (peer->credential)
        peer_set_deadline(peer, call->broker->settings.auth_timeout.value);
    peer_leave(peer);
    if (!auth_admit(peer, &claim, call->error))
        return false;
    peer->has_lost_reply = false;
    peer_set_deadline(peer, 0);
    if (peer->room && (peer->protocol == 1 || number_or(args->push, true)))
        delivery_open_window(peer, peer->protocol == 1 ? SIZE_MAX : number_or(args->window, WINDOW_DEFAULT));

    /* Never more rights than were shown: the API key is answered with the session's token, and others with their own.
     */
    bool gets_session_token = peer->room && (peer->credential == CREDENTIAL_API_KEY || !args->token.size);
    struct token token = gets_session_token ? room_session_token(peer->room) : (struct token){ "" };
    call_ok(call);
    emit_string(call->result, "sessionId", peer->room ? peer->room->id : NO_SLICE);
    emit_string(call->result, "sandboxName", peer->serial ? peer->seat->entry.key : NO_SLICE);
    emit_string(call->result, "token", gets_session_token ? slice_of(token.text) : peer->room ? args->token : NO_SLICE);
    if (peer->protocol >= 2) {
        emit_number(call->result, "protocol", peer->protocol);
        emit_number(call->result, "maxRequestBytes", call->broker->settings.request_bytes.value);
    }
    return true;
}

bool handle_create(struct call *call)
{
    char made_up[16] = "s-";
    random_hex(made_up + 2, 10);
    struct slice id = call->args.session_id.data ? call->args.session_id : slice_of(made_up);
    struct room *room;
    if (call->args.session_id.data && !room_seek(call->peer, id, &room, call->error))
        return false;
    room = room_create(call->broker, &call->peer->tenant, id, NO_SLICE, call->error);
    if (!room)
        return false;
    emit_string(call->result, "sessionId", room->id);
    emit_text(call->result, "token", room_session_token(room).text);
    return true;
}

bool handle_get(struct call *call)
{
    struct buffer *out = call->result;
    render_session(call->room, out);
    emit_number(out, "lastEventSeq", call->session->events.last_seq);
    emit_open(out, "orchestrator", '{');
    render_mailbox(call->room, call->session->orchestrator, out);
    emit_close(out, '}');
    emit_open(out, "usage", '{');
    turns_emit(&call->session->orchestrator->turns.tally, out);
    emit_close(out, '}');
    emit_open(out, "agents", '[');
    TABLE_EACH (struct member, member, &call->session->members)
        if (member != call->session->orchestrator)
            render_agent(call->room, member, out);
    emit_close(out, ']');
    return true;
}

bool handle_close(struct call *call)
{
    if (call->peer->credential != CREDENTIAL_API_KEY && (call->session->live_sandboxes || call->peer->serial))
        return fail(call->error, STATUS_FORBIDDEN,
                    "closing a session takes its orchestrator, and the API key while sandboxes run in it");
    session_close(call->session, "closed");
    return call_ok(call);
}

/* Nothing of the machine, and nothing of other tenants. */
static bool show_to_tenant(struct call *call)
{
    const struct broker *broker = call->broker;
    const struct account *account = account_find(broker, &call->peer->tenant, call->error);
    if (!account)
        return false;
    emit_text(call->result, "version", SHOAL_RELEASE);
    emit_text(call->result, "url", broker->url);
    emit_text(call->result, "durability", broker->settings.durability_name);
    emit_text(call->result, "storeError", broker->store.is_up && !broker->store.is_full ? NULL : "ask the operator");
    emit_number(call->result, "uptimeMs", uv_now(&broker->loop) - broker->started_ms);
    quotas_emit(broker, account, call->result);
    buffer_append_text(call->result, ",\"actors\":[],\"warnings\":[]");
    return true;
}

bool handle_status(struct call *call)
{
    if (!tenant_is_operator(&call->peer->tenant))
        return show_to_tenant(call);
    struct broker *broker = call->broker;
    struct buffer *out = call->result;
    size_t session_count = 0, sandbox_count = 0, used_count = 0;
    TABLE_EACH (struct room, room, &broker->rooms) {
        sandbox_count += room_is_usable(room) ? room->session->live_sandboxes : 0;
        session_count += !is_reserved(room->id);
        used_count += !list_is_empty(&room->peers);
    }
    emit_text(out, "version", SHOAL_RELEASE);
    emit_number(out, "pid", (uint64_t)getpid());
    emit_text(out, "url", broker->url);
    emit_string_if(out, "publicUrl", slice_of(broker->settings.public_url));
    emit_text(out, "dataDir", broker->settings.data_dir);
    emit_text(out, "durability", broker->settings.durability_name);
    emit_text(out, "redis", broker->settings.redis ? broker->store.servers.url.description : "private");
    emit_text(out, "storeError", broker->store.is_up && !broker->store.is_full ? NULL : broker->store.cause);
    emit_boolean(out, "untilIdle", broker->settings.until_idle);
    emit_number(out, "uptimeMs", uv_now(&broker->loop) - broker->started_ms);
    emit_number(out, "sessions", session_count);
    emit_number(out, "sessionsInUse", used_count);
    emit_number(out, "sandboxes", sandbox_count);
    emit_number(out, "connections", broker->connection_count);
    if (broker->cluster)
        cluster_emit_status(broker->cluster, out);
    emit_open(out, "actors", '[');
    TABLE_EACH (struct actor, actor, &broker->actors)
        if (actor->connection_id)
            emit_string(out, NULL, actor->entry.key);
    emit_close(out, ']');
    emit_open(out, "warnings", '[');
    buffer_append(out, buffer_slice(&broker->store.warnings));
    emit_close(out, ']');
    return true;
}
