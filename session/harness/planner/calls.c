/* The model's calls. Each goes through the supervisor and gets an output, whatever becomes of it. */
#include <openssl/sha.h>

#include "common/emit.h"
#include "common/encoding.h"
#include "session/harness/planner/excerpt.h"
#include "session/harness/planner/planner.h"
#include "session/harness/planner/sandbox.h"

/* Using one of these twice does no harm. */
#define REPEATABLE_TOOLS "ask_developer wait_for_agents load_skill who"

static bool store_output(struct planner *planner, struct json call, struct slice text, bool is_error)
{
    BUFFER_AUTO struct buffer entry = { 0 }, kept = { 0 };
    struct excerpt excerpt = { { planner->secrets }, EXCERPT_HALF };
    excerpt_add(&excerpt, text);
    excerpt_finish(&excerpt, &kept);
    entry_open(&entry, ENTRY_OUTPUT, planner->conversation->run_id);
    emit_raw(&entry, "id", scan_get(call, "call_id").text);
    emit_raw(&entry, "tool", scan_get(call, "name").text);
    emit_boolean(&entry, "isError", is_error);
    emit_string(&entry, "text", buffer_slice(&kept));
    return transcript_append(&planner->transcript, &entry);
}

static void derive_call_key(struct planner *planner)
{
    BUFFER_AUTO struct buffer place = { 0 };
    unsigned char digest[SHA256_DIGEST_LENGTH];
    buffer_format(&place, "%s %zu", planner->conversation->run_id, transcript_count(&planner->transcript));
    SHA256((unsigned char *)place.data, place.size, digest);
    hex_encode(digest, CALL_KEY_SIZE / 2, planner->call_key);
}

static bool answer_call(struct planner *planner, struct json call)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer output = { 0 };
    struct slice arguments = scan_string(scan_get(call, "arguments"), &arena);
    struct error error;
    struct json value;
    derive_call_key(planner);
    if (!run_use(planner->run, scan_text(scan_get(call, "name"), &arena), arguments, NULL, &output, &error))
        return store_output(planner, call, slice_of(error.text), true);
    scan_document(buffer_slice(&output), &value);
    return store_output(planner, call, value.kind == KIND_STRING ? scan_string(value, &arena) : value.text, false);
}

bool planner_answer_calls(struct planner *planner)
{
    for (struct json call; (call = transcript_open_call(&planner->transcript)).kind;)
        if (!actor_sleep(&planner->job, 0) || !answer_call(planner, call))
            return false;
    return actor_sleep(&planner->job, 0);
}

bool planner_close_calls(struct planner *planner, const char *why)
{
    const char *text = arena_format(&planner->job.arena, "Not run: %s", why);
    for (struct json call; (call = transcript_open_call(&planner->transcript)).kind;)
        if (!store_output(planner, call, slice_of(text), true))
            return false;
    return true;
}

/* Calls run in order, so only the first open one can have begun. */
bool planner_settle_call(struct planner *planner)
{
    struct json call = transcript_open_call(&planner->transcript);
    if (!call.kind ||
        slice_lists(SLICE(REPEATABLE_TOOLS), ' ', scan_string(scan_get(call, "name"), &planner->job.arena)))
        return true;
    derive_call_key(planner);
    planner_kill_command(planner, &planner->job, 0);
    return store_output(planner, call,
                        SLICE("Shoal was restarted during this call, which may have run wholly, partly or not at all. "
                              "Check before you repeat it."),
                        true);
}
