#include "broker/actor_threads.h"

#include "broker/actors.h"
#include "broker/doors/nng.h"
#include "broker/harness.h"
#include "broker/task_actor.h"
#include "broker/webhook_actor.h"
#include "providers/provider_actor.h"
#include "workspace/workspace_actor.h"

static const struct actor_kind *const kinds[] = { &provider_actor, &workspace_actor, &webhook_actor, &harness_actor,
                                                  &task_actor };

struct actor_threads {
    struct actor_loop *loops[COUNT_OF(kinds)];
};

const struct actor_kind *actor_kind_find(struct slice name)
{
    for (size_t index = 0; index < COUNT_OF(kinds); index++)
        if (slice_is(name, kinds[index]->name))
            return kinds[index];
    return NULL;
}

bool actor_threads_start(struct broker *broker, struct error *error)
{
    struct actor_threads *threads = broker->actor_threads = arena_zeroed(&broker->arena, sizeof *threads);
    struct token token = keyring_actor_token(&broker->keyring);
    struct actor_options options = { NNG_INSIDE_URL, token.text, broker->settings.data_dir };
    for (size_t index = 0; index < COUNT_OF(kinds); index++)
        if (settings_run_actor(&broker->settings, kinds[index]->name) &&
            !(threads->loops[index] = actor_loop_start(kinds[index], &options, error)))
            return false;
    return true;
}

bool actor_threads_are_attached(struct broker *broker)
{
    for (size_t index = 0; index < COUNT_OF(kinds); index++)
        if (broker->actor_threads->loops[index] && !actor_get(broker, slice_of(kinds[index]->name))->connection_id)
            return false;
    return true;
}

void actor_threads_stop(struct broker *broker)
{
    for (size_t index = 0; broker->actor_threads && index < COUNT_OF(kinds); index++)
        actor_loop_stop(broker->actor_threads->loops[index]);
}
