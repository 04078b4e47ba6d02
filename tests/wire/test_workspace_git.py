"""Importing a user's directory or a Sandbank store, and exporting a git branch."""

import json
import os
import random

from workspaces import WorkspaceCase, git, lay_out, reasons, survey


class Git(WorkspaceCase):
    def repository(self, files):
        root = lay_out(self.new_path(), files)
        git(root, "init")
        git(root, "add", "-f", ".")
        git(root, "commit", "-m", "start")
        return root

    def changes_on(self, root, branch):
        self.assertEqual(git(root, "rev-parse", f"{branch}^"), git(root, "rev-parse", "HEAD"))
        git(root, "fsck", "--strict")
        return git(root, "diff", "--name-status", "HEAD", branch).splitlines()

    def test_an_import_takes_what_git_would_add(self):
        rules = {".gitignore": "*.log\nbuild/\n/top\nd/*\n!d/kept\n", "sub/.gitignore": "!wanted.log\r\nlocal\r\n"}
        root = self.repository({**rules, "build/tracked": "t", "edited": "old", "deleted": "d"})
        untracked = (
            "a.log build/new top sub/top sub/wanted.log sub/other.log sub/local sub/build d/kept d/lost new mine"
        )
        lay_out(root, {"edited": "new", ".git/info/exclude": "mine\n", **dict.fromkeys(untracked.split(), "u")})
        (root / "deleted").unlink()
        result = self.shoal_json("ws import", "w", root.name)
        listed = set(git(root, "ls-files", "--cached", "--others", "--exclude-standard").split()) - {"deleted"}
        self.assertEqual(self.exported(), {name: survey(root)[name] for name in listed})
        self.assertEqual((result["notices"], result["ignored"]), ([], 7))

    def test_a_worktree_with_a_submodule_and_edits(self):
        library, main = self.repository({"lib.c": "lib", ".gitignore": "*.o\n"}), self.repository({"a": "1", "b": "1"})
        git(main, "submodule", "add", str(library), "vendor/lib")
        git(main, "commit", "-m", "add the library")
        root = self.new_path()
        git(main, "worktree", "add", str(root))
        git(root, "submodule", "update", "--init")
        lay_out(root, {"a": "uncommitted", "vendor/lib/lib.o": "built"})
        before = survey(root, ()), (main / ".git/worktrees" / root.name / "index").read_bytes()
        self.assertEqual(self.ws("import", directory=str(root))["notices"], [])
        copy = self.begin_copy("r")
        self.assertEqual(survey(copy), survey(root, (".git", "lib.o")))
        lay_out(copy, {"b": ("program", "agent"), "vendor/lib/lib.c": "patched", "hollow": None})
        self.assertEqual(git(copy, "status", "--porcelain"), " M b\n M vendor/lib/lib.c\n")
        self.ws("finish", branch="r", directory=str(copy))
        self.ws("write", area="state", agent="a", path="private", text="")
        result = self.shoal_json("ws export", "w", "--git-branch", "work")
        self.assertEqual(sorted(reasons(result)), ["/.runs", "/hollow", "/vendor/lib"])
        self.assertEqual(self.changes_on(root, "work"), ["M\ta", "M\tb"])
        self.assertEqual(git(main, "ls-tree", "--format=%(objectmode)", "work", "b", "vendor/lib"), "100755\n160000\n")
        self.assertEqual((survey(root, ()), (main / ".git/worktrees" / root.name / "index").read_bytes()), before)

    def test_a_branch_shows_only_real_changes(self):
        files = {".gitattributes": "*.bat eol=crlf\n", ".gitignore": "cache/\n", "p/a.bat": "a\r\n", "p/b.bat": "b\r\n"}
        root = self.repository({**files, "p/sparse/file": "s", "p/gone": "g", "beside": "b"})
        git(root, "update-index", "--skip-worktree", "p/sparse/file")
        (root / "p/sparse/file").unlink()
        self.ws("import", directory=str(root / "p"))
        self.ws("write", path="b.bat", text="B\r\n")
        self.ws("write", path="cache/junk", text="")
        self.ws("write", path="large", transferId=self.upload(random.Random(1).randbytes(5 << 20)))
        self.ws("remove", path="gone")
        self.assertEqual(list(reasons(self.ws("export", gitBranch="work"))), ["/cache"])
        self.assertEqual(self.changes_on(root, "work"), ["M\tp/b.bat", "D\tp/gone", "A\tp/large"])
        self.assertEqual(git(root, "show", "work:p/b.bat"), "B\n")

    def test_a_branch_follows_the_ignore_rules_as_the_work_has_them(self):
        root = self.repository({".gitignore": "lib/\n", "old/.gitignore": "freed\n", "local/f": ""})
        self.ws("import", directory=str(lay_out(root, {"local/.gitignore": ".gitignore\njunk\n"})))
        self.ws("remove", path="old/.gitignore")
        work = {".gitignore": "modules\n", ".venv/.gitignore": "*\n"}
        for path in [*work, "lib/new.c", "old/freed", "modules/m", ".venv/v", "local/junk"]:
            self.ws("write", path=path, text=work.get(path, path))
        left_out = ["/.venv/.gitignore", "/.venv/v", "/local/junk", "/modules"]
        self.assertEqual(list(reasons(self.ws("export", gitBranch="work"))), left_out)
        self.assertEqual(
            self.changes_on(root, "work"), ["M\t.gitignore", "A\tlib/new.c", "D\told/.gitignore", "A\told/freed"]
        )

    def test_what_a_branch_cannot_have_gets_a_notice(self):
        root = self.repository({"f": "1"})
        self.ws("import", directory=str(root))
        copy = lay_out(self.begin_copy("r"), {"messages/inbox/view.py": "", ".gitmodules": ("link", "f"), "g": ""})
        self.ws("finish", branch="r", directory=str(copy))
        self.assertEqual(list(reasons(self.ws("export", gitBranch="work"))), ["/messages/inbox", "/.gitmodules"])
        self.assertEqual(self.changes_on(root, "work"), ["A\tg"])

    def test_an_export_replaces_nothing_unasked(self):
        root = self.repository({"f": "1"})
        self.shoal("ws", "import", "w", root)
        self.shoal("ws", "export", "w", "--git-branch", "work")
        self.ws("write", path="f", text="2")
        self.refusal("already_exists", self.ws, "export", gitBranch="work")
        self.refusal("already_exists", self.ws, "export", gitBranch="main", force=True)
        self.assertIn("'work'", self.refusal("already_exists", self.ws, "export", gitBranch="work/more").message)
        self.refusal("invalid_params", self.ws, "export", gitBranch="../x")
        self.refusal("already_exists", self.ws, "export", directory=str(root))
        self.shoal("ws", "export", "w", "--git-branch", "work", "--force", "-m", "Say two")
        self.assertEqual((git(root, "log", "-1", "--format=%s", "work"), survey(root)), ("Say two\n", {"f": "1"}))

    def test_a_shallow_partial_and_sparse_clone(self):
        origin, root = self.repository({"here/f": "1", "away/g": "1"}), self.new_path()
        git(origin, "commit", "--allow-empty", "-m", "more")
        git(origin, "config", "uploadpack.allowFilter", "true")
        git(self.directory, "clone", "--depth=1", "--filter=blob:none", "--sparse", f"file://{origin}", str(root))
        git(root, "sparse-checkout", "set", "here")
        self.ws("import", directory=str(root))
        self.assertEqual(self.exported(), {"here/f": "1"})
        self.ws("write", path="here/f", text="2")
        self.ws("export", gitBranch="work")
        self.assertEqual(self.changes_on(root, "work"), ["M\there/f"])

    def test_a_repository_that_cannot_be_opened_is_not_imported_without_its_rules(self):
        files = {".gitignore": ".env\n", "p/f": "1"}
        roots = [lay_out(self.new_path(), {**files, ".git": "gitdir: /nonexistent\n"})]
        if os.geteuid() == 0:
            foreign = self.repository(files)
            self.execute("chown", "-R", "1234", foreign)
            roots += [foreign, foreign / "p"]
        for root in roots:
            refused = self.shoal("ws", "import", "w", lay_out(root, {".env": "secret"}), code=1)
            self.assertIn("git repository", refused.stderr)

    def test_executable_bits_that_git_is_told_to_distrust_stay_as_committed(self):
        root = self.repository({"same": "1", "edited": "1", "script": ("program", "1")})
        git(root, "config", "core.fileMode", "false")
        self.ws("import", directory=str(lay_out(root, dict.fromkeys(["same", "edited"], ("program", "1")))))
        self.ws("write", path="edited", text="2")
        self.ws("write", path="new", text="3", executable=True)
        self.ws("export", gitBranch="work")
        self.assertEqual(self.changes_on(root, "work"), ["M\tedited", "A\tnew"])
        self.assertEqual(git(root, "ls-tree", "--format=%(objectmode)", "work").split(), ["100644", "100755"] * 2)

    def test_a_repository_without_a_commit(self):
        root = lay_out(self.new_path(), {"f": "1"})
        git(root, "init")
        self.ws("import", directory=str(root))
        self.ws("export", gitBranch="work")
        self.assertEqual(git(root, "show", "work:f"), "1")

    def test_importing_again_merges_with_the_work_since(self):
        self.start_with({"host": "1", "agent": "1", "both": "1"})
        self.ws("write", path="agent", text="2")
        self.shoal("ws", "import", "w", lay_out(self.source, {"host": "2"}))
        self.ws("write", path="both", text="agent")
        failed = self.shoal("ws", "import", "w", lay_out(self.source, {"both": "host", "new": ""}), code=1)
        self.assertIn("conflict: /both", failed.stderr)
        self.assertEqual(self.exported(), {"host": "2", "agent": "2", "both": "agent"})
        self.shoal("ws", "merge", "w", "import-5", "--resolution", "workspace")
        self.assertEqual(self.ws("import", directory=str(self.source))["applied"], 0)
        self.assertEqual(self.exported(), {"host": "2", "agent": "2", "both": "agent", "new": ""})

    def test_a_directory_that_the_broker_does_not_have(self):
        self.refusal("not_found", self.ws, "import", directory=str(self.directory / "missing"))
        self.refusal("unsupported", self.ws, "import", directory=str(self.directory), host="another machine")
        self.assertEqual(self.ws("names")["workspaces"], [])
        self.assertEqual(list(reasons(self.ws("import", directory=str(self.directory)))), ["/data"])
        self.assertIn("not imported from a git", self.shoal("ws", "export", "w", "--git-branch", "b", code=1).stderr)
        tar = self.shoal("ws", "export", "w", "-", text=False).stdout
        self.shoal("ws", "import", "other", "-", input=tar, text=False)
        self.assertEqual(self.exported(workspace="other"), self.exported())

    def test_a_sandbank_store(self):
        def file(path, data, encoding="text"):
            return {"path": path, "data": data, "encoding": encoding, "version": 1}

        store = {
            "files": [file("/a", "é"), file("/a/clash", ""), file("/bin", "AP8=", "base64")],
            "checkpoints": [{"checkpoint": {"id": "checkpoint-7", "label": "old"}, "files": [file("/a", "before")]}],
            "opLog": [{"id": "op-1"}],
        }
        self.assertIn(
            "/a/clash", self.shoal("ws", "import", "w", self.write("s.json", f"\ufeff{json.dumps(store)}")).stderr
        )
        self.assertEqual(self.exported(), {"a": "é", "bin": "\0\udcff", ".sandbank/oplog.jsonl": '{"id": "op-1"}\n'})
        (checkpoint,) = self.ws("query", kind="checkpoints")["rows"]
        self.assertEqual((checkpoint["label"], self.text("a", ref=checkpoint["ref"])), ("old", "before"))
        self.assertIn(
            "not a Sandbank store", self.shoal("ws", "import", "w", self.write("x.json", "{}"), code=2).stderr
        )
