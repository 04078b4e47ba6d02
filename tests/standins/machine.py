"""What stands in for a vendor's virtual machine: a bubblewrap sandbox with a root directory of its own.

It sees the host's /usr, read-only, and no other host data. Its network is a loopback of its own.
It boots at its first use, so an idle one costs nothing.
"""

import contextlib
import errno
import json
import os
import signal
import socket
import subprocess
import threading
from functools import partial
from pathlib import Path

from .process import Process, read_answer
from .relay import Relay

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
SUDO = """#!/bin/sh
clear=-i
while case $1 in -E | --preserve-env) clear= ;; -n | -H | --) ;; -*) exit 2 ;; *) false ;; esac; do shift; done
exec /usr/bin/unshare --map-root-user env $clear PATH="$PATH" TAR_OPTIONS="$TAR_OPTIONS" HOME=/root USER=root "$@"
"""


def as_owner(*command):
    """Runs a command on a machine's files, whatever modes they have been given."""
    subprocess.run(["/usr/bin/unshare", "--map-root-user", *command], check=True)


def copy_tree(source, destination):
    as_owner("/bin/cp", "-aT", source, destination)


def remove_tree(path):
    if os.path.exists(path):
        as_owner("/bin/rm", "-rf", path)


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
        self.is_paused = self.is_stopped = self.is_destroyed = False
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
        if self.user != "root":
            (self.root / ".local/sbin").mkdir()
            (self.root / ".local/sbin/sudo").write_text(SUDO)
            (self.root / ".local/sbin/sudo").chmod(0o755)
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

    def write_as_user(self, path, data):
        result = self.run(["/bin/sh", "-c", 'mkdir -p "$(dirname "$0")" && cat >"$0"', path], data)
        if result.status:
            raise OSError(errno.EINVAL, result.stderr.decode(errors="replace"))

    def pack(self, directory, *arguments):
        self.stat(directory)
        result = self.run(["tar", "-cC", directory, *arguments], user="root")
        if result.status:
            raise OSError(errno.ENOENT, result.stderr.decode(errors="replace"))
        return result.stdout

    def unpack(self, directory, archive, *options):
        script = 'mkdir -p "$0" && exec tar -xC "$0" "$@"'
        result = self.run(["/bin/sh", "-c", script, directory, *options], archive, user="root")
        if result.status:
            raise OSError(errno.EINVAL, result.stderr.decode(errors="replace"))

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

    def unpublish(self, port):
        if relay := self.published.pop(port, None):
            relay.close()

    def signal_all(self, number):
        with self.lock, contextlib.suppress(ProcessLookupError):
            if self.is_booted:
                self.call("kill", -1, number)

    def pause(self):
        """Freezes the processes, as a memory snapshot does."""
        self.is_paused = True
        self.signal_all(signal.SIGSTOP)

    def resume(self):
        """After pause() or stop()."""
        with self.lock:
            self.is_paused, self.is_stopped = False, self.is_destroyed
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
            self.signal_all(signal.SIGSTOP)
            copy_tree(self.root, image)
            if not self.is_paused:
                self.signal_all(signal.SIGCONT)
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
        for port in list(self.published):
            self.unpublish(port)
        self.restore()
