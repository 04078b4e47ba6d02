"""InstaBox.

Point a client at it with INSTABOX_API_URL (`url`, to which /v1/... is added) and INSTABOX_API_KEY.

Written second-hand, from a third party's client (agent-next/sandbank, packages/instabox/src/ at 4746d6cb), and checked
against a second such client, which has PATCH. Guesses: that commands run as root, the most rows in a page, the statuses
of successes other than 202, the default lifetime, the route that deletes a snapshot, and every error code but
operation_conflict.
"""

import re
import secrets
from functools import partial

from .service import Service, route, text, timestamp
from .shape import Map, Range
from .web import Refusal, Reply

MIB = 1 << 20
NAME = re.compile("[a-z0-9][a-z0-9-]{0,62}")
NEW_MACHINE = {"name!": NAME, "templateId": str, "snapshotId": str, "timeoutSeconds": Range(60, 86400)}
NEW_MACHINE |= {"onTimeout": {"pause", "kill"}, "metadata": Map(str), "vault": bool}
EXEC = {"cmd!": str, "cwd": str, "envs": Map(str), "stdin": str, "timeoutSeconds": Range(1, 600)}
CODES = {400: "invalid_request", 401: "unauthorized", 404: "not_found", 409: "invalid_state", 429: "rate_limited"}
# The state that each needs, the one that it passes through, the one that it ends in, and the machine's method.
ACTIONS = {
    "suspend": ("running", "suspending", "suspended", "pause"),
    "resume": ("suspended", "resuming", "running", "resume"),
    "stop": ("running", "stopping", "stopped", "stop"),
    "start": ("stopped", "starting", "running", "resume"),
}


class InstaBox(Service):
    templates = ("universal",)
    failing_operations = 0  # How many of the next creations end as `failed`.

    def __init__(self, **settings):
        self.operations = {}
        super().__init__(**settings)

    @property
    def environment(self):
        return {"INSTABOX_API_URL": self.url, "INSTABOX_API_KEY": self.key}

    def authorize(self, request):
        if request.headers.get("X-API-Key") != self.key:
            raise Refusal(401, "invalid API key")

    def error_body(self, refusal, request):
        error = {"code": refusal.code or CODES.get(refusal.status, "internal"), "message": refusal.message}
        error |= {"requestId": "req_1", "retryable": refusal.status in (429, 503), "operationId": None}
        return {"error": error | refusal.details}

    def dispatch(self, request):
        serve = partial(super().dispatch, request)
        if request.method == "GET" or request.path.endswith(("/exec", "/ports")):
            return serve()
        self.authorize(request)
        if not request.headers.get("Idempotency-Key"):
            raise Refusal(400, "Idempotency-Key is required")
        return self.once(request, serve)

    def age(self, sandbox):
        if sandbox.state == "running" and self.now() >= sandbox.end_at:
            self.destroy(sandbox) if sandbox.spec.get("onTimeout") == "kill" else self.act(sandbox, "suspend")

    def begin(self, sandbox, kind, passing, final, action=None):
        operation = self.record(self.operations, f"op_{secrets.token_hex(8)}", sandbox=sandbox, kind=kind, final=final)
        with self.lock:
            self.move(sandbox, passing, final, action)
            operation.arrive, sandbox.operation = sandbox.arrive, operation.id
            return Reply(202, self.describe_operation(operation))

    def act(self, sandbox, kind):
        _, passing, final, method = ACTIONS[kind]
        sandbox.end_at = self.now() + sandbox.lifetime
        return self.begin(sandbox, kind, passing, final, getattr(sandbox.machine, method))

    def destroy(self, sandbox):
        sandbox.is_doomed = True
        return self.begin(sandbox, "delete", "deleting", "deleted", partial(self.remove_sandbox, sandbox))

    def machine(self, name):
        if name not in self.sandboxes:
            raise Refusal(404, f"machine {name} not found")
        return self.sandboxes[name]

    def settled(self, name, state=None):
        sandbox = self.machine(name)
        if sandbox.arrive:
            raise Refusal(409, "another operation is in progress", "operation_conflict", operationId=sandbox.operation)
        if state not in (None, sandbox.state):
            raise Refusal(409, f"the machine is {sandbox.state}, and must be {state}")
        return sandbox

    def describe(self, sandbox):
        names = {"id": sandbox.id, "name": sandbox.spec["name"], "metadata": sandbox.spec.get("metadata", {})}
        state = {"state": sandbox.state, "operationId": sandbox.operation if sandbox.arrive else None}
        return names | state | {"createdAt": timestamp(sandbox.created_at)}

    def describe_operation(self, operation):
        sandbox = operation.sandbox
        reply = {"id": operation.id, "machineId": sandbox.id, "type": operation.kind, "error": None}
        if sandbox.arrive is operation.arrive:
            return reply | {"state": "running"}
        if operation.final == "error":
            return reply | {"state": "failed", "error": {"code": "internal", "message": "the machine did not boot"}}
        return reply | {"state": "succeeded"} | ({} if sandbox.is_doomed else {"machine": self.describe(sandbox)})

    @route("GET /v1/operations/{id}", {"wait": re.compile(r"\d+s")})
    def get_operation(self, request, name):
        operation, seconds = self.find(self.operations, name, "operation"), int(request.query.get("wait", "0s")[:-1])
        self.wait_until(lambda: operation.sandbox.arrive is not operation.arrive, min(seconds, 30))
        return self.describe_operation(operation)

    def image_for(self, spec):
        if ("templateId" in spec) == ("snapshotId" in spec):
            raise Refusal(400, "exactly one of templateId and snapshotId is required")
        if "templateId" in spec:
            if spec["templateId"] not in self.templates:
                raise Refusal(404, f"template {spec['templateId']} not found")
            return None
        if self.get_snapshot(None, spec["snapshotId"])["status"] != "ready":
            raise Refusal(409, "the snapshot is not ready")
        return self.snapshots[spec["snapshotId"]].image

    @route("POST /v1/machines")
    def create(self, request):
        spec = request.json(NEW_MACHINE)
        lifetime = min(spec.get("timeoutSeconds", 300), 4 * 3600)
        fields = {"spec": spec, "state": "creating", "lifetime": lifetime, "end_at": self.now() + lifetime}
        sandbox = self.add_sandbox(f"m_{secrets.token_hex(8)}", {"image": self.image_for(spec)}, **fields)
        final = "error" if self.failing_operations else "running"
        self.failing_operations = max(self.failing_operations - 1, 0)
        return self.begin(sandbox, "create", "creating", final)

    @route("GET /v1/machines", {"limit": Range(1, 100), "cursor": str, "metadata": [re.compile(".+:.*")]})
    def list_machines(self, request):
        labels = {tuple(pair.split(":", 1)) for pair in request.query.get("metadata", [])}
        with self.lock:
            rows = [row for row in self.sandboxes.values() if labels <= row.spec.get("metadata", {}).items()]
            rows, cursor = self.page(rows, request.query.get("cursor"), request.query.get("limit", 50))
            return {"machines": [self.describe(row) for row in rows], "nextCursor": cursor}

    @route("GET /v1/machines/{id}")
    def get(self, request, name):
        return self.describe(self.machine(name))

    @route("PATCH /v1/machines/{id}")
    def change(self, request, name):
        sandbox, body = self.machine(name), request.json({"timeoutSeconds!": NEW_MACHINE["timeoutSeconds"]})
        sandbox.end_at = self.now() + min(body["timeoutSeconds"], 4 * 3600)
        return self.describe(sandbox)

    @route("DELETE /v1/machines/{id}")
    def delete(self, request, name):
        return self.destroy(self.settled(name))

    @route("POST /v1/machines/{id}/{action}")
    def change_state(self, request, name, kind):
        if kind not in ACTIONS:
            raise Refusal(404, f"no route for {request.path}")
        return self.act(self.settled(name, ACTIONS[kind][0]), kind)

    @route("POST /v1/machines/{id}/exec")
    def execute(self, request, name):
        machine, body = self.settled(name, "running").machine, request.json(EXEC)
        stdin = body.get("stdin", "").encode()
        if len(body["cmd"].encode()) > 64 << 10 or len(stdin) > MIB:
            raise Refusal(400, "cmd may have 64 KiB, and stdin 1 MiB")
        options = {"env": body.get("envs"), "cwd": body.get("cwd"), "timeout": body.get("timeoutSeconds", 60)}
        try:
            result = machine.run(["bash", "-lc", body["cmd"]], stdin, **options)
        except OSError as error:
            raise Refusal(400, error.strerror) from None
        output = {"stdout": text(result.stdout[:MIB]), "stderr": text(result.stderr[:MIB])}
        is_cut = max(len(result.stdout), len(result.stderr)) > MIB
        return output | {"exitCode": result.shell_status, "timedOut": result.timed_out, "truncated": is_cut}

    @route("GET /v1/machines/{id}/files", {"path!": re.compile("/.*")})
    def read(self, request, name):
        machine = self.settled(name, "running").machine
        entry = machine.stat(path := request.query["path"])
        info = {"path": path, "size": entry["size"], "mode": f"{entry['mode']:04o}"}
        info["modTime"] = timestamp(entry["modified"])
        if entry["is_directory"]:
            return info | {"type": "dir"}
        data = machine.read(path)
        is_binary = text(data).encode() != data
        content = {"content": "" if is_binary else text(data[:MIB]), "binary": is_binary, "truncated": len(data) > MIB}
        return info | {"type": "file"} | content

    @route("POST /v1/machines/{id}/ports")
    def publish(self, request, name):
        port = request.json({"port!": Range(1, 65535)})["port"]
        url = f"http://127.0.0.1:{self.settled(name, 'running').machine.publish(port)}"
        names = {"id": f"port_{port}", "machineId": name, "name": str(port)}
        return Reply(201, names | {"port": port, "url": url, "createdAt": timestamp(self.now())})

    @route("POST /v1/machines/{id}/snapshots")
    def snapshot(self, request, name):
        machine, label = self.settled(name).machine, request.json({"name!": NAME})["name"]
        image = machine.snapshot(self.new_path())
        snapshot = self.record(self.snapshots, f"sn_{secrets.token_hex(8)}", name=label, image=image)
        self.move(snapshot, "pending", "ready")
        return Reply(202, self.get_snapshot(request, snapshot.id))

    @route("DELETE /v1/snapshots/{id}")
    def delete_snapshot(self, request, name):
        del self.snapshots[self.get_snapshot(request, name)["id"]]

    @route("GET /v1/snapshots/{id}")
    def get_snapshot(self, request, name):
        if not (snapshot := self.snapshots.get(name)):
            raise Refusal(404, f"snapshot {name} not found")
        return {
            "id": name,
            "name": snapshot.name,
            "status": snapshot.state,
            "createdAt": timestamp(snapshot.created_at),
        }
