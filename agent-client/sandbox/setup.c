/* What the supervisor does in a new sandbox before the command runs. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/sandbox/forwarder.h"
#include "agent-client/sandbox/supervisor.h"
#include "common/address.h"
#include "common/file.h"
#include "common/process.h"
#include "common/tree.h"

/* Where Claude Code and Codex look, below the home directory. */
static const char *const skill_directories[] = { ".claude/skills", ".agents/skills" };

bool setup_take_descriptors(struct error *error)
{
    struct conduit conduit = conduit_on(-1, -1, -1);
    int descriptors[PROCESS_DESCRIPTORS_MAX];
    if (!conduit_connect(&conduit, GUEST_LINK "/" RENDEZVOUS_SOCKET, error))
        return fail_within(error, "the engine does not share the broker's files");
    fcntl(conduit.socket, F_SETFL, 0);
    int count = descriptors_receive(conduit.socket, descriptors, PROCESS_DESCRIPTORS_MAX);
    if (count < DESCRIPTOR_FIRST_EXTRA || !process_place_descriptors(descriptors, count))
        return fail_errno(error, "cannot take descriptors from the monitor");
    /* Another user must be able to open /dev/stdout. */
    fchmod(STDOUT_FILENO, 0666);
    fchmod(STDERR_FILENO, 0666);
    return true;
}

static bool give_directory(const struct account *account, const char *path, struct error *error)
{
    return directory_make_shared(path, error) &&
           (account->user == getuid() || chown(path, account->user, account->group) == 0 ||
            fail_errno(error, "cannot give %s to the user", path));
}

static bool set_up_user(struct supervisor *supervisor, struct error *error)
{
    struct account *account = &supervisor->account;
    struct arena *arena = &supervisor->arena;
    const char *name = scan_text(scan_get(supervisor->launch, "user"), arena);
    if (!account_find(name, account, arena, error) &&
        (strchr(name, ':') || !account_add(name, error) || !account_find(name, account, arena, error)))
        return false;
    bool needs_home = !variable("HOME") && access(account->home, F_OK) != 0;
    account_export(account, false);
    SCAN_EACH (entry, scan_get(supervisor->launch, "owned"))
        if (!give_directory(account, scan_text(entry.value, arena), error))
            return false;
    return !needs_home || give_directory(account, account->home, error);
}

static bool copy_skills(struct supervisor *supervisor, struct error *error)
{
    struct arena *arena = &supervisor->arena;
    for (size_t index = 0; index < COUNT_OF(skill_directories); index++) {
        const char *directory = arena_format(arena, "%s/%s", getenv("HOME"), skill_directories[index]);
        SCAN_EACH (entry, scan_get(supervisor->launch, "skills")) {
            const char *name = scan_text(entry.value, arena), *copy = arena_format(arena, "%s/%s", directory, name);
            /* One that is there came with a mount or a snapshot, and is the user's. */
            if (access(copy, F_OK) != 0 && (!directory_make_shared(directory, error) ||
                                            !tree_copy(arena_format(arena, GUEST_SKILLS "/%s", name), copy, error)))
                return false;
        }
    }
    return true;
}

/* In a child, so that the copies belong to the sandbox's user. */
static bool place_skills(struct supervisor *supervisor, struct error *error)
{
    if (!scan_count(scan_get(supervisor->launch, "skills")))
        return true;
    pid_t child = fork();
    if (child == 0) {
        bool is_placed = (account_assume(&supervisor->account) || fail_errno(error, "cannot change user")) &&
                         copy_skills(supervisor, error);
        if (!is_placed)
            fprintf(stderr, "%s; ", error->text);
        _exit(!is_placed);
    }
    return (child > 0 && process_wait(child) == 0) || fail(error, STATUS_FAILED, "cannot place the skills");
}

/* Each is from a `port` on loopback or a passed `descriptor`, and to a `socket` or a `toPort`. */
static bool start_forwards(struct supervisor *supervisor, struct error *error)
{
    SCAN_EACH (entry, scan_get(supervisor->launch, "forwards")) {
        unsigned port = (unsigned)scan_number(scan_get(entry.value, "port"));
        int listener = port ? listen_on_loopback(&port, error) : (int)scan_number(scan_get(entry.value, "descriptor"));
        const char *socket = scan_text(scan_get(entry.value, "socket"), &supervisor->arena);
        if (listener < 0 ||
            !(*socket ? forwarder_to_socket(listener, socket, error)
                      : forwarder_to_port(listener, (unsigned)scan_number(scan_get(entry.value, "toPort")), error)))
            return false;
    }
    return true;
}

bool setup_sandbox(struct supervisor *supervisor, struct error *error)
{
    struct arena *arena = &supervisor->arena;
    clearenv();
    SCAN_EACH (entry, scan_get(supervisor->launch, "env"))
        putenv((char *)scan_text(entry.value, arena));
    const char *directory = scan_text(scan_get(supervisor->launch, "cwd"), arena);
    return set_up_user(supervisor, error) && place_skills(supervisor, error) &&
           (chdir(directory) == 0 || fail_errno(error, "cannot enter %s", directory)) &&
           start_forwards(supervisor, error);
}
