"""What each release stored must open whole. Never write a published release's fixture again."""

import json

from every_store import RELEASES, EveryStore


class Releases(EveryStore):
    def check_each(self, lay_out):
        releases = sorted(RELEASES.iterdir())
        self.assertTrue(releases)
        for release in releases:
            broker = self.another_broker(release.name)
            lay_out(release, broker)
            self.check_readings(broker.start(), json.loads((release / "readings.json").read_bytes()))
            self.check_skill_files(broker)
            self.assertNotRegex(broker.log.read_text(), " (error|warning): ")

    def test_every_data_directory_opens_whole(self):
        self.check_each(
            lambda release, broker: self.execute("tar", "-xf", release / "data.tar.gz", cwd=broker.data.parent)
        )

    def test_every_backup_is_restored_whole(self):
        self.check_each(
            lambda release, broker: self.shoal("restore", release / "backup.tar.gz", env=broker.environment)
        )
