"""Fly.io Machines.

Point a client at it with FLY_API_HOSTNAME (`url`, to which /v1/apps/... is added), FLY_API_TOKEN and FLY_APP_NAME.
A request with the header fly-force-instance-id goes to that machine's first service, as on <app>.fly.dev.

The main process really runs: without a command that lasts, a machine stops at once. A start after a stop resets its
files, unless guest.persist_rootfs says otherwise.

Written from superfly/docs: the machine routes of api/machines/openapi.json at 1ed324a4, and the prose in machines/api/
at 5c22c8ce for the config and volumes. No client of Fly's has been run against it. The sizes at which exec answers 413,
and its timeout's default and 408, are guesses. Not served: leases, updates, restart policies and volume snapshots.
"""

import base64
import json
import re
import secrets
import shlex

from .service import Service, route, text, timestamp
from .shape import Map, Range, check
from .web import Refusal, Reply, forward

APP = "/v1/apps/{app}"
ABSOLUTE, REGION, PORT = re.compile("/.+"), re.compile("[a-z]{3}"), Range(1, 65535)
GUEST = {
    "cpu_kind": {"shared", "performance"},
    "cpus": {1, 2, 4, 6, 8, 10, 12, 14, 16},
    "memory_mb": Range(256, 128 << 10),
    "persist_rootfs": {"never", "restart", "always"},
}
SERVICE = {
    "protocol!": {"tcp", "udp"},
    "internal_port!": PORT,
    "ports": [{"port": PORT, "handlers": [{"http", "tcp", "tls"}], "force_https": bool}],
    "autostart": bool,
    "autostop": object,
}
CONFIG = {
    "image!": re.compile(r"\S+"),
    "env": Map(str),
    "metadata": Map(str),
    "guest": GUEST,
    "init": {"exec": [str], "entrypoint": [str], "cmd": [str], "tty": bool, "swap_size_mb": Range(0)},
    "files": [{"guest_path!": ABSOLUTE, "raw_value!": re.compile("[A-Za-z0-9+/]*={0,2}"), "mode": Range(0)}],
    "mounts": [{"volume!": str, "path!": ABSOLUTE, "name": str}],
    "services": [SERVICE],
    "auto_destroy": bool,
    "restart": {"policy!": {"no", "on-failure", "always"}, "max_retries": Range(0)},
    "dns": {"skip_registration": bool},
}
NEW_MACHINE = {"config!": CONFIG, "name": str, "region": REGION, "skip_launch": bool, "skip_service_registration": bool}
NEW_VOLUME = {"name!": re.compile("[a-z0-9_]{1,30}"), "region": REGION, "size_gb": Range(1, 500), "compute": GUEST}
NEW_VOLUME |= {"encrypted": bool, "require_unique_zone": bool, "auto_backup_enabled": bool}
LIST = {"state": [str], "region": str, "include_deleted": bool, "summary": bool, "limit": Range(1, 1000), "cursor": str}
SETTLED = {"started", "stopped", "suspended", "failed", "destroyed"}
WAIT = {"state": [SETTLED | {"settled"}], "timeout": Range(1, 60), "instance_id": str, "version": str}
OK = {"ok": True}


class Fly(Service):
    app = "stand-in"
    region = "ord"
    exec_bytes_max = 1 << 20  # Of a request, and of a reply.
    rate = None  # Requests a second for each action on each machine. Fly allows 1, in bursts of 3.

    def __init__(self, **settings):
        self.allowances = {}
        super().__init__(**settings)

    @property
    def environment(self):
        return {"FLY_API_HOSTNAME": self.url, "FLY_API_TOKEN": self.key, "FLY_APP_NAME": self.app}

    def error_body(self, refusal, request):
        return {"error": refusal.message} | ({"status": refusal.code} if refusal.code else {})

    def authorize(self, request):
        super().authorize(request)
        if request.path.split("/")[3] != self.app:
            raise Refusal(404, "app not found")
        if self.rate:
            self.limit_rate(request)

    def limit_rate(self, request):
        is_read = request.method == "GET" and re.search(r"/machines/\w+$", request.path)
        rate, burst = (5 * self.rate, 10) if is_read else (self.rate, 3)
        with self.lock:
            left, since = self.allowances.get((request.method, request.path), (burst, 0))
            left = min(burst, left + (self.now() - since) * rate)
            if left < 1:
                raise Refusal(429, "resource_exhausted: rate limit exceeded")
            self.allowances[request.method, request.path] = (left - 1, self.now())

    def dispatch(self, request):
        if not (name := request.headers.get("fly-force-instance-id")):
            return super().dispatch(request)
        sandbox = self.sandboxes.get(name)
        if not sandbox or sandbox.state != "started" or not sandbox.config.get("services"):
            raise Refusal(502, "no machine serves this")
        return forward(request, sandbox.machine, sandbox.config["services"][0]["internal_port"], request.target)

    def age(self, sandbox):
        if sandbox.state == "started" and (not sandbox.main or sandbox.main.status is not None):
            self.halt(sandbox)

    def halt(self, sandbox):
        if sandbox.config.get("auto_destroy"):
            self.destroy(sandbox)
        else:
            self.move(sandbox, "stopping", "stopped", sandbox.machine.stop)

    def destroy(self, sandbox):
        sandbox.is_doomed = True
        self.move(sandbox, "destroying", "destroyed", lambda: self.remove_sandbox(sandbox))

    def boot(self, sandbox):
        config, init = sandbox.config, sandbox.config.get("init", {})
        if config.get("guest", {}).get("persist_rootfs", "never") == "never":
            sandbox.machine.restore()
        sandbox.machine.resume()
        argv = init.get("exec") or init.get("entrypoint", []) + init.get("cmd", []) or ["/bin/bash"]
        try:
            for file in config.get("files", []):
                sandbox.machine.write(file["guest_path"], base64.b64decode(file["raw_value"] + "=="))
            sandbox.main = sandbox.machine.spawn(argv, cwd="/")
            sandbox.main.close_stdin()
        except OSError:
            sandbox.main = None

    def machine(self, name):
        if not (sandbox := self.sandboxes.get(name) or self.departed.get(name)):
            raise Refusal(404, "machine not found")
        return sandbox

    def describe(self, sandbox):
        names = {"id": sandbox.id, "name": sandbox.name, "instance_id": sandbox.version, "region": sandbox.region}
        times = {"created_at": timestamp(sandbox.created_at), "updated_at": timestamp(sandbox.active_at)}
        return names | times | {"state": sandbox.state, "config": sandbox.config, "private_ip": "fdaa::2", "events": []}

    def holder_of(self, volume):
        holders = (row for row in list(self.sandboxes.values()) if volume.directory in row.machine.volumes.values())
        return next((row.id for row in holders), None)

    def mounts_of(self, config, region):
        if len(config.get("mounts", [])) > 1:
            raise Refusal(400, "a machine may mount only one volume")
        for mount in config.get("mounts", []):
            volume = self.volumes.get(mount["volume"])
            if not volume or volume.region != region:
                raise Refusal(400, f"volume {mount['volume']} not found in region {region}")
            if holder := self.holder_of(volume):
                raise Refusal(412, f"volume already claimed by machine {holder}")
            yield mount["path"], volume.directory

    @route(f"GET {APP}")
    def get_app(self, request, app):
        return {"id": app, "name": app, "status": "deployed", "organization": {"name": "Personal", "slug": "personal"}}

    @route(f"POST {APP}/machines")
    def create(self, request, app):
        body, name = request.json(NEW_MACHINE), secrets.token_hex(7)
        config, region = body["config"], body.get("region", self.region)
        if config.get("guest", {}).get("memory_mb", 0) % 256:
            raise Refusal(400, "invalid config.guest.memory_mb, must be a multiple of 256")
        with self.lock:
            if any(row.name == body.get("name") for row in self.sandboxes.values()):
                raise Refusal(409, "already_exists: unique machine name violation")
            machine = {"env": config.get("env"), "volumes": dict(self.mounts_of(config, region))}
            fields = {"config": config, "region": region, "version": secrets.token_hex(13).upper(), "main": None}
            sandbox = self.add_sandbox(name, machine, name=body.get("name", name), state="created", **fields)
            if body.get("skip_launch"):
                self.move(sandbox, "created", "stopped")
            else:
                self.move(sandbox, "created", "started", lambda: self.boot(sandbox))
            return self.describe(sandbox)

    @route(f"GET {APP}/machines", object)
    def list_machines(self, request, app):
        request.check_query(LIST | {name: str for name in request.query if name.startswith("metadata.")})
        query, cursor = request.query, None
        labels = {name.removeprefix("metadata."): value for name, value in query.items() if name not in LIST}
        rows = [*self.sandboxes.values(), *(self.departed.values() if query.get("include_deleted") else [])]
        rows = [row for row in rows if row.state in query.get("state", [row.state])]
        rows = [row for row in rows if row.region == query.get("region", row.region)]
        rows = [row for row in rows if labels.items() <= row.config.get("metadata", {}).items()]
        if "cursor" in query or "limit" in query:
            check(query.get("limit"), LIST["limit"], "query.limit")
            rows, cursor = self.page(rows, query.get("cursor"), query["limit"])
        return Reply(200, [self.describe(row) for row in rows], {"fly-next-cursor": cursor} if cursor else {})

    @route(f"GET {APP}/machines/{{id}}")
    def get(self, request, app, name):
        return self.describe(self.machine(name))

    @route(f"GET {APP}/machines/{{id}}/wait", WAIT)
    def wait(self, request, app, name):
        sandbox, query = self.machine(name), request.query
        states, version = query.get("state", ["started"]), query.get("version", query.get("instance_id"))
        if version != sandbox.version and (version or "stopped" in states):
            raise Refusal(400, "the machine's instance_id is required")
        states = SETTLED if "settled" in states else states
        if not self.wait_until(lambda: sandbox.state in states, query.get("timeout", 60)):
            raise Refusal(408, f"deadline_exceeded: machine failed to reach desired state, currently {sandbox.state}")
        return OK

    @route(f"DELETE {APP}/machines/{{id}}", {"force": bool})
    def delete(self, request, app, name):
        sandbox = self.machine(name)
        if not sandbox.is_doomed:
            if not request.query.get("force"):
                self.require_state(sandbox, "stopped", "suspended", "failed")
            self.destroy(sandbox)
        return OK

    def require_state(self, sandbox, *states):
        if sandbox.state not in states:
            raise Refusal(412, f"failed_precondition: machine is {sandbox.state}, not {' or '.join(states)}")
        return sandbox

    @route(f"POST {APP}/machines/{{id}}/start")
    def start(self, request, app, name):
        sandbox = self.require_state(self.machine(name), "started", "stopped", "suspended")
        if (previous := sandbox.state) != "started":
            action = sandbox.machine.resume if previous == "suspended" else lambda: self.boot(sandbox)
            self.move(sandbox, "starting", "started", action)
        return {"previous_state": previous, "migrated": False, "new_host": ""}

    @route(f"POST {APP}/machines/{{id}}/stop")
    def stop(self, request, app, name):
        request.json({"signal": str, "timeout": str}, optional=True)
        self.halt(self.require_state(self.machine(name), "started", "stopped", "suspended"))
        return OK

    @route(f"POST {APP}/machines/{{id}}/suspend")
    def suspend(self, request, app, name):
        sandbox = self.require_state(self.machine(name), "started")
        self.move(sandbox, "suspending", "suspended", sandbox.machine.pause)
        return OK

    @route(f"POST {APP}/machines/{{id}}/exec")
    def execute(self, request, app, name):
        body = request.json({"command": [str], "cmd": str, "stdin": str, "timeout": Range(0)})
        machine = self.require_state(self.machine(name), "started").machine
        if len(request.body) > self.exec_bytes_max:
            raise Refusal(413, "exec request rejected: payload too large", "exec_request_too_large")
        if not (argv := body.get("command") or shlex.split(body.get("cmd", ""))):
            raise Refusal(400, "command is required")
        try:
            result = machine.run(argv, body.get("stdin", "").encode(), cwd="/", timeout=body.get("timeout") or 60)
        except OSError as error:
            raise Refusal(412, f"failed_precondition: {error.strerror}") from None
        if result.timed_out:
            raise Refusal(408, "deadline_exceeded: the command timed out")
        reply = {"stdout": text(result.stdout), "stderr": text(result.stderr)}
        reply |= {"exit_code": max(result.status, 0), "exit_signal": max(-result.status, 0)}
        if len(json.dumps(reply)) > self.exec_bytes_max:
            raise Refusal(413, "exec output too large", "exec_output_too_large")
        return {name: value for name, value in reply.items() if value}

    @route(f"POST {APP}/volumes")
    def create_volume(self, request, app):
        body = request.json(NEW_VOLUME)
        fields = {"name": body["name"], "region": body.get("region", self.region), "size_gb": body.get("size_gb", 3)}
        return self.get_volume(request, app, self.add_volume("vol_" + secrets.token_hex(8), **fields).id)

    @route(f"GET {APP}/volumes", {"summary": bool})
    def list_volumes(self, request, app):
        return [self.get_volume(request, app, name) for name in list(self.volumes)]

    @route(f"GET {APP}/volumes/{{id}}")
    def get_volume(self, request, app, name):
        if not (volume := self.volumes.get(name)):
            raise Refusal(404, "volume not found")
        fields = {field: getattr(volume, field) for field in ["id", "name", "region", "size_gb"]}
        fields["created_at"] = timestamp(volume.created_at)
        return fields | {"state": "created", "encrypted": True, "attached_machine_id": self.holder_of(volume)}

    @route(f"DELETE {APP}/volumes/{{id}}")
    def delete_volume(self, request, app, name):
        if (volume := self.get_volume(request, app, name))["attached_machine_id"]:
            raise Refusal(412, f"failed_precondition: volume is bound to machine {volume['attached_machine_id']}")
        del self.volumes[name]
        return volume | {"state": "destroyed"}
