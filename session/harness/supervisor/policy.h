/* What one agent may do with tools. No I/O. Wherever a requirement leaves something open, the answer is the safe one.
 */
#pragma once

#include "session/harness/supervisor/keys.h"
#include "session/harness/supervisor/toolbox.h"

#define WORKSPACE_PATH "workspace.path"
#define HTTP_EGRESS "http.egress"

struct policy {
    struct words tools; /* `items` is NULL if there is no such list. */
    struct items resources, readable_paths, writable_paths;
    struct items approvals;
    struct number approval_timeout;
};

/* Each key that the mapping has replaces that part of the struct policy. */
setting_read policy_read;

bool policy_allows_tool(const struct policy *policy, const char *name);
/* Whether it could allow any tool whose name starts so. */
bool policy_allows_prefix(const struct policy *policy, const char *prefix);
bool policy_grants(const struct policy *policy, const struct requirement *requirement);
bool policy_grants_kind(const struct policy *policy, const char *kind);
/* Whether a grant covers it, and spells its id out. */
bool policy_grants_by_name(const struct policy *policy, const struct requirement *requirement);
/* `requirements` holds struct requirement. */
bool policy_wants_approval(const struct policy *policy, const char *tool, const struct buffer *requirements);

/* `*` stands for any run of characters. */
bool pattern_matches(const char *pattern, const char *text);
/* "write on workspace.path app at /src" */
const char *requirement_describe(const struct requirement *requirement, struct arena *arena);
