"""Daytona.

Point a client at it with DAYTONA_API_URL (`url` + "/api") and DAYTONA_API_KEY. A sandbox made from the default snapshot
runs commands, and writes files, as `daytona`, who has sudo; one built from an image runs them as root. As at Daytona,
a sandbox is a container, which can be stopped but not paused (422), unless `sandbox_class` is "linux-vm".

Written from daytonaio/daytona at 01c502bb: the OpenAPI files of the API and the toolbox, and the server's source for
states and errors. ttlMinutes is newer, and follows the SDK. tests/interop runs the `@daytona/sdk` package against it.
Not served: terminals, followed logs, the event socket, and any Dockerfile instruction after FROM.
"""

import re
import secrets
import uuid
from functools import partial
from http import HTTPStatus

from .daytona_toolbox import Toolbox
from .service import Service, route, timestamp
from .shape import Map, Range
from .web import Refusal, Reply, forward, parse

ORGANIZATION = "0b5e1c3a-7d42-4f6b-9a10-3c2d8e4f5a6b"
RESOURCES = {"cpu": Range(1, 4), "memory": Range(1, 8), "disk": Range(1, 10)}  # In GB; the default quota of a sandbox.
INTERVALS = {"autoStopInterval": Range(0), "autoArchiveInterval": Range(0), "autoDeleteInterval": Range()}
NEW_SANDBOX = {
    **dict.fromkeys(["name", "snapshot", "user", "networkAllowList", "domainAllowList"], str),
    **{"env": Map(str), "labels": Map(str), "public": bool, "networkBlockAll": bool, "target": {"us", "eu"}},
    **RESOURCES,
    **INTERVALS,
    "ttlMinutes": Range(0),
    "volumes": [{"volumeId!": str, "mountPath!": re.compile("/.+")}],
    "buildInfo": {"dockerfileContent!": re.compile(r"FROM \S+\s*"), "contextHashes": [str]},
}
DEFAULTS = {
    **{"user": "daytona", "env": {}, "labels": {}, "public": False, "networkBlockAll": False, "target": "us"},
    **{"cpu": 1, "gpu": 0, "memory": 1, "disk": 3, "volumes": [], "organizationId": ORGANIZATION},
    **{"autoStopInterval": 15, "autoArchiveInterval": 10080, "autoDeleteInterval": -1},
}
LIST = {"cursor": str, "limit": Range(1, 200), "labels": str, "states": [str], "name": str, "id": str}


class Daytona(Toolbox, Service):
    key = "dtn_" + "5e" * 32
    sandbox_class = "container"

    @property
    def environment(self):
        return {"DAYTONA_API_URL": f"{self.url}/api", "DAYTONA_API_KEY": self.key}

    def error_body(self, refusal, request):
        status = {"statusCode": refusal.status, "error": HTTPStatus(refusal.status).phrase}
        return status | {"message": refusal.message, "path": request.target, "timestamp": timestamp(self.now())}

    def age(self, sandbox):
        idle, spec = (self.now() - sandbox.active_at) / 60, sandbox.spec
        is_too_old = 0 < spec.get("ttlMinutes", 0) <= (self.now() - sandbox.created_at) / 60
        if sandbox.arrive:
            return
        if is_too_old or (sandbox.state == "stopped" and 0 <= spec["autoDeleteInterval"] <= idle):
            self.destroy(sandbox)
        elif sandbox.state == "started" and 0 < spec["autoStopInterval"] <= idle:
            self.halt(sandbox)

    def halt(self, sandbox):
        sandbox.sessions.clear()
        self.move(sandbox, "stopping", "stopped", sandbox.machine.stop)

    def destroy(self, sandbox):
        sandbox.is_doomed = True
        self.move(sandbox, "destroying", "destroyed", partial(self.remove_sandbox, sandbox))

    def sandbox(self, name):
        return self.find(self.sandboxes, name, "Sandbox with ID or name")

    def settled(self, name, *states):
        sandbox = self.sandbox(name)
        if sandbox.arrive:
            raise Refusal(409, "Sandbox state change in progress")
        if states and sandbox.state not in states:
            raise Refusal(400, f"Sandbox is {sandbox.state}, and must be {' or '.join(states)}")
        return sandbox

    def reach(self, name):
        sandbox = self.sandbox(name)
        if sandbox.state != "started":
            raise Refusal(400, "no IP address found. Is the Sandbox started?")
        sandbox.active_at = self.now()
        return sandbox

    def describe(self, sandbox):
        spec = {name: value for name, value in sandbox.spec.items() if name not in ("buildInfo", "ttlMinutes")}
        times = {"createdAt": timestamp(sandbox.created_at), "updatedAt": timestamp(sandbox.active_at)}
        names = {"id": sandbox.id, "name": sandbox.name, "toolboxProxyUrl": f"{self.url}/toolbox"}
        return spec | times | names | {"state": sandbox.state, "sandboxClass": self.sandbox_class}

    def machine_for(self, body):
        if "buildInfo" in body and "snapshot" in body:
            raise Refusal(400, "Cannot specify a snapshot when using a build info entry")
        if "buildInfo" not in body and body.keys() & RESOURCES.keys():
            raise Refusal(400, "Cannot specify Sandbox resources when using a snapshot")
        machine = {"env": body.get("env"), "user": "root" if "buildInfo" in body else "daytona", "volumes": {}}
        if "snapshot" in body:
            if not (rows := [row for row in self.snapshots.values() if body["snapshot"] in (row.id, row.name)]):
                raise Refusal(400, f"Snapshot {body['snapshot']} not found")
            machine |= {"image": rows[0].image, "user": rows[0].user}
        for mount in body.get("volumes", []):
            machine["volumes"][mount["mountPath"]] = self.ready_volume(mount["volumeId"]).directory
        return machine | ({"host_ports": ()} if body.get("networkBlockAll") else {})

    @route("POST /api/sandbox")
    def create(self, request):
        body, name = request.json(NEW_SANDBOX), str(uuid.uuid4())
        with self.lock:
            if any(row.name == body.get("name") for row in self.sandboxes.values()):
                raise Refusal(409, f"Sandbox with name {body['name']} already exists")
            sizes = [row.size for row in self.snapshots.values() if body.get("snapshot") in (row.id, row.name)]
            spec = DEFAULTS | body | (sizes[0] if sizes else {})
            fields = {"name": body.get("name", name), "spec": spec, "token": secrets.token_hex(8)}
            sandbox = self.add_sandbox(name, self.machine_for(body), sessions={}, **fields)
            self.move(sandbox, "pending_build" if "buildInfo" in body else "creating", "started")
            return self.describe(sandbox)

    @route("GET /api/sandbox", LIST)
    def list_sandboxes(self, request):
        query = request.query
        labels = parse(query.get("labels", "{}").encode(), Map(str))
        with self.lock:
            rows = [row for row in self.sandboxes.values() if labels.items() <= row.spec["labels"].items()]
        rows = [row for row in rows if row.state in query.get("states", [row.state])]
        rows = [row for row in rows if row.name.startswith(query.get("name", ""))]
        rows = [row for row in rows if row.id.startswith(query.get("id", ""))]
        rows, cursor = self.page(rows, query.get("cursor"), query.get("limit", 100), newest_first=True)
        omitted = ["env", "volumes", "networkBlockAll", "networkAllowList", "domainAllowList"]
        items = [{name: value for name, value in self.describe(row).items() if name not in omitted} for row in rows]
        return {"items": items, "nextCursor": cursor}

    @route("GET /api/sandbox/{id}", {"verbose": bool})
    def get(self, request, name):
        return self.describe(self.sandbox(name))

    @route("DELETE /api/sandbox/{id}")
    def delete(self, request, name):
        self.destroy(sandbox := self.settled(name))
        return self.describe(sandbox)

    @route("POST /api/sandbox/{id}/start")
    def start(self, request, name):
        if (sandbox := self.settled(name)).state != "started":
            passing = "resuming" if sandbox.state == "paused" else "starting"
            self.move(sandbox, passing, "started", sandbox.machine.resume)
        return self.describe(sandbox)

    @route("POST /api/sandbox/{id}/stop", {"force": bool})
    def stop(self, request, name):
        self.halt(sandbox := self.settled(name, "started", "paused"))
        return self.describe(sandbox)

    @route("POST /api/sandbox/{id}/pause")
    def pause(self, request, name):
        sandbox = self.settled(name, "started")
        if self.sandbox_class == "container":
            raise Refusal(422, "Pausing is not supported for this sandbox")
        self.move(sandbox, "pausing", "paused", sandbox.machine.pause)
        return self.describe(sandbox)

    @route("POST /api/sandbox/{id}/archive")
    def archive(self, request, name):
        self.move(sandbox := self.settled(name, "stopped"), "archiving", "archived")
        return self.describe(sandbox)

    @route("POST /api/sandbox/{id}/auto{what}/{minutes}")
    def set_interval(self, request, name, what, minutes):
        sandbox, field = self.sandbox(name), f"auto{what.title()}Interval"
        if field not in INTERVALS:
            raise Refusal(404, f"Cannot POST {request.path}")
        sandbox.spec[field] = parse(minutes.encode(), INTERVALS[field])
        return self.describe(sandbox)

    @route("PUT /api/sandbox/{id}/labels")
    def set_labels(self, request, name):
        self.sandbox(name).spec |= (body := request.json({"labels!": Map(str)}))
        return body

    @route("GET /api/sandbox/{id}/toolbox-proxy-url")
    def toolbox_url(self, request, name):
        return {"url": self.get(request, name)["toolboxProxyUrl"]}

    @route("GET /api/sandbox/{id}/ports/{port}/preview-url")
    def preview_url(self, request, name, port):
        sandbox, port = self.sandbox(name), parse(port.encode(), Range(1, 65535))
        return {"sandboxId": sandbox.id, "url": f"{self.url}/preview/{sandbox.id}/{port}", "token": sandbox.token}

    @route("GET /api/sandbox/{id}/ports/{port}/signed-preview-url", {"expiresInSeconds": Range(1, 24 * 3600)})
    def signed_preview_url(self, request, name, port):
        sandbox, port = self.sandbox(name), parse(port.encode(), Range(1, 65535))
        url = f"http://127.0.0.1:{sandbox.machine.publish(port)}"
        return {"sandboxId": sandbox.id, "port": port, "token": secrets.token_hex(8), "url": url}

    @route("ANY /preview/{id}/{rest*}", object, auth=None)
    def preview(self, request, name, rest):
        sandbox, port = self.reach(name), rest.partition("/")[0]
        if not sandbox.spec["public"] and request.headers.get("X-Daytona-Preview-Token") != sandbox.token:
            raise Refusal(401, "a private sandbox needs its preview token")
        return forward(request, sandbox.machine, int(port), request.target.removeprefix(f"/preview/{name}/{port}"))

    @route("POST /api/sandbox/{id}/snapshot")
    def snapshot(self, request, name):
        sandbox, label = self.settled(name, "started", "stopped"), request.json({"name!": str})["name"]
        if any(row.name == label for row in self.snapshots.values()):
            raise Refusal(409, f"Snapshot with name {label} already exists")
        fields = {"name": label, "user": sandbox.machine.user, "image": sandbox.machine.snapshot(self.new_path())}
        fields["size"] = {name: sandbox.spec[name] for name in RESOURCES}
        publish = partial(self.record, self.snapshots, str(uuid.uuid4()), **fields)
        self.move(sandbox, "snapshotting", sandbox.state, publish)
        return self.describe(sandbox)

    def describe_record(self, row):
        times = {"createdAt": timestamp(row.created_at), "updatedAt": timestamp(row.created_at), "lastUsedAt": None}
        return {"id": row.id, "name": row.name, "organizationId": ORGANIZATION, "errorReason": None} | times

    @route("GET /api/snapshots/{id}")
    def get_snapshot(self, request, name):
        size = {"size": None, "entrypoint": None, "cpu": 1, "gpu": 0, "mem": 1, "disk": 3, "general": False}
        return self.describe_record(self.find(self.snapshots, name, "Snapshot")) | size | {"state": "active"}

    @route("DELETE /api/snapshots/{id}")
    def delete_snapshot(self, request, name):
        if not self.snapshots.pop(name, None):
            raise Refusal(404, f"Snapshot with ID {name} not found")
        return Reply(200)

    def ready_volume(self, name):
        if (volume := self.find(self.volumes, name, "Volume")).state != "ready":
            raise Refusal(400, f"Volume '{volume.name}' is not in a ready state. Current state: {volume.state}")
        return volume

    @route("POST /api/volumes")
    def create_volume(self, request):
        name = request.json({"name!": str})["name"]
        if any(volume.name == name for volume in list(self.volumes.values())):
            raise Refusal(400, f"Volume with name {name} already exists")
        self.move(volume := self.add_volume(str(uuid.uuid4()), name=name), "pending_create", "ready")
        return self.get_volume(request, volume.id)

    @route("GET /api/volumes", {"includeDeleted": bool})
    def list_volumes(self, request):
        with self.lock:
            return [self.get_volume(request, name) for name in self.volumes]

    @route("GET /api/volumes/by-name/{name}")
    def get_volume_by_name(self, request, name):
        return self.get_volume(request, self.find(self.volumes, name, "Volume with name").id)

    @route("GET /api/volumes/{id}")
    def get_volume(self, request, name):
        if not (volume := self.volumes.get(name)):
            raise Refusal(404, f"Volume with ID {name} not found")
        return self.describe_record(volume) | {"state": volume.state}

    @route("DELETE /api/volumes/{id}")
    def delete_volume(self, request, name):
        volume = self.ready_volume(self.get_volume(request, name)["id"])
        holders = [row for row in list(self.sandboxes.values()) if not row.is_doomed]
        if any(volume.directory in row.machine.volumes.values() for row in holders):
            raise Refusal(409, "Volume cannot be deleted because it is in use by one or more sandboxes")
        self.move(volume, "pending_delete", "deleted", partial(self.volumes.pop, name))
        return Reply(200)
