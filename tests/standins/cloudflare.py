"""The bridge of Cloudflare's Sandbox SDK.

Point a client at it with SANDBOX_API_URL (`url`, to which /v1/sandbox is added) and SANDBOX_API_KEY. Any well-formed
id gets a container at its first use, even after a DELETE, and `created` counts those. Ten idle minutes end one.

Written from cloudflare/sandbox-sdk at 6abf639c: routes.ts, helpers.ts and openapi.ts in packages/sandbox/src/bridge/.
No client of Cloudflare's has been run against it, and the terminal's messages were not checked against any source.
A session keeps the cwd and env that it was made with, but no other state of a shell.
Not served: bucket mounts and the pool's routes.
"""

import base64
import codecs
import json
import posixpath
import re
import secrets
import shlex

from .process import STDERR, STDOUT
from .service import Service, encode, route, timestamp
from .shape import Map, Range
from .web import Refusal, Reply, parse
from .websocket import upgrade

BYTES_MAX = 32 << 20
RAW = {"Content-Type": "application/octet-stream"}
CODES = {400: "invalid_request", 401: "unauthorized", 403: "invalid_request", 503: "capacity_exceeded"}


def event(name, data):
    return f"event: {name}\ndata: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


def in_workspace(path, what):
    path = "/" + posixpath.normpath(posixpath.join("/workspace", path)).lstrip("/")
    if not f"{path}/".startswith("/workspace/"):
        raise Refusal(403, f"{what} must resolve to a location within /workspace")
    return path


def events(process):
    """Output has been a JavaScript string before it is base64, so bytes that are not UTF-8 do not survive."""
    decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in (STDOUT, STDERR)}
    for stream, data in process.output():
        if words := decoders[stream].decode(data):
            yield event("stdout" if stream == STDOUT else "stderr", encode(words.encode()))
    if process.timed_out:
        yield event("error", {"error": "Command timed out", "code": "exec_error"})
    else:
        yield event("exit", {"exit_code": process.wait().shell_status})


class Cloudflare(Service):
    quota = 100
    idle_max = 600

    @property
    def environment(self):
        return {"SANDBOX_API_URL": self.url, "SANDBOX_API_KEY": self.key}

    def error_body(self, refusal, request):
        return {"error": refusal.message, "code": refusal.code or CODES.get(refusal.status, "exec_transport_error")}

    def age(self, sandbox):
        if self.now() - sandbox.active_at >= self.idle_max:
            self.remove_sandbox(sandbox)

    def check_id(self, name):
        if not re.fullmatch("[a-z2-7]{1,128}", name):
            raise Refusal(400, "Invalid sandbox ID format")

    def container(self, name):
        self.check_id(name)
        with self.lock:
            if name not in self.sandboxes:
                if self.alive >= self.quota:
                    raise Refusal(503, "instance limit reached")
                self.add_sandbox(name, sessions={}).machine.run("mkdir /workspace")
            self.sandboxes[name].active_at = self.now()
            return self.sandboxes[name]

    @route("GET /health", auth=None)
    def health(self, request):
        return {"ok": True}

    @route("POST /v1/sandbox")
    def create(self, request):
        request.json({}, optional=True)
        return {"id": base64.b32encode(secrets.token_bytes(16)).decode().lower().rstrip("=")}

    @route("DELETE /v1/sandbox/{id}")
    def destroy(self, request, name):
        self.check_id(name)
        if name in self.sandboxes:
            self.remove_sandbox(self.sandboxes[name])

    @route("GET /v1/sandbox/{id}/running")
    def running(self, request, name):
        return {"running": bool(self.container(name))}

    @route("POST /v1/sandbox/{id}/exec")
    def execute(self, request, name):
        sandbox, body = self.container(name), request.json({"argv!": [str], "timeout_ms": Range(1), "cwd": str})
        if not body["argv"]:
            raise Refusal(400, "argv must be a non-empty array")
        session = sandbox.sessions.get(request.headers.get("Session-Id"), {})
        cwd = in_workspace(body["cwd"], "cwd") if "cwd" in body else session.get("cwd", "/workspace")
        try:
            argv, timeout = ["bash", "-c", shlex.join(body["argv"])], body.get("timeout_ms", 0) / 1000
            process = sandbox.machine.spawn(argv, session.get("env"), cwd, timeout=timeout)
            process.close_stdin()
            stream = events(process)
        except OSError as error:
            stream = iter([event("error", {"error": f"exec failed: {error.strerror}", "code": "exec_transport_error"})])
        return Reply(200, stream, {"Content-Type": "text/event-stream"})

    @route("GET /v1/sandbox/{id}/file/{path*}")
    def read(self, request, name, path):
        try:
            return Reply(200, self.container(name).machine.read(in_workspace(f"/{path}", "path")), RAW)
        except FileNotFoundError:
            raise Refusal(404, f"File not found: /{path}", "workspace_read_not_found") from None
        except OSError as error:
            raise Refusal(502, f"read failed: {error.strerror}") from None

    @route("PUT /v1/sandbox/{id}/file/{path*}")
    def write(self, request, name, path):
        if len(request.body) > BYTES_MAX:
            raise Refusal(413, f"payload too large: the limit is {BYTES_MAX} bytes", "payload_too_large")
        try:
            self.container(name).machine.write(in_workspace(f"/{path}", "path"), request.body)
        except OSError as error:
            raise Refusal(502, f"write failed: {error.strerror}", "workspace_archive_write_error") from None
        return {"ok": True}

    @route("POST /v1/sandbox/{id}/persist", {"excludes": [re.compile(r"(?!.*\.\.).*")]})
    def persist(self, request, name):
        excludes = [f"--exclude=./{path.removeprefix('./')}" for path in request.query.get("excludes", []) if path]
        return Reply(200, self.container(name).machine.pack("/workspace", *excludes, "."), RAW)

    @route("POST /v1/sandbox/{id}/hydrate")
    def hydrate(self, request, name):
        if not 0 < len(request.body) <= BYTES_MAX:
            raise Refusal(400, f"a tar payload must have from 1 to {BYTES_MAX} bytes")
        try:
            self.container(name).machine.unpack("/workspace", request.body)
        except OSError as error:
            raise Refusal(502, f"tar extract failed: {error.strerror}", "workspace_archive_write_error") from None
        return {"ok": True}

    @route("POST /v1/sandbox/{id}/tunnel/{port}")
    def open_tunnel(self, request, name, port):
        request.json({"name": str}, optional=True)
        if (port := parse(port.encode(), Range(1024, 65535))) == 3000:
            raise Refusal(400, "Invalid port")
        host = f"127.0.0.1:{self.container(name).machine.publish(port)}"
        address = {"url": f"http://{host}", "hostname": host}
        return {"id": f"quick-{port}", "port": port, "createdAt": timestamp(self.now())} | address

    @route("DELETE /v1/sandbox/{id}/tunnel/{port}")
    def close_tunnel(self, request, name, port):
        self.container(name).machine.unpublish(parse(port.encode(), Range(1024, 65535)))

    @route("POST /v1/sandbox/{id}/session")
    def create_session(self, request, name):
        body = request.json({"id": re.compile(r"[\w.-]{1,128}"), "cwd": str, "env": Map(str)}, optional=True)
        self.container(name).sessions[session := body.get("id", secrets.token_hex(8))] = body
        return {"id": session}

    @route("DELETE /v1/sandbox/{id}/session/{session}")
    def delete_session(self, request, name, session):
        if self.container(name).sessions.pop(session, None) is None:
            raise Refusal(502, f"session delete failed: {session} not found", "session_error")
        return {"success": True, "sessionId": session, "timestamp": timestamp(self.now())}

    @route("GET /v1/sandbox/{id}/pty", {"cols": Range(1, 65535), "rows": Range(1, 65535), "shell": str})
    def terminal(self, request, name):
        machine, query = self.container(name).machine, request.query

        def converse(socket):
            process = machine.spawn([query.get("shell", "bash")], cwd="/workspace", terminal=True)
            process.resize(query.get("cols", 80), query.get("rows", 24))
            socket.send({"type": "ready"})
            with socket.listening(process.write, lambda message: process.resize(message["cols"], message["rows"])):
                for _, data in process.output():
                    socket.send(data)
                socket.send({"type": "exit", "code": process.wait().shell_status})

        return upgrade(request, converse)
