/*
 * web_search. The model is offered the service's own, and this tool stands for that in the policy. Code mode calls it,
 * and it then has the service search in a request aside from the conversation.
 */
#include <strings.h>

#include "common/emit.h"
#include "session/harness/model/items.h"
#include "session/harness/planner/planner.h"

#define INSTRUCTIONS "Search the web for the user's query. Report what you find, with the address of each source."

static bool ask_aside(struct tool_use *use, struct model_response *response)
{
    struct planner *planner = planner_of(use);
    HTTP_CLIENT_AUTO struct http_client client = { use->job->cancelled };
    TRANSCRIPT_AUTO struct transcript aside = { use->job, planner->conversation };
    const char *said =
        arena_format(&use->job->arena, "{\"text\":%.*s}", SLICE_ARGS(scan_get(use->input, "query").text));
    const struct entry query = { ENTRY_USER, "", { slice_of(said), KIND_OBJECT } };
    BUFFER_PUSH(&aside.entries, query);
    struct model_request request = { &planner->settings, &aside, SLICE(INSTRUCTIONS), &(struct buffer){ 0 },
                                     .has_web_search = true };
    return model_ask(&client, &request, response, &use->job->error);
}

static void emit_findings(struct json items, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_open(out, "text", '"');
    items_append_text(items, "message", out);
    buffer_append_byte(out, '"');
    emit_open(out, "sources", '[');
    SCAN_EACH (item, items)
        SCAN_EACH (part, scan_get(item.value, "content"))
            SCAN_EACH (note, scan_get(part.value, "annotations"))
                if (item_is(note.value, "url_citation"))
                    emit_raw(out, NULL, note.value.text);
    buffer_append_text(out, "]}");
}

static bool run_search(struct tool_use *use)
{
    struct planner *planner = planner_of(use);
    MODEL_RESPONSE_AUTO struct model_response response = { 0 };
    BUFFER_AUTO struct buffer event = { 0 };
    if (!planner_check_budget(planner))
        return subjob_fail(&planner->job, &use->job->error);
    if (!ask_aside(use, &response))
        return false;
    run_event_open(&event, "usage", planner->conversation->run_id);
    planner_charge(planner, &response.usage, &event);
    if (!planner_publish(planner, &event, NULL))
        return subjob_fail(&planner->job, &use->job->error);
    struct json items = { buffer_slice(&response.items), KIND_ARRAY };
    /* A model that lacks the tool answers all the same, from memory. */
    if (!items_have(items, "web_search_call"))
        return fail(&use->job->error, STATUS_UNSUPPORTED, "%s did not search the web", planner->settings.model);
    emit_findings(items, use->output);
    return true;
}

bool planner_add_searching(struct planner *planner)
{
    const struct tool tool = {
        WEB_SEARCH,
        "Search the web. Gives a summary and its sources.",
        "{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\"}},\"required\":[\"query\"]}",
        .run = run_search,
        .context = planner,
    };
    return planner->settings.no_web_search || strcasecmp(planner->settings.api, "chat") == 0 ||
           toolbox_add(planner->toolbox, &tool, &planner->job.error);
}
