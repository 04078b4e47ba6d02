"""Runs: a workspace's way into a sandbox and back, and merging."""

import hmac
import io
import json
import os
import random
import shutil
import socket
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

from clients import request, result_of
from harness import SHOAL, eventually
from workspaces import WorkspaceCase, git, lay_out, reasons, survey

AWKWARD = {
    "run.sh": ("program", "#!/bin/sh\necho ran\n"),
    "empty": None,
    "日本語.txt": "\ufeffこんにちは\r\n",
    "e\u0301": "decomposed",
    "/".join(["p" * 99] * 3) + "x": "long",
    "back\\slash \n\udcff": "\0\udcfe",
    "outside": ("link", "/etc/passwd"),
    "dangling": ("link", "t" * 200 + "\udcff"),
}
LINES = "".join(f"{number}\n" for number in range(1, 10))
EDITOR = """
import os, random, shutil, sys
from pathlib import Path
chooser = random.Random(sys.argv[1])
names = ["a", "b", "a.b", "a-", "c d", "é", "\\udcff", "\\\\", "-"]
for _ in range(int(sys.argv[2])):
    path = Path(*chooser.choices(names, k=chooser.randint(1, 3)))
    action, content = chooser.randrange(8), chooser.randbytes(chooser.choice([0, 3, 3, 5000]))
    for parent in reversed(path.parents[:-1]):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        parent.mkdir(exist_ok=True)
    is_file = path.is_file() and not path.is_symlink()
    if action == 0 and is_file:
        path.chmod(path.stat().st_mode ^ 0o111)
    elif action == 1 and is_file:
        path.write_bytes(content[:1] + path.read_bytes()[1:])
    elif action == 2 and os.path.lexists(path) and not os.path.lexists("moved"):
        shutil.move(path, "moved")
    else:
        if os.path.lexists(path):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        if action == 3:
            path.mkdir()
        elif action == 4:
            path.symlink_to(chooser.choice(["/", "..", "a"]))
        elif action != 5:
            path.write_bytes(content)
"""


def tar_of(*members):
    """Each is a name, a type, and the content or a link's target."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, kind, content in members:
            member = tarfile.TarInfo(name)
            member.type = kind
            member.size, member.linkname = (len(content), "") if kind == tarfile.REGTYPE else (0, content)
            archive.addfile(member, io.BytesIO(content.encode()))
    return out.getvalue()


class Sync(WorkspaceCase):
    def unpack(self, transfer, directory):
        self.execute("tar", "-C", lay_out(directory, {}), "-xf", self.transfer_path(transfer))
        return directory

    def pack(self, directory, *options):
        return self.upload(self.execute("tar", "-C", directory, *options, "-cf", "-", ".", text=False).stdout)

    def test_awkward_files_make_the_round_trip_through_tar(self):
        self.start_with(AWKWARD)
        for number, options in enumerate((["--format=gnu"], ["--format=pax", "--gzip"])):
            begun = self.ws("begin", branch=f"r{number}", **{"as": "tar"})
            sandbox = self.unpack(begun["transferId"], self.new_path())
            self.assertEqual(survey(sandbox), AWKWARD)
            self.assertEqual(self.execute(sandbox / "run.sh").stdout, "ran\n")
            self.assertEqual(git(sandbox, "status", "--porcelain"), "")
            self.assertEqual(git(sandbox, "log", "--format=%at %ct"), "946684800 946684800\n")
            result = self.ws("finish", branch=f"r{number}", transferId=self.pack(sandbox, *options))
            self.assertEqual((result["tree"], result["notices"]), (begun["base"], []))
        self.assertEqual(self.exported(), AWKWARD)

    def test_work_that_lies_only_in_git_gets_a_notice(self):
        self.start_with({"f": "base"})
        copy = self.begin_copy("r")
        for branch in ["left/behind", "deleted", "current"]:
            git(copy, "checkout", "-b", branch, "workspace")
            git(lay_out(copy, {"f": branch}), "commit", "-am", "Work")
        git(copy, "branch", "-D", "deleted")
        git(lay_out(copy, {"f": "stashed"}), "stash")
        git(copy, "pack-refs", "--all")
        expected = ["/.git/refs/heads/left/behind", "/.git/refs/stash"]
        self.assertEqual(sorted(reasons(self.ws("save", branch="r", transferId=self.pack(copy)))), expected)
        self.ws("finish", branch="r", directory=str(copy))
        [row] = self.ws("query", kind="branches")["rows"]
        self.assertEqual((sorted(reasons(row)), self.exported()), (expected, {"f": "current"}))

    def test_a_tar_file_cannot_lead_out_or_pass_for_whole(self):
        self.start_with({"kept": "1", "gone": "1"})
        self.ws("begin", branch="r", **{"as": "tar"})
        file, link = tarfile.REGTYPE, tarfile.SYMTYPE
        content = tar_of(
            ("/absolute", file, "a"),
            ("../up", file, "u"),
            ("out", link, "/tmp"),
            ("out/through", file, "t"),
            ("twin", tarfile.LNKTYPE, "absolute"),
            ("pipe", tarfile.FIFOTYPE, ""),
            ("n/.git/config", file, ""),
        )
        for cut in (b"", content[:1024], content[:700], b"junk" * 1000):
            self.refusal("invalid_params", self.ws, "save", branch="r", transferId=self.upload(cut))
        unchanged = self.ws("save", branch="r", transferId=self.upload(tar_of()), partial=True)
        self.assertEqual(unchanged["tree"], unchanged["base"])
        result = self.ws("finish", branch="r", transferId=self.upload(content), partial=True, removed=["gone"])
        self.assertEqual(sorted(reasons(result)), ["/n/.git/config", "/out/through", "/pipe", "/up"])
        self.assertEqual(self.exported(), {"kept": "1", "absolute": "a", "twin": "a", "out": ("link", "/tmp")})

    def test_only_what_changed_is_read_again(self):
        self.start_with({f"d{n % 10}/f{n}": LINES + str(n) for n in range(300)})
        copy = self.begin_copy("r")
        self.assertEqual(self.ws("save", branch="r", directory=str(copy))["files"], 0)
        before = (copy / "d1/f1").stat()
        (copy / "d1/f1").write_text(LINES + "X")
        os.utime(copy / "d1/f1", ns=(before.st_atime_ns, before.st_mtime_ns))
        result = self.ws("finish", branch="r", directory=str(copy))
        self.assertEqual((result["files"], result["applied"], self.text("d1/f1")), (1, 1, LINES + "X"))
        self.assertEqual(self.ws("finish", branch="r", directory=str(copy)), result)

    def test_modes_that_forbid_reading_cost_no_work_and_stay_as_they_are(self):
        self.start_with({"f": "before"})
        work = {"f": "after", "d/new": "new"}
        copy = lay_out(self.begin_copy("r"), work)
        modes = {copy / "f": 0o200, copy / "d": 0, copy: 0o644}
        for path, mode in modes.items():
            path.chmod(mode)
        self.assertEqual((self.ws("finish", branch="r", directory=str(copy))["notices"], self.exported()), ([], work))
        for path, mode in reversed(modes.items()):
            self.assertEqual(path.stat().st_mode & 0o777, mode)
            path.chmod(0o700)

    def test_what_cannot_be_stored_gets_a_notice(self):
        self.start_with({"settings": "own"})
        copy = self.begin_copy("r", injected=["settings", ".claude/skills/x"])
        lay_out(copy, {"settings": "injected", ".claude/skills/x/SKILL.md": "s"})
        self.assertEqual(git(copy, "status", "--porcelain"), " M settings\n")
        lay_out(copy, {"nested/.git/HEAD": "h", "nested/code": "c", ".GIT/x": "", "git~1": "", ".g\u200cit": ""})
        lay_out(copy, {"d/" * 130 + "deep": "", "link": ("link", "/etc"), ".gitignore": ""})
        os.mkfifo(copy / "pipe")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(copy / "socket"))
        noticed = reasons(self.ws("finish", branch="r", directory=str(copy)))
        skipped = {"/nested/.git", "/.GIT", "/git~1", "/.g\u200cit", "/pipe", "/socket", "/d" * 129}
        self.assertEqual(set(noticed), skipped)
        self.assertIn("nested repository", noticed["/nested/.git"])
        kept = {"settings": "own", "nested/code": "c", "link": ("link", "/etc"), ".gitignore": ""}
        self.assertEqual(self.exported(), {**kept, "d/" * 127 + "d": None})

    def test_a_second_overlay_is_a_thin_layer_in_which_git_works(self):
        self.start_with({"f": LINES, "old/a": "a", "older": "b", "swap/in": "i", "gone": "g", "same": "s"})
        first, upper = self.ws("begin", branch="one")["lower"], self.new_path()
        script = (
            "sed -i s/5/five/ f; rm -r old gone swap; mkdir old; echo n >old/n; echo s >swap; git status --porcelain"
        )
        status = self.in_overlay(first, upper, "sh", "-c", script)
        self.assertEqual(status, " M f\n D gone\n D old/a\n D swap/in\n?? old/n\n?? swap\n")
        self.ws("finish", branch="one", upper=str(upper))
        expected = {"f": LINES.replace("5", "five"), "old/n": "n\n", "older": "b", "swap": "s\n", "same": "s"}
        self.assertEqual(self.exported(), expected)
        second, upper = self.ws("begin", branch="two", injected=["prompt"]), self.new_path()
        self.assertEqual((second["lower"][0], second["files"]), (first[0], 3))
        self.ws("gc")
        script = "touch prompt; git status --porcelain; git fsck 2>&1 | grep -v dangling; echo S >same; git diff --stat"
        output = self.in_overlay(second["lower"], upper, "sh", "-c", script + "; git commit -qam mine; ls")
        self.assertRegex(output, r"^ same \| 2 \+-\n 1 file changed.*\nf\nold\nolder\nprompt\nsame\nswap\n$")
        self.assertEqual(self.ws("finish", branch="two", upper=str(upper))["notices"], [])
        self.assertEqual(self.exported(), {**expected, "same": "S\n"})
        self.ws("gc")
        self.assertEqual([str(path) for path in self.broker.data.glob("workspaces/*/checkouts/*/[!l]*/files")], first)

    def test_a_sandbox_has_only_its_own_directory_in_git(self):
        self.start_with({"part/f": "inside", "secret": "outside"})
        copy = self.begin_copy("r", path="part")
        stored = git(copy, "cat-file", "--batch-all-objects", "--batch")
        self.assertTrue("inside" in stored and "outside" not in stored and "secret" not in stored)
        self.ws("finish", branch="r", directory=str(lay_out(copy, {"g": "new"})))
        self.assertEqual(self.exported(), {"part/f": "inside", "part/g": "new", "secret": "outside"})

    def check_random_edits(self, edit):
        for seed in map(int, os.environ.get("SHOAL_SEED", "1 2 3").split()):
            with self.subTest(seed=seed):
                model = lay_out(self.new_path(), {})
                self.execute(sys.executable, "-c", EDITOR, seed, 120, cwd=model)
                self.ws("import", directory=str(model))
                for turn in range(3):
                    command = (sys.executable, "-c", EDITOR, f"{seed}.{turn}", 30)
                    self.execute(*command, cwd=model)
                    result = self.ws("finish", branch=f"r{seed}.{turn}", **edit(f"r{seed}.{turn}", command))
                    self.assertEqual((result["notices"], self.exported()), ([], survey(model)))
                self.ws("delete")

    def test_random_edits_under_an_overlay_come_back_identical(self):
        def edit(branch, command):
            lower, upper = self.ws("begin", branch=branch)["lower"], self.new_path()
            self.assertEqual(self.in_overlay(lower, upper, "git", "status", "--porcelain"), "")
            self.in_overlay(lower, upper, *command)
            return {"upper": str(upper)}

        self.check_random_edits(edit)

    def test_random_edits_in_a_copy_come_back_identical(self):
        def edit(branch, command):
            copy = self.begin_copy(branch)
            self.execute(*command, cwd=copy)
            return {"directory": str(copy)}

        self.check_random_edits(edit)

    def test_random_edits_through_tar_come_back_identical(self):
        def edit(branch, command):
            copy = self.unpack(
                self.ws("begin", branch=branch, git=False, **{"as": "tar"})["transferId"], self.new_path()
            )
            self.execute(*command, cwd=copy)
            return {"transferId": self.pack(copy)}

        self.check_random_edits(edit)

    def test_a_running_agent_publishes_and_takes_in_changes(self):
        self.start_with({"f": LINES, "gone/x": "x", "kind": "file"})
        copy = lay_out(self.begin_copy("author"), {"f": LINES.replace("1", "one"), "draft": "d"})
        source = {"branch": "author", "directory": str(copy)}
        self.start_with({"f": LINES.replace("9", "nine"), "kind/now": "directory"})
        published = self.ws("publish", **source)["checkpoint"]["ref"]
        self.assertEqual(survey(self.begin_copy("reviewer", ref=published)), survey(copy))
        # An offer that was never applied must not make the run undo the others' work.
        self.ws("pull", **source)
        self.ws("publish", merge=True, **source)
        merged = {"f": LINES.replace("1", "one").replace("9", "nine"), "kind/now": "directory", "draft": "d"}
        self.assertEqual(self.exported(), merged)
        pull = self.ws("pull", **source)
        self.execute("xargs", "-0", "-a", self.transfer_path(pull["removedTransferId"]), "rm", "-rf", "--", cwd=copy)
        self.assertEqual(survey(self.unpack(pull["transferId"], copy)), merged)
        for _ in range(2):
            self.ws("pulled", branch="author", offer=pull["offer"])
        lay_out(copy, {"f": merged["f"].replace("nine", "NINE")})
        self.assertEqual(self.ws("finish", **source)["applied"], 1)
        self.assertEqual(self.text("f"), merged["f"].replace("nine", "NINE"))

    def test_a_pull_that_conflicts_changes_nothing_unless_told(self):
        self.start_with({"f": "base"})
        source = {"branch": "r", "directory": str(lay_out(self.begin_copy("r"), {"f": "mine"}))}
        self.ws("write", path="f", text="theirs")
        refused = self.ws("pull", **source)
        self.assertEqual((refused["conflictCount"], "offer" in refused), (1, False))
        pull = self.ws("pull", resolution="workspace", **source)
        self.assertEqual(survey(self.unpack(pull["transferId"], self.new_path())), {"f": "theirs"})
        self.assertEqual(self.text("f", ref=pull["checkpoint"]["ref"]), "mine")


class Merging(WorkspaceCase):
    def finish(self, branch, copy, files, **params):
        return self.ws("finish", branch=branch, directory=str(lay_out(copy, files)), **params)

    def test_edits_to_different_lines_merge_even_at_once(self):
        self.start_with({"f": LINES})
        edits = {"a": LINES.replace("1", "a"), "b": ("program", LINES.replace("5", "b")), "c": LINES.replace("9", "c")}
        copies = {name: self.begin_copy(name) for name in edits}
        token = self.ws("lock", path="/")["lock"]
        with ThreadPoolExecutor(3) as pool:
            results = pool.map(lambda name: self.finish(name, copies[name], {"f": edits[name]}), edits)
            eventually(lambda: [row["type"] for row in self.ws("query", kind="log")["rows"]].count("save") == 3)
            self.assertEqual(self.text("f"), LINES)
            self.ws("unlock", lock=token)
            self.assertEqual([result["merged"] for result in results], [True] * 3)
        self.assertEqual(self.exported(), {"f": ("program", "a\n2\n3\n4\nb\n6\n7\n8\nc\n")})

    def test_each_resolution_loses_neither_side(self):
        ours = {"edit": "ours", "dir/kept": "ours", "both": "ours"}
        theirs = {"edit": "theirs", "both/file": "theirs", "clean": "theirs"}
        copies = {
            ".sandbank/conflicts/r/edit": "theirs",
            ".sandbank/conflicts/r/both/file": "theirs",
            ".sandbank/conflicts/r/dir/kept.delete.json": '{"path":"/dir/kept","deletedBySandbox":true}\n',
        }
        clean = {**ours, "clean": "theirs"}
        for resolution, expected in (("workspace", clean), ("sandbox", theirs), ("keep-both", clean | copies)):
            with self.subTest(resolution=resolution):
                self.start_with({"edit": "base", "dir/kept": "base"})
                copy = self.begin_copy("r")
                self.start_with(ours)
                shutil.rmtree(copy / "dir")
                failed = self.finish("r", copy, theirs)
                kinds = {conflict["path"]: conflict["kind"] for conflict in failed["conflicts"]}
                self.assertEqual(kinds, {"/both": "added", "/dir/kept": "removed", "/edit": "modified"})
                self.assertEqual((failed["merged"], failed["branch"], self.exported()), (False, "r", ours))
                self.assertIn("branch:r", self.shoal("ws", "merge", "w", "r", code=1).stderr)
                self.shoal("ws", "merge", "w", "r", "--resolution", resolution)
                self.ws("gc")
                self.assertEqual(self.exported(), expected)
                self.assertEqual((self.exported(ref="branch:r"), self.exported(ref="replaced:r")), (theirs, ours))
                self.ws("delete")

    def test_an_exclusive_run_keeps_others_out_until_it_ends(self):
        self.start_with({"f": "1"})
        copy = self.begin_copy("r", mode="exclusive-lock")
        self.refusal("locked", self.ws, "begin", branch="rival", mode="exclusive-lock")
        self.refusal("locked", self.ws, "write", path="f", text="")
        self.ws("write", area="inbox", agent="a", path="task", text="t")
        link = self.broker.join()
        waiting = link.start("workspace.begin", workspace="w", branch="rival", mode="exclusive-lock", wait=20000)
        finished = self.finish("r", copy, {"f": "2"})
        self.assertEqual(link.finish(waiting)["base"], finished["tree"])
        self.assertEqual(self.text("messages/inbox/a/task"), "t")

    def test_with_no_consistency_the_last_writer_wins(self):
        self.start_with({"f": LINES, "untouched": "1", "d/gone": "1"})
        copy = self.begin_copy("r", mode="none", deleteMissing=False)
        self.start_with({"f": LINES.replace("1", "a"), "untouched": "2", "d/gone": "1"})
        (copy / "d/gone").unlink()
        self.finish("r", copy, {"f": LINES.replace("9", "z")})
        self.assertEqual(self.exported(), {"f": LINES.replace("9", "z"), "untouched": "2", "d/gone": "1"})

    def test_the_work_of_a_failed_run_stays_on_its_branch(self):
        self.start_with({"f": "1"})
        copy = lay_out(self.begin_copy("r"), {"f": "half done"})
        self.ws("begin", branch="r", directory=str(copy), **{"as": "copy"})
        self.assertEqual(self.finish("r", copy, {}, merge=False)["state"], "unmerged")
        self.assertEqual((self.text("f"), self.text("f", ref="branch:r")), ("1", "half done"))
        self.shoal("ws", "drop", "w", "r")
        self.assertEqual(self.ws("query", kind="branches")["rows"], [])


class Actors(WorkspaceCase):
    MASTER_KEY = bytes(range(32))

    def serve(self):
        return super().serve(environment={"SHOAL_MASTER_KEY": self.MASTER_KEY.hex()})

    def as_actor(self, *calls):
        """The results of one batch of methods, each with its parameters."""
        auth = {"token": "shoal_actor_" + hmac.new(self.MASTER_KEY, b"shoal_actor_\0", "sha256").hexdigest()}
        batch = json.dumps([{**request(*call, id), "auth": auth} for id, call in enumerate(calls)])
        url = f"ipc://{self.broker.data}/actors.sock"
        replies = json.loads(self.execute("nngcat", "--req", "--dial", url, "--data", batch, "--raw").stdout)
        return [result_of(reply) for reply in sorted(replies, key=lambda reply: reply["id"])]

    def test_the_same_call_again_waits_for_the_same_job(self):
        self.start_with({"f": "1"})
        append = ("workspace.append", {"workspace": "w", "path": "f", "text": "2"})
        first, second = self.as_actor(append, append)
        self.assertEqual((first, self.text("f")), (second, "12"))

    def test_what_a_crash_left_undone_after_the_head_moved_is_made_up_for(self):
        self.start_with({"f": "1"})
        (home,) = self.broker.data.glob("workspaces/*")
        key = {"sessionId": f"@workspace.{home.name}", "key": "head"}
        head = self.as_actor(("context.get", key))[0]["value"]
        checkpoint = {"ref": "checkpoint:checkpoint-2", "tree": head["tree"]}
        head |= {"seq": 2, "entry": {"type": "checkpoint"}, "writes": {"checkpoint/2": checkpoint}}
        self.as_actor(("context.set", {**key, "value": head}))
        self.assertEqual([event["type"] for event in self.ws("watch", after=0)["events"]], ["import", "checkpoint"])
        self.assertEqual(self.text("f", ref=checkpoint["ref"]), "1")


class Crashes(WorkspaceCase):
    def check_kills(self, kill):
        """The kills are spread over the time that a sync takes when it is left alone."""
        chooser, files, duration = random.Random(1), {}, None
        self.ws("create")
        for turn in range(10):
            old, files = files, {f"d{number % 7}/f{number}": f"{turn} {number}" for number in range(40)}
            source = {"branch": f"r{turn}", "directory": str(lay_out(self.begin_copy(f"r{turn}"), files))}
            link, started = self.broker.join(), time.monotonic()
            call = link.start("workspace.finish", workspace="w", **source)
            if duration is None:
                link.finish(call)
                duration = time.monotonic() - started
            else:
                time.sleep(chooser.uniform(0, duration))
                kill()
            log = self.ws("query", kind="log")["rows"]
            is_merged = (log[-1]["type"], log[-1]["branch"]) == ("merge", f"r{turn}")
            self.assertEqual(self.exported(), files if is_merged else old)
            self.assertEqual([row["seq"] for row in log], list(range(1, self.ws("inspect")["seq"] + 1)))
            self.assertEqual(self.ws("query", kind="branches")["rows"][-1]["state"] == "merged", is_merged)
            self.assertEqual(self.ws("finish", **source)["applied"], len(files))
            self.ws("gc")
            self.assertEqual(self.exported(), files)

    def test_killing_the_broker_in_a_sync_leaves_the_old_state_or_the_new(self):
        self.check_kills(self.broker.crash)

    def test_killing_the_actor_in_a_sync_leaves_the_old_state_or_the_new(self):
        self.broker.stop()
        self.broker.options += ["--actors", "provider"]
        self.broker.start()
        actors = []

        def replace_actor():
            if actors:
                actors[-1].kill()
                eventually(lambda: self.broker.log.read_text().count("workspace actor has gone") == len(actors))
            actors.append(self.launch(SHOAL, "actor", "workspace"))
            eventually(
                lambda: "result" in self.broker.post({"jsonrpc": "2.0", "id": 1, "method": "workspace.names"})[1]
            )

        replace_actor()
        self.check_kills(replace_actor)
