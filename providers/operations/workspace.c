/* A running sandbox's workspace: publishing it, and taking in what others have merged. */
#include "providers/operations/operation.h"
#include "providers/sync/sync.h"

static bool pass_on(struct operation *operation, struct json result, const char *const *keys)
{
    for (; *keys; keys++)
        if (scan_get(result, *keys).kind)
            emit_raw(operation->result, *keys, scan_get(result, *keys).text);
    emit_number(&operation->event, "conflictCount", scan_count(scan_get(result, "conflicts")));
    return true;
}

bool operate_checkpoint(struct operation *operation)
{
    BUFFER_AUTO struct buffer more = { 0 };
    struct json result;
    buffer_format(&more, ",\"merge\":%s", operation->asked.merges.value ? "true" : "false");
    emit_text(&more, "label", operation->asked.label);
    if (!sync_publish(&operation->subject, buffer_slice(&more), &result))
        return false;
    emit_raw(&operation->event, "ref", scan_get(scan_get(result, "checkpoint"), "ref").text);
    return pass_on(operation, result,
                   (const char *[]){ "checkpoint", "branch", "merged", "conflicts", "conflictCount", "notices",
                                     "noticeCount", NULL });
}

bool operate_pull(struct operation *operation)
{
    BUFFER_AUTO struct buffer more = { 0 };
    struct json result;
    buffer_append_text(&more, ",\"resolution\":");
    emit_text(&more, NULL, operation->asked.resolution);
    if (!sync_pull(&operation->subject, buffer_slice(&more), &result))
        return false;
    emit_boolean(operation->result, "pulled", scan_get(result, "offer").kind);
    return pass_on(operation, result, (const char *[]){ "changes", "conflicts", "conflictCount", NULL });
}
