/* a2a. */
#include "broker/cli/a2a_commands.h"

#include "broker/cli/cli.h"

enum {
    CARD_FILE_SIZE_MAX = 1 << 20,
};

static void add_origin(struct invocation *invocation)
{
    emit_string_if(&invocation->params, "origin", slice_of(cli_origin(invocation)));
}

static bool add_card(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    BUFFER_AUTO struct buffer file = { 0 };
    struct json card = { 0 };
    if (flags->file && !read_input(flags->file, CARD_FILE_SIZE_MAX, &file, error_of(invocation)))
        return false;
    struct slice text = buffer_slice(&file), mark = SLICE("\xef\xbb\xbf");
    if (flags->file && (scan_document(slice_after(text, slice_starts_with(text, mark) ? mark.size : 0), &card) ||
                        card.kind != KIND_OBJECT))
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "%s is not a JSON object in UTF-8", flags->file);
    if (!flags->file && !flags->description)
        return true;
    emit_open(&invocation->params, "card", '{');
    SCAN_EACH (entry, card) {
        emit_foreign_key(&invocation->params, scan_string(entry.key, &invocation->arena));
        emit_raw(&invocation->params, NULL, entry.value.text);
    }
    emit_string_if(&invocation->params, "description", slice_of(flags->description));
    emit_close(&invocation->params, '}');
    return true;
}

static bool run_publish(struct invocation *invocation)
{
    emit_text(&invocation->params, "name", operand(invocation, 0));
    emit_given(&invocation->params, "timeoutMs", invocation->flags.timeout);
    emit_boolean(&invocation->params, "newToken", invocation->flags.replace);
    add_origin(invocation);
    if (!add_card(invocation) || !invoke(invocation, "a2a.publish"))
        return false;
    if (invocation->flags.json)
        print_json(invocation->result);
    else
        printf("url    %s\ntoken  %s\n", member_text(invocation->result, "url", &invocation->arena),
               member_text(invocation->result, "token", &invocation->arena));
    return true;
}

bool cli_publish_agent(struct invocation *invocation, const char *name, const char *description)
{
    emit_text(&invocation->params, "name", name);
    emit_open(&invocation->params, "card", '{');
    emit_text(&invocation->params, "description", description);
    emit_close(&invocation->params, '}');
    add_origin(invocation);
    if (!invoke(invocation, "a2a.publish"))
        return false;
    fprintf(stderr, "shoal: published at %s; `shoal a2a publish %s --session %s` prints the token\n",
            member_text(invocation->result, "url", &invocation->arena), name, invocation->client.options.session);
    return true;
}

static bool run_unpublish(struct invocation *invocation)
{
    emit_text(&invocation->params, "name", operand(invocation, 0));
    return invoke_once(invocation, "a2a.unpublish") && print_done(invocation);
}

bool cli_add_remote(struct invocation *invocation, const struct remote_agent *remote)
{
    if (remote->secret && !variable(remote->secret))
        return fail(error_of(invocation), STATUS_INVALID_PARAMS,
                    "the token of '%s' is to come from an environment variable that is not set", remote->name);
    emit_text(&invocation->params, "name", remote->name);
    emit_text(&invocation->params, "url", remote->url);
    emit_text(&invocation->params, "token", remote->secret ? variable(remote->secret) : NULL);
    emit_given(&invocation->params, "timeoutMs", remote->timeout);
    return invoke_patiently(invocation, "a2a.add");
}

static bool run_add(struct invocation *invocation)
{
    const struct flags *flags = &invocation->flags;
    struct remote_agent remote = { operand(invocation, 0), operand(invocation, 1), flags->secret, flags->timeout };
    if (!cli_add_remote(invocation, &remote))
        return false;
    if (flags->json)
        return print_done(invocation);
    struct sheet sheet = { 0 };
    SCAN_EACH (entry, invocation->result)
        SHEET_ROW(&sheet, scan_text(entry.key, &sheet.arena), scan_text(entry.value, &sheet.arena));
    sheet_print(&sheet);
    return true;
}

static bool run_remove(struct invocation *invocation)
{
    const char *name = operand(invocation, 0);
    if (!invoke(invocation, "a2a.list"))
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "agents")) {
        if (!scan_string_is(scan_get(entry.value, "name"), slice_of(name)) ||
            !scan_string_is(scan_get(entry.value, "kind"), SLICE("remote")))
            continue;
        emit_text(&invocation->params, "name", name);
        return invoke(invocation, "session.unregister") && print_done(invocation);
    }
    return fail(error_of(invocation), STATUS_NOT_FOUND, "'%s' is not a remote member", name);
}

static bool run_list(struct invocation *invocation)
{
    add_origin(invocation);
    return invoke(invocation, "a2a.list") &&
           PRINT_RESULT_LIST(invocation, "agents", "NAME", "name", "KIND", "kind", "PENDING", "pending", "URL", "url",
                             "LAST ERROR", "lastError");
}

static bool run_tasks(struct invocation *invocation)
{
    emit_text(&invocation->params, "name", operand(invocation, 0));
    emit_open(&invocation->params, "request", '{');
    emit_given(&invocation->params, "pageSize", invocation->flags.limit);
    emit_boolean(&invocation->params, "includeArtifacts", invocation->flags.json);
    emit_close(&invocation->params, '}');
    if (!invoke(invocation, "a2a.listTasks"))
        return false;
    struct json tasks = scan_get(invocation->result, "tasks");
    if (invocation->flags.json) {
        print_json(tasks);
        return true;
    }
    struct sheet sheet = { 0 };
    SHEET_ROW(&sheet, "TASK", "STATE", "CHANGED", "CONTEXT");
    SCAN_EACH (entry, tasks) {
        struct json status = scan_get(entry.value, "status");
        SHEET_ROW(&sheet, member_text(entry.value, "id", &sheet.arena), member_text(status, "state", &sheet.arena),
                  member_text(status, "timestamp", &sheet.arena), member_text(entry.value, "contextId", &sheet.arena));
    }
    sheet_print(&sheet);
    return true;
}

/* clang-format off */
const struct command a2a_commands[] = {
    { "a2a publish", "NAME", "Let A2A clients give an agent tasks; print its URL and token", run_publish, NEEDS_SESSION, 1, 1,
      OPTIONS({ "description", "TEXT", OPTION_TEXT, FLAG_AT(description), "what its card says that it does" },
              { "card", "PATH", OPTION_TEXT, FLAG_AT(file), "a JSON file with members of the card, such as skills" },
              { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "fail a task that has not changed for this long (24h)" },
              { "new-token", NULL, OPTION_FLAG, FLAG_AT(replace), "replace the token" }) },
    { "a2a unpublish", "NAME", "Cancel and forget its tasks, and revoke its token", run_unpublish, NEEDS_SESSION, 1, 1 },
    { "a2a tasks", "NAME", "List a published agent's tasks, the latest first", run_tasks, NEEDS_SESSION, 1, 1,
      OPTIONS({ "limit", "N", OPTION_COUNT, FLAG_AT(limit), "at most this many, up to 100 (50)" }) },
    { "a2a add", "NAME URL", "Make a remote A2A agent a member of the session", run_add, NEEDS_ANY_SESSION, 2, 2,
      OPTIONS({ "secret", "VARIABLE", OPTION_TEXT, FLAG_AT(secret), "the environment variable that holds its bearer token" },
              { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "give up on one message after this long (24h)" }) },
    { "a2a rm", "NAME", "Remove a remote member, with its mail", run_remove, NEEDS_SESSION, 1, 1 },
    { "a2a ls", "", "List the published agents and the remote members", run_list, NEEDS_SESSION, 0, 0 },
    { 0 },
};
/* clang-format on */
