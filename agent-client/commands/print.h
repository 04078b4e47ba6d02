/* Output for people and for programs. */
#pragma once

#include "agent-client/commands/command.h"

/* False if standard output could not take everything that was printed. */
bool print_flush(struct error *error);
/* Masks control characters, so that what an agent wrote cannot drive the terminal. */
void print_safely(struct slice text, FILE *out);
void print_json(struct json json);
/* On one line, whatever spacing the payloads in it have. */
void print_json_line(struct json json);
/* "OK", or for `shoal --json` the result. Returns true. */
bool print_done(const struct invocation *invocation);

/* A member as a person would read it: a string without its quotes, and "" for null or nothing. */
const char *member_text(struct json object, const char *key, struct arena *arena);
/* At most about `size_max` bytes of the first line. */
const char *abridge(const char *text, size_t size_max, struct arena *arena);
/* "exited with code 3", "killed by signal 9": from an object with reason, exitCode and signal. */
const char *describe_reason(struct json object, struct arena *arena);
/* An event as a line of a timeline. */
void print_event(struct json event);
void print_completions(struct json wait_result);

/* Rows of cells, in aligned columns. Zeroed is empty. */
struct sheet {
    struct words cells;
    size_t column_count;
    struct arena arena;
};

#define SHEET_ROW(sheet, ...) sheet_add_row(sheet, (const char *const[]){ __VA_ARGS__, NULL })
void sheet_add_row(struct sheet *sheet, const char *const *cells);
/* Also frees it. */
void sheet_print(struct sheet *sheet);
/* A row for each object of a list. `columns` has a heading and a member's key for each, and ends with NULL. */
void print_list(struct json list, const char *const *columns);

/* Prints the list under `key` in the invocation's result: as JSON if that is wanted, else by print_list. */
#define PRINT_RESULT_LIST(invocation, key, ...)                                                                        \
    print_result_list(invocation, key, (const char *const[]){ __VA_ARGS__, NULL })
bool print_result_list(const struct invocation *invocation, const char *key, const char *const *columns);
