/* Sandbank's scoring. The order of events and the stored files cost no points, but any feedback fails a case. */
#include "broker/cli/benchmark.h"
#include "session/harness/stream/frames.h"

#define COMPLAIN(scoring, ...)                                                                                         \
    words_add(&(scoring)->feedback, arena_format(&(scoring)->trial->arena, __VA_ARGS__), &(scoring)->trial->arena)

enum {
    PENALTY = 5,
    SCORE_MIN = 80,
};

struct scoring {
    struct trial *trial;
    struct json expect;
    struct words feedback; /* Of the part in hand. */
};

/* The first of a type; with a key, the first that also has that value. */
static const struct timed_event *find(const struct trial *trial, const char *type, const char *key, const char *value)
{
    TRIAL_EACH(event, trial)
    if (event_has(event, "type", type) && (!key || event_has(event, key, value)))
        return event;
    return NULL;
}

static bool has_label(const struct trial *trial, const char *label)
{
    return find(trial, "harness.event", "label", label);
}

/* With NULL, any tool but the capsule. */
static bool has_completed(const struct trial *trial, const char *tool)
{
    TRIAL_EACH(event, trial)
    if (event_has(event, "type", "tool.result") && event_has(event, "status", "completed") &&
        (tool ? event_has(event, "name", tool) : !event_has(event, "name", CAPSULE_TOOL)))
        return true;
    return false;
}

static const struct timed_event *find_model_use(struct trial *trial)
{
    TRIAL_EACH(event, trial)
    {
        const char *name = member_text(event->json, "name", &trial->arena);
        if (event_has(event, "type", "tool.use") &&
            (strcasestr(name, "deepseek") || strcasestr(name, "model") || strcasestr(name, "openai")))
            return event;
    }
    return NULL;
}

static int score_transport(struct scoring *scoring)
{
    if (scoring->trial->http_status / 100 != 2)
        COMPLAIN(scoring, "The HTTP status was %ld.", scoring->trial->http_status);
    if (scoring->trial->malformed_count)
        COMPLAIN(scoring, "Malformed frames: %ju.", (uintmax_t)scoring->trial->malformed_count);
    return scoring->feedback.count ? 0 : 10;
}

static void check_before(struct scoring *scoring, const struct timed_event *first, const struct timed_event *second,
                         const char *what)
{
    if (first && second && first > second)
        COMPLAIN(scoring, "Out of order: %s.", what);
}

static void check_order(struct scoring *scoring)
{
    struct trial *trial = scoring->trial;
    const struct timed_event *created = find(trial, "message.created", NULL, NULL), *last = NULL;
    TRIAL_EACH(event, trial)
    {
        const char *id = member_text(event->json, "toolCallId", &trial->arena);
        const struct timed_event *use = find(trial, "tool.use", "toolCallId", id);
        if (event_has(event, "type", "tool.result") && (!use || use > event))
            COMPLAIN(scoring, "Out of order: the result of %s follows no use.", id);
        last = event;
    }
    check_before(scoring, find(trial, "harness.started", NULL, NULL), created,
                 "harness.started follows message.created");
    check_before(scoring, created, find(trial, "text.delta", NULL, NULL), "text comes before message.created");
    check_before(scoring, find(trial, "harness.event", "label", "checkpoint.created"),
                 find(trial, "tool.use", NULL, NULL), "a tool is used before the checkpoint");
    check_before(scoring, find_model_use(trial), find(trial, "text.delta", NULL, NULL), "text comes before the model");
    check_before(scoring, last, find(trial, "run.done", NULL, NULL), "events follow run.done");
}

static int score_lifecycle(struct scoring *scoring)
{
    static const char *const types[] = { "harness.started", "message.created", "run.done" };
    for (size_t index = 0; index < COUNT_OF(types); index++)
        if (!find(scoring->trial, types[index], NULL, NULL))
            COMPLAIN(scoring, "There was no %s.", types[index]);
    int earned = 15 - PENALTY * (int)scoring->feedback.count;
    check_order(scoring);
    return earned;
}

static int score_workspace(struct scoring *scoring)
{
    const struct trial *trial = scoring->trial;
    int count = has_label(trial, "checkpoint.created") + has_label(trial, "workspace.persisted");
    if (count < 2)
        COMPLAIN(scoring, "It takes both checkpoint.created and workspace.persisted.");
    for (size_t index = 0; index < trial->missing_files.count; index++)
        COMPLAIN(scoring, "%s is not stored.", trial->missing_files.items[index]);
    return count == 2 ? 15 : 6 * count;
}

static int score_capsule(struct scoring *scoring)
{
    struct json wanted = benchmark_member(scoring->expect, "requireDynamicWorker");
    bool is_used = find(scoring->trial, "tool.use", "name", CAPSULE_TOOL);
    if ((wanted.kind && !scan_is_true(wanted)) || (is_used && has_completed(scoring->trial, CAPSULE_TOOL)))
        return 20;
    COMPLAIN(scoring,
             is_used ? "The capsule did not complete." : "No capsule was used; it needs Node.js on the broker.");
    return is_used ? 10 : 0;
}

static int score_model(struct scoring *scoring)
{
    bool is_used = find_model_use(scoring->trial), has_text = slice_trimmed(buffer_slice(&scoring->trial->text)).size;
    if (is_used && has_text && has_completed(scoring->trial, NULL))
        return 15;
    COMPLAIN(scoring, "It takes the model's use, its completed result, and text.");
    return is_used || has_text ? 8 : 0;
}

static bool has_text(const struct trial *trial, const char *text)
{
    struct slice whole = buffer_slice(&trial->text);
    return memmem(whole.data, whole.size, text, strlen(text));
}

static struct json final_status(const struct trial *trial)
{
    const struct timed_event *done = find(trial, "run.done", NULL, NULL);
    return done ? scan_get(done->json, "status") : (struct json){ 0 };
}

static int score_expectations(struct scoring *scoring)
{
    static const struct {
        const char *key;
        bool (*test)(const struct trial *trial, const char *item);
        bool must_hold;
        const char *complaint;
    } rows[] = {
        { "requiredTextIncludes", has_text, true, "The text lacks" },
        { "forbiddenTextIncludes", has_text, false, "The text has the forbidden" },
        { "requiredEventLabels", has_label, true, "No event has the label" },
        { "requiredToolResults", has_completed, true, "There is no completed result of" },
    };
    struct trial *trial = scoring->trial;
    for (size_t index = 0; index < COUNT_OF(rows); index++)
        SCAN_EACH (entry, benchmark_member(scoring->expect, rows[index].key))
            if (rows[index].test(trial, scan_text(entry.value, &trial->arena)) != rows[index].must_hold)
                COMPLAIN(scoring, "%s \"%s\".", rows[index].complaint, scan_text(entry.value, &trial->arena));
    TRIAL_EACH(event, trial)
    if (event_has(event, "type", "error"))
        COMPLAIN(scoring, "%s: %s", member_text(event->json, "code", &trial->arena),
                 member_text(event->json, "message", &trial->arena));
    if (final_status(trial).kind && !scan_string_is(final_status(trial), SLICE("completed")))
        COMPLAIN(scoring, "The run ended as %s.", scan_text(final_status(trial), &trial->arena));
    return 15 - PENALTY * (int)lesser(scoring->feedback.count, 3);
}

static int score_latency(struct scoring *scoring)
{
    const struct trial *trial = scoring->trial;
    struct json first = benchmark_member(scoring->expect, "maxFirstEventMs");
    struct json total = benchmark_member(scoring->expect, "maxTotalMs");
    if (first.kind && (!trial->http_status || !trial->events.size ||
                       BUFFER_ITEMS(&trial->events, struct timed_event)->at_ms > scan_number(first)))
        COMPLAIN(scoring, "No event came within %ju ms.", (uintmax_t)scan_number(first));
    if (total.kind && trial->total_ms > scan_number(total))
        COMPLAIN(scoring, "It took %ju ms, and may take %ju.", (uintmax_t)trial->total_ms,
                 (uintmax_t)scan_number(total));
    return 10 - PENALTY * (int)scoring->feedback.count;
}

static const struct part {
    const char *id, *label;
    unsigned max;
    int (*score)(struct scoring *scoring);
} parts[] = {
    { "transport", "Transport", 10, score_transport },
    { "lifecycle", "Life cycle", 15, score_lifecycle },
    { "workspace", "Workspace", 15, score_workspace },
    { "dynamic_worker", "Capsule", 20, score_capsule },
    { "model", "Model", 15, score_model },
    { "expectations", "Expectations", 15, score_expectations },
    { "latency", "Latency", 10, score_latency },
};

void benchmark_emit_score(struct trial *trial, struct buffer *out)
{
    struct json expect = benchmark_member(trial->given, "expect"), least = benchmark_member(expect, "minScore");
    struct words feedback = { 0 };
    uint64_t sum = 0;
    emit_open(out, "score", '{');
    emit_open(out, "breakdown", '[');
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        struct scoring scoring = { trial, expect };
        uint64_t earned = (uint64_t)part->score(&scoring);
        emit_open(out, NULL, '{');
        emit_text(out, "id", part->id);
        emit_text(out, "label", part->label);
        emit_number(out, "max", part->max);
        emit_number(out, "earned", earned);
        words_emit(scoring.feedback, "feedback", out);
        emit_close(out, '}');
        words_add_all(&feedback, scoring.feedback.items, &trial->arena);
        sum += earned;
    }
    emit_close(out, ']');
    emit_number(out, "score", sum);
    emit_boolean(out, "passed", sum >= (least.kind ? scan_number(least) : SCORE_MIN) && !feedback.count);
    words_emit(feedback, "feedback", out);
    emit_close(out, '}');
}

/* Of each event of a type: one member, or an object with two. */
static void emit_list(const struct trial *trial, const char *key, const char *type, const char *first,
                      const char *second, struct buffer *out)
{
    emit_open(out, key, '[');
    TRIAL_EACH(event, trial)
    {
        if (!event_has(event, "type", type))
            continue;
        if (second)
            emit_open(out, NULL, '{');
        emit_raw(out, second ? first : NULL, scan_get(event->json, first).text);
        if (second) {
            emit_raw(out, second, scan_get(event->json, second).text);
            emit_close(out, '}');
        }
    }
    emit_close(out, ']');
}

void benchmark_emit_observations(struct trial *trial, struct buffer *out)
{
    emit_open(out, "observations", '{');
    emit_number(out, "eventCount", BUFFER_COUNT(&trial->events, struct timed_event));
    emit_string(out, "finalText", buffer_slice(&trial->text));
    emit_string_if(out, "finalStatus", scan_string(final_status(trial), &trial->arena));
    emit_list(trial, "harnessEventLabels", "harness.event", "label", NULL, out);
    emit_list(trial, "toolUses", "tool.use", "name", NULL, out);
    emit_list(trial, "toolResults", "tool.result", "name", "status", out);
    emit_list(trial, "errors", "error", "code", "message", out);
    emit_boolean(out, "checkpointCreated", has_label(trial, "checkpoint.created"));
    emit_boolean(out, "workspacePersisted", has_label(trial, "workspace.persisted"));
    emit_boolean(out, "dynamicWorkerCompleted", has_completed(trial, CAPSULE_TOOL));
    emit_boolean(out, "modelCompleted", has_completed(trial, NULL));
    emit_boolean(out, "filesChecked", trial->are_files_checked);
    emit_close(out, '}');
}
