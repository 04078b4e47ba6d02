"""BoxLite's Box API.

Point a client at it with BOXLITE_REST_URL (`url`, to which /v1/... is added) and BOXLITE_API_KEY. GET /v1/me gives
`prefix`, which the other paths need; set it to None for a server like `boxlite serve`.

Written from boxlite-ai/boxlite at 0068324f, openapi/box.openapi.yaml. No client of BoxLite's has been run against it.
Guesses: the exit code of a killed command, and that an image's own command never ends. Not served: private tunnels,
export, SSH, secrets, images, domains and metrics.
"""

import re
import secrets
import uuid
from functools import partial

from .boxlite_exec import Executions
from .boxlite_snapshots import NAME, Snapshots
from .service import Service, route, timestamp
from .shape import Map, Range
from .web import Refusal, Reply

UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
POLICY = {"mode!": {"enabled", "disabled"}, "allow_net": [str]}
NEW_BOX = {
    **{"name": NAME, "image": str, "cpus": float, "memory_mib": Range(128, 16384), "disk_size_gb": Range(1, 100)},
    **{"working_dir": str, "env": Map(str), "entrypoint": [str], "cmd": [str], "user": str, "detach": bool},
    **{"tty": bool, "auto_stop": Range(0), "auto_delete": Range(0), "auto_resume": bool},
    "volumes": [{"managed_volume!": str, "guest_path!": re.compile("/.+")}],
    "network": {"outbound": POLICY, "inbound": POLICY},
}
DEFAULTS = {"image": "alpine:latest", "cpus": 2, "memory_mib": 512, "auto_stop": 900, "auto_delete": 0}
DEFAULTS["auto_resume"] = True
NETWORK = {"outbound": {"mode": "enabled"}, "inbound": {"mode": "disabled"}}
STATUSES = {"configured", "running", "stopping", "stopped", "paused", "failed", "unknown"}
CODES = {400: "invalid_argument", 401: "unauthenticated", 404: "not_found", 409: "invalid_state", 408: "timeout"}
CODES |= {422: "invalid_argument", 429: "resource_exhausted", 502: "upstream_unavailable", 503: "engine_unavailable"}
TYPES = {"unauthenticated": "Auth", "engine_unavailable": "Engine", "execution_failed": "Execution"}
FEATURES = ["tty", "streaming", "snapshots", "clone", "exec_user", "inbound_update", "checkpoints"]


class BoxLite(Executions, Snapshots, Service):
    prefix = "acme/eu"
    quota = 50
    tmpfs_mounts = ("/tmp", "/run", "/dev", "/proc", "/sys")

    @property
    def environment(self):
        return {"BOXLITE_REST_URL": self.url, "BOXLITE_API_KEY": self.key}

    def error_body(self, refusal, request):
        code = refusal.code or CODES.get(refusal.status, "internal")
        if refusal.details.get("is_flat"):
            return {"statusCode": 429, "error": "Too Many Requests", "message": refusal.message, "code": code}
        kind = TYPES.get(code, code.title().replace("_", "")) + "Error"
        return {"error": {"message": refusal.message, "type": kind, "code": code, "request_id": "req_1"}}

    def dispatch(self, request):
        scope = f"/v1/{self.prefix}/" if self.prefix else "/v1/"
        if request.path in ("/v1/me", "/v1/config"):
            return super().dispatch(request)
        if not request.path.startswith(scope):
            raise Refusal(404, f"no route for {request.path}")
        request.path = request.path[len(scope) - 1 :]
        self.authorize(request)
        if not UUID.fullmatch(request.headers.get("Idempotency-Key", str(uuid.uuid4()))):
            raise Refusal(400, "Idempotency-Key must be a UUID")
        serve = partial(super().dispatch, request)
        return serve() if request.method == "GET" else self.once(request, serve, mismatch=422)

    @route("GET /v1/config", auth=None)
    def config(self, request):
        limits = {"max_cpus": 16, "max_memory_mib": 16384, "max_disk_size_gb": 100, "exec_timeout_max_seconds": 3600}
        features = {f"{name}_enabled": True for name in FEATURES}
        return {"defaults": {"cpus": 2, "memory_mib": 512, "disk_size_gb": 10}, "capabilities": limits | features}

    @route("GET /v1/me")
    def me(self, request):
        scopes = ["boxes:read", "boxes:write"]
        return {"sub": "svc_1", "principal_type": "service_account", "scopes": scopes, "path_prefix": self.prefix}

    def age(self, box):
        idle = self.now() - box.active_at
        if box.state == "running" and (0 < box.spec["auto_stop"] <= idle or (box.main and box.main.status is not None)):
            self.halt(box)
        elif box.state == "stopped" and 0 < box.spec["auto_delete"] <= idle:
            self.remove_sandbox(box)

    def halt(self, box):
        box.machine.stop()
        box.state, box.active_at, box.main, box.executions = "stopped", self.now(), None, {}

    def wake(self, box):
        with self.lock:
            box.machine.resume()
            if box.state != "running" and (argv := box.spec.get("entrypoint", []) + box.spec.get("cmd", [])):
                box.main = box.machine.spawn(argv, cwd="/")
            box.state, box.active_at = "running", self.now()
        return box

    def box(self, name):
        return self.find(self.sandboxes, name, "box")

    def running(self, name):
        if (box := self.box(name)).state != "running":
            raise Refusal(409, f"the box is {box.state}, and must be running")
        return self.wake(box)

    def stopped(self, name):
        if (box := self.box(name)).state == "running":
            raise Refusal(409, "the box is running, and must be stopped")
        return box

    def describe(self, box):
        times = {"created_at": timestamp(box.created_at), "updated_at": timestamp(box.active_at)}
        spec = {name: box.spec[name] for name in [*DEFAULTS, "network"]}
        return {"box_id": box.id, "name": box.name, "status": box.state, "pid": None, "labels": {}} | times | spec

    def add_box(self, spec, image=None):
        mounts = {mount["guest_path"]: mount["managed_volume"] for mount in spec.get("volumes", [])}
        volumes = {path: self.find(self.volumes, name, "volume").directory for path, name in mounts.items()}
        machine = {"env": spec.get("env"), "volumes": volumes, "image": image}
        if spec["network"]["outbound"]["mode"] == "disabled":
            machine["host_ports"] = ()
        with self.lock:
            if spec.get("name") and any(box.name == spec["name"] for box in self.sandboxes.values()):
                raise Refusal(409, f"a box named {spec['name']} exists", "already_exists")
            if self.alive >= self.quota:
                raise Refusal(429, f"the quota of {self.quota} boxes is used up", is_flat=True)
            fields = {"spec": spec, "state": "configured", "main": None, "executions": {}, "snapshots": {}}
            box = self.add_sandbox(secrets.token_hex(6), machine, name=spec.get("name"), **fields)
        return Reply(201, self.describe(box))

    @route("POST /boxes")
    def create(self, request):
        body = request.json({**NEW_BOX, "checkpoint_id": str})
        if "checkpoint_id" in body:
            return self.create_from_checkpoint(body)
        spec = DEFAULTS | body
        if 0 < spec["auto_stop"] < 60 or not 0.125 <= spec["cpus"] <= 16:
            raise Refusal(400, "auto_stop must be 0 or at least 60, and cpus from 0.125 to 16")
        return self.add_box(spec | {"network": NETWORK | spec.get("network", {})})

    @route("GET /boxes", {"pageSize": Range(1, 1000), "pageToken": str, "status": STATUSES})
    def list_boxes(self, request):
        rows = [box for box in list(self.sandboxes.values()) if request.query.get("status") in (None, box.state)]
        rows, cursor = self.page(rows, request.query.get("pageToken"), request.query.get("pageSize", 100))
        return {"boxes": [self.describe(box) for box in rows], "next_page_token": cursor}

    @route("GET /boxes/{id}")
    def get(self, request, name):
        return self.describe(self.box(name))

    @route("HEAD /boxes/{id}")
    def exists(self, request, name):
        self.box(name)

    @route("DELETE /boxes/{id}", {"force": bool})
    def delete(self, request, name):
        self.remove_sandbox(self.box(name) if request.query.get("force") else self.stopped(name))

    @route("POST /boxes/{id}/start")
    def start(self, request, name):
        return self.describe(self.wake(self.box(name)))

    @route("POST /boxes/{id}/stop")
    def stop(self, request, name):
        request.json({"timeout_seconds": float}, optional=True)
        self.halt(box := self.box(name))
        return self.describe(box)

    @route("POST /boxes/{id}/clone")
    def clone(self, request, name):
        box, body = self.stopped(name), request.json({"name": NAME})
        return self.add_box(box.spec | {"name": None} | body, box.machine.snapshot(self.new_path()))

    @route("POST /boxes/{id}/network/tunnel", {"port!": Range(1, 65535)})
    def tunnel(self, request, name):
        if not request.json({"isPublic": bool}, optional=True).get("isPublic", True):
            raise Refusal(400, "private tunnels are not enabled", "unsupported")
        box = self.box(name)
        if box.spec["network"]["inbound"]["mode"] != "enabled":
            raise Refusal(409, "inbound access is disabled for this box")
        return {
            "uri": f"http://127.0.0.1:{box.machine.publish(request.query['port'])}",
            "isPublic": True,
            "token": None,
        }

    @route("DELETE /boxes/{id}/network/tunnel", {"port!": Range(1, 65535)})
    def revoke_tunnel(self, request, name):
        self.box(name).machine.unpublish(request.query["port"])

    @route("PUT /boxes/{id}/network/inbound")
    def set_inbound(self, request, name):
        box, policy = self.box(name), request.json({"mode!": POLICY["mode!"]})
        box.spec = box.spec | {"network": box.spec["network"] | {"inbound": policy}}
        return policy

    def describe_volume(self, volume):
        return {"id": volume.id, "name": volume.name, "state": "ready", "created_at": timestamp(volume.created_at)}

    @route("POST /volumes")
    def create_volume(self, request):
        name = f"vol_{secrets.token_hex(6)}"
        label = request.json({"name": re.compile("[a-zA-Z0-9][a-zA-Z0-9_.-]+")}, optional=True).get("name", name)
        if any(volume.name == label for volume in self.volumes.values()):
            raise Refusal(400, f"a volume named {label} exists", "already_exists")
        return Reply(201, self.get_volume(request, self.add_volume(name, name=label).id))

    @route("GET /volumes")
    def list_volumes(self, request):
        return {"volumes": [self.describe_volume(volume) for volume in self.volumes.values()]}

    @route("GET /volumes/{id}")
    def get_volume(self, request, name):
        volume = self.describe_volume(self.find(self.volumes, name, "volume"))
        return volume | {"updated_at": volume["created_at"]}

    @route("DELETE /volumes/{id}", {"force": bool})
    def delete_volume(self, request, name):
        if name in self.volumes or not request.query.get("force"):
            del self.volumes[self.find(self.volumes, name, "volume").id]
