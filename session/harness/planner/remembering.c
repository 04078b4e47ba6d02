/* What a run is told from its agent's memory, and what it adds. A memory that fails costs a warning, not the run. */
#include "common/redact.h"
#include "session/harness/memory/phrase.h"
#include "session/harness/memory/recall.h"
#include "session/harness/memory/store.h"
#include "session/harness/model/items.h"
#include "session/harness/planner/planner.h"
#include "session/harness/stream/request.h"
#include "session/harness/supervisor/run.h"

enum {
    QUERY_ENTRIES = 4,
    QUERY_PIECE_SIZE_MAX = 2000,
    NOTED_MESSAGE_SIZE_MAX = 400,
    NOTED_ANSWER_SIZE_MAX = 800,
};

static void warn(struct planner *planner, struct actor_job *job, const char *what)
{
    planner_warn(planner, arena_format(&job->arena, "%s: %s", what, job->error.text));
}

static struct slice entry_text(const struct entry *entry, struct arena *arena)
{
    BUFFER_AUTO struct buffer quoted = { 0 };
    if (entry->kind == ENTRY_USER)
        return scan_string(scan_get(entry->json, "text"), arena);
    buffer_append_byte(&quoted, '"');
    items_append_text(scan_get(entry->json, "items"), "message", &quoted);
    buffer_append_byte(&quoted, '"');
    return slice_of(scan_text((struct json){ buffer_slice(&quoted), KIND_STRING, true }, arena));
}

static void compose_query(const struct planner *planner, struct buffer *query, struct arena *arena)
{
    buffer_append(query, slice_head(scan_string(scan_get(planner->opening, "text"), arena), QUERY_PIECE_SIZE_MAX));
    for (size_t index = transcript_count(&planner->transcript), count = 0; index-- > 0 && count < QUERY_ENTRIES;) {
        const struct entry *entry = transcript_at(&planner->transcript, index);
        if (entry->kind != ENTRY_USER && entry->kind != ENTRY_MODEL)
            continue;
        buffer_append_byte(query, '\n');
        buffer_append(query, slice_head(entry_text(entry, arena), QUERY_PIECE_SIZE_MAX));
        count++;
    }
}

/* The model has this conversation before it anyway, and a member has no business with the person's. */
static void keep_best(const struct planner *planner, struct buffer *memories)
{
    struct memory *items = BUFFER_ITEMS(memories, struct memory);
    size_t kept = 0;
    for (size_t index = 0; index < BUFFER_COUNT(memories, struct memory); index++) {
        bool is_needless = items[index].type == MEMORY_SESSION &&
                           (planner->member.kind || strcmp(items[index].session_id, planner->conversation->id) == 0);
        if (!is_needless && kept < planner->settings.recall_limit.value)
            items[kept++] = items[index];
    }
    memories->size = kept * sizeof *items;
}

/* An agent chooses the names of those that it starts, and so could choose whose memory they read. */
static bool may_recall(const struct planner *planner)
{
    return !planner->settings.no_memory && BUFFER_COUNT(&planner->toolbox->policies, struct policy) == 1;
}

void planner_recall(struct planner *planner)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(&planner->job, planner->job.cancelled);
    BUFFER_AUTO struct buffer memories = { 0 }, query = { 0 };
    if (may_recall(planner) && !memory_store_read(&job, planner->conversation->agent, &memories, &(size_t){ 0 }))
        warn(planner, &job, "nothing is recalled");
    compose_query(planner, &query, &job.arena);
    memories_rank(&memories, buffer_slice(&query));
    keep_best(planner, &memories);
    size_t count = BUFFER_COUNT(&memories, struct memory);
    if (!count)
        return;
    buffer_append_text(&planner->instructions, "\n\n");
    memories_present(&memories, &planner->instructions);
    run_tell(planner->run, "memory", "memory.recalled",
             arena_format(&job.arena, "%zu %s recalled", count, count == 1 ? "memory" : "memories"));
}

static void store(struct planner *planner, struct actor_job *job, struct memory memory, const char *tag)
{
    memory.agent = planner->conversation->agent;
    memory.run_id = planner->conversation->run_id;
    memory.content = redact_text(planner->secrets, slice_of(memory.content), &job->arena).data;
    memory_add_tag(&memory, slice_of(tag), &job->arena);
    if (memory_store_add(job, &memory))
        run_tell(planner->run, "memory", arena_format(&job->arena, "memory.%s", memory_type_name(memory.type)),
                 memory.id);
    else
        warn(planner, job, "this is not remembered");
}

static void pin_if_asked(struct planner *planner, struct actor_job *job, struct slice message)
{
    struct slice fact = phrase_to_remember(message, &job->arena);
    if (fact.size)
        store(planner, job,
              (struct memory){
                  .content = arena_text(&job->arena, fact), .type = MEMORY_PINNED, .source = "user-request" },
              "explicit");
}

static const char *gist(const struct planner *planner, struct slice text, size_t size_max, struct arena *arena)
{
    struct slice whole = slice_of(phrase_collapsed(redact_text(planner->secrets, text, arena), arena));
    while (size_max < whole.size && (whole.data[size_max] & 0xc0) == 0x80)
        size_max--;
    return arena_format(arena, "%.*s%s", SLICE_ARGS(slice_head(whole, size_max)), size_max < whole.size ? "..." : "");
}

/* Its id follows from the run's, so a run that is resumed here leaves one. */
static void note_exchange(struct planner *planner, struct actor_job *job, struct slice message, struct slice answer)
{
    struct arena *arena = &job->arena;
    emit_open(&job->result, NULL, '{');
    emit_text(&job->result, "model", planner->settings.model);
    emit_close(&job->result, '}');
    store(planner, job,
          (struct memory){ arena_format(arena, "mem%s", strchr(planner->conversation->run_id, '_')),
                           .content = arena_format(arena, "User: %s Assistant: %s",
                                                   gist(planner, message, NOTED_MESSAGE_SIZE_MAX, arena),
                                                   gist(planner, answer, NOTED_ANSWER_SIZE_MAX, arena)),
                           .type = MEMORY_SESSION, .session_id = planner->conversation->id, "harness-run",
                           buffer_slice(&job->result) },
          "session");
}

void planner_memorize(struct planner *planner, struct slice answer)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(&planner->job, planner->job.cancelled);
    struct json request = scan_get(planner->opening, "request");
    /* A member's messages come from other agents, whose word must not outlast their session. */
    if (planner->settings.no_memory || planner->member.kind)
        return;
    if (request.kind)
        pin_if_asked(planner, &job, stream_request_prompt(request, &job.arena));
    for (size_t index = 0; index < transcript_count(&planner->transcript) && !request.kind; index++) {
        const struct entry *entry = transcript_at(&planner->transcript, index);
        if (entry->kind == ENTRY_USER && strcmp(entry->run_id, planner->conversation->run_id) == 0)
            pin_if_asked(planner, &job, entry_text(entry, &job.arena));
    }
    note_exchange(planner, &job, scan_string(scan_get(planner->opening, "text"), &job.arena), answer);
}
