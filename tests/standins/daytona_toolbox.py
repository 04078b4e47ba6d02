"""The toolbox, Daytona's daemon in a sandbox: commands, sessions and files. See daytona.py."""

import json
import posixpath
import re
import secrets
import uuid
from types import SimpleNamespace
from urllib.parse import quote

from .service import route, text, timestamp
from .shape import Map, Range
from .web import Refusal, Reply

BOUNDARY = "DAYTONA-FILE-BOUNDARY"
PATH = {"path!": re.compile(".+", re.DOTALL)}
COMMAND = re.compile(r"\s*\S.*", re.DOTALL)


def toolbox(line, query=None):
    method, path = line.split()
    return route(f"{method} /toolbox/{{id}}{path}", query, auth="authorize_toolbox")


def by_line(data):
    """A session's output passes through the shell's `read`, which drops NUL bytes and ends the last line."""
    return text(data.replace(b"\0", b"") + b"\n" * (data[-1:] not in b"\n"))


def file_info(entry, user):
    times = {"modTime": timestamp(entry["modified"]), "modifiedAt": timestamp(entry["modified"])}
    access = {"owner": user, "group": user, "mode": entry["permissions"], "permissions": f"{entry['mode']:04o}"}
    return {"name": entry["name"], "size": entry["size"], "isDir": entry["is_directory"]} | times | access


class Toolbox:
    def authorize_toolbox(self, request):
        self.authorize(request)
        request.sandbox = self.reach(request.path.split("/")[2])
        request.machine = request.sandbox.machine

    def resolve(self, request, path=None):
        return posixpath.join(request.machine.home(), request.query.get("path", "") if path is None else path)

    @toolbox("GET /user-home-dir")
    @toolbox("GET /work-dir")
    def home(self, request, name):
        return {"dir": request.machine.home()}

    @toolbox("POST /process/execute")
    def execute(self, request, name):
        """The command is the shell's standard input, so a program that reads its own eats the rest."""
        body = request.json({"command!": COMMAND, "cwd": str, "envs": Map(str), "timeout": Range(0)})
        if not all(re.fullmatch(r"[A-Za-z_]\w*", key) for key in body.get("envs", {})):
            raise Refusal(400, "invalid environment variable name")
        options = {"env": body.get("envs"), "cwd": self.resolve(request, body.get("cwd", ""))}
        try:
            script, timeout = body["command"].encode(), body.get("timeout", 10)
            result = request.machine.run("exec bash 2>&1", script, timeout=timeout, **options)
        except OSError as error:
            return {"exitCode": -1, "result": error.strerror}
        if result.timed_out:
            raise Refusal(408, "command execution timeout")
        return {"exitCode": max(result.status, -1), "result": text(result.stdout)}

    @toolbox("POST /process/session")
    def create_session(self, request, name):
        session = request.json({"sessionId!": str})["sessionId"]
        if session in request.sandbox.sessions:
            raise Refusal(409, "session already exists")
        self.record(request.sandbox.sessions, session, shell=request.machine.spawn(["bash"]), commands={})
        return Reply(201)

    @toolbox("DELETE /process/session/{session}")
    def delete_session(self, request, name, session):
        self.find(request.sandbox.sessions, session, "session").shell.kill()
        del request.sandbox.sessions[session]

    def exit_code(self, session, command):
        said = b"".join(data for _, data in session.shell.pieces).decode()
        return {"exitCode": int(found[1])} if (found := re.search(rf"{command.id} (\d+)\n", said)) else {}

    def logs(self, request, command):
        stdout, stderr = (by_line(request.machine.read(f"{command.folder}/{name}")) for name in ["out", "err"])
        return {"stdout": stdout, "stderr": stderr, "output": stdout + stderr}

    @toolbox("POST /process/session/{session}/exec")
    def execute_in_session(self, request, name, session):
        body = request.json({"command!": COMMAND, "runAsync": bool, "async": bool, "suppressInputEcho": bool})
        session, folder = self.find(request.sandbox.sessions, session, "session"), f"/tmp/.{secrets.token_hex(8)}"
        command = SimpleNamespace(id=str(uuid.uuid4()), text=body["command"], folder=folder)
        session.commands[command.id], is_async = command, body.get("runAsync") or body.get("async")
        prepare = f"mkdir {folder} && cd {folder} && mkfifo in && touch out err && cat >script"
        request.machine.run(prepare, body["command"].encode())
        streams = f"<>{folder + '/in' if is_async else '/dev/null'} >{folder}/out 2>{folder}/err"
        session.shell.write(f"{{ . {folder}/script; }} {streams}; echo {command.id} $?\n".encode())
        if is_async:
            return Reply(202, {"cmdId": command.id})
        self.wait_until(lambda: self.exit_code(session, command) or session.shell.status is not None, 3600)
        if not self.exit_code(session, command):
            raise Refusal(410, "the session's shell has exited")
        return {"cmdId": command.id} | self.exit_code(session, command) | self.logs(request, command)

    def command(self, request, session, command):
        session = self.find(request.sandbox.sessions, session, "session")
        return session, self.find(session.commands, command, "command")

    @toolbox("GET /process/session/{session}/command/{command}")
    def get_command(self, request, name, *names):
        session, command = self.command(request, *names)
        return {"id": command.id, "command": command.text} | self.exit_code(session, command)

    @toolbox("GET /process/session/{session}/command/{command}/logs", {"follow": {"false"}})
    def get_logs(self, request, name, *names):
        return self.logs(request, self.command(request, *names)[1])

    @toolbox("POST /process/session/{session}/command/{command}/input")
    def send_input(self, request, name, *names):
        (session, command), data = self.command(request, *names), request.json({"data!": str})["data"]
        if self.exit_code(session, command):
            raise Refusal(410, "command has already completed")
        request.machine.run(f"cat >{command.folder}/in", data.removesuffix("\n").encode() + b"\n", timeout=10)

    @toolbox("POST /files/upload", PATH)
    def upload(self, request, name):
        if not (files := [data for field, filename, data in request.form() if field == "file" and filename]):
            raise Refusal(400, "http: no such file")
        request.machine.write_as_user(self.resolve(request), files[0])
        return Reply(200)

    @toolbox("POST /files/bulk-upload")
    def upload_many(self, request, name):
        paths = {}
        for field, _, data in request.form():
            index, _, kind = field.rpartition(".")
            if kind == "path":
                paths[index] = text(data)
            elif kind == "file" and index in paths:
                request.machine.write_as_user(self.resolve(request, paths[index]), data)
            else:
                raise Refusal(400, f"{field}: missing .path metadata")
        return Reply(200)

    @toolbox("GET /files/download", PATH)
    def download(self, request, name):
        return Reply(200, request.machine.read(self.resolve(request)), {"Content-Type": "application/octet-stream"})

    @toolbox("POST /files/bulk-download")
    def download_many(self, request, name):
        body = b""
        for path in request.json({"paths!": [str]})["paths"]:
            try:
                field, kind, data = "file", "octet-stream", request.machine.read(self.resolve(request, path))
            except OSError as error:
                problem = {"statusCode": 404, "code": "FILE_NOT_FOUND", "message": f"{error.strerror}: {path}"}
                field, kind, data = "error", "json", json.dumps(problem).encode()
            escaped = quote(path, safe="")
            disposition = f'''form-data; name="{field}"; filename="{quote(path)}"; filename*=utf-8''{escaped}'''
            head = f"--{BOUNDARY}\r\nContent-Disposition: {disposition}\r\nContent-Type: application/{kind}\r\n\r\n"
            body += head.encode() + data + b"\r\n"
        headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        return Reply(200, body + f"--{BOUNDARY}--\r\n".encode(), headers)

    @toolbox("GET /files", {"path": str})
    def list_files(self, request, name):
        return [file_info(entry, request.machine.user) for entry in request.machine.list(self.resolve(request))]

    @toolbox("GET /files/info", PATH)
    def describe_file(self, request, name):
        return file_info(request.machine.stat(self.resolve(request)), request.machine.user)

    def change(self, request, *argv):
        if (result := request.machine.run([*argv, self.resolve(request)])).status:
            raise Refusal(400, text(result.stderr))

    @toolbox("POST /files/folder", {**PATH, "mode!": re.compile("[0-7]{3,4}")})
    def make_folder(self, request, name):
        self.change(request, "mkdir", "-pm", request.query["mode"])
        return Reply(201)

    @toolbox("DELETE /files", {**PATH, "recursive": bool})
    def delete_file(self, request, name):
        request.machine.stat(self.resolve(request))
        self.change(request, "rm", "-rf" if request.query.get("recursive") else "-f")
