/* From a sandbox that can run a shell to one with an outpost. Every command here is safe to run twice. */
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/outpost_files.h"
#include "providers/hosted/tenancy.h"

/* A login may print anything, so the line that counts has a mark. */
#define PROBE_MARK "shoal-probe "
#define PROBE_SCRIPT                                                                                                   \
    "sudo=no; [ \"$(id -u)\" = 0 ] || ! sudo -n -E true 2>/dev/null || sudo=yes; "                                     \
    "echo \"" PROBE_MARK "$(uname -m) $sudo \""
#define ABSENCE_MARK "shoal-absent"
#define ABSENCE_SCRIPT ("[ -e " OUTPOST_PROGRAM " ] || echo " ABSENCE_MARK)
/* sudo would put its own PATH in place of the image's. */
#define SUDO_SCRIPT "exec sudo -n -E env \"PATH=$PATH\" \"$@\""
#define PIECE_SCRIPT "base64 -d >\"$1.$$\" && mv \"$1.$$\" \"$2\""
/* By way of another name, since a sandbox from a snapshot may be running the file that is there. */
#define INSTALL_SCRIPT                                                                                                 \
    "set -e; mkdir -p " OUTPOST_DIRECTORY " " GUEST_BIN "; chmod 755 " OUTPOST_DIRECTORY " " GUEST_ROOT " " GUEST_BIN  \
    "; new=" OUTPOST_PROGRAM ".$$; if cat \"$1\".* >$new && [ $(wc -c <$new) = $2 ]; then "                            \
    "chmod 755 $new; mv $new " OUTPOST_PROGRAM "; fi; rm -f $new \"$1\".*; "                                           \
    "[ $(wc -c <" OUTPOST_PROGRAM ") = $2 ]; ln -sf " OUTPOST_PROGRAM " " GUEST_AGENT

enum {
    STEP_SECONDS = 50,
    PROGRAM_SIZE_MAX = 16 << 20,
    PIECE_SIZE_MIN = 4096,
    QUOTED_SIZE_MAX = 300,
};

bool fail_exec(struct error *error, const struct remote_exec *exec, const char *what)
{
    struct slice said = buffer_slice(&exec->output);
    said = slice_after(said, said.size - lesser(said.size, QUOTED_SIZE_MAX));
    while (said.size && said.data[said.size - 1] == '\n')
        said.size--;
    return fail(error, STATUS_FAILED, "%s: exit code %d%s%.*s", what, exec->exit_code, said.size ? ": " : "",
                SLICE_ARGS(said));
}

/* Gives the output, in the arena. NULL unless the command succeeds. */
static const char *run(struct remote *remote, struct words command, struct slice input, const char *failure)
{
    struct remote_exec exec = { command, input, STEP_SECONDS };
    bool succeeded =
        remote->vendor->exec(remote, &exec) && (!exec.exit_code || fail_exec(remote->error, &exec, failure));
    const char *output = succeeded ? arena_text(remote->arena, buffer_slice(&exec.output)) : NULL;
    buffer_fini(&exec.output);
    return output;
}

static struct words as_root(const struct remote *remote, struct arena *arena)
{
    struct words command = { 0 };
    if (remote->needs_sudo)
        WORDS_ADD(&command, arena, "/bin/sh", "-c", SUDO_SCRIPT, "sh");
    return command;
}

struct words outpost_command(const struct tenancy *tenancy, const char *action, struct arena *arena)
{
    struct words command = as_root(&tenancy->remote, arena);
    words_add(&command, OUTPOST_PROGRAM, arena);
    WORDS_ADD(&command, arena, "remote", action, tenancy->outpost_key);
    return command;
}

/* Gives the sandbox's processor, as uname calls it. */
static const char *probe(struct remote *remote)
{
    struct words command = { 0 };
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", PROBE_SCRIPT);
    const char *output = run(remote, command, NO_SLICE, "the image cannot run /bin/sh");
    const char *line = output ? strstr(output, PROBE_MARK) : NULL;
    if (output && !line)
        error_set(remote->error, STATUS_FAILED, "%s does not pass on what a command prints", remote->vendor->title);
    if (!line)
        return NULL;
    struct slice rest = slice_of(line + strlen(PROBE_MARK)), machine = slice_split(&rest, ' ');
    remote->needs_sudo = slice_is(slice_split(&rest, ' '), "yes");
    return remote_escape(remote, arena_text(remote->arena, machine));
}

static bool read_program(struct remote *remote, const char *agent_program, const char *machine, struct buffer *program)
{
    struct utsname own;
    bool is_foreign = uname(&own) == 0 && strcmp(own.machine, machine) != 0;
    const char *path =
        arena_format(remote->arena, "%s-remote%s%s", agent_program, is_foreign ? "-" : "", is_foreign ? machine : "");
    if (access(path, R_OK) == 0)
        return file_read(AT_FDCWD, path, PROGRAM_SIZE_MAX, program, remote->error);
    return is_foreign ? fail(remote->error, STATUS_UNSUPPORTED,
                             "the sandbox's processor is '%.32s': build shoal-agent-remote on one, and copy it to %s",
                             machine, path)
                      : fail(remote->error, STATUS_NOT_FOUND, "%s is missing: run `make install`", path);
}

/* Each piece has a file of its own, named so that they sort in order, and appears whole or not at all. */
static bool upload_piece(struct remote *remote, const char *stem, size_t offset, struct slice piece)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct words command = { 0 };
    base64_encode(&text, piece);
    buffer_append_byte(&text, '\n');
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", PIECE_SCRIPT, "sh", arena_format(remote->arena, "%s-new", stem),
              arena_format(remote->arena, "%s.%09zu", stem, offset));
    return run(remote, command, buffer_slice(&text), "cannot write to /tmp with base64");
}

static bool upload(struct remote *remote, const char *stem, struct slice content)
{
    if (remote->vendor->upload)
        return remote->vendor->upload(remote, arena_format(remote->arena, "%s.0", stem), content);
    size_t size_max = remote->vendor->input_max / 4 * 3 - 3;
    for (size_t offset = 0; offset < content.size;) {
        struct slice piece = slice_head(slice_after(content, offset), size_max);
        if (upload_piece(remote, stem, offset, piece))
            offset += piece.size;
        else if (remote->error->status != STATUS_TOO_LARGE || (size_max /= 2) < PIECE_SIZE_MIN)
            return false;
    }
    return true;
}

bool install_agent(struct tenancy *tenancy, const char *agent_program)
{
    struct remote *remote = &tenancy->remote;
    BUFFER_AUTO struct buffer program = { 0 };
    const char *machine = probe(remote);
    const char *stem = arena_format(remote->arena, "%s/%s", remote->vendor->upload_directory ?: "/tmp", remote->name);
    if (!machine || !read_program(remote, agent_program, machine, &program) ||
        !upload(remote, stem, buffer_slice(&program)))
        return false;
    struct words command = as_root(remote, remote->arena);
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", INSTALL_SCRIPT, "sh", stem,
              arena_format(remote->arena, "%zu", program.size));
    return run(remote, command, NO_SLICE, "cannot install shoal-agent, which takes root or sudo");
}

bool install_is_intact(struct tenancy *tenancy)
{
    struct remote *remote = &tenancy->remote;
    struct words command = { 0 };
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", ABSENCE_SCRIPT);
    const char *output = run(remote, command, NO_SLICE, "cannot look for shoal-agent");
    return output && (!strstr(output, ABSENCE_MARK) ||
                      fail(remote->error, STATUS_NOT_FOUND, "the sandbox has been reset, and has lost its files"));
}

bool install_outpost(struct tenancy *tenancy, struct words *environment)
{
    struct remote *remote = &tenancy->remote;
    random_hex(tenancy->outpost_key, OUTPOST_KEY_SIZE);
    const char *output =
        run(remote, outpost_command(tenancy, "outpost", remote->arena), NO_SLICE, "cannot start shoal-agent");
    for (struct slice rest = slice_of(output); rest.size;) {
        struct json json;
        if (scan_document(slice_split(&rest, '\n'), &json) == SCAN_FINE && json.kind == KIND_ARRAY)
            *environment = words_of(json, remote->arena);
    }
    return output && tenancy_store(tenancy);
}
