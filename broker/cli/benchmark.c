/* shoal harness-benchmark: posts cases to a harness's stream route, one at a time, and reports their scores. */
#include "broker/cli/benchmark.h"

#include "broker/cli/own_session.h"
#include "common/actor_http.h"
#include "common/file.h"
#include "common/sse.h"
#include "session/harness/supervisor/supervisor.h"

enum {
    CASE_TIMEOUT_MS = 10 * 60 * 1000,
    EVENTS_MAX = 100000,
    TEXT_SHOWN_SIZE_MAX = 240,
};

struct benchmark_flags {
    struct flags common;
    const char *cases, *question, *case_id, *base_url, *api_key, *out;
};

struct posting {
    struct trial trial;
    struct sse_reader reader;
};

static void add_event(struct trial *trial, struct slice text)
{
    struct timed_event event = { .at_ms = clock_steady_ms() - trial->started_ms };
    scan_document((struct slice){ arena_text(&trial->arena, text), text.size }, &event.json);
    if (scan_get(event.json, "type").kind != KIND_STRING) {
        trial->malformed_count++;
        return;
    }
    BUFFER_PUSH(&trial->events, event);
    if (event_has(&event, "type", "text.delta"))
        buffer_append(&trial->text, scan_string(scan_get(event.json, "text"), &trial->arena));
}

static bool take_bytes(void *context, struct slice bytes, struct error *error)
{
    struct posting *posting = context;
    while (sse_next(&posting->reader, &bytes))
        add_event(&posting->trial, buffer_slice(&posting->reader.data));
    return (!posting->reader.is_too_large && BUFFER_COUNT(&posting->trial.events, struct timed_event) <= EVENTS_MAX) ||
           fail(error, STATUS_TOO_LARGE, "the stream has more than %d events, or one that is too large", EVENTS_MAX);
}

static void add_failure(struct trial *trial, const struct error *error)
{
    BUFFER_AUTO struct buffer event = { 0 };
    buffer_append_text(&event, "{\"type\":\"error\"");
    emit_text(&event, "code", trial->http_status && trial->http_status / 100 != 2 ? "http_error" : "network_error");
    emit_text(&event, "message", error->text);
    emit_close(&event, '}');
    add_event(trial, buffer_slice(&event));
    if (trial->http_status)
        return;
    add_event(trial, SLICE("{\"type\":\"run.done\",\"status\":\"failed\"}"));
    buffer_append_text(&trial->text, error->text);
}

static void emit_body(struct json given, struct buffer *body)
{
    static const char *const passed_on[] = { "history", "model", "uiVariant", "mentions", "attachments" };
    struct slice question = benchmark_member(given, "question").text;
    emit_open(body, NULL, '{');
    emit_raw(body, "message", question);
    for (size_t index = 0; index < COUNT_OF(passed_on); index++)
        if (benchmark_member(given, passed_on[index]).kind)
            emit_raw(body, passed_on[index], benchmark_member(given, passed_on[index]).text);
    if (!benchmark_member(given, "mentions").kind)
        buffer_format(body, ",\"mentions\":{\"agent\":\"agent\",\"cleanedMessage\":%.*s}", SLICE_ARGS(question));
    emit_raw(body, "metadata",
             benchmark_member(given, "metadata").kind ? benchmark_member(given, "metadata").text : SLICE("{}"));
    body->size--;
    emit_open(body, "benchmark", '{');
    emit_raw(body, "caseId", benchmark_member(given, "id").text);
    buffer_append_text(body, "}}}");
}

static bool post(struct invocation *invocation, const char *path, struct http_request request, struct http_reply *reply)
{
    const struct benchmark_flags *flags = invocation->own_flags;
    HTTP_CLIENT_AUTO struct http_client client = { invocation->client.options.url ? invocation->client.interrupt : -1 };
    struct arena *arena = &invocation->arena;
    struct slice base = slice_of(flags->base_url);
    base.size -= base.size && base.data[base.size - 1] == '/';
    const char *headers[] = { "Accept: text/event-stream, application/json", "X-Shoal-Protocol: 2",
                              flags->api_key ? arena_format(arena, "Authorization: Bearer %s", flags->api_key) : NULL,
                              NULL };
    request.verb = "POST";
    request.url = arena_format(arena, "%.*s%s", SLICE_ARGS(base), path);
    request.headers = headers;
    request.peer = "the harness";
    request.secret = flags->api_key;
    request.timeout_ms = request.silence_ms = number_or(invocation->flags.timeout, CASE_TIMEOUT_MS);
    return http_send(&client, &request, reply, error_of(invocation));
}

/* Only a Shoal broker answers this, and only to its API key. */
static void check_file(struct invocation *invocation, struct trial *trial, const char *path)
{
    BUFFER_AUTO struct buffer body = { 0 };
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    buffer_append_text(&body, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"workspace.stat\",\"params\":{"
                              "\"workspace\":\"" RUNS_WORKSPACE "\"");
    emit_text(&body, "path", path);
    buffer_append_text(&body, "}}");
    trial->are_files_checked = post(invocation, "/rpc", (struct http_request){ .body = buffer_slice(&body) }, &reply) &&
                               scan_get(reply.json, "jsonrpc").kind;
    if (trial->are_files_checked && !scan_get(reply.json, "result").kind)
        words_add(&trial->missing_files, path, &trial->arena);
}

static void check_files(struct invocation *invocation, struct trial *trial)
{
    TRIAL_EACH(event, trial)
    {
        if (!event_has(event, "type", "run.done") || !event_has(event, "status", "completed"))
            continue;
        const char *id = member_text(scan_get(event->json, "metadata"), "runId", &trial->arena);
        check_file(invocation, trial, arena_format(&trial->arena, "/runs/%s/request.json", id));
        if (trial->are_files_checked)
            check_file(invocation, trial, arena_format(&trial->arena, "/runs/%s/assistant.md", id));
        return;
    }
}

static void emit_timeline(const struct trial *trial, struct buffer *out)
{
    static const char *const keys[] = { "type", "label", "name", "status", "detail" };
    emit_open(out, "timeline", '[');
    TRIAL_EACH(event, trial)
    {
        emit_open(out, NULL, '{');
        emit_number(out, "atMs", event->at_ms);
        for (size_t index = 0; index < COUNT_OF(keys); index++)
            if (scan_get(event->json, keys[index]).kind == KIND_STRING)
                emit_raw(out, keys[index], scan_get(event->json, keys[index]).text);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void emit_trial(struct trial *trial, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_raw(out, "caseId", benchmark_member(trial->given, "id").text);
    emit_raw(out, "question", benchmark_member(trial->given, "question").text);
    emit_number(out, "httpStatus", (uint64_t)trial->http_status);
    emit_number(out, "malformedFrames", trial->malformed_count);
    emit_open(out, "timings", '{');
    if (trial->http_status / 100 == 2 && trial->events.size)
        emit_number(out, "firstEventMs", BUFFER_ITEMS(&trial->events, struct timed_event)->at_ms);
    emit_number(out, "totalMs", trial->total_ms);
    emit_close(out, '}');
    emit_timeline(trial, out);
    benchmark_emit_observations(trial, out);
    benchmark_emit_score(trial, out);
    emit_close(out, '}');
}

/* False only if it was interrupted. */
static bool try_case(struct invocation *invocation, struct json given, struct buffer *reports)
{
    BUFFER_AUTO struct buffer body = { 0 };
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    struct posting posting = { { given, .started_ms = clock_steady_ms() } };
    struct trial *trial = &posting.trial;
    emit_body(given, &body);
    struct http_request request = { .body = buffer_slice(&body), .on_body = take_bytes, .context = &posting };
    bool is_whole = post(invocation, "/api/db-native-agent-harness/stream", request, &reply);
    bool is_interrupted = !is_whole && error_of(invocation)->status == STATUS_INTERRUPTED;
    trial->total_ms = clock_steady_ms() - trial->started_ms;
    trial->http_status = reply.status;
    if (is_whole)
        take_bytes(&posting, SLICE("\n\n"), error_of(invocation));
    else
        add_failure(trial, error_of(invocation));
    check_files(invocation, trial);
    emit_trial(trial, reports);
    sse_fini(&posting.reader);
    buffer_fini(&trial->events);
    buffer_fini(&trial->text);
    arena_fini(&trial->arena);
    return !is_interrupted;
}

static void emit_report(struct invocation *invocation, struct json cases, struct buffer *out)
{
    uint64_t sum = 0, passed = 0, count = scan_count(cases);
    SCAN_EACH (entry, cases) {
        sum += scan_number(scan_get(scan_get(entry.value, "score"), "score"));
        passed += scan_is_true(scan_get(scan_get(entry.value, "score"), "passed"));
    }
    emit_open(out, NULL, '{');
    emit_text(out, "baseUrl", ((const struct benchmark_flags *)invocation->own_flags)->base_url);
    emit_time(out, "generatedAt", clock_wall_ms());
    emit_open(out, "summary", '{');
    emit_number(out, "averageScore", (sum + count / 2) / greater(count, 1));
    emit_number(out, "passed", passed);
    emit_number(out, "failed", count - passed);
    emit_number(out, "total", count);
    emit_close(out, '}');
    emit_raw(out, "cases", cases.text);
    emit_close(out, '}');
    invocation->exit_code = passed == count ? 0 : EXIT_FAILED;
}

static void describe_report(struct json report, struct buffer *out, struct arena *arena)
{
    struct json summary = scan_get(report, "summary");
    SCAN_EACH (entry, scan_get(report, "cases")) {
        struct json score = scan_get(entry.value, "score");
        const char *text = member_text(scan_get(entry.value, "observations"), "finalText", arena);
        buffer_format(out, "%s: %s/100, %s in %s ms\n  answer: %s\n", member_text(entry.value, "caseId", arena),
                      member_text(score, "score", arena), scan_is_true(scan_get(score, "passed")) ? "passed" : "FAILED",
                      member_text(scan_get(entry.value, "timings"), "totalMs", arena),
                      abridge(text, TEXT_SHOWN_SIZE_MAX, arena));
        SCAN_EACH (line, scan_get(score, "feedback"))
            buffer_format(out, "  - %s\n", scan_text(line.value, arena));
    }
    buffer_format(out, "%s of %s passed at %s, with an average of %s/100", member_text(summary, "passed", arena),
                  member_text(summary, "total", arena), member_text(report, "baseUrl", arena),
                  member_text(summary, "averageScore", arena));
}

static bool print_report(struct invocation *invocation, struct json report, FILE *out)
{
    BUFFER_AUTO struct buffer text = { 0 };
    if (invocation->flags.json)
        emit_indented(&text, report.text);
    else
        describe_report(report, &text, &invocation->arena);
    for (struct slice rest = buffer_slice(&text); rest.size; fputc('\n', out))
        print_safely(slice_split(&rest, '\n'), out);
    return fflush(out) == 0 || fail_errno(error_of(invocation), "cannot write the report");
}

static bool try_cases(struct invocation *invocation, struct json cases, FILE *out)
{
    BUFFER_AUTO struct buffer reports = { 0 }, report = { 0 };
    emit_open(&reports, NULL, '[');
    SCAN_EACH (entry, cases)
        if (!try_case(invocation, entry.value, &reports))
            return false;
    emit_close(&reports, ']');
    emit_report(invocation, (struct json){ buffer_slice(&reports), KIND_ARRAY }, &report);
    return print_report(invocation, (struct json){ buffer_slice(&report), KIND_OBJECT }, out);
}

static bool gather_cases(struct invocation *invocation, const struct benchmark_flags *flags, struct json *cases)
{
    BUFFER_AUTO struct buffer text = { 0 };
    if (!flags->cases == !flags->question)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "give either --cases FILE or --question TEXT");
    if (flags->cases)
        return benchmark_read_cases(flags->cases, cases, &invocation->arena, error_of(invocation));
    buffer_append_text(&text, "[{");
    emit_text(&text, "id", flags->case_id ?: "manual");
    emit_text(&text, "question", flags->question);
    *cases = (struct json){ slice_of(arena_format(&invocation->arena, "%s}]", buffer_text(&text))), KIND_ARRAY };
    return true;
}

/* Shoal's own key goes to Shoal's own broker, and to no URL that is given. */
static bool choose_target(struct invocation *invocation, struct benchmark_flags *flags, struct own_session *own)
{
    flags->base_url = flags->base_url ?: variable("SANDBANK_HARNESS_BASE_URL");
    if (flags->base_url) {
        flags->api_key = flags->api_key ?: variable("SANDBANK_HARNESS_API_KEY");
        return true;
    }
    if (!own_broker_open(own, invocation) || !invoke(invocation, "broker.status"))
        return false;
    const char *given = cli_given_url(invocation) ?: "";
    flags->base_url = strncmp(given, "http", 4) == 0 ? given
                      : strncmp(given, "ws", 2) == 0 ? arena_format(&invocation->arena, "http%s", given + 2)
                                                     : member_text(invocation->result, "url", &invocation->arena);
    flags->api_key = flags->api_key ?: invocation->client.options.token;
    return true;
}

static bool run_benchmark(struct invocation *invocation)
{
    struct benchmark_flags *flags = invocation->own_flags;
    struct own_session own = { 0 };
    struct json cases;
    invocation->flags = flags->common;
    if (!gather_cases(invocation, flags, &cases))
        return false;
    FILE *out = flags->out ? fopen(flags->out, "we") : stdout;
    if (!out)
        return fail_file(error_of(invocation), "cannot write", flags->out);
    bool has_run = choose_target(invocation, flags, &own) && try_cases(invocation, cases, out);
    own_session_leave(&own, invocation);
    if (flags->out)
        fclose(out);
    return has_run;
}

#define AT(member) offsetof(struct benchmark_flags, member)
/* clang-format off */
const struct command benchmark_commands[] = {
    { "harness-benchmark", "", "Score a harness's HTTP API; exit code 1 if a case fails", run_benchmark, NEEDS_NOTHING, 0, 0,
      OPTIONS({ "cases", "FILE", OPTION_TEXT, AT(cases), "a list of cases, in JSON or YAML" },
              { "question", "TEXT", OPTION_TEXT, AT(question), "one case, in place of a file" },
              { "case-id", "ID", OPTION_TEXT, AT(case_id), "its id (manual)" },
              { "base-url", "URL", OPTION_TEXT, AT(base_url), "any harness (SANDBANK_HARNESS_BASE_URL), in place of the broker's" },
              { "api-key", "KEY", OPTION_TEXT, AT(api_key), "its key (SANDBANK_HARNESS_API_KEY)" },
              { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "for each case (10m)" },
              { "out", "FILE", OPTION_TEXT, AT(out), "write the report there" },
              { "json", NULL, OPTION_FLAG, FLAG_AT(json), "report as JSON" },
              BROKER_OPTIONS),
      .own_flags_size = sizeof(struct benchmark_flags) },
    { 0 },
};
/* clang-format on */
