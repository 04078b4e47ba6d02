/* How an MCP server is named in the configuration. The keys are those that other MCP clients use. */
#include <strings.h>

#include "session/harness/supervisor/templates.h"
#include "session/harness/tools/mcp.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum {
    NAME_SIZE_MAX = 32,
};

static bool read_pairs(struct setting_reader *reader, struct json value, const char *joint, struct words *pairs)
{
    if (!setting_check_mapping(reader, value))
        return false;
    SCAN_EACH (entry, value) {
        const char *name = scan_text(entry.key, reader->arena), *text = "";
        if (!*name || name[strspn(name, NAME_LETTERS)])
            return SETTING_REFUSE("'%.60s' cannot be a name here", name);
        if (!scan_string_is(entry.value, SLICE("")) && !setting_read_text(reader, entry.value, &text))
            return fail_within(reader->error, "%.60s", name);
        words_add(pairs, arena_format(reader->arena, "%s%s%s", name, joint, text), reader->arena);
    }
    return true;
}

static bool read_environment(struct setting_reader *reader, struct json value, void *place)
{
    return read_pairs(reader, value, "=", place);
}

static bool read_headers(struct setting_reader *reader, struct json value, void *place)
{
    return read_pairs(reader, value, ": ", place);
}

/* `command` or `url` says it already. */
static bool read_type(struct setting_reader *reader, struct json value, void *place)
{
    const char *type;
    return setting_read_text(reader, value, &type) &&
           (is_spelled("stdio", type) || is_spelled("http", type) || is_spelled("streamableHttp", type) ||
            SETTING_REFUSE("it must be stdio or http"));
}

static bool check(struct setting_reader *reader, const struct mcp_settings *settings)
{
    const char *url = settings->url;
    if (!*settings->name || settings->name[strspn(settings->name, NAME_LETTERS)] ||
        strlen(settings->name) > NAME_SIZE_MAX)
        return SETTING_REFUSE("a server's name has 1 to %d of A-Za-z0-9_-", NAME_SIZE_MAX);
    if (!settings->command.count == !url)
        return SETTING_REFUSE("a server has either a command or a url");
    if (!url)
        return !settings->headers.count || SETTING_REFUSE("headers go with a url");
    if (settings->arguments.count || settings->environment.count || settings->directory)
        return SETTING_REFUSE("args, env and cwd go with a command");
    return url[0] == '$' || strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0 ||
           SETTING_REFUSE("the url must start with http:// or https://");
}

#define AT(member) offsetof(struct mcp_settings, member)
bool mcp_settings_read(struct setting_reader *reader, struct json value, void *place)
{
    static const struct setting_key keys[] = {
        { "command", setting_read_words, AT(command) },
        { "args", setting_read_words, AT(arguments) },
        { "env", read_environment, AT(environment) },
        { "cwd", setting_read_text, AT(directory) },
        { "url", setting_read_text, AT(url) },
        { "headers", read_headers, AT(headers) },
        { "requires", templates_read, AT(templates) },
        { "timeout", setting_read_duration, AT(timeout) },
        { "type", read_type },
        { 0 },
    };
    return setting_read_mapping(reader, value, keys, place) && check(reader, place);
}

const char *mcp_expand(const char *text, struct actor_job *job)
{
    BUFFER_AUTO struct buffer out = { 0 };
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}')); text = end + 1) {
        const char *name = arena_text(&job->arena, (struct slice){ start + 2, (size_t)(end - start - 2) });
        if (!getenv(name)) {
            error_set(&job->error, STATUS_NOT_FOUND, "the broker's environment has no %.100s", name);
            return NULL;
        }
        buffer_format(&out, "%.*s%s", (int)(start - text), text, getenv(name));
    }
    return arena_format(&job->arena, "%s%s", buffer_text(&out), text);
}
