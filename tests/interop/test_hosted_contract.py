"""The suite of every provider, over a streamed exec and over a polled one; and both under faults."""

import json
import random
import re
import signal

from contract import encode
from harness import SHOAL, eventually
from hosted import OnE2B, OnFly
from test_conformance import Conformance

# Inside a stand-in's sandbox: kills the outpost.
KILL_OUTPOST = "for each in /proc/[0-9]*; do grep -qa 'outpos[t]' $each/cmdline && kill -9 ${each#/proc/}; done"


def borrow(names):
    """Tests of the suite of every provider. Those that neither carrier borrows need a second user, or an engine."""
    tests = {name: test for name, test in vars(Conformance).items() if re.match(f"test_({names})", name)}
    assert len(tests) == len(names.split("|")), tests
    return type("Borrowed", (), tests)


class Carried(borrow("exec_is_exact|e1_|ports|sleep_and_wake")):
    calls = None  # What the carrier calls at the service.
    deletion = None  # The header and the path with which somebody else destroys a sandbox.

    def test_bytes_are_exact_whatever_becomes_of_the_calls(self):
        self.create()
        kinds = [{"status": 429, "retry_after": 0}, {"status": 503, "after": True}, {"drop": True}, {"cut": True}]
        kinds += [{"body": b"<html>"}, {"status": 413}, {"delay": 0.3}]
        faults = [self.service.inject(self.calls, skip=2, **kind) for kind in kinds]
        noise = random.Random(5).randbytes(400000)
        while any(fault.times for fault in faults):
            self.assertTrue(self.exec("cat", input=encode(noise)).out == noise)

    def test_a_sandbox_that_the_service_has_lost_ends_as_lost(self):
        self.shoal("ws", "write", "w", "given", "in")
        self.spawn("a", "sleep 600", "--workspace", "w")
        [name] = self.service.sandboxes
        header, path = (text.format(key=self.service.key, name=name) for text in self.deletion)
        self.execute("curl", "-sf", "-X", "DELETE", "-H", header, self.service.url + path)
        self.assertEqual(self.end_of("a", 1)["reason"], "lost")
        self.assertIn("cannot reach the sandbox", self.shoal("logs", "a").stderr)
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*/files.*")), "its run to end")
        self.assertEqual(self.shoal("ws", "cat", "w", "given").stdout, "in")

    def test_a_sandbox_that_is_destroyed_asleep_gives_up_its_work(self):
        self.shoal("ws", "write", "w", "given", "in")
        self.create(workspace="w")
        self.say("echo work >made")
        self.do("sleep")
        self.do("renew", timeoutMs=600000)
        self.do("destroy")
        self.assertEqual((self.shoal("ws", "cat", "w", "made").stdout, self.service.alive), ("work\n", 0))


class Streamed(Carried, borrow("create_get|e2_|attach|a_secret|l1_"), OnE2B):
    calls = "/process.Process/"
    deletion = "X-API-Key: {key}", "/sandboxes/{name}"

    def test_a_cut_reply_does_not_fail_the_installation(self):
        fault = self.service.inject("/process.Process/Start", cut=True)
        self.create()
        self.assertEqual((fault.times, self.service.created), (0, 1))

    def test_a_sandbox_whose_lease_ran_out_is_resumed(self):
        self.create()
        self.say("echo kept >file")
        self.service.advance(1000)
        self.assertEqual(self.say("cat file"), "kept")
        self.assertTrue(self.service.seen("/connect"))

    def test_a_broker_that_dies_during_a_creation_leaves_one_sandbox(self):
        fault = self.service.inject("POST /v2/sandboxes", delay=60)
        self.launch(SHOAL, "sandbox", "create", "box", *self.flags)
        eventually(lambda: self.service.created)
        self.broker.crash()
        fault.release()
        self.connect()
        self.assertEqual((self.say("echo runs"), self.service.created, self.service.alive), ("runs", 2, 1))

    def test_a_check_that_fails_or_is_interrupted_cleans_up_with_no_broker_up(self):
        self.broker.stop()
        self.service.inject("POST /sandboxes/.*/pause", status=403)
        making = self.service.inject("POST /volumes", delay=60)
        check = self.launch(SHOAL, "provider", "check", "e2b")
        eventually(lambda: not making.times)
        check.send_signal(signal.SIGINT)
        making.release()
        self.assertRegex(self.conclude(check, 1).stdout, "(?s)failed  sleep: E2B answered 403.*ok      clean-up")
        self.assertEqual((self.service.alive, self.service.volumes), (0, {}))
        self.assertEqual(len(self.service.seen("DELETE /templates/")), 1)

    def test_snapshot_and_restore(self):
        self.create()
        self.say("echo one >kept")
        self.do("snapshot", snapshotId="first")
        self.say("echo two >kept")
        self.do("restore", snapshotId="first")
        self.assertEqual(self.say("cat kept"), "one")
        eventually(lambda: self.service.alive == 1)
        self.assertRegex(self.shoal("sandbox", "publish", "box", "8080").stdout, r"^https://8080-\w+\.")


class Polled(Carried, borrow("exec_ends|files|archives"), OnFly):
    calls = "/exec"
    deletion = "Authorization: Bearer {key}", "/v1/apps/stand-in/machines/{name}?force=true"

    def test_a_service_that_keeps_nothing_running_is_refused(self):
        answer = self.service.answer

        def answer_and_tidy(request):
            reply = answer(request)
            for sandbox in self.service.sandboxes.values() if request.path.endswith("/exec") else []:
                sandbox.machine.run(KILL_OUTPOST)
            return reply

        self.service.answer = answer_and_tidy
        self.assertIn("no way to carry", self.refusal("spawn_failed", self.create).message)
        self.assertEqual(self.service.alive, 0)

    def test_a_small_limit_on_exec_is_found_and_kept_to(self):
        self.service.exec_bytes_max = 100000
        self.create()
        self.assertEqual(len(self.exec("head -c 500000 /dev/zero").out), 500000)

    def test_a_driven_agent_keeps_its_state_and_its_work_across_a_restart(self):
        script = "echo >>~/.count/runs; echo $SHOAL_ATTEMPT >>made; [ $SHOAL_ATTEMPT = 2 ] && wc -l <~/.count/runs"
        adapters = {"counter": {"command": ["sh", "-c", script], "state": [".count"]}}
        self.broker.stop()
        self.broker.options += ["--config", str(self.write("shoal.json", json.dumps({"adapters": adapters})))]
        self.broker.start()
        self.shoal("ws", "write", "w", "given", "in")
        options = "--agent counter --prompt go --restart on-failure --workspace w"
        self.assertIn('"text":"2"', self.shoal("run", *self.flags, *options.split()).stdout)
        self.assertEqual((self.shoal("ws", "cat", "w", "made").stdout, self.service.created), ("1\n2\n", 2))

    def test_an_idle_sandbox_is_ended(self):
        self.spawn("quiet", "sleep 600", "--idle-timeout", "1s")
        self.assertIn("idle", self.end_of("quiet", 1)["summary"])

    def test_skills_are_where_agents_look(self):
        self.write("review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\nBody\n")
        self.write_program("review/scripts/go", "echo went")
        self.shoal("skill", "add", "review")
        self.shoal("ws", "write", "w", "given", "in")
        self.create(skills=["review"], workspace="w")
        script = "for place in /workspace ~/.claude ~/.agents; do $place/skills/review/scripts/go; done"
        self.assertEqual(self.say(script), "went\nwent\nwent")
        self.do("destroy")
        self.assertEqual(
            [each["name"] for each in self.api.call("workspace.list", workspace="w")["entries"]], ["given"]
        )
