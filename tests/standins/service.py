"""What every stand-in has: a server, routes, a log, counts, faults, paging, a clock, and machines."""

import base64
import contextlib
import errno
import itertools
import re
import secrets
import socket
import tempfile
import threading
import time
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from socketserver import ThreadingTCPServer
from types import SimpleNamespace
from urllib.parse import unquote

from .machine import Machine, remove_tree
from .shape import Misshapen
from .web import Handler, Refusal, Reply

STATUS_OF_ERRNO = {errno.ENOENT: 404, errno.EISDIR: 400, errno.ENOTDIR: 400, errno.EINVAL: 400, errno.ENOSPC: 507}


def route(line, query=None, auth="authorize"):
    """Marks a method as serving "GET /things/{id}/{rest*}". It is passed the request and the path's variables.

    `query` is the shape of the query, or `object` for any. `auth` names the method that checks the caller, if any.
    """
    pattern = re.sub(r"\{\w+\}", "([^/]+)", re.sub(r"\{\w+\*\}", "(.*)", line.replace(".", r"\.")))

    def mark(method):
        method.routes = [*getattr(method, "routes", []), (re.compile(pattern.replace("ANY", r"\w+")), query, auth)]
        return method

    return mark


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encode(data):
    return base64.b64encode(data).decode()


def text(data):
    """Output as a JSON string holds it: bytes that are not UTF-8 do not survive."""
    return data.decode(errors="replace")


@dataclass
class Fault:
    """For the next `times` requests, after the first `skip`, whose "METHOD /path?query" holds the pattern."""

    pattern: str
    status: int | None = None  # Answer with this error,
    retry_after: int | str | None = None  # and this header,
    after: bool = False  # once the action has taken effect, rather than in its place.
    body: bytes | None = None  # Answer with these bytes, as a proxy in the way might.
    delay: float = 0  # Act, but hold the reply for so many seconds, or until release().
    cut: bool = False  # Act, and hang up halfway through the reply; a stream, after its first piece.
    drop: bool = False  # Hang up without a word; with `after`, having acted.
    times: float = 1  # Counts down, so 0 shows that the fault was met.
    skip: int = 0

    def __post_init__(self):
        self.released = threading.Event()

    def release(self):
        self.released.set()


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def service_actions(self):
        try:
            self.service.tick()
        except Exception:
            self.service.bugs.append(traceback.format_exc())


class Service:
    """A context manager. On leaving it everything is killed, and a bug met in the stand-in itself is raised.

    `url` is where it listens, `key` what it accepts, and `environment` the variables that point a client at it.
    `requests` is the log, `sandboxes` holds the living by id, and `created` counts all there have ever been.
    Any attribute of the class, such as `page_size`, may be given to the constructor or set later.
    """

    key = "a-key-for-the-stand-in"
    host_ports = ()  # The ports of 127.0.0.1 that stand for the internet: new sandboxes reach them, unless told not to.
    page_size = None  # The most rows in a page, whatever the client asks for.
    empty_pages = False  # Whether an empty page, with a cursor, comes before each real one.
    settle = 0.05  # The seconds that an asynchronous operation takes.
    is_closed = False

    def __init__(self, **settings):
        for name, value in settings.items():
            getattr(self, name)
            setattr(self, name, value)
        self.directory = Path(tempfile.mkdtemp(prefix="standin-"))
        self.sandboxes, self.volumes, self.snapshots = {}, {}, {}
        self.requests, self.faults, self.bugs, self.machines, self.pending = [], [], [], [], []
        self.created, self.skew, self.serials, self.cursors = 0, 0, itertools.count(1), {}
        self.departed, self.remembered = {}, {}
        self.lock = threading.RLock()
        members = (getattr(type(self), name) for name in dir(type(self)))
        self.routes = [(*entry, method) for method in members for entry in getattr(method, "routes", [])]
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.service, self.server.connections = self, set()
        self.port = self.server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.is_closed = True
        self.server.shutdown()
        self.server.server_close()
        bugs = list(self.bugs)
        for connection in list(self.server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for fault in self.faults:
            fault.release()
        for machine in self.machines:
            machine.destroy()
        remove_tree(self.directory)
        assert not bugs, "the stand-in itself failed:\n" + "".join(bugs)

    # For tests.

    @property
    def alive(self):
        """How many sandboxes exist and are not on their way out."""
        return sum(not sandbox.is_doomed for sandbox in list(self.sandboxes.values()))

    def inject(self, pattern, **how):
        """See Fault."""
        self.faults.append(fault := Fault(pattern, **how))
        return fault

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, f"{request.method} {request.target}")]

    def advance(self, seconds):
        """Moves the clock that lifetimes and asynchronous operations go by."""
        self.skew += seconds
        self.tick()

    # For a service to replace.

    def authorize(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            raise Refusal(401, "Invalid credentials")

    def error_body(self, refusal, request):
        return {"error": refusal.message}

    def age(self, sandbox):
        """Applies the vendor's rules of lifetime."""

    def dispatch(self, request):
        line = f"{request.method} {request.path}"
        matches = [(found, *rest) for pattern, *rest in self.routes if (found := pattern.fullmatch(line))]
        if not matches:
            raise Refusal(404, f"no route for {line}")
        found, query, auth, method = min(matches, key=lambda match: len(match[0].groups()))
        if auth:
            getattr(self, auth)(request)
        if query is not object:
            request.check_query(query or {})
        return method(self, request, *map(unquote, found.groups()))

    # For a service to call.

    def now(self):
        return time.time() + self.skew

    def later(self, action):
        with self.lock:
            self.pending.append((self.now() + self.settle, action))

    def move(self, sandbox, passing, final, action=None):
        """Changes its state by way of another, acting on arrival. A later move overtakes this one."""

        def arrive():
            if sandbox.arrive is arrive:
                if action:
                    action()
                sandbox.state, sandbox.active_at, sandbox.arrive = final, self.now(), None

        with self.lock:
            sandbox.state, sandbox.arrive = passing, arrive
            self.later(arrive)

    def wait_until(self, condition, seconds):
        deadline = self.now() + seconds
        while not condition() and self.now() < deadline and not self.is_closed:
            time.sleep(0.005)
        return condition()

    def once(self, request, action, mismatch=409):
        """A request that repeats an Idempotency-Key gets the first one's reply."""
        if not (key := request.headers.get("Idempotency-Key")):
            return action()
        asked = (request.method, request.target, request.body)
        with self.lock:
            if key not in self.remembered:
                self.remembered[key] = (asked, action())
        if self.remembered[key][0] != asked:
            raise Refusal(mismatch, "that Idempotency-Key was used for another request")
        return self.remembered[key][1]

    def new_path(self):
        return self.directory / str(next(self.serials))

    def record(self, table, name, /, **fields):
        """Adds a row, which has an id, a place in the order of pages and a time of creation."""
        table[name] = SimpleNamespace(id=name, serial=next(self.serials), created_at=self.now(), **fields)
        return table[name]

    def add_sandbox(self, name, machine=None, /, **fields):
        """`machine` holds arguments for Machine."""
        with self.lock:
            self.machines.append(Machine(self.new_path(), **{"host_ports": self.host_ports, **(machine or {})}))
            self.created += 1
            fields = {"machine": self.machines[-1], "is_doomed": False, "arrive": None, **fields}
            fields["active_at"] = self.now()
            return self.record(self.sandboxes, name, **fields)

    def remove_sandbox(self, sandbox):
        sandbox.machine.destroy()
        self.departed[sandbox.id] = sandbox
        self.sandboxes.pop(sandbox.id, None)

    def add_volume(self, name, /, **fields):
        (directory := self.new_path()).mkdir()
        return self.record(self.volumes, name, directory=directory, **fields)

    def find(self, table, name, what):
        """By id, or else by name."""
        rows = list(table.values())
        for row in [row for row in rows if row.id == name] or [r for r in rows if getattr(r, "name", None) == name]:
            return row
        raise Refusal(404, f"{what} {name} not found")

    def page(self, rows, cursor, limit, newest_first=False):
        """A page of records and the next cursor, or None. Cursors are opaque, and need escaping in a query."""
        if cursor and cursor not in self.cursors:
            raise Refusal(400, "invalid cursor")
        sign = -1 if newest_first else 1
        last, follows_empty_page = self.cursors.get(cursor, (float("-inf"), False))
        rest = sorted((row for row in rows if sign * row.serial > last), key=lambda row: sign * row.serial)
        is_empty = self.empty_pages and not follows_empty_page
        shown = [] if is_empty else rest[: min(limit, self.page_size or limit)]
        if len(shown) == len(rest):
            return shown, None
        cursor = f"{secrets.token_hex(4)}+/=="
        self.cursors[cursor] = (sign * shown[-1].serial if shown else last, is_empty)
        return shown, cursor

    # The way of a request.

    def tick(self):
        with self.lock:
            while self.pending and self.pending[0][0] <= self.now():
                self.pending.pop(0)[1]()
            for sandbox in list(self.sandboxes.values()):
                self.age(sandbox)

    def take_fault(self, request):
        with self.lock:
            for fault in self.faults:
                if fault.times > 0 and re.search(fault.pattern, f"{request.method} {request.target}"):
                    fault.skip -= 1
                    if fault.skip < 0:
                        fault.times -= 1
                        return fault
        return Fault("")

    def refuse(self, refusal, request):
        return Reply(refusal.status, self.error_body(refusal, request), refusal.headers)

    def answer(self, request):
        try:
            reply = self.dispatch(request)
            return reply if isinstance(reply, Reply) else Reply(204 if reply is None else 200, reply)
        except Refusal as refusal:
            return self.refuse(refusal, request)
        except Misshapen as problem:
            return self.refuse(Refusal(400, str(problem)), request)
        except OSError as error:
            return self.refuse(Refusal(STATUS_OF_ERRNO.get(error.errno, 500), str(error.strerror)), request)
        except Exception:
            self.bugs.append(traceback.format_exc())
            return self.refuse(Refusal(500, self.bugs[-1]), request)

    def serve(self, request, handler):
        self.requests.append(request)
        self.server.service_actions()
        fault = self.take_fault(request)
        reply = self.answer(request) if fault.after or not (fault.status or fault.drop) else Reply()
        if fault.status:
            headers = {} if fault.retry_after is None else {"Retry-After": fault.retry_after}
            reply = self.refuse(Refusal(fault.status, "injected fault", headers=headers), request)
        if fault.body is not None:
            reply = Reply(reply.status, fault.body, reply.headers)
        fault.released.wait(fault.delay)
        if fault.drop:
            return handler.hang_up()
        request.status, request.answer = reply.status, reply.body
        handler.send(reply, fault.cut)
