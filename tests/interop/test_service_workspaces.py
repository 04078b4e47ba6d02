"""A workspace's SQL, and workspaces as Sandbank keeps them in db9."""

import json
import os
import random

from service_case import ServiceCase

LOG = "/.sandbank/oplog.jsonl"
FILES = {
    "/empty": b"",
    "/it's [a] 文.txt": "\ufeffone\r\n'); --\\".encode(),
    "/bin/data": random.Random(1).randbytes(700_000),
    "/agents/a/runs/1/state": b"later",
    LOG: b'{"action":"note","id":"op_1","createdAt":"2026-01-01T00:00:00.000Z"}\n',
}


def checkpoint(name, label, files):
    about = {"id": name, "ref": f"db9-checkpoint:{name}", "label": label, "createdAt": "2026-01-01T00:00:00.000Z"}
    files = [{"path": path, "data": data} for path, data in files.items()]
    return {
        f"/.sandbank/checkpoints/{name}.json": json.dumps({"version": 1, "checkpoint": about, "files": files}).encode()
    }


class ServiceWorkspaces(ServiceCase):
    def create(self, name):
        return self.call("service.create", name=name)["databaseId"]

    def put(self, database, files):
        script = ""
        for path, content in files.items():
            script += f"SELECT fs9_mkdir($p${os.path.dirname(path)}$p$, true);"
            script += f"SELECT fs9_write($p${path}$p$, decode('{content.hex()}', 'hex'));"
        self.postgres.run(script, database)

    def contents(self, database):
        """A directory's is None."""
        nodes = self.postgres.run(
            "SELECT json_object_agg(path, encode(content, 'hex')) FROM extensions.nodes", database
        )
        return {path: None if data is None else bytes.fromhex(data) for path, data in json.loads(nodes).items()}

    def test_sql_goes_to_the_bound_service_for_those_who_have_it(self):
        self.start()
        self.add()
        self.shoal("ws", "create", "w")
        query = {"workspace": "w", "sql": "SELECT 1 AS one, 'x' AS \"a b\""}
        self.refusal("unsupported", self.call, "workspace.query", **query)
        self.assertIn("no service", self.shoal("ws", "bind", "w", "absent", code=1).stderr)
        self.shoal("ws", "bind", "w", "main")
        self.assertEqual(self.call("workspace.query", **query)["rows"], [{"one": 1, "a b": "x"}])
        self.assertEqual(self.shoal("ws", "sql", "w", query["sql"]).stdout, "one  a b\n1    x\n")
        for name, flags in [("with", ["--service", "main"]), ("without", [])]:
            self.shoal("spawn", name, "--workspace", "w", *flags, "--", "sleep", "600")

        def ask(name, method, params):
            token = self.shoal("exec", name, "--", "printenv", "SHOAL_TOKEN").stdout.strip()
            return self.broker.call(method, params, name=name, token=token, protocol=2)

        for method, params in [("workspace.query", query), ("service.sql", {"name": "main", "sql": "SELECT 1"})]:
            self.assertEqual(ask("with", method, params)["rowCount"], 1)
            self.refusal("forbidden", ask, "without", method, params)
        self.shoal("ws", "bind", "w", "--none")
        self.refusal("unsupported", self.call, "workspace.query", **query)

    def test_a_workspace_comes_from_db9_and_goes_back_unchanged(self):
        self.start()
        source, target = self.create("source"), self.create("target")
        whole = checkpoint("checkpoint_a", "first", {"/only": "this"})
        narrow = checkpoint("checkpoint_b", "agent:a:run:1:before", {"/agents/a/runs/1/state": "earlier"})
        self.put(source, {**FILES, **whole, **narrow, "/.sandbank/checkpoints/torn.json": b'{"vers'})
        self.postgres.run("SELECT fs9_mkdir('/nothing/here', true)", source)
        self.db9.inject("/sql", status=503, retry_after=0, skip=5)
        for count in (2, 0):
            result = self.shoal_json("ws import", "w", "--service", "source")
            self.assertEqual(result["checkpoints"], count)
            self.assertEqual([notice["path"] for notice in result["notices"]], ["/.sandbank/checkpoints/torn.json"])

        self.shoal("ws", "export", "w", "--service", "target")
        before, after = self.contents(source), self.contents(target)
        self.assertTrue(after.pop(LOG).startswith(before.pop(LOG) + b'{"id":"op_shoal_'))
        self.assertEqual(after, before)

        first, second = self.call("workspace.query", workspace="w", kind="checkpoints")["rows"]
        self.assertEqual(first["label"], "first [db9-checkpoint:checkpoint_a]")
        self.assertEqual(self.shoal("ws", "cat", "w", "only", "--ref", first["ref"]).stdout, "this")
        changes = self.call("workspace.diff", workspace="w", to=second["ref"], **{"from": "current"})["entries"]
        self.assertEqual([change["path"] for change in changes], ["/agents/a/runs/1/state"])

    def test_an_export_says_what_db9_cannot_hold_and_replaces_only_when_told(self):
        self.start()
        database = self.create("main")
        self.write("project/run.sh", "true").chmod(0o755)
        self.write("project/old", "old")
        (self.directory / "project/link").symlink_to("old")
        self.shoal("ws", "import", "w", "project")
        self.call("workspace.checkpoint", workspace="w", label="text")
        self.shoal("ws", "write", "w", "picture", "--file", self.write("picture", b"\xff\0"))
        self.call("workspace.checkpoint", workspace="w", label="binary")
        said = self.shoal("ws", "export", "w", "--service", "main").stderr
        for notice in ("/link: left out", "/run.sh: written, but", "/picture is not text"):
            self.assertIn(notice, said)
        (saved,) = [json.loads(data) for path, data in self.contents(database).items() if path.endswith(".json")]
        files = [{"path": "/old", "data": "old"}, {"path": "/run.sh", "data": "true"}]
        self.assertEqual((saved["checkpoint"]["label"], saved["files"]), ("text", files))

        self.postgres.run(f"""SELECT fs9_append('{LOG}', '{{"action":"theirs"}}')""", database)
        self.call("workspace.remove", workspace="w", path="old")
        self.assertIn("--force", self.shoal("ws", "export", "w", "--service", "main", code=1).stderr)
        self.assertIn("/old: removed", self.shoal("ws", "export", "w", "--service", "main", "--force").stderr)
        after = self.contents(database)
        actions = [json.loads(line)["action"].removeprefix("workspace.") for line in after[LOG].splitlines()]
        self.assertEqual(actions, ["import", "checkpoint", "write", "checkpoint", "theirs", "remove"])
        self.assertEqual((after.get("/old"), after["/picture"]), (None, b"\xff\0"))

    def test_an_import_that_fails_changes_nothing(self):
        self.start()
        self.put(self.create("main"), FILES)
        self.db9.inject("/sql", body=b'{"rows":[],"error":"fs9: storage is down"}', skip=4)
        self.assertIn("storage is down", self.shoal("ws", "import", "w", "--service", "main", code=1).stderr)
        self.assertEqual(self.call("workspace.query", workspace="w", kind="files")["rows"], [])
