"""A workspace's files, history, log, locks and grants."""

import base64
import hashlib
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clients import Refused
from harness import AGENT, IS_SANITIZED, ROOT, SHOAL, eventually
from workspaces import WorkspaceCase, git, lay_out, survey


def paths(rows):
    return [row["path"] for row in rows]


class Files(WorkspaceCase):
    def test_write_read_append_and_stat(self):
        made = self.ws("write", path="a/../docs//./x\\y.txt", text="\ufeffhé\r\n")
        self.assertEqual((made["path"], made["name"], made["size"]), ("/docs/x\\y.txt", "x\\y.txt", 8))
        grown = self.ws("append", path=made["path"], data="/w==")
        self.assertEqual((grown["createdAt"], grown["version"]), (made["createdAt"], made["version"] + 1))
        self.assertEqual(
            base64.b64decode(self.ws("read", path=made["path"])["data"]), "\ufeffhé\r\n".encode() + b"\xff"
        )
        self.assertEqual(self.text(made["path"], offset=3, length=3), "hé")
        self.ws("write", path="empty", text="")
        self.assertEqual(self.text("../../empty"), "")
        for path, kind in (("messages/m", "message"), (".artifacts/a", "artifact"), ("tables/t", "table")):
            self.assertEqual(self.ws("write", path=path, text="")["type"], kind)
        self.assertEqual(self.ws("stat", path="/")["type"], "directory")
        self.assertEqual(self.ws("write", path="l", text="/etc", type="link")["target"], "/etc")

    def test_what_cannot_be_done_says_why(self):
        self.start_with({"file": "x", "dir/a": "a", "link": ("link", "dir")})
        for reason, method, params in [
            ("not_found", "read", {"path": "dir"}),
            ("not_found", "read", {"path": "link/a"}),
            ("not_found", "remove", {"path": "none"}),
            ("not_found", "list", {"workspace": "other"}),
            ("not_found", "rollback", {"ref": "checkpoint:checkpoint-99"}),
            ("path_conflict", "write", {"path": "file/below", "text": ""}),
            ("path_conflict", "write", {"path": "dir", "text": ""}),
            ("path_conflict", "remove", {"path": "dir"}),
            ("path_conflict", "move", {"from": "dir", "to": "dir/in"}),
            ("already_exists", "move", {"from": "dir", "to": "file"}),
            ("invalid_params", "move", {"from": "dir", "to": "d/" * 128}),
            ("invalid_params", "write", {"path": "/", "text": ""}),
            ("invalid_params", "write", {"path": "a\0b", "text": ""}),
            ("invalid_params", "write", {"path": "n" * 256, "text": ""}),
            ("invalid_params", "write", {"path": "x/.GiT. /config", "text": ""}),
            ("invalid_params", "write", {"path": "a"}),
            ("invalid_params", "write", {"path": "a", "data": "!"}),
            ("invalid_params", "list", {"workspace": "../w"}),
            ("unsupported", "query", {"sql": "select 1"}),
        ]:
            with self.subTest(method=method, params=params):
                self.refusal(reason, self.ws, method, **params)
        self.assertEqual(self.ws("inspect")["seq"], 1)

    def test_a_version_never_comes_back(self):
        first = self.ws("write", path="d/f", text="1", ifMatch=0)["version"]
        self.refusal("version_conflict", self.ws, "write", path="d/f", text="2", ifMatch=0)
        ref = self.ws("checkpoint")["ref"]
        self.ws("write", path="d/other", text="")
        second = self.ws("write", path="d/f", text="2", ifMatch=first)["version"]
        self.ws("rollback", ref=ref)
        third = self.ws("stat", path="d/f")["version"]
        self.ws("remove", path="d", recursive=True)
        fourth = self.ws("write", path="d/f", text="1")["version"]
        self.assertTrue(first < second < third < fourth)
        self.refusal("version_conflict", self.ws, "write", path="d/f", text="3", ifMatch=first)

    def test_rivals_lose_no_update(self):
        self.ws("write", path="count", text="0")

        def add(worker):
            for step in range(10):
                while True:
                    seen = self.ws("read", path="count")
                    count = {"op": "write", "path": "count", "text": str(int(seen["text"]) + 1)}
                    own = {"op": "append", "path": f"by/{worker}", "text": str(step)}
                    try:
                        self.ws("transaction", operations=[own, {**count, "ifMatch": seen["version"]}])
                        break
                    except Refused as refused:
                        self.assertEqual(refused.reason, "version_conflict")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, range(4)))
        self.assertEqual(self.exported(), {"count": "40", **{f"by/{n}": "0123456789" for n in range(4)}})
        self.assertLess(len(list(self.broker.data.glob("workspaces/*/objects/pack/*.pack"))), 25)

    def test_a_transaction_sees_its_own_steps_and_is_all_or_nothing(self):
        steps = [
            {"op": "write", "path": "a/f", "text": "1", "executable": True},
            {"op": "move", "from": "a", "to": "b"},
            {"op": "append", "path": "b/f", "text": "2"},
            {"op": "mkdir", "path": "e"},
        ]
        failing = [*steps, {"op": "remove", "path": "a"}]
        self.assertIn("operation 5", self.refusal("not_found", self.ws, "transaction", operations=failing).message)
        self.assertEqual(self.exported(), {})
        self.ws("transaction", operations=steps)
        self.assertEqual(self.exported(), {"b/f": ("program", "12"), "e": None})

    def test_lists_and_searches_come_in_pages(self):
        self.start_with({"a/x": "hit\nmiss\nhit\r\n", "a.txt": "hit", "a/y/z": "hit", "b": b"hit\0", "\udcff": ""})
        for method, key, params, expected in [
            ("list", "entries", {"recursive": True}, ["/a", "/a/x", "/a/y", "/a/y/z", "/a.txt", "/b", "/\udcff"]),
            ("query", "rows", {"kind": "search", "text": "hit"}, ["/a/x", "/a/x", "/a/y/z", "/a.txt"]),
        ]:
            found, page = [], {"next": "/"}
            while "next" in page:
                page = self.ws(method, limit=1, start=page["next"], startLine=page.get("nextLine"), **params)
                found += paths(page[key])
            self.assertEqual(found, expected)
        self.assertEqual(self.ws("list", path="missing")["entries"], [])
        self.assertEqual(self.shoal("ws", "search", "w", "hit", "a/x").stdout, "/a/x:1:hit\n/a/x:3:hit\n")

    def test_a_patch_is_one_that_git_applies(self):
        before = {
            "edit": "1\n2\n3",
            "gone": "x\n",
            "mode": "m\n",
            "kind": "k\n",
            "a b/é\udcff": "\udce9\n",
            "d/f": "f\n",
        }
        after = {"edit": "1\nzwei\n3", "mode": ("program", "m\n"), "kind": ("link", "mode"), "a b/é\udcff": "\udce8\n"}
        after |= {"new": ("program", "n\n"), "blank": "", "d": "file\n"}
        self.start_with(before)
        old, ref = self.source, self.ws("checkpoint")["ref"]
        self.start_with(after)
        git(old, "apply", input=self.shoal("ws", "diff", "w", ref, "-p", text=False).stdout)
        self.assertEqual(survey(old), after)
        edit = self.ws("diff", path="edit", **{"from": ref})["entries"]
        self.assertEqual(edit, [{"path": "/edit", "kind": "modified", "type": "file", "oldSize": 5, "newSize": 8}])

    def test_a_rollback_can_be_undone_and_can_be_of_one_path(self):
        self.start_with({"a": "1", "b": "1"})
        ref = self.ws("checkpoint", label="start")["ref"]
        self.start_with({"a": "2", "b": "2", "c": None})
        self.ws("rollback", ref=ref, path="a")
        undo = self.ws("rollback", ref=ref)["undo"]
        self.assertEqual(self.exported(), {"a": "1", "b": "1"})
        self.assertEqual(self.exported(ref=undo), {"a": "1", "b": "2", "c": None})

    def test_a_large_file_streams_in_little_memory(self):
        block, size = random.Random(1).randbytes(1 << 20), 24 if IS_SANITIZED else 220
        with (lay_out(self.directory / "big", {}) / "file").open("wb") as file:
            for _ in range(size):
                file.write(block)
        self.shoal("ws", "import", "w", "big")
        self.ws("append", path="file", text="end")
        tail = self.ws("read", path="file", offset=(size << 20) - 70_000, encoding="bytes")
        self.assertEqual(base64.b64decode(tail["data"]), block[-70_000:] + b"end")
        copy = self.begin_copy("run")
        self.assertEqual(git(copy, "hash-object", "file"), git(copy, "rev-parse", "HEAD:file"))
        self.assertEqual(git(copy, "cat-file", "-s", "HEAD:file"), f"{(size << 20) + 3}\n")
        if not IS_SANITIZED:
            status = Path(f"/proc/{self.broker.process.pid}/status").read_text()
            self.assertLess(int(re.search(r"VmHWM:\s*(\d+)", status)[1]), 100_000)

    def test_content_past_a_request_goes_through_transfers(self):
        content = random.Random(2).randbytes(5 << 20)
        self.shoal("ws", "write", "w", "big", input=content, text=False)
        printed = self.shoal("ws", "cat", "w", "big", text=False).stdout
        self.assertEqual(hashlib.sha1(printed).digest(), hashlib.sha1(content).digest())
        self.assertEqual(list((self.broker.data / "transfers").iterdir()), [])

    def test_the_manual_has_every_method(self):
        names = re.findall(
            r'^ +(?:JOB\("|ROW\("workspace\.)(\w+)"', (ROOT / "broker/methods/workspaces.c").read_text(), re.M
        )
        manual = (ROOT / "docs/workspaces.md").read_text()
        self.assertGreater(len(names), 30)
        self.assertEqual([name for name in names if f"`workspace.{name}`" not in manual], [])


class Log(WorkspaceCase):
    def test_a_watcher_hears_of_ancestors_and_rollbacks_and_resumes(self):
        self.ws("write", path="a/b/f", text="1")
        cursor = self.ws("watch", path="a/b")["cursor"]
        socket = self.broker.join()
        waiting = socket.start("workspace.watch", workspace="w", path="a/b", after=cursor, wait=20000)
        self.ws("write", path="elsewhere", text="")
        ref = self.ws("checkpoint")["ref"]
        heard = socket.finish(waiting)
        self.assertEqual([event["type"] for event in heard["events"]], ["checkpoint"])
        self.ws("move", **{"from": "a", "to": "z"})
        self.ws("rollback", ref=ref)
        self.broker.crash()
        self.ws("log", action="review", path="a/b/f", payload={"ok": True})
        events = self.ws("watch", path="a/b", after=heard["cursor"])["events"]
        self.assertEqual([event["action"] for event in events], ["workspace.move", "workspace.rollback", "review"])

    def test_the_log_is_bounded_and_a_gap_is_said(self):
        self.broker.stop()
        self.broker.options += ["--max-events", "5"]
        self.broker.start()
        for number in range(12):
            self.ws("write", path="f", text=str(number))
        self.refusal("gap", self.ws, "watch", after=1)
        kept = [row["seq"] for row in self.ws("query", kind="log")["rows"]]
        self.assertEqual(kept, list(range(kept[0], 13)))
        self.assertGreater(kept[0], 1)

    def test_the_commands(self):
        self.shoal("ws", "write", "w", "d/f", "one")
        watcher = self.launch(SHOAL, "ws", "watch", "w", "--after", 1, "--limit", 1)
        ref = self.shoal("ws", "checkpoint", "w", "first").stdout.strip()
        self.assertIn("workspace.checkpoint", self.conclude(watcher).stdout)
        self.shoal("ws", "mv", "w", "d/f", "g")
        self.shoal("ws", "link", "w", "l", "g")
        self.assertEqual(self.shoal("ws", "diff", "w", ref).stdout, "removed  /d/f\nadded    /g\nadded    /l\n")
        self.assertEqual(paths(self.shoal_json("ws ls", "w")), ["/d", "/g", "/l"])
        self.assertIn("/d/f -> /g", self.shoal("ws", "log", "w").stdout)
        self.assertIn("first", self.shoal("ws", "query", "w", "checkpoints").stdout)
        self.shoal("ws", "transaction", "w", input='[{"op": "remove", "path": "l"}]')
        self.shoal("ws", "rollback", "w", ref)
        self.assertEqual(self.shoal("ws", "cat", "w", "d/f").stdout, "one")
        self.assertEqual([row["workspace"] for row in self.shoal_json("ws ls")], ["w"])
        self.shoal("ws", "delete", "w")
        self.assertEqual((self.shoal_json("ws ls"), list(self.broker.data.glob("workspaces/*"))), ([], []))
        self.assertEqual(self.ws("create")["seq"], 0)
        self.assertEqual(self.ws("watch", wait=1)["events"], [])


class Locks(WorkspaceCase):
    def test_a_lock_stops_others_below_its_path(self):
        self.start_with({"top/src/a": "1", "docs": "1"})
        token = self.ws("lock", path="top/src")["lock"]
        self.refusal("locked", self.ws, "write", path="top/src/new", text="")
        self.refusal("locked", self.ws, "remove", path="top", recursive=True)
        self.refusal("locked", self.ws, "lock", path="/")
        self.ws("write", path="top/src2", text="")
        self.ws("write", path="top/src/a", text="2", lock=token)
        self.assertNotIn(token, json.dumps([self.ws("query", kind=kind) for kind in ("log", "locks")]))
        socket = self.broker.join()
        waiting = socket.start("workspace.write", workspace="w", path="top/src/a", text="3", wait=20000)
        self.assertEqual(self.text("top/src/a"), "2")
        self.assertTrue(self.ws("unlock", lock=token)["released"])
        socket.finish(waiting)
        self.assertEqual(self.text("top/src/a"), "3")

    def test_a_lock_is_renewed_outlives_a_crash_and_expires(self):
        self.ws("create")
        first = self.ws("lock", path="/", ttlMs=60000)
        self.assertGreater(self.ws("renew", lock=first["lock"], ttlMs=600000)["expiresAt"], first["expiresAt"])
        self.broker.crash()
        self.refusal("locked", self.ws, "write", path="f", text="")
        self.ws("renew", lock=first["lock"], ttlMs=1)
        eventually(lambda: not self.ws("query", kind="locks")["rows"])
        self.refusal("lease_lost", self.ws, "renew", lock=first["lock"])
        self.ws("write", path="f", text="")


class Grants(WorkspaceCase):
    def setUp(self):
        super().setUp()
        self.start_with({"src/a": "hit", "docs/d": "hit", "secret/s": "hit"})
        self.lead = self.broker.team("alice", "..")
        self.alice = self.lead.tokens["alice"]

    def as_alice(self, *words, **options):
        return self.execute(AGENT, "ws", *words, env=self.broker.agent_environment("alice", self.alice), **options)

    def test_nothing_is_open_without_a_grant(self):
        session_token = self.broker.call("session.create", {"sessionId": "t"}, protocol=2)["token"]
        self.refusal(
            "forbidden", self.broker.call, "workspace.list", {"workspace": "w"}, session="t", token=session_token
        )
        self.refusal("forbidden", self.ws, "list", self.alice, caller={}, grants=[{"workspace": "w", "read": ["/"]}])
        self.refusal("forbidden", self.ws, "write", self.alice, workspace="new", path="f", text="")
        self.shoal("ws", "grant", "w", "alice", "--write", "/")
        for method in ("import", "export", "begin", "merge", "gc", "grant", "delete"):
            self.refusal("forbidden", self.ws, method, self.alice)
        self.ws("list", self.alice)
        self.lead.call("session.unregister", name="alice")
        another = self.lead.call("session.register", name="alice", sandboxId="x")["token"]
        self.refusal("forbidden", self.ws, "list", another)

    def test_a_grant_holds_for_every_method(self):
        ref = self.ws("checkpoint")["ref"]
        self.shoal("ws", "grant", "w", "alice", "--read", "docs", "--write", "src")
        self.ws("write", self.alice, path="src/a", text="hit again")
        self.ws("transaction", operations=[{"op": "write", "path": p, "text": "hit!"} for p in ("secret/s", "docs/d")])
        for method, params in [
            ("read", {"path": "src/../secret/s"}),
            ("read", {"path": "secret/s", "ref": ref}),
            ("stat", {"path": "secret/missing"}),
            ("write", {"path": "docs/d", "text": ""}),
            ("move", {"from": "src/a", "to": "docs/a"}),
            ("transaction", {"operations": [{"op": "remove", "path": "/", "recursive": True}]}),
            ("rollback", {"ref": ref}),
            ("lock", {"path": "/"}),
            ("unlock", {"path": "/", "force": True}),
        ]:
            with self.subTest(method=method):
                self.refusal("forbidden", self.ws, method, self.alice, **params)
        views = [
            self.ws("list", self.alice, recursive=True),
            self.ws("query", self.alice, kind="search", text="hit"),
            self.ws("query", self.alice, kind="log"),
            self.ws("diff", self.alice, patch=True, **{"from": ref}),
        ]
        for view in map(json.dumps, views):
            self.assertTrue("/docs/d" in view and "secret" not in view, view)
        self.shoal("ws", "grant", "w", "alice", "--revoke")
        self.refusal("forbidden", self.ws, "read", self.alice, path="src/a")

    def test_each_agent_has_its_state_artifacts_and_inbox(self):
        for name in ("alice", ".."):
            self.shoal("ws", "grant", "w", name)
        self.shoal("ws", "write", "w", "t1.json", '{"do":1}', "--area", "inbox", "--agent", "alice")
        self.assertEqual(self.as_alice("task", "w", "t1").stdout, '{"do":1}')
        self.as_alice("write", "w", "../../notes", "n", "--area", "state")
        self.as_alice("write", "w", "out", "--area", "artifacts", input="o")
        self.as_alice("write", "w", "t2.json", "{}", "--area", "inbox", code=1)
        self.assertEqual((self.text(".runs/alice/state/notes"), self.text(".artifacts/alice/out")), ("n", "o"))
        dots = self.lead.tokens[".."]
        self.assertEqual(self.ws("write", dots, area="artifacts", path="f", text="")["path"], "/.artifacts/agent/f")
        self.refusal("forbidden", self.ws, "read", dots, path=".artifacts/alice/out")
        self.assertEqual(sorted(survey(self.begin_copy("run"))), ["docs/d", "secret/s", "src/a"])


class Collection(WorkspaceCase):
    def test_only_what_nothing_refers_to_goes(self):
        large = random.Random(3).randbytes(5 << 20)
        self.ws("write", path="f", text="in a checkpoint")
        ref = self.ws("checkpoint")["ref"]
        self.ws("write", path="f", transferId=self.upload(large))
        self.ws("write", path="f", text="at the start of a run")
        copy = self.begin_copy("run")
        self.ws("save", branch="run", directory=str(lay_out(copy, {"g": "saved"})))
        self.ws("write", path="f", text="current")
        foreseen = self.ws("gc", dryRun=True)["workspaces"]
        self.assertGreater(foreseen[0]["bytes"], len(large))
        self.assertEqual(self.ws("gc", workspace=None)["workspaces"], foreseen)
        self.assertEqual(self.ws("gc")["workspaces"][0]["objects"], 0)
        self.assertLess(sum(path.stat().st_size for path in self.broker.data.glob("workspaces/*/objects/*/*")), 20000)
        self.ws("finish", branch="run")
        self.assertEqual(
            (self.exported(), self.text("f", ref=ref)), ({"f": "current", "g": "saved"}, "in a checkpoint")
        )

    def test_it_is_safe_beside_writers(self):
        self.ws("create")

        def write(name):
            for number in range(30):
                self.ws("write", path=name, text=str(number % 3))
                self.assertEqual(self.text(name), str(number % 3))

        with ThreadPoolExecutor(2) as pool:
            writers, collected = [pool.submit(write, name) for name in "ab"], 0
            while not all(writer.done() for writer in writers) or not collected:
                collected += self.ws("gc")["workspaces"][0]["objects"]
            for writer in writers:
                writer.result()
        self.assertEqual(self.exported(), {"a": "2", "b": "2"})

    def test_old_automatic_records_are_pruned(self):
        self.ws("write", path="f", text="")
        ref = self.ws("checkpoint")["ref"]
        for _ in range(203):
            self.ws("rollback", ref=ref)
        self.assertEqual(self.ws("gc")["workspaces"][0]["records"], 3)
        kept = self.ws("query", kind="checkpoints", limit=1)
        self.assertEqual((kept["rowCount"], kept["rows"][0]["ref"]), (201, ref))
