"""`shoal task`, in real sandboxes."""

import json
import signal

from contract import OnDocker, OnLocal
from engine import IMAGE
from harness import CLEAN_ENVIRONMENT, SHOAL, Case, eventually
from test_sandboxes import processes_in
from workspaces import git, lay_out

AWKWARD = ["two words", "$(touch ran) `touch ran` '\"\\", "--help", "", "end;", "日本語\nline"]
SCRIPT = "import json, sys, helper\nprint(json.dumps(sys.argv[1:]))\nopen('out', 'w').write(helper.TEXT)\n"
# It shows what Codex shows, and copies the file that the typed line names. Each of its last arguments is drawn in turn:
# a line of the conversation, with the status line not yet below it, or after "=" the status line's right end.
# Somebody watches it from a narrow terminal.
PURSUER = """#!/bin/sh
{ echo refresh-client -C 50,20; sleep 600; } | env -u TMUX tmux -S "${TMUX%%,*}" -C attach >/dev/null &
echo '? for shortcuts'
read -r line
cp $(echo "$line" | grep -o '/tmp/[^ ]*') seen || exit
for word; do
  case $word in
  =*) printf '\\033[2J\\033[H  ? for shortcuts%*s\\n' $(($(stty size | cut -d' ' -f2) - 19)) "${word#=}"; sleep 0.5;;
  •*) printf '\\033[2J\\033[H%s\\n' "$word"; sleep 1;;
  esac
done
sleep 600
"""
PURSUE = ["--codex", "./codex", "--timeout", "25s", "--goal"]


class Helpers:
    def start_with(self, files):
        self.shoal("ws", "import", "w", lay_out(self.directory / "source", files))

    def task(self, command, *words, code=0, **file):
        path = [self.write("task.json", json.dumps(file))] if file else []
        return self.shoal_json(f"task {command}", *path, *words, code=code)

    def verdicts(self, result):
        return [(each["provider"], each["verdict"]) for each in result["providers"]]

    def read(self, path, ref="current"):
        return self.shoal("ws", "cat", "w", path, "--ref", ref).stdout


class Alone(Case):
    """With no broker up."""

    def setUp(self):
        super().setUp()
        self.environment = {**CLEAN_ENVIRONMENT, "SHOAL_DATA_DIR": str(self.directory / "data")}

    def test_one_line_runs_a_script_and_ends_with_a_git_branch(self):
        project = lay_out(self.directory / "project", {"-a $b.py": SCRIPT, "helper.py": "TEXT = 'done'"})
        git(project, "init")
        git(project, "add", "-A")
        git(project, "commit", "-m", "Start")
        words = ["--workspace", ".", "--python", "-a $b.py", "--git-branch", "work", "--", *AWKWARD]
        done = self.shoal("task", "run", *words, cwd=project)
        self.assertEqual(json.loads(done.stdout), AWKWARD)
        self.assertIn("local: chosen: has workspace.snapshot, and is presumed to have runtime.python", done.stderr)
        self.assertEqual(git(project, "diff", "--name-only", "HEAD", "work").split(), ["out"])

    def test_sigint_leaves_nothing_running(self):
        process = self.launch(SHOAL, "task", "run", "--command", "echo started; sleep 600")
        self.assertEqual(process.stdout.readline(), "started\n")
        self.assertTrue(any(processes_in(self.directory / "data")))
        process.send_signal(signal.SIGINT)
        self.conclude(process, 130)
        eventually(lambda: not any(processes_in(self.directory / "data")), "the end of the sandbox and the broker")

    def test_mistakes_are_named_before_anything_starts(self):
        task = "task: {command: 'true'}\n"
        for text, complaint in [
            (task + "providrs: []", "t.yaml:2: unknown key 'providrs'"),
            ("task:\n  path: a.py\n  arg: [x]", "t.yaml:3: unknown key 'arg'"),
            ("task: {kind: python, command: x}", "a python task takes no command"),
            ("task: {kind: ruby}", "not 'ruby'"),
            ("task: {path: a.py}", "try --workspace"),
            (task + "providers: [{provider: local, priority: high}]", "priority must be a whole number"),
            (task + "providers: [{provider: local, createConfig: {evn: {}}}]", "unknown key 'evn'"),
            (task + "providers: [{provider: local, createConfig: {resources: {memroy: 1}}}]", "memroy"),
            (task + "imageCatalog: {py: {default: a, dokcer: b}}", "unknown key 'dokcer'"),
            (task + "imageCatalog: {}\nimage_catalog: {}", "imageCatalog is given twice"),
            (task + "workspace: w\nconsistency: {mode: locked}", "exclusive-lock"),
            (task + "preflight: {probes: [{name: a}]}", "a probe needs a command"),
            (task + "destroySandbox: false", "cannot be false"),
        ]:
            with self.subTest(text):
                self.assertIn(complaint, self.shoal("task", "run", self.write("t.yaml", text), code=2).stderr)
        self.assertIn("nothing to run", self.shoal("task", "run", code=2).stderr)
        self.assertFalse((self.directory / "data").exists())


class Local(Helpers, OnLocal):
    def test_a_success_is_merged_between_two_checkpoints(self):
        self.start_with({"in/a": "one\n"})
        self.environment["KEY"] = "not-to-be-printed"
        task = {"command": "echo $A$B >>a; echo out; echo err >&2", "mount": {"workspacePath": "/in"}}
        task["createConfig"] = {"env": {"A": 1, "B": 2}, "secrets": ["KEY"]}
        result = self.task("run", "-e", "B=3", workspace="w", runId="mine", task=task)
        self.assertEqual(result["exec"], {"exitCode": 0, "reason": "exited", "stdout": "out\n", "stderr": "err\n"})
        self.assertEqual((result["ok"], result["runId"], result["merge"]["merged"]), (True, "mine", True))
        self.assertEqual(
            self.shoal_json("sandbox get", "task-1", "-s", result["sessionId"])["sandboxId"], result["sandboxId"]
        )
        texts = [self.read("in/a", ref) for ref in [*result["checkpoints"].values(), "current"]]
        self.assertEqual(texts, ["one\n", "one\n13\n", "one\n13\n"])
        self.assertNotIn("not-to-be-printed", json.dumps(result))

    def test_a_failure_and_a_timeout_keep_output_and_files(self):
        self.start_with({"a": "before\n"})
        for ending, code in [("exit 7", 7), ("exec sleep 600", 124)]:
            line = f"echo {code} | tee a; {ending}"
            limit = ["--timeout", "1s"] if code == 124 else []
            result = self.task("run", "--workspace", "w", *limit, "--command", line, code=code)
            self.assertEqual((result["ok"], result["exec"]["stdout"]), (False, f"{code}\n"))
            self.assertEqual(self.read("a", f"branch:{result['branch']}"), f"{code}\n")
            self.assertIn(result["branch"], result["errors"][0])
        self.assertEqual(self.read("a"), "before\n")

    def test_a_conflict_fails_the_task_and_loses_neither_side(self):
        self.start_with({"a": "base\n"})
        base = self.shoal_json("ws checkpoint", "w")["ref"]
        self.shoal("ws", "write", "w", "a", "theirs\n")
        result = self.task("run", "--workspace", "w", "--ref", base, "--command", "echo ours >a", code=1)
        self.assertEqual((result["exec"]["reason"], result["merge"]["conflictCount"]), ("merge_conflict", 1))
        self.assertEqual((self.read("a"), self.read("a", f"branch:{result['branch']}")), ("theirs\n", "ours\n"))

    def test_it_goes_on_past_a_lack_a_failed_start_and_a_failed_probe(self):
        def local(priority, **config):
            return {"provider": "local", "priority": priority, "createConfig": config}

        providers = [local(-1), local(0, env={"A": "x"}), local(1), local(2, image="/missing")]
        file = {"providers": [*providers, {"provider": "process", "priority": 3}]}
        file["task"] = {"command": "echo $A", "requiredCapabilities": ["isolation"]}
        probes = [{"name": "set", "command": '[ "$A" ]'}, {"command": "false", "required": False}]
        result = self.task("run", preflight={"probes": probes}, **file)
        self.assertEqual([each["verdict"] for each in result["providers"]], [*["rejected"] * 3, "chosen", "not tried"])
        for each, cause in zip(
            result["providers"], ["lacks isolation", "/missing", "probe 'set': exit code 1"], strict=False
        ):
            self.assertIn(cause, each["reason"])
        self.assertEqual(result["exec"]["stdout"], "x\n")
        self.assertEqual(self.task("run", **file)["preflight"]["selected"]["priority"], 1)

    def test_preflight_finds_what_is_missing_and_runs_nothing(self):
        self.start_with({"a.py": "open('ran', 'w')"})
        task = {"path": "a.py"}
        result = self.task("preflight", "--probe", workspace="w", task=task)
        self.assertEqual(
            [check["name"] for check in result["checks"] if check["kind"] == "runtime"], ["sandbox.create", "python"]
        )
        self.task("preflight", "--probe", workspace="w", task={**task, "python": "no-such-python"}, code=1)
        self.assertIn("b.py", self.task("run", "--workspace", "w", "--python", "b.py", code=125)["errors"][0])
        result = self.task("run", workspace="w", task=task, providers=["local"], code=125)
        self.assertEqual(result["providers"][0]["reason"], "lacks runtime.python")
        self.assertEqual(self.shoal("ws", "ls", "w").stdout.count("ran"), 0)

    def test_a_script_is_found_without_isolation_too(self):
        self.start_with({"a.py": "print('found')"})
        result = self.task("run", "--provider", "process", "--workspace", "w", "--python", "/workspace/a.py")
        self.assertEqual((result["providerName"], result["exec"]["stdout"]), ("process", "found\n"))

    def test_a_prompt_stays_text_and_out_of_the_workspace(self):
        prompt = " ".join(AWKWARD)
        self.start_with({"codex": ("program", '#!/bin/sh\necho "$*"; cat\n'), "p.md": prompt})
        for flags in [[f"--prompt={prompt}"], ["--prompt-path", "p.md"]]:
            result = self.task("run", "--workspace", "w", "--codex", "./codex", *flags, "--", "-m", "x")
            words = "exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -m x -"
            self.assertEqual((result["exec"]["stdout"], result["merge"]["applied"]), (f"{words}\n{prompt}", 0))

    def test_a_goal_succeeds_by_the_status_line_and_stays_out_of_the_workspace(self):
        self.start_with({"codex": ("program", PURSUER)})
        screens = ["• Goal active Objective: win", "=Pursuing goal (1s)", "=Goal achieved (2s)"]
        result = self.task("run", "--workspace", "w", *PURSUE, AWKWARD[1], "--", *screens)
        self.assertEqual((self.read("seen"), result["merge"]["applied"]), (AWKWARD[1] + "\n", 1))
        self.assertEqual(result["codex"], {"mode": "goal", "sessionName": f"goal_{result['runId']}"})

    def test_a_goal_does_not_succeed_by_the_models_words(self):
        self.start_with({"codex": ("program", PURSUER)})
        screens = ["=Pursuing goal (1s)", "• Goal achieved", "=Goal paused (/goal resume)"]
        result = self.task("run", "--workspace", "w", *PURSUE, "Win.", "--", *screens, code=1)
        self.assertIn("Goal paused", result["exec"]["stdout"])
        self.assertIn("stopped before the goal was achieved", result["exec"]["stderr"])

    def test_a_goal_fails_if_codex_ends_without_it(self):
        self.start_with({"codex": ("program", '#!/bin/sh\nprintf "%s\\n" "$@" >words; echo no login\n')})
        result = self.task("run", "--workspace", "w", "--codex", "./codex", "--goal", "Win.", "--", *AWKWARD, code=1)
        self.assertIn("no login", result["exec"]["stdout"])
        self.assertIn("ended before the goal was achieved", result["exec"]["stderr"])
        self.assertIn("\n".join(AWKWARD) + "\n", self.read("words", f"branch:{result['branch']}"))


class Docker(Helpers, OnDocker):
    def test_both_forms_of_the_catalog_and_a_probe_of_the_image(self):
        self.start_with({"a.py": "print('from', 'python')"})
        own = {"image": IMAGE, "env": {"A": "tiny"}}
        providers = [{"provider": name, "capabilities": ["runtime.python"]} for name in ["docker", "local"]]
        file = {"workspace": "w", "providers": providers}
        task = {"image": "small", "command": "echo $A >b; ls /bin/busybox; ! ls /usr"}
        for entry in [{"default": "/missing", "providers": {"docker": own}}, {"default": "/missing", "docker": own}]:
            result = self.task("preflight", task=task, imageCatalog={"small": entry}, **file)
            self.assertEqual(result["createConfig"], {**own, "provider": "docker"})
        self.assertEqual(self.task("run", task=task, imageCatalog={"small": entry}, **file)["providerName"], "docker")
        self.assertEqual(self.read("b"), "tiny\n")
        providers[0]["createConfig"] = own
        result = self.task("run", "--probe", task={"path": "a.py"}, **file)
        self.assertEqual(self.verdicts(result), [("docker", "rejected"), ("local", "chosen")])
        self.assertIn("probe 'python'", result["providers"][0]["reason"])
        self.assertEqual((result["exec"]["stdout"], self.engine.containers()), ("from python\n", []))
