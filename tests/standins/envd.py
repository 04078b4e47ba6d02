"""envd, the daemon in an E2B sandbox: its Connect services, in JSON, and its /files. See e2b.py.

Not served: the protobuf encoding, StreamInput, directory watches and signed file URLs.
"""

import base64
import gzip
import json
import posixpath
import re
import signal
import struct

from .process import STDOUT
from .service import encode, route, text, timestamp
from .shape import Map, Misshapen, Range
from .web import Refusal, Reply, parse

PORT = 49983
STREAM = "application/connect+json"
CODES = {400: "invalid_argument", 401: "unauthenticated", 404: "not_found", 409: "already_exists", 500: "internal"}
CODES |= {429: "resource_exhausted", 502: "unavailable", 503: "unavailable", 504: "deadline_exceeded"}
SIGNALS = {"SIGNAL_SIGTERM": 15, "SIGNAL_SIGKILL": 9, 15: 15, 9: 9}
BYTES = re.compile(r"[\w+/-]*={0,2}", re.ASCII)
PTY = {"size!": {"cols": Range(0, 65535), "rows": Range(0, 65535)}}
SELECTOR = {"process!": {"pid": Range(0), "tag": str}}
START = {
    "process!": {"cmd!": str, "args": [str], "envs": Map(str), "cwd": str},
    "pty": PTY,
    "tag": str,
    "stdin": bool,
}
FILE_QUERY = {"path": str, "username": str}


def frame(message, flags=0):
    data = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(data)) + data


def unframe(body, shape):
    if len(body) < 5 or struct.unpack(">BI", body[:5]) != (0, len(body) - 5):
        raise Misshapen("protocol error: the body is not one enveloped message")
    return parse(body[5:], shape)


def connect_error(refusal):
    return {"code": refusal.code or CODES.get(refusal.status, "unknown"), "message": refusal.message}


def end_event(status):
    """As protobuf's JSON has it, without the members that are zero or false."""
    if status < 0:
        words = f"signal: {signal.strsignal(-status).lower()}"
        return {"exitCode": -1, "status": words, "error": words}
    words = f"exit status {status}"
    return {"exited": True, "status": words} | ({"exitCode": status, "error": words} if status else {})


def entry_info(entry, user):
    kind = "FILE_TYPE_DIRECTORY" if entry["is_directory"] else "FILE_TYPE_FILE"
    info = {name: entry[name] for name in ["name", "path", "mode", "permissions"]}
    info |= {"type": kind, "owner": user, "group": user, "modifiedTime": timestamp(entry["modified"])}
    info |= {"size": str(entry["size"])} if entry["size"] else {}
    return info | ({"symlinkTarget": entry["target"]} if entry["target"] else {})


def rpc(name):
    return route(f"POST /{name}", auth="authorize_rpc")


class Envd:
    """Routes for a Service that has reach(request), which gives the sandbox that a request is addressed to."""

    def authorize_envd(self, request):
        request.sandbox = self.reach(request)
        if request.sandbox.token and request.headers.get("X-Access-Token") != request.sandbox.token:
            raise Refusal(401, "unauthorized access, please provide a valid access token or method signing")
        request.machine, request.user = request.sandbox.machine, request.query.get("username", "user")
        scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            request.user = text(base64.b64decode(credentials + "==")).partition(":")[0]
        if request.user not in ("user", "root"):
            raise Refusal(401, f"invalid username: '{request.user}'")

    def authorize_rpc(self, request):
        self.authorize_envd(request)
        wanted = STREAM if request.path.endswith(("/Start", "/Connect")) else "application/json"
        if request.media_type != wanted:
            raise Refusal(415, f"Content-Type must be {wanted}")
        if request.headers.get("Connect-Protocol-Version", "1") != "1":
            raise Refusal(400, "Connect-Protocol-Version must be 1")
        if not re.fullmatch("[0-9]{1,10}", request.headers.get("Connect-Timeout-Ms", "0")):
            raise Refusal(400, "protocol error: Connect-Timeout-Ms must be at most 10 digits")

    def resolve(self, request, path):
        home = request.machine.home(request.user)
        return posixpath.normpath(posixpath.join(home, re.sub("^~(?=/|$)", home, path)))

    @route("GET /health", auth="reach")
    def health(self, request):
        return None

    @route("GET /envs", auth="authorize_envd")
    def envs(self, request):
        return request.machine.env

    @route("GET /files", FILE_QUERY, auth="authorize_envd")
    def download(self, request):
        data = request.machine.read(self.resolve(request, request.query.get("path", "")))
        return Reply(200, data, {"Content-Type": "application/octet-stream"})

    @route("POST /files", FILE_QUERY, auth="authorize_envd")
    def upload(self, request):
        if request.headers.get("Content-Encoding") == "gzip":
            request.body = gzip.decompress(request.body)
        is_raw = request.media_type == "application/octet-stream"
        written = []
        for field, name, data in [("file", None, request.body)] if is_raw else request.form():
            if field != "file" or not (name := request.query.get("path", name)):
                raise Refusal(400, "an upload needs a path, and a form needs the field 'file'")
            request.machine.write(path := self.resolve(request, name), data)
            written.append({"path": path, "name": posixpath.basename(path), "type": "file"})
        return written

    def events(self, request, process, start):
        """A client that hangs up leaves the process running; a pause or a kill cuts the stream."""
        sandbox, epoch = request.sandbox, request.sandbox.epoch
        interval, spoke_at = int(request.headers.get("Keepalive-Ping-Interval", 90)), self.now()
        yield frame({"event": {"start": {"pid": process.pid}}})
        for stream, data in process.output(start, tick=0.1):
            if sandbox.epoch != epoch:
                break
            if stream or self.now() - spoke_at >= interval:
                name = "pty" if process.has_terminal else "stdout" if stream == STDOUT else "stderr"
                yield frame({"event": {"data": {name: encode(data)}} if stream else {"keepalive": {}}})
                spoke_at = self.now()
        if sandbox.epoch != epoch:
            raise ConnectionAbortedError
        if process.timed_out:
            yield frame({"error": connect_error(Refusal(504, "context deadline exceeded"))}, 2)
        else:
            yield frame({"event": {"end": end_event(process.status)}})
            yield frame({}, 2)

    def streamed(self, request, begin):
        """A stream that fails is still a 200, with the error in its last frame."""
        try:
            body = self.events(request, *begin(request))
        except Refusal as refusal:
            body = frame({"error": connect_error(refusal)}, 2)
        except (Misshapen, OSError) as problem:
            body = frame({"error": connect_error(Refusal(400, str(problem)))}, 2)
        return Reply(200, body, {"Content-Type": STREAM})

    def start_process(self, request):
        body = unframe(request.body, START)
        config, timeout = body["process"], int(request.headers.get("Connect-Timeout-Ms", 0)) / 1000
        cwd = self.resolve(request, config.get("cwd", ""))
        if not self.exists(request, cwd):
            raise Refusal(400, f"cwd '{cwd}' does not exist")
        argv = [config["cmd"], *config.get("args", [])]
        process = request.machine.spawn(argv, config.get("envs"), cwd, request.user, timeout, "pty" in body)
        process.config, process.tag, process.has_terminal = config, body.get("tag"), "pty" in body
        if process.has_terminal:
            process.resize(body["pty"]["size"].get("cols", 0), body["pty"]["size"].get("rows", 0))
        elif not body.get("stdin", True):
            process.close_stdin()
        request.sandbox.processes.append(process)
        return process, 0

    def select(self, request, body):
        for process in request.sandbox.processes:
            if process.status is None and body["process"] in ({"pid": process.pid}, {"tag": process.tag}):
                return process
        raise Refusal(404, f"process {body['process']} not found")

    def rejoin_process(self, request):
        """What it wrote while nobody listened is lost."""
        process = self.select(request, unframe(request.body, SELECTOR))
        return process, len(process.pieces)

    @rpc("process.Process/Start")
    def start(self, request):
        return self.streamed(request, self.start_process)

    @rpc("process.Process/Connect")
    def rejoin(self, request):
        return self.streamed(request, self.rejoin_process)

    @rpc("process.Process/List")
    def list_processes(self, request):
        request.json({})
        running = [process for process in request.sandbox.processes if process.status is None]
        rows = [{"config": each.config, "pid": each.pid} | ({"tag": each.tag} if each.tag else {}) for each in running]
        return {"processes": rows} if rows else {}

    @rpc("process.Process/SendInput")
    def send_input(self, request):
        body = request.json({**SELECTOR, "input!": {"stdin": BYTES, "pty": BYTES}})
        process = self.select(request, body)
        data = body["input"].get("pty" if process.has_terminal else "stdin")
        if data is None or not process.write(base64.urlsafe_b64decode(data + "==")):
            raise Refusal(500, "error writing to stdin: not enabled or closed")
        return {}

    @rpc("process.Process/CloseStdin")
    def close_stdin(self, request):
        self.select(request, request.json(SELECTOR)).close_stdin()
        return {}

    @rpc("process.Process/SendSignal")
    def send_signal(self, request):
        body = request.json({**SELECTOR, "signal!": set(SIGNALS)})
        self.select(request, body).kill(SIGNALS[body["signal"]], group=False)
        return {}

    @rpc("process.Process/Update")
    def resize(self, request):
        body = request.json({**SELECTOR, "pty!": PTY})
        self.select(request, body).resize(body["pty"]["size"].get("cols", 0), body["pty"]["size"].get("rows", 0))
        return {}

    def exists(self, request, path):
        try:
            return bool(request.machine.stat(path))
        except FileNotFoundError:
            return False

    def entry(self, request, path):
        return {"entry": entry_info(request.machine.stat(path), request.user)}

    def change(self, request, *argv):
        if (result := request.machine.run(list(argv), user="root")).status:
            raise Refusal(500, text(result.stderr))

    def path_of(self, request):
        return self.resolve(request, request.json({"path!": str})["path"])

    @rpc("filesystem.Filesystem/Stat")
    def stat(self, request):
        return self.entry(request, self.path_of(request))

    @rpc("filesystem.Filesystem/MakeDir")
    def make_directory(self, request):
        if self.exists(request, path := self.path_of(request)):
            raise Refusal(409, f"directory already exists: {path}")
        self.change(request, "mkdir", "-p", path)
        return self.entry(request, path)

    @rpc("filesystem.Filesystem/Remove")
    def remove(self, request):
        self.change(request, "rm", "-rf", self.path_of(request))
        return {}

    @rpc("filesystem.Filesystem/Move")
    def move(self, request):
        body = request.json({"source!": str, "destination!": str})
        source, destination = self.resolve(request, body["source"]), self.resolve(request, body["destination"])
        request.machine.stat(source)
        self.change(request, "mkdir", "-p", posixpath.dirname(destination))
        self.change(request, "mv", "-T", source, destination)
        return self.entry(request, destination)

    def walk(self, machine, path, depth):
        for entry in machine.list(path):
            yield entry
            if depth > 1 and entry["is_directory"] and not entry["target"]:
                yield from self.walk(machine, entry["path"], depth - 1)

    @rpc("filesystem.Filesystem/ListDir")
    def list_directory(self, request):
        body = request.json({"path!": str, "depth": Range(0)})
        entries = self.walk(request.machine, self.resolve(request, body["path"]), body.get("depth", 1))
        rows = [entry_info(entry, request.user) for entry in entries]
        return {"entries": rows} if rows else {}
