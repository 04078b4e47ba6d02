"""shoal backup and shoal restore."""

import gzip
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from every_store import EveryStore
from harness import SHOAL, Redis, eventually
from skill_case import named

MASTER_KEY = {"SHOAL_MASTER_KEY": "7a" * 32}


class Backups(EveryStore):
    def back_up(self, *options, name="saved", **more):
        self.shoal("backup", name, *options, **more)
        return self.directory / name

    def restored(self, archive, *options, name="copy", **more):
        broker = self.another_broker(name, *options, **more)
        self.shoal("restore", archive, *options, env=broker.environment)
        return broker.start()

    def test_every_store_goes_from_a_private_redis_to_an_operators_and_back(self):
        self.serve_full()
        first = self.back_up()
        self.assertEqual(first.stat().st_mode & 0o777, 0o600)
        self.take_readings(self.broker)
        redis = self.operator_redis()
        shared = self.restored(first, "--redis", redis.url)
        self.assertIn(redis.url, self.shoal("backup", "wrong", env=shared.environment, code=2).stderr)
        second = self.back_up("--redis", redis.url, name="again", env=shared.environment)
        for broker in (shared, self.restored(second, name="private")):
            self.check_readings(broker, self.readings)
            self.check_skill_files(broker)

    def test_content_matches_redis_while_both_change_and_are_collected(self):
        self.serve("--snapshot-bytes", "1", "--durability", "everysec").team()
        is_over = threading.Event()

        def write(count):
            self.ask("workspace.write", workspace="w", path="/count", text=str(count))
            self.broker.call("context.set", {"key": "count", "value": count}, protocol=2)
            self.ask("workspace.gc", workspace="w", wait=1) if count % 3 == 0 else None

        def replace(count):
            self.shoal("skill", "add", "--replace", self.write("pdf/SKILL.md", named("pdf", "Fills forms")).parent)
            self.ask("workspace.write", workspace="brief", path="/count", text=str(count))
            self.ask("workspace.delete", workspace="brief")

        def churn(step):
            for count in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count(1)):
                step(count)

        write(0), replace(0)
        with ThreadPoolExecutor() as pool:
            churners = [pool.submit(churn, step) for step in (write, replace)]
            try:
                archives = [self.back_up(name=f"saved{index}") for index in range(4)]
            finally:
                is_over.set()
            [churner.result() for churner in churners]
        for archive in archives:
            copy = self.restored(archive, name=f"of-{archive.name}")
            stored = copy.call("workspace.read", {"workspace": "w", "path": "/count"}, protocol=2)["text"]
            self.assertGreaterEqual(int(stored), copy.call("context.get", {"key": "count"})["value"])
            collected = copy.call("workspace.gc", protocol=2)["workspaces"]
            self.assertEqual([workspace for workspace in collected if "skipped" in workspace], [])
            self.check_skill_files(copy)

    def test_an_agent_that_was_running_is_lost_and_not_run_again(self):
        self.serve().team()
        self.ask("workspace.write", workspace="w", path="/kept", text="kept")
        self.shoal("spawn", "busy", "--workspace", "w", "--", "sh", "-c", "echo begun; exec sleep 600")
        eventually(lambda: self.shoal("logs", "busy").stdout)
        self.ask("volume.create", id="cache")
        self.assertIn("volumes belong to this machine", self.shoal("backup", "saved").stderr)
        original, self.broker = self.broker, self.restored("saved")
        self.assertEqual(self.result("busy")[:2], ("failure", "lost"))
        self.assertEqual(self.shoal("logs", "busy", env=self.broker.environment).stdout, "begun\n")
        self.assertEqual(self.ask("workspace.read", workspace="w", path="/kept")["text"], "kept")
        (branch,) = self.ask("workspace.query", workspace="w", kind="branches")["rows"]
        self.assertNotEqual(branch["state"], "running")
        self.assertEqual(original.call("session.wait", {"timeoutMs": 0}, protocol=2)["pending"], ["busy"])

    def test_nothing_is_overwritten(self):
        redis = self.operator_redis()
        self.serve("--redis", redis.url).team("ann")
        archive = self.back_up("--redis", redis.url)
        self.assertIn("exists already", self.shoal("backup", archive, "--redis", redis.url, code=1).stderr)
        self.assertIn("in use", self.shoal("restore", archive, code=1).stderr)
        self.broker.stop()
        self.assertIn("is not empty", self.shoal("restore", archive, code=1).stderr)
        elsewhere = ("restore", archive, "--data-dir", "new", "--redis")
        self.assertIn("keys that start with shoal:", self.shoal(*elsewhere, redis.url, code=1).stderr)
        full = Redis(self.directory / "full", "--maxmemory", "1")
        self.addCleanup(full.kill)
        self.assertIn("unfinished", self.shoal(*elsewhere, full.url, code=1).stderr)
        self.assertIn("did not finish", self.shoal("serve", "--data-dir", "new", code=1).stderr)

    def test_a_stopped_broker_goes_through_a_pipe_and_damage_or_a_wrong_key_is_refused(self):
        self.serve(environment=MASTER_KEY).team().call("context.set", key="word", value="genuine")
        self.broker.stop()
        whole = self.execute(SHOAL, "backup", "-", text=False).stdout
        tar = gzip.decompress(whole)
        self.assertNotIn(MASTER_KEY["SHOAL_MASTER_KEY"].encode(), tar)
        copy = self.another_broker("copy", environment=MASTER_KEY)
        for content, key, words in [
            (whole[: len(whole) // 2], MASTER_KEY, b"cannot read the archive"),
            (tar[: tar.rindex(b"checksum")], MASTER_KEY, b"not a whole backup"),
            (tar.replace(b"genuine", b"altered"), MASTER_KEY, b"checksum does not match"),
            (tar.replace(b'"format":1', b'"format":2'), MASTER_KEY, b"has format 2"),
            (b"words", MASTER_KEY, b"cannot read the archive"),
            (whole, {"SHOAL_MASTER_KEY": ""}, b"set SHOAL_MASTER_KEY"),
            (whole, {"SHOAL_MASTER_KEY": "7b" * 32}, b"is not the key"),
        ]:
            refused = self.shoal("restore", "-", input=content, text=False, env={**copy.environment, **key}, code=1)
            self.assertIn(words, refused.stderr)
        self.shoal("restore", "-", input=whole, text=False, env=copy.environment)
        self.assertEqual(copy.start().call("context.get", {"key": "word"})["value"], "genuine")
