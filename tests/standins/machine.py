"""What stands in for a vendor's virtual machine: a bubblewrap sandbox with a root directory of its own.

It sees the host's /usr, read-only, and no other host data. Its network is a loopback of its own.
It boots at its first use, so an idle one costs nothing.
"""

import contextlib
import errno
import fcntl
import json
import os
import selectors
import signal
import socket
import struct
import subprocess
import termios
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .relay import Relay

STDOUT, STDERR = 1, 2
OUTPUT_MAX = 256 << 20
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "TAR_OPTIONS": "--no-same-owner",  # Only one user id is mapped.
}
HOST_PATHS = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs"]
ISOLATION = (
    "--unshare-all --unshare-user --uid 0 --gid 0 --as-pid-1 --new-session --clearenv --hostname sandbox --cap-drop ALL"
    " --cap-add CAP_DAC_OVERRIDE --cap-add CAP_FOWNER --cap-add CAP_CHOWN --cap-add CAP_SETFCAP --cap-add CAP_KILL"
    " --cap-add CAP_NET_BIND_SERVICE"
)


def as_owner(*command):
    """Runs a command on a machine's files, whatever modes they have been given."""
    subprocess.run(["/usr/bin/unshare", "--map-root-user", *command], check=True)


def copy_tree(source, destination):
    as_owner("/bin/cp", "-aT", source, destination)


def remove_tree(path):
    if os.path.exists(path):
        as_owner("/bin/rm", "-rf", path)


def read_answer(channel):
    """A byte at a time at first, so as never to read into the exit status that may follow."""
    line, descriptors, _, _ = socket.recv_fds(channel, 1, 3)
    while line and not line.endswith(b"\n"):
        ahead = channel.recv(1 << 16, socket.MSG_PEEK)
        if not ahead:
            break
        line += channel.recv(ahead.find(b"\n") + 1 or len(ahead))
    if not line.endswith(b"\n"):
        raise OSError(errno.ESHUTDOWN, "the machine has stopped")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return json.loads(line), descriptors


@dataclass
class Result:
    status: int  # Negative for a signal.
    stdout: bytes
    stderr: bytes
    merged: bytes
    timed_out: bool

    @property
    def shell_status(self):
        return self.status if self.status >= 0 else 128 - self.status


class Process:
    """As with the vendors' daemons, it has ended only once it has exited and nothing holds its output open."""

    def __init__(self, machine, pid, channel, descriptors, timeout):
        self.machine, self.pid = machine, pid
        self.status, self.timed_out, self.pieces = None, False, []
        self.changed = threading.Condition()
        self.stdin = os.fdopen(os.dup(descriptors[0]) if len(descriptors) == 1 else descriptors.pop(0), "wb")
        self.deadline = time.monotonic() + timeout if timeout else None
        threading.Thread(target=self.collect, args=(channel, descriptors), daemon=True).start()

    def collect(self, channel, descriptors):
        with selectors.PollSelector() as selector, channel:
            for stream, descriptor in enumerate(descriptors, STDOUT):
                selector.register(descriptor, selectors.EVENT_READ, stream)
            selector.register(channel, selectors.EVENT_READ)
            status = self.read_to_the_end(selector, channel)
        for descriptor in descriptors:
            os.close(descriptor)
        with self.changed:
            self.status = status
            self.changed.notify_all()
        self.close_stdin()

    def read_to_the_end(self, selector, channel):
        status, size = -signal.SIGKILL, 0
        while selector.get_map():
            left = self.deadline and self.deadline - time.monotonic()
            if size > OUTPUT_MAX or (left is not None and left <= 0):
                self.timed_out = size <= OUTPUT_MAX
                self.kill()
                return -signal.SIGKILL
            for key, _ in selector.select(left):
                data = b""
                with contextlib.suppress(OSError):
                    if key.fileobj is channel:
                        status = read_answer(channel)[0]
                    else:
                        data = os.read(key.fd, 32 << 10)
                if not data:
                    selector.unregister(key.fileobj)
                    continue
                size += len(data)
                with self.changed:
                    self.pieces.append((key.data, data))
                    self.changed.notify_all()
        return status

    def output(self, start=0, tick=None):
        """Yields (stream, bytes) to the end; and (None, b"") after each `tick` seconds of silence."""
        while True:
            with self.changed:
                self.changed.wait_for(lambda seen=start: len(self.pieces) > seen or self.status is not None, tick)
                fresh, has_ended = self.pieces[start:], self.status is not None
            start += len(fresh)
            yield from fresh if fresh or has_ended else [(None, b"")]
            if has_ended:
                return

    def wait(self):
        pieces = list(self.output())
        joined = [b"".join(data for stream, data in pieces if stream in wanted) for wanted in ([1], [2], [1, 2])]
        return Result(self.status, *joined, self.timed_out)

    def write(self, data):
        """False if nothing reads it any more."""
        try:
            self.stdin.write(data)
            self.stdin.flush()
        except (OSError, ValueError):
            return False
        return True

    def close_stdin(self):
        with contextlib.suppress(OSError):
            self.stdin.close()

    def resize(self, columns, rows):
        fcntl.ioctl(self.stdin, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def kill(self, number=signal.SIGKILL, group=True):
        with contextlib.suppress(OSError):
            if self.status is None and self.machine.is_booted:
                self.machine.call("kill", -self.pid if group else self.pid, number)


class Machine:
    """Calls raise OSError as the system call inside did; with ESHUTDOWN if the machine is stopped or destroyed."""

    def __init__(self, root, env=None, user="root", volumes=None, image=None, host_ports=()):
        """`volumes` maps paths inside to host directories. `image` is a directory made by snapshot().

        Each of `host_ports` on 127.0.0.1 inside leads to the same port outside.
        """
        self.root, self.env, self.user, self.volumes = Path(root), dict(env or {}), user, dict(volumes or {})
        self.host_ports, self.outward, self.published = host_ports, [], {}
        self.read_only = set()  # Those of the volumes that are.
        self.lock = threading.RLock()
        self.bubblewrap = self.control = None
        self.is_stopped = self.is_destroyed = False
        if image:
            copy_tree(image, self.root)

    @property
    def is_booted(self):
        return self.control is not None

    def home(self, user=None):
        return "/root" if (user or self.user) == "root" else f"/home/{user or self.user}"

    def install(self):
        if self.root.exists():
            return
        for folder in ["etc/ssl", "root", "run", "opt", "mnt", "srv", "tmp", "var/tmp", "usr", ".local/bin", "home"]:
            (self.root / folder).mkdir(parents=True)
        for name in ["bin", "sbin", "lib", "lib64"]:
            (self.root / name).symlink_to(f"usr/{name}")
        users = {"root": 0} if self.user == "root" else {"root": 0, self.user: 1000}
        (self.root / self.home()[1:]).mkdir(exist_ok=True)
        accounts = (f"{name}:x:{uid}:{uid}::{self.home(name)}:/bin/bash\n" for name, uid in users.items())
        (self.root / "etc/passwd").write_text("".join(accounts))
        (self.root / "etc/group").write_text("".join(f"{name}:x:{uid}:\n" for name, uid in users.items()))
        (self.root / "etc/hosts").write_text("127.0.0.1 localhost sandbox\n")
        for folder in ["etc", "root", "run", "opt", "mnt", "srv", "var", "home", "."]:
            (self.root / folder).chmod(0o555)

    def boot(self):
        self.install()
        command = ["/usr/bin/bwrap", *ISOLATION.split()]
        command += ["--bind", self.root, "/", "--ro-bind", "/usr", "/usr", "--bind", self.root / ".local", "/usr/local"]
        command += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", Path(__file__).with_name("guest.py"), "/init"]
        for path in HOST_PATHS:
            command += ["--ro-bind-try", path, path]
        for path, directory in self.volumes.items():
            command += ["--ro-bind" if path in self.read_only else "--bind", directory, path]
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command += ["/usr/bin/python3", "-IS", "/init"]
            self.bubblewrap = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL)
        for port in self.host_ports:
            connect = partial(socket.create_connection, ("127.0.0.1", port))
            self.outward.append(Relay(socket.socket(fileno=self.call("socket")), port, connect))

    def begin(self, *call):
        channel, theirs = socket.socketpair()
        try:
            with self.lock, theirs:
                if self.is_stopped:
                    raise OSError(errno.ESHUTDOWN, "the machine has stopped")
                if not self.is_booted:
                    self.boot()
                socket.send_fds(self.control, [b"!"], [theirs.fileno()])
            channel.sendall(json.dumps(call).encode() + b"\n")
            answer, descriptors = read_answer(channel)
            if "error" in answer:
                raise OSError(*answer["error"])
        except OSError:
            channel.close()
            raise
        return answer["result"], channel, descriptors

    def call(self, *call):
        result, channel, descriptors = self.begin(*call)
        channel.close()
        return descriptors[0] if descriptors else result

    def spawn(self, argv, env=None, cwd=None, user=None, timeout=None, terminal=False):
        user = user or self.user
        env = {**ENVIRONMENT, "HOME": self.home(user), "USER": user, **self.env, **(env or {})}
        return Process(self, *self.begin("spawn", argv, env, cwd or self.home(user), user == "root", terminal), timeout)

    def run(self, argv, stdin=b"", **options):
        """Takes a list, or a string for sh."""
        process = self.spawn(["/bin/sh", "-c", argv] if isinstance(argv, str) else argv, **options)
        process.write(stdin)
        process.close_stdin()
        return process.wait()

    def read(self, path):
        with os.fdopen(self.call("open", path, False), "rb") as file:
            return file.read()

    def write(self, path, data):
        """As root, making the directories on the way."""
        with os.fdopen(self.call("open", path, True), "wb") as file:
            file.write(data)

    def stat(self, path):
        return self.call("stat", path)

    def list(self, path):
        return self.call("list", path)

    def connect(self, port):
        connection = socket.socket(fileno=self.call("socket"))
        if problem := connection.connect_ex(("127.0.0.1", port)):
            connection.close()
            raise OSError(problem, os.strerror(problem))
        return connection

    def publish(self, port, host_port=0):
        """The port of the host's loopback that leads to this one, from now on."""
        if port not in self.published:
            self.published[port] = Relay(socket.socket(), host_port, partial(self.connect, port))
        return self.published[port].port

    def signal_all(self, number):
        with self.lock, contextlib.suppress(ProcessLookupError):
            if self.is_booted:
                self.call("kill", -1, number)

    def pause(self):
        """Freezes the processes, as a memory snapshot does."""
        self.signal_all(signal.SIGSTOP)

    def resume(self):
        """After pause() or stop()."""
        with self.lock:
            self.is_stopped = self.is_destroyed
            self.signal_all(signal.SIGCONT)

    def stop(self):
        """Kills every process, and keeps the files."""
        with self.lock:
            self.is_stopped = True
            while self.outward:
                self.outward.pop().close()
            if self.is_booted:
                self.control.shutdown(socket.SHUT_RDWR)
                self.bubblewrap.wait()
                self.control.close()
                self.control = None

    def snapshot(self, image):
        with self.lock:
            self.install()
            remove_tree(image)
            copy_tree(self.root, image)
        return image

    def restore(self, image=None):
        """Leaves it stopped, with a snapshot's files or those of a new machine."""
        with self.lock:
            self.stop()
            remove_tree(self.root)
            if image:
                copy_tree(image, self.root)

    def destroy(self):
        self.is_destroyed = True
        for relay in self.published.values():
            relay.close()
        self.restore()
