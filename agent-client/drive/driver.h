/*
 * The driver runs a coding agent's program and stands between it and the broker. The broker decides what the model is
 * to read, and when; a protocol knows how one kind of program is told, and what its output means.
 */
#pragma once

#include <sys/types.h>

#include "agent-client/commands/command.h"

/* Text on its way to the model. */
struct input {
    char tag[sizeof "00000000-0000-4000-8000-000000000000"]; /* The program names it when the model has it. */
    struct slice ids;                                        /* Of its messages, with commas between. */
    bool is_seen;
};

struct usage {
    uint64_t input, cached, output; /* Tokens. The cached ones are among the input. */
    struct slice cost, cost_before; /* Dollars as JSON numbers, if the program knows; the second is subtracted. */
};

struct driver {
    struct invocation *invocation;
    const struct protocol *protocol;
    struct json brief;        /* The result of turn.brief. */
    const char *conversation; /* The one to resume, or "". */

    pid_t process; /* 0 while the program does not run. */
    int to_program, from_program;
    struct buffer unwritten, unread;

    bool is_ready;   /* The program takes input. */
    bool is_in_turn; /* By the program's own word. */
    bool is_over;
    struct buffer inputs; /* Of struct input: what has not been acknowledged. */
    struct buffer last_text;
    uint64_t ask_ms; /* When to ask the broker for input next. */
    uint64_t report_count;
    struct arena step; /* Emptied after each line. */

    /* The protocol's own: the running totals that it has reported, as numbers and as the program wrote them. */
    struct usage total;
    struct slice counted;
    unsigned request_count;
};

/* Nothing here fails by returning: it calls driver_fail, which ends the run. */
struct protocol {
    const char *name;
    void (*begin)(struct driver *driver);
    void (*give)(struct driver *driver, const char *tag, const char *text);
    /* `json` is absent unless the line is JSON. */
    void (*take)(struct driver *driver, struct slice line, struct json json);
    bool exits_after_turn;
};

extern const struct protocol claude_protocol, codex_protocol, lines_protocol, oneshot_protocol, planner_protocol;

/* Follows keys with dots between them. */
struct json json_at(struct json json, const char *path);
bool json_is(struct json json, const char *path, const char *text);
const char *driver_text(struct driver *driver, struct json json, const char *path);

/* program.c */
void program_prepare_home(struct driver *driver);
/* With `prompt` in place of that placeholder; says whether the command has one. */
bool program_start(struct driver *driver, const char *prompt);
/* Closes the object that is open in `unwritten`, and ends its line. */
void program_end_line(struct driver *driver);
void program_write(struct driver *driver);
/* Gives the protocol each whole line of what one read brings. False if there was nothing to read. */
bool program_read(struct driver *driver);
/* If the program has exited, takes the rest of its output and gives its status. */
bool program_reap(struct driver *driver, int *wait_status);
void program_stop(struct driver *driver);
/* Keeps the conversation's id for later attempts. */
void program_remember(struct driver *driver, const char *conversation);
/* The program no longer has that conversation. */
void program_forget(struct driver *driver);

/* turn.c */
bool driver_call(struct driver *driver, const char *method);
void driver_ask_for_input(struct driver *driver);
/* The model has the input with this tag, or with NULL every one. Says whether that is news. */
bool driver_saw(struct driver *driver, const char *tag);
void driver_end_turn(struct driver *driver);
void driver_fail(struct driver *driver, const char *reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* report.c: each goes to the output and to the session's events. */
void report_text(struct driver *driver, struct slice text);
void report_warning(struct driver *driver, struct slice text);
void report_tool_call(struct driver *driver, struct json id, const char *tool, struct json input);
/* `output` is a string, a list of content blocks, or any other value. */
void report_tool_result(struct driver *driver, struct json id, bool is_error, struct json output);
void report_usage(struct driver *driver, struct usage usage);
/* Prints the event that the broker's last reply holds, if it has one. */
void report_brokers_event(struct driver *driver);
