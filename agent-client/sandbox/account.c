#include "agent-client/sandbox/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/units.h"

enum {
    FIRST_ID = 1000,
};

static bool read_id(const char *text, unsigned *id)
{
    struct error ignored;
    uint64_t number;
    bool is_id = units_count(text, &number, &ignored) && number < UINT32_MAX;
    *id = is_id ? (unsigned)number : *id;
    return is_id;
}

static bool find_group(const char *text, struct account *account, struct error *error)
{
    const struct group *group = getgrnam(text);
    account->group = group ? group->gr_gid : account->group;
    account->group_count = 0;
    return group || read_id(text, &account->group) ||
           fail(error, STATUS_NOT_FOUND, "the sandbox has no group '%s'", text);
}

bool account_find(const char *text, struct account *account, struct arena *arena, struct error *error)
{
    struct slice group = slice_of(text);
    const char *name = arena_text(arena, slice_split(&group, ':'));
    *account = (struct account){ getuid(), getgid() };
    bool is_by_id = !*name || read_id(name, &account->user);
    const struct passwd *found = is_by_id ? getpwuid(account->user) : getpwnam(name);
    if (!found && !is_by_id)
        return fail(error, STATUS_NOT_FOUND, "the sandbox has no user '%s'", name);
    account->name = found ? arena_text(arena, slice_of(found->pw_name)) : arena_format(arena, "%u", account->user);
    account->home = found ? arena_text(arena, slice_of(found->pw_dir)) : "/tmp";
    if (!*name)
        return true;
    account->user = found ? found->pw_uid : account->user;
    account->group = found ? found->pw_gid : account->user;
    account->group_count = GROUPS_MAX;
    if (getgrouplist(account->name, account->group, account->groups, &account->group_count) < 0)
        account->group_count = 0;
    return !group.size || find_group(group.data, account, error);
}

static bool add_line(const char *path, const char *line, struct error *error)
{
    FILE *file = fopen(path, "ae");
    bool is_written = file && fputs(line, file) >= 0;
    return (file && fclose(file) == 0 && is_written) || fail_errno(error, "cannot add a user to %s", path);
}

bool account_add(const char *name, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    unsigned id = FIRST_ID;
    while (getpwuid(id) || getgrgid(id))
        id++;
    return add_line("/etc/passwd", arena_format(&arena, "%s:x:%u:%u::/home/%s:/bin/sh\n", name, id, id, name), error) &&
           add_line("/etc/group", arena_format(&arena, "%s:x:%u:\n", name, id), error);
}

bool account_assume(const void *context)
{
    const struct account *account = context;
    if (account->user == getuid() && account->group == getgid())
        return true;
    /* The C library's forms would change every thread of the parent too. */
    return syscall(SYS_setgroups, account->group_count, account->groups) == 0 &&
           syscall(SYS_setgid, account->group) == 0 && syscall(SYS_setuid, account->user) == 0;
}

void account_export(const struct account *account, bool overwrites)
{
    setenv("HOME", account->home, overwrites);
    setenv("USER", account->name, overwrites);
    setenv("LOGNAME", account->name, overwrites);
}
