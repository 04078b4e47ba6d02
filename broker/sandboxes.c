#include "broker/sandboxes.h"

#include "broker/cluster/cluster.h"
#include "broker/harness_member.h"
#include "broker/nodes/nodes.h"
#include "broker/tenants/accounts.h"
#include "broker/tenants/tokens.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/sandbox_files.h"

/* NULL if the sandbox's home has no actor to take it. */
static struct job *post(struct room *room, uint64_t home, const char *method, struct buffer *params, struct slice name)
{
    struct error error;
    emit_close(params, '}');
    struct job *job =
        actor_post_at(room->broker, &room->tenant, home, PROVIDER_ACTOR, method, buffer_slice(params), name, &error);
    buffer_fini(params);
    return job;
}

struct buffer sandbox_identify(const struct room *room, const struct member *member)
{
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_string(&params, "sessionId", room->id);
    emit_string(&params, "name", member->name);
    emit_string(&params, "sandboxId", member->sandbox_id);
    emit_number(&params, "attempt", member->attempt);
    return params;
}

static void describe_start(struct room *room, const struct member *member, struct buffer *params)
{
    struct broker *broker = room->broker;
    BUFFER_AUTO struct buffer plan = { 0 };
    keyring_open(&broker->keyring, member->plan, &plan);
    emit_open(params, "start", '{');
    emit_string(params, "provider", member->provider);
    emit_raw(params, "plan", buffer_slice(&plan));
    if (!is_reserved(room->id))
        emit_text(params, "token", room_agent_token(room, member).text);
    emit_text(params, "url", broker->url);
    emit_string_if(params, "publicUrl", slice_of(broker->settings.public_url));
    emit_boolean(params, "isSubAgent", member->parent.size);
    emit_number(params, "logBytes", broker->settings.log_bytes.value);
    emit_number_if(params, "deadline", member->deadline_ms);
    emit_close(params, '}');
}

/* A job can lose its way between two brokers while both stay up, and then no actor attaches to set that right. */
static void on_run_done(struct broker *broker, const struct job *job, const struct error *error)
{
    if (error && (error->status == STATUS_UNAVAILABLE || error->status == STATUS_STORE_UNAVAILABLE))
        sandboxes_watch_soon(broker);
}

/* Starts the attempt if it has not started, and reports its end. */
static void post_run(struct room *room, struct member *member)
{
    struct buffer params = sandbox_identify(room, member);
    if (member->phase == PHASE_STARTING)
        describe_start(room, member, &params);
    emit_number_if(&params, "idleMs", member->idle_ms);
    /* The job that the session's last owner posted may still run. */
    ARENA_AUTO struct arena arena = { 0 };
    const char *name = room->broker->cluster || member->home & NODE_ATTACHED
                           ? arena_format(&arena, "%s.%" PRIu64, member->sandbox_id.data, member->attempt)
                           : NULL;
    struct job *job = post(room, member->home, "provider.run", &params, slice_of(name));
    member->watcher = job ? job->id : 0;
    machine_at(room->broker->nodes, member->home)->is_awaited = true;
    if (job && name)
        job->on_done = on_run_done;
}

/* Waits for the start, so that the two jobs cannot pass each other. */
static void post_stop(struct room *room, const struct member *member)
{
    if (member->phase != PHASE_RUNNING || !member->stop_reason.size)
        return;
    struct buffer params = sandbox_identify(room, member);
    emit_string(&params, "reason", member->stop_reason);
    post(room, member->home, "provider.stop", &params, NO_SLICE);
}

static void post_settle(struct room *room, const struct member *member)
{
    if (member->phase != PHASE_RUNNING || !member_awaits_settling(room->session, member))
        return;
    struct buffer params = sandbox_identify(room, member);
    emit_boolean(&params, "merges", slice_is(member->completion.status, "success"));
    post(room, member->home, "provider.settle", &params, NO_SLICE);
}

bool sandbox_is_out_of_reach(const struct broker *broker, uint64_t home)
{
    if (home & NODE_ATTACHED)
        return !machine_is_up(machine_at(broker->nodes, home));
    const struct trunk *trunk = cluster_is_abroad(broker->cluster, home) ? trunk_to(broker->cluster, home) : NULL;
    return cluster_is_abroad(broker->cluster, home) && !(trunk && trunk->was_ready);
}

/* A home that is away finds out at its next sweep. Meanwhile any node can remove what is in the content directory. */
static void post_remove(struct room *room, uint64_t home, struct slice sandbox_id)
{
    struct buffer params = { 0 };
    harness_forget_member(room, sandbox_id);
    emit_open(&params, NULL, '{');
    emit_string(&params, "sandboxId", sandbox_id);
    post(room, sandbox_is_out_of_reach(room->broker, home) ? 0 : home, "provider.remove", &params, NO_SLICE);
}

void sandboxes_observe(struct room *room, const struct record *record)
{
    if (record->type == RECORD_SPAWNED || record->type == RECORD_RESTARTED)
        post_run(room, member_find(room->session, record->name));
    else if (record->type == RECORD_STARTED || record->type == RECORD_STOP_ASKED)
        post_stop(room, member_find(room->session, record->name));
    else if (record->type == RECORD_UNREGISTERED && record->key.size)
        post_remove(room, record->code, record->key);
    else if (record->type == RECORD_ENDED)
        harness_stop_member(room, member_find(room->session, record->name));
    if (record->type == RECORD_SPAWNED || record->type == RECORD_ENDED)
        room->broker->nodes->has_news = true;
    /* A report can come before the news that the sandbox has started. */
    if (record->type == RECORD_COMPLETED || record->type == RECORD_STARTED)
        post_settle(room, member_find(room->session, record->name));
}

void sandboxes_remove_all(struct room *room)
{
    TABLE_EACH (struct member, member, &room->session->members)
        if (member_is_spawned(member))
            post_remove(room, member->home, member->sandbox_id);
}

void sandboxes_watch(struct room *room, bool is_dry_run, struct buffer *adopted)
{
    if (!room_is_usable(room) || !room->session->live_sandboxes)
        return;
    TABLE_EACH (struct member, member, &room->session->members) {
        if (!member_has_sandbox(member) || table_find(&room->broker->jobs, table_number_key(&member->watcher)))
            continue;
        if (adopted)
            emit_string(adopted, NULL, member->sandbox_id);
        if (is_dry_run)
            continue;
        post_run(room, member);
        post_stop(room, member);
        post_settle(room, member);
    }
}

void sandboxes_watch_soon(struct broker *broker)
{
    broker->lacks_watchers = true;
}

static void watch_all(struct broker *broker, bool is_dry_run, struct buffer *adopted)
{
    TABLE_EACH (struct room, room, &broker->rooms)
        sandboxes_watch(room, is_dry_run, adopted);
}

void sandboxes_adopt(struct broker *broker, bool is_dry_run, struct buffer *params)
{
    emit_open(params, NULL, '{');
    emit_boolean(params, "dryRun", is_dry_run);
    nodes_emit_sweep(broker, params);
    emit_open(params, "adopted", '[');
    watch_all(broker, is_dry_run, params);
    buffer_append_text(params, "]}");
}

void sandboxes_reconcile(struct broker *broker)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct error error;
    sandboxes_adopt(broker, false, &params);
    const struct job *job =
        actor_post(broker, &OPERATOR, PROVIDER_ACTOR, "provider.sweep", buffer_slice(&params), &error);
    broker->sweep_job_id = job ? job->id : 0;
    broker->swept_ms = uv_now(&broker->loop);
}

static void forget_ended(struct room *room)
{
    struct session *session = room_session(room);
    TABLE_EACH (struct member, member, &session->members)
        if (member->phase == PHASE_ENDED && session->now_ms > member->ended_ms + room->broker->settings.retention.value)
            member_unregister(session, member);
}

void sandboxes_tend(struct broker *broker)
{
    if (broker->lacks_watchers)
        watch_all(broker, false, NULL);
    broker->lacks_watchers = false;
    if (uv_now(&broker->loop) < broker->swept_ms + broker->settings.sweep_interval.value ||
        table_find(&broker->jobs, table_number_key(&broker->sweep_job_id)))
        return;
    struct room *standalone = room_find(broker, &OPERATOR, SLICE(STANDALONE_SESSION));
    if (standalone && room_is_usable(standalone))
        forget_ended(standalone);
    LIST_EACH (struct room, room, &broker->accounts->rooms, of_tenants)
        if (slice_is(room->id, STANDALONE_SESSION) && room_is_usable(room))
            forget_ended(room);
    sandboxes_reconcile(broker);
}
