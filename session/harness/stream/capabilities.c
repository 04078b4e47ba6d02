#include "common/emit.h"
#include "session/harness/settings.h"
#include "session/harness/stream/frames.h"

void stream_emit_capabilities(struct json description, struct buffer *out)
{
    buffer_append_text(
        out, "{\"service\":\"sandbank-db-native-agent-harness\","
             "\"api\":{\"routes\":[\"GET /health\",\"GET /api/db-native-agent-harness/capabilities\","
             "\"POST /api/sandbank-agent-harness/stream\",\"POST /api/db-native-agent-harness/stream\"],"
             "\"auth\":\"bearer\",\"sse\":true},"
             "\"supervisor\":{\"runState\":true,\"policyChecks\":true,\"auditLog\":true,\"checkpointHook\":true},"
             "\"workspace\":{\"backend\":\"shoal\",\"protocol\":\"@sandbank.dev/workspace\",\"requiredEnv\":[]},"
             "\"memory\":{\"enabled\":true,\"store\":\"workspace-jsonl\",\"recall\":\"keyword-overlap\","
             "\"types\":[\"pinned\",\"insight\",\"session\"],\"path\":\"/agents/{agentId}/memory/memories.jsonl\"},"
             "\"toolUse\":{\"supported\":true,\"protocol\":\"tool.use\",\"dynamicWorkerBinding\":\"SANDBANK_TOOLS\","
             "\"permissionModel\":\"grants and approval rules for each agent\",\"sandboxProviderSwitching\":true},"
             "\"deployment\":{\"nodeCli\":\"shoal serve\"},"
             "\"model\":{\"provider\":\"deepseek-compatible\",\"default\":\"" DEFAULT_MODEL "\"");
    emit_raw(out, "active", scan_get(description, "model").text);
    buffer_append_text(out, "}}");
}
