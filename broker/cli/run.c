/* shoal run: a team or one command, in a session of its own that is closed afterwards, however the run ends. */
#include "agent-client/commands/agents.h"
#include "agent-client/commands/spawning.h"
#include "broker/cli/cli.h"
#include "broker/cli/own_session.h"
#include "broker/cli/team.h"
#include "broker/cli/timeline.h"
#include "common/encoding.h"

#define SOLE_AGENT "main"

struct run {
    struct invocation *invocation;
    struct team team;
    struct projects projects; /* It has the session's id too. */
    struct buffer spawn;      /* The parameters for one command; empty for a team. */
    struct own_session own;
    bool has_agents;
};

static bool conclude_agent(struct invocation *invocation, struct json completion)
{
    struct arena *arena = &invocation->arena;
    const char *status = member_text(completion, "status", arena), *reason = member_text(completion, "reason", arena);
    print_safely(slice_of(arena_format(arena, "shoal: %s (%s) %s", status, describe_reason(completion, arena),
                                       member_text(completion, "summary", arena))),
                 stderr);
    fputc('\n', stderr);
    invocation->exit_code = strcmp(status, "success") == 0     ? 0
                            : strcmp(reason, "timed_out") == 0 ? EXIT_TIMEOUT
                                                               : EXIT_FAILED;
    /* An agent that failed has said why, which matters more than the file that it did not write. */
    return cli_collect(invocation, SOLE_AGENT, ".") || invocation->exit_code;
}

static bool run_command(struct run *run)
{
    struct invocation *invocation = run->invocation;
    buffer_append(&invocation->params, buffer_slice(&run->spawn));
    if (!spawn_invoke(invocation, "session.spawn") || !logs_read(invocation, SOLE_AGENT, true, logs_pass_on, NULL) ||
        !invoke(invocation, "session.get"))
        return false;
    struct entries agents = scan_entries(scan_get(invocation->result, "agents"));
    scan_next_entry(&agents);
    struct json completion = scan_get(agents.value, "completion"), code = scan_get(completion, "exitCode");
    const char *reason = member_text(agents.value, "endReason", &invocation->arena);
    if (invocation->flags.agent.adapter)
        return conclude_agent(invocation, completion);
    if (scan_string_is(scan_get(completion, "reason"), SLICE("merge_conflict")))
        return fail(error_of(invocation), STATUS_MERGE_CONFLICT, "%s",
                    member_text(completion, "summary", &invocation->arena));
    if (strcmp(reason, "timed_out") == 0)
        return fail(error_of(invocation), STATUS_TIMED_OUT, "the command timed out%s%s",
                    *member_text(completion, "summary", &invocation->arena) ? ": " : "",
                    member_text(completion, "summary", &invocation->arena));
    if (strcmp(reason, "out_of_memory") == 0)
        return fail(error_of(invocation), STATUS_FAILED, "the command ran out of memory");
    if (strcmp(reason, "exited") != 0 && strcmp(reason, "killed") != 0)
        return fail(error_of(invocation), STATUS_FAILED, "the command ended as %s. %s", reason,
                    member_text(completion, "summary", &invocation->arena));
    invocation->exit_code = (int)(code.kind ? scan_number(code) : 128 + scan_number(scan_get(completion, "signal")));
    if (!invocation->exit_code && !scan_string_is(scan_get(completion, "status"), SLICE("success")))
        invocation->exit_code = EXIT_FAILED;
    return true;
}

/* Nobody is expected to write to a run, so one whose agents have all fallen idle is over. */
static bool limit_session(struct run *run)
{
    emit_turn_limits(&run->team.limits, &run->invocation->params);
    emit_boolean(&run->invocation->params, "endWhenIdle", !run->team.publications.size);
    return invoke(run->invocation, "session.limit");
}

/* Each agent's files go to a directory of its name. */
static bool collect_from_team(struct invocation *invocation)
{
    struct words names = { 0 };
    if (!invoke(invocation, "session.get"))
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "agents"))
        if (scan_get(entry.value, "usage").kind && !scan_get(entry.value, "parent").kind)
            words_add(&names, member_text(entry.value, "name", &invocation->arena), &invocation->arena);
    bool has_all = true;
    for (size_t index = 0; index < names.count; index++)
        has_all &= cli_collect(invocation, names.items[index], names.items[index]);
    return has_all;
}

/* Its output has been passed on, so nothing needs the sandbox's directory, which holds the conversation. */
static bool forget_sole_agent(struct invocation *invocation)
{
    emit_text(&invocation->params, "name", SOLE_AGENT);
    return invoke(invocation, "session.unregister");
}

static bool seed_session(struct run *run)
{
    struct invocation *invocation = run->invocation;
    const struct team *team = &run->team;
    for (size_t index = 0; team->context && index < team->context->count; index++) {
        const struct item *item = &team->context->items[index];
        emit_string(&invocation->params, "key", item->key->text);
        emit_key(&invocation->params, "value");
        node_emit(item->value, &invocation->params);
        if (!invoke(invocation, "context.set"))
            return document_blame(&team->document, item->key, error_of(invocation));
    }
    for (size_t index = 0; index < BUFFER_COUNT(&team->queues, struct team_queue); index++) {
        const struct team_queue *queue = &BUFFER_ITEMS(&team->queues, struct team_queue)[index];
        if (!task_list_push(invocation, &queue->tasks, queue->name))
            return false;
    }
    return true;
}

static bool add_remotes(struct run *run)
{
    const struct team *team = &run->team;
    for (size_t index = 0; index < BUFFER_COUNT(&team->remotes, struct team_remote); index++) {
        const struct team_remote *remote = &BUFFER_ITEMS(&team->remotes, struct team_remote)[index];
        if (!cli_add_remote(run->invocation, &remote->agent))
            return document_blame(&team->document, remote->place, error_of(run->invocation));
    }
    return true;
}

static bool spawn_team(struct run *run)
{
    struct invocation *invocation = run->invocation;
    const struct team *team = &run->team;
    emit_raw(&invocation->params, "agents", buffer_slice(&team->agents));
    bool spawned = spawn_invoke(invocation, "session.spawnTeam");
    run->has_agents = spawned || error_of(invocation)->status == STATUS_SPAWN_FAILED;
    if (spawned)
        return true;
    struct json index = error_detail(invocation, "index");
    if (index.kind && scan_number(index) < BUFFER_COUNT(&team->agent_nodes, struct node *))
        document_blame(&team->document, BUFFER_ITEMS(&team->agent_nodes, struct node *)[scan_number(index)],
                       error_of(invocation));
    return false;
}

/* An agent may fall idle before it is published, so only now may idleness end the run. */
static bool publish_agents(struct run *run)
{
    const struct buffer *publications = &run->team.publications;
    for (size_t index = 0; index < BUFFER_COUNT(publications, struct team_publication); index++) {
        const struct team_publication *publication = &BUFFER_ITEMS(publications, struct team_publication)[index];
        if (!cli_publish_agent(run->invocation, publication->name, publication->description))
            return false;
    }
    emit_boolean(&run->invocation->params, "endWhenIdle", true);
    return invoke(run->invocation, "session.limit");
}

static bool start_team(struct run *run)
{
    return seed_session(run) && add_remotes(run) && spawn_team(run) &&
           (!run->team.publications.size || publish_agents(run));
}

/* A lone agent's collected files are its whole result, so its workspace goes, unless a branch was asked for too. */
static bool hand_over(struct run *run)
{
    struct invocation *invocation = run->invocation;
    const struct flags *flags = &invocation->flags;
    bool is_lone_agent = run->spawn.size && flags->agent.adapter;
    bool discards = is_lone_agent && flags->agent.collected.count && !flags->workspace.git_branch;
    return (discards ? projects_discard : projects_deliver)(invocation, &run->projects) &&
           (!run->has_agents || collect_from_team(invocation)) && (!is_lone_agent || forget_sole_agent(invocation));
}

static bool clean_up(struct run *run, struct timeline *timeline, bool has_succeeded)
{
    struct invocation *invocation = run->invocation;
    struct error cause = *error_of(invocation);
    bool is_clean =
        own_session_close(&run->own, invocation) && (!run->has_agents || timeline_conclude(timeline)) && hand_over(run);
    if (!has_succeeded)
        *error_of(invocation) = cause;
    return has_succeeded && is_clean;
}

static bool prepare(struct run *run)
{
    struct invocation *invocation = run->invocation;
    struct error *error = error_of(invocation);
    char digits[9];
    random_hex(digits, sizeof digits - 1);
    run->projects.session =
        invocation->flags.session ?: arena_format(&invocation->arena, RUN_SESSION_PREFIX "%s", digits);
    const struct agent_flags *agent = &invocation->flags.agent;
    if (operand(invocation, 0) ? invocation->command_words.count : !invocation->command_words.count && !agent->adapter)
        return fail(error, STATUS_INVALID_PARAMS,
                    "usage: shoal run TEAM.yaml, shoal run [OPTIONS] -- CMD..., or shoal run --agent NAME [OPTIONS]");
    if (operand(invocation, 0))
        return team_load(&run->team, operand(invocation, 0), &invocation->flags, &run->projects, &invocation->arena,
                         error);
    if (agent->adapter && !agent->prompt && !agent->prompt_file)
        return fail(error, STATUS_INVALID_PARAMS, "an agent on its own needs --prompt or --prompt-file");
    if (invocation->flags.count.value > 1)
        return fail(error, STATUS_INVALID_PARAMS,
                    "one command is one agent; for --count, use a team file or `shoal spawn`");
    return projects_add(&run->projects, &invocation->flags, NULL, &invocation->arena, error) &&
           spawn_emit(SOLE_AGENT, invocation->command_words, &invocation->flags, NULL, &run->spawn, error);
}

static bool run_run(struct invocation *invocation)
{
    struct run run = { .invocation = invocation };
    struct timeline timeline = { .invocation = invocation };
    bool succeeded = prepare(&run) && own_session_open(&run.own, invocation, run.projects.session) &&
                     limit_session(&run) && projects_import(invocation, &run.projects) &&
                     (run.spawn.size ? run_command(&run) : start_team(&run) && timeline_follow(&timeline));
    if (run.own.is_open)
        succeeded = clean_up(&run, &timeline, succeeded);
    own_session_leave(&run.own, invocation);
    timeline_fini(&timeline);
    team_fini(&run.team);
    buffer_fini(&run.spawn);
    buffer_fini(&run.projects.list);
    return succeeded;
}

const struct command run_commands[] = {
    { "run", "TEAM.yaml | -- CMD...", "Run a team, or one command, in the foreground", run_run, NEEDS_NOTHING, 0, 1,
      spawn_options, true },
    { 0 },
};
