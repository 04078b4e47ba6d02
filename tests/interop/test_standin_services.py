"""A dialogue with each stand-in that no vendor's SDK can be run against: its life cycle, and what it must refuse."""

import asyncio
import base64
import contextlib
import http.client
import io
import json
import subprocess
import tarfile
import unittest
import uuid
from urllib.parse import quote

import websockets
from harness import eventually
from standins.boxlite import BoxLite
from standins.cloudflare import Cloudflare
from standins.docker_sbx import DockerSbx
from standins.e2b import AgentNextSbx
from standins.fly import Fly
from standins.instabox import InstaBox
from standins.sandbank_cloud import SandbankCloud

TAR = {"Content-Type": "application/x-tar"}


def archive_of(name, data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def names_in(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return archive.getnames()


class Dialogues(unittest.TestCase):
    def serve(self, service, base, key_header="Authorization"):
        self.service, self.base = self.enterContext(service), base
        self.credentials = {key_header: f"Bearer {service.key}" if key_header == "Authorization" else service.key}
        return service

    def call(self, line, body=None, status=200, headers=None):
        verb, path = line.split()
        headers = {"Content-Type": "application/json", **self.credentials, **(headers or {})}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.service.port, timeout=60)) as connection:
            connection.request(verb, self.base + path, json.dumps(body) if isinstance(body, dict) else body, headers)
            self.response = connection.getresponse()
            data = self.response.read()
        self.assertEqual(self.response.status, status, f"{line}: {data[:300]}")
        return json.loads(data) if self.response.getheader("Content-Type") == "application/json" else data

    def converse(self, path, *messages):
        async def talk():
            url = f"ws://127.0.0.1:{self.service.port}{self.base}{path}"
            async with websockets.connect(url, extra_headers=self.credentials) as socket:
                for message in messages:
                    await socket.send(message)
                return [message async for message in socket]

        return asyncio.run(asyncio.wait_for(talk(), 60))

    def test_agent_next_sbx(self):
        service = self.serve(AgentNextSbx(quota=1), "", "X-API-Key")
        self.call("POST /v2/sandboxes", {"templateID": "base"}, 404)
        name = self.call("POST /sandboxes", {"templateID": "base", "timeout": 600}, 201)["sandboxID"]
        self.call("POST /sandboxes", {"templateID": "base"}, 429)
        for _ in range(2):
            service.advance(400)
            self.call("GET /health", None, 204, {"E2b-Sandbox-Id": name, "E2b-Sandbox-Port": "49983"})
        service.advance(601)
        self.assertEqual(service.alive, 0)

    def test_fly(self):
        service = self.serve(Fly(page_size=1, empty_pages=True), "/v1/apps/stand-in")
        volume = self.call("POST /volumes", {"name": "data", "size_gb": 1})["id"]
        config = {"image": "debian", "init": {"exec": ["sleep", "inf"]}, "mounts": [{"volume": volume, "path": "/d"}]}
        made = self.call("POST /machines", {"config": config | {"metadata": {"team": "a"}}})
        machine = f"/machines/{made['id']}"
        self.call("POST /machines", {"config": config}, 412)
        self.call(f"GET {machine}/wait")
        script = {"command": ["sh", "-c", "tee /d/kept /lost; exit 3"], "stdin": "hi"}
        self.assertEqual(self.call(f"POST {machine}/exec", script), {"stdout": "hi", "exit_code": 3})
        self.call(f"POST {machine}/exec", {"command": ["missing"]}, 412)
        self.call(f"POST {machine}/exec", {"cmd": "head -c 1000000 /dev/zero"}, 413)
        self.assertEqual(self.call("GET /machines?limit=5&metadata.team=a"), [])
        cursor = quote(self.response.getheader("fly-next-cursor"))
        self.assertEqual(len(self.call(f"GET /machines?limit=5&metadata.team=a&cursor={cursor}")), 1)
        for action, state in [("suspend", "suspended"), ("stop", "stopped"), ("start", "started")]:
            self.call(f"POST {machine}/{action}")
            self.call(f"GET {machine}/wait?state={state}&instance_id={made['instance_id']}")
        self.assertEqual(self.call(f"POST {machine}/exec", {"cmd": "ls /d/kept /lost"})["stdout"], "/d/kept\n")
        self.call(f"DELETE {machine}", None, 412)
        self.call(f"DELETE {machine}?force=true")
        self.call(f"GET {machine}/wait?state=destroyed")
        self.call(f"DELETE /volumes/{volume}")
        brief = self.call("POST /machines", {"config": {"image": "debian", "auto_destroy": True}})["id"]
        self.call(f"GET /machines/{brief}/wait?state=destroyed")
        self.assertEqual((service.created, service.alive), (2, 0))
        service.rate = 0.001
        for status in [200, 200, 200, 429]:
            self.call("GET /volumes", None, status)

    def test_boxlite(self):
        service = self.serve(BoxLite(), "/v1")
        self.call("GET /boxes", None, 404)
        self.base += "/" + self.call("GET /me")["path_prefix"]
        volume = self.call("POST /volumes", {"name": "data"}, 201)["id"]
        spec = {"volumes": [{"managed_volume": "data", "guest_path": "/data"}]}
        once = {"Idempotency-Key": str(uuid.uuid4())}
        box = "/boxes/" + self.call("POST /boxes", spec, 201, once)["box_id"]
        self.call("POST /boxes", spec, 201, once)
        self.call(f"PUT {box}/files?path=/app", archive_of("a", b"A"), 409, TAR)
        run = self.call(f"POST {box}/exec", {"command": "sh", "args": ["-c", "wc -c; exit 3"]}, 201)["execution_id"]
        heard = self.converse(f"{box}/executions/{run}/attach", bytes(100_000), '{"type": "stdin_eof"}')
        self.assertEqual(heard, [b"\x01100000\n", '{"type": "exit", "exit_code": 3}'])
        self.assertEqual(self.call(f"GET {box}/executions/{run}")["status"], "completed")
        self.call(f"PUT {box}/files?path=/data", archive_of("a", b"A"), 400, TAR)
        self.call(f"PUT {box}/files?path=/app", archive_of("a", b"A"), 204, TAR)
        self.assertEqual(names_in(self.call(f"GET {box}/files?path=/app")), ["app", "app/a"])
        self.call(f"POST {box}/network/tunnel?port=80", None, 409)
        self.call(f"POST {box}/snapshots", {"name": "s"}, 409)
        service.advance(901)
        self.call(f"POST {box}/snapshots", {"name": "s"}, 201)
        self.call(f"POST {box}/start")
        self.call(f"PUT {box}/files?path=/app", archive_of("b", b"B"), 204, TAR)
        self.call(f"POST {box}/stop")
        self.call(f"POST {box}/snapshots/s/restore", None, 204)
        self.call(f"POST {box}/start")
        self.assertEqual(names_in(self.call(f"GET {box}/files?path=/app/.")), [".", "./a"])
        self.assertEqual(self.call(f"DELETE {box}", None, 409)["error"]["code"], "invalid_state")
        self.call(f"DELETE {box}?force=true", None, 204)
        self.call(f"DELETE /volumes/{volume}", None, 204)
        self.assertEqual((service.created, self.call("GET /boxes")["boxes"]), (1, []))

    def test_boxlite_checkpoints(self):
        self.serve(BoxLite(prefix=None), "/v1")
        self.call("POST /boxes", {"name": "first"}, 201)
        self.call("POST /boxes/first/start")
        self.call("PUT /boxes/first/files?path=/app", archive_of("a", b"A"), 204, TAR)
        self.call("POST /boxes/first/stop")
        self.call("POST /checkpoints", {"source_box_id": "first", "name": "saved"}, 201)
        eventually(lambda: self.call("GET /checkpoints")["checkpoints"][0]["state"] == "ready")
        self.call("DELETE /boxes/first", None, 204)
        self.call("POST /boxes", {"checkpoint_id": "saved", "cpus": 1}, 400)
        self.call("POST /boxes", {"checkpoint_id": "saved", "name": "copy"}, 201)
        self.call("POST /boxes/copy/start")
        self.assertEqual(names_in(self.call("GET /boxes/copy/files?path=/app/a")), ["a"])
        self.call("PUT /boxes/copy/network/inbound", {"mode": "enabled"})
        self.assertTrue(self.call("POST /boxes/copy/network/tunnel?port=80")["isPublic"])
        self.call("DELETE /checkpoints/saved", None, 204)

    def test_cloudflare(self):
        service = self.serve(Cloudflare(), "/v1")
        box = "/sandbox/" + self.call("POST /sandbox")["id"]
        self.assertEqual(service.created, 0)
        self.call(f"PUT {box}/file/workspace/d/a", b"hi")
        self.call(f"PUT {box}/file/tmp/a", b"hi", 403)
        stream = self.call(f"POST {box}/exec", {"argv": ["cat", "a"], "cwd": "d"})
        wanted = b'event: stdout\ndata: %s\n\nevent: exit\ndata: {"exit_code": 0}\n\n' % base64.b64encode(b"hi")
        self.assertEqual(stream, wanted)
        self.assertIn(b"event: error", self.call(f"POST {box}/exec", {"argv": ["sleep", "600"], "timeout_ms": 50}))
        *screen, end = self.converse(f"{box}/pty?cols=91&rows=17", b"stty size; exit 4\n")[1:]
        self.assertIn(b"17 91", b"".join(screen))
        self.assertEqual(json.loads(end), {"type": "exit", "code": 4})
        saved = self.call(f"POST {box}/persist")
        self.call(f"DELETE {box}", None, 204)
        self.call(f"GET {box}/file/workspace/d/a", None, 404)
        self.call(f"POST {box}/hydrate", saved)
        self.assertEqual((self.call(f"GET {box}/file/workspace/d/a"), service.created), (b"hi", 2))

    def test_instabox(self):
        service = self.serve(InstaBox(settle=3600), "/v1", "X-API-Key")

        def begin(line, body=None, status=202):
            return self.call(line, body, status, {"Idempotency-Key": str(uuid.uuid4())})

        def finish(operation):
            service.advance(service.settle)
            self.assertEqual(self.call(f"GET /operations/{operation['id']}?wait=25s")["state"], "succeeded")
            return f"/machines/{operation['machineId']}"

        spec = {"name": "a", "templateId": "universal", "timeoutSeconds": 14400}
        self.call("POST /machines", spec, 400)
        creation = begin("POST /machines", spec)
        refusal = begin(f"DELETE /machines/{creation['machineId']}", None, 409)
        self.assertEqual(refusal["error"]["operationId"], creation["id"])
        machine = finish(creation)
        result = self.call(f"POST {machine}/exec", {"cmd": "cat >/a; head -c 2000000 /dev/zero", "stdin": "hi"})
        self.assertEqual((len(result["stdout"]), result["truncated"]), (1 << 20, True))
        snapshot = begin(f"POST {machine}/snapshots", {"name": "s"})["id"]
        finish(begin(f"POST {machine}/suspend"))
        self.call(f"POST {machine}/exec", {"cmd": "true"}, 409)
        finish(begin(f"DELETE {machine}"))
        copy = finish(begin("POST /machines", {"name": "b", "snapshotId": snapshot, "timeoutSeconds": 14400}))
        self.assertEqual(self.call(f"GET {copy}/files?path=/a")["content"], "hi")
        self.assertEqual([row["name"] for row in self.call("GET /machines")["machines"]], ["b"])

    def test_sandbank_cloud(self):
        service = self.serve(SandbankCloud(), "/v1")
        made = self.call("POST /boxes", {"ports": [[0, 8080]]}, 201)
        box = f"/boxes/{made['id']}"
        self.call(f"PUT {box}/files?path=/app", archive_of("a", b"A"), 204, TAR)
        self.call(f"POST {box}/snapshots", {"name": "s"}, 201)
        self.assertEqual(self.call(f"POST {box}/exec", {"cmd": ["rm", "a"], "working_dir": "/app"})["exit_code"], 0)
        self.call(f"POST {box}/snapshots/s/restore", {}, 204)
        server = "python3 -m http.server -b 127.0.0.1 -d /app 8080 >/dev/null 2>&1 &"
        self.call(f"POST {box}/exec", {"cmd": ["bash", "-c", server]})
        fetch = ["curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{made['ports']['8080']}/a"]
        eventually(lambda: subprocess.run(fetch, capture_output=True).stdout == b"A")
        self.assertEqual(self.call(f"GET {box}/proxy/8080/a"), b"A")
        service.advance(601)
        self.call(f"GET {box}", None, 404)
        self.credentials = {}
        self.call("POST /boxes", {}, 402)

    def test_docker_sbx(self):
        service = self.enterContext(DockerSbx())

        def sbx(*argv, status=0, stdin=b""):
            options = {"env": service.environment | {"BARE": "b"}, "cwd": service.directory, "capture_output": True}
            result = subprocess.run(["sbx", *argv], input=stdin, timeout=60, **options)
            self.assertEqual(result.returncode, status, result.stderr)
            return result.stdout

        sbx("create", "--name", "bad_name", "shell", status=1)
        sbx("create", "--name", "one", "-m", "256m", "shell", status=1)
        sbx("create", "--name", "one", "-e", "A=a", "-e", "BARE", "shell")
        script = "echo $A $BARE $USER; cat; exit 3"
        self.assertEqual(sbx("exec", "-i", "one", "sh", "-c", script, stdin=b"\xff", status=3), b"a b agent\n\xff")
        (service.directory / "note").write_text("hi")
        sbx("cp", "note", "one:/opt")
        sbx("stop", "one")
        self.assertEqual(json.loads(sbx("ls", "--json"))["sandboxes"][0]["status"], "stopped")
        sbx("template", "save", "one", "saved:v1")
        sbx("create", "shell", "--name", "two", "-t", "saved:v1")
        sbx("cp", "two:/opt/note", "back")
        self.assertEqual((service.directory / "back").read_text(), "hi")
        sbx("ports", "two", "--publish", "8080")
        self.assertEqual(json.loads(sbx("ports", "two", "--json"))[0]["sandbox_port"], 8080)
        sbx("rm", "one", status=1)
        sbx("rm", "-f", "one", "two")
        self.assertEqual((service.created, service.alive), (2, 0))
