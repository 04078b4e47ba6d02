"""BoxLite's snapshots, which belong to a box, and its checkpoints, which outlive one. See boxlite.py."""

import re
import secrets

from .service import route, timestamp
from .web import Refusal, Reply

NAME = re.compile("[a-zA-Z0-9][a-zA-Z0-9._-]{0,127}")


class Snapshots:
    def snapshot(self, name, label):
        return self.find(self.box(name).snapshots, label, "snapshot")

    @route("POST /boxes/{id}/snapshots")
    def create_snapshot(self, request, name):
        box, label = self.stopped(name), request.json({"name!": re.compile(".{1,128}")})["name"]
        if label in box.snapshots:
            raise Refusal(409, f"a snapshot named {label} exists", "already_exists")
        self.record(box.snapshots, label, image=box.machine.snapshot(self.new_path()))
        return Reply(201, self.get_snapshot(request, name, label))

    @route("GET /boxes/{id}/snapshots")
    def list_snapshots(self, request, name):
        return {"snapshots": [self.get_snapshot(request, name, label) for label in self.box(name).snapshots]}

    @route("GET /boxes/{id}/snapshots/{name}")
    def get_snapshot(self, request, name, label):
        snapshot = self.snapshot(name, label)
        names = {"id": f"snap{snapshot.serial}", "box_id": self.box(name).id, "name": label}
        sizes = dict.fromkeys(["guest_disk_bytes", "container_disk_bytes", "size_bytes"], 0)
        return names | sizes | {"created_at": int(snapshot.created_at)}

    @route("DELETE /boxes/{id}/snapshots/{name}")
    def delete_snapshot(self, request, name, label):
        del self.box(name).snapshots[self.snapshot(name, label).id]

    @route("POST /boxes/{id}/snapshots/{name}/restore")
    def restore(self, request, name, label):
        self.stopped(name).machine.restore(self.snapshot(name, label).image)

    def ready_checkpoint(self, name):
        if (checkpoint := self.find(self.snapshots, name, "checkpoint")).state != "ready":
            raise Refusal(409, "the checkpoint is still being captured")
        return checkpoint

    def create_from_checkpoint(self, body):
        if body.keys() - {"checkpoint_id", "name"}:
            raise Refusal(400, "only name may accompany checkpoint_id")
        checkpoint = self.ready_checkpoint(body["checkpoint_id"])
        return self.add_box(checkpoint.spec | {"name": body.get("name")}, checkpoint.image)

    @route("POST /checkpoints")
    def create_checkpoint(self, request):
        body, name = request.json({"source_box_id!": str, "name": NAME}), f"cp_{secrets.token_hex(6)}"
        if (box := self.stopped(body["source_box_id"])).spec.get("volumes"):
            raise Refusal(400, "a box with volumes cannot be captured")
        if any(row.name == body.get("name") for row in self.snapshots.values()):
            raise Refusal(409, f"a checkpoint named {body['name']} exists", "already_exists")
        fields = {"name": body.get("name", name), "source": box.id, "spec": box.spec}
        checkpoint = self.record(self.snapshots, name, image=box.machine.snapshot(self.new_path()), **fields)
        self.move(checkpoint, "creating", "ready")
        return Reply(201, self.get_checkpoint(request, name))

    @route("GET /checkpoints", {"pageToken": str})
    def list_checkpoints(self, request):
        rows, cursor = self.page(list(self.snapshots.values()), request.query.get("pageToken"), 100)
        reply = {"checkpoints": [self.get_checkpoint(request, row.id) for row in rows]}
        return reply | ({"next_page_token": cursor} if cursor else {})

    @route("GET /checkpoints/{id}")
    def get_checkpoint(self, request, name):
        row = self.find(self.snapshots, name, "checkpoint")
        names = {"id": row.id, "name": row.name, "source_box_id": row.source}
        return names | {"state": row.state, "size_bytes": 0, "created_at": timestamp(row.created_at)}

    @route("DELETE /checkpoints/{id}", {"force": bool})
    def delete_checkpoint(self, request, name):
        if any(name in (row.id, row.name) for row in self.snapshots.values()) or not request.query.get("force"):
            del self.snapshots[self.ready_checkpoint(name).id]
