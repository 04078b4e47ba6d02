/* The tools that a model is offered, as data: each is a choice among rows of the broker's method table. */
#pragma once

#include "common/buffer.h"
#include "common/scan.h"

#define MAIL_IS_PUSHED "Messages for you arrive by themselves. To wait for one, end your turn."

enum argument_type {
    ARGUMENT_STRING,
    ARGUMENT_TEXT,  /* Offered as a string; any JSON passes as it is. */
    ARGUMENT_VALUE, /* The same, but a string that holds JSON passes as that JSON. */
    ARGUMENT_NUMBER,
    ARGUMENT_WAIT,  /* In seconds. */
    ARGUMENT_STEER, /* A boolean that stands for a priority. */
};

struct tool_argument {
    const char *name; /* NULL ends the list. */
    enum argument_type type;
    bool is_required;
    const char *parameter; /* The method's name for it; NULL if it is not passed on. */
    const char *description;
    const char *fallback, *choices; /* As JSON. */
};

enum step_flag {
    STEP_KEYED = 1 << 0,      /* Carries an idempotency key. */
    STEP_ONCE = 1 << 1,       /* Not safe to send again when its reply was lost. */
    STEP_ASKS = 1 << 2,       /* Its result is a question's id, for which the tool's first step then waits. */
    STEP_CLAIMS = 1 << 3,     /* Takes a lease. */
    STEP_ENDS_LEASE = 1 << 4, /* Gives one up. */
    STEP_WAITS = 1 << 5,
    /* Takes one message, and is repeated while the text has room: a client cuts a long result short, and loses mail. */
    STEP_GATHERS = 1 << 6,
    STEP_AWAITS_ANSWER = 1 << 7,
};

struct tool_call;

/* One call of a method. A tool takes the first of its steps whose condition holds. */
struct tool_step {
    const char *method; /* NULL ends the list. */
    struct {
        const char *argument, *value; /* That the argument is given, and has the value; either may be NULL. */
    } when;
    unsigned flags;
    const char *needs, *forbids; /* An argument that only this step requires, and one that it would drop. */
    /* Says what the result holds. False if that is nothing, so that a call with time left goes on waiting. */
    bool (*render)(struct tool_call *call, struct json result);
    const char *says; /* Said if `render` says nothing. A key in braces stands for that member of the result. */
};

enum tool_flag {
    TOOL_ONLY_READS = 1 << 0,
    TOOL_OVERWRITES = 1 << 1,
    TOOL_TAKES_MAIL = 1 << 2, /* Withheld from an agent whose mail is pushed into its turns. */
    TOOL_SENDS_MAIL = 1 << 3, /* Its description tells such an agent how mail comes back. */
};

struct tool {
    const char *name, *description;
    unsigned flags;
    const struct tool_argument *arguments;
    const struct tool_step *steps;
};

/* NULL if no such tool is offered. */
const struct tool *tool_find(struct json name, bool is_driven);
/* Adds the member `tools`, as tools/list has it. */
void tools_describe(bool is_driven, struct buffer *out);
