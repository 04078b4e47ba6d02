"""Process 1 of a machine. It starts processes and touches files for machine.py, and ends when that hangs up.

Each call arrives on standard input as a socket of its own, which carries one line of JSON and then the answers.
"""

import errno
import fcntl
import json
import os
import select
import signal
import socket
import stat

# One real user id is all that an ordinary user can map. So other users own the same files, but lack root's power to
# ignore a mode, and the system's directories are not writable by mode.
AS_USER = ["/usr/bin/unshare", "--map-user=1000", "--map-group=1000", "--"]
watchers = {}


def find_program(name, search_path):
    for path in [name] if "/" in name else [f"{folder}/{name}" for folder in search_path.split(":")]:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise OSError(errno.ENOENT, f'"{name}": executable file not found in $PATH')


def spawn(argv, env, cwd, is_root, has_terminal):
    os.chdir(cwd)
    program = find_program(argv[0], env["PATH"])
    if not is_root:
        program, argv = AS_USER[0], AS_USER + argv
    if has_terminal:
        master, slave = os.openpty()
        ours, theirs = [master], [slave]
        actions = [(os.POSIX_SPAWN_OPEN, number, os.ttyname(slave), os.O_RDWR, 0) for number in range(3)]
    else:
        stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
        ours, theirs = [stdin[1], stdout[0], stderr[0]], [stdin[0], stdout[1], stderr[1]]
        actions = [(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(theirs)]
    try:
        defaults = signal.valid_signals()
        return os.posix_spawn(program, argv, env, file_actions=actions, setsid=True, setsigdef=defaults), ours
    finally:
        for end in theirs:
            os.close(end)


def open_file(path, is_for_writing):
    if is_for_writing:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if is_for_writing else os.O_RDONLY
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o644)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)
    return None, [descriptor]


def describe(path):
    found = os.lstat(path)
    return {
        "name": os.path.basename(path),
        "path": path,
        "size": found.st_size,
        "mode": stat.S_IMODE(found.st_mode),
        "permissions": stat.filemode(found.st_mode),
        "modified": found.st_mtime,
        "is_directory": os.path.isdir(path),
        "target": os.readlink(path) if stat.S_ISLNK(found.st_mode) else None,
    }


CALLS = {
    "spawn": spawn,
    "open": open_file,
    "stat": lambda path: (describe(path), []),
    "list": lambda path: ([describe(os.path.join(path, name)) for name in sorted(os.listdir(path))], []),
    "kill": lambda pid, number: (os.kill(pid, number), []),
    "socket": lambda: (None, [socket.socket().detach()]),
}


def tell(channel, answer, descriptors=()):
    line = json.dumps(answer).encode() + b"\n"
    try:
        sent = socket.send_fds(channel, [line], descriptors)
        channel.sendall(line[sent:])
    except ConnectionError:
        pass
    for descriptor in descriptors:
        os.close(descriptor)


def serve(channel):
    channel.set_inheritable(False)
    with channel.makefile("rb") as lines:
        name, *arguments = json.loads(lines.readline())
    try:
        result, descriptors = CALLS[name](*arguments)
    except (OSError, ValueError) as error:
        return tell(channel, {"error": [getattr(error, "errno", errno.EINVAL), getattr(error, "strerror", str(error))]})
    tell(channel, {"result": result}, descriptors)
    if name == "spawn":
        watchers[result] = channel


def reap():
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if channel := watchers.pop(ended[0], None):
                tell(channel, os.waitstatus_to_exitcode(ended[1]))
    except ChildProcessError:
        pass


def main():
    os.umask(0o022)
    control = socket.socket(fileno=0)
    alarm, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    while True:
        if alarm in select.select([control, alarm], [], [])[0]:
            os.read(alarm, 4096)
            reap()
        elif descriptors := socket.recv_fds(control, 1, 1)[1]:
            serve(socket.socket(fileno=descriptors[0]))
        else:
            os._exit(0)


if __name__ == "__main__":
    main()
