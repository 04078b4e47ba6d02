"""Carries TCP connections between the host's loopback and a machine's."""

import contextlib
import socket
import threading


def copy(source, destination):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_WR)


def join(caller, connect):
    with caller, contextlib.suppress(OSError), connect() as callee:
        (back := threading.Thread(target=copy, args=(callee, caller), daemon=True)).start()
        copy(caller, callee)
        back.join()


class Relay:
    """Listens on an unbound socket, and joins each caller to a new connect()."""

    def __init__(self, listener, port, connect):
        listener.bind(("127.0.0.1", port))
        listener.listen()
        self.listener, self.port = listener, listener.getsockname()[1]
        threading.Thread(target=self.accept, args=(connect,), daemon=True).start()

    def accept(self, connect):
        with self.listener, contextlib.suppress(OSError):
            while True:
                threading.Thread(target=join, args=(self.listener.accept()[0], connect), daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
