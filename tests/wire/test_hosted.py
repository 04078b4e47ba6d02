"""What all hosted providers share: the session, confinement, money, and work that outlasts its sandbox."""

import json
import os
import signal

from contract import Contract
from harness import eventually
from hosted import OnE2B, OnFly, bridges_of
from origin import Origin
from standins.e2b import E2B
from standins.fly import Fly


class Streamed(OnE2B):
    def test_an_agent_joins_the_session_and_outlives_the_broker(self):
        script = """echo begin; shoal-agent recv --wait 60s | grep -o hello
            curl -sf $SHOAL_URL/health >/dev/null && shoal-agent complete --summary heard >/dev/null; exit 4"""
        self.spawn("a", script)
        self.broker.crash()
        self.shoal("send", "a", "note", "hello")
        self.assertEqual(self.end_of("a")["summary"], "heard")
        self.assertEqual(self.shoal("logs", "a", "--follow").stdout, "begin\nhello\n")
        self.assertEqual((self.service.created, self.service.alive), (1, 0))
        eventually(lambda: not bridges_of(self.broker.data), "the bridge to end")

    def test_the_network_is_closed_but_for_allowed_hosts_and_bound_secrets(self):
        allowed, other = Origin(), Origin()
        self.addCleanup(allowed.close)
        self.addCleanup(other.close)
        self.service.host_ports = [other.server_address[1]]
        self.environment["MODEL_API_KEY"] = "the-real-key"
        script = f"""exec 2>/dev/null; curl -s --noproxy '' {allowed.url}; echo
            curl -s --noproxy '' -o /dev/null -w '%{{http_code}}\n' {other.url}; curl -s {other.url} || echo closed
            curl -s -H "x-api-key: $MODEL_API_KEY" $MODEL_BASE_URL; echo; env | grep -c real"""
        self.spawn("a", script, "--allow-host", allowed.host, "--secret", f"MODEL_API_KEY@{allowed.url}")
        self.end_of("a", 1)
        self.assertEqual(self.shoal("logs", "a").stdout, "hello\n403\nclosed\nhello\n0\n")
        self.assertEqual((allowed.requests[-1].headers["x-api-key"], other.requests), ("the-real-key", []))

    def test_a_creation_is_repeated_only_if_it_certainly_made_nothing(self):
        self.service.page_size, self.service.empty_pages = 1, True
        self.service.inject("POST /v2/sandboxes", status=429, retry_after=0, times=2)
        self.create()
        for made, fault in enumerate([{"status": 500, "after": True}, {"drop": True, "after": True}, {"cut": True}], 2):
            self.service.inject("POST /v2/sandboxes", **fault)
            self.refusal("spawn_failed", self.create, "other")
            self.assertEqual((self.service.created, self.service.alive), (made, 1))
        self.service.inject("POST /v2/sandboxes", status=401, body=f"bad key {self.service.key}".encode())
        said = self.refusal("spawn_failed", self.create, "other").message
        self.assertIn("E2B answered 401", said)
        self.assertNotIn(self.service.key, said + self.broker.log.read_text())

    def test_a_sweep_destroys_this_nodes_leftovers_on_any_page_and_nothing_else(self):
        self.create()
        node = json.loads((self.broker.data / "hosted-node").read_text())
        names = [f"shoal-{node}-{'a' * 16}-1", f"shoal-{'0' * 12}-{'a' * 16}-1", "mine", f"shoal-{node}-{'b' * 16}-2"]
        made = [self.make_elsewhere({"shoal_node": node, "shoal_name": name}) for name in names]
        self.service.page_size, self.service.empty_pages = 1, True
        for dry_run, left in [(True, 5), (False, 3)]:
            removed = self.api.call("sandbox.gc", dryRun=dry_run)["removed"]
            self.assertCountEqual(removed, [{"kind": "e2b sandbox", "name": made[index]} for index in (0, 3)])
            self.assertEqual(self.service.alive, left)
        self.assertEqual(self.say("echo alive"), "alive")

    def make_elsewhere(self, metadata):
        body = json.dumps({"templateID": "base", "metadata": metadata})
        headers = ["-H", f"X-API-Key: {self.service.key}", "-H", "Content-Type: application/json"]
        made = self.execute("curl", "-sf", *headers, "-d", body, f"{self.service.url}/v2/sandboxes")
        return json.loads(made.stdout)["sandboxID"]


class Polled(OnFly):
    def test_what_cannot_hold_is_refused_or_said(self):
        mount = {"host": str(self.write("given/file", "copied").parent), "guest": "/given"}
        for params in [{"allowHosts": ["a.test"]}, {"network": "none"}, {"mounts": [mount]}]:
            self.refusal("unsupported", self.create, **params)
        self.refusal("unsupported", self.create, resources={"processes": 64})
        self.refusal("unsupported", self.create, resources={"cpu": 0.5})
        self.refusal("spawn_failed", self.create, mounts=[{**mount, "host": str(self.directory), "readOnly": True}])
        self.assertIn("E2B_API_KEY", self.refusal("spawn_failed", self.create, provider="e2b").message)
        self.assertEqual(self.service.created, 0)
        names, *rows = (line.split() for line in self.shoal("provider", "ls").stdout.splitlines())
        [closes] = [dict(zip(names, row, strict=True)) for row in rows if row[0] == "network.closed"]
        self.assertEqual([closes[name] for name in ["local", "e2b", "fly"]], ["yes", "yes", "-"])
        said = self.shoal("sandbox", "create", "box", *self.flags, "--mount", f"{mount['host']}:/given:ro").stderr
        self.assertIn("can reach the internet", said)
        self.assertEqual(self.say("cat /given/file"), "copied")
        self.refusal("unsupported", self.do, "exposePort", port=80, public=True)
        [warning] = self.events("sandbox.warning")
        self.assertIn("can reach the internet", warning["data"]["text"])

    def test_work_is_fetched_though_the_bridge_was_killed(self):
        self.shoal("ws", "write", "w", "given", "in")
        self.spawn("a", "echo work >made; echo ready; sleep 600", "--workspace", "w")
        eventually(lambda: self.shoal("logs", "a").stdout)
        [bridge] = bridges_of(self.broker.data)
        os.kill(bridge, signal.SIGKILL)
        self.assertEqual(self.end_of("a", 1)["reason"], "lost")
        [branch] = self.api.call("workspace.query", workspace="w", kind="branches")["rows"]
        self.assertEqual(self.shoal("ws", "cat", "w", "made", "--ref", f"branch:{branch['branch']}").stdout, "work\n")
        self.assertEqual(self.service.alive, 0)


class Everywhere(Contract):
    def arrange(self):
        self.services = [self.enterContext(E2B()), self.enterContext(Fly())]
        return {"provider": "local"}, {**self.services[0].environment, **self.services[1].environment}

    def test_a_workspace_moves_across_three_providers(self):
        self.write("source/gone", "")
        self.write("source/日本語 data", bytes(range(256)) * 1000)
        self.write_program("source/step", 'echo "$1" >>trail; cp 日本語* "copy.$1"; rm -f gone; mkdir "empty.$1"')
        self.shoal("ws", "import", "w", "source")
        route = ["e2b", "local", "fly"]
        for provider in route[:2]:
            self.shoal("run", "--provider", provider, "--workspace", "w", "--", "./step", provider)
        task = {"task": {"command": "./step fly"}, "providers": [{"provider": "fly"}], "workspace": "w"}
        self.shoal("task", "run", self.write("task.json", json.dumps(task)))
        self.shoal("ws", "export", "w", "result")
        result = self.directory / "result"
        self.assertEqual(((result / "trail").read_text().split(), (result / "gone").exists()), (route, False))
        for provider in route:
            self.assertTrue((result / f"copy.{provider}").read_bytes() == bytes(range(256)) * 1000)
            self.assertTrue((result / f"empty.{provider}").is_dir())
        self.assertEqual([(bool(each.created), each.alive) for each in self.services], [(True, 0)] * 2)
