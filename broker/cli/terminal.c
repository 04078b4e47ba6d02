#include "broker/cli/terminal.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool terminal_open(struct terminal *terminal, struct error *error)
{
    const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGWINCH };
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t index = 0; index < COUNT_OF(numbers); index++)
        sigaddset(&signals, numbers[index]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    *terminal = (struct terminal){ .signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
                                   .wakers = epoll_create1(EPOLL_CLOEXEC) };
    return epoll_ctl(terminal->wakers, EPOLL_CTL_ADD, terminal->signals, &(struct epoll_event){ EPOLLIN }) == 0 ||
           fail_errno(error, "cannot catch signals");
}

void terminal_set_mode(struct terminal *terminal, enum terminal_mode mode)
{
    terminal->is_changed = terminal->is_changed || tcgetattr(STDIN_FILENO, &terminal->before) == 0;
    if (!terminal->is_changed)
        return;
    struct termios wanted = terminal->before;
    if (mode == TERMINAL_RAW)
        cfmakeraw(&wanted);
    wanted.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    wanted.c_cc[VMIN] = 1;
    wanted.c_cc[VTIME] = 0;
    /* A suspended program would leave the shell with its modes. */
    wanted.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &wanted);
}

void terminal_watch_input(const struct terminal *terminal, bool is_watched)
{
    epoll_ctl(terminal->wakers, is_watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, STDIN_FILENO,
              &(struct epoll_event){ EPOLLIN });
}

bool terminal_has_input(void)
{
    return poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) > 0;
}

void terminal_restore(struct terminal *terminal)
{
    if (terminal->is_changed)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->before);
    terminal->is_changed = false;
}

struct terminal_size terminal_size(void)
{
    struct winsize size = { 0 };
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct terminal_size){ size.ws_col ?: 80U, size.ws_row ?: 24U };
}
