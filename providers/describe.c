#include "providers/describe.h"

#include <fcntl.h>
#include <pthread.h>

#include "common/actor_content.h"
#include "common/emit.h"
#include "common/tree.h"
#include "providers/shelf.h"
#include "providers/site.h"

/* `below` is empty or ends with a slash. */
static void emit_shelves(struct actor_job *job, const char *below, struct buffer *out)
{
    for (enum shelf shelf = SHELF_VOLUMES; shelf <= SHELF_SNAPSHOTS; shelf++) {
        const char *path = arena_format(&job->arena, "%s%ss", below, shelf_noun(shelf));
        LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, arena_format(&job->arena, "%s/%s", job->data_dir, path));
        for (const char *name; (name = listing_next(listing));)
            emit_text(out, NULL, arena_format(&job->arena, "%s/%s", path, name));
    }
}

/* One at a time, so that an older list cannot pass a newer one. */
static bool send_with_stock(struct actor_job *job, struct buffer *params)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    LISTING_AUTO DIR *tenants =
        listing_open(AT_FDCWD, arena_format(&job->arena, "%s/" TENANTS_DIRECTORY, job->data_dir));
    emit_open(params, "stock", '[');
    emit_shelves(job, "", params);
    for (const char *name; (name = listing_next(tenants));)
        emit_shelves(job, arena_format(&job->arena, TENANTS_DIRECTORY "/%s/", name), params);
    buffer_append_text(params, "]}");
    bool is_sent = actor_call(job, "actor.describe", buffer_slice(params));
    pthread_mutex_unlock(&lock);
    return is_sent;
}

bool describe_stock(struct actor_job *job)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    return send_with_stock(job, &params);
}

bool describe_node(struct actor_job *job)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct slice about = site_read(job->data_dir, &job->arena).about;
    buffer_append(&params, about.size ? slice_head(about, about.size - 1) : SLICE("{"));
    emit_boolean(&params, "seesContent",
                 scan_is_true(scan_get(job->params, "checksContent")) && content_is_shared(job->data_dir) &&
                     content_check(job));
    return send_with_stock(job, &params);
}
