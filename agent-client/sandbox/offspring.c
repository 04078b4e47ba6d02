#include "agent-client/sandbox/offspring.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"

enum {
    /* In /proc/PID/stat, counted from after the name: its own two times, and those of the children it has reaped. */
    FIRST_TIME_FIELD = 12,
    TIME_FIELDS = 4,
};

/* Appends process ids. */
static void list_children(pid_t process, struct buffer *children)
{
    ARENA_AUTO struct arena arena = { 0 };
    LISTING_AUTO DIR *threads = listing_open(AT_FDCWD, arena_format(&arena, "/proc/%d/task", (int)process));
    for (const char *thread; (thread = listing_next(threads));) {
        BUFFER_AUTO struct buffer text = { 0 };
        struct error ignored;
        file_read(dirfd(threads), arena_format(&arena, "%s/children", thread), SIZE_MAX, &text, &ignored);
        char *rest = (char *)buffer_text(&text);
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            BUFFER_PUSH(children, child);
    }
}

void offspring_kill(void)
{
    /* The children of each generation that dies become this process's own. */
    for (bool has_children = true; has_children;) {
        BUFFER_AUTO struct buffer children = { 0 };
        list_children(getpid(), &children);
        has_children = children.size;
        for (size_t index = 0; index < BUFFER_COUNT(&children, pid_t); index++)
            kill(BUFFER_ITEMS(&children, pid_t)[index], SIGKILL);
        for (size_t index = 0; index < BUFFER_COUNT(&children, pid_t); index++)
            waitpid(BUFFER_ITEMS(&children, pid_t)[index], NULL, 0);
    }
}

/* Parents first, so that one which is stopped makes no child that is missed. */
void offspring_signal(int number)
{
    BUFFER_AUTO struct buffer family = { 0 };
    list_children(getpid(), &family);
    for (size_t index = 0; index < BUFFER_COUNT(&family, pid_t); index++) {
        kill(BUFFER_ITEMS(&family, pid_t)[index], number);
        list_children(BUFFER_ITEMS(&family, pid_t)[index], &family);
    }
}

static uint64_t ticks_of(pid_t process)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    struct error ignored;
    file_read(AT_FDCWD, arena_format(&arena, "/proc/%d/stat", (int)process), SIZE_MAX, &text, &ignored);
    struct slice rest = slice_of(strrchr(buffer_text(&text), ')'));
    uint64_t ticks = 0;
    for (int field = 0; rest.data && field < FIRST_TIME_FIELD + TIME_FIELDS; field++) {
        const char *digits = slice_split(&rest, ' ').data;
        ticks += field < FIRST_TIME_FIELD ? 0 : strtoull(digits, NULL, 10);
    }
    return ticks;
}

uint64_t offspring_cpu_ms(void)
{
    BUFFER_AUTO struct buffer family = { 0 };
    pid_t own = getpid();
    uint64_t ticks = 0;
    BUFFER_PUSH(&family, own);
    for (size_t index = 0; index < BUFFER_COUNT(&family, pid_t); index++) {
        pid_t process = BUFFER_ITEMS(&family, pid_t)[index];
        ticks += ticks_of(process);
        list_children(process, &family);
    }
    return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}
