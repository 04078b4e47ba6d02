#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    CODE_REFUSED = -32000,
};

static const struct {
    const char *reason;
    int code;
} statuses[] = {
    [STATUS_OK] = { "ok", 0 },
    [STATUS_PARSE_ERROR] = { "parse_error", -32700 },
    [STATUS_INVALID_REQUEST] = { "invalid_request", -32600 },
    [STATUS_UNAUTHORIZED] = { "unauthorized", -32600 },
    [STATUS_TOO_LARGE] = { "too_large", -32600 },
    [STATUS_UNKNOWN_METHOD] = { "unknown_method", -32601 },
    [STATUS_INVALID_PARAMS] = { "invalid_params", -32602 },
    [STATUS_FORBIDDEN] = { "forbidden", CODE_REFUSED },
    [STATUS_NOT_FOUND] = { "not_found", CODE_REFUSED },
    [STATUS_NAME_IN_USE] = { "name_in_use", CODE_REFUSED },
    [STATUS_UNKNOWN_RECIPIENT] = { "unknown_recipient", CODE_REFUSED },
    [STATUS_RECIPIENT_ENDED] = { "recipient_ended", CODE_REFUSED },
    [STATUS_MAILBOX_FULL] = { "mailbox_full", CODE_REFUSED },
    [STATUS_LIMIT_REACHED] = { "limit_reached", CODE_REFUSED },
    [STATUS_SESSION_CLOSED] = { "session_closed", CODE_REFUSED },
    [STATUS_VERSION_CONFLICT] = { "version_conflict", CODE_REFUSED },
    [STATUS_CLAIMED] = { "claimed", CODE_REFUSED },
    [STATUS_LEASE_LOST] = { "lease_lost", CODE_REFUSED },
    [STATUS_ALREADY_ANSWERED] = { "already_answered", CODE_REFUSED },
    [STATUS_GAP] = { "gap", CODE_REFUSED },
    [STATUS_ALREADY_EXISTS] = { "already_exists", CODE_REFUSED },
    [STATUS_PATH_CONFLICT] = { "path_conflict", CODE_REFUSED },
    [STATUS_LOCKED] = { "locked", CODE_REFUSED },
    [STATUS_MERGE_CONFLICT] = { "merge_conflict", CODE_REFUSED },
    [STATUS_SPAWN_FAILED] = { "spawn_failed", CODE_REFUSED },
    [STATUS_UNSUPPORTED] = { "unsupported", CODE_REFUSED },
    [STATUS_STORE_UNAVAILABLE] = { "store_unavailable", CODE_REFUSED },
    [STATUS_UNAVAILABLE] = { "unavailable", CODE_REFUSED },
    [STATUS_TIMED_OUT] = { "timed_out", CODE_REFUSED },
    [STATUS_WRONG_STATE] = { "wrong_state", CODE_REFUSED },
    [STATUS_OUTCOME_UNKNOWN] = { "outcome_unknown", CODE_REFUSED },
    [STATUS_INTERRUPTED] = { "interrupted", CODE_REFUSED },
    [STATUS_RATE_LIMITED] = { "rate_limited", -32600 },
    [STATUS_NO_MEMORY] = { "no_memory", CODE_REFUSED },
    [STATUS_ELSEWHERE] = { "store_unavailable", CODE_REFUSED },
    [STATUS_FAILED] = { "failed", CODE_REFUSED },
};

static void set_with_cause(struct error *error, const char *cause, const char *format, va_list arguments)
{
    size_t size = (size_t)vsnprintf(error->text, sizeof error->text, format, arguments);
    if (cause && size < sizeof error->text)
        snprintf(error->text + size, sizeof error->text - size, ": %.*s", (int)sizeof error->text - 3, cause);
}

void error_set(struct error *error, enum status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_with_cause(error, NULL, format, arguments);
    va_end(arguments);
    error->status = status;
}

void error_set_errno(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_with_cause(error, strerror(errno), format, arguments);
    va_end(arguments);
    error->status = STATUS_FAILED;
}

void error_add_context(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    set_with_cause(error, cause.text, format, arguments);
    va_end(arguments);
}

int status_code(enum status status)
{
    return statuses[status].code;
}

const char *status_reason(enum status status)
{
    return statuses[status].reason;
}

enum status status_from_reason(struct slice reason)
{
    for (size_t status = STATUS_OK + 1; status < COUNT_OF(statuses); status++)
        if (slice_is(reason, statuses[status].reason))
            return (enum status)status;
    return STATUS_FAILED;
}
