#include "session/harness/supervisor/run.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "common/file.h"

static void *cancel(void *run)
{
    run_cancel(run);
    return NULL;
}

/* As a tool waits. */
static bool is_woken(const struct run *run, uint64_t within_ms)
{
    SUBJOB_AUTO struct actor_job use = subjob_of(run->job, run_cancelled(run));
    return !actor_sleep(&use, within_ms);
}

Test(run, cancelling_from_another_thread_ends_the_waits_of_that_run_alone)
{
    DESCRIPTOR_AUTO int job_cancelled = eventfd(0, EFD_CLOEXEC);
    struct actor_job job = { .cancelled = job_cancelled };
    struct run *run = run_new(&job, &(struct run_plan){ 0 }, "a"), *other = run_new(&job, &(struct run_plan){ 0 }, "a");
    pthread_t thread;
    cr_assert_not(is_woken(run, 0));
    cr_assert_eq(pthread_create(&thread, NULL, cancel, run), 0);
    cr_assert(is_woken(run, 60000));
    pthread_join(thread, NULL);
    cr_assert(is_woken(run, 0), "it stays cancelled");
    cr_assert_not(is_woken(other, 0));
    eventfd_write(job_cancelled, 1);
    cr_assert(is_woken(other, 0), "the job's end cancels every run of it");
    run_free(run);
    run_free(other);
}
