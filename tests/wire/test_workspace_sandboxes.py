"""Workspaces in real sandboxes, on every provider and in each form."""

import os
import random
import shlex
import shutil
import signal

from contract import OnDocker, OnLocal, OnProcess
from harness import eventually
from test_sandboxes import processes_in
from workspaces import git, lay_out, survey

LINES = "".join(f"{number}\n" for number in range(1, 10))
AWKWARD = {
    "run": ("program", "#!/bin/sh\necho runs\n"),
    "empty": None,
    "日本語.txt": "\ufeffwith a mark\r\n",
    "/".join(["d" * 99] * 3): "long",
    os.fsdecode(b"not \xff text\\"): "",
    "link": ("link", "/etc/passwd"),
}
GATE = "shoal-agent recv --wait 600 >/dev/null"


def random_edits(chooser, count):
    """Commands that may fail, since an earlier one may have taken their path away."""

    def path():
        return shlex.quote("/".join(chooser.choices(["a", "b c", "é"], k=chooser.randint(1, 3))))

    forms = [
        "mkdir -p {}",
        "echo $$ >{}",
        "echo more >>{}",
        "rm -rf {}",
        "mv {} {}",
        "ln -s gone/away {}",
        "chmod +x {}",
    ]
    return "; ".join(
        chooser.choice(forms).format(path(), path()).replace("$$", str(chooser.random())) for _ in range(count)
    )


class Helpers:
    def start_with(self, files):
        self.shoal("ws", "import", "w", lay_out(self.directory / "source", files))

    def work(self, name, script, *flags):
        self.spawn(name, script, "--workspace", "w", *flags)

    def exported(self, *flags):
        directory = self.directory / "exported"
        shutil.rmtree(directory, ignore_errors=True)
        self.shoal("ws", "export", "w", directory, *flags)
        return survey(directory)

    def notes(self, kind):
        [session] = self.shoal_json("session ls")
        return [event["data"] for event in self.events(kind, session["sessionId"])]


class Sync(Helpers):
    def test_f1_every_kind_of_entry_goes_in_and_comes_back(self):
        self.start_with({f"in/{name}": value for name, value in AWKWARD.items()})
        stash = "mkdir -p .git/logs/refs && touch .git/logs/refs/stash"
        self.work("a", f"in/run && cp -a in out && rm -r in && mkfifo pipe && {stash}")
        self.assertEqual((self.end_of("a")["status"], self.shoal("logs", "a").stdout), ("success", "runs\n"))
        self.assertEqual(self.exported(), {f"out/{name}": value for name, value in AWKWARD.items()})
        self.assertEqual(
            sorted(note["path"].lstrip("/") for note in self.notes("workspace.skipped")), [".git/refs/stash", "pipe"]
        )
        eventually(
            lambda: (
                not list(self.broker.data.glob("sandboxes/*/[fw]*")) and not list(self.broker.data.glob("transfers/*"))
            )
        )

    def test_random_edits_come_back_identical_at_each_checkpoint_and_at_the_end(self):
        chooser = random.Random(int(os.environ.get("SHOAL_SEED", "1")))
        self.execute("sh", "-c", f"mkdir source; cd source; {random_edits(chooser, 60)}; true")
        self.shoal("ws", "import", "w", "source")
        self.create(workspace="w")
        for turn in range(4):
            self.exec(random_edits(chooser, 40))
            self.shoal("cp", "box:.", f"seen{turn}")
            ref = self.shoal("ws", "publish", "--agent", "box").stdout.strip()
            self.assertEqual(self.exported("--ref", ref), survey(self.directory / f"seen{turn}"))
        self.do("destroy")
        self.assertEqual(self.exported(), survey(self.directory / "seen3"))

    def test_edits_to_different_lines_merge_and_a_conflict_loses_neither_side(self):
        self.start_with({"f": LINES})
        for name, edit in [("top", "s/1/one/"), ("bottom", "s/9/nine/"), ("rival", "s/1/uno/")]:
            self.work(name, f"sed -i {edit} f; touch {name}; {GATE}; shoal-agent complete --summary done")
        ends = []
        for name in ["top", "bottom", "rival"]:
            self.shoal("send", name, "go")
            ends.append(self.end_of(name, int(name == "rival")))
        self.assertEqual([end["reason"] for end in ends], ["reported", "reported", "merge_conflict"])
        self.assertRegex(ends[2]["summary"], f"conflict in /f; .*branch {ends[2]['branch']} .*reported: done")
        self.assertEqual(
            self.exported(), {"f": LINES.replace("1", "one").replace("9", "nine"), "top": "", "bottom": ""}
        )
        self.assertEqual(
            self.exported("--ref", f"branch:{ends[2]['branch']}"), {"f": LINES.replace("1", "uno"), "rival": ""}
        )

    def test_work_that_crashed_or_timed_out_is_on_its_branch_and_a_restart_goes_on_with_it(self):
        self.start_with({"old": "x", "f": "base"})
        self.work("late", "echo late >f; sleep 600", "--timeout", "3s")
        self.work("crashed", "echo crashed >f; kill -SEGV $$")
        self.work("lost", f"echo lost >f; shoal-agent send orchestrator up; {GATE}")
        self.work("again", "rm -f old; echo $SHOAL_ATTEMPT >>tries; [ $SHOAL_ATTEMPT = 3 ]", "--restart", "on-failure")
        self.shoal("recv", "--wait", 30)
        directory = self.broker.data / "sandboxes" / self.shoal_json("sandbox get", "lost")["sandboxId"]
        os.kill(next(pid for pid, command in processes_in(directory) if b"\0monitor\0" in command), signal.SIGKILL)
        for name in ["late", "crashed", "lost"]:
            end = self.end_of(name, 1)
            self.assertIn(end["branch"], end["summary"])
            self.assertEqual(self.exported("--ref", f"branch:{end['branch']}"), {"old": "x", "f": f"{name}\n"})
        self.end_of("again")
        self.assertEqual(self.exported(), {"f": "base", "tries": "1\n2\n3\n"})

    def test_a_wait_returns_with_the_work_merged_even_if_the_agent_stays(self):
        self.start_with({"f": "base"})
        self.work("a", f"echo first >f; shoal-agent complete; {GATE}; echo second >g")
        self.assertEqual((self.end_of("a")["reason"], self.exported()), ("reported", {"f": "first\n"}))
        self.broker.crash()
        self.shoal("send", "a", "go")
        self.shoal("logs", "-f", "a")
        self.assertEqual(self.exported(), {"f": "first\n", "g": "second\n"})

    def test_a_reviewer_sees_the_published_tree_and_the_author_takes_in_changes(self):
        self.start_with({"f": LINES, "gone/x": "x"})
        self.work("author", "sed -i s/1/one/ f; sleep 600")
        eventually(lambda: "one" in self.shoal("exec", "author", "--", "cat", "f").stdout)
        published = (
            self.shoal("exec", "author", "--", "shoal-agent", "ws", "publish").stdout.split('"ref": "')[1].split('"')[0]
        )
        self.work(
            "reviewer",
            "grep -q one f && ! shoal-agent ws write w f x && shoal-agent ws cat w f | grep -q 1",
            "--ref",
            published,
        )
        self.end_of("reviewer")
        self.work("other", "sed -i s/9/nine/ f; rm -r gone")
        self.end_of("other")
        pulled = self.shoal("exec", "author", "--", "sh", "-c", "shoal-agent ws pull >/dev/null; cat f; ls").stdout
        self.assertEqual(pulled, LINES.replace("1", "one").replace("9", "nine") + "f\n")

    def test_a_file_that_is_removed_after_a_pull_stays_removed(self):
        self.start_with({"f": "base"})
        self.create(workspace="w")
        self.shoal("ws", "write", "w", "pulled", "x")
        self.shoal("ws", "pull", "--agent", "box")
        self.say("rm pulled; touch brief")
        self.shoal("ws", "pull", "--agent", "box", "--resolution", "keep-both", code=2)
        self.say("rm brief")
        self.do("destroy")
        self.assertEqual(self.exported(), {"f": "base"})

    def test_killing_the_broker_during_a_sync_leaves_the_old_state_or_the_new(self):
        self.start_with({"f": "base"})
        self.work("a", f"for n in $(seq 1500); do echo $n >$n; done; {GATE}")
        self.shoal("send", "a", "go")
        eventually(lambda: list(self.broker.data.glob("sandboxes/*/ending.1")))
        self.broker.crash()
        self.assertIn(len(self.exported()), [1, 1501])
        self.assertEqual((self.end_of("a")["status"], len(self.exported())), ("success", 1501))

    def test_a_missing_or_locked_workspace_fails_the_spawn(self):
        self.assertIn("nowhere", self.refusal("spawn_failed", self.create, workspace="nowhere").message)
        self.start_with({"f": "base"})
        exclusive = {"name": "w", "mode": "exclusive-lock"}
        self.create(workspace=exclusive)
        self.assertIn("lock", self.refusal("spawn_failed", self.create, "rival", workspace=exclusive).message)
        self.do("destroy")
        self.create("rival", workspace=exclusive)


class WithGit(Helpers):
    def test_f3_a_run_on_a_worktree_ends_as_a_branch_and_leaves_the_checkout_alone(self):
        library, main, tree = (self.directory / name for name in ["library", "main", "tree"])
        for directory, files in [(library, {"lib.c": "lib"}), (main, {"f": LINES, ".gitignore": "ignored\n"})]:
            git(lay_out(directory, files), "init")
            git(directory, "add", "-A")
            git(directory, "commit", "-m", "First")
        git(main, "submodule", "add", library, "sub")
        git(main, "commit", "-m", "Second")
        git(main, "worktree", "add", tree)
        git(tree, "submodule", "update", "--init")
        before = survey(lay_out(tree, {"draft": "uncommitted", "ignored": "private"}))
        script = """cat draft sub/lib.c; [ ! -e ignored ] && sed -i s/5/five/ f &&
            git status --porcelain && git diff --stat | tail -1"""
        done = self.shoal(
            "run", *self.flags, "--workspace", "tree", "--git-branch", "night", "--", "sh", "-c", script, code=1
        )
        self.assertIn("no workspace", done.stderr)
        done = self.shoal(
            "run", *self.flags, "--workspace", "./tree", "--git-branch", "night", "--", "sh", "-c", script
        )
        self.assertEqual(done.stdout, "uncommittedlib M f\n 1 file changed, 1 insertion(+), 1 deletion(-)\n")
        self.assertIn("git branch night", done.stderr)
        self.assertEqual(
            (survey(tree), git(tree, "diff", "--name-only", "HEAD", "night").split()), (before, ["draft", "f"])
        )


class Overlay(Sync, WithGit, OnLocal):
    def test_a_run_refuses_a_bad_branch_first_and_drops_nothing_silently(self):
        source = lay_out(self.directory / "source", {"f": "base"})
        for words in [["init"], ["add", "f"], ["commit", "-m", "First"], ["branch", "taken"]]:
            git(source, *words)
        run = ["run", "--workspace", source]
        for name in ["main", "taken", "a b"]:
            done = self.shoal(*run, "--git-branch", name, "--", "echo", "ran", code=2 if " " in name else 1)
            self.assertEqual((done.stdout, f"'{name}'" in done.stderr), ("", True))
        self.assertIn("notice: /pipe", self.shoal(*run, "--", "mkfifo", "pipe").stderr)
        self.assertEqual(self.api.call("workspace.names")["workspaces"], [])
        script = "echo idea >new; shoal-agent ws publish; rm new"
        self.assertIn("Checkpoints are kept", self.shoal(*run, "--", "sh", "-c", script).stderr)

    def test_within_a_session_one_directory_is_one_workspace(self):
        lay_out(self.directory / "source", {"f": "base"})
        self.spawn("a", "echo a >>f", "--workspace", "./source")
        self.end_of("a")
        self.spawn("b", "cat f", "--workspace", self.directory / "source")
        self.assertEqual(
            (self.shoal("logs", "-f", "b").stdout, (self.directory / "source/f").read_text()), ("basea\n", "base")
        )
        self.shoal("run", "--workspace", "./source", "--", "true")
        self.assertEqual(len(self.api.call("workspace.names")["workspaces"]), 1)

    def test_a_merge_that_cannot_be_made_ends_the_run_with_its_work_on_the_branch(self):
        self.start_with({"a/b/f": "base"})
        self.create(workspace={"name": "w", "path": "a/b"})
        self.say("echo work >new")
        self.shoal("ws", "mv", "w", "a/b/f", "a", "--overwrite")
        self.do("destroy")
        ended = self.do("get")
        self.assertIn("/a is not a directory; its work is on branch", str(ended))
        self.assertEqual(self.exported("--ref", f"branch:{ended['branch']}"), {"a/b/f": "base", "a/b/new": "work\n"})

    def test_a_team_file_imports_its_directory_and_sub_agents_share_it(self):
        lay_out(self.directory / "team/source", {"f": "base"})
        team = """workspace: ./source
agents:
  a:
    grants: [spawn]
    command: |
      ! shoal-agent spawn x --workspace other -- true && shoal-agent spawn b --workspace . -- touch b &&
      shoal-agent wait && shoal-agent ws pull && cp b a"""
        said = self.shoal("run", self.write("team/team.yaml", team)).stderr
        self.shoal("ws", "export", said.split()[5].rstrip(";"), "out")
        self.assertEqual(survey(self.directory / "out"), {"f": "base", "a": "", "b": ""})


class Copy(Sync, WithGit, OnLocal):
    def arrange(self):
        self.write_program(
            "bin/bwrap",
            f'case "$*" in *--help*) exit 0 ;; *--overlay*) exit 1 ;; esac; exec {shutil.which("bwrap")} "$@"',
        )
        return {}, {"PATH": f"{self.directory}/bin:/usr/bin:/bin"}


class Process(Sync, OnProcess):
    pass


class Docker(Sync, OnDocker):
    def test_one_workspace_moves_from_local_to_docker_and_back_without_its_skills(self):
        self.start_with(AWKWARD)
        self.shoal("skill", "add", self.write("review.md", "---\nname: review\n---\n"))
        expected = dict(AWKWARD)
        for name, flags in [("a", []), ("b", [*self.flags, "--user", "guest"]), ("c", [])]:
            script = f"./run >{name} && echo >>run && [ -e skills/review/SKILL.md ]"
            self.shoal("spawn", name, *flags, "--workspace", "w", "--skill", "review", "--", "sh", "-c", script)
            self.end_of(name)
            expected.update({name: "runs\n", "run": ("program", expected["run"][1] + "\n")})
        self.assertEqual(self.exported(), expected)

    def test_f2_only_what_changed_is_moved(self):
        self.start_with({f"d/{number}": "x" * 1000 for number in range(300)})
        self.work("a", "echo one >>d/7")
        self.end_of("a")
        self.assertEqual([(note["files"], note["bytes"]) for note in self.notes("workspace.finished")], [(1, 1004)])

    def test_the_work_of_a_container_that_was_killed_is_fetched_from_the_engine(self):
        self.start_with({**AWKWARD, "old": "x"})
        self.create(workspace="w")
        self.say("rm old; echo new >new; ln new twin")
        self.engine.run("kill", *self.engine.containers())
        eventually(lambda: self.do("get")["state"] == "error")
        self.assertEqual(
            self.exported("--ref", f"branch:{self.do('get')['branch']}"), {**AWKWARD, "new": "new\n", "twin": "new\n"}
        )
