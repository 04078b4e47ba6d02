"""Sandbank Cloud.

Point a client at it with SANDBANK_API_URL (`url`, to which /v1/... is added) and SANDBANK_API_KEY. A request without
a token goes to pay(), which x402.py replaces to take payments.

Written from the vendor's own clients (chekusu/sandbank at 891f3de4, packages/cloud and packages/cli): the server is
closed and has no specification, and no client of the vendor's has been run against this. Guesses: the reply to a
command that times out, and that a download is a plain tar of a directory's contents. Not served: add-ons.
"""

import posixpath
import re
import secrets

from .service import Service, route, text, timestamp
from .shape import Range
from .web import Refusal, Reply, forward

MINUTES = Range(1, 24 * 60)
NEW_BOX = {"image": str, "cpu": Range(1, 16), "memory_mb": Range(128, 16384), "timeout_minutes": MINUTES}
NEW_BOX["ports"] = [[Range(0, 65535)]]  # Pairs of a host port, or 0, and a guest port.
DEFAULTS = {"image": "codebox", "cpu": 2, "memory_mb": 1024}
PATH = {"path!": re.compile("/.*")}


class SandbankCloud(Service):
    @property
    def environment(self):
        return {"SANDBANK_API_URL": self.url, "SANDBANK_API_KEY": self.key}

    def pay(self, request):
        """Returns if the request may go on, having put any headers for its reply in request.reply_headers.

        At Sandbank only creating a box is known to cost anything.
        """
        raise Refusal(402 if (request.method, request.path) == ("POST", "/v1/boxes") else 401, "Payment required")

    def authorize(self, request):
        return super().authorize(request) if "Authorization" in request.headers else self.pay(request)

    def answer(self, request):
        request.reply_headers = {}
        reply = super().answer(request)
        return Reply(reply.status, reply.body, reply.headers | request.reply_headers)

    def age(self, box):
        if self.now() >= box.end_at:
            self.remove_sandbox(box)

    def box(self, name):
        if name not in self.sandboxes:
            raise Refusal(404, "Not found")
        return self.sandboxes[name]

    def describe(self, box):
        ports = {str(port): relay.port for port, relay in box.machine.published.items()}
        state = {"id": box.id, "name": None, "status": "running", "created_at": timestamp(box.created_at)}
        return state | {name: box.spec[name] for name in DEFAULTS} | ({"ports": ports} if ports else {})

    def add_box(self, spec, image=None):
        if any(len(pair) != 2 for pair in spec.get("ports", [])):
            raise Refusal(400, "ports must hold pairs")
        fields = {"spec": spec, "end_at": self.now() + 60 * spec.get("timeout_minutes", 10), "snapshots": {}}
        box = self.add_sandbox(f"box-{secrets.token_hex(6)}", {"image": image}, **fields)
        for _, port in spec.get("ports", []):
            box.machine.publish(port)
        return Reply(201, self.describe(box))

    @route("POST /v1/boxes")
    def create(self, request):
        return self.add_box(DEFAULTS | request.json(NEW_BOX))

    @route("GET /v1/boxes", {"status": str})
    def list_boxes(self, request):
        rows = [self.describe(box) for box in list(self.sandboxes.values())]
        return [row for row in rows if request.query.get("status") in (None, row["status"])]

    @route("GET /v1/boxes/{id}")
    def get(self, request, name):
        return self.describe(self.box(name))

    @route("DELETE /v1/boxes/{id}")
    def delete(self, request, name):
        self.remove_sandbox(self.box(name))
        return Reply(200)

    @route("POST /v1/boxes/{id}/keep")
    def keep(self, request, name):
        body = request.json({"timeout_minutes!": MINUTES})
        self.box(name).end_at = self.now() + 60 * body["timeout_minutes"]
        return body

    @route("POST /v1/boxes/{id}/clone")
    def clone(self, request, name):
        request.json({})
        return self.add_box(self.box(name).spec, self.box(name).machine.snapshot(self.new_path()))

    @route("POST /v1/boxes/{id}/exec")
    def execute(self, request, name):
        box, body = self.box(name), request.json({"cmd!": [str], "working_dir": str, "timeout_seconds": Range(1)})
        try:
            cwd, timeout = body.get("working_dir", "/"), body.get("timeout_seconds", 300)
            result = box.machine.run(body["cmd"] or [""], cwd=cwd, timeout=timeout)
        except OSError as error:
            raise Refusal(400, error.strerror) from None
        names = {"id": f"exec-{secrets.token_hex(6)}", "box_id": name, "cmd": body["cmd"]}
        outcome = {"status": "timed_out" if result.timed_out else "exited", "exit_code": result.shell_status}
        return names | outcome | {"stdout": text(result.stdout), "stderr": text(result.stderr)}

    @route("PUT /v1/boxes/{id}/files", PATH)
    def upload(self, request, name):
        """The vendor's client sends a tar.gz under this label."""
        if request.media_type != "application/x-tar":
            raise Refusal(400, "Content-Type must be application/x-tar")
        options = ["-z"] if request.body.startswith(b"\x1f\x8b") else []
        self.box(name).machine.unpack(request.query["path"], request.body, *options)

    @route("GET /v1/boxes/{id}/files", PATH)
    def download(self, request, name):
        machine, path = self.box(name).machine, request.query["path"]
        directory, member = (path, ".") if machine.stat(path)["is_directory"] else posixpath.split(path)
        return Reply(200, machine.pack(directory, "--", member), {"Content-Type": "application/x-tar"})

    @route("ANY /v1/boxes/{id}/proxy/{port}/{rest*}", object, auth=None)
    def proxy(self, request, name, port, rest):
        return forward(request, self.box(name).machine, int(port), "/" + request.target.split("/", 6)[6])

    @route("POST /v1/boxes/{id}/snapshots")
    def create_snapshot(self, request, name):
        box, label = self.box(name), request.json({"name!": re.compile(r"[\w.-]+")})["name"]
        snapshot = self.record(box.snapshots, label, image=box.machine.snapshot(self.new_path()))
        return Reply(201, {"name": label, "created_at": timestamp(snapshot.created_at)})

    @route("GET /v1/boxes/{id}/snapshots")
    def list_snapshots(self, request, name):
        return [{"name": row.id, "created_at": timestamp(row.created_at)} for row in self.box(name).snapshots.values()]

    @route("POST /v1/boxes/{id}/snapshots/{name}/restore")
    def restore(self, request, name, label):
        box = self.box(name)
        box.machine.restore(self.find(box.snapshots, label, "snapshot").image)
        box.machine.resume()

    @route("DELETE /v1/boxes/{id}/snapshots/{name}")
    def delete_snapshot(self, request, name, label):
        snapshots = self.box(name).snapshots
        del snapshots[self.find(snapshots, label, "snapshot").id]
