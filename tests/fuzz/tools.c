/* Three lines: a configuration of tools, what a host announces, and an input for its tools. */
#include "session/harness/supervisor/configuration.h"
#include "session/harness/supervisor/schema.h"
#include "session/harness/tools/hosts.h"
#include "tests/fuzz/fuzz.h"

enum {
    /* No longer, so that the depth is that of a request. */
    LINE_SIZE_MAX = 1024,
};

static void judge(const struct policy *policy, const struct tool *tool, struct json input)
{
    struct actor_job job = { 0 };
    struct tool_use use = { &job, NULL, tool, input };
    policy_allows_tool(policy, tool->name);
    policy_allows_prefix(policy, tool->name);
    if (tool->require(&use)) {
        policy_wants_approval(policy, tool->name, &use.requirements);
        for (size_t index = 0; index < BUFFER_COUNT(&use.requirements, struct requirement); index++)
            policy_grants(policy, &BUFFER_ITEMS(&use.requirements, struct requirement)[index]);
    }
    buffer_fini(&use.requirements);
    arena_fini(&job.arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer tools = { 0 };
    struct slice rest = input_of(data, size);
    struct json lines[3];
    struct tool_configuration configuration;
    struct error error;
    for (size_t index = 0; index < COUNT_OF(lines); index++)
        if (!rest.data || scan_document(slice_head(slice_split(&rest, '\n'), LINE_SIZE_MAX), &lines[index]))
            return 0;
    if (!configuration_read(lines[0], &configuration, &arena, &error) ||
        !host_read_tools(lines[1], &tools, &arena, &error))
        return 0;
    struct policy policy = configuration_policy(&configuration, "ann", &arena);
    for (size_t index = 0; index < BUFFER_COUNT(&tools, struct tool); index++) {
        const struct tool *tool = &BUFFER_ITEMS(&tools, struct tool)[index];
        struct json schema;
        scan_document(slice_of(tool->schema), &schema);
        if (schema_check(schema, lines[2], &error))
            judge(&policy, tool, lines[2]);
    }
    return 0;
}
