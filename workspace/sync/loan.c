#include "workspace/sync/loan.h"

#include <fcntl.h>

#include "common/file.h"

/* fchmod does not take an O_PATH descriptor, and a name could have become a link by now. */
static bool set_mode(int place, mode_t mode)
{
    ARENA_AUTO struct arena arena = { 0 };
    return chmod(arena_format(&arena, "/proc/self/fd/%d", place), mode & ALLPERMS) == 0;
}

mode_t loan_rights_missing(mode_t mode)
{
    return ~mode & (S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_ISREG(mode) ? S_IRUSR : 0);
}

struct loan loan_take(int parent, const char *name)
{
    struct stat status = { 0 };
    int place = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fstat(place, &status) < 0 || !loan_rights_missing(status.st_mode) ||
        !set_mode(place, status.st_mode | loan_rights_missing(status.st_mode)))
        descriptor_close(&place);
    return (struct loan){ place, status.st_mode };
}

void loan_return(struct loan *loan)
{
    if (loan->place >= 0)
        set_mode(loan->place, loan->mode);
    descriptor_close(&loan->place);
}
