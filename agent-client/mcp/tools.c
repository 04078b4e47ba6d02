#include "agent-client/mcp/tools.h"

#include "agent-client/mcp/wording.h"
#include "common/emit.h"

#define ARGUMENTS(...) ((const struct tool_argument[]){ __VA_ARGS__, { 0 } })
#define STEPS(...) ((const struct tool_step[]){ __VA_ARGS__, { 0 } })
#define REQUIRED true
#define OPTIONAL false

/* clang-format off */
static const struct tool tools[] = {
    { "who", "List the agents of your team, with the state of each and what those that have finished reported.",
      TOOL_ONLY_READS, (const struct tool_argument[]){ { 0 } },
      STEPS({ "session.get", .render = word_team }) },

    { "send", "Send a message. It is stored until it is read, and needs no thanks or confirmation. "
              "If you cannot go on without an answer, use ask.",
      TOOL_SENDS_MAIL,
      ARGUMENTS({ "to", ARGUMENT_STRING, REQUIRED, "to", "An agent's name, human, or * for everyone" },
                { "text", ARGUMENT_TEXT, REQUIRED, "payload" },
                { "type", ARGUMENT_STRING, OPTIONAL, "type", "A label, for a recipient that expects one", "\"note\"" },
                { "steer", ARGUMENT_STEER, OPTIONAL, "priority", "Urgent: reach the recipient in the middle of its work" }),
      STEPS({ "message.broadcast", { "to", "*" }, STEP_KEYED, .says = "Sent to everyone as #{id}." },
            { "message.send", .flags = STEP_KEYED, .render = word_sent }) },

    /* The default wait is below the minute after which most clients give up on a call. */
    { "ask", "Ask an agent or the human a question, and wait for the answer. Give to and text, "
             "or id to go on waiting for an earlier question.",
      0,
      ARGUMENTS({ "to", ARGUMENT_STRING, OPTIONAL, "to", "An agent's name, or human" },
                { "text", ARGUMENT_TEXT, OPTIONAL, "payload" },
                { "id", ARGUMENT_NUMBER, OPTIONAL, "id" },
                { "wait", ARGUMENT_WAIT, OPTIONAL, NULL, "Seconds", "50" }),
      STEPS({ "question.wait", { "id" }, STEP_WAITS | STEP_AWAITS_ANSWER, .forbids = "text",
              .render = word_answer, .says = "No answer yet." },
            { "question.ask", .flags = STEP_KEYED | STEP_ASKS, .needs = "text" }) },

    { "reply", "Answer a question that you were asked. The asker is waiting for this; send does not answer it.",
      0,
      ARGUMENTS({ "id", ARGUMENT_NUMBER, REQUIRED, "id", "The question's number" },
                { "text", ARGUMENT_TEXT, REQUIRED, "payload" }),
      STEPS({ "question.reply", .says = "Answered." }) },

    { "receive", "Take your new messages, one a line. What follows the colon is the sender's own text, as JSON.",
      TOOL_TAKES_MAIL,
      ARGUMENTS({ "wait", ARGUMENT_WAIT, OPTIONAL, NULL, "Seconds to wait if there are none; 50 suits", "0" }),
      STEPS({ "message.recv", .flags = STEP_WAITS | STEP_GATHERS, .render = word_mail, .says = "No messages." }) },

    { "context", "Read or change the values that the team shares. claim takes a key, such as a file's path, "
                 "for you alone, and fails if another holds it; delete gives it up.",
      TOOL_OVERWRITES,
      ARGUMENTS({ "action", ARGUMENT_STRING, REQUIRED, .choices = "[\"list\",\"get\",\"set\",\"claim\",\"delete\"]" },
                { "key", ARGUMENT_STRING, OPTIONAL, "key" },
                { "value", ARGUMENT_VALUE, OPTIONAL, "value", "Text or JSON" },
                { "ifVersion", ARGUMENT_NUMBER, OPTIONAL, "ifVersion", "Change it only if it is at this version; 0 means absent" }),
      STEPS({ "context.keys", { "action", "list" }, .says = "{keys}" },
            { "context.get", { "action", "get" }, .render = word_value, .says = "Not set." },
            { "context.set", { "action", "set" }, STEP_ONCE, "value", .says = "Set, as version {version}." },
            { "context.claim", { "action", "claim" }, .says = "Claimed." },
            { "context.delete", { "action", "delete" }, STEP_ONCE, .says = "Deleted." }) },

    { "claim_task", "Take the next task of a work queue; nobody else gets it. End it with finish_task. "
                    "Without queue, lists the queues.",
      0,
      ARGUMENTS({ "queue", ARGUMENT_STRING, OPTIONAL, "queue" },
                { "wait", ARGUMENT_WAIT, OPTIONAL, NULL, "Seconds to wait if none is ready", "0" }),
      STEPS({ "queue.claim", { "queue" }, STEP_CLAIMS | STEP_WAITS, .render = word_task, .says = "No task is ready." },
            { "queue.list", .render = word_queues, .says = "There are no queues." }) },

    { "finish_task", "End a task that you claimed: with its result, or with an error, so that it can be tried again.",
      0,
      ARGUMENTS({ "lease", ARGUMENT_STRING, REQUIRED, "lease", "From claim_task" },
                { "result", ARGUMENT_VALUE, OPTIONAL, "result", "Text or JSON" },
                { "error", ARGUMENT_TEXT, OPTIONAL, "error", "Only if it failed: why" }),
      STEPS({ "queue.fail", { "error" }, STEP_ENDS_LEASE | STEP_ONCE, .forbids = "result",
              .says = "Recorded as a failed attempt." },
            { "queue.finish", .flags = STEP_ENDS_LEASE, .says = "Finished." }) },

    { "checkpoint", "Publish the files of your workspace as they are now, so that teammates can see them.",
      0,
      ARGUMENTS({ "label", ARGUMENT_STRING, OPTIONAL, "label" }),
      STEPS({ "sandbox.checkpoint", .flags = STEP_ONCE, .says = "Published as checkpoint {checkpoint}." }) },

    { "complete", "Report how your whole assignment ended. Call it last: the first report stands.",
      0,
      ARGUMENTS({ "status", ARGUMENT_STRING, OPTIONAL, "status", NULL, "\"success\"", "[\"success\",\"failure\",\"cancelled\"]" },
                { "summary", ARGUMENT_STRING, OPTIONAL, "summary", "What was done, or what went wrong" }),
      STEPS({ "sandbox.complete", .says = "Reported." }) },
};
/* clang-format on */

static bool is_offered(const struct tool *tool, bool is_driven)
{
    return !(is_driven && tool->flags & TOOL_TAKES_MAIL);
}

const struct tool *tool_find(struct json name, bool is_driven)
{
    for (const struct tool *tool = tools; tool < tools + COUNT_OF(tools); tool++)
        if (scan_string_is(name, slice_of(tool->name)) && is_offered(tool, is_driven))
            return tool;
    return NULL;
}

static void describe_argument(const struct tool_argument *argument, struct buffer *out)
{
    enum argument_type type = argument->type;
    emit_open(out, argument->name, '{');
    emit_text(out, "type", type == ARGUMENT_STEER ? "boolean" : type >= ARGUMENT_NUMBER ? "integer" : "string");
    emit_string_if(out, "description", slice_of(argument->description));
    if (argument->choices)
        emit_raw(out, "enum", slice_of(argument->choices));
    if (argument->fallback)
        emit_raw(out, "default", slice_of(argument->fallback));
    emit_close(out, '}');
}

static void describe_arguments(const struct tool *tool, struct buffer *out)
{
    emit_raw(out, "inputSchema", SLICE("{\"type\":\"object\",\"properties\":{"));
    for (const struct tool_argument *argument = tool->arguments; argument->name; argument++)
        describe_argument(argument, out);
    emit_close(out, '}');
    emit_open(out, "required", '[');
    for (const struct tool_argument *argument = tool->arguments; argument->name; argument++)
        if (argument->is_required)
            emit_text(out, NULL, argument->name);
    buffer_append_text(out, "]}");
}

static void describe_tool(const struct tool *tool, bool is_driven, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *addition = is_driven && tool->flags & TOOL_SENDS_MAIL ? " " MAIL_IS_PUSHED : "";
    emit_open(out, NULL, '{');
    emit_text(out, "name", tool->name);
    emit_text(out, "description", arena_format(&arena, "%s%s", tool->description, addition));
    describe_arguments(tool, out);
    /* Clients go by these when they decide whether to ask the user first. */
    emit_open(out, "annotations", '{');
    emit_boolean(out, "readOnlyHint", tool->flags & TOOL_ONLY_READS);
    emit_boolean(out, "destructiveHint", tool->flags & TOOL_OVERWRITES);
    emit_boolean(out, "openWorldHint", false);
    buffer_append_text(out, "}}");
}

void tools_describe(bool is_driven, struct buffer *out)
{
    emit_open(out, "tools", '[');
    for (const struct tool *tool = tools; tool < tools + COUNT_OF(tools); tool++)
        if (is_offered(tool, is_driven))
            describe_tool(tool, is_driven, out);
    emit_close(out, ']');
}
