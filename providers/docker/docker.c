#include "providers/docker/docker.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/archive.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "providers/docker/container.h"
#include "providers/docker/image.h"
#include "providers/sweep.h"

/* In the data directory, once it has had a container. Until then a sweep leaves the engine alone. */
#define USED_FILE "docker-used"
/* The image's configuration, in an attempt's files and in a snapshot. While it is missing, there is no container. */
#define CONFIGURATION_FILE "image.json"
/* A path that the image declares a volume and that nothing is mounted at, as a JSON string. */
#define IMAGE_VOLUME_FILE "image-volume"

enum {
    LOOK_MS = 100,
    START_SECONDS = 120,
    LOG_HEADER_SIZE = 8,
    REMOVAL_PATIENCE_MS = 30000,
};

static struct engine engine_for(const struct sandbox *sandbox, struct error *error)
{
    return (struct engine){ sandbox->arena, sandbox->cancelled, error };
}

static const char *configuration_path(const struct sandbox *sandbox)
{
    return SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" CONFIGURATION_FILE, sandbox->attempt);
}

/* The supervisor sets all this up itself, so that nothing an engine adds, such as its own proxy, gets in. */
static void follow_image(struct launch *launch, struct json configuration)
{
    struct arena *arena = launch->arena;
    launch->environment = words_of(scan_get(configuration, "Env"), arena);
    for (size_t index = 0; index < launch->environment.count; index++)
        if (slice_starts_with(slice_of(launch->environment.items[index]), SLICE("PATH=")))
            launch->path = arena_format(arena, GUEST_BIN ":%s", launch->environment.items[index] + strlen("PATH="));
    launch->user = launch->plan->user ?: scan_text(scan_get(configuration, "User"), arena);
    WORDS_ADD(&launch->oom_counters, arena, "/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control");
    bool has_workspace = false;
    for (size_t index = 0; index < BUFFER_COUNT(&launch->shown, struct shown); index++) {
        const struct shown *shown = &BUFFER_ITEMS(&launch->shown, struct shown)[index];
        has_workspace |= strcmp(shown->mount.guest, GUEST_WORKSPACE) == 0;
        if (shown->volume && !shown->mount.is_read_only)
            words_add(&launch->owned, shown->mount.guest, arena);
    }
    if (!has_workspace)
        words_add(&launch->owned, GUEST_WORKSPACE, arena);
}

static void note_image_volumes(const struct launch *launch, struct json configuration)
{
    SCAN_EACH (entry, scan_get(configuration, "Volumes")) {
        bool is_covered = false;
        for (size_t index = 0; index < BUFFER_COUNT(&launch->shown, struct shown); index++)
            is_covered |= path_is_within(scan_text(entry.key, launch->arena),
                                         BUFFER_ITEMS(&launch->shown, struct shown)[index].mount.guest);
        if (!is_covered)
            file_write(arena_format(launch->arena, "%s/" IMAGE_VOLUME_FILE, launch->files), entry.key.text);
    }
}

static bool remove_container(struct engine *engine, const char *name)
{
    /* Another removal may be under way. */
    for (uint64_t until_ms = clock_steady_ms() + REMOVAL_PATIENCE_MS;; clock_sleep_ms(LOOK_MS)) {
        /* Podman would first ask it to stop, and wait. One that has ended already refuses this. */
        engine_call(engine, "POST", NO_SLICE, "/containers/%s/kill", name);
        if (engine_delete(engine, arena_format(engine->arena, "/containers/%s?force=1&v=1", name)))
            return true;
        if (engine->error->status != STATUS_WRONG_STATE || !clock_left_ms(until_ms))
            return fail_within(engine->error, "cannot remove the container %s", name);
    }
}

/* The engine goes on with a dead actor's request, so that container can take the name after it was cleared away. */
static bool create_container(struct launch *launch, struct engine *engine, const char *image)
{
    uint64_t until_ms = clock_steady_ms() + REMOVAL_PATIENCE_MS;
    for (; !container_create(launch, engine, image); clock_sleep_ms(LOOK_MS))
        if (!launch->is_repeated || !clock_left_ms(until_ms) ||
            !remove_container(engine, docker_container_name(launch->sandbox)))
            return false;
    return true;
}

static bool prepare(struct launch *launch, struct error *error)
{
    const struct sandbox *sandbox = launch->sandbox;
    const struct shelved *snapshot = &launch->snapshot;
    struct engine engine = engine_for(sandbox, error);
    struct json configuration;
    if (snapshot->name)
        configuration =
            file_read_json(arena_format(launch->arena, "%s/" CONFIGURATION_FILE, snapshot->directory), launch->arena);
    else if (!image_obtain(launch, &engine, &configuration))
        return false;
    follow_image(launch, configuration);
    note_image_volumes(launch, configuration);
    if (!file_write(arena_format(launch->arena, "%s/" USED_FILE, sandbox->data_dir), NO_SLICE) ||
        !file_write(configuration_path(sandbox), configuration.text))
        return fail_errno(error, "cannot prepare the sandbox");
    return create_container(
        launch, &engine,
        snapshot->name ? docker_shelved_name(snapshot->tenant_dir, SHELF_SNAPSHOTS, snapshot->name, launch->arena)
                       : launch->image);
}

static bool inspect(struct engine *engine, const struct sandbox *sandbox, const char *fact)
{
    return engine_call(engine, "GET", NO_SLICE, "/containers/%s/json", docker_container_name(sandbox)) &&
           scan_is_true(scan_get(scan_get(engine->reply, "State"), fact));
}

static bool fail_with_log(struct engine *engine, const struct sandbox *sandbox)
{
    bool has_log = engine_call(engine, "GET", NO_SLICE, "/containers/%s/logs?stdout=1&stderr=1&tail=1",
                               docker_container_name(sandbox)) &&
                   engine->body.size > LOG_HEADER_SIZE;
    struct slice log = has_log ? slice_after(engine->body, LOG_HEADER_SIZE) : SLICE("it said nothing");
    struct slice line = slice_split(&log, '\n');
    return fail(engine->error, STATUS_FAILED, "the container ended before its command ran: %.*s", SLICE_ARGS(line));
}

/* Returns once the supervisor has met the monitor, which then removes its socket. */
static bool start(const struct sandbox *sandbox, const struct order *order, struct error *error)
{
    struct engine engine = engine_for(sandbox, error);
    const char *rendezvous = SANDBOX_PATH(sandbox, LINK_DIRECTORY "/" RENDEZVOUS_SOCKET);
    engine.patience_seconds = START_SECONDS;
    if (access(rendezvous, F_OK) == 0 &&
        !engine_call(&engine, "POST", NO_SLICE, "/containers/%s/start", docker_container_name(sandbox)))
        return fail_within(error, "cannot start the container");
    for (unsigned waited_ms = 1; access(rendezvous, F_OK) == 0 && !sandbox_await_end(sandbox, 1); waited_ms++)
        if (waited_ms % LOOK_MS == 0 && !inspect(&engine, sandbox, "Running") && access(rendezvous, F_OK) == 0)
            return fail_with_log(&engine, sandbox);
    return true;
}

static bool ran_out_of_memory(const struct sandbox *sandbox)
{
    struct error ignored;
    struct engine engine = engine_for(sandbox, &ignored);
    return inspect(&engine, sandbox, "OOMKilled");
}

static bool release(const struct sandbox *sandbox, struct error *error)
{
    struct engine engine = engine_for(sandbox, error);
    if (access(configuration_path(sandbox), F_OK) == 0 && !remove_container(&engine, docker_container_name(sandbox)))
        return false;
    unlink(configuration_path(sandbox));
    return true;
}

static enum sync_form sync_form(const struct launch *launch)
{
    return SYNC_ARCHIVES;
}

/* The engine puts the directory's own name before every path. */
struct stripper {
    struct file_sink sink, *next;
};

static const char *strip(const char *path)
{
    return path + strcspn(path, "/") + (strchr(path, '/') != NULL);
}

static bool begin_stripped(struct file_sink *sink, const struct file_entry *entry, struct error *error)
{
    struct file_sink *next = ((struct stripper *)sink)->next;
    struct file_entry stripped = *entry;
    stripped.path = strip(entry->path);
    stripped.link = entry->mode & S_IFMT ? entry->link : strip(entry->link);
    return !*stripped.path || next->begin(next, &stripped, error);
}

static bool write_stripped(struct file_sink *sink, struct slice content, struct error *error)
{
    return ((struct stripper *)sink)->next->write(((struct stripper *)sink)->next, content, error);
}

static bool finish_stripped(struct file_sink *sink, bool is_whole, struct error *error)
{
    return ((struct stripper *)sink)->next->finish(((struct stripper *)sink)->next, is_whole, error);
}

static bool read_workspace(const struct sandbox *sandbox, struct file_sink *sink, struct error *error)
{
    struct stripper stripper = { { begin_stripped, write_stripped, finish_stripped }, sink };
    DESCRIPTOR_AUTO int archive = open(SANDBOX_PATH(sandbox, FILES_DIRECTORY "/workspace.tar", sandbox->attempt),
                                       O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct engine engine = { sandbox->arena, sandbox->cancelled, error, .download = &archive,
                             .patience_seconds = ENGINE_SLOW_SECONDS };
    if (!engine_call(&engine, "GET", NO_SLICE, "/containers/%s/archive?path=" GUEST_WORKSPACE,
                     docker_container_name(sandbox)))
        return sink->finish(sink, false, error);
    lseek(archive, 0, SEEK_SET);
    return stream_archive(archive, &stripper.sink, error);
}

static const char *name_in_engine(const struct shelved *shelved)
{
    return docker_shelved_name(shelved->tenant_dir, shelved->shelf, shelved->name, shelved->arena);
}

static bool make_snapshot(const struct sandbox *sandbox, const struct shelved *snapshot, struct error *error)
{
    struct engine engine = engine_for(sandbox, error);
    struct slice tag = slice_of(name_in_engine(snapshot)), repository = slice_split(&tag, ':');
    const char *left_out = scan_text(
        file_read_json(SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" IMAGE_VOLUME_FILE, sandbox->attempt), sandbox->arena),
        sandbox->arena);
    if (*left_out)
        return fail(error, STATUS_UNSUPPORTED,
                    "a snapshot would leave out %s, which the image declares a volume; attach one of your own there",
                    left_out);
    engine.patience_seconds = ENGINE_SLOW_SECONDS;
    if (!file_write(arena_format(sandbox->arena, "%s/" CONFIGURATION_FILE, snapshot->directory),
                    file_read_json(configuration_path(sandbox), sandbox->arena).text))
        return fail_errno(error, "cannot write to %s", snapshot->directory);
    return engine_call(&engine, "POST", SLICE("{}"), "/commit?container=%s&repo=%.*s&tag=%s&pause=false",
                       docker_container_name(sandbox), SLICE_ARGS(repository), tag.data);
}

static bool make_volume(const struct shelved *volume, struct error *error)
{
    struct engine engine = { volume->arena, volume->cancelled, error };
    const char *body = arena_format(volume->arena, "{\"Name\":\"%s\",\"Labels\":{\"" NODE_LABEL "\":\"%s\"}}",
                                    name_in_engine(volume), docker_node(volume->data_dir, volume->arena));
    return engine_call(&engine, "POST", slice_of(body), "/volumes/create");
}

static bool discard(const struct shelved *shelved, struct error *error)
{
    struct engine engine = { shelved->arena, shelved->cancelled, error };
    return engine_delete(&engine,
                         arena_format(shelved->arena, "/%s/%s", shelved->shelf == SHELF_VOLUMES ? "volumes" : "images",
                                      name_in_engine(shelved)));
}

/* The label alone is not proof: a container that somebody runs from a snapshot's image inherits it. */
static bool is_orphan(struct sweep *sweep, struct json container, const char *name)
{
    struct actor_job *job = sweep->job;
    struct sandbox sandbox;
    struct error ignored;
    const char *id = scan_text(scan_get(scan_get(container, "Labels"), SANDBOX_LABEL), &job->arena);
    unsigned attempt = (unsigned)strtoul((strrchr(name, '-') ?: "-") + 1, NULL, 10);
    return sandbox_locate(&sandbox, job->data_dir, id, attempt, &job->arena, &ignored) &&
           strcmp(name, docker_container_name(&sandbox)) == 0 && access(configuration_path(&sandbox), F_OK) != 0;
}

static bool sweep_containers(struct sweep *sweep, struct error *error)
{
    struct actor_job *job = sweep->job;
    struct engine engine = { &job->arena, job->cancelled, error };
    if (access(arena_format(&job->arena, "%s/" USED_FILE, job->data_dir), F_OK) != 0)
        return true;
    if (!engine_call(&engine, "GET", NO_SLICE,
                     "/containers/json?all=1&filters=%%7B%%22label%%22:%%5B%%22" NODE_LABEL "=%s%%22%%5D%%7D",
                     docker_node(job->data_dir, &job->arena)))
        return false;
    SCAN_EACH (entry, engine.reply) {
        struct words names = words_of(scan_get(entry.value, "Names"), &job->arena);
        const char *name = names.count ? names.items[0] + (names.items[0][0] == '/') : "";
        if (is_orphan(sweep, entry.value, name) && sweep_decide(sweep, "container", name) &&
            !remove_container(&engine, name))
            return false;
    }
    return true;
}

const struct provider docker_provider = {
    .name = "docker",
    .capabilities = CAN_STREAM | CAN_OPEN_TERMINAL | CAN_EXPOSE | CAN_SLEEP | CAN_SNAPSHOT | CAN_KEEP_VOLUMES |
                    CAN_ISOLATE | CAN_LIMIT | CAN_SWITCH_USERS | CAN_TAKE_WORKSPACE | CAN_SYNC_LIVE | CAN_CLOSE_NETWORK,
    .sync_form = sync_form,
    .read_workspace = read_workspace,
    .prepare = prepare,
    .start = start,
    .ran_out_of_memory = ran_out_of_memory,
    .release = release,
    .make_snapshot = make_snapshot,
    .make_volume = make_volume,
    .discard = discard,
    .sweep = sweep_containers,
};
