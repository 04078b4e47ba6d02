"""Idle timeouts, renewed deadlines, and the sweep that keeps what runs in step with what is stored."""

import os
import shutil
import signal
import time
from pathlib import Path

from clients import Refused
from contract import OnDocker, OnLocal
from engine import IMAGE
from harness import SHOAL, eventually, is_running
from test_sandboxes import processes_in

DAY = 24 * 3600
CLAIM = """curl -s $SHOAL_URL/rpc -H "X-Auth-Token: $SHOAL_TOKEN" -H "X-Session-Id: $SHOAL_SESSION" \
    -d '{"jsonrpc":"2.0","id":1,"method":"queue.claim","params":{"queue":"jobs","leaseMs":600000}}'"""


class Idleness(OnLocal):
    def test_l3_work_and_waiting_are_activity_and_heartbeats_are_not(self):
        self.shoal("queue", "add", "jobs", "one")
        busy = {
            "holder": f"{CLAIM}; sleep 600",
            "waiter": "shoal-agent recv --wait 600",
            "printer": "while :; do echo; sleep 0.2; done",
            "thinker": "while :; do :; done",
            "served": "sleep 600",
            "asleep": "sleep 600",
        }
        for name, script in busy.items():
            self.spawn(name, script, "--idle-timeout", "2s")
            if name == "served":
                self.launch(SHOAL, "exec", name, "--", "sleep", "600")
        self.shoal("sandbox", "sleep", "asleep")
        self.spawn("beating", "while :; do shoal-agent recv >/dev/null; sleep 0.5; done", "--idle-timeout", "4s")
        self.spawn("late", "shoal-agent recv --wait 600", "--idle-timeout", "2s", "--timeout", "4s")
        ends = [self.end_of(name, 1) for name in ["beating", "late"]]
        self.assertEqual(
            [(end["reason"], "idle" in end["summary"]) for end in ends], [("timed_out", True), ("timed_out", False)]
        )
        self.assertEqual([agent["name"] for agent in self.shoal_json("ps") if agent["state"] != "ended"], list(busy))

    def test_a_renewal_outlasts_the_first_deadline_and_a_restart(self):
        self.create(timeoutMs=1500)
        self.create("clock", timeoutMs=5000)
        renewed = self.do("renew", timeoutMs=600000)["expiresAt"]
        self.broker.crash()
        self.connect()
        eventually(lambda: self.do("get", "clock")["state"] == "terminated")
        self.assertEqual((self.do("get")["expiresAt"], self.say("echo alive")), (renewed, "alive"))
        self.shoal("sandbox", "renew", "box", "1ms")
        eventually(lambda: self.do("get").get("reason") == "timed_out")

    def test_l4_a_renewal_at_the_instant_of_expiry_either_holds_or_is_refused(self):
        for delay in range(-6, 10, 2):
            name, started = f"box{delay}", time.monotonic()
            self.create(name, timeoutMs=200)
            time.sleep(max(0, started + 0.2 + delay / 1000 - time.monotonic()))
            try:
                self.do("renew", name, timeoutMs=600000)
            except Refused as refused:
                self.assertEqual(refused.reason, "wrong_state")
                eventually(lambda name=name: self.do("get", name).get("reason") == "timed_out")
            else:
                self.assertEqual(self.say("sleep 0.05; echo alive", name), "alive")


class Sweep:
    def attach(self):
        actor = self.launch(SHOAL, "actor", "provider")
        eventually(lambda: self.shoal_json("status")["actors"])
        return actor

    def restart_without_actors(self):
        self.broker.stop()
        self.broker.options += ["--actors", "none"]
        self.broker.start()
        self.connect()

    def test_l4_a_sandbox_whose_actor_dies_as_it_starts_is_adopted(self):
        self.restart_without_actors()
        for name, sign in [("early", "owner"), ("late", "control.1")]:
            actor = self.attach()
            known = set(self.broker.data.glob(f"sandboxes/*/{sign}"))
            creating = self.api.start("sandbox.create", name=name, command="echo once; sleep 600", **self.params)
            while set(self.broker.data.glob(f"sandboxes/*/{sign}")) == known:
                pass
            actor.kill()
            try:
                self.api.finish(creating)
            except Refused as refused:
                self.assertEqual(refused.reason, "unavailable")
            eventually(lambda: not self.shoal_json("status")["actors"])
            actor = self.attach()
            self.assertEqual(self.say("echo adopted", name), "adopted")
            self.assertEqual(eventually(lambda name=name: self.shoal("logs", name).stdout), "once\n")
            self.do("destroy", name)
            actor.terminate()
            self.conclude(actor)
        self.assertEqual(self.containers(), [])

    def test_l4_a_sandbox_that_the_store_has_lost_is_removed(self):
        self.create()
        processes = dict(processes_in(self.broker.data / "sandboxes"))
        self.broker.stop()
        shutil.rmtree(self.broker.data / "redis")
        self.broker.start()
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*")) and not any(map(is_running, processes)))
        self.assertEqual((bool(processes), self.containers()), (True, []))

    def test_a_killed_monitor_takes_its_sandbox_with_it(self):
        self.create()
        [monitor] = [pid for pid, command in processes_in(self.broker.data) if b"\0monitor\0" in command]
        os.kill(monitor, signal.SIGKILL)
        eventually(lambda: self.do("get")["state"] == "error")
        self.assertEqual((self.do("get")["reason"], self.containers()), ("lost", []))


class LocalSweep(Sweep, OnLocal):
    def containers(self):
        return []

    def test_gc_lists_and_then_removes_only_what_is_ours_and_stale(self):
        self.create()
        self.write("skill.md", "---\nname: kept\n---\n")
        self.shoal("skill", "add", "skill.md")
        ours = [
            self.write("data/sandboxes/00000000000000ff/owner", '{"sessionId":"s","name":"forgotten"}').parent,
            self.write("data/transfers/" + "a" * 32, "old"),
            self.write("data/snapshots/half/files/x", "").parents[1],
            self.write("data/skills/" + "b" * 32 + "/lost/SKILL.md", "").parents[1],
        ]
        others = [self.write("data/sandboxes/not-ours/owner", "{}"), self.write("data/transfers/notes", "")]
        for path in ours + others:
            os.utime(path, (time.time() - DAY,) * 2)
        others.append(self.write("data/transfers/" + "c" * 32, "fresh"))
        self.assertEqual(self.shoal("gc", "--dry-run").stdout.count("would remove"), len(ours))
        self.assertTrue(all(path.exists() for path in ours))
        self.assertEqual(self.shoal("gc").stdout.count("removed"), len(ours))
        self.assertEqual([path for path in ours + others if path.exists()], others)
        self.assertEqual((self.shoal("gc").stdout, self.say("echo alive")), ("nothing to do\n", "alive"))
        self.create("skilled", skills=["kept"])

    def test_the_sweep_is_regular_and_logs_last_until_the_retention_ends(self):
        self.broker.stop()
        self.broker.options += ["--sweep-interval", "100ms", "--retention", "2s"]
        self.broker.start()
        self.connect()
        self.create(command="echo kept; mkdir -p $(seq -s / 900); chmod 0 1/2; chmod 500 1")
        self.assertEqual(self.shoal("logs", "-f", "box").stdout, "kept\n")
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*")))
        self.refusal("not_found", self.do, "get")

    def test_limits_leave_no_cgroup_behind(self):
        self.needs_limits()
        name = self.create(resources={"cpu": 1, "memory": 64, "processes": 64})["sandboxId"]
        self.assertTrue(list(Path("/sys/fs/cgroup").rglob(f"shoal-{name}-1")))
        self.do("destroy")
        self.assertFalse(list(Path("/sys/fs/cgroup").rglob(f"shoal-{name}-1")))


class DockerSweep(Sweep, OnDocker):
    def containers(self):
        return self.engine.containers()

    def test_l4_a_container_that_the_engine_makes_late_for_a_dead_actor_is_replaced(self):
        self.restart_without_actors()
        actor = self.attach()
        self.api.start("sandbox.create", name="box", **self.params)
        while not list(self.broker.data.glob("sandboxes/*/files.1/image.json")):
            pass
        self.engine.service.send_signal(signal.SIGSTOP)
        try:
            time.sleep(0.1)  # For the actor to ask for the container.
            actor.kill()
            eventually(lambda: not self.shoal_json("status")["actors"])
            self.attach()
        finally:
            self.engine.service.send_signal(signal.SIGCONT)
        self.assertEqual(self.say("echo adopted"), "adopted")
        self.assertEqual(len(self.containers()), 1)

    def test_l4_only_this_brokers_own_orphans_are_removed(self):
        live = f"shoal-{self.create()['sandboxId']}-1"
        node = self.engine.run("inspect", "--format", '{{index .Config.Labels "shoal.node"}}', live)
        orphan, strangers = (
            "shoal-00000000000000aa-1",
            ["by-hand", "shoal-00000000000000bb-1", "shoal-00000000000000cc-1"],
        )
        for name, owner, sandbox in zip(
            [orphan, *strangers], [node, node, "another", None], ["aa", "aa", "bb", "cc"], strict=True
        ):
            labels = ["--label", f"shoal.node={owner}", "--label", f"shoal.sandbox={sandbox:0>16}"] if owner else []
            self.engine.run("create", "--name", name, "--network", "none", *labels, IMAGE, "true")
        self.assertEqual(self.shoal("gc", "--dry-run").stdout, f"would remove container {orphan}\n")
        self.assertIn(orphan, self.containers())
        self.shoal("gc")
        self.assertEqual(self.containers(), sorted([live, *strangers]))
