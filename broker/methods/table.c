#include "broker/methods/table.h"

#include "broker/methods/rows.h"
#include "broker/methods/services.h"

/* clang-format off */
static const struct method session_methods[] = {
    /* The busiest come first, since the search is in order. */
    ROW("message.send", handle_send, MEMBER, CHANGES,
        NEED(STRING("to", to)), NEED(STRING("type", type)), MAY(ANY("payload", payload)),
        MAY(ANY("priority", priority)), MAY(STRING("key", key))),
    ROW("message.ack", handle_ack, MEMBER, WRITES, NEED(ARRAY("ids"))),
    ROW("message.seen", handle_seen, MEMBER, WRITES, NEED(ARRAY("ids"))),
    ROW("message.recv", handle_recv, MEMBER, WRITES | METHOD_POLLS,
        MAY(NUMBER("limit", limit)), MAY(NUMBER("wait", wait))),
    ROW("message.broadcast", handle_send, MEMBER, CHANGES,
        NEED(STRING("type", type)), MAY(ANY("payload", payload)), MAY(ANY("priority", priority)),
        MAY(STRING("key", key))),
    ROW("message.subscribe", handle_subscribe, MEMBER, READS, MAY(NUMBER("window", window))),
    ROW("message.receipt", handle_receipt, MEMBER, READS,
        NEED(NUMBER("id", id)), MAY(STRING("until", until)), MAY(NUMBER("wait", wait))),
    ROW("message.parked", handle_parked, MEMBER, READS, MAY(NUMBER("limit", limit))),
    ROW("message.requeue", handle_requeue, MEMBER, CHANGES, MAY(NUMBER("id", id)), MAY(STRING("name", name))),

    ROW("question.ask", handle_ask, MEMBER, CHANGES,
        NEED(STRING("to", to)), MAY(STRING("type", type)), MAY(ANY("payload", payload)),
        MAY(ANY("priority", priority)), MAY(STRING("key", key))),
    ROW("question.wait", handle_answer, MEMBER, READS, NEED(NUMBER("id", id)), MAY(NUMBER("wait", wait))),
    ROW("question.reply", handle_reply, MEMBER, CHANGES, NEED(NUMBER("id", id)), MAY(ANY("payload", payload))),
    ROW("question.withdraw", handle_withdraw, MEMBER, WRITES, NEED(NUMBER("id", id))),
    ROW("question.inbox", handle_inbox, LEAD, READS, MAY(NUMBER("wait", wait))),

    ROW("context.get", handle_context_get, ANYONE, READS, NEED(STRING("key", key))),
    ROW("context.set", handle_context_set, ANYONE, CHANGES,
        NEED(STRING("key", key)), MAY(ANY("value", payload)), MAY(NUMBER("ifVersion", if_version)),
        MAY(NUMBER("ttlMs", ttl))),
    ROW("context.claim", handle_context_claim, MEMBER, CHANGES,
        NEED(STRING("key", key)), MAY(ANY("value", payload)), MAY(NUMBER("ttlMs", ttl))),
    ROW("context.delete", handle_context_delete, ANYONE, DELETES,
        NEED(STRING("key", key)), MAY(NUMBER("ifVersion", if_version))),
    ROW("context.keys", handle_context_keys, MEMBER, READS),

    ROW("queue.push", handle_push, MEMBER, CHANGES,
        NEED(STRING("queue", queue)), MAY(ANY("payload", payload)), MAY(STRING("key", key)), MAY(ARRAY("after")),
        MAY(NUMBER("maxAttempts", attempts))),
    ROW("queue.claim", handle_claim, MEMBER, CHANGES,
        NEED(STRING("queue", queue)), MAY(NUMBER("leaseMs", lease_ms)), MAY(NUMBER("wait", wait)),
        MAY(FLAG("untilDrained", until_drained))),
    ROW("queue.renew", handle_renew, MEMBER, CHANGES, NEED(STRING("lease", lease)), MAY(NUMBER("leaseMs", lease_ms))),
    ROW("queue.finish", handle_finish, MEMBER, CHANGES, NEED(STRING("lease", lease)), MAY(ANY("result", payload))),
    ROW("queue.fail", handle_fail, MEMBER, CHANGES, NEED(STRING("lease", lease)), MAY(ANY("error", payload))),
    ROW("queue.retry", handle_retry, MEMBER, CHANGES,
        NEED(STRING("queue", queue)), MAY(NUMBER("id", id)), MAY(NUMBER("maxAttempts", attempts))),
    ROW("queue.status", handle_queue_status, MEMBER, READS, NEED(STRING("queue", queue)), MAY(NUMBER("wait", wait))),
    ROW("queue.list", handle_queue_list, MEMBER, READS),
    ROW("queue.tasks", handle_queue_tasks, MEMBER, READS,
        NEED(STRING("queue", queue)), MAY(NUMBER("after", after)), MAY(NUMBER("limit", limit)),
        MAY(STRING("key", key))),
    ROW("queue.delete", handle_queue_delete, LEAD, DELETES, NEED(STRING("queue", queue))),

    ROW("topic.publish", handle_publish, ANYONE, CHANGES,
        NEED(STRING("topic", to)), MAY(ANY("payload", payload)), MAY(STRING("key", key))),
    ROW("topic.subscribe", handle_topic_subscribe, MEMBER, READS,
        NEED(STRING("pattern", pattern)), MAY(NUMBER("after", after))),
    ROW("topic.unsubscribe", handle_topic_unsubscribe, MEMBER, READS, NEED(NUMBER("subscription", id))),
    ROW("topic.read", handle_topic_read, ANYONE, READS,
        NEED(STRING("pattern", pattern)), MAY(NUMBER("after", after)), MAY(NUMBER("limit", limit)),
        MAY(NUMBER("wait", wait))),
    ROW("events.read", handle_events, ANYONE, READS,
        MAY(NUMBER("after", after)), MAY(NUMBER("limit", limit)), MAY(NUMBER("wait", wait)),
        MAY(STRING("types", pattern))),
    ROW("webhook.add", handle_webhook_add, KEY, CHANGES,
        NEED(STRING("url", url)), MAY(STRING("secret", secret)), MAY(STRING("types", pattern)),
        MAY(NUMBER("after", after))),
    ROW("webhook.list", handle_webhook_list, KEY, READS),
    ROW("webhook.remove", handle_webhook_remove, KEY, WRITES, NEED(NUMBER("id", id))),

    ROW("session.auth", handle_auth, MEMBER, METHOD_GLOBAL | METHOD_AUTHENTICATES,
        MAY(STRING("sessionId", session_id)), MAY(STRING("token", token)), MAY(STRING("sandboxName", name)),
        MAY(ANY("role", role)), MAY(NUMBER("protocol", protocol)), MAY(FLAG("push", push)),
        MAY(NUMBER("window", window)), MAY(FLAG("create", create))),
    ROW("session.create", handle_create, KEY, GLOBAL | WRITES, MAY(STRING("sessionId", session_id))),
    ROW("session.list", handle_list, KEY, GLOBAL, MAY(STRING("after", after_id)), MAY(NUMBER("limit", limit))),
    ROW("session.get", handle_get, MEMBER, READS),
    ROW("session.close", handle_close, LEAD, WRITES),
    ROW("session.register", handle_register, LEAD, CHANGES | METHOD_REGISTERS,
        NEED(STRING("name", name)), NEED(STRING("sandboxId", sandbox_id))),
    ROW("session.unregister", handle_unregister, MEMBER, WRITES, NEED(STRING("name", name))),
    /* Its many parameters are read in spawn.c, which does the same for each agent of a team. */
    ROW("session.spawn", handle_spawn, SPAWNER, CHANGES),
    ROW("session.spawnTeam", handle_spawn_team, SPAWNER, CHANGES, NEED(ARRAY("agents"))),
    ROW("session.wait", handle_wait, MEMBER, READS, MAY(ARRAY("names")), MAY(NUMBER("timeoutMs", timeout)),
        MAY(FLAG("untilIdle", until_idle))),
    ROW("sandbox.complete", handle_complete, MEMBER, WRITES,
        MAY(STRING("status", status)), MAY(STRING("summary", summary))),
    ROW("broker.status", handle_status, KEY, METHOD_GLOBAL),

    ROW("actor.attach", handle_attach, ACTOR, METHOD_GLOBAL,
        NEED(STRING("kind", kind)), NEED(ARRAY("methods")), MAY(NUMBER("wait", wait))),
    ROW("actor.next", handle_next, ACTOR, GLOBAL, NEED(STRING("kind", kind)), MAY(NUMBER("wait", wait))),
    ROW("actor.reply", handle_actor_reply, ACTOR, METHOD_GLOBAL,
        NEED(NUMBER("id", id)), MAY(ANY("result", payload)), MAY(ANY("error", error))),
    ROW("actor.post", handle_post, CREDENTIAL_BROKER, METHOD_GLOBAL,
        NEED(STRING("kind", kind)), NEED(STRING("method", type)), MAY(ANY("params", payload)), MAY(STRING("name", name))),
    ROW("actor.listState", handle_list_state, ACTOR, READS, MAY(STRING("prefix", key)), MAY(STRING("after", after_id))),
    ROW("actor.dropState", handle_drop_state, ACTOR, WRITES),
    ROW("actor.note", handle_note, ACTOR, WRITES,
        NEED(STRING("type", type)), MAY(STRING("name", name)), MAY(ANY("data", payload))),
    { 0 },
};
/* clang-format on */

const struct method *method_find(struct json name)
{
    static const struct method *const parts[] = {
        session_methods, sandbox_methods, container_methods, skill_methods, workspace_methods, turn_methods,
        harness_methods, tool_methods,    a2a_methods,       node_methods,  key_methods,       service_methods
    };
    for (size_t part = 0; part < COUNT_OF(parts); part++)
        for (const struct method *method = parts[part]; method->name.data; method++)
            if (scan_string_is(name, method->name))
                return method;
    return NULL;
}
