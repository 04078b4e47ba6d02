"""What only the docker provider does: pulls, images' settings, and an engine that is not there."""

import gzip
import hashlib
import json
import platform
import threading

from contract import OnDocker
from harness import SHOAL, Case, eventually
from origin import Origin

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Registry:
    """Has the one image `team/tool`, and holds back the second half of its layer until the gate opens."""

    def __init__(self, archive):
        layer = gzip.compress(archive, 1)
        settings = {"User": "guest", "Env": ["PATH=/bin", "PULLED=yes"], "Entrypoint": ["false"]}
        machine = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        config = json.dumps(
            {
                "architecture": machine,
                "os": "linux",
                "config": settings,
                "rootfs": {"type": "layers", "diff_ids": [digest(archive)]},
            }
        ).encode()
        self.blobs = {digest(blob): blob for blob in [layer, config]}
        described = [
            {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(blob), "size": len(blob)}
            for kind, blob in [("config.v1+json", config), ("layer.v1.tar+gzip", layer)]
        ]
        self.manifest = json.dumps(
            {"schemaVersion": 2, "mediaType": MANIFEST, "config": described[0], "layers": described[1:]}
        ).encode()
        self.layer, self.gate = layer, threading.Event()
        self.origin = Origin(answer=self.answer)

    def answer(self, request):
        blob = self.blobs.get(request.path.rsplit("/", 1)[1])
        if request.path == "/v2/team/tool/manifests/latest":
            request.reply(self.manifest, {"Content-Type": MANIFEST})
        elif blob is self.layer:
            request.begin({"Content-Length": len(blob)})
            request.wfile.write(blob[: len(blob) // 2])
            self.gate.wait()
            request.wfile.write(blob[len(blob) // 2 :])
        else:
            request.reply(blob or b"{}", status=200 if blob or request.path == "/v2/" else 404)


class Images(OnDocker):
    def test_a_missing_image_is_pulled_with_progress_and_its_settings_are_followed(self):
        registry = Registry(self.engine.other_archive())
        self.addCleanup(registry.origin.close)
        self.addCleanup(registry.gate.set)
        image = f"{registry.origin.host}/team/tool"
        self.assertIn("cannot pull", self.refusal("spawn_failed", self.create, image=image + "s").message)

        stalled = self.launch(SHOAL, "sandbox", "create", "stalled", "--provider", "docker", "--image", image)
        self.assertIn(f"pull {image}: pulling", stalled.stderr.readline())
        self.shoal("sandbox", "rm", "stalled")
        self.assertIn("was stopped", self.conclude(stalled, 1).stderr)

        registry.gate.set()
        self.create(image=image)
        last = self.events("image.pull")[-1]["data"]
        self.assertEqual((last["state"], last["layersDone"] > 0), ("done", True))
        self.assertEqual(self.say("touch here; echo $PULLED $(id -un) $PATH"), "yes guest /run/shoal/bin:/bin")

    def test_the_engine_is_told_no_secret_and_is_left_nothing(self):
        self.environment["TOKEN"] = "the-value"
        self.spawn("a", "shoal-agent recv --wait 600 >/dev/null", "--secret", "TOKEN", "--env", "PLAIN=also-private")
        [container] = self.engine.containers()
        described = self.engine.run("inspect", container)
        self.assertIn('"shoal.name": "a"', described)
        for hidden in ["the-value", "also-private", "shoal_agent_"]:
            self.assertNotIn(hidden, described)
        self.shoal("send", "a", "go")
        self.end_of("a")
        self.assertEqual(self.engine.containers(), [])

    def test_mounts_and_bad_requests(self):
        self.write("in/file", "given")
        flags = [*self.flags, "--mount", "in:/in:ro"]
        self.assertEqual(
            self.shoal("run", *flags, "--", "sh", "-c", "! touch /in/x 2>/dev/null && cat /in/file").stdout, "given"
        )
        for params, cause in [
            ({"image": None}, "needs an image"),
            ({"image": "../containers/x"}, "not the name"),
            ({"mounts": [{"host": str(self.directory), "guest": "/all"}]}, "data directory"),
            ({"command": ["no-such"]}, "no-such"),
        ]:
            self.assertIn(cause, self.refusal("spawn_failed", self.create, **params).message)
        self.refusal("unsupported", self.create, mounts=[{"host": str(self.directory / "in"), "guest": "/in,rw"}])
        eventually(lambda: not self.engine.containers())


class NoEngine(Case):
    def test_an_engine_that_is_not_there_is_named(self):
        self.serve(environment={"DOCKER_HOST": f"unix://{self.directory}/none.sock"})
        said = self.shoal("sandbox", "create", "--provider", "docker", "--image", "x", code=1).stderr
        self.assertRegex(said, "none.sock.*podman system service")
