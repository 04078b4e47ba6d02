"""E2B, and agent-next sbx, which speaks its protocol.

Point a client at it with E2B_API_URL and E2B_SANDBOX_URL (both `url`) and E2B_API_KEY. A sandbox's daemon and ports are
chosen by the headers E2b-Sandbox-Id and E2b-Sandbox-Port, or by a Host of <port>-<id>.<domain>. Commands run as `user`,
who cannot write to /, /root or /opt, unless `root` is asked for.

Written from e2b-dev/E2B at b8029973: spec/openapi.yml and spec/envd/. The /v2 forms of create and connect are newer
than that, and follow the `e2b` SDK, which tests/interop runs against this.
"""

import re
import secrets
import uuid
from urllib.parse import parse_qsl, unquote

from . import envd
from .service import Service, route, timestamp
from .shape import Map, Nullable, Range
from .web import Refusal, Reply, forward

SECONDS = Range(0)
NETWORK = {"allowPublicTraffic": bool, "allowOut": [str], "denyOut": [str], "maskRequestHost": str, "rules": dict}
NEW_SANDBOX = {
    "templateID!": str,
    "timeout": SECONDS,
    "autoPause": bool,
    "autoPauseMemory": bool,
    "autoResume": {"enabled!": bool},
    "allow_internet_access": bool,
    "network": NETWORK,
    "metadata": Map(str),
    "envVars": Map(str),
    "mcp": Nullable(dict),
    "iam": dict,
    "volumeMounts": [{"name!": str, "path!": re.compile("/.+")}],
}
PAGE = {"limit": Range(1, 100), "nextToken": str}
LIST = {**PAGE, "metadata": str, "state": [{"running", "paused"}], "order": {"asc", "desc"}, "template": str}


class E2B(envd.Envd, Service):
    key = "e2b_" + "5e" * 20
    templates = ("base",)
    timeout_max = 24 * 3600  # The Pro plan's; the free one's is an hour.
    quota = 100  # Sandboxes running at once.

    @property
    def domain(self):
        return f"e2b.localhost:{self.port}"

    @property
    def environment(self):
        return {"E2B_API_KEY": self.key, "E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url}

    def authorize(self, request):
        if request.headers.get("X-API-Key") != self.key:
            raise Refusal(401, "Invalid API key")

    def error_body(self, refusal, request):
        if request.path.startswith(("/process.", "/filesystem.")) and refusal.status != 502:
            return envd.connect_error(refusal)
        return {"code": refusal.status, "message": refusal.message}

    def address(self, request):
        if found := re.match(r"(\d+)-(\w+)\.", request.headers.get("Host", "")):
            return found[2], found[1]
        return request.headers.get("E2b-Sandbox-Id"), request.headers.get("E2b-Sandbox-Port", "")

    def reach(self, request):
        name, port = self.address(request)
        if not name or not port.isdigit():
            raise Refusal(400, "Invalid host: no sandbox id and port")
        sandbox = self.sandboxes.get(name)
        if sandbox and sandbox.state == "paused" and sandbox.spec.get("autoResume", {}).get("enabled"):
            self.wake(sandbox, 300)
        if not sandbox or sandbox.state != "running":
            raise Refusal(502, "The sandbox was not found")
        return sandbox

    def dispatch(self, request):
        port = self.address(request)[1]
        if port and port != str(envd.PORT):
            return forward(request, self.reach(request).machine, int(port), request.target)
        return super().dispatch(request)

    def age(self, sandbox):
        if sandbox.state == "running" and self.now() >= sandbox.end_at:
            if sandbox.spec.get("autoPause"):
                self.put_to_sleep(sandbox, sandbox.spec.get("autoPauseMemory", True))
            else:
                self.remove_sandbox(sandbox)

    def remove_sandbox(self, sandbox):
        sandbox.epoch += 1
        super().remove_sandbox(sandbox)

    def put_to_sleep(self, sandbox, keeps_memory):
        sandbox.state, sandbox.epoch = "paused", sandbox.epoch + 1
        (sandbox.machine.pause if keeps_memory else sandbox.machine.stop)()

    def wake(self, sandbox, timeout):
        self.check_quota()
        sandbox.end_at = self.end_after(timeout)
        sandbox.machine.resume()
        sandbox.state, sandbox.timeout = "running", timeout

    def check_quota(self):
        if sum(sandbox.state == "running" for sandbox in list(self.sandboxes.values())) >= self.quota:
            raise Refusal(429, f"You have reached the maximum number of concurrent sandboxes ({self.quota})")

    def end_after(self, timeout):
        if timeout > self.timeout_max:
            raise Refusal(400, f"Timeout cannot be greater than {self.timeout_max // 3600} hours")
        return self.now() + timeout

    def sandbox(self, name, must_run=False):
        sandbox = self.find(self.sandboxes, name, "sandbox")
        if must_run and sandbox.state != "running":
            raise Refusal(404, f"sandbox {name} is not running")
        return sandbox

    def identity(self, sandbox):
        template = sandbox.spec["templateID"]
        return {"sandboxID": sandbox.id, "templateID": template, "clientID": "6532622b", "envdVersion": "0.6.4"}

    def access(self, sandbox):
        token = {"envdAccessToken": sandbox.token} if sandbox.token else {}
        return self.identity(sandbox) | {"domain": self.domain, **token}

    def listed(self, sandbox):
        times = {"startedAt": timestamp(sandbox.created_at), "endAt": timestamp(sandbox.end_at)}
        given = {name: sandbox.spec[name] for name in ["metadata", "volumeMounts"] if name in sandbox.spec}
        size = {"cpuCount": 2, "memoryMB": 512, "diskSizeMB": 10240}
        return self.identity(sandbox) | times | given | size | {"state": sandbox.state}

    def image_of(self, template):
        if template in self.templates:
            return None
        return self.find(self.snapshots, template if ":" in template else f"{template}:default", "template").image

    def mounts_of(self, spec):
        directories = {volume.name: volume.directory for volume in self.volumes.values()}
        for mount in spec.get("volumeMounts", []):
            if mount["name"] not in directories:
                raise Refusal(400, f"volume '{mount['name']}' not found")
        return {mount["path"]: directories[mount["name"]] for mount in spec.get("volumeMounts", [])}

    def launch(self, spec, timeout, is_secure):
        if spec.get("autoResume", {}).get("enabled") and not spec.get("autoPause"):
            raise Refusal(400, "autoResume needs autoPause")
        machine = {"env": spec.get("envVars"), "user": "user", "volumes": self.mounts_of(spec)}
        machine["image"] = self.image_of(spec["templateID"])
        if spec.get("allow_internet_access") is False or "0.0.0.0/0" in spec.get("network", {}).get("denyOut", []):
            machine["host_ports"] = ()
        fields = {"spec": spec, "state": "running", "timeout": timeout, "end_at": self.end_after(timeout), "epoch": 0}
        fields |= {"token": secrets.token_hex(32) if is_secure else None, "processes": []}
        with self.lock:
            self.check_quota()
            return Reply(201, self.access(self.add_sandbox("i" + secrets.token_hex(10), machine, **fields)))

    @route("POST /v2/sandboxes")
    def create(self, request):
        spec = request.json(NEW_SANDBOX)
        return self.launch(spec, spec.get("timeout", 300), is_secure=True)

    @route("POST /sandboxes")
    def create_as_before(self, request):
        spec = request.json({**NEW_SANDBOX, "secure": bool})
        return self.launch(spec, spec.get("timeout", 15), spec.get("secure"))

    def matching(self, query, states):
        labels = {unquote(name): unquote(value) for name, value in parse_qsl(query.get("metadata", ""))}
        if query.get("metadata") and not labels:
            raise Refusal(400, "invalid key value pair in the metadata filter")
        for sandbox in list(self.sandboxes.values()):
            has_template = query.get("template") in (None, sandbox.spec["templateID"])
            if sandbox.state in states and has_template and labels.items() <= sandbox.spec.get("metadata", {}).items():
                yield sandbox

    def paged(self, request, rows, describe):
        query = request.query
        rows, cursor = self.page(rows, query.get("nextToken"), query.get("limit", 100), query.get("order") != "asc")
        return Reply(200, [describe(row) for row in rows], {"X-Next-Token": cursor} if cursor else {})

    @route("GET /v2/sandboxes", LIST)
    def list_all(self, request):
        states = request.query.get("state", ["running", "paused"])
        return self.paged(request, self.matching(request.query, states), self.listed)

    @route("GET /sandboxes", {"metadata": str})
    def list_running(self, request):
        return [self.listed(sandbox) for sandbox in self.matching(request.query, ["running"])]

    @route("GET /sandboxes/{id}")
    def get(self, request, name):
        sandbox = self.sandbox(name)
        lifecycle = {"onTimeout": "pause" if sandbox.spec.get("autoPause") else "kill"}
        lifecycle["autoResume"] = sandbox.spec.get("autoResume", {}).get("enabled", False)
        return self.listed(sandbox) | self.access(sandbox) | {"lifecycle": lifecycle}

    @route("DELETE /sandboxes/{id}")
    def kill(self, request, name):
        self.remove_sandbox(self.sandbox(name))

    @route("POST /sandboxes/{id}/pause")
    def pause(self, request, name):
        sandbox, body = self.sandbox(name), request.json({"memory": bool}, optional=True)
        if sandbox.state == "paused":
            raise Refusal(409, f"sandbox {name} is already paused")
        self.put_to_sleep(sandbox, body.get("memory", True))

    @route("POST /sandboxes/{id}/resume")
    def resume(self, request, name):
        sandbox, body = self.sandbox(name), request.json({"timeout": SECONDS, "autoPause": bool})
        if sandbox.state == "running":
            raise Refusal(409, f"sandbox {name} is already running")
        self.wake(sandbox, body.get("timeout", 15))
        return Reply(201, self.access(sandbox))

    @route("POST /sandboxes/{id}/connect")
    @route("POST /v2/sandboxes/{id}/connect")
    def connect(self, request, name):
        is_new = request.path.startswith("/v2")
        timeout = request.json({"timeout" if is_new else "timeout!": SECONDS}, optional=is_new).get("timeout", 300)
        sandbox = self.sandbox(name)
        if sandbox.state == "paused":
            self.wake(sandbox, timeout)
            return Reply(201, self.access(sandbox))
        sandbox.end_at = max(sandbox.end_at, self.end_after(timeout))
        return self.access(sandbox)

    @route("POST /sandboxes/{id}/timeout")
    def set_timeout(self, request, name):
        sandbox, timeout = self.sandbox(name, must_run=True), request.json({"timeout!": SECONDS})["timeout"]
        sandbox.end_at, sandbox.timeout = self.end_after(timeout), timeout

    @route("POST /sandboxes/{id}/refreshes")
    def refresh(self, request, name):
        sandbox, body = self.sandbox(name, must_run=True), request.json({"duration": Range(0, 3600)}, optional=True)
        sandbox.end_at = max(sandbox.end_at, self.now() + body.get("duration", 15))

    def snapshot_info(self, snapshot):
        return {"snapshotID": snapshot.id, "names": [snapshot.id] if "/" in snapshot.id else []}

    @route("POST /sandboxes/{id}/snapshots")
    def snapshot(self, request, name):
        sandbox, body = self.sandbox(name, must_run=True), request.json({"name": str})
        template = f"team/{body['name']}" if "name" in body else secrets.token_hex(10)
        image = sandbox.machine.snapshot(self.new_path())
        return Reply(201, self.snapshot_info(self.record(self.snapshots, f"{template}:default", image=image, of=name)))

    @route("GET /snapshots", {**PAGE, "sandboxID": str})
    def list_snapshots(self, request):
        rows = [row for row in self.snapshots.values() if request.query.get("sandboxID") in (None, row.of)]
        return self.paged(request, rows, self.snapshot_info)

    @route("DELETE /templates/{id}")
    def delete_snapshot(self, request, name):
        del self.snapshots[self.find(self.snapshots, name if ":" in name else f"{name}:default", "template").id]

    def volume(self, name):
        if name not in self.volumes:
            raise Refusal(404, f"volume {name} not found")
        return {"volumeID": name, "name": self.volumes[name].name}

    @route("POST /volumes")
    def create_volume(self, request):
        name = request.json({"name!": re.compile("[a-zA-Z0-9_-]+")})["name"]
        if any(volume.name == name for volume in self.volumes.values()):
            raise Refusal(400, f"volume '{name}' already exists")
        return Reply(201, self.get_volume(request, self.add_volume(str(uuid.uuid4()), name=name).id))

    @route("GET /volumes")
    def list_volumes(self, request):
        return [self.volume(name) for name in self.volumes]

    @route("GET /volumes/{id}")
    def get_volume(self, request, name):
        return self.volume(name) | {"token": secrets.token_hex(16)}

    @route("DELETE /volumes/{id}")
    def delete_volume(self, request, name):
        del self.volumes[self.volume(name)["volumeID"]]


class AgentNextSbx(E2B):
    """Has no volumes, and counts a timeout from the last activity. Its variables begin with SBX_, not E2B_.

    Written from second-hand notes: the server is closed and has no specification. Nothing shows that it serves the /v2
    forms of create and connect, or snapshots, so this does not.
    """

    quota = 20  # A free key's is 2.

    @property
    def environment(self):
        return {"SBX_API_KEY": self.key, "SBX_API_URL": self.url, "SBX_SANDBOX_URL": self.url}

    def dispatch(self, request):
        is_absent = re.match(r"\w+ /(volumes|(sandboxes/\w+/)?snapshots)|POST /v2/", f"{request.method} {request.path}")
        if is_absent and not self.address(request)[0]:
            raise Refusal(404, f"no route for {request.method} {request.path}")
        return super().dispatch(request)

    def reach(self, request):
        sandbox = super().reach(request)
        sandbox.end_at = max(sandbox.end_at, self.now() + sandbox.timeout)
        return sandbox
