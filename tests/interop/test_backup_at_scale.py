"""Backups of each shape of Redis, and of a busy broker."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from every_store import EveryStore
from redis_shapes import Replicated, Sharded
from skill_case import named


class Backups(EveryStore):
    def shape(self, kind, **options):
        shape = kind(self.directory / kind.__name__)
        self.addCleanup(shape.end)
        return shape.start(**options)

    def test_every_store_goes_from_a_redis_cluster_to_a_master_that_sentinels_name(self):
        sharded, watched = self.shape(Sharded), self.shape(Replicated, replica_count=1, sentinel_count=1)
        self.serve_full()
        self.shoal("backup", "private.tar.gz")
        self.take_readings(self.broker)
        first = self.another_broker("first", environment={"SHOAL_REDIS": sharded.url})
        self.shoal("restore", "private.tar.gz", env=first.environment)
        self.assertTrue(all(int(master.command("dbsize")) for master in sharded.masters))
        self.shoal("backup", "sharded.tar.gz", env=first.start().environment)
        second = self.another_broker("second", environment={"SHOAL_REDIS": watched.url})
        self.shoal("restore", "sharded.tar.gz", env=second.environment)
        for broker in (first, second.start()):
            self.check_readings(broker, self.readings)
            self.check_skill_files(broker)

    def test_content_matches_redis_while_both_change_and_are_collected(self):
        self.serve("--snapshot-bytes", "1", "--durability", "everysec").team()
        is_over = threading.Event()

        def write(count):
            self.ask("workspace.write", workspace="w", path="/count", text=str(count))
            self.broker.call("context.set", {"key": "count", "value": count}, protocol=2)
            if count % 3 == 0:
                self.ask("workspace.gc", workspace="w", wait=1)

        def replace(count):
            self.shoal("skill", "add", "--replace", self.write("pdf/SKILL.md", named("pdf", "Fills forms")).parent)
            self.ask("workspace.write", workspace="brief", path="/count", text=str(count))
            self.ask("workspace.delete", workspace="brief", wait=20000)

        def churn(step):
            for count in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count(1)):
                step(count)

        write(0)
        replace(0)
        with ThreadPoolExecutor() as pool:
            churners = [pool.submit(churn, step) for step in (write, replace)]
            try:
                archives = [self.back_up(name=f"saved{index}") for index in range(4)]
            finally:
                is_over.set()
            for churner in churners:
                churner.result()
        for archive in archives:
            copy = self.restored(archive, name=f"of-{archive.name}")
            stored = copy.call("workspace.read", {"workspace": "w", "path": "/count"}, protocol=2)["text"]
            self.assertGreaterEqual(int(stored), copy.call("context.get", {"key": "count"})["value"])
            collected = copy.call("workspace.gc", protocol=2)["workspaces"]
            self.assertEqual([workspace for workspace in collected if "skipped" in workspace], [])
            self.check_skill_files(copy)
