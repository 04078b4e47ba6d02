#include "session/harness/tools/hosts.h"

#include "session/harness/supervisor/run.h"
#include "session/harness/supervisor/templates.h"
#include "session/harness/tools/built_in.h"

#define CLOUDFLARE_PREFIX "cloudflare.resource."
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    NAME_SIZE_MAX = 128,
    CALL_TIMEOUT_MS = 60000,
};

struct hosted_tool {
    const char *host, *name;
    struct json description, schema;
    struct items templates;
    struct number timeout;
    const char *cloudflare_action;
};

/* clang-format off */
static const char cloudflare_schema[] = SCHEMA({"type":"object","additionalProperties":false,"required":["resource"],
    "properties":{"operation":{"type":"string"},"payload":{},
                  "resource":{"type":"object","additionalProperties":false,"required":["kind"],"properties":{
        "id":{"type":"string"},"scope":{"type":"string"},
        "kind":{"type":"string","enum":["cloudflare.d1","cloudflare.kv","cloudflare.r2","cloudflare.durable_object",
            "cloudflare.queue","cloudflare.vectorize","cloudflare.workflows","cloudflare.worker","cloudflare.ai"]}}}}});
/* clang-format on */

bool hosts_fetch(struct actor_job *job, struct json *hosts)
{
    if (!actor_ask(job, "actor.listHosts", SLICE("{}"), hosts))
        return false;
    *hosts = scan_get(*hosts, "hosts");
    return true;
}

static bool require(struct tool_use *use)
{
    const struct hosted_tool *hosted = use->tool->context;
    struct requirement named = { "$input.resource.kind", "$input.resource.id", "$input.resource.scope",
                                 hosted->cloudflare_action };
    return (!named.action || templates_require((struct items){ &named, 1 }, use)) &&
           templates_require(hosted->templates, use);
}

static bool call_host(struct tool_use *use)
{
    const struct hosted_tool *hosted = use->tool->context;
    BUFFER_AUTO struct buffer params = { 0 };
    struct json result;
    emit_open(&params, NULL, '{');
    emit_text(&params, "name", hosted->host);
    emit_text(&params, "tool", hosted->name);
    emit_number(&params, "wait", number_or(hosted->timeout, CALL_TIMEOUT_MS));
    emit_open(&params, "params", '{');
    emit_raw(&params, "input", use->input.text);
    emit_text(&params, "agent", use->run->agent);
    emit_text(&params, "runId", run_id(use->run));
    emit_string_if(&params, "sessionId", slice_of(use->run->plan.session_id));
    buffer_append_text(&params, "}}");
    if (!actor_await(use->job, NO_SLICE, "actor.callHost", buffer_slice(&params), &result))
        return false;
    buffer_append(use->output, result.text);
    return true;
}

static bool check_tool(struct setting_reader *reader, const struct hosted_tool *hosted)
{
    if (hosted->name[strspn(hosted->name, NAME_LETTERS)] || strlen(hosted->name) > NAME_SIZE_MAX)
        return SETTING_REFUSE("a tool's name has up to %d of A-Za-z0-9._-", NAME_SIZE_MAX);
    for (const struct tool *const *tool = built_in_tools; *tool; tool++)
        if (strcmp((*tool)->name, hosted->name) == 0)
            return fail(reader->error, STATUS_ALREADY_EXISTS, "%s is a built-in tool", hosted->name);
    return !hosted->schema.kind || hosted->schema.kind == KIND_OBJECT ||
           SETTING_REFUSE("inputSchema must be an object");
}

#define AT(member) offsetof(struct hosted_tool, member)
static bool read_tool(struct setting_reader *reader, struct json value, void *hosted)
{
    static const struct setting_key keys[] = {
        { "name", setting_read_text, AT(name), true },     { "description", setting_read_any, AT(description) },
        { "inputSchema", setting_read_any, AT(schema) },   { "requires", templates_read, AT(templates) },
        { "timeout", setting_read_duration, AT(timeout) }, { 0 },
    };
    return setting_read_mapping(reader, value, keys, hosted) && check_tool(reader, hosted);
}

/* For cloudflare.resource.ACTION the host supplies only the doing: what it takes and needs is fixed. */
static struct tool describe(struct hosted_tool *hosted, struct arena *arena)
{
    struct tool tool = { hosted->name,
                         scan_text(hosted->description, arena),
                         hosted->schema.kind ? arena_text(arena, hosted->schema.text) : "{\"type\":\"object\"}",
                         require,
                         call_host,
                         hosted };
    if (!slice_starts_with(slice_of(tool.name), SLICE(CLOUDFLARE_PREFIX)))
        return tool;
    hosted->cloudflare_action = tool.name + strlen(CLOUDFLARE_PREFIX);
    tool.schema = cloudflare_schema;
    if (!*tool.description)
        tool.description = arena_format(arena, "Do '%s' on a Cloudflare resource.", hosted->cloudflare_action);
    return tool;
}

bool host_read_tools(struct json host, struct buffer *tools, struct arena *arena, struct error *error)
{
    struct items announced;
    if (!setting_read_list(&(struct setting_reader){ arena, error }, scan_get(host, "tools"), read_tool,
                           sizeof(struct hosted_tool), &announced))
        return fail_within(error, "tools");
    ITEMS_EACH (struct hosted_tool, hosted, announced) {
        hosted->host = scan_text(scan_get(host, "name"), arena);
        struct tool tool = describe(hosted, arena);
        BUFFER_PUSH(tools, tool);
    }
    return true;
}
