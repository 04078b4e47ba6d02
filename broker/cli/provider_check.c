/* It goes through the broker as any user would, has at most two sandboxes at a time, and needs only sh and cat in them.
 */
#include "broker/cli/provider_check.h"

#include <stdarg.h>

#include "broker/cli/cli.h"
#include "broker/cli/own_session.h"
#include "common/actor_http.h"
#include "common/encoding.h"

#define SECRET "not-a-real-secret-0123"

enum {
    /* Even if this command is killed, nothing runs for longer. */
    LIFETIME_MS = 20 * 60 * 1000,
    NOISE_SIZE = 300 * 1024,
    HEALTH_PATIENCE_MS = 60000,
    BROKER_PORT_INSIDE = 7462,
    ID_DIGITS = 10,
};

struct suite {
    struct invocation *invocation;
    struct arena *arena;
    const char *provider;
    const char *id; /* Of its session, workspace, snapshot and volume. */
    struct words capabilities;
    struct buffer noise;
};

/* With the members that are in `params` already, and these. */
__attribute__((format(printf, 3, 4))) static bool call(struct suite *suite, const char *method, const char *format, ...)
{
    struct buffer *params = &suite->invocation->params;
    va_list arguments;
    char *members;
    va_start(arguments, format);
    if (vasprintf(&members, format, arguments) < 0)
        abort();
    va_end(arguments);
    buffer_format(params, "%s%s", params->size > 1 ? "," : "", members);
    free(members);
    return invoke_patiently(suite->invocation, method);
}

/* Ctrl-C waits for it, since what is still being made could not be deleted. */
static bool make_lasting(struct suite *suite, const char *method, const char *key)
{
    struct client *client = &suite->invocation->client;
    int interrupt = client->interrupt;
    client->interrupt = -1;
    bool is_made = call(suite, method, "\"%s\":\"%s\"", key, suite->id);
    client->interrupt = interrupt;
    return is_made;
}

static struct json result_of(const struct suite *suite, const char *key)
{
    return scan_get(suite->invocation->result, key);
}

static bool expect(struct suite *suite, const char *what, struct slice found, struct slice wanted)
{
    return slice_equals(found, wanted) ||
           fail(error_of(suite->invocation), STATUS_FAILED, "%s is '%.*s' (%zu bytes), and not '%.*s' (%zu)", what,
                SLICE_ARGS(slice_head(found, 80)), found.size, SLICE_ARGS(slice_head(wanted, 80)), wanted.size);
}

static bool expect_member(struct suite *suite, const char *key, const char *json)
{
    return expect(suite, key, result_of(suite, key).text, slice_of(json));
}

static bool expect_bytes(struct suite *suite, const char *key, struct slice wanted)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    base64_decode(&bytes, scan_string(result_of(suite, key), suite->arena));
    return expect(suite, key, buffer_slice(&bytes), wanted);
}

static bool create(struct suite *suite, const char *name, const char *more)
{
    struct invocation *invocation = suite->invocation;
    emit_text(&invocation->params, "provider", suite->provider);
    if (!strstr(more, "\"snapshot\""))
        emit_text(&invocation->params, "image", invocation->flags.image);
    return call(suite, "sandbox.create", "\"name\":\"%s\",\"timeoutMs\":%d%s", name, LIFETIME_MS, more);
}

static bool act(struct suite *suite, const char *method, const char *name)
{
    return call(suite, method, "\"name\":\"%s\"", name);
}

static bool exec(struct suite *suite, const char *name, const char *script)
{
    emit_text(&suite->invocation->params, "command", script);
    return act(suite, "sandbox.exec", name);
}

static bool says(struct suite *suite, const char *name, const char *script, const char *wanted)
{
    return exec(suite, name, script) && expect_bytes(suite, "stderr", SLICE("")) &&
           expect_bytes(suite, "stdout", slice_of(wanted));
}

static bool check_create(struct suite *suite)
{
    return call(suite, "workspace.write", "\"workspace\":\"%s\",\"path\":\"given\",\"text\":\"in\"", suite->id) &&
           create(suite, "box",
                  arena_format(suite->arena,
                               ",\"workspace\":\"%s\",\"env\":{\"A\":\"a 'b'\"},"
                               "\"secrets\":[{\"name\":\"S\",\"value\":\"" SECRET "\"}]",
                               suite->id)) &&
           expect_member(suite, "state", "\"running\"");
}

static bool check_exec(struct suite *suite)
{
    emit_base64(&suite->invocation->params, "input", buffer_slice(&suite->noise));
    return exec(suite, "box", "cat; printf %s \"$A\" >&2; exit 7") && expect_member(suite, "exitCode", "7") &&
           expect_bytes(suite, "stderr", SLICE("a 'b'")) && expect_bytes(suite, "stdout", buffer_slice(&suite->noise));
}

static bool check_timeout(struct suite *suite)
{
    emit_number(&suite->invocation->params, "timeoutMs", 100);
    return exec(suite, "box", "while :; do :; done") && expect_member(suite, "timedOut", "true");
}

static bool check_files(struct suite *suite)
{
    emit_base64(&suite->invocation->params, "data", buffer_slice(&suite->noise));
    return call(suite, "sandbox.writeFile", "\"name\":\"box\",\"path\":\"a dir/$x\"") &&
           call(suite, "sandbox.readFile", "\"name\":\"box\",\"path\":\"a dir/$x\"") &&
           expect_bytes(suite, "data", buffer_slice(&suite->noise));
}

static bool check_secret(struct suite *suite)
{
    return says(suite, "box", "printf '%s %s' \"$S\" \"${S#not-a-real-}\"", "***REDACTED*** secret-0123");
}

static bool check_session(struct suite *suite)
{
    return call(suite, "message.send", "\"to\":\"box\",\"type\":\"check\",\"payload\":\"ping\"") &&
           says(suite, "box", "case $(shoal-agent recv) in *ping*) shoal-agent context set heard yes >/dev/null; esac",
                "") &&
           call(suite, "context.get", "\"key\":\"heard\"") && expect_member(suite, "value", "\"yes\"");
}

static bool check_port(struct suite *suite)
{
    HTTP_CLIENT_AUTO struct http_client client = { suite->invocation->client.interrupt };
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    if (!call(suite, "sandbox.exposePort", "\"name\":\"box\",\"port\":%d", BROKER_PORT_INSIDE))
        return false;
    /* The URL is on the broker's own loopback. */
    return cli_given_url(suite->invocation) ||
           http_send(&client,
                     &(struct http_request){
                         "GET",
                         arena_format(suite->arena, "%s/health", scan_text(result_of(suite, "url"), suite->arena)),
                         .peer = "the exposed port", .timeout_ms = HEALTH_PATIENCE_MS },
                     &reply, error_of(suite->invocation));
}

static bool check_sleep(struct suite *suite)
{
    return act(suite, "sandbox.sleep", "box") && act(suite, "sandbox.get", "box") &&
           expect_member(suite, "state", "\"stopped\"") && act(suite, "sandbox.wake", "box") &&
           says(suite, "box", "cat given", "in");
}

static bool check_snapshot(struct suite *suite)
{
    if (!says(suite, "box", "printf kept >/tmp/kept", ""))
        return false;
    emit_text(&suite->invocation->params, "name", "box");
    return make_lasting(suite, "sandbox.snapshot", "snapshotId") &&
           create(suite, "twin", arena_format(suite->arena, ",\"snapshot\":\"%s\"", suite->id)) &&
           says(suite, "twin", "cat /tmp/kept", "kept") && act(suite, "sandbox.destroy", "twin");
}

static bool check_workspace(struct suite *suite)
{
    return says(suite, "box", "printf '%s and out' \"$(cat given)\" >made", "") &&
           act(suite, "sandbox.destroy", "box") &&
           call(suite, "workspace.read", "\"workspace\":\"%s\",\"path\":\"made\"", suite->id) &&
           expect_member(suite, "text", "\"in and out\"");
}

static bool check_volume(struct suite *suite)
{
    const char *more = arena_format(suite->arena, ",\"volumes\":[{\"id\":\"%s\",\"mountPath\":\"/data\"}]", suite->id);
    emit_text(&suite->invocation->params, "provider", suite->provider);
    return make_lasting(suite, "volume.create", "id") && create(suite, "writer", more) &&
           says(suite, "writer", "printf lasting >/data/file", "") && act(suite, "sandbox.destroy", "writer") &&
           create(suite, "reader", more) && says(suite, "reader", "cat /data/file", "lasting") &&
           act(suite, "sandbox.destroy", "reader");
}

static bool check_ending(struct suite *suite)
{
    if (!create(suite, "agent", ",\"command\":\"exit 3\"") ||
        !call(suite, "session.wait", "\"names\":[\"agent\"],\"timeoutMs\":%d", LIFETIME_MS))
        return false;
    struct entries completions = scan_entries(result_of(suite, "completions"));
    scan_next_entry(&completions);
    return expect(suite, "exitCode", scan_get(completions.value, "exitCode").text, SLICE("3"));
}

/* Each step is tried whatever became of the one before. The sweep then retries what could not be destroyed. */
static bool clean_up(struct suite *suite, struct own_session *own)
{
    struct error *error = error_of(suite->invocation), failure = { 0 };
    if (!own_session_close(own, suite->invocation))
        failure = *error;
    if (!call(suite, "snapshot.delete", "\"id\":\"%s\"", suite->id))
        failure = *error;
    if (!call(suite, "volume.delete", "\"id\":\"%s\"", suite->id))
        failure = *error;
    if (!call(suite, "workspace.delete", "\"workspace\":\"%s\",\"force\":true", suite->id) &&
        error->status != STATUS_NOT_FOUND)
        failure = *error;
    if (!call(suite, "sandbox.gc", "\"dryRun\":false"))
        return false;
    struct words failures = words_of(result_of(suite, "failures"), suite->arena);
    *error = failure;
    return failures.count ? fail(error, STATUS_FAILED, "%s", failures.items[0]) : !failure.status;
}

static const struct {
    const char *name, *capability;
    bool (*run)(struct suite *suite);
} checks[] = {
    { "create", NULL, check_create },           { "exec", NULL, check_exec },
    { "timeout", NULL, check_timeout },         { "files", NULL, check_files },
    { "secret", NULL, check_secret },           { "session", NULL, check_session },
    { "port", "port.expose", check_port },      { "sleep", "sleep", check_sleep },
    { "snapshot", "snapshot", check_snapshot }, { "workspace", NULL, check_workspace },
    { "volume", "volumes", check_volume },      { "exit code", NULL, check_ending },
};

static void tell(struct suite *suite, const char *name, const char *outcome, const char *detail, struct buffer *json)
{
    emit_open(json, NULL, '{');
    emit_text(json, "check", name);
    emit_text(json, "outcome", outcome);
    emit_string_if(json, "detail", slice_of(detail));
    emit_close(json, '}');
    if (suite->invocation->flags.json)
        return;
    print_safely(slice_of(arena_format(suite->arena, "%-8s%s%s%s", outcome, name, detail ? ": " : "", detail ?: "")),
                 stdout);
    putchar('\n');
    fflush(stdout);
}

static bool conclude(struct suite *suite, const char *name, bool passed, struct buffer *json)
{
    tell(suite, name, passed ? "ok" : "failed", passed ? NULL : error_of(suite->invocation)->text, json);
    suite->invocation->exit_code |= passed ? 0 : EXIT_FAILED;
    return passed;
}

static void run_checks(struct suite *suite, struct buffer *json)
{
    for (size_t index = 0; index < COUNT_OF(checks); index++)
        if (checks[index].capability && !words_have(suite->capabilities, checks[index].capability))
            tell(suite, checks[index].name, "skipped", "the provider does not declare it", json);
        else if (!conclude(suite, checks[index].name, checks[index].run(suite), json) &&
                 (index == 0 || error_of(suite->invocation)->status == STATUS_INTERRUPTED))
            return;
}

static bool read_capabilities(struct suite *suite)
{
    if (!invoke(suite->invocation, "provider.list"))
        return false;
    SCAN_EACH (entry, result_of(suite, "providers"))
        if (scan_string_is(scan_get(entry.value, "name"), slice_of(suite->provider)))
            suite->capabilities = words_of(scan_get(entry.value, "capabilities"), suite->arena);
    return true;
}

bool run_provider_check(struct invocation *invocation)
{
    char digits[ID_DIGITS + 1];
    random_hex(digits, ID_DIGITS);
    struct suite suite = { invocation, &invocation->arena, operand(invocation, 0),
                           arena_format(&invocation->arena, RUN_SESSION_PREFIX "check-%s", digits) };
    struct own_session own = { 0 };
    BUFFER_AUTO struct buffer json = { 0 };
    for (uint32_t state = 1; suite.noise.size < NOISE_SIZE; state = state * 1664525 + 1013904223)
        buffer_append_byte(&suite.noise, (char)(state >> 24));
    bool is_ready = own_session_open(&own, invocation, suite.id) && read_capabilities(&suite);
    emit_open(&json, NULL, '[');
    if (is_ready) {
        run_checks(&suite, &json);
        conclude(&suite, "clean-up", clean_up(&suite, &own), &json);
    }
    emit_close(&json, ']');
    if (is_ready && invocation->flags.json)
        print_json((struct json){ buffer_slice(&json), KIND_ARRAY });
    own_session_leave(&own, invocation);
    buffer_fini(&suite.noise);
    return is_ready;
}
