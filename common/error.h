/* Why something failed: a stable status for programs and a sentence for people. Never put a token in the sentence. */
#pragma once

#include "common/slice.h"

enum status {
    STATUS_OK,
    STATUS_PARSE_ERROR,
    STATUS_INVALID_REQUEST,
    STATUS_UNAUTHORIZED,
    STATUS_TOO_LARGE,
    STATUS_UNKNOWN_METHOD,
    STATUS_INVALID_PARAMS,
    STATUS_FORBIDDEN,
    STATUS_NOT_FOUND,
    STATUS_NAME_IN_USE,
    STATUS_UNKNOWN_RECIPIENT,
    STATUS_RECIPIENT_ENDED,
    STATUS_MAILBOX_FULL,
    STATUS_LIMIT_REACHED,
    STATUS_SESSION_CLOSED,
    STATUS_VERSION_CONFLICT,
    STATUS_CLAIMED,
    STATUS_LEASE_LOST,
    STATUS_ALREADY_ANSWERED,
    STATUS_GAP,
    STATUS_ALREADY_EXISTS,
    STATUS_PATH_CONFLICT,
    STATUS_LOCKED,
    STATUS_MERGE_CONFLICT,
    STATUS_SPAWN_FAILED,
    STATUS_UNSUPPORTED,
    STATUS_STORE_UNAVAILABLE,
    STATUS_UNAVAILABLE,
    STATUS_TIMED_OUT,
    STATUS_WRONG_STATE,
    STATUS_OUTCOME_UNKNOWN,
    STATUS_INTERRUPTED,
    STATUS_RATE_LIMITED,
    STATUS_NO_MEMORY,
    STATUS_ELSEWHERE, /* Within a broker: another has to answer. To a client it is the store that is unavailable. */
    STATUS_FAILED,
};

struct error {
    enum status status;
    char text[640];
};

/* The three that fill in an error return false, so that a failing function can end with `return fail(...)`. */
void error_set(struct error *error, enum status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), false)
/* Adds ": " and errno's meaning. */
void error_set_errno(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define fail_errno(error, ...) (error_set_errno(error, __VA_ARGS__), false)
/* Puts context, and ": ", before an existing error's text. */
void error_add_context(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define fail_within(error, ...) (error_add_context(error, __VA_ARGS__), false)

/* A status on the wire: the JSON-RPC code, and the word in `data.reason`. */
int status_code(enum status status);
const char *status_reason(enum status status);
/* STATUS_FAILED for a word that this release does not know. */
enum status status_from_reason(struct slice reason);
