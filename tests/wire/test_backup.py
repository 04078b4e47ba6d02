"""shoal backup and shoal restore."""

import gzip
import os
import signal

from every_store import EveryStore
from harness import SHOAL, Redis, eventually
from skill_case import named

MASTER_KEY = {"SHOAL_MASTER_KEY": "7a" * 32}


class Backups(EveryStore):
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

    def test_nothing_that_redis_named_is_deleted_before_the_backup_has_it(self):
        lead = self.serve().team("ann")
        self.shoal("skill", "add", self.write("pdf/SKILL.md", named("pdf", "Fills forms")).parent)
        self.ask("workspace.write", workspace="w", path="/file", text="before")
        # Its first mkdirat comes when it has read Redis, and none of the content.
        pause = ("strace", "-f", "-o", "/dev/stdout", "-e", "mkdirat", "-e", "inject=mkdirat:signal=STOP:when=1")
        backup = self.launch(
            *pause, SHOAL, "backup", "saved", env={**self.environment, "ASAN_OPTIONS": "detect_leaks=0"}
        )
        stopped = int(next(line for line in backup.stdout if "stopped by SIGSTOP" in line).split()[0])
        try:
            removal = self.launch(SHOAL, "skill", "rm", "pdf")
            lead.send("ann", "still flowing")
            self.ask("workspace.write", workspace="w", path="/file", text="after")
            self.ask("workspace.gc", workspace="w", wait=1)
            self.refusal("locked", self.ask, "workspace.delete", workspace="w", wait=1)
        finally:
            os.kill(stopped, signal.SIGCONT)
        self.conclude(backup)
        self.conclude(removal)
        self.broker = self.restored("saved")
        self.assertEqual(self.ask("workspace.read", workspace="w", path="/file")["text"], "before")
        self.check_skill_files(self.broker)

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

    def test_a_content_directory_is_saved_if_it_is_there_and_restored_if_it_is_empty(self):
        old, new = self.directory / "old", self.directory / "new"
        self.serve("--content-dir", old).team()
        self.ask("workspace.write", workspace="w", path="/file", text="shared")
        self.write("unmounted/other", "")
        self.assertIn("mount that", self.shoal("backup", "none", "--content-dir", "unmounted", code=1).stderr)
        archive = self.back_up()
        refused = self.shoal("restore", archive, "--data-dir", "elsewhere", "--content-dir", old, code=1)
        self.assertIn(f"{old} is not empty", refused.stderr)
        self.broker = self.restored(archive, "--content-dir", new)
        self.assertEqual(self.ask("workspace.read", workspace="w", path="/file")["text"], "shared")
        self.assertEqual(os.listdir(new / "workspaces"), os.listdir(old / "workspaces"))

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
