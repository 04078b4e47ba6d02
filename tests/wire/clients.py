"""Small blocking clients that can also misbehave, which a real library will not do."""

import contextlib
import http.client
import json
import socket
import struct
from collections import deque

PATIENCE = 30
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
HANDSHAKE = (
    b"GET /any/path HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data", {})
        self.reason = self.data.get("reason")


class Closed(ConnectionError):
    """With the close frame's code, or 1006 if there was none."""

    def __init__(self, code):
        super().__init__(code)
        self.code = code


def result_of(reply):
    if "error" in reply:
        raise Refused(reply["error"])
    return reply["result"]


def request(method, params=None, id=1):
    message = {"jsonrpc": "2.0", "method": method, "params": params or {}}
    return message if id is None else {**message, "id": id}


def frame(payload, opcode=TEXT, final=True, mask=b"\0\0\0\0"):
    if not isinstance(payload, bytes):
        payload = json.dumps(payload).encode()
    size = len(payload)
    head = bytes([final << 7 | opcode])
    if size < 126:
        head += bytes([0x80 | size])
    else:
        head += struct.pack("!BH", 0xFE, size) if size < 65536 else struct.pack("!BQ", 0xFF, size)
    if any(mask):
        payload = bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload))
    return head + mask + payload


def connect(address):
    connection = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    try:
        connection.settimeout(PATIENCE)
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    if not isinstance(address, str):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


class Socket:
    def __init__(self, address, path="/any/path"):
        self.connection = address if isinstance(address, socket.socket) else connect(address)
        self.reader = self.connection.makefile("rb")
        self.last_id = 0
        self.replies = {}
        self.notifications = deque()
        self.write(HANDSHAKE.replace(b"/any/path", path.encode()))
        if b" 101 " not in self.reader.readline():
            raise Closed(1006)
        while self.reader.readline().strip():
            pass

    def close(self):
        self.reader.close()
        self.connection.close()

    def write(self, data):
        self.connection.sendall(data)

    def take(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise Closed(1006)
        return data

    def read_frame(self):
        first, size = self.take(2)
        if size >= 126:
            size = int.from_bytes(self.take(2 if size == 126 else 8), "big")
        payload = self.take(size)
        if first & 15 == CLOSE:
            raise Closed(int.from_bytes(payload[:2], "big"))
        return first & 15, payload

    def read(self):
        return json.loads(self.read_frame()[1])

    def exchange(self, payload):
        self.write(frame(payload))
        return self.read()

    def close_code(self):
        try:
            while True:
                self.read_frame()
        except Closed as closed:
            return closed.code

    def start(self, method, **params):
        self.last_id += 1
        self.write(frame(request(method, params, self.last_id)))
        return self.last_id

    def sort_next(self):
        message = self.read()
        if "method" in message:
            self.notifications.append(message)
        else:
            self.replies[message["id"]] = message

    def finish(self, id):
        while id not in self.replies:
            self.sort_next()
        return result_of(self.replies.pop(id))

    def call(self, method, **params):
        return self.finish(self.start(method, **params))

    def send(self, to, payload=None, **more):
        return self.call("message.send", to=to, type="note", payload=payload, **more)

    def fetch(self, **params):
        return self.call("message.recv", **params)["messages"]

    def notification(self, method="message"):
        while not self.notifications:
            self.sort_next()
        message = self.notifications.popleft()
        assert message["method"] == method, message
        return message["params"]

    def pending(self):
        """What has been pushed so far: the round trip comes after anything that was already on its way."""
        self.call("context.keys")
        found = [message["params"] for message in self.notifications]
        self.notifications.clear()
        return found


def payloads(messages):
    return [message["payload"] for message in messages]


def http_request(address, verb, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=PATIENCE)) as connection:
        connection.request(verb, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def read_to_end(connection):
    with connection, connection.makefile("rb") as reader:
        return reader.read()
