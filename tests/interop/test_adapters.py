"""Daytona, BoxLite, Cloudflare, InstaBox, Sandbank Cloud and Docker Sandboxes, each against its stand-in."""

import json
import random
import urllib.request

import hosted
import test_hosted_check
from contract import Contract, encode
from harness import eventually, own_address
from origin import Origin
from test_hosted_contract import borrow
from test_hosted_tls import NEW_KEY

FAULTS = [{"status": 429, "retry_after": 0}, {"status": 503, "after": True, "retry_after": 0}, {"cut": True}]
FAULTS += [{"drop": True}, {"delay": 0.2}]
SERVER = "mkdir site; cd site; echo served >index.html; python3 -m http.server 8080 >/dev/null 2>&1"


class Adapter(test_hosted_check.Checked):
    creation = calls = deletion = None  # What it calls at the service.

    def inject_all(self, pattern):
        return [self.service.inject(pattern, **how) for how in FAULTS]

    def test_faults_cost_no_byte_and_leave_one_sandbox_and_then_none(self):
        faults = self.inject_all(self.calls)
        self.create()
        self.assertFalse([fault for fault in faults if fault.times])
        self.break_stream()
        faults, noise = self.inject_all(self.calls), random.Random(5).randbytes(200000)
        while any(fault.times for fault in faults):
            self.break_stream()
            self.assertTrue(self.exec("cat", input=encode(noise)).out == noise)
        self.use_what_it_has()
        faults = [self.service.inject(self.deletion, **how) for how in FAULTS[:2]]
        self.do("destroy")
        eventually(lambda: not hosted.bridges_of(self.broker.data), "the bridge to end")
        self.assertEqual([fault.times for fault in faults], [0, 0])
        self.assertEqual((self.service.created, self.service.alive), (1, 0))

    def break_stream(self):
        """Where there is one, it makes no calls until it ends."""

    def use_what_it_has(self):
        if self.needs("port.public", lambda: self.do("exposePort", port=8080, public=True)):
            self.start(SERVER)
            eventually(lambda: self.exec("curl -s localhost:8080").out)
            with urllib.request.urlopen(self.do("exposePort", port=8080, public=True)["url"]) as answer:
                self.assertEqual(answer.read(), b"served\n")

    def sandbox(self):
        [sandbox] = self.service.sandboxes.values()
        return sandbox

    def test_a_sandbox_that_the_service_has_lost_ends_as_lost(self):
        self.spawn("a", "sleep 600")
        self.service.remove_sandbox(self.sandbox())
        self.assertEqual(self.end_of("a", 1)["reason"], "lost")
        eventually(lambda: not self.service.alive and not hosted.bridges_of(self.broker.data))


class Streaming:
    def break_stream(self):
        self.sandbox().machine.run("for p in /proc/[0-9]*; do grep -qa 'carr[y]' $p/cmdline && kill ${p#/proc/}; done")


class Listed:
    def test_a_creation_whose_answer_is_lost_is_found_on_any_page_and_nothing_else_is(self):
        self.service.page_size, self.service.empty_pages = 1, True
        self.create()
        for made, fault in enumerate([{"status": 500, "after": True}, {"cut": True}], 2):
            self.service.inject(self.creation, **fault)
            self.refusal("spawn_failed", self.create, "other")
            self.assertEqual((self.service.created, self.service.alive), (made, 1))
        self.assertEqual(self.api.call("sandbox.gc")["failures"], [])
        self.assertEqual(self.say("echo alive"), "alive")


class Closable:
    image = {}

    def test_the_network_is_closed_unless_asked_for_and_limits_are_passed_on(self):
        origin = Origin()
        self.addCleanup(origin.close)
        self.service.host_ports = [origin.server_address[1]]
        script = f"curl -s --noproxy '*' {origin.url} || echo closed"
        self.create(resources={"cpu": 2, "memory": 2048}, **self.image)
        self.assertEqual((self.say(script), self.size()), ("closed", self.expected_size))
        self.create("open", network="host")
        self.assertEqual(self.say(script, "open"), "hello")


class Lapsing:
    def test_work_is_fetched_from_a_sandbox_that_was_stopped_for_idleness(self):
        self.shoal("ws", "write", "w", "given", "in")
        self.spawn("a", "echo work >made; echo ready; sleep 600", "--workspace", "w")
        eventually(lambda: self.shoal("logs", "a").stdout)
        self.service.halt(self.sandbox())
        self.assertEqual(self.end_of("a", 1)["reason"], "lost")
        [branch] = self.api.call("workspace.query", workspace="w", kind="branches")["rows"]
        self.assertEqual(self.shoal("ws", "cat", "w", "made", "--ref", f"branch:{branch['branch']}").stdout, "work\n")


class Daytona(Adapter, Listed, Closable, Lapsing, borrow("files"), hosted.OnDaytona):
    creation, calls, deletion = "POST /api/sandbox$", "/toolbox/", "DELETE /api/sandbox/"
    image, expected_size = {"image": "node:22"}, (2, 2)

    def size(self):
        self.refusal("spawn_failed", self.create, "bad", image="node\nRUN true")
        self.assertIn("--image", self.refusal("unsupported", self.create, "sized", resources={"cpu": 2}).message)
        return self.sandbox().spec["cpu"], self.sandbox().spec["memory"]

    def test_a_virtual_machine_is_paused(self):
        self.service.sandbox_class = "linux-vm"
        self.create()
        self.do("sleep")
        self.assertEqual(self.sandbox().state, "paused")
        self.do("wake")
        self.assertEqual(self.say("echo awake"), "awake")


class BoxLite(Streaming, Adapter, Listed, Closable, Lapsing, borrow("attach"), hosted.OnBoxLite):
    creation, calls, deletion = "POST .*/boxes$", "/attach", "DELETE .*/boxes/"
    skipped, expected_size = ["snapshot"], (2, 2048)

    def size(self):
        return self.sandbox().spec["cpus"], self.sandbox().spec["memory_mib"]


class BoxLiteOverTls(hosted.OnBoxLite):
    settings = {"prefix": None}

    def arrange(self):
        environment, (host, port) = super().arrange()[1], own_address()
        name = ["-subj", "/CN=server", "-addext", f"subjectAltName=IP:{host}"]
        self.execute(*NEW_KEY, *name, "-keyout", "server.key", "-out", "server.pem")
        paths = " ".join(f"{kind}_temp_path .;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        config = f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; {paths}
                server {{ listen {host}:{port} ssl http2; ssl_certificate server.pem; ssl_certificate_key server.key;
                    location /box/ {{ proxy_pass {self.service.url}/; proxy_http_version 1.1;
                        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
            }} }} }}"""
        self.launch("nginx", "-e", "stderr", "-p", self.directory, "-c", self.write("nginx.conf", config))
        eventually((self.directory / "nginx.pid").exists)
        trusted = str(self.directory / "server.pem")
        return {}, environment | {"BOXLITE_REST_URL": f"https://{host}:{port}/box/", "SSL_CERT_FILE": trusted}

    def test_one_stream_carries_megabytes_both_ways(self):
        self.create()
        for noise in (random.Random(seed).randbytes(500000) for seed in range(4)):
            self.assertTrue(self.exec("cat", input=encode(noise)).out == noise)
        self.assertEqual(sum(b'"carry"' in each.body for each in self.service.seen("/exec$")), 1)


class Cloudflare(Adapter, borrow("exec_is_exact"), hosted.OnCloudflare):
    calls, deletion = "/exec", "DELETE /v1/sandbox/"
    skipped = ["snapshot", "volume"]


class InstaBox(Adapter, Listed, borrow("sleep_and_wake"), hosted.OnInstaBox):
    creation, calls, deletion = "POST /v1/machines$", "/exec", "DELETE /v1/machines/"
    skipped = ["volume"]

    def use_what_it_has(self):
        self.service.advance(1000)
        self.assertEqual((self.say("echo resumed"), len(self.service.seen("/resume"))), ("resumed", 1))
        self.do("snapshot", snapshotId="kept")
        self.service.inject("DELETE /v1/snapshots/", status=404)
        self.assertIn("at InstaBox first", self.shoal("snapshot", "rm", "kept", code=1).stderr)
        self.shoal("snapshot", "rm", "kept")
        self.assertEqual(self.service.snapshots, {})
        super().use_what_it_has()

    def test_a_machine_that_fails_to_boot_is_deleted(self):
        self.service.failing_operations = 1
        self.assertIn("did not boot", self.refusal("spawn_failed", self.create).message)
        self.assertEqual((self.service.created, self.service.alive), (1, 0))


class SandbankCloud(Adapter, borrow("ports"), hosted.OnSandbankCloud):
    calls, deletion = "/exec", "DELETE /v1/boxes/"
    skipped = ["snapshot", "volume"]

    def test_a_box_whose_answer_is_lost_is_not_made_again_and_ends_by_itself(self):
        self.service.inject("POST /v1/boxes$", status=429, retry_after=0)
        self.service.inject("POST /v1/boxes$", cut=True)
        self.assertIn("ends within 10 minutes", self.refusal("spawn_failed", self.create).message)
        self.service.advance(600)
        self.assertEqual((self.service.created, self.service.alive), (1, 0))


class DockerSbx(Streaming, Adapter, Listed, Closable, borrow("a_secret"), hosted.OnDockerSbx):
    creation, calls, deletion = "/sbx/create", "/sbx/exec", "/sbx/rm"
    skipped, expected_size = ["snapshot", "volume"], ["--cpus=2", "--memory=2048m"]

    def arrange(self):
        return {}, super().arrange()[1] | {"ANTHROPIC_API_KEY": "the-brokers-own"}

    def size(self):
        [request] = self.service.seen(self.creation)
        self.assertNotIn(b"the-brokers-own", request.body)
        return [word for word in json.loads(request.body)["argv"] if word.startswith(("--cpus", "--memory"))]


class Unconfigured(Contract):
    def arrange(self):
        origin = Origin()
        self.addCleanup(origin.close)
        return {"provider": "local"}, {f"{name}_API_URL": origin.url for name in ["DAYTONA", "INSTABOX", "SANDBANK"]}

    def test_the_error_names_what_is_missing_and_the_sweep_is_unharmed(self):
        needs = {"daytona": "DAYTONA_API_KEY", "cloudflare": "SANDBOX_API_URL"}
        needs |= {"instabox": "INSTABOX_API_KEY", "sandbank-cloud": "SANDBANK_WALLET_KEY"}
        for provider, need in needs.items():
            self.assertIn(need, self.refusal("spawn_failed", self.create, provider, provider=provider).message)
        self.assertEqual(self.api.call("sandbox.gc")["failures"], [])
