"""The server's end of a WebSocket (RFC 6455), on a connection that the HTTP server has handed over."""

import base64
import contextlib
import hashlib
import json
import socket
import struct
import threading

from .web import Refusal, Reply

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10


def upgrade(request, serve):
    """A reply after which serve(WebSocket) is called."""
    key, version = request.headers.get("Sec-WebSocket-Key"), request.headers.get("Sec-WebSocket-Version")
    if request.headers.get("Upgrade", "").lower() != "websocket" or not key or version != "13":
        raise Refusal(400, "WebSocket upgrade required")
    proof = base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest())
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": proof.decode()}
    return Reply(101, lambda handler: serve(WebSocket(handler)), headers)


class WebSocket:
    def __init__(self, handler):
        self.handler, self.lock, self.is_open = handler, threading.Lock(), True

    def send(self, message, opcode=BINARY):
        """Takes bytes, or a dictionary to send as text."""
        if isinstance(message, dict):
            message, opcode = json.dumps(message).encode(), TEXT
        size = len(message)
        length = bytes([size]) if size < 126 else struct.pack(">BH", 126, size) if size < 1 << 16 else None
        with self.lock:
            self.handler.wfile.write(bytes([0x80 | opcode]) + (length or struct.pack(">BQ", 127, size)) + message)

    def read_frame(self):
        read = self.handler.read_exactly
        first, second = read(2)
        if not second & 0x80:
            raise ConnectionAbortedError("a client's frame must be masked")
        size = second & 0x7F
        size = size if size < 126 else int.from_bytes(read(2 if size == 126 else 8))
        mask = (read(4) * (size // 4 + 1))[:size]
        return first & 0x80, first & 0x0F, (int.from_bytes(read(size)) ^ int.from_bytes(mask)).to_bytes(size)

    def listen(self, on_binary, on_control):
        kind, message = None, b""
        with contextlib.suppress(OSError, ValueError):
            while (frame := self.read_frame())[1] != CLOSE:
                is_last, opcode, data = frame
                if opcode == PING:
                    self.send(data, PONG)
                elif opcode != PONG:
                    kind, message = (opcode, data) if opcode else (kind, message + data)
                    if is_last:
                        on_binary(message) if kind == BINARY else on_control(json.loads(message))
        self.is_open = False

    @contextlib.contextmanager
    def listening(self, on_binary, on_control):
        """Passes on the client's messages, text ones as JSON, and closes normally at the end."""
        (listener := threading.Thread(target=self.listen, args=(on_binary, on_control), daemon=True)).start()
        try:
            yield
            self.send(struct.pack(">H", 1000), CLOSE)
            listener.join(5)
        finally:
            with contextlib.suppress(OSError):
                self.handler.connection.shutdown(socket.SHUT_RDWR)
