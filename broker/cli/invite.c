/* Letting in an agent that runs outside any sandbox. */
#include <ctype.h>

#include "broker/cli/cli.h"

#define INVITED "invited"

struct invitation {
    const char *name, *session, *token, *url, *mcp_url;
};

static bool register_name(struct invocation *invocation, const char *name)
{
    emit_text(&invocation->params, "name", name);
    emit_text(&invocation->params, "sandboxId", INVITED);
    return invoke_once(invocation, "session.register");
}

/* Why a new invitation would harm the agent that has the name; NULL if it would not. */
static const char *find_harm(struct json agent)
{
    if (!scan_string_is(scan_get(agent, "sandboxId"), SLICE(INVITED)))
        return "was registered, not invited";
    if (scan_number(scan_get(agent, "mail")) || scan_number(scan_get(agent, "parked")))
        return "has unread mail, which `shoal recv --as NAME` prints";
    if (scan_get(agent, "completion").kind)
        return "has reported a result";
    return scan_is_true(scan_get(agent, "connected")) ? "is connected" : NULL;
}

static bool check_replaceable(struct invocation *invocation, const char *name)
{
    if (!invoke(invocation, "session.get"))
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "agents")) {
        if (!scan_string_is(scan_get(entry.value, "name"), slice_of(name)))
            continue;
        const char *harm = invocation->flags.replace ? NULL : find_harm(entry.value);
        if (scan_get(entry.value, "provider").kind)
            return fail(error_of(invocation), STATUS_NAME_IN_USE, "'%s' is a spawned agent; choose another name", name);
        return !harm || fail(error_of(invocation), STATUS_NAME_IN_USE,
                             "'%s' %s; --replace drops that agent and invites a new one", name, harm);
    }
    return fail(error_of(invocation), STATUS_NAME_IN_USE, "the name '%s' is reserved", name);
}

/* The broker shows a token only once, so a user who has lost it gets a new one. */
static bool obtain_token(struct invocation *invocation, const char *name)
{
    if (register_name(invocation, name))
        return true;
    if (error_of(invocation)->status != STATUS_NAME_IN_USE || !check_replaceable(invocation, name))
        return false;
    emit_text(&invocation->params, "name", name);
    if (!invoke(invocation, "session.unregister") || !register_name(invocation, name))
        return false;
    fputs("shoal: the earlier token for this name no longer works\n", stderr);
    return true;
}

static const char *mcp_url_of(const char *url, const char *session, struct arena *arena)
{
    BUFFER_AUTO struct buffer text = { 0 };
    buffer_format(&text, "%s/mcp?sessionId=", url);
    for (const unsigned char *at = (const unsigned char *)session; *at; at++)
        buffer_format(&text, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
    return arena_text(arena, buffer_slice(&text));
}

/* The address by which the user reached the broker, if that was over TCP; else its public or its own one. */
static const char *find_url(struct invocation *invocation)
{
    const char *origin = cli_origin(invocation);
    if (origin || !invoke(invocation, "broker.status"))
        return origin;
    return member_text(invocation->result, scan_get(invocation->result, "publicUrl").kind ? "publicUrl" : "url",
                       &invocation->arena);
}

static void print_quoted(const char *before, const char *word, const char *after)
{
    printf("%s'", before);
    for (const char *at = word; *at; at++)
        printf(*at == '\'' ? "'\\''" : "%c", *at);
    printf("'%s", after);
}

static void print_forms(const struct invitation *invitation)
{
    puts("# Claude Code: run this. With --json, the output is a .mcp.json instead.");
    print_quoted("claude mcp add --transport http shoal ", invitation->mcp_url, "");
    printf(" --header 'Authorization: Bearer %s'\n\n", invitation->token);
    printf("# Codex: add this to ~/.codex/config.toml.\n[mcp_servers.shoal]\nurl = \"%s\"\n"
           "http_headers = { Authorization = \"Bearer %s\" }\n\n",
           invitation->mcp_url, invitation->token);
    puts("# shoal-agent, and its MCP server `shoal-agent mcp`: set these.");
    print_quoted("export SHOAL_URL=", invitation->url, "");
    print_quoted(" SHOAL_SESSION=", invitation->session, "");
    print_quoted(" SHOAL_AGENT=", invitation->name, "");
    print_quoted(" SHOAL_TOKEN=", invitation->token, "\n");
}

static void print_configuration(const struct invitation *invitation, struct arena *arena)
{
    BUFFER_AUTO struct buffer text = { 0 };
    buffer_append_text(&text, "{\"mcpServers\":{\"shoal\":{\"type\":\"http\"");
    emit_text(&text, "url", invitation->mcp_url);
    emit_open(&text, "headers", '{');
    emit_text(&text, "Authorization", arena_format(arena, "Bearer %s", invitation->token));
    buffer_append_text(&text, "}}}}");
    print_json((struct json){ buffer_slice(&text), KIND_OBJECT });
}

static bool run_invite(struct invocation *invocation)
{
    struct invitation invitation = { operand(invocation, 0), invocation->client.options.session,
                                     .url = find_url(invocation) };
    if (!invitation.url || !obtain_token(invocation, invitation.name))
        return false;
    invitation.token = member_text(invocation->result, "token", &invocation->arena);
    invitation.mcp_url = mcp_url_of(invitation.url, invitation.session, &invocation->arena);
    if (invocation->flags.json)
        print_configuration(&invitation, &invocation->arena);
    else
        print_forms(&invitation);
    return true;
}

/* clang-format off */
const struct command invite_commands[] = {
    { "session invite", "NAME", "Print the configuration with which an agent outside any sandbox joins", run_invite,
      NEEDS_ANY_SESSION, 1, 1,
      OPTIONS({ "replace", NULL, OPTION_FLAG, FLAG_AT(replace), "drop the agent that has the name, with its mail" }) },
    { 0 },
};
/* clang-format on */
