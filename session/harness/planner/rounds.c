/* The model loop, and its limits. Each step is chosen from the stored history, so a run can be taken up anywhere. */
#include <inttypes.h>

#include "common/emit.h"
#include "session/harness/model/items.h"
#include "session/harness/planner/planner.h"
#include "session/harness/window.h"
#include "session/turn.h"

static bool is_own(const struct planner *planner, const struct entry *entry)
{
    return entry && strcmp(entry->run_id, planner->conversation->run_id) == 0;
}

static bool give_up(struct planner *planner, const char *reason)
{
    planner->reason = reason;
    return false;
}

void planner_append_answer(const struct planner *planner, struct buffer *out)
{
    const struct entry *response = transcript_last(&planner->transcript, ENTRY_MODEL);
    if (is_own(planner, response))
        items_append_text(scan_get(response->json, "items"), "message", out);
}

static bool on_model_event(void *context, const char *type, struct slice text, struct error *error)
{
    struct planner *planner = context;
    BUFFER_AUTO struct buffer event = { 0 };
    bool is_delta = strcmp(type, "retry") != 0;
    /* A member's driver reports whole texts. */
    if (is_delta && planner->member.kind)
        return true;
    run_event_open(&event, type, planner->conversation->run_id);
    buffer_format(&event, ",\"text\":\"%.*s\"", SLICE_ARGS(text));
    if (planner_publish(planner, &event, NULL))
        return true;
    *error = planner->job.error;
    return false;
}

bool planner_check_budget(struct planner *planner)
{
    struct json budget = scan_get(planner->meter, "budget");
    if (!budget.kind || planner->spent < scan_number(budget))
        return true;
    error_set(&planner->job.error, STATUS_LIMIT_REACHED, "the run has spent $%g, and its limit is $%g",
              (double)planner->spent / MICROS, (double)scan_number(budget) / MICROS);
    return give_up(planner, "max_cost");
}

static bool check_rounds(struct planner *planner)
{
    uint64_t count = 0;
    for (size_t index = 0; index < transcript_count(&planner->transcript); index++)
        count += transcript_at(&planner->transcript, index)->kind == ENTRY_MODEL &&
                 is_own(planner, transcript_at(&planner->transcript, index));
    if (count < planner->settings.rounds.value)
        return true;
    error_set(&planner->job.error, STATUS_LIMIT_REACHED, "the model was asked %" PRIu64 " times, which is max-rounds",
              count);
    return give_up(planner, "max_rounds");
}

/* Any call in its name fails once an agent has ended, in case the broker's interruption was lost. */
static bool check_member(struct planner *planner)
{
    struct json unused;
    return !planner->member.kind || actor_ask_for(&planner->job, job_caller(&planner->job).text, "context.get",
                                                  SLICE("{\"key\":\"-\"}"), &unused);
}

/* Leaves the functions in `tools`. */
static bool list_tools(struct planner *planner, struct buffer *tools, bool *has_web_search)
{
    BUFFER_AUTO struct buffer allowed = { 0 };
    SUBJOB_AUTO struct actor_job step = subjob_of(&planner->job, planner->job.cancelled);
    if (!toolbox_list(planner->toolbox, &step, &allowed))
        return subjob_fail(&step, &planner->job.error);
    for (size_t index = 0; index < BUFFER_COUNT(&allowed, const struct tool *); index++) {
        const struct tool *tool = BUFFER_ITEMS(&allowed, const struct tool *)[index];
        if (tool->context != planner || strcmp(tool->name, WEB_SEARCH) != 0)
            BUFFER_PUSH(tools, tool);
        else
            *has_web_search = !toolbox_wants_approval(planner->toolbox, tool->name, NULL);
    }
    return true;
}

static size_t size_beside_transcript(const struct model_request *request)
{
    size_t size = request->instructions.size;
    for (size_t index = 0; index < BUFFER_COUNT(request->tools, const struct tool *); index++) {
        const struct tool *tool = BUFFER_ITEMS(request->tools, const struct tool *)[index];
        size += slice_of(tool->description).size + strlen(tool->schema);
    }
    return size;
}

static bool fit_context(struct planner *planner, const struct model_request *request)
{
    size_t before = window_size(&planner->transcript), fixed = size_beside_transcript(request);
    if (fixed > planner->window_size || !window_fit(&planner->transcript, planner->window_size - fixed)) {
        error_set(&planner->job.error, STATUS_TOO_LARGE,
                  "the instructions, the tools and this run's messages do not fit in a context of about %" PRIu64
                  " tokens",
                  planner->window_size / BYTES_A_TOKEN);
        return give_up(planner, "context_full");
    }
    if (window_size(&planner->transcript) < before)
        planner_warn(planner, "older parts of the conversation are left out, so that it fits the model's context");
    return true;
}

uint64_t planner_charge(struct planner *planner, const struct tally *usage, struct buffer *out)
{
    struct tally prices = { .input_price = scan_number(scan_get(planner->meter, "inputPrice")),
                            .cached_price = scan_number(scan_get(planner->meter, "cachedPrice")),
                            .output_price = scan_number(scan_get(planner->meter, "outputPrice")) };
    uint64_t cost = turn_price(&prices, usage);
    emit_number(out, "inputTokens", usage->input_tokens);
    emit_number(out, "cachedTokens", usage->cached_tokens);
    emit_number(out, "outputTokens", usage->output_tokens);
    if (planner->meter.kind)
        emit_dollars(out, "cost", cost);
    planner->spent += cost;
    return cost;
}

static bool store_response(struct planner *planner, const struct model_response *response)
{
    BUFFER_AUTO struct buffer entry = { 0 };
    struct json items = { buffer_slice(&response->items), KIND_ARRAY };
    entry_open(&entry, ENTRY_MODEL, planner->conversation->run_id);
    /* Reasoning that led to nothing is refused when it is sent back. */
    emit_raw(&entry, "items",
             items_have(items, "message") || items_have(items, "function_call") ? items.text : SLICE("[]"));
    if (response->incomplete.size)
        buffer_format(&entry, ",\"incomplete\":\"%.*s\"", SLICE_ARGS(buffer_slice(&response->incomplete)));
    emit_open(&entry, "usage", '{');
    uint64_t cost = planner_charge(planner, &response->usage, &entry);
    emit_close(&entry, '}');
    emit_number_if(&entry, "micros", cost);
    return transcript_append(&planner->transcript, &entry) &&
           (!items_have(items, "web_search_call") ||
            run_audit(planner->run, "model.web_search", NO_SLICE, &planner->job.error));
}

static bool ask_model(struct planner *planner)
{
    BUFFER_AUTO struct buffer tools = { 0 };
    MODEL_RESPONSE_AUTO struct model_response response = { 0 };
    struct model_request request = {
        &planner->settings,         &planner->transcript, buffer_slice(&planner->instructions), &tools,
        .on_event = on_model_event, .context = planner
    };
    if (!planner_check_budget(planner) || !check_rounds(planner) || !check_member(planner) ||
        !list_tools(planner, &tools, &request.has_web_search))
        return false;
    while (fit_context(planner, &request)) {
        struct error error;
        if (model_ask(&planner->http, &request, &response, &error))
            return store_response(planner, &response);
        planner->job.error = error;
        if (!response.is_too_long)
            return give_up(planner, response.is_bad_key ? "bad_key" : "model_error");
        /* The service counts tokens, where the limit here is an estimate. */
        planner->window_size = size_beside_transcript(&request) + window_size(&planner->transcript) / 3 * 2;
    }
    return false;
}

static bool check_whole(struct planner *planner)
{
    const struct entry *response = transcript_last(&planner->transcript, ENTRY_MODEL);
    if (!is_own(planner, response) || !scan_get(response->json, "incomplete").kind)
        return true;
    error_set(&planner->job.error, STATUS_FAILED, "the model was stopped before it had finished: %s",
              scan_text(scan_get(response->json, "incomplete"), &planner->job.arena));
    return give_up(planner, "incomplete");
}

const struct entry *planner_last_entry(const struct planner *planner)
{
    size_t count = transcript_count(&planner->transcript);
    const struct entry *last = count ? transcript_at(&planner->transcript, count - 1) : NULL;
    return is_own(planner, last) ? last : NULL;
}

static bool awaits_model(const struct planner *planner)
{
    const struct entry *last = planner_last_entry(planner);
    return last && last->kind != ENTRY_MODEL;
}

bool planner_take_inputs(struct planner *planner)
{
    return !atomic_exchange(&planner->live->has_input, false) || transcript_take_inputs(&planner->transcript);
}

/* A run begins by assuming that input waits, which would cut short the wait that a resumed one goes back to. */
static bool recount_inputs(struct planner *planner)
{
    bool has_some = true;
    planner->live->has_input = false;
    bool is_counted = transcript_find_inputs(&planner->transcript, &has_some);
    if (has_some)
        planner->live->has_input = true;
    return is_counted;
}

/* A member's budget is what the broker says is left, so its earlier rounds are counted already. */
static uint64_t spent_before(const struct planner *planner)
{
    uint64_t spent = 0;
    for (size_t index = 0; index < transcript_count(&planner->transcript) && !planner->member.kind; index++)
        if (is_own(planner, transcript_at(&planner->transcript, index)))
            spent += scan_number(scan_get(transcript_at(&planner->transcript, index)->json, "micros"));
    return spent;
}

bool planner_converse(struct planner *planner)
{
    planner->spent = spent_before(planner);
    planner->window_size = planner->settings.context_tokens.value * BYTES_A_TOKEN;
    if (planner->is_resumed && !recount_inputs(planner))
        return false;
    for (;;) {
        if (transcript_open_call(&planner->transcript).kind &&
            !(planner_check_budget(planner) && planner_answer_calls(planner)))
            return false;
        if (!planner_take_inputs(planner))
            return false;
        if (!awaits_model(planner) && live_close(planner->live, false))
            return check_whole(planner);
        if (awaits_model(planner) && !ask_model(planner))
            return false;
    }
}
