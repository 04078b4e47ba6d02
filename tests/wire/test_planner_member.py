"""`--agent planner` as a member of a team."""

import json

from harness import SHOAL, eventually
from model_server import MODEL_KEY, Call, Refuse, Say, shell
from planner_case import PlannerCase, of_type


class Member(PlannerCase):
    def spawn(self, name, *options):
        self.shoal("spawn", name, "--agent", "planner", *options)

    def start(self, **settings):
        self.serve_planner(**settings).join(push=False)

    def test_mail_wakes_it_a_steer_reaches_it_and_its_turns_are_events(self):
        self.start()
        gate = self.gate()
        self.model.script(Say("Working.", [shell("echo $SHOAL_AGENT $HIDDEN")], pause=gate.wait), "Steered.")
        self.environment["HIDDEN"] = "hush-hush-hush"
        self.spawn("dev", "--prompt", "Begin", "--secret", "HIDDEN", "--token-prices", "2,1,10", "--", "--model", "m")
        eventually(lambda: self.model.requests)
        steer = self.launch(SHOAL, "send", "dev", "note", "Stop", "--steer", "--until", "seen")
        (conversation,) = self.ask("harness.list")["conversations"]
        eventually(lambda: len(of_type(self.so_far(conversation), "input")) == 2)
        gate.set()
        self.conclude(steer)
        self.await_idle_team()
        first, second = self.model.requests
        self.assertEqual((first.body["model"], first.messages), ("m", ["Begin"]))
        self.assertIn('You are "dev"', first.instructions)
        self.assertLessEqual({"who", "send", "ask", "reply", "complete", "execute_shell_command"}, set(first.tools))
        self.assertFalse({"receive", "spawn_agent"} & set(first.tools))
        self.assertEqual(second.outputs, ["dev ***REDACTED***"])
        self.assertIn("urgent:\n> Stop", second.messages[-1])
        kinds = "started text tool_call usage tool_result text usage ended"
        self.assertEqual([event["type"] for event in self.logged("dev")], [f"turn.{kind}" for kind in kinds.split()])
        self.assertEqual(self.row("dev")["usage"]["cost"], 0.0056)

        self.model.script(
            "Forty-two.", [Call("send", to="orchestrator", text="Bye"), Call("complete", summary="Done")], ""
        )
        self.assertIn("Forty-two.", self.shoal("ask", "dev", "What is it?").stdout)
        self.tell("dev", "Finish")
        self.assertEqual(self.result("dev"), ("success", "reported", "Done"))
        self.assertIn("Bye", self.shoal("recv").stdout)
        self.refusal("forbidden", self.send, "Psst", conversation)
        eventually(lambda: self.ask("sandbox.get", sessionId="s", name="dev")["state"] == "terminated")
        self.ask("session.unregister", sessionId="s", name="dev")
        eventually(lambda: not self.ask("harness.list")["total"])

    def test_a_team_file_runs_a_planner_that_directs_another_on_a_key_of_the_spawn(self):
        self.serve_planner(key="not-the-one")
        self.write("app/README", "Hello\n")
        self.write(
            "team.yaml",
            "agents:\n  - {name: boss, agent: planner, prompt: Lead, grants: [spawn], workspace: ./app,"
            " secrets: [DEEPSEEK_API_KEY]}\n",
        )
        scripts = {
            "boss": [
                Call("spawn_agent", name="hand", agent="planner", prompt="Work"),
                Call("wait_for_agents", names=["hand"]),
                [
                    Call("stop_agent", name="boss"),
                    shell("shoal-agent ws pull >/dev/null; cat made; echo $DEEPSEEK_API_KEY"),
                ],
                Call("complete", summary="Led"),
                "",
            ],
            "hand": [[shell("echo by hand > made"), Call("complete", summary="Made it")], ""],
        }
        self.model.otherwise = lambda request: scripts[request.agent].pop(0)
        environment = {**self.environment, "DEEPSEEK_API_KEY": MODEL_KEY}
        del environment["SHOAL_SESSION"]
        self.assertIn("Led", self.shoal("run", "team.yaml", env=environment).stdout)
        _, waited, stopped, pulled, _ = [each for each in self.model.requests if each.agent == "boss"][-1].outputs
        self.assertEqual(json.loads(waited)["completions"][0]["summary"], "Made it")
        self.assertIn("not one of your sub-agents", stopped)
        self.assertRegex(pulled, r"^by hand\n[^*]+$")
        self.assertNotIn(MODEL_KEY, pulled)

    def test_limits_and_failures_end_it_with_a_reason(self):
        self.start(token_prices="2,1,10")
        self.model.script(Call("who"), Call("send", to="orchestrator", text="Too late"))
        self.spawn("spender", "--prompt", "Go", "--max-cost", "0.005")
        self.assertEqual(self.result("spender")[:2], ("failure", "max_cost"))
        self.assertNotIn("Too late", self.shoal("recv").stdout)
        for name, status in (("bad_key", 401), ("model_error", 400)):
            self.model.script(Refuse(status))
            self.spawn(name, "--prompt", "Go")
            self.assertEqual(self.result(name)[:2], ("failure", name))
        self.model.script(Say("Stuck", pause=self.gate().wait))
        self.spawn("victim", "--prompt", "Go")
        eventually(lambda: not self.model.steps)
        self.shoal("kill", "victim")
        eventually(lambda: not any(each["running"] for each in self.ask("harness.list")["conversations"]))
        self.assertIn("--speed", self.shoal("spawn", "x", "--agent", "planner", "--", "--speed", code=2).stderr)

    def test_its_turn_outlives_the_broker(self):
        self.start()
        self.model.script(Say("Lost", pause=self.gate().wait), Call("complete", summary="Survived"), "")
        self.spawn("dev", "--prompt", "Go")
        eventually(lambda: self.model.requests)
        self.broker.crash()
        self.assertEqual(self.result("dev"), ("success", "reported", "Survived"))
        self.assertEqual(self.model.requests[-1].messages, ["Go"])

    def test_a_restart_goes_on_with_its_conversation(self):
        self.start()
        self.model.script(shell("echo first attempt"), Refuse(400), Call("complete", summary="At last"), "")
        self.spawn("dev", "--prompt", "Go", "--restart", "on-failure")
        self.assertEqual(self.result("dev"), ("success", "reported", "At last"))
        self.assertEqual(self.model.requests[-1].outputs[0], "first attempt")

    def test_a_spawn_without_a_key_is_refused(self):
        self.serve().join()
        self.assertIn("DEEPSEEK_API_KEY", self.shoal("spawn", "dev", "--agent", "planner", code=2).stderr)
