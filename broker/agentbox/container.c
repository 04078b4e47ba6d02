#include "broker/agentbox/container.h"

#include "broker/render.h"
#include "common/clock.h"
#include "common/sandbox_files.h"
#include "session/context.h"

#define MADE_PREFIX "container/"
#define NEWS_PREFIX "news/"

bool containers_check_session(struct call *call)
{
    return slice_is(call->room->id, STANDALONE_SESSION) ||
           fail(call->error, STATUS_INVALID_PARAMS, "containers are in the session " STANDALONE_SESSION);
}

bool fail_as_malformed(struct call *call)
{
    buffer_append_text(&call->details, ",\"malformed\":true");
    return false;
}

static struct slice key_of(const char *prefix, struct slice name, struct arena *arena)
{
    return slice_of(arena_format(arena, "%s%.*s", prefix, SLICE_ARGS(name)));
}

static struct json stored(const struct session *session, const char *prefix, struct slice name)
{
    ARENA_AUTO struct arena arena = { 0 };
    const struct context_entry *entry = context_find(session, key_of(prefix, name, &arena));
    return entry ? (struct json){ entry->value, KIND_OBJECT } : (struct json){ 0 };
}

bool container_of(const struct session *session, struct member *member, struct container *container)
{
    if (!member || !slice_starts_with(member->name, SLICE(CONTAINER_PREFIX)))
        return false;
    *container = (struct container){ member, stored(session, MADE_PREFIX, member->name),
                                     stored(session, NEWS_PREFIX, member->name) };
    return container->made.kind;
}

bool container_find(struct call *call, struct container *container)
{
    struct slice id = slice_head(call->args.key, NAME_SIZE_MAX);
    return containers_check_session(call) &&
           (container_of(call->session, member_find(call->session, key_of(CONTAINER_PREFIX, id, &call->arena)),
                         container) ||
            fail(call->error, STATUS_NOT_FOUND, "Container %.*s not found", SLICE_ARGS(id)));
}

struct slice container_id(const struct container *container)
{
    return slice_after(container->member->name, strlen(CONTAINER_PREFIX));
}

static bool has_reported(const struct container *container, const char *status)
{
    return scan_string_is(scan_get(scan_get(container->news, "report"), "status"), slice_of(status));
}

const char *container_status(const struct container *container)
{
    const struct member *member = container->member;
    if (has_reported(container, "failed"))
        return "Failed";
    if (has_reported(container, "completed"))
        return "Stopped";
    if (member->phase == PHASE_ENDED)
        return member->stop_reason.size || slice_is(member->ending.reason, "timed_out") ? "Stopped" : "Failed";
    if (member->stop_reason.size)
        return "Stopping";
    if (member->phase == PHASE_STARTING)
        return "Creating";
    return member->flags & FLAG_ASLEEP || has_reported(container, "idle") ? "Idle" : "Running";
}

uint64_t container_active_ms(const struct container *container)
{
    return greater(scan_number(scan_get(container->news, "activeMs")), container->member->joined_ms);
}

void container_render(const struct container *container, struct buffer *out)
{
    const struct member *member = container->member;
    struct json report = scan_get(container->news, "report");
    emit_string(out, "id", container_id(container));
    emit_text(out, "status", container_status(container));
    emit_string(out, "docker_id", member->name);
    emit_raw(out, NULL, (struct slice){ container->made.text.data + 1, container->made.text.size - 2 });
    emit_raw(out, "description", scan_get(container->made, "task").text);
    emit_time(out, "created_at", member->joined_ms);
    emit_time(out, "last_activity", container_active_ms(container));
    emit_string(out, "sandbox_id", member->sandbox_id);
    emit_string(out, "provider", member->provider);
    emit_raw(out, "progress", scan_get(report, "progress").text);
    emit_raw(out, "current_step", scan_get(report, "current_step").text);
    if (member->phase != PHASE_ENDED)
        return;
    emit_string(out, "reason", member->completion.reason);
    emit_string_if(out, "summary", member->completion.summary);
}

static bool store(struct call *call, const char *prefix, struct slice name, struct slice value)
{
    struct context_write write = { call->member->name, key_of(prefix, name, &call->arena), value };
    return value.data ? context_set(call->session, &write, call->error)
                      : !context_find(call->session, write.key) || context_delete(call->session, &write, call->error);
}

bool container_store(struct call *call, struct slice name, struct slice made)
{
    return store(call, MADE_PREFIX, name, made);
}

bool container_touch(struct call *call, const struct container *container, struct json report)
{
    BUFFER_AUTO struct buffer news = { 0 };
    bool has_concluded = has_reported(container, "completed") || has_reported(container, "failed");
    if (has_concluded || (!report.kind && !has_reported(container, "idle")))
        report = scan_get(container->news, "report");
    container->member->active_ms = call->session->now_ms;
    emit_open(&news, NULL, '{');
    emit_number(&news, "activeMs", call->session->now_ms);
    emit_raw(&news, "report", report.text);
    emit_close(&news, '}');
    return store(call, NEWS_PREFIX, container->member->name, buffer_slice(&news));
}

static void drop_keys(struct call *call, struct slice name)
{
    store(call, NEWS_PREFIX, name, NO_SLICE);
    store(call, MADE_PREFIX, name, NO_SLICE);
}

void container_forget(struct call *call, struct member *member)
{
    drop_keys(call, member->name);
    member_unregister(call->session, member);
}

void containers_prune(struct call *call)
{
    struct words orphans = { 0 };
    TABLE_EACH (struct context_entry, entry, &call->session->context) {
        struct slice name = entry->entry.key;
        if (slice_is(slice_split(&name, '/'), "container") && !member_find(call->session, name))
            words_add(&orphans, arena_text(&call->arena, name), &call->arena);
    }
    for (size_t index = 0; index < orphans.count; index++)
        drop_keys(call, slice_of(orphans.items[index]));
}
