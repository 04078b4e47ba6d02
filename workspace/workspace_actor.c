#include "workspace/workspace_actor.h"

#include "workspace/jobs/jobs.h"

const struct actor_kind workspace_actor = { WORKSPACE_ACTOR,
                                            (const struct actor_method *const[]){
                                                workspace_reading_jobs, workspace_editing_jobs, workspace_query_jobs,
                                                workspace_diff_jobs, workspace_history_jobs, workspace_log_jobs,
                                                workspace_lock_jobs, workspace_keeping_jobs, workspace_collecting_jobs,
                                                workspace_exchange_jobs, workspace_begin_jobs, workspace_save_jobs,
                                                workspace_live_jobs, workspace_binding_jobs, NULL } };
