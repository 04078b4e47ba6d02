"""Behind `make release-fixture`: writes this release's data directory, backup and readings to tests/releases."""

import json
import shutil
import sys
import tarfile
import unittest

from every_store import RELEASES, EveryStore

sys.path.append(str(RELEASES.parent))
from standins.postgres import Postgres  # noqa: E402


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if entry.name.endswith(".log") else entry


class Fixture(EveryStore):
    def fill_services(self):
        """Only here, as it takes a PostgreSQL server. Reading it back takes none."""
        with Postgres() as postgres:
            postgres.add_database("shop", "clerk", "a-password")
            self.ask("service.add", name="shop", url=f"postgres://clerk:a-password@127.0.0.1:{postgres.port}/shop")
        self.expect("clerk", "service.list", who={"session": None})

    def runTest(self):
        # Snapshots come at once, so the journals have both kinds of entry.
        self.serve_full("--snapshot-bytes", "1")
        made = self.directory / "release"
        made.mkdir()
        self.broker.stop()
        with tarfile.open(made / "data.tar.gz", "w:gz") as archive:
            archive.add(self.broker.data, "data", filter=anonymous)
        self.shoal("backup", made / "backup.tar.gz")
        self.take_readings(self.broker.start())
        lines = ",\n".join(json.dumps(reading, ensure_ascii=False) for reading in self.readings)
        (made / "readings.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")
        shutil.copytree(
            made,
            RELEASES / self.shoal("--version").stdout.split()[1],
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
        )


if __name__ == "__main__":
    unittest.main(defaultTest="Fixture")
