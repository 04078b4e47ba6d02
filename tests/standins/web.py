"""HTTP as the stand-ins speak it: a request read whole, and a reply that is written whole, streamed or cut short."""

import contextlib
import email.parser
import email.policy
import http.client
import json
import socket
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from .shape import Misshapen, check, from_text


class Refusal(Exception):
    """An error reply, which the service words in its vendor's way."""

    def __init__(self, status, message, code=None, headers=None, **details):
        super().__init__(message)
        self.status, self.message, self.code, self.headers, self.details = status, message, code, headers or {}, details


@dataclass
class Reply:
    """The body is None, bytes, JSON, a generator of bytes, or a function that takes over the connection."""

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


class Request:
    """An entry of the log. `status` and `answer` (the body, unless streamed) are None until it has been answered."""

    def __init__(self, method, target, headers, body):
        self.method, self.target, self.headers, self.body = method, target, headers, body
        self.path, self.status, self.answer = urlsplit(target).path, None, None
        self.pairs = parse_qsl(urlsplit(target).query, keep_blank_values=True)
        self.query = dict(self.pairs)

    def __repr__(self):
        return f"{self.method} {self.target} -> {self.status}"

    @property
    def media_type(self):
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    def check_query(self, shape):
        values = {}
        for name, text in self.pairs:
            value = from_text(text, shape.get(name, shape.get(name + "!")))
            values[name] = values.get(name, []) + value if isinstance(value, list) else value
        self.query = check(values, shape, "query")

    def json(self, shape=object, optional=False):
        if optional and not self.body:
            return {}
        if self.media_type != "application/json":
            raise Misshapen(f"Content-Type must be application/json, not '{self.media_type}'")
        return parse(self.body, shape)

    def form(self):
        """The parts of a multipart body, as (field, file name, bytes)."""
        boundary = self.headers.get_boundary()
        if self.media_type != "multipart/form-data" or not boundary:
            raise Misshapen("Content-Type must be multipart/form-data, with a boundary")
        _, *parts = (b"\r\n" + self.body).split(b"\r\n--" + boundary.encode())
        if not parts or not parts.pop().startswith(b"--"):
            raise Misshapen("the multipart body has no closing boundary")
        for head, _, data in (part[2:].partition(b"\r\n\r\n") for part in parts):
            headers = email.parser.BytesHeaderParser(policy=email.policy.HTTP).parsebytes(head)
            yield headers.get_param("name", header="Content-Disposition"), headers.get_filename(), data


def parse(data, shape):
    try:
        return check(json.loads(data.decode()), shape)
    except ValueError as error:
        raise Misshapen(f"body is not JSON: {error}") from None


def forward(request, machine, port, target):
    """What a server inside the machine answers."""
    with contextlib.closing(http.client.HTTPConnection("localhost", port)) as connection:
        try:
            connection.sock = machine.connect(port)
            headers = {name: value for name, value in request.headers.items() if name.lower() != "transfer-encoding"}
            connection.request(request.method, target, request.body or None, headers)
            answer = connection.getresponse()
            return Reply(answer.status, answer.read(), {"Content-Type": answer.getheader("Content-Type", "text/plain")})
        except (OSError, http.client.HTTPException):
            raise Refusal(502, f"nothing answers on port {port}") from None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError
        return data

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline() or b"1", 16):
            pieces.append(self.read_exactly(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def do_GET(self):
        self.server.service.serve(Request(self.command, self.path, self.headers, self.read_body()), self)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, reply, cut=False):
        body, headers = reply.body, reply.headers
        if isinstance(body, dict | list):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        if cut and (not body or callable(body)):
            self.hang_up()
        elif callable(body):
            self.begin(reply.status, headers)
            self.close_connection = True
            body(self)
        elif body is None or isinstance(body, bytes):
            body = body or b""
            self.begin(reply.status, headers if reply.status == 204 else {**headers, "Content-Length": len(body)})
            if self.command != "HEAD":
                self.wfile.write(body[: len(body) // 2] if cut else body)
        else:
            self.begin(reply.status, {**headers, "Transfer-Encoding": "chunked"})
            self.stream(body, cut)
        self.close_connection |= cut

    def stream(self, pieces, cut):
        """Each piece goes as two chunks, since no protocol promises that its frames line up with them."""
        for piece in pieces:
            for half in filter(None, [piece[:3], piece[3:]]):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(half), half))
            if cut:
                return
        if not cut:
            self.wfile.write(b"0\r\n\r\n")
