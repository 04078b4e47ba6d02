#include "broker/data_directory.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/content.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/log.h"
#include "common/options.h"
#include "common/utf8.h"

enum {
    KEY_DIGITS = 64,
    NODE_DIGITS = 12,
};

const char *data_directory_locate(const char *flag, struct arena *arena)
{
    const char *path = flag ?: variable("SHOAL_DATA_DIR");
    if (!path && variable("XDG_STATE_HOME"))
        path = arena_format(arena, "%s/shoal", variable("XDG_STATE_HOME"));
    if (!path) {
        const struct passwd *user = variable("HOME") ? NULL : getpwuid(getuid());
        path = arena_format(arena, "%s/.local/state/shoal", user ? user->pw_dir : variable("HOME") ?: ".");
    }
    char here[PATH_MAX];
    return path[0] == '/' || !getcwd(here, sizeof here) ? path : arena_format(arena, "%s/%s", here, path);
}

pid_t data_directory_owner(const char *path)
{
    ARENA_AUTO struct arena arena = { 0 };
    DESCRIPTOR_AUTO int descriptor = open(arena_format(&arena, "%s/" DATA_LOCK, path), O_RDONLY | O_CLOEXEC);
    struct flock lock = { .l_type = F_WRLCK };
    if (descriptor < 0 || fcntl(descriptor, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

static bool lock_directory(const char *path, struct arena *arena, struct error *error)
{
    /* A POSIX lock names its holder and is not inherited. The descriptor stays open on purpose. */
    int descriptor = open(arena_format(arena, "%s/" DATA_LOCK, path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return fail_errno(error, "cannot use the data directory %s", path);
    if (fcntl(descriptor, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0)
        return true;
    close(descriptor);
    return fail(error, STATUS_NAME_IN_USE, "the data directory %s is in use by another broker (pid %d)", path,
                (int)data_directory_owner(path));
}

static bool check_whole(const char *path, struct arena *arena, struct error *error)
{
    return access(arena_format(arena, "%s/" DATA_RESTORING, path), F_OK) != 0 ||
           fail(error, STATUS_WRONG_STATE, "a restore into %s did not finish: empty it, and restore again", path);
}

const char *data_directory_claim(const char *path, struct arena *arena, struct error *error)
{
    if (!directory_make(arena_format(arena, "%s/" BROKER_SOCKET_DIRECTORY, path), error) ||
        !lock_directory(path, arena, error) || !check_whole(path, arena, error))
        return NULL;
    char canonical[PATH_MAX];
    return realpath(path, canonical) ? arena_text(arena, slice_of(canonical)) : path;
}

bool data_directory_link_content(const char *path, const char *content, struct arena *arena, struct error *error)
{
    const char *link = arena_format(arena, "%s/" CONTENT_LINK, path);
    char canonical[PATH_MAX];
    if (!content)
        return !content_is_shared(path) || unlink(link) == 0 || fail_file(error, "remove", link);
    content = data_directory_locate(content, arena);
    /* The rest of the broker works without it. */
    if (!directory_make(content, error))
        log_warning("this node cannot see the content directory: %s", error->text);
    content = realpath(content, canonical) ?: content;
    if (strcmp(content, path) != 0 && (path_is_within(path, content) || path_is_within(content, path)))
        return fail(error, STATUS_INVALID_PARAMS, "the content directory %.200s overlaps the data directory", content);
    if (content_is_shared(path) && strcmp(content_directory(path, arena), content) == 0)
        return true;
    unlink(link);
    return symlink(strcmp(content, path) == 0 ? "." : content, link) == 0 || fail_file(error, "make", link);
}

/* A missing file is made with so many random digits, unless that is 0. */
static const char *read_secret(const char *path, const char *name, const char *prefix, size_t digit_count,
                               struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer content = { 0 };
    if (!file_read(AT_FDCWD, arena_format(arena, "%s/%s", path, name), 4096, &content, error)) {
        if (!digit_count || error->status != STATUS_NOT_FOUND)
            return NULL;
        char digits[KEY_DIGITS + 1];
        random_hex(digits, digit_count);
        buffer_format(&content, "%s%s\n", prefix, digits);
        DESCRIPTOR_AUTO int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (!file_replace(directory, name, buffer_slice(&content), error))
            return NULL;
    }
    char *secret = arena_text(arena, utf8_skip_mark(buffer_slice(&content)));
    secret += strspn(secret, " \t\r\n");
    secret[strcspn(secret, " \t\r\n")] = '\0';
    if (!*secret)
        error_set(error, STATUS_FAILED, "%s/%s is empty", path, name);
    return *secret ? secret : NULL;
}

const char *data_directory_api_key(const char *path, bool create, struct arena *arena, struct error *error)
{
    return variable("SHOAL_API_KEY")
               ?: read_secret(path, "api-key", "shoal_key_", create ? KEY_DIGITS : 0, arena, error);
}

const char *data_directory_master_key(const char *path, bool create, struct arena *arena, struct error *error)
{
    return variable("SHOAL_MASTER_KEY") ?: read_secret(path, "master-key", "", create ? KEY_DIGITS : 0, arena, error);
}

const char *data_directory_node(const char *path, struct arena *arena, struct error *error)
{
    const char *node = read_secret(path, "node", "", NODE_DIGITS, arena, error);
    if (!node || (is_hex(node, NODE_DIGITS) && node[strspn(node, "0")]))
        return node;
    error_set(error, STATUS_FAILED, "%s/node must hold %d hexadecimal digits, not all zero", path, NODE_DIGITS);
    return NULL;
}
