"""Real brokers, Redis servers and commands for a test, each in a directory of its own and gone afterwards."""

import contextlib
import glob
import json
import os
import random
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from clients import PATIENCE, Refused, Socket, http_request, request, result_of

ROOT = Path(__file__).resolve().parents[2]
OUT = Path(os.environ.get("SHOAL_OUT", ROOT / "build"))
BUILD = Path(os.environ.get("SHOAL_BUILD", OUT))
IS_SANITIZED = BUILD != OUT
SHOAL = BUILD / "bin/shoal"
AGENT = BUILD / ("tests/shoal-agent" if IS_SANITIZED else "bin/shoal-agent")
KEY = "a-key-for-tests"
CLEAN_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    # So that a sanitizer's report is never taken for a command's ordinary failure.
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
}


def eventually(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def own_address():
    """An address of the loopback range to itself, so that a restarted server finds its port free."""
    chooser = random.SystemRandom()
    return f"127.{chooser.randint(1, 254)}.{chooser.randint(1, 254)}.{chooser.randint(1, 254)}", 17462


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


def redis_command(path, *words):
    command = ["redis-cli", "-s", Path(path).name, *map(str, words)]
    done = subprocess.run(command, cwd=Path(path).parent, capture_output=True, timeout=PATIENCE, check=False)
    return done.stdout.decode(errors="replace").strip()


def end_process(process):
    process.kill()
    process.communicate()


def end_sandboxes(data):
    # Path.glob raises if the broker removes a sandbox's directory meanwhile.
    for control in glob.glob(f"{glob.escape(str(data))}/sandboxes/*/control.*"):
        with contextlib.suppress(OSError), open(os.open(control, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as fifo:
            while True:
                fifo.write(b"k")
                time.sleep(0.01)


class Redis:
    """An operator's Redis."""

    def __init__(self, directory, *options):
        directory.mkdir()
        self.directory, self.options = directory, options or ("--appendonly", "yes", "--appendfsync", "always")
        self.path = directory / "redis.sock"
        self.url = f"unix://{self.path}"
        self.start()

    def start(self):
        command = ["redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", "", *self.options]
        self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL)
        eventually(lambda: self.command("ping").startswith(("PONG", "NOAUTH")), "Redis")

    def kill(self):
        end_process(self.process)

    def command(self, *words):
        return redis_command(self.path, *words)


class Broker:
    def __init__(self, directory, *options, environment=None, program=SHOAL, user=None):
        self.data, self.log = directory / "data", directory / "serve.log"
        self.address = own_address()
        self.url = "http://{}:{}".format(*self.address)
        self.options, self.program, self.user = [str(option) for option in options], program, user
        self.environment = {**CLEAN_ENVIRONMENT, "SHOAL_API_KEY": KEY, "SHOAL_DATA_DIR": str(self.data)}
        self.environment.update(environment or {})
        self.process = None
        self.sockets = []

    def start(self):
        command = [self.program, "serve", "--listen", "{}:{}".format(*self.address), *self.options]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=subprocess.PIPE, stderr=log, user=self.user, cwd="/"
            )
        assert self.url.encode() in self.process.stdout.readline(), self.log.read_text()
        return self

    def kill(self):
        end_process(self.process)
        self.process = None

    def stop(self):
        process, self.process = self.process, None
        if not process:
            return
        process.terminate()
        try:
            process.communicate(timeout=PATIENCE)
        finally:
            if process.returncode is None:
                end_process(process)
        assert process.returncode == 0, f"the broker ended with {process.returncode}: {self.log.read_text()}"

    def crash(self, redis_too=False):
        if redis_too:
            os.kill(self.redis_pid(), signal.SIGKILL)
        self.kill()
        self.start()

    def dispose(self):
        for socket in self.sockets:
            socket.close()
        try:
            # Only a broker removes cgroups.
            if self.process and list(self.data.glob("sandboxes/*/files.*/cgroups")):
                end_sandboxes(self.data)
                eventually(lambda: not list(self.data.glob("sandboxes/*/files.*/cgroups")))
            self.stop()
        finally:
            end_sandboxes(self.data)

    def redis(self, *words):
        return redis_command(self.data / "redis/redis.sock", *words)

    def redis_pid(self):
        return int(eventually(lambda: self.redis("info", "server")).split("process_id:")[1].split()[0])

    def socket(self):
        self.sockets.append(Socket(self.address))
        return self.sockets[-1]

    def join(self, name=None, session="s", token=KEY, protocol=2, **more):
        socket = self.socket()
        role = "agent" if name else "orchestrator"
        params = {"sessionId": session, "token": token, "sandboxName": name, "role": role, "protocol": protocol}
        socket.auth = socket.call("session.auth", **params, **more)
        return socket

    def team(self, *names, **options):
        """The orchestrator's socket, with the names registered and their tokens in `tokens`."""
        lead = self.join(**options)
        lead.tokens = {name: lead.call("session.register", name=name, sandboxId="x").get("token") for name in names}
        return lead

    def post(self, body, name=None, session="s", token=KEY, protocol=1):
        headers = {"X-Session-Id": session, "X-Auth-Token": token, "X-Sandbox-Name": name}
        headers["X-Shoal-Protocol"] = protocol if protocol > 1 else None
        body = body if isinstance(body, bytes) else json.dumps(body)
        status, text = http_request(self.address, "POST", "/rpc", body, {k: v for k, v in headers.items() if v})
        return status, json.loads(text) if text else None

    def call(self, method, params=None, **who):
        return result_of(self.post(request(method, params), **who)[1])

    def health(self):
        return http_request(self.address, "GET", "/health")[0]

    def agent_environment(self, name, token=KEY):
        identity = {"SHOAL_URL": self.url, "SHOAL_SESSION": "s", "SHOAL_AGENT": name, "SHOAL_TOKEN": token}
        return {**CLEAN_ENVIRONMENT, **identity}


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        # Its clean-up also removes what has no permissions, as an overlay's work directory has none.
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="shoal-test-"))).resolve()
        self.addCleanup(end_sandboxes, self.directory / "data")
        self.environment = {**CLEAN_ENVIRONMENT, "SHOAL_DATA_DIR": str(self.directory / "data")}

    def serve(self, *options, **more):
        self.broker = Broker(self.directory, *options, **more)
        self.addCleanup(self.broker.dispose)
        self.environment = {**self.broker.environment, "SHOAL_SESSION": "s"}
        return self.broker.start()

    def operator_redis(self, *options):
        redis = Redis(self.directory / "operator", *options)
        self.addCleanup(redis.kill)
        return redis

    def nginx(self, read_timeout):
        """The address of a proxy to the broker, which buffers as nginx does by default."""
        proxy = own_address()
        paths = " ".join(
            f"{kind}_temp_path {self.directory};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        config = self.write(
            "nginx.conf",
            f"""daemon off; master_process off; pid {self.directory}/nginx.pid; events {{}}
            http {{ access_log off; {paths} server {{ listen {proxy[0]}:{proxy[1]};
                location / {{ proxy_pass {self.broker.url}; proxy_read_timeout {read_timeout}; }} }} }}""",
        )
        self.launch("nginx", "-e", "stderr", "-c", config)
        eventually((self.directory / "nginx.pid").exists)
        return proxy

    def launch(self, *command, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": self.directory}
        process = subprocess.Popen(list(map(str, command)), env=env or self.environment, **{**pipes, **options})
        self.addCleanup(lambda: process.returncode is None and end_process(process))
        return process

    def conclude(self, process, code=0, input=None):
        output, errors = process.communicate(input, timeout=4 * PATIENCE)
        self.assertEqual(process.returncode, code, f"{process.args}\n{output}\n{errors}")
        return subprocess.CompletedProcess(process.args, code, output, errors)

    def execute(self, *command, code=0, input=None, **options):
        return self.conclude(self.launch(*command, stdin=subprocess.PIPE, **options), code, input)

    def shoal(self, *words, **options):
        return self.execute(SHOAL, *words, **options)

    def shoal_json(self, command, *words, **options):
        return json.loads(self.shoal(*command.split(), "--json", *words, **options).stdout)

    def agent(self, name, *words, **options):
        return self.execute(AGENT, *words, env=self.broker.agent_environment(name), **options)

    def launch_agent(self, name, *words, **options):
        return self.launch(AGENT, *words, env=self.broker.agent_environment(name), **options)

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def write_program(self, name, script):
        self.write(name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def refusal(self, reason, function, *arguments, **keywords):
        with self.assertRaises(Refused) as caught:
            function(*arguments, **keywords)
        refused = caught.exception
        self.assertEqual(refused.code if isinstance(reason, int) else refused.reason, reason, refused)
        return refused
