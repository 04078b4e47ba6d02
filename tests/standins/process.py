"""A process in a machine, as seen from outside: its streams, its deadline and its end."""

import contextlib
import errno
import fcntl
import json
import os
import selectors
import signal
import socket
import struct
import termios
import threading
import time
from dataclasses import dataclass

STDOUT, STDERR = 1, 2
OUTPUT_MAX = 256 << 20


def read_answer(channel):
    """One line from guest.py, and never more: the exit status may follow it."""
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
