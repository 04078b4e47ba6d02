#include "session/harness/live.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "common/file.h"
#include "common/memory.h"

/* One actor of a kind runs in a process. */
static struct {
    pthread_mutex_t lock; /* Also for each one's `user_count`. */
    struct table table;
    atomic_size_t run_count;
} lives = { PTHREAD_MUTEX_INITIALIZER };

static struct live *find_or_add(struct slice id)
{
    if (!lives.table.count)
        table_init(&lives.table);
    struct live *live = table_find(&lives.table, id);
    if (live)
        return live;
    live = memory_zeroed(sizeof *live);
    pthread_mutex_init(&live->lock, NULL);
    pthread_cond_init(&live->run_ended, NULL);
    table_insert(&lives.table, &live->entry, slice_copy(id));
    return live;
}

struct live *live_enter(const struct tenant *tenant, const char *conversation_id)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *key = arena_format(&arena, "%s:%s", tenant->name, conversation_id);
    pthread_mutex_lock(&lives.lock);
    struct live *live = find_or_add(slice_of(key));
    live->user_count++;
    pthread_mutex_unlock(&lives.lock);
    pthread_mutex_lock(&live->lock);
    while (live->is_closing)
        pthread_cond_wait(&live->run_ended, &live->lock);
    return live;
}

void live_leave(struct live **place)
{
    struct live *live = *place;
    pthread_mutex_unlock(&live->lock);
    pthread_mutex_lock(&lives.lock);
    if (!--live->user_count) {
        table_remove(&lives.table, &live->entry);
        slice_free(&live->entry.key);
        free(live);
    }
    if (!lives.table.count)
        table_fini(&lives.table);
    pthread_mutex_unlock(&lives.lock);
}

bool live_claim(struct live *live, size_t runs_max, struct error *error)
{
    if (lives.run_count++ >= runs_max)
        error_set(error, STATUS_LIMIT_REACHED, "%zu runs are under way, which is the harness's max-runs", runs_max);
    else if ((live->interrupted = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        error_set_errno(error, "cannot start a run");
    else
        live->is_running = true;
    live->has_input = true;
    lives.run_count -= !live->is_running;
    return live->is_running;
}

void live_begin_run(struct live *live)
{
    pthread_mutex_unlock(&live->lock);
}

bool live_close(struct live *live, bool is_final)
{
    pthread_mutex_lock(&live->lock);
    bool is_closing = live->is_closing = is_final || !live->has_input;
    pthread_mutex_unlock(&live->lock);
    return is_closing;
}

void live_end_run(struct live *live)
{
    pthread_mutex_lock(&live->lock);
    descriptor_close(&live->interrupted);
    live->is_running = live->is_closing = false;
    live->run_count++;
    lives.run_count--;
    pthread_cond_broadcast(&live->run_ended);
}

void live_interrupt(struct live *live)
{
    if (!live->is_running)
        return;
    eventfd_write(live->interrupted, 1);
    for (uint64_t before = live->run_count; live->run_count == before;)
        pthread_cond_wait(&live->run_ended, &live->lock);
}
