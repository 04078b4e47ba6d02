/*
 * An adapter for a hosted service. It has to create a sandbox, run a command in it to its end, and destroy it. Shoal's
 * own supervisor then does the rest, so exec, files, workspaces and the way to the broker need nothing here.
 *
 * Every slot blocks, watches `remote->http.cancelled`, and sets `remote->error`. STATUS_NOT_FOUND from one that names
 * a sandbox means that it is gone for good.
 */
#pragma once

#include "common/actor_http.h"
#include "common/emit.h"
#include "providers/plan.h"

/* Labels, for a service that has them: the node that made a sandbox, and the sandbox's `name`. */
#define NODE_LABEL_KEY "shoal_node"
#define NAME_LABEL_KEY "shoal_name"
/* For `default_image`, where the service has one of its own that need not be named. */
#define OWN_IMAGE "default"

enum {
    /* How long a sandbox is to last after its creation, `resume` or `keep_alive`. */
    LEASE_SECONDS = 15 * 60,
    /* For `input_max`, where input has to go within one word of a command. */
    INLINE_INPUT_MAX = 96 * 1024,
};

/* Calls to a service, about one sandbox or none. One thread at a time. */
struct remote {
    const struct vendor *vendor;
    struct arena *arena;
    struct error *error;
    struct http_client http;
    struct http_reply reply; /* To the last call. */

    const char *data_dir, *node;
    const char *name; /* shoal-NODE-SANDBOX-ATTEMPT: lower case, and at most 48 bytes. */
    /* `create` sets these, and they are kept. */
    const char *id;
    struct json facts; /* Optional: whatever else later calls need. */
    bool needs_sudo;
    bool retries_itself; /* The caller has better remedies than waiting, so no call is repeated here. */
};

#define REMOTE_AUTO __attribute__((cleanup(remote_fini)))

struct attached_volume {
    const char *id, *name, *path;
};

struct creation {
    const char *image;    /* The plan's, or else the vendor's default. */
    const char *snapshot; /* What `make_snapshot` gave, to start from in place of the image; or NULL. */
    struct resources resources;
    bool closes_network; /* Only with CAN_CLOSE_NETWORK. */
    struct attached_volume volumes[VOLUMES_MAX];
    size_t volume_count;
};

/* What a service calls a list of volumes and their members. It takes either an `id` or a `name`. */
struct volume_keys {
    const char *list, *path, *id, *name;
};

/* As root, if the service lets a caller choose. Running it twice does no harm, so it may be retried. */
struct remote_exec {
    struct words command;
    struct slice input; /* Lines of text that need no quoting. The command need not see an end after them. */
    unsigned timeout_seconds;
    struct buffer output; /* Both streams; they may be mixed. */
    int exit_code;
};

struct page {
    const char *cursor;      /* NULL for the first. */
    const char *next;        /* For `list` to set. NULL or empty after the last. */
    struct words ids, names; /* Through page_add. */
};

struct vendor {
    const char *title;         /* For errors. */
    const char *key_variables; /* Between spaces; the first that is set counts. NULL if it takes no key. */
    bool is_key_optional;
    bool takes_x402;        /* A 402 is paid, if the wallet allows. */
    const char *key_header; /* What goes before the key, such as "Authorization: Bearer ". */
    const char *url_variable, *default_url;
    /* Optional: what goes before each path, where those two do not say it all. NULL on failure. */
    const char *(*base_url)(struct remote *remote);
    const char *default_image; /* NULL if the service has no choice of image. */
    /* Optional: fails, before any call, if the broker lacks something other than a required key. */
    bool (*is_set_up)(const struct remote *remote);
    /* A call about a destroyed sandbox makes a new one, so the bridge must have gone before `destroy`. */
    bool revives;
    bool deletes_when_left; /* Without calls a sandbox is deleted, and not just paused or stopped. */

    /* Use remote_call_once. If that fails and may have acted, the sandbox is looked for by `list`. */
    bool (*create)(struct remote *remote, const struct creation *creation);
    bool (*destroy)(struct remote *remote);
    bool (*exec)(struct remote *remote, struct remote_exec *exec);
    size_t input_max, output_max; /* Of one exec. Both are halved after STATUS_TOO_LARGE. */
    unsigned poll_ms;             /* Optional: how long one exec may wait, if it holds up the next. */

    /* The rest are optional. */
    bool (*await_ready)(struct remote *remote);
    /* One page of sandboxes in any state. It may leave out those of other nodes. */
    bool (*list)(struct remote *remote, struct page *page);
    /* Runs a command with its input and output joined to a blocking socket, until either ends. Saves polling. */
    bool (*stream)(struct remote *remote, struct words command, int socket);
    /* Writes a file in `upload_directory`, or else /tmp. Without it, files go through `exec` in pieces. */
    bool (*upload)(struct remote *remote, const char *path, struct slice content);
    const char *upload_directory;
    bool (*keep_alive)(struct remote *remote);
    /* Only a pause that keeps memory. Resuming also starts one that the service stopped, and is fine if it runs. */
    bool (*pause)(struct remote *remote);
    bool (*resume)(struct remote *remote);
    bool (*can_pause)(const struct remote *remote); /* Where only some sandboxes can. */
    /* With CAN_PUBLISH_PORTS. NULL on failure. */
    const char *(*publish_port)(struct remote *remote, unsigned port);
    /* With CAN_SNAPSHOT and CAN_KEEP_VOLUMES. Each gives the id, or NULL. `name` is 22 of a-z, 0-9 and '_'. */
    const char *(*make_snapshot)(struct remote *remote, const char *name);
    bool (*delete_snapshot)(struct remote *remote, const char *id);
    const char *(*make_volume)(struct remote *remote, const char *name);
    bool (*delete_volume)(struct remote *remote, const char *id);
};

/* remote.c. The same sandbox, for another thread. */
struct remote remote_twin(const struct remote *remote, struct arena *arena, struct error *error);
void remote_fini(struct remote *remote);
/* A variable of the broker's, without the white space that a file may have left around it; NULL if it is empty. */
const char *remote_setting(const struct remote *remote, const char *name);
/* NULL, with an error that names the variable, if it is not set. */
const char *remote_required_setting(const struct remote *remote, const char *name);
/* Empty if it needs none; NULL on failure. */
const char *remote_key(const struct remote *remote);

/* A call with the key, at a path below the base URL. It is retried, so sending it twice must do no harm. */
bool remote_call(struct remote *remote, const char *verb, struct slice body, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* For what would make a second of something: it is sent again only if the service has certainly not acted. */
bool remote_call_once(struct remote *remote, const char *verb, struct slice body, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* For more headers or a streamed reply. A `url` that starts with '/' is below the base URL, and gets the key. */
bool remote_send(struct remote *remote, struct http_request request);
/* A string of the last reply, in the arena. NULL, with an error, if it has none. */
const char *remote_answer(const struct remote *remote, const char *key);
/* A header of the last reply; NULL if it has none. */
const char *remote_header(const struct remote *remote, const char *name);
/* Text for a path or a query. */
const char *remote_escape(const struct remote *remote, const char *text);
/* Keeps a copy of an object as the `facts`. */
void remote_keep_facts(struct remote *remote, struct slice json);
/* Between two looks at something slow. Fails if it is cancelled, or with `what` at the steady time `until_ms`. */
bool remote_await(struct remote *remote, uint64_t until_ms, const char *what);
/* Looks at a path until the string under `key` is none of the `passing` words, and gives it. NULL on failure. */
const char *remote_settle(struct remote *remote, const char *path, const char *key, const char *passing);
/* As remote_send, but it waits out a 409, for a service that takes one change at a time. */
bool remote_send_in_turn(struct remote *remote, struct http_request request);
/* For an exec that the HTTP layer cannot repeat: tries it again while it fails with STATUS_UNAVAILABLE. */
bool remote_repeat(struct remote *remote, struct remote_exec *exec,
                   bool (*attempt)(struct remote *remote, struct remote_exec *exec));
/* From the last reply: the strings under `output_keys`, which are between spaces, and the exit code. */
bool remote_take_outcome(struct remote *remote, struct remote_exec *exec, const char *output_keys,
                         const char *code_key);
/* A multipart body with one field, `file`. Gives its media type. */
const char *remote_form(const struct remote *remote, struct slice content, struct buffer *body);
/* {"name": NAME} */
struct slice remote_naming(const struct remote *remote, const char *name);
void creation_emit_volumes(const struct creation *creation, struct volume_keys keys, struct buffer *body);
void page_add(struct remote *remote, struct page *page, struct json id, struct json name);

/* For a service whose exec takes a line for a shell. With `holds_input` the line supplies the input too. */
const char *exec_as_line(const struct remote_exec *exec, bool holds_input, struct arena *arena);
