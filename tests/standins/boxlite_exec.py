"""BoxLite's executions, their WebSocket, and its files. See boxlite.py."""

import io
import posixpath
import secrets
import tarfile
import threading

from .service import route, timestamp
from .shape import Map, Range
from .web import Refusal, Reply
from .websocket import PING, upgrade

EXEC = {"command!": str, "args": [str], "env": Map(str), "working_dir": str, "tty": bool, "user": str}
SIGNALS = {1, 2, 3, 6, 10, 12, 15, 28}
ROOT = {"", "root", "0", "0:0", "root:root"}


class Executions:
    @route("POST /boxes/{id}/exec")
    def execute(self, request, name):
        body = request.json({**EXEC, "timeout_seconds": float})
        if not 0.1 <= body.get("timeout_seconds", 1) <= 3600:
            raise Refusal(400, "timeout_seconds must be from 0.1 to 3600")
        box = self.wake(self.box(name))
        user = body.get("user") or box.spec.get("user", "")
        options = {"cwd": body.get("working_dir", box.spec.get("working_dir", "/")), "env": body.get("env")}
        options |= {"timeout": body.get("timeout_seconds"), "terminal": body.get("tty", False)}
        try:
            argv = [body["command"], *body.get("args", [])]
            process = box.machine.spawn(argv, user="root" if user in ROOT else user, **options)
        except OSError as error:
            raise Refusal(400, f"spawn failed: {error.strerror}", "execution_failed") from None
        fields = {"process": process, "attachment": threading.Lock(), "sent": 0, "tty": options["terminal"]}
        execution = self.record(box.executions, f"exec-{secrets.token_hex(6)}", **fields)
        return Reply(201, {"execution_id": execution.id})

    def execution(self, name, execution):
        return self.find(self.box(name).executions, execution, "execution")

    @route("GET /boxes/{id}/executions/{execution}")
    def get_execution(self, request, *names):
        execution = self.execution(*names)
        status = execution.process.status
        info = {"execution_id": execution.id, "started_at": timestamp(execution.created_at)}
        if status is None:
            return info | {"status": "running", "exit_code": None}
        word = "timed_out" if execution.process.timed_out else "killed" if status < 0 else "completed"
        return info | {"status": word, "exit_code": execution.process.wait().shell_status}

    @route("DELETE /boxes/{id}/executions/{execution}")
    def kill_execution(self, request, name, execution):
        self.execution(name, execution).process.kill()
        del self.box(name).executions[execution]

    @route("POST /boxes/{id}/executions/{execution}/signal")
    def signal_execution(self, request, *names):
        self.execution(*names).process.kill(request.json({"signal!": SIGNALS})["signal"], group=False)

    @route("POST /boxes/{id}/executions/{execution}/resize")
    def resize_execution(self, request, *names):
        execution, body = self.execution(*names), request.json({"cols!": Range(1, 65535), "rows!": Range(1, 65535)})
        if not execution.tty:
            raise Refusal(409, "the execution has no terminal")
        execution.process.resize(body["cols"], body["rows"])

    def converse(self, execution, is_read_only, socket):
        process = execution.process

        def on_control(message):
            if is_read_only:
                socket.send({"type": "error", "code": "read_only_attach", "message": "this attach is read-only"})
            elif message == {"type": "stdin_eof"}:
                process.write(b"\x04") if execution.tty else process.close_stdin()
            elif message.get("type") == "signal" and message.get("sig") in SIGNALS:
                process.kill(message["sig"], group=False)
            elif message.get("type") == "resize" and execution.tty:
                process.resize(message["cols"], message["rows"])
            else:
                socket.send({"type": "error", "message": f"refused: {message}"})

        with execution.attachment, socket.listening(on_control if is_read_only else process.write, on_control):
            socket.send(b"", PING)
            for stream, data in process.output(execution.sent, tick=0.05):
                if not socket.is_open:
                    return
                if stream:
                    socket.send(bytes([stream]) + data)
                    execution.sent += 1
            socket.send({"type": "exit", "exit_code": process.wait().shell_status})

    @route("GET /boxes/{id}/executions/{execution}/attach", {"stdin": {"0", "1", "false", "true"}})
    def attach(self, request, *names):
        execution, is_read_only = self.execution(*names), request.query.get("stdin") in ("0", "false")
        if execution.attachment.locked():
            raise Refusal(409, "another client is already attached")
        return upgrade(request, lambda socket: self.converse(execution, is_read_only, socket))

    def refuse_mounts(self, box, path, includes_below=False):
        path = posixpath.normpath(path).rstrip("/") + "/"
        for mount in [*self.tmpfs_mounts, *box.machine.volumes]:
            if path.startswith(f"{mount}/") or (includes_below and mount.startswith(path)):
                raise Refusal(400, f"{path} is on or holds the mount {mount}, which file transfer does not reach")

    @route("PUT /boxes/{id}/files", {"path!": str, "overwrite": bool})
    def upload(self, request, name):
        box, path = self.running(name), posixpath.join("/", request.query["path"])
        if request.media_type != "application/x-tar":
            raise Refusal(400, "Content-Type must be application/x-tar")
        try:
            with tarfile.open(fileobj=io.BytesIO(request.body), mode="r:") as archive:
                names = archive.getnames()
        except tarfile.TarError as error:
            raise Refusal(400, f"not a tar archive: {error}") from None
        for member in [".", *names]:
            self.refuse_mounts(box, f"{path}/{member}".replace("//", "/"))
        box.machine.unpack(path, request.body, *([] if request.query.get("overwrite", True) else ["-k"]))

    @route("GET /boxes/{id}/files", {"path!": str, "follow_symlinks": bool})
    def download(self, request, name):
        box, path = self.running(name), posixpath.join("/", request.query["path"].rstrip("/"))
        self.refuse_mounts(box, path, includes_below=True)
        directory, member = posixpath.split(path)
        archive = box.machine.pack(directory, *(["-h"] if request.query.get("follow_symlinks") else []), "--", member)
        return Reply(200, archive, {"Content-Type": "application/x-tar"})
