#include "broker/cluster/errands.h"

#include "broker/cluster/cluster.h"
#include "common/emit.h"
#include "common/rpc.h"

/* One request at one other broker. */
struct errand {
    struct strand strand;
    struct link link;
    struct detour *detour;
    enum status refusal;
};

/* What a parked call is waiting for: its session's place, or errands. */
struct detour {
    struct parked *parked;
    struct seeker seeker;
    struct link errands;
    struct buffer results; /* For a call that gathers: an array, open while there are errands. */
};

struct job_errand {
    struct strand strand;
    struct broker *broker;
    struct job *job;
};

static bool divert(const struct peer *peer, struct slice session_id, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct diversion *diversion = &peer->broker->cluster->diversion;
    diversion->room_key.size = diversion->standing.size = 0;
    if (session_id.size)
        buffer_append(&diversion->room_key, room_key(&peer->tenant, session_id, &arena));
    emit_open(&diversion->standing, NULL, '{');
    emit_number(&diversion->standing, "credential",
                peer->credential & (CREDENTIAL_API_KEY | CREDENTIAL_ACTOR | CREDENTIAL_BROKER));
    emit_string_if(&diversion->standing, "tenant", slice_of(peer->tenant.name));
    emit_number(&diversion->standing, "protocol", peer->protocol);
    return fail(error, STATUS_ELSEWHERE, "session '%.*s' is with another broker, or moving", SLICE_ARGS(session_id));
}

static bool check_leased(const struct broker *broker, struct error *error)
{
    if (broker->cluster->roster.has_lapsed)
        store_describe_failure(&broker->store, error);
    return !broker->cluster->roster.has_lapsed;
}

bool room_seek(struct peer *peer, struct slice id, struct room **room, struct error *error)
{
    struct broker *broker = peer->broker;
    struct error ignored;
    *room = room_find(broker, &peer->tenant, id);
    if (!broker->cluster || !room_check_id(broker, id, &ignored))
        return true;
    if (!check_leased(broker, error))
        return false;
    ARENA_AUTO struct arena arena = { 0 };
    if (broker->store.is_up)
        return owners_place(broker->cluster, *room ? (*room)->entry.key : room_key(&peer->tenant, id, &arena), NULL) ==
                   PLACE_HERE ||
               divert(peer, id, error);
    /* Without durability, a broker that was alone carries on from memory. */
    if (*room || (!broker->store.waits && roster_count(&broker->cluster->roster) == 1))
        return true;
    store_describe_failure(&broker->store, error);
    return false;
}

void errand_show_claim(const struct peer *peer, const struct claim *claim, const struct error *error)
{
    if (error->status != STATUS_ELSEWHERE)
        return;
    struct buffer *standing = &peer->broker->cluster->diversion.standing;
    emit_string(standing, "token", claim->token);
    emit_string(standing, "sessionId", claim->session_id);
    emit_string(standing, "sandboxName", claim->name);
    emit_boolean(standing, "mayBeActor", peer->door->admits_actors);
}

void errand_act_for(const struct peer *peer, struct json caller, const struct error *error)
{
    if (error->status == STATUS_ELSEWHERE)
        emit_raw(&peer->broker->cluster->diversion.standing, "actsFor", caller.text);
}

bool call_gather(struct call *call, struct json *results)
{
    struct cluster *cluster = call->broker->cluster;
    const struct detour *detour = call->parked ? call->parked->detour : NULL;
    bool has_gathered = detour && detour->results.size;
    *results = (struct json){ has_gathered ? buffer_slice(&detour->results) : SLICE("[]"), KIND_ARRAY };
    if (!cluster)
        return true;
    if (!check_leased(call->broker, call->error))
        return false;
    if (has_gathered || call->peer->wants_part || roster_count(&cluster->roster) == 1)
        return true;
    divert(call->peer, NO_SLICE, call->error);
    emit_boolean(&cluster->diversion.standing, "wantsPart", true);
    return false;
}

static void errand_free(struct errand *errand)
{
    strand_close(&errand->strand);
    list_remove(&errand->link);
    free(errand);
}

void detour_free(struct detour *detour)
{
    if (!detour)
        return;
    LIST_EACH (struct errand, errand, &detour->errands, link)
        errand_free(errand);
    list_remove(&detour->seeker.link);
    buffer_fini(&detour->results);
    free(detour);
}

static void give_up(struct parked *parked, const struct error *error)
{
    if (!parked->peer->credential)
        parked->peer->refusal = error->status;
    parked_answer(parked, NO_SLICE, error, 0);
}

static void resume_gathered(struct detour *detour)
{
    emit_close(&detour->results, ']');
    list_append(&detour->parked->peer->broker->ready_calls, &detour->parked->waiting);
}

static void take_part(struct errand *errand, struct slice text)
{
    struct detour *detour = errand->detour;
    struct rpc_message reply;
    struct error error;
    rpc_read(text, &reply);
    if (!rpc_check_result(&reply, &error)) {
        give_up(detour->parked, &error);
        return;
    }
    emit_raw(&detour->results, NULL, reply.result.text);
    errand_free(errand);
    if (list_is_empty(&detour->errands))
        resume_gathered(detour);
}

static void describe_break(struct slice cause, struct error *error)
{
    error_set(error, STATUS_STORE_UNAVAILABLE,
              "this may or may not have been done: another broker did not answer: %.*s", SLICE_ARGS(cause));
}

static void on_errand_parcel(struct strand *strand, enum parcel kind, struct slice payload)
{
    struct errand *errand = CONTAINER_OF(strand, struct errand, strand);
    struct error error;
    if (kind == PARCEL_REFUSED) {
        errand->refusal = status_from_reason(payload);
    } else if (kind == PARCEL_DATA && errand->detour->results.size) {
        take_part(errand, payload);
    } else if (kind == PARCEL_DATA) {
        strand_send_taken(strand, payload.size);
        parked_pass_on(errand->detour->parked, payload, errand->refusal);
    } else if (kind >= PARCEL_END) {
        describe_break(payload, &error);
        give_up(errand->detour->parked, &error);
    }
}

static void send_call(struct strand *strand, struct trunk *trunk, struct slice standing, struct slice request)
{
    BUFFER_AUTO struct buffer payload = { 0 };
    varint_append(&payload, standing.size + 1);
    buffer_append(&payload, standing);
    buffer_append_byte(&payload, '}');
    buffer_append(&payload, request);
    strand_attach(strand, trunk, 0);
    strand_send(strand, PARCEL_CALL, buffer_slice(&payload));
}

static void send_errand(struct detour *detour, struct trunk *trunk)
{
    struct errand *errand = memory_zeroed(sizeof *errand);
    *errand = (struct errand){ .strand.receive = on_errand_parcel, .detour = detour };
    list_append(&detour->errands, &errand->link);
    send_call(&errand->strand, trunk, buffer_slice(&trunk->cluster->diversion.standing), detour->parked->request);
}

static void gather(struct cluster *cluster, struct detour *detour)
{
    emit_open(&detour->results, NULL, '[');
    for (size_t index = 0; index < roster_count(&cluster->roster); index++) {
        const struct colleague *broker = roster_at(&cluster->roster, index);
        struct trunk *trunk = trunk_to(cluster, broker->tenure.node);
        struct error error;
        if (trunk) {
            send_errand(detour, trunk);
        } else if (cluster_is_abroad(cluster, broker->tenure.node)) {
            error_set(&error, STATUS_STORE_UNAVAILABLE, "the broker at %s cannot be reached", broker->address);
            give_up(detour->parked, &error);
            return;
        }
    }
}

static void on_found(struct seeker *seeker, const struct error *error)
{
    struct parked *parked = CONTAINER_OF(seeker, struct detour, seeker)->parked;
    struct broker *broker = parked->peer->broker;
    if (error)
        give_up(parked, error);
    else
        parked_resume(parked);
    broker_settle(broker);
}

void detour_begin(struct parked *parked)
{
    struct cluster *cluster = parked->peer->broker->cluster;
    struct slice key = buffer_slice(&cluster->diversion.room_key);
    detour_free(parked->detour);
    struct detour *detour = parked->detour = memory_zeroed(sizeof *detour);
    *detour = (struct detour){ .parked = parked, .seeker.wake = on_found };
    list_init(&detour->errands);
    struct trunk *trunk;
    if (!key.size)
        gather(cluster, detour);
    else if (owners_place(cluster, key, &trunk) == PLACE_THERE)
        send_errand(detour, trunk);
    else
        owners_await(cluster, key, &detour->seeker);
}

static void on_told(struct strand *strand, enum parcel kind, struct slice payload)
{
    strand_close(strand);
    free(strand);
}

void errands_tell_all(struct cluster *cluster, const char *method, struct slice params)
{
    BUFFER_AUTO struct buffer standing = { 0 }, request = { 0 };
    buffer_format(&standing, "{\"credential\":%d,\"protocol\":2", CREDENTIAL_BROKER);
    rpc_open_request(&request, 1, method, params);
    emit_close(&request, '}');
    for (size_t index = 0; index < roster_count(&cluster->roster); index++) {
        struct trunk *trunk = trunk_to(cluster, roster_at(&cluster->roster, index)->tenure.node);
        if (!trunk)
            continue;
        struct strand *strand = memory_zeroed(sizeof *strand);
        strand->receive = on_told;
        send_call(strand, trunk, buffer_slice(&standing), buffer_slice(&request));
    }
}

static void on_job_parcel(struct strand *strand, enum parcel kind, struct slice payload)
{
    struct job_errand *errand = CONTAINER_OF(strand, struct job_errand, strand);
    struct rpc_message reply;
    struct error error;
    if (kind != PARCEL_DATA && kind < PARCEL_END)
        return;
    rpc_read(kind == PARCEL_DATA ? payload : SLICE(""), &reply);
    bool is_done = rpc_check_result(&reply, &error);
    if (kind != PARCEL_DATA)
        error_set(&error, STATUS_UNAVAILABLE, "the broker of node " NODE_FORMAT " did not answer: %.*s",
                  errand->job->node, SLICE_ARGS(payload));
    strand_close(strand);
    actor_finish_job(errand->broker, errand->job, reply.result.text, is_done ? NULL : &error);
    free(errand);
}

static void send_job(struct cluster *cluster, struct job *job)
{
    struct trunk *trunk = trunk_to(cluster, job->node);
    struct job_errand *errand = memory_zeroed(sizeof *errand);
    BUFFER_AUTO struct buffer standing = { 0 }, request = { 0 };
    *errand = (struct job_errand){ { .receive = on_job_parcel }, cluster->broker, job };
    list_remove(&job->queued);
    buffer_format(&standing, "{\"credential\":%d,\"protocol\":2", CREDENTIAL_BROKER);
    emit_string_if(&standing, "tenant", slice_of(job->tenant.name));
    rpc_open_request(&request, 1, "actor.post", buffer_slice(&job->text));
    emit_close(&request, '}');
    buffer_fini(&job->text);
    if (trunk)
        send_call(&errand->strand, trunk, buffer_slice(&standing), buffer_slice(&request));
    else
        on_job_parcel(&errand->strand, PARCEL_BROKEN, SLICE("it cannot be reached"));
}

static struct job *next_job(const struct cluster *cluster)
{
    struct job *job = LIST_FIRST_OF(&cluster->abroad.queued, struct job, queued);
    return job && !store_pending(&cluster->broker->store, job->ticket) ? job : NULL;
}

void errands_send_jobs(struct cluster *cluster)
{
    for (struct job *job; (job = next_job(cluster));)
        send_job(cluster, job);
}

bool errands_have_jobs(const struct cluster *cluster)
{
    return next_job(cluster);
}

void errands_drop_jobs(struct cluster *cluster)
{
    struct error error;
    store_describe_failure(&cluster->broker->store, &error);
    LIST_EACH (struct job, job, &cluster->abroad.queued, queued)
        actor_finish_job(cluster->broker, job, NO_SLICE, &error);
}
