#include "broker/cli/team.h"

#include <libgen.h>
#include <strings.h>

#include "agent-client/commands/spawning.h"
#include "providers/provider.h"

/* What an agent's entry may hold besides `name` and `command`. At the top of the file, they apply to all. */
#define ROW(name, type, member)                                                                                        \
    {                                                                                                                  \
        name, NULL, type, FLAG_AT(member)                                                                              \
    }
static const struct option_row agent_rows[] = {
    ROW("agent", OPTION_TEXT, agent.adapter),
    ROW("prompt", OPTION_TEXT, agent.prompt),
    ROW("prompt-file", OPTION_TEXT, agent.prompt_file),
    ROW("max-turns", OPTION_COUNT, agent.turns),
    ROW("max-cost", OPTION_TEXT, agent.cost),
    ROW("token-prices", OPTION_TEXT, agent.prices),
    ROW("collect", OPTION_LIST, agent.collected),
    ROW("count", OPTION_COUNT, count),
    ROW("provider", OPTION_TEXT, provider),
    ROW("image", OPTION_TEXT, image),
    ROW("snapshot", OPTION_TEXT, snapshot),
    ROW("node", OPTION_TEXT, node),
    ROW("user", OPTION_TEXT, user),
    ROW("env", OPTION_LIST, environment),
    ROW("secrets", OPTION_LIST, secrets),
    ROW("mounts", OPTION_LIST, mounts),
    ROW("volumes", OPTION_LIST, volumes),
    ROW("skills", OPTION_LIST, skills),
    ROW("services", OPTION_LIST, services),
    ROW("cwd", OPTION_TEXT, directory),
    ROW("allow-hosts", OPTION_LIST, hosts),
    ROW("network", OPTION_TEXT, network),
    ROW("ports", OPTION_LIST, ports),
    ROW("cpus", OPTION_TEXT, cpus),
    ROW("memory", OPTION_SIZE, memory),
    ROW("processes", OPTION_COUNT, processes),
    ROW("timeout", OPTION_DURATION, timeout),
    ROW("idle-timeout", OPTION_DURATION, idle_timeout),
    ROW("restart", OPTION_TEXT, restart),
    ROW("max-restarts", OPTION_COUNT, restarts),
    ROW("grants", OPTION_LIST, grants),
    ROW("workspace", OPTION_TEXT, workspace.source),
    ROW("ref", OPTION_TEXT, workspace.ref),
    ROW("consistency", OPTION_TEXT, workspace.mode),
    ROW("on-conflict", OPTION_TEXT, workspace.resolution),
    ROW("git-branch", OPTION_TEXT, workspace.git_branch),
    { 0 },
};

/* At the top of the file, these are the session's. */
static const struct option_row limit_rows[] = {
    ROW("max-turns", OPTION_COUNT, agent.turns),
    ROW("max-cost", OPTION_TEXT, agent.cost),
    ROW("max-replies", OPTION_COUNT, agent.replies),
    { 0 },
};

static const struct option_row remote_rows[] = {
    { "a2a", NULL, OPTION_TEXT, offsetof(struct remote_agent, url) },
    { "name", NULL, OPTION_TEXT, offsetof(struct remote_agent, name) },
    { "secret", NULL, OPTION_TEXT, offsetof(struct remote_agent, secret) },
    { "timeout", NULL, OPTION_DURATION, offsetof(struct remote_agent, timeout) },
    { 0 },
};

struct reader {
    struct team *team;
    const struct document *document;
    const struct flags *overrides;
    const char *base; /* The file's directory, where relative paths start. */
    struct arena *arena;
    struct error *error;
    struct projects *projects;
};

#define REFUSE(reader, node, ...) document_fail((reader)->document, node, (reader)->error, __VA_ARGS__)

static bool key_is(const struct item *item, const char *key)
{
    return strcasecmp(item->key->text.data, key) == 0;
}

static bool read_environment(struct reader *reader, const struct node *mapping, struct flags *flags)
{
    for (const struct item *item = mapping->items; item < mapping->items + mapping->count; item++) {
        if (item->value->kind != NODE_SCALAR || strchr(item->key->text.data, '='))
            return REFUSE(reader, item->key, "env takes lines of the form `NAME: value`");
        words_add(&flags->environment,
                  arena_format(reader->arena, "%s=%s", item->key->text.data, item->value->text.data), reader->arena);
    }
    return true;
}

/* One value by itself, as the broker would check it, so that the error can name the very line. */
static bool check_value(struct reader *reader, const struct option_row *row, const struct node *value)
{
    BUFFER_AUTO struct buffer params = { 0 };
    /* With a workspace, so that the settings that need one can stand alone. */
    struct flags flags = { .workspace.source =
                               row->offset == FLAG_AT(mounts) || row->offset == FLAG_AT(volumes) ? NULL : "any" };
    struct plan plan;
    struct json json;
    if (value->kind != NODE_SCALAR || node_is_null(value))
        return true;
    emit_open(&params, NULL, '{');
    bool is_valid = option_store(row, value->text.data, &flags, reader->arena, reader->error) &&
                    spawn_emit(NULL, (struct words){ 0 }, &flags, reader->base, &params, reader->error);
    emit_close(&params, '}');
    scan_document(buffer_slice(&params), &json);
    if (!is_valid || !plan_read(json, &plan, reader->arena, reader->error) ||
        !provider_choose(flags.provider, &(struct plan){ 0 }, reader->error))
        return REFUSE(reader, value, "%s", arena_text(reader->arena, slice_of(reader->error->text)));
    if (flags.count.given && !flags.count.value)
        return REFUSE(reader, value, "count must be at least 1");
    return !flags.restart || strcmp(flags.restart, "never") == 0 || strcmp(flags.restart, "on-failure") == 0 ||
           REFUSE(reader, value, "restart must be never or on-failure");
}

static bool read_setting(struct reader *reader, const struct item *item, struct flags *flags, const char *other_keys)
{
    const struct option_row *row = options_find(agent_rows, item->key->text);
    if (key_is(item, "env") && item->value->kind == NODE_MAPPING)
        return read_environment(reader, item->value, flags);
    if (!document_store(reader->document, item, agent_rows, other_keys, flags, reader->error))
        return false;
    for (size_t index = 0; index < item->value->count; index++)
        if (!check_value(reader, row, item->value->items[index].value))
            return false;
    return check_value(reader, row, item->value);
}

static bool read_command(struct reader *reader, const struct node *node, struct words *command)
{
    if (node->kind == NODE_SCALAR && !node_is_null(node))
        WORDS_ADD(command, reader->arena, "sh", "-c", node->text.data);
    for (size_t index = 0; index < node->count; index++) {
        const struct node *word = node->items[index].value;
        if (word->kind != NODE_SCALAR || node->kind != NODE_SEQUENCE)
            return REFUSE(reader, word, "command must be a shell line or a list of words; quote any that holds ': '");
        words_add(command, word->text.data, reader->arena);
    }
    return true;
}

/* The settings of `over`, and where it has none, those of `under`. Lists add up. */
static struct flags overlay(const struct flags *under, const struct flags *over, struct arena *arena)
{
    struct flags both = *under;
    for (const struct option_row *row = agent_rows; row->name; row++) {
        void *place = (char *)&both + row->offset;
        const void *given = (const char *)over + row->offset;
        if (row->type == OPTION_LIST)
            *(struct words *)place = words_joined(*(struct words *)place, *(const struct words *)given, arena);
        else if (row->type == OPTION_TEXT && *(const char *const *)given)
            *(const char **)place = *(const char *const *)given;
        else if (row->type != OPTION_TEXT && ((const struct number *)given)->given)
            *(struct number *)place = *(const struct number *)given;
    }
    return both;
}

static bool add_agent(struct reader *reader, const struct node *place, const char *name, struct words command,
                      struct flags flags)
{
    struct team *team = reader->team;
    if (!name)
        return REFUSE(reader, place, "this agent needs a name");
    if (!command.count && !flags.agent.adapter)
        return REFUSE(reader, place, "agent '%s' needs a command, or an adapter such as `agent: claude`", name);
    emit_open(&team->agents, NULL, '{');
    if (!projects_add(reader->projects, &flags, reader->base, reader->arena, reader->error) ||
        !spawn_emit(name, command, &flags, reader->base, &team->agents, reader->error))
        return document_blame(reader->document, place, reader->error);
    emit_close(&team->agents, '}');
    BUFFER_PUSH(&team->agent_nodes, place);
    return true;
}

static bool read_remote(struct reader *reader, const struct item *entry)
{
    const struct node *node = entry->value;
    struct team_remote remote = { { entry->key ? entry->key->text.data : NULL }, entry->key ?: node };
    for (const struct item *item = node->items; item < node->items + node->count; item++)
        if (!document_store(reader->document, item, remote_rows, "", &remote.agent, reader->error))
            return false;
    if (!remote.agent.name || !remote.agent.url)
        return REFUSE(reader, remote.place, "a remote agent needs a name, and a URL after `a2a:`");
    BUFFER_PUSH(&reader->team->remotes, remote);
    return true;
}

static bool add_publication(struct reader *reader, const struct node *description, const char *name,
                            struct number count)
{
    if (description->kind != NODE_SCALAR || node_is_null(description))
        return REFUSE(reader, description, "publish takes the description for the agent's card");
    if (count.given)
        return REFUSE(reader, description, "a published agent cannot have a count");
    struct team_publication publication = { name, description->text.data };
    BUFFER_PUSH(&reader->team->publications, publication);
    return true;
}

static bool read_agent(struct reader *reader, const struct item *entry, const struct flags *shared)
{
    const struct node *node = entry->value;
    const char *name = entry->key ? entry->key->text.data : NULL;
    struct words command = { 0 };
    struct flags own = { 0 };
    const struct node *description = NULL;
    if (node->kind != NODE_MAPPING)
        return REFUSE(reader, entry->key ?: node, "an agent takes lines such as `command: ...`");
    for (const struct item *item = node->items; item < node->items + node->count; item++)
        if (key_is(item, "a2a"))
            return read_remote(reader, entry);
    for (const struct item *item = node->items; item < node->items + node->count; item++) {
        if (key_is(item, "name") && !entry->key)
            name = item->value->text.size ? item->value->text.data : NULL;
        else if (key_is(item, "publish"))
            description = item->value;
        else if (key_is(item, "command") ? !read_command(reader, item->value, &command)
                                         : !read_setting(reader, item, &own, ", command, publish, a2a"))
            return false;
    }
    struct flags flags = overlay(shared, &own, reader->arena);
    flags = overlay(&flags, reader->overrides, reader->arena);
    /* What the team's models share is not for a member that is a plain command. */
    if (command.count && !own.agent.adapter)
        flags.agent = own.agent;
    return add_agent(reader, entry->key ?: node, name, command, flags) &&
           (!description || add_publication(reader, description, name, flags.count));
}

static bool read_tasks(struct reader *reader, const struct node *node, struct task_list *tasks)
{
    if (node->kind == NODE_SCALAR) {
        const char *path = node->text.data[0] == '/'
                               ? node->text.data
                               : arena_format(reader->arena, "%s/%s", reader->base, node->text.data);
        return task_list_load(tasks, path, false, reader->error) ||
               document_blame(reader->document, node, reader->error);
    }
    if (node->kind == NODE_MAPPING)
        return REFUSE(reader, node, "a queue is a list of tasks, or the path of a file of them");
    /* Each task goes on the line it has in the team file, so that an error names that line. */
    BUFFER_AUTO struct buffer lines = { 0 };
    for (size_t index = 0, line = 1; index < node->count; index++) {
        BUFFER_AUTO struct buffer json = { 0 };
        node_emit(node->items[index].value, &json);
        for (size_t wanted = greater(node->items[index].value->line, line + (index > 0)); line < wanted; line++)
            buffer_append_byte(&lines, '\n');
        buffer_append(&lines, buffer_slice(&json));
    }
    return task_list_parse(tasks, reader->document->path, buffer_slice(&lines), false, reader->error);
}

static bool read_queues(struct reader *reader, const struct node *mapping)
{
    for (const struct item *item = mapping->items; item < mapping->items + mapping->count; item++) {
        struct team_queue queue = { .name = item->key->text.data };
        bool is_valid = read_tasks(reader, item->value, &queue.tasks);
        BUFFER_PUSH(&reader->team->queues, queue);
        if (!is_valid)
            return false;
    }
    return true;
}

static bool read_top_entry(struct reader *reader, const struct item *item, struct flags *shared)
{
    /* Keys that start with x- are places for YAML anchors. */
    if (key_is(item, "agents") || key_is(item, "name") || key_is(item, "description") ||
        strncasecmp(item->key->text.data, "x-", 2) == 0)
        return true;
    if (options_find(limit_rows, item->key->text))
        return document_store(reader->document, item, limit_rows, "", shared, reader->error);
    if (!key_is(item, "context") && !key_is(item, "queues"))
        return read_setting(reader, item, shared, ", max-replies, agents, context, queues, name, description");
    if (item->value->kind != NODE_MAPPING && !node_is_null(item->value))
        return REFUSE(reader, item->value, "%s takes lines of the form `name: value`", item->key->text.data);
    if (key_is(item, "context"))
        reader->team->context = item->value;
    return key_is(item, "context") || read_queues(reader, item->value);
}

/* Moves to the session those limits that it does not have yet. */
static void take_limits(struct agent_flags *from, struct agent_flags *limits)
{
    limits->turns = limits->turns.given ? limits->turns : from->turns;
    limits->replies = limits->replies.given ? limits->replies : from->replies;
    limits->cost = limits->cost ?: from->cost;
    from->turns = from->replies = (struct number){ 0 };
    from->cost = NULL;
}

static bool read_root(struct reader *reader, const struct node *root)
{
    const struct node *agents = NULL;
    struct flags shared = { 0 };
    if (root->kind != NODE_MAPPING)
        return REFUSE(reader, root, "a team file starts with `agents:`");
    for (const struct item *item = root->items; item < root->items + root->count; item++) {
        if (key_is(item, "agents") && agents)
            return REFUSE(reader, item->key, "'agents' is given twice");
        agents = key_is(item, "agents") ? item->value : agents;
        if (!read_top_entry(reader, item, &shared))
            return false;
    }
    if (!agents || !agents->count)
        return REFUSE(reader, agents ?: root, "the file needs `agents:`, with at least one");
    take_limits(&shared.agent, &reader->team->limits);
    emit_open(&reader->team->agents, NULL, '[');
    for (size_t index = 0; index < agents->count; index++)
        if (!read_agent(reader, &agents->items[index], &shared))
            return false;
    emit_close(&reader->team->agents, ']');
    return reader->team->agent_nodes.size || REFUSE(reader, agents, "a team needs an agent that is not remote");
}

bool team_load(struct team *team, const char *path, const struct flags *overrides, struct projects *projects,
               struct arena *arena, struct error *error)
{
    *team = (struct team){ 0 };
    /* A mount on the command line is relative to here, not to the file. */
    struct flags given = *overrides;
    given.mounts = (struct words){ 0 };
    for (size_t index = 0; index < overrides->mounts.count; index++) {
        const char *mount = overrides->mounts.items[index];
        words_add(&given.mounts, strchr("/~", mount[0]) ? mount : arena_format(arena, "/proc/self/cwd/%s", mount),
                  arena);
    }
    if (given.agent.prompt_file && given.agent.prompt_file[0] != '/')
        given.agent.prompt_file = arena_format(arena, "/proc/self/cwd/%s", given.agent.prompt_file);
    take_limits(&given.agent, &team->limits);
    if (given.image && given.image[0] == '.')
        given.image = arena_format(arena, "/proc/self/cwd/%s", given.image);
    struct reader reader = { team,  &team->document, &given,  dirname(arena_text(arena, slice_of(path))),
                             arena, error,           projects };
    return projects_add(projects, &given, NULL, arena, error) && document_load(&team->document, path, arena, error) &&
           read_root(&reader, team->document.root);
}

void team_fini(struct team *team)
{
    for (size_t index = 0; index < BUFFER_COUNT(&team->queues, struct team_queue); index++)
        task_list_fini(&BUFFER_ITEMS(&team->queues, struct team_queue)[index].tasks);
    buffer_fini(&team->queues);
    buffer_fini(&team->remotes);
    buffer_fini(&team->publications);
    buffer_fini(&team->agents);
    buffer_fini(&team->agent_nodes);
}
