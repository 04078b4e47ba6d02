/* What the simulated clients do, and what each of them may then expect. */
#include <stdio.h>

#include "session/context.h"
#include "session/question.h"
#include "session/topic.h"
#include "session/webhook.h"
#include "tests/unit/simulation.h"

static const char *const actor_names[ACTOR_COUNT] = { ORCHESTRATOR, "ann", "bob", "cy", "dee" };
static const char *const claim_keys[CLAIM_COUNT] = { "lock.0", "lock.1", "lock.2" };

#define PICK(simulation, ...)                                                                                          \
    slice_of(((const char *[]){ __VA_ARGS__ })[random_below(simulation, COUNT_OF(((const char *[]){ __VA_ARGS__ })))])

static struct slice name_of(size_t actor)
{
    return slice_of(actor_names[actor]);
}

static struct member *member_of(const struct simulation *simulation, size_t actor)
{
    return member_find(simulation->session, name_of(actor));
}

static bool is_active(const struct simulation *simulation, size_t actor)
{
    const struct member *member = member_of(simulation, actor);
    return member && member->phase != PHASE_ENDED;
}

/* A number that no other payload has. Some are padded, so that snapshots take several chunks. */
static struct slice next_payload(struct simulation *simulation)
{
    size_t size = (size_t)sprintf(simulation->payload, "%" PRIu64, ++simulation->last_stamp);
    size_t padding = one_in(simulation, 6) ? random_below(simulation, PAYLOAD_SIZE_MAX) : 1;
    memset(simulation->payload + size, ' ', padding + 1);
    return (struct slice){ simulation->payload, size + padding + 1 };
}

static uint64_t stamp_of(struct slice payload)
{
    return strtoull(payload.data, NULL, 10);
}

static struct owed_message *find_owed(struct actor_model *model, uint64_t id)
{
    for (size_t index = 0; index < model->owed_count; index++)
        if (model->owed[index].id == id)
            return &model->owed[index];
    return NULL;
}

static void settle(struct actor_model *model, uint64_t id)
{
    struct owed_message *owed = find_owed(model, id);
    if (owed)
        *owed = model->owed[--model->owed_count];
}

static void expect_mail(struct simulation *simulation, size_t sender, const struct letter *letter, uint64_t id)
{
    for (size_t actor = 0; actor < ACTOR_COUNT; actor++) {
        struct actor_model *model = &simulation->model.actors[actor];
        if (letter->to.data ? !slice_equals(letter->to, name_of(actor))
                            : actor == sender || !is_active(simulation, actor))
            continue;
        CHECK(simulation, model->owed_count < MAILBOX_MAX, "a mailbox passed its limit");
        model->owed[model->owed_count++] = (struct owed_message){ .id = id,
                                                                  .stamp = stamp_of(letter->payload),
                                                                  .sender = sender,
                                                                  .size = letter->payload.size,
                                                                  .is_steer = letter->flags & FLAG_STEER };
    }
}

static struct letter random_letter(struct simulation *simulation, size_t actor)
{
    struct letter letter = { .from = name_of(actor), .to = name_of(random_below(simulation, ACTOR_COUNT)) };
    letter.type = PICK(simulation, "note", "task", "");
    letter.flags = FLAG_WANTS_NOTICE | (one_in(simulation, 5) ? FLAG_STEER : 0);
    letter.payload = next_payload(simulation);
    return letter;
}

static struct slice key_of(const uint64_t *stamp)
{
    return table_number_key(stamp);
}

static void send_mail(struct simulation *simulation, size_t actor)
{
    struct actor_model *model = &simulation->model.actors[actor];
    struct letter letter = random_letter(simulation, actor);
    letter.to = one_in(simulation, 6) ? NO_SLICE : letter.to;
    letter.key = one_in(simulation, 3) ? key_of(&simulation->last_stamp) : NO_SLICE;
    uint64_t id = mail_send(simulation->session, &letter, &simulation->error);
    if (id)
        expect_mail(simulation, actor, &letter, id);
    if (id && letter.key.size) {
        model->keyed_stamp = simulation->last_stamp;
        model->keyed_id = id;
    }
}

static void resend_mail(struct simulation *simulation, size_t actor)
{
    const struct actor_model *model = &simulation->model.actors[actor];
    struct letter letter = random_letter(simulation, actor);
    letter.key = key_of(&model->keyed_stamp);
    CHECK(simulation,
          !model->keyed_id || mail_send(simulation->session, &letter, &simulation->error) == model->keyed_id,
          "a repeated key stored a second message");
}

static void check_delivery(struct simulation *simulation, struct actor_model *model, const struct slot *slot)
{
    struct owed_message *owed = find_owed(model, slot->id);
    CHECK(simulation, owed, "a message came that was not owed");
    simulation->redeliveries += owed->deliveries++ > 0;
    for (const struct owed_message *other = model->owed; other < model->owed + model->owed_count; other++)
        CHECK(simulation,
              other->deliveries || other->sender != owed->sender || other->is_steer != owed->is_steer ||
                  other->stamp > owed->stamp,
              "a message overtook an earlier one from its sender");
}

static void read_mail(struct simulation *simulation, size_t actor)
{
    struct member *member = member_of(simulation, actor);
    struct slot *slot = mail_next(member, NULL);
    if (!slot)
        return;
    struct reader *reader = &simulation->readers[actor];
    reader->member = member;
    reader->acknowledges = true;
    mail_hand_over(simulation->session, member, slot, one_in(simulation, 4) ? NULL : reader);
    if (!(slot->message->flags & FLAG_SYSTEM))
        check_delivery(simulation, &simulation->model.actors[actor], slot);
    BUFFER_AUTO struct buffer ids = { 0 };
    varint_append(&ids, slot->id);
    if (one_in(simulation, 3)) {
        mail_mark_seen(simulation->session, member, buffer_slice(&ids));
    } else if (!one_in(simulation, 3)) {
        settle(&simulation->model.actors[actor], slot->id);
        mail_acknowledge(simulation->session, member, buffer_slice(&ids));
    }
}

static void drop_connection(struct simulation *simulation, size_t actor)
{
    mail_release(simulation->session, &simulation->readers[actor], !one_in(simulation, 4));
}

static void requeue_mail(struct simulation *simulation, size_t actor)
{
    mail_requeue(simulation->session, member_of(simulation, actor), 0);
}

static void ask(struct simulation *simulation, size_t actor)
{
    struct letter letter = random_letter(simulation, actor);
    letter.to = one_in(simulation, 4) ? SLICE(HUMAN) : letter.to;
    uint64_t id = question_ask(simulation->session, &letter, &simulation->error);
    if (id)
        expect_mail(simulation, actor, &letter, id);
}

static void answer(struct simulation *simulation, size_t actor)
{
    uint64_t id = 0;
    TABLE_EACH (struct question, question, &simulation->session->questions)
        if (question_is_open(question) && slice_equals(question->to, actor ? name_of(actor) : SLICE(HUMAN)))
            id = question->id;
    if (question_answer(simulation->session, id, name_of(actor), next_payload(simulation), &simulation->error))
        settle(&simulation->model.actors[actor], id);
}

static void write_context(struct simulation *simulation, size_t actor)
{
    struct context_write write = { .writer = name_of(actor), .key = PICK(simulation, "plan", "notes", "state", "") };
    write.value = next_payload(simulation);
    write.lifetime_ms = one_in(simulation, 2) ? random_below(simulation, 3000) : 0;
    (one_in(simulation, 4) ? context_delete : context_set)(simulation->session, &write, &simulation->error);
}

static void claim_or_release(struct simulation *simulation, size_t actor)
{
    size_t claim = random_below(simulation, CLAIM_COUNT);
    struct context_write write = { .writer = name_of(actor), .key = slice_of(claim_keys[claim]), .value = SLICE("1") };
    bool *holds = &simulation->model.actors[actor].holds[claim], is_taken = false;
    if (*holds) {
        CHECK(simulation, context_delete(simulation->session, &write, &simulation->error), "a claim was taken away");
        *holds = false;
        return;
    }
    for (size_t other = 0; other < ACTOR_COUNT; other++)
        is_taken |= simulation->model.actors[other].holds[claim];
    *holds = context_claim(simulation->session, &write, &simulation->error);
    CHECK(simulation, *holds != is_taken, "a claim has two winners, or none");
    simulation->lost_claims += is_taken;
}

static void push_task(struct simulation *simulation, size_t actor)
{
    struct session *session = simulation->session;
    if (session->last_task_id == TASKS_MAX)
        return;
    struct new_task new_task = { .queue = PICK(simulation, "build", "test"), .attempts_max = 2 };
    new_task.payload = next_payload(simulation);
    new_task.key = one_in(simulation, 4) ? PICK(simulation, "first", "second") : NO_SLICE;
    const struct task *earlier = task_find(session, session->last_task_id - random_below(simulation, 4));
    uint64_t after = earlier && earlier->queue == queue_find(session, new_task.queue) ? earlier->id : 0;
    BUFFER_AUTO struct buffer ids = { 0 };
    if (after)
        varint_append(&ids, after);
    new_task.after = buffer_slice(&ids);
    uint64_t next_id = session->last_task_id + 1;
    const struct task *task = queue_push(session, &new_task, &simulation->error);
    if (task && task->id == next_id)
        simulation->model.tasks[next_id] = (struct task_model){ .after = after };
}

static void claim_task(struct simulation *simulation, size_t actor)
{
    struct queue *queue = queue_find(simulation->session, PICK(simulation, "build", "test"));
    const struct task *task = queue ? queue_claim(simulation->session, queue, name_of(actor), 600) : NULL;
    if (!task)
        return;
    struct task_model *tasks = simulation->model.tasks, *model = &tasks[task->id];
    CHECK(simulation, !model->counted_attempt, "a finished task was leased again");
    CHECK(simulation, !model->after || tasks[model->after].counted_attempt, "a task ran before its dependency");
    CHECK(simulation, task->attempt == ++model->latest_attempt, "two leases share an attempt");
    simulation->model.actors[actor].lease = (struct lease){ task->id, task->attempt, name_of(actor) };
}

/* The worker keeps its lease afterwards, so it goes on to use stale ones too. */
static void finish_task(struct simulation *simulation, size_t actor)
{
    const struct lease *lease = &simulation->model.actors[actor].lease;
    struct task_model *model = &simulation->model.tasks[lease->task_id];
    char result[32];
    snprintf(result, sizeof result, "%" PRIu64, lease->attempt);
    if (!queue_finish(simulation->session, lease, slice_of(result), &simulation->error)) {
        simulation->lost_leases += lease->attempt < model->latest_attempt;
        return;
    }
    CHECK(simulation, lease->attempt == model->latest_attempt, "the result of a lost lease counted");
    model->counted_attempt = lease->attempt;
}

static void tend_tasks(struct simulation *simulation, size_t actor)
{
    struct session *session = simulation->session;
    const struct lease *lease = &simulation->model.actors[actor].lease;
    struct slice name = PICK(simulation, "build", "test");
    if (one_in(simulation, 30))
        queue_delete(session, name);
    else if (one_in(simulation, 3))
        queue_renew(session, lease, 0, &simulation->error);
    else if (one_in(simulation, 2))
        queue_fail(session, lease, SLICE("\"it broke\""), &simulation->error);
    else if (queue_find(session, name))
        queue_retry(session, queue_find(session, name), 0, 1);
}

static void publish(struct simulation *simulation, size_t actor)
{
    struct letter letter = random_letter(simulation, actor);
    letter.to = PICK(simulation, "build.done", "log");
    letter.key = one_in(simulation, 4) ? PICK(simulation, "first", "second") : NO_SLICE;
    topic_publish(simulation->session, &letter, &simulation->error);
}

static void tend_webhooks(struct simulation *simulation, size_t actor)
{
    struct session *session = simulation->session;
    const struct webhook *oldest = TABLE_OLDEST(struct webhook, &session->webhooks);
    struct webhook fresh = { .url = SLICE("url"), .pattern = SLICE(">"), .secret = SLICE("sealed") };
    if (!oldest || one_in(simulation, 3))
        webhook_add(session, &fresh, &simulation->error);
    else if (one_in(simulation, 2))
        webhook_advance(session, oldest, session->events.last_seq);
    else
        webhook_remove(session, oldest->id);
}

static void release_claims(struct simulation *simulation, size_t actor)
{
    memset(simulation->model.actors[actor].holds, 0, sizeof(bool[CLAIM_COUNT]));
}

static void leave(struct simulation *simulation, size_t actor)
{
    drop_connection(simulation, actor);
    member_unregister(simulation->session, member_of(simulation, actor));
    simulation->model.actors[actor].owed_count = 0;
    release_claims(simulation, actor);
}

static void end_sandbox(struct simulation *simulation, size_t actor)
{
    struct member *member = member_of(simulation, actor);
    struct ending ending = { .reason = PICK(simulation, "exited", "exited", "killed", "timed_out", "spawn_failed") };
    ending.has_exit_code = slice_is(ending.reason, "exited");
    ending.exit_code = ending.has_exit_code ? random_below(simulation, 3) : 0;
    ending.signal = slice_is(ending.reason, "killed") ? 9 : 0;
    drop_connection(simulation, actor);
    member_ended(simulation->session, member, member->attempt, ending, SLICE("last words"));
    release_claims(simulation, actor);
}

static void grow_older(struct simulation *simulation, size_t actor)
{
    struct member *member = member_of(simulation, actor);
    if (!actor)
        return;
    if (one_in(simulation, 3)) {
        if (!member_is_spawned(member) && !member->completion.time_ms)
            release_claims(simulation, actor);
        member_complete(simulation->session, member, PICK(simulation, "success", "failure"), SLICE("a summary"));
    } else if (!member_is_spawned(member)) {
        leave(simulation, actor);
    } else if (member->phase == PHASE_STARTING && !one_in(simulation, 4)) {
        member_started(simulation->session, member, member->attempt);
    } else if (one_in(simulation, 5)) {
        member_ask_stop(simulation->session, member, SLICE("killed"));
    } else {
        end_sandbox(simulation, actor);
    }
}

static void join(struct simulation *simulation, size_t actor)
{
    struct spawn spawn = { name_of(actor),      SLICE("box"),  SLICE("local"),
                           SLICE(ORCHESTRATOR), SLICE("plan"), .attempts_max = 3 };
    spawn.may_spawn = one_in(simulation, 2);
    spawn.deadline_ms = one_in(simulation, 2) ? simulation->session->now_ms + 20000 : 0;
    if (one_in(simulation, 2))
        member_spawn(simulation->session, &spawn);
    else
        member_register(simulation->session, spawn.name, spawn.sandbox_id, &simulation->error);
}

static const struct operation {
    unsigned weight;
    void (*run)(struct simulation *simulation, size_t actor);
} operations[] = {
    { 18, send_mail },       { 2, resend_mail }, { 34, read_mail },    { 7, drop_connection },
    { 2, requeue_mail },     { 2, ask },         { 2, answer },        { 4, write_context },
    { 5, claim_or_release }, { 4, push_task },   { 7, claim_task },    { 5, finish_task },
    { 3, tend_tasks },       { 2, publish },     { 1, tend_webhooks }, { 2, grow_older },
};

static const struct operation *pick_operation(struct simulation *simulation)
{
    uint64_t total = 0;
    for (size_t index = 0; index < COUNT_OF(operations); index++)
        total += operations[index].weight;
    const struct operation *operation = operations;
    for (uint64_t left = random_below(simulation, total); left >= operation->weight; operation++)
        left -= operation->weight;
    return operation;
}

void simulation_act(struct simulation *simulation)
{
    struct session *session = simulation->session;
    session->now_ms += random_below(simulation, 20);
    if (session->wake_ms <= session->now_ms)
        session_tick(session);
    size_t actor = random_below(simulation, ACTOR_COUNT);
    if (is_active(simulation, actor))
        pick_operation(simulation)->run(simulation, actor);
    else if (one_in(simulation, 3))
        (member_of(simulation, actor) ? leave : join)(simulation, actor);
}

static size_t check_lane(struct simulation *simulation, struct actor_model *model, const struct lane *lane)
{
    size_t count = 0;
    for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot)) {
        const struct message *message = slot->message;
        if (message->flags & FLAG_SYSTEM)
            continue;
        const struct owed_message *owed = find_owed(model, slot->id);
        CHECK(simulation, owed, "a mailbox holds a message that was refused or acknowledged");
        CHECK(simulation, stamp_of(message->payload) == owed->stamp && message->payload.size == owed->size,
              "a payload changed");
        CHECK(simulation, slot->deliveries == owed->deliveries, "a delivery was not counted");
        count++;
    }
    return count;
}

void simulation_check(struct simulation *simulation)
{
    for (size_t actor = 0; actor < ACTOR_COUNT; actor++) {
        const struct member *member = member_of(simulation, actor);
        size_t count = 0;
        for (int kind = 0; member && kind < LANE_COUNT; kind++)
            count += check_lane(simulation, &simulation->model.actors[actor], &member->mailbox.lanes[kind]);
        CHECK(simulation, count == simulation->model.actors[actor].owed_count, "a confirmed message was lost");
    }
    TABLE_EACH (struct task, task, &simulation->session->tasks)
        CHECK(simulation,
              simulation->model.tasks[task->id].counted_attempt ==
                  (task->state == TASK_DONE ? stamp_of(task->outcome) : 0),
              "a task does not hold the result that counted");
}
