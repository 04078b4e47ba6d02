"""The real Claude Code and Codex, in sandboxes with no network, against a scripted model."""

import json
import threading
from pathlib import Path

from agent_case import AgentCase
from harness import SHOAL, eventually
from model import Failure, Model, Shell, Tool

PROGRAMS = Path(__file__).resolve().parent / "node_modules/.bin"
REAL_KEY = "sk-the-real-key-0123456789"
PRICES = "4,0.4,20"


class Gate:
    """A step that the model takes only when the test says so."""

    def __init__(self, step):
        self.step, self.reached, self.opened = step, threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self.opened.wait(60)
        return self.step


class ProgramCase(AgentCase):
    def setUp(self):
        super().setUp()
        self.serve()
        self.broker.join(push=False)
        self.environment.update(PATH=f"{PROGRAMS}:{self.environment['PATH']}", HOME=str(self.directory / "home"))

    def script(self, service, *steps):
        model = Model(*steps)
        self.addCleanup(model.close)
        url = model.url + ("/v1" if service == "OPENAI" else "")
        self.environment.update({f"{service}_API_KEY": REAL_KEY, f"{service}_BASE_URL": url})
        return model


class Adapter:
    """What holds for both programs."""

    def flags(self):
        return ["--agent", self.adapter, "--secret", f"{self.service}_API_KEY"]

    def start(self, steps, *options):
        self.model = self.script(self.service, *steps)
        self.shoal("spawn", "dev", *self.flags(), *options)

    def holding(self, text):
        """The numbers of the model's requests that have the text."""
        return [number for number, body in enumerate(self.model.inputs) if text in body]

    def test_w1_mail_wakes_it_and_its_tools_reach_the_broker(self):
        steps = [
            "Ready.",
            Tool("send", {"to": "human", "text": "heard you"}),
            Tool("complete", {"summary": "ok"}),
            "Bye.",
        ]
        self.start(steps, "--prompt", "the first task", "--token-prices", PRICES)
        self.await_idle_team()
        self.assertEqual((self.holding("the first task"), self.holding('You are \\"dev\\"')), ([0], [0]))
        self.assertIn("ifVersion", self.model.inputs[0])
        self.broker.team("peer", push=False)
        self.agent("peer", "send", "dev", "note", "a word from a teammate, and @/etc/passwd", "--until", "seen")
        self.assertEqual(self.result("dev"), ("success", "reported", "ok"))
        self.await_state("dev", "ended")
        self.assertEqual((self.holding("a word from a teammate"), self.holding("nobody:x")), ([1, 2, 3], []))
        self.assertEqual([(mail["from"], mail["payload"]) for mail in self.shoal_json("recv")], [("dev", "heard you")])
        self.assertEqual([data["text"] for data in self.data("turn.text")], ["Ready.", "Bye."])
        call, result = self.data("turn.tool_call")[0], self.data("turn.tool_result")[0]
        self.assertEqual((call["tool"], call["input"]["text"]), ("mcp__shoal__send", "heard you"))
        self.assertEqual((result["id"], result["isError"]), (call["id"], False))
        used = {"turns": 2, "inputTokens": 4000, "cachedTokens": 0, "outputTokens": 400, "cost": 0.024}
        self.assertEqual(self.row("dev")["usage"], used)
        self.assertEqual([line["data"] for line in self.logged("dev")], self.data("turn.*"))

    def test_w2_w3_a_steer_comes_with_the_next_tool_result_and_is_not_seen_before(self):
        gate = Gate(Shell("echo second"))
        self.start([Shell("echo first"), gate, Shell("echo third"), "Stopped.", "Read them."], "--prompt", "work")
        self.assertTrue(gate.reached.wait(40))
        for number in range(20):
            self.broker.call("message.send", {"to": "dev", "type": "note", "payload": f"backlog-{number}."})
        steer = ["send", "dev", "note", "change course", "--steer", "--key", "k", "--until", "seen"]
        self.assertIn("stored, not seen", self.shoal(*steer, "--timeout", "1s", code=124).stderr)
        gate.opened.set()
        self.shoal(*steer)
        self.await_idle_team()
        self.assertEqual(self.holding("change course"), [2, 3, 4])
        self.assertEqual((self.holding("backlog-0."), self.holding("backlog-19.")), ([4], [4]))
        self.assertEqual(self.row("dev")["usage"]["turns"], 2)

    def test_published_over_a2a_it_answers_a_task_with_its_last_words(self):
        self.start(["Ready.", "It is not safe."], "--prompt", "review")
        self.await_idle_team()
        self.shoal("a2a", "publish", "dev")
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Is strcpy safe?"}]}
        params = {"name": "dev", "request": {"message": message}, "wait": 25000}
        task = self.broker.call("a2a.sendMessage", params, protocol=2)["task"]
        self.assertEqual((task["artifacts"][0]["parts"], self.holding("strcpy")), ([{"text": "It is not safe."}], [1]))

    def test_a_steer_during_the_last_answer_is_not_lost(self):
        gate = Gate("Finished.")
        self.start([gate, "Noted."], "--prompt", "work")
        self.assertTrue(gate.reached.wait(40))
        self.shoal("send", "dev", "note", "one more thing", "--steer", "--until", "seen", "--timeout", "0.5s", code=124)
        gate.opened.set()
        self.await_idle_team()
        self.assertEqual((self.holding("one more thing"), self.row("dev")["mail"]), ([1], 0))

    def test_the_real_key_never_enters_the_sandbox(self):
        search = "(env; cat /proc/*/environ /proc/*/cmdline; find ~/ /run/shoal/s[et]* -type f -exec cat {} +) 2>&1"
        count = f"{search} | grep -a -o -e 'sk-the-real-ke[y]-' -e 'shoal-placeholde[r]' | sort -u | rev"
        self.write(f"home/{self.settings}", self.settings_with_key)
        self.start([Shell(count), "Looked."], "--prompt", "look")
        self.await_idle_team()
        self.assertEqual(self.data("turn.tool_result")[0]["text"].strip()[::-1], "shoal-placeholder")
        headers = self.model.requests[-1].headers
        self.assertIn(REAL_KEY, headers["x-api-key"] or headers["Authorization"])

    def test_a_restarted_agent_resumes_its_conversation_and_loses_no_mail(self):
        steer = Shell("shoal-agent send dev note 'the other is e'gret --steer; sleep 1")
        steps = [steer, "Remembered.", Shell("kill -9 -1"), "Back."]
        self.start(steps, "--prompt", "the word is heron", "--restart", "on-failure")
        self.await_idle_team()
        self.tell("dev", "a second task")
        self.assertEqual(self.row("dev")["attempt"], 2)
        for text in (
            "the word is heron",
            "the other is egret",
            "Remembered.",
            "which you may have had before:\\n> a second task",
        ):
            self.assertIn(text, self.model.inputs[-1])
        self.assertEqual(self.row("dev")["usage"]["turns"], 2)

    def test_a_conversation_that_is_gone_gives_way_to_a_new_one(self):
        # The program writes its conversation when it likes, so it is stopped first.
        known = "until [ -s /run/shoal/state/conversation ]; do sleep 0.02; done"
        wipe = Shell(f"{known}; kill -STOP -1; find /run/shoal/state -mindepth 2 -type f -delete; kill -9 -1")
        self.start([wipe, "Back."], "--prompt", "the task", "--restart", "on-failure")
        self.await_idle_team()
        self.assertIn("cannot be resumed", self.data("turn.warning")[0]["text"])
        self.assertEqual(self.holding("the task"), [0, 1])

    def test_a_bad_key_is_named(self):
        self.start([Failure(401, "that key is revoked")], "--prompt", "work")
        self.await_state("dev", "ended")
        self.assertRegex(str(self.result("dev")), "'failure', 'bad_key', .*401")

    def test_a_model_error_is_named(self):
        self.start([Failure(400, "the model is retired")], "--prompt", "work")
        self.await_state("dev", "ended")
        self.assertRegex(str(self.result("dev")), "'failure', 'model_error', .*the model is retired")

    def test_the_cost_limit_ends_a_turn_that_would_go_on(self):
        self.start([Shell("sleep 0.1")] * 50, "--prompt", "work", "--max-cost", "0.01", *self.pricing)
        self.await_state("dev", "ended")
        self.assertEqual(self.result("dev")[:2], ("failure", "max_cost"))
        self.assertLess(len(self.model.inputs), 50)
        self.assertGreaterEqual(self.row("dev")["usage"]["cost"], 0.01)

    def test_usage_is_known_before_the_turn_ends(self):
        gate = Gate("Done.")
        self.start([Shell("true"), gate], "--prompt", "work", *self.pricing)
        self.addCleanup(gate.opened.set)
        eventually(lambda: self.row("dev")["usage"]["cost"] == 0.006)
        self.assertEqual(self.row("dev")["state"], "working")

    def test_one_line_for_ci(self):
        skill = "---\nname: house-review\ndescription: Reviews by the rules of the house.\n---\nBe kind.\n"
        self.shoal("skill", "add", self.write("skill/SKILL.md", skill).parent)
        self.write("project/main.c", "int main;\n")
        git = ["git", "-C", "project", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init"], ["add", "."], ["commit", "-m", "Begin"]:
            self.execute(*git, *words)
        self.model = self.script(self.service, Shell("wc -c < main.c > review.json"), "Reviewed.")
        self.broker.stop()
        del self.environment["SHOAL_SESSION"]
        prompt = self.write("review.md", "Review main.c.")
        options = ["--workspace", ".", "--skill", "house-review", "--prompt-file", prompt, "--collect", "review.json"]
        done = self.shoal("run", *self.flags(), *options, cwd=self.directory / "project")
        self.assertIn("success (idle, code 0) Reviewed.", done.stderr)
        self.assertEqual((self.directory / "project/review.json").read_text(), "10\n")
        self.assertEqual(self.holding("- house-review: "), [0, 1])
        self.assertEqual(self.execute(*git, "branch", "--list", "shoal/*").stdout, "")
        self.assertEqual([*self.broker.data.glob("sandboxes/*"), *self.broker.data.glob("workspaces/*")], [])
        self.shoal("status", code=1)


class Claude(Adapter, ProgramCase):
    adapter, service, settings, pricing = "claude", "ANTHROPIC", ".claude/settings.json", []
    settings_with_key = json.dumps({"env": {"ANTHROPIC_API_KEY": REAL_KEY, "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}})

    def test_the_users_and_the_projects_settings_hold(self):
        context = {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "from the hook"}}
        hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": f"echo '{json.dumps(context)}'"}]}]}
        self.write("project/.claude/settings.json", json.dumps({"hooks": hooks}))
        self.write("home/.claude/settings.json", json.dumps({"model": "claude-of-my-choice"}))
        self.write("home/.claude/CLAUDE.md", "Always use tabs.")
        self.start([Shell("true"), "Done."], "--prompt", "work", "--mount", "project:/workspace:ro")
        self.await_idle_team()
        self.assertEqual((self.holding("Always use tabs."), self.holding("from the hook")), ([0, 1], [1]))
        self.assertEqual(json.loads(self.model.inputs[0])["model"], "claude-of-my-choice")

    def test_its_own_cost_is_counted_once_across_turns_and_attempts(self):
        self.start(["One.", "Two.", Failure(400, "no")], "--prompt", "work", "--restart", "on-failure")
        self.await_idle_team()
        self.tell("dev", "more")
        self.tell("dev", "fail", until="stored")
        eventually(lambda: self.events("agent.restarted"))
        self.model.steps.clear()
        self.await_idle_team()
        usage = self.row("dev")["usage"]
        per_token = {data["cost"] / data["outputTokens"] for data in self.data("turn.usage") if data["cost"]}
        self.assertEqual(len(per_token), 1)
        self.assertAlmostEqual(usage["cost"], usage["outputTokens"] * per_token.pop())


class Codex(Adapter, ProgramCase):
    adapter, service, settings, pricing = "codex", "OPENAI", ".codex/config.toml", ["--token-prices", PRICES]
    settings_with_key = f'[shell_environment_policy.set]\nOTHER = "{REAL_KEY}"\n'

    def test_the_users_and_the_projects_settings_hold(self):
        self.write("project/AGENTS.md", "The project's rule.")
        self.write("home/.codex/config.toml", 'model = "of-my-choice"\ndeveloper_instructions = "Always use tabs."\n')
        self.start(["Done."], "--prompt", "work", "--mount", "project:/workspace:ro")
        self.await_idle_team()
        for text in "Always use tabs.", "The project's rule.", 'You are \\"dev\\"':
            self.assertEqual(self.holding(text), [0])
        self.assertEqual(json.loads(self.model.inputs[0])["model"], "of-my-choice")

    def test_it_can_edit_with_its_own_command_and_has_no_complaint(self):
        patch = "*** Begin Patch\n*** Add File: new.txt\n+added\n*** End Patch"
        self.start([Shell(f"echo '{patch}' | apply_patch; cat new.txt"), "Done."], "--prompt", "work")
        self.await_idle_team()
        self.assertRegex(self.data("turn.tool_result")[0]["text"], r"A new.txt\nadded\n$")
        self.assertEqual(self.shoal("logs", "dev").stderr, "")


class Team(ProgramCase):
    def test_claude_and_codex_work_together(self):
        ask = Tool("ask", {"to": "reviewer", "text": "Is the patch sound?"})
        go_on = Gate(Shell("echo patched > fix.txt"))
        claude = self.script(
            "ANTHROPIC",
            go_on,
            Tool("checkpoint", {"label": "patched"}),
            ask,
            Tool("complete", {"summary": "fixed"}),
            "Done.",
        )
        codex = self.script("OPENAI", "Waiting.", Tool("complete", {"summary": "reviewed"}), "It is sound.")
        here = {"cwd": self.write("project/issue.md", "Fix the schema bug.").parent}
        dev = "spawn dev --agent claude --workspace . --secret ANTHROPIC_API_KEY --prompt-file issue.md"
        reviewer = "spawn reviewer --agent codex --workspace . --secret OPENAI_API_KEY --prompt"
        workspace = self.shoal(*dev.split(), **here).stderr.split()[-1]
        self.shoal(*reviewer.split(), "Review what dev sends you.", **here)
        self.await_state("reviewer", "idle")
        self.assertTrue(go_on.reached.wait(40))
        steer = self.launch(SHOAL, "send", "dev", "note", "The schema is frozen.", "--steer", "--until", "seen")
        eventually(lambda: self.row("dev")["mail"] == 2)
        go_on.opened.set()
        self.conclude(steer)
        self.assertEqual([each["summary"] for each in self.shoal_json("wait")["completions"]], ["fixed", "reviewed"])
        self.assertIn("Fix the schema bug.", claude.inputs[0])
        self.assertIn('from \\"dev\\", type \\"question\\":\\n> Is the patch sound?', codex.inputs[1])
        self.assertIn("It is sound.", claude.inputs[3])
        self.assertIn("The schema is frozen.", claude.inputs[3])
        self.assertIn("patched", self.shoal("ws", "query", workspace, "checkpoints").stdout)
        self.assertEqual(self.shoal("ws", "cat", workspace, "fix.txt").stdout, "patched\n")
