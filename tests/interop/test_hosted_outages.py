"""Long outages of a vendor or of the broker, and leases: what they cost in work and in money."""

import math
import os
import signal

from harness import eventually
from hosted import OnE2B, OnFly, OnSandbankCloud, bridges_of

WORK = "echo work >>made; [ $SHOAL_ATTEMPT = 2 ] || while :; do echo busy; sleep 0.1; done"


class Impatient:
    patience = "1s"

    def arrange(self):
        return {}, super().arrange()[1] | {"SHOAL_HOSTED_PATIENCE": self.patience}

    def start_work(self, *flags, script=WORK):
        self.shoal("ws", "write", "w", "given", "in")
        self.spawn("a", script, "--workspace", "w", *flags)
        eventually(lambda: self.shoal("logs", "a").stdout)
        [self.sandbox] = self.service.sandboxes.values()

    def saved_work(self):
        [branch] = self.api.call("workspace.query", workspace="w", kind="branches")["rows"]
        return self.shoal("ws", "cat", "w", "made", "--ref", f"branch:{branch['branch']}").stdout

    def cut_off(self):
        """Sandboxes can still be made and destroyed."""
        return self.service.inject("/exec", status=503, retry_after=0, times=math.inf)

    def sweep_until_none_is_left(self):
        eventually(lambda: self.api.call("sandbox.gc") and not self.service.alive)

    def stay_away_until_the_end(self, *flags):
        self.spawn("a", "echo work >made; until [ -e /tmp/go ]; do sleep 0.1; done", *flags)
        [sandbox] = self.service.sandboxes.values()
        self.broker.kill()
        sandbox.machine.run(": >/tmp/go")
        eventually(lambda: list(self.broker.data.glob("sandboxes/*/ending.*")))
        return sandbox


class Unreachable(Impatient, OnFly):
    def test_work_is_fetched_after_the_outage_though_a_restart_was_due_and_the_session_is_gone(self):
        self.start_work("--restart", "on-failure")
        outage = self.cut_off()
        self.assertIn("not stored yet", self.end_of("a", 1)["summary"])
        self.assertIn("cannot reach the sandbox", self.shoal("logs", "a").stderr)
        [session] = self.api.call("session.list")["sessions"]
        self.api.call("session.unregister", sessionId=session["sessionId"], name="a")
        self.assertIn("not stored yet", str(self.api.call("sandbox.gc")["failures"]))
        self.assertEqual((self.service.created, self.service.alive), (1, 1))
        outage.times = 0
        self.sweep_until_none_is_left()
        self.assertEqual(self.saved_work(), "work\n")

    def test_a_machine_that_has_lost_its_files_is_not_kept(self):
        self.start_work()
        self.sandbox.config["guest"]["persist_rootfs"] = "never"
        self.service.halt(self.sandbox)
        self.end_of("a", 1)
        self.sweep_until_none_is_left()
        self.assertEqual(self.shoal("ws", "cat", "w", "given").stdout, "in")

    def test_a_machine_stops_once_its_lease_is_not_renewed(self):
        self.start_work()
        eventually(lambda: not self.sandbox.machine.run("rm /opt/shoal/lease").status, "a renewal")
        *watch, seconds = self.sandbox.config["init"]["exec"]
        self.assertEqual(seconds, "900")
        [bridge] = bridges_of(self.broker.data)
        self.broker.kill()
        os.kill(bridge, signal.SIGKILL)
        self.sandbox.machine.run(": >/opt/shoal/lease")
        self.assertEqual(self.sandbox.machine.run([*watch, "0"], timeout=30).status, 0)
        self.assertTrue(self.sandbox.machine.run("test -e /opt/shoal/lease").status)

    def test_with_no_broker_a_sandbox_without_work_is_destroyed(self):
        self.stay_away_until_the_end()
        eventually(lambda: not self.service.alive and not bridges_of(self.broker.data))
        self.broker.start()
        self.assertEqual(self.end_of("a")["reason"], "exited")


class Returning(Impatient, OnFly):
    patience = "40s"

    def test_a_restart_waits_for_the_last_attempts_work(self):
        self.start_work("--restart", "on-failure")
        outage = self.cut_off()
        os.kill(*bridges_of(self.broker.data), signal.SIGKILL)
        eventually(lambda: len(self.service.seen(r"GET .*/machines/\w+$")) > 1, "a second try")
        outage.times = 0
        self.end_of("a")
        self.assertEqual(self.shoal("ws", "cat", "w", "made").stdout, "work\nwork\n")


class Pausing(Impatient, OnE2B):
    def test_with_no_broker_the_lease_is_renewed_and_then_work_is_paused(self):
        self.shoal("ws", "write", "w", "given", "in")
        sandbox = self.stay_away_until_the_end("--workspace", "w")
        eventually(lambda: not bridges_of(self.broker.data))
        self.assertEqual(sandbox.state, "paused")
        self.assertGreater(len(self.service.seen("/timeout")), 1)
        self.broker.start()
        self.end_of("a")
        self.assertEqual((self.shoal("ws", "cat", "w", "made").stdout, self.service.alive), ("work\n", 0))


class Deleting(Impatient, OnSandbankCloud):
    def test_with_no_broker_a_box_that_holds_work_is_kept_alive(self):
        self.shoal("ws", "write", "w", "given", "in")
        self.stay_away_until_the_end("--workspace", "w")
        for _ in range(4):
            renewals = len(self.service.seen("/keep"))
            eventually(lambda before=renewals: len(self.service.seen("/keep")) > before + 1, "a renewal")
            self.service.advance(600)
        self.broker.start()
        self.end_of("a")
        self.assertEqual((self.shoal("ws", "cat", "w", "made").stdout, self.service.alive), ("work\n", 0))
