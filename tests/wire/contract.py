"""What the tests of the provider contract share. A provider's own case says how to get a sandbox of it."""

import base64
import json
import os
import secrets
from types import SimpleNamespace

from engine import IMAGE, Engine, make_root
from harness import KEY, Case


def encode(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


class Contract(Case):
    provider = None

    def arrange(self):
        """The parameters that every sandbox gets, and the broker's environment."""
        return {}, {}

    def setUp(self):
        super().setUp()
        params, environment = self.arrange()
        self.params = {"provider": self.provider, **params}
        self.flags = [word for name, value in self.params.items() for word in (f"--{name}", value)]
        self.serve(environment=environment)
        del self.environment["SHOAL_SESSION"]
        self.connect()

    def connect(self):
        self.api = self.broker.socket()
        self.api.call("session.auth", token=KEY, protocol=2)

    def needs(self, capability, attempt):
        """True if the provider declares it. Otherwise it must refuse the attempt, and not fake it."""
        [declared] = [
            each["capabilities"]
            for each in self.api.call("provider.list")["providers"]
            if each["name"] == self.provider
        ]
        if capability not in declared:
            self.refusal("unsupported", attempt)
        return capability in declared

    def needs_limits(self):
        if os.geteuid() != 0 and "cannot enforce" in self.shoal("doctor").stdout:
            self.skipTest("this user has no cgroup of its own")

    def create(self, name="box", **params):
        return self.api.call("sandbox.create", name=name, **{**self.params, **params})

    def do(self, method, name="box", **params):
        return self.api.call(f"sandbox.{method}", name=name, **params)

    def exec(self, command, name="box", **params):
        result = self.do("exec", name, command=command, **params)
        return SimpleNamespace(
            out=base64.b64decode(result["stdout"]),
            err=base64.b64decode(result["stderr"]),
            code=result.get("exitCode"),
            raw=result,
        )

    def say(self, command, name="box", **params):
        done = self.exec(command, name, **params)
        self.assertEqual(done.code, 0, done)
        return done.out.decode().strip()

    def start(self, command, **params):
        return self.do("execStart", command=command, execId=secrets.token_hex(16), **params)["execId"]

    def read(self, exec_id, offset=0, until=None, **params):
        """Output up to a text or to the end, with the last answer."""
        output = b""
        while True:
            answer = self.do("execStream", execId=exec_id, offset=offset, wait=10000, **params)
            output += b"".join(base64.b64decode(piece["data"]) for piece in answer["pieces"])
            offset = answer["offset"]
            if "ending" in answer or (until and until in output):
                return output, answer

    def events(self, pattern, session="@sandboxes"):
        return self.api.call("events.read", sessionId=session, types=pattern)["events"]

    def spawn(self, name, script, *flags, **options):
        return self.shoal("spawn", name, *self.flags, *flags, "--", "sh", "-c", script, **options)

    def end_of(self, name, code=0):
        [end] = json.loads(self.shoal("wait", name, "--json", code=code).stdout)["completions"]
        return end


class OnLocal(Contract):
    provider = "local"


class OnLocalImage(Contract):
    provider = "local"

    def arrange(self):
        return {"image": str(make_root(self.directory / "image"))}, {}


class OnDocker(Contract):
    provider = "docker"

    def arrange(self):
        self.engine = Engine(self)
        return {"image": IMAGE}, {"DOCKER_HOST": self.engine.host}


class OnProcess(Contract):
    provider = "process"
