/* A call that starts sandboxes returns only once they run, so a second connection follows their pulls. */
#include <pthread.h>
#include <sys/eventfd.h>

#include "agent-client/commands/print.h"
#include "agent-client/commands/spawning.h"
#include "common/file.h"
#include "common/sandbox_files.h"

struct follower {
    struct client client;
    uint64_t cursor;
};

static void print_progress(struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json data = scan_get(event, "data");
    print_safely(slice_of(arena_format(&arena, "pull %s: %s, %s of %s layers, %ju of %ju MiB",
                                       member_text(data, "image", &arena), member_text(data, "state", &arena),
                                       member_text(data, "layersDone", &arena), member_text(data, "layers", &arena),
                                       (uintmax_t)scan_number(scan_get(data, "bytesDone")) >> 20,
                                       (uintmax_t)scan_number(scan_get(data, "bytes")) >> 20)),
                 stderr);
    fputc('\n', stderr);
}

static void *follow(void *argument)
{
    struct follower *follower = argument;
    for (struct json result;; follower->cursor = scan_number(scan_get(result, "cursor"))) {
        BUFFER_AUTO struct buffer params = { 0 };
        buffer_format(&params, "{\"types\":\"image.pull\",\"after\":%ju}", (uintmax_t)follower->cursor);
        if (!client_call(&follower->client,
                         &(struct request){ "events.read", buffer_slice(&params), true, "wait", CLOCK_NEVER }, &result))
            return NULL;
        SCAN_EACH (entry, scan_get(result, "events"))
            print_progress(entry.value);
        if (scan_is_true(scan_get(result, "ended")))
            return NULL;
    }
}

static bool connect_follower(struct invocation *invocation, struct follower *follower)
{
    struct client_options options = invocation->client.options;
    struct json result;
    /* Any use of the standalone sandboxes makes their session. */
    if (!options.session)
        client_call(&invocation->client, &(struct request){ "sandbox.list", SLICE("{\"limit\":0}"), true }, &result);
    options.session = options.session ?: STANDALONE_SESSION;
    if (!client_init(&follower->client, &options) ||
        !client_call(&follower->client, &(struct request){ "session.get" }, &result))
        return false;
    follower->cursor = scan_number(scan_get(result, "lastEventSeq"));
    return true;
}

static bool invoke_following_pulls(struct invocation *invocation, const char *method)
{
    if (invocation->carry || !strstr(buffer_text(&invocation->params), "\"image\":"))
        return invoke_patiently(invocation, method);
    struct follower follower = { .client.wire = NO_WIRE };
    DESCRIPTOR_AUTO int done = eventfd(0, EFD_CLOEXEC);
    pthread_t thread;
    bool is_following = done >= 0 && connect_follower(invocation, &follower);
    follower.client.interrupt = done;
    is_following = is_following && pthread_create(&thread, NULL, follow, &follower) == 0;
    bool succeeded = invoke_patiently(invocation, method);
    if (is_following && eventfd_write(done, 1) == 0)
        pthread_join(thread, NULL);
    client_fini(&follower.client);
    return succeeded;
}

bool spawn_invoke(struct invocation *invocation, const char *method)
{
    if (!invoke_following_pulls(invocation, method))
        return false;
    const char *warning = member_text(invocation->result, "warning", &invocation->arena);
    if (*warning)
        fprintf(stderr, "%s: %s\n", invocation->program->name, warning);
    return true;
}
