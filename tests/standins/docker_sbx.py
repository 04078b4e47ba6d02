"""Docker Sandboxes' `sbx` command.

`command` is the program, and `environment` has a PATH that finds it. Each run is logged, and can be given a fault, as
"POST /sbx/<verb>", with the command line in `commands`. A fault's status makes it exit with 1. Commands run as `agent`,
who has sudo, unless -u says root.

Written from the command reference in docker/docs, data/sbx_cli/; the real program has not been run. The reference
gives no JSON shapes, messages or exit codes: the shapes follow programs that parse them, and the rest are guesses.
"""

import argparse
import contextlib
import json
import os
import posixpath
import re
import struct
import subprocess
import threading
from pathlib import Path

from .process import STDOUT
from .sbx_command import EXIT
from .service import Service, route, text
from .web import Refusal, Reply

SWITCH, REPEATED = {"action": "store_true"}, {"action": "append", "default": []}
ENVIRONMENT = {"-e --env": REPEATED, "--env-file": REPEATED}
CREATE = {"--name": {}, "--cpus": {"type": int}, "-m --memory": {}, "-t --template": {}, "-p --publish": REPEATED}
CREATE |= {"--deny-network": REPEATED, "--no-progress": SWITCH, "--pull": {"choices": ["always", "missing", "never"]}}
CREATE |= {"--skills": {"choices": ["off", "readonly", "readwrite"]}, **ENVIRONMENT}
EXEC = {"-i --interactive": SWITCH, "-t --tty": SWITCH, "-d --detach": SWITCH, "-u --user": {}, "-w --workdir": {}}
GRAMMAR = {
    "create": {**CREATE, "agent": {"choices": ["shell", "claude", "codex"]}, "paths": {"nargs": "*"}},
    "exec": {**EXEC, **ENVIRONMENT, "sandbox": {}, "argv": {"nargs": argparse.REMAINDER}},
    "ls": {"--json": SWITCH, "-q --quiet": SWITCH},
    "stop": {"sandboxes": {"nargs": "+"}},
    "rm": {"-f --force": SWITCH, "sandboxes": {"nargs": "+"}},
    "cp": {"source": {}, "destination": {}},
    "ports": {"sandbox": {}, "--json": SWITCH, "--publish": REPEATED, "--unpublish": REPEATED},
    "template": {"action": {"choices": ["save", "ls", "rm"]}, "names": {"nargs": "*"}},
    "version": {},
}


class Parser(argparse.ArgumentParser):
    def error(self, message):
        raise Refusal(400, message)


def frame(stream, data=b""):
    return struct.pack(">BI", stream, len(data)) + data


def exit_frame(status):
    return struct.pack(">BI", EXIT, status)


def variables(line):
    saved = [entry for path in line.env_file for entry in (line.cwd / path).read_text().splitlines()]
    entries = [entry.partition("=") for entry in saved + line.env if entry.strip() and not entry.startswith("#")]
    return {
        name: value if equals else line.environ[name]
        for name, equals, value in entries
        if equals or name in line.environ
    }


def check_memory(size):
    found = re.fullmatch(r"(\d+)(?:([kmg])i?)?b?", size.lower())
    if not found or int(found[1]) << {None: 0, "k": 10, "m": 20, "g": 30}[found[2]] < 512 << 20:
        raise Refusal(400, f"invalid memory {size!r}: the minimum is 512 MiB")


class DockerSbx(Service):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.commands, self.command = [], self.directory / "bin/sbx"
        self.command.parent.mkdir()
        program = Path(__file__).with_name("sbx_command.py")
        self.command.write_text(f'#!/bin/sh\nexec /usr/bin/python3 -IS "{program}" {self.port} "$@"\n')
        self.command.chmod(0o755)

    @property
    def environment(self):
        return {"PATH": f"{self.command.parent}:/usr/sbin:/usr/bin:/sbin:/bin"}

    def error_body(self, refusal, request):
        return refusal.message.encode()

    @route("POST /sbx/{verb}", auth=None)
    def run(self, request, verb):
        body = request.json()
        self.commands.append(body["argv"])
        if verb not in GRAMMAR:
            raise Refusal(400, f"unknown command {body['argv'][:1]} for sbx")
        parser = Parser(add_help=False, allow_abbrev=False)
        for names, how in GRAMMAR[verb].items():
            parser.add_argument(*names.split(), **how)
        line = argparse.Namespace(cwd=Path(body["cwd"]), environ=body["env"])
        (parser.parse_args if verb == "exec" else parser.parse_intermixed_args)(body["argv"][1:], line)
        output = getattr(self, f"run_{verb}")(line) or ""
        return Reply(200, output if callable(output) else frame(STDOUT, output.encode()) + exit_frame(0))

    def sandbox(self, name):
        return self.find(self.sandboxes, name, "sandbox")

    def started(self, name):
        sandbox = self.sandbox(name)
        sandbox.machine.resume()
        sandbox.state = "running"
        return sandbox

    def run_version(self, line):
        return "sbx version: v0.42.1\n"

    def run_create(self, line):
        name = line.name or f"{line.agent}-{line.cwd.name}"
        if not re.fullmatch("[a-zA-Z0-9][a-zA-Z0-9.-]+", name) or name == "default":
            raise Refusal(400, f"invalid sandbox name {name!r}")
        check_memory(line.memory or "1g")
        paths = {os.path.abspath(line.cwd / path.removesuffix(":ro")): path.endswith(":ro") for path in line.paths}
        if missing := [path for path in paths if not os.path.isdir(path)]:
            raise Refusal(400, f"workspace {missing[0]} does not exist")
        machine = {"env": variables(line), "user": "agent", "volumes": {path: path for path in paths}}
        machine["image"] = self.snapshots[line.template].image if line.template in self.snapshots else None
        if {"*", "**"} & set(line.deny_network):
            machine["host_ports"] = ()
        with self.lock:
            if name in self.sandboxes:
                raise Refusal(409, f"sandbox '{name}' already exists")
            sandbox = self.add_sandbox(name, machine, state="running", agent=line.agent)
        sandbox.machine.read_only = {path for path in paths if paths[path]}
        self.publish(sandbox, line.publish)
        return f"Created sandbox '{name}'\n"

    def feed(self, handler, process):
        with contextlib.suppress(OSError, ValueError):
            while (data := handler.connection.recv(1 << 16)) and process.write(data):
                pass
        process.close_stdin()

    def run_exec(self, line):
        """As with `docker exec`, killing the program leaves the command running."""
        machine = self.started(line.sandbox).machine
        user = {"0": "root", "1000": "agent"}.get(user := (line.user or "agent").partition(":")[0], user)
        if user not in ("root", "agent") or not line.argv:
            raise Refusal(400, "exec needs a command, and a user that exists")
        cwd = line.workdir or next(iter(machine.volumes), None)
        process = machine.spawn(line.argv, variables(line), cwd, user, terminal=line.tty)
        if line.detach or not line.interactive:
            process.close_stdin()

        def converse(handler):
            if line.interactive:
                threading.Thread(target=self.feed, args=(handler, process), daemon=True).start()
                handler.wfile.write(frame(0))
            for stream, data in process.output():
                handler.wfile.write(frame(stream, data))
            handler.wfile.write(exit_frame(process.wait().shell_status))

        return None if line.detach else converse

    def ports_of(self, sandbox):
        fixed = {"host_ip": "127.0.0.1", "protocol": "tcp"}
        return [fixed | {"host_port": to.port, "sandbox_port": port} for port, to in sandbox.machine.published.items()]

    def describe(self, sandbox):
        row = {"name": sandbox.id, "agent": sandbox.agent, "status": sandbox.state}
        return row | {"workspaces": list(sandbox.machine.volumes), "ports": self.ports_of(sandbox)}

    def run_ls(self, line):
        rows = [self.describe(sandbox) for sandbox in list(self.sandboxes.values())]
        if line.json:
            return json.dumps({"sandboxes": rows}, indent=2) + "\n"
        if line.quiet:
            return "".join(f"{row['name']}\n" for row in rows)
        return "SANDBOX  AGENT  STATUS\n" + "".join("{name}  {agent}  {status}\n".format(**row) for row in rows)

    def run_stop(self, line):
        for sandbox in map(self.sandbox, line.sandboxes):
            sandbox.machine.stop()
            sandbox.state = "stopped"

    def run_rm(self, line):
        if not line.force:
            raise Refusal(400, "removing needs a confirmation on a terminal, or --force")
        for sandbox in map(self.sandbox, line.sandboxes):
            self.remove_sandbox(sandbox)

    def run_cp(self, line):
        source, destination = (re.fullmatch(r"([\w.-]+):(.+)", end) for end in (line.source, line.destination))
        if bool(source) == bool(destination):
            raise Refusal(400, "one of the two paths must be SANDBOX:PATH")
        machine = self.started((source or destination)[1]).machine
        outside = os.path.join(line.cwd, line.destination if source else line.source)
        (stage := self.new_path()).mkdir()
        if source:
            directory, member = posixpath.split(source[2].rstrip("/"))
            subprocess.run(["tar", "-xC", stage], input=machine.pack(directory, "--", member), check=True)
            result = subprocess.run(["cp", "-a", f"{stage}/{member}", outside], capture_output=True)
            status, problem = result.returncode, result.stderr
        else:
            directory, member = posixpath.split(outside.rstrip("/"))
            archive = subprocess.run(["tar", "-cC", directory, "--", member], capture_output=True)
            script = 'stage=$(mktemp -d) && tar -xC "$stage" && cp -a "$stage/$0" "$1" && rm -rf "$stage"'
            result = machine.run(["sh", "-c", script, member, destination[2]], archive.stdout, user="root")
            status, problem = result.status, archive.stderr or result.stderr
        if status:
            raise Refusal(400, text(problem))

    def parse_port(self, words):
        if not (found := re.fullmatch(r"(?:(?:127\.0\.0\.1:)?(\d+):)?(\d+)(?:/tcp4?)?", words)):
            raise Refusal(400, f"invalid port {words!r}")
        return int(found[2]), int(found[1] or 0)

    def publish(self, sandbox, ports):
        pairs = [(sandbox.machine.publish(*pair), pair[0]) for pair in map(self.parse_port, ports)]
        return "".join(f"Published 127.0.0.1:{outside} -> {inside}/tcp\n" for outside, inside in pairs)

    def run_ports(self, line):
        sandbox = self.sandbox(line.sandbox)
        if sandbox.state != "running":
            raise Refusal(409, f"sandbox '{sandbox.id}' is not running")
        for port, _ in map(self.parse_port, line.unpublish):
            sandbox.machine.unpublish(port)
        if line.publish or line.unpublish:
            return self.publish(sandbox, line.publish)
        rows = self.ports_of(sandbox)
        return (
            json.dumps(rows) + "\n" if line.json else "".join("{host_port} {sandbox_port}\n".format(**r) for r in rows)
        )

    def run_template(self, line):
        match line.action, line.names:
            case "save", [name, tag]:
                self.record(self.snapshots, tag, image=self.sandbox(name).machine.snapshot(self.new_path()))
            case "rm", [tag]:
                del self.snapshots[self.find(self.snapshots, tag, "template").id]
            case "ls", []:
                return "".join(f"{tag}\n" for tag in self.snapshots)
            case _:
                raise Refusal(400, f"wrong number of arguments for template {line.action}")
