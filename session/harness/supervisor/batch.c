#include "session/harness/supervisor/batch.h"

#include <pthread.h>

#include "common/emit.h"
#include "common/list.h"
#include "session/harness/tools/workspace.h"

enum {
    SHARES_MAX = 100,
    BATCH_SIZE_MAX = 4 << 20,
};

struct share {
    struct link link;
    struct actor_job *job;
    const char *workspace;
    struct slice operations;
    const struct share *carrier; /* Whose transaction has taken it. */
    bool is_done, is_stored;
};

static struct link shares = { &shares, &shares };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settled = PTHREAD_COND_INITIALIZER;

static bool go_together(const struct share *one, const struct share *other)
{
    return tenant_is(&one->job->tenant, &other->job->tenant) && strcmp(one->workspace, other->workspace) == 0;
}

static bool must_wait(const struct share *own)
{
    LIST_EACH (struct share, share, &shares, link)
        if (share->carrier && go_together(share, own))
            return true;
    return false;
}

static void gather(struct share *own, struct buffer *operations)
{
    size_t count = 1;
    own->carrier = own;
    buffer_append(operations, own->operations);
    LIST_EACH (struct share, share, &shares, link)
        if (!share->carrier && go_together(share, own) && count < SHARES_MAX &&
            operations->size + share->operations.size <= BATCH_SIZE_MAX) {
            share->carrier = own;
            emit_raw(operations, NULL, share->operations);
            count++;
        }
}

static bool transact(const struct share *own, struct slice operations)
{
    BUFFER_AUTO struct buffer members = { 0 };
    buffer_format(&members, "\"operations\":[%.*s]", SLICE_ARGS(operations));
    return workspace_ask(own->job, own->workspace, "workspace.transaction", buffer_slice(&members),
                         &(struct json){ 0 });
}

/* With the lock, which it gives up meanwhile. */
static void carry(struct share *own)
{
    BUFFER_AUTO struct buffer operations = { 0 };
    gather(own, &operations);
    pthread_mutex_unlock(&lock);
    bool is_stored = transact(own, buffer_slice(&operations));
    struct error error = own->job->error;
    pthread_mutex_lock(&lock);
    LIST_EACH (struct share, share, &shares, link)
        if (share->carrier == own) {
            share->is_done = true;
            share->is_stored = is_stored;
            share->job->error = error;
            list_remove(&share->link);
        }
    pthread_cond_broadcast(&settled);
}

bool batch_commit(struct actor_job *job, const char *workspace, struct slice operations)
{
    struct share own = { .job = job, workspace, operations };
    pthread_mutex_lock(&lock);
    list_append(&shares, &own.link);
    while (!own.is_done && must_wait(&own))
        pthread_cond_wait(&settled, &lock);
    if (!own.is_done)
        carry(&own);
    pthread_mutex_unlock(&lock);
    /* A refusal may have been for another run's path. After any other failure, the batch may have been stored. */
    enum status status = job->error.status;
    bool is_refused = status == STATUS_PATH_CONFLICT || status == STATUS_LOCKED || status == STATUS_INVALID_PARAMS;
    return own.is_stored || (is_refused && transact(&own, operations));
}
