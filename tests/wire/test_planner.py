"""The model loop and the planner's tools, through the methods on conversations."""

import json

from harness import SHOAL, end_process, eventually
from model_server import MODEL_KEY, Call, Refuse, Say, shell
from planner_case import PlannerCase, of_type, texts

SUDO_REFUSED = "不允许使用sudo权限"


class BothApis:
    def test_a_turn_with_tools_is_streamed_stored_and_replayed(self):
        self.serve_planner(api=self.API, token_prices="2,1,10")
        calls = [shell("echo one > file; echo made"), shell("cat file; echo oops >&2; exit 3")]
        self.model.script(Say("Looking 👀", calls, is_split=True), Say("两个 files 🐟", is_split=True), "Again.")
        events = self.converse("Count the files\nplease", system="Be terse.")
        self.assertEqual("".join(texts(events, "text_delta")), "Looking 👀两个 files 🐟")
        self.assertRegex("".join(texts(events, "reasoning_delta")), r"^(Thought \d+\.){2}$")
        self.assertEqual(texts(events, "tool_result"), ["made", "one\n[standard error]\noops\n[exit code 3]"])
        self.assertEqual(of_type(events, "tool_call")[0]["input"], {"command": "echo one > file; echo made"})
        self.assertEqual(
            [(each["cachedTokens"], each["cost"]) for each in of_type(events, "usage")], [(200, 0.0028)] * 2
        )
        self.assertEqual(events[-1]["text"], "两个 files 🐟")
        labels = [event["label"] for event in of_type(events, "supervisor")]
        self.assertEqual((labels[0], labels[-1]), ("run.started", "run.completed"))
        self.assertEqual(self.ask("workspace.read", workspace="harness", path="/workspace/file")["text"], "one\n")
        self.assertEqual(self.ask("sandbox.list", state="running")["sandboxes"], [])

        self.broker.crash()
        self.converse("Once more", self.sent)
        first, _, last = self.model.requests
        self.assertTrue(first.instructions.endswith("\n\nBe terse."))
        self.assertEqual(("web_search" in first.tools, "send" in first.tools), (self.API == "responses", False))
        self.assertEqual((last.messages, len(last.outputs)), (["Count the files\nplease", "Once more"], 2))
        (listed,) = self.ask("harness.list")["conversations"]
        self.assertEqual((listed["title"], listed["agent"]), ("Count the files", "planner"))
        history = self.ask("harness.get", conversationId=listed["conversationId"])["history"]
        self.assertEqual(texts(history, "text"), ["Looking 👀", "两个 files 🐟", "Again."])

    def test_bad_calls_get_outputs_and_bad_streams_are_asked_for_again(self):
        self.serve_planner(api=self.API)
        bad = [Call("execute_shell_command", '{"command": "ls'), Call("execute_shell_command", ""), Call("teleport")]
        busy = Refuse(429, headers={"retry-after-ms": "1"})
        self.model.script(busy, busy, Say("Half", [shell("touch never")], cut="clean"), bad)
        self.model.script(Say("Half", cut="abrupt"), Call("teleport"), Say("Half", status="failed"), "Whole.")
        events = self.converse("Go")
        self.assertEqual([event["isError"] for event in of_type(events, "tool_result")], [True] * 4)
        self.assertEqual(of_type(events, "tool_call")[0]["input"], '{"command": "ls')
        self.assertEqual((len(of_type(events, "retry")), texts(events, "text")), (3, ["Whole."]))
        self.assertNotIn("Half", json.dumps(self.model.requests[-1].body))

    def test_half_a_surrogate_pair_is_not_sent_back(self):
        self.serve_planner(api=self.API)
        self.model.script(shell(r"printf '\355\240\275 \\ud83d'"), "Done.")
        self.converse("🐟 \udc1f")
        self.assertEqual(self.model.requests[-1].messages, ["🐟 \ufffd"])
        self.assertRegex(self.model.requests[-1].outputs[0], r"^\ufffd+ \\ud83d$")

    def test_a_failure_names_its_cause_and_the_conversation_goes_on(self):
        self.serve_planner(api=self.API, retries=0, max_rounds=2, token_prices="2,1,10", max_cost="0.008")
        stall, poke = self.gate(), Call("teleport")
        cases = [
            ([Say("Half", cut="clean")], "model_error", "before the response was whole"),
            ([Refuse(402, "Insufficient Balance")], "model_error", "402: Insufficient Balance"),
            ([Refuse(401, f"{MODEL_KEY} is revoked")], "bad_key", "** is revoked"),
            ([Say("Cut o", status="incomplete")], "incomplete", "before it had finished"),
            ([Say(status="incomplete")], "incomplete", "before it had finished"),
            ([poke, poke], "max_rounds", "2 times"),
        ]
        self.sent = None
        for steps, reason, words in cases:
            self.model.script(*steps)
            ended = self.converse("Go", self.sent, "failed")[-1]
            self.assertEqual(ended["reason"], reason)
            self.assertIn(words, ended["error"])
        self.model.script(poke, poke, [shell("touch never")], "Fine.", Say("Stuck", pause=stall.wait))
        events = self.converse("Go", self.sent, "failed", settings={"max-rounds": 9})
        self.assertEqual(events[-1]["reason"], "max_cost")
        self.assertIn("Not run", texts(events, "tool_result")[-1])
        self.assertEqual(self.converse("Go", self.sent)[-1]["text"], "Fine.")

    def test_a_long_history_is_fitted_to_the_context(self):
        self.serve_planner(api=self.API, max_context_tokens=12000)
        given = [{"role": role, "content": f"{role} " * 1000} for role in ("user", "assistant")]
        self.model.script(*[shell("seq 3000")] * 3, "Done.")
        events = self.converse("The task", history=given)
        self.assertEqual(len(self.model.requests[0].messages), 2)
        last = self.model.requests[-1]
        self.assertTrue("left out" in last.outputs[0] and last.outputs[-1].endswith("3000"))
        self.assertEqual(last.messages[-1], "The task")
        self.assertIn("left out", texts(events, "warning")[0])
        self.model.script([shell("seq 3000")] * 3, "Done.", "Again.")
        self.converse("All at once", self.sent)
        self.assertEqual([each[-4:] for each in self.model.requests[-1].outputs[-3::2]], ["3000", "it.]"])
        self.model.context_bytes = 9000
        self.converse("The service counts differently", self.sent)
        self.assertIn("left out", self.model.requests[-1].messages[0])
        self.assertEqual(self.converse("x" * 40000, self.sent, "failed")[-1]["reason"], "context_full")


class Responses(BothApis, PlannerCase):
    API = "responses"

    def test_a_key_quoted_within_a_stream_is_blanked(self):
        self.serve_planner(retries=0)
        self.model.script(Say(status="failed"))
        self.assertIn("***REDACTED*** broke", self.converse("Go", None, "failed")[-1]["error"])


class ChatCompletions(BothApis, PlannerCase):
    API = "chat"

    def test_calls_that_all_have_one_index_stay_apart(self):
        self.serve_planner(api="chat")
        self.model.script(Say(calls=[shell("echo one"), shell("echo two")], numbers_calls=False), "Done.")
        self.assertEqual(texts(self.converse("Go"), "tool_result"), ["one", "two"])


class Tools(PlannerCase):
    def test_the_shell_refuses_sudo_and_bounds_output(self):
        self.serve_planner()
        self.shoal("ws", "write", "app", "given", "text")
        refused = ["sudo id", "cd src && sudo make", "date | sudo tee x", "SUDO id", 'printf "sudo"', "ls sudo-notes"]
        others = ["echo csudo sudoers my_sudo", "cat given - && env | grep -c sk-", "seq 300000"]
        self.model.script([shell(command) for command in refused + others], "Done.")
        *refusals, words, given, long = texts(self.converse("Go", workspace="app"), "tool_result")
        self.assertEqual(refusals, [SUDO_REFUSED] * 6)
        self.assertEqual((words, given), ("csudo sudoers my_sudo", "text0\n[exit code 1]"))
        self.assertRegex(long, r"(?s)^1\n2\n.*\[\d+ bytes left out\].*\n300000$")
        self.assertLess(len(long), 33000)

    def test_a_question_goes_to_the_inbox(self):
        self.serve_planner()
        question = Call("ask_developer", question="Which port?")
        self.model.script([question, shell("echo after")], "Done.")
        sent = self.send("Go")
        (asked,) = of_type(self.follow(sent, "question"), "question")
        self.assertIn("Which port?", self.shoal("inbox", "--session", asked["sessionId"]).stdout)
        self.shoal("reply", "--session", asked["sessionId"], asked["questionId"], "Use 8080")
        self.assertEqual(texts(self.follow(sent), "tool_result"), ["Use 8080", "after"])

    def test_a_command_and_a_question_time_out(self):
        self.serve_planner(shell_timeout="100ms", question_timeout="100ms")
        self.model.script([shell("sleep 60"), Call("ask_developer", question="Well?")], "Assumed.")
        killed, unanswered = texts(self.converse("Go"), "tool_result")
        self.assertEqual(killed, "[killed after 100ms]")
        self.assertIn("Nobody answered", unanswered)
        self.assertEqual(self.ask("question.inbox", sessionId="harness")["questions"], [])

    def test_instructions_skills_and_web_search(self):
        self.write("rules.md", "\ufeffYou are a fish.")
        self.serve_planner(instructions="rules.md")
        self.write("pdf/SKILL.md", "---\nname: pdf\ndescription: Fills in forms.\n---\nRun fill.\n")
        self.shoal("skill", "add", "./pdf")
        loads = [Call("load_skill", name=name) for name in ("pdf", "doc")]
        self.model.script(Say(calls=loads, searches=True), "Done.", "Done.")
        events = self.converse("Go", skills=["pdf"])
        first = self.model.requests[0]
        self.assertEqual(first.instructions, "You are a fish.")
        self.assertIn("- pdf: Fills in forms.", first.tools["load_skill"]["description"])
        self.assertNotIn("Run fill", json.dumps(first.body))
        _, loaded, missing = texts(events, "tool_result")
        self.assertEqual(loaded, "Run fill.\n\n[This skill's files are in /workspace/skills/pdf.]")
        self.assertIn("no skill 'doc'", missing)
        self.assertEqual(of_type(events, "tool_call")[0]["input"]["query"], "shoals")
        self.converse("Go", settings={"no-web-search": True, "model": "other"})
        last = self.model.requests[-1]
        self.assertEqual((last.body["model"], {"web_search", "load_skill"} & set(last.tools)), ("other", set()))


class Conversations(PlannerCase):
    def sleepers(self, sent):
        listing = "cat /proc/[0-9]*/comm"
        return self.shoal(
            "exec", f"planner-{sent['conversationId']}", "--", "sh", "-c", f"{listing}; true"
        ).stdout.count("sleep")

    def await_sleeper(self, sent):
        eventually(lambda: self.ask("sandbox.list", state="running")["sandboxes"] and self.sleepers(sent))

    def test_a_message_steers_a_run_and_is_stored_once(self):
        self.serve_planner()
        gate = self.gate()
        self.model.script(Say("First.", pause=gate.wait), "Second.")
        sent = self.send("One", conversationId="mine", create=True, id="a")
        self.follow(sent, "text_delta")
        steer = self.send("Two", sent, id="b")
        self.assertEqual((steer["runId"], self.send("Two", sent, id="b")), (sent["runId"], steer))
        gate.set()
        self.assertEqual(texts(self.follow(sent), "text"), ["First.", "Second."])
        self.assertEqual(self.send("One", sent, id="a"), sent)
        self.assertEqual([request.messages for request in self.model.requests], [["One"], ["One", "Two"]])

    def test_an_interruption_stops_a_stream_a_command_and_a_question(self):
        self.serve_planner()
        self.model.script(Say("Stuck", pause=self.gate().wait), [shell("touch kept; sleep 60"), shell("touch never")])
        self.model.script(Call("ask_developer", question="Well?"), "Done.")
        sent = None
        for stage in ("text_delta", "tool_call", "question"):
            sent = self.send("Go", sent)
            self.follow(sent, stage)
            if stage == "tool_call":
                self.await_sleeper(sent)
            self.assertTrue(self.ask("harness.interrupt", conversationId=sent["conversationId"])["interrupted"])
            self.assertEqual(self.follow(sent)[-1]["status"], "interrupted")
        self.assertEqual(self.ask("question.inbox", sessionId="harness")["questions"], [])
        self.assertEqual(self.shoal("ws", "ls", "harness", "/workspace").stdout.count("kept"), 1)
        self.converse("Go on", sent)
        self.assertIn("Not run", self.model.requests[-1].outputs[1])

    def test_a_turn_is_resumed_after_sigkill_in_a_stream_a_command_and_a_question(self):
        self.serve_planner()
        calls = [shell("echo ran >> count; sleep 60"), Call("ask_developer", question="Well?"), shell("cat count")]
        self.model.script(Say("Lost", pause=self.gate().wait), calls, "Done.")
        sent = self.send("Go")
        self.follow(sent, "text_delta")
        self.broker.crash(redis_too=True)
        self.await_sleeper(sent)
        self.broker.crash()
        self.follow(sent, "question")
        self.assertEqual(self.sleepers(sent), 0)
        self.broker.crash()
        (question,) = self.ask("question.inbox", sessionId="harness")["questions"]
        self.ask("question.reply", sessionId="harness", id=question["id"], payload="Yes")
        events = self.follow(sent)
        cut_off, answer, count = texts(events, "tool_result")
        self.assertIn("was restarted", cut_off)
        self.assertEqual((answer, count, events[-1]["text"]), ("Yes", "ran", "Done."))
        self.assertEqual([len(of_type(events, kind)) for kind in ("seen", "question", "tool_call")], [1, 1, 3])
        self.assertEqual(len(self.model.requests), 3)

    def test_runs_that_are_resumed_before_recovery_reaches_them_withdraw_their_approvals(self):
        def await_approval():
            sent = self.send("Go")
            self.follow(sent, "tool_call")
            eventually(lambda: self.ask("context.get", sessionId="@runs", key=sent["runId"])["value"]["undo"])
            return sent

        self.serve_planner("--actors", "provider,harness", tools={"policy": {"requireApproval": [{}]}})
        workspaces = self.launch(SHOAL, "actor", "workspace")
        eventually(lambda: "workspace" in self.shoal_json("status")["actors"])
        self.model.script(*[shell("true")] * 6, *["Done."] * 12)
        conversations = [await_approval() for _ in range(6)]
        self.assertEqual(len(self.ask("question.inbox", sessionId="harness")["questions"]), 6)
        # Recovery and the runs all wait for this actor, and so set off together.
        end_process(workspaces)
        self.broker.crash()
        eventually(lambda: "harness" in self.shoal_json("status")["actors"])
        resumed = [self.send("Go on", sent) for sent in conversations]
        self.launch(SHOAL, "actor", "workspace")
        self.assertEqual({self.follow(sent)[-1]["status"] for sent in resumed}, {"completed"})
        self.assertEqual(self.ask("question.inbox", sessionId="harness")["questions"], [])

    def test_a_call_that_was_cut_off_is_not_said_to_be_unrun_when_resuming_fails(self):
        rules = self.write("rules.md", "Be brief.")
        self.serve_planner(instructions="rules.md")
        self.model.script(shell("sleep 60"))
        sent = self.send("Go")
        self.await_sleeper(sent)
        rules.write_text("x" * (2 << 20))
        self.broker.crash()
        events = self.follow(sent)
        self.assertEqual(events[-1]["status"], "failed")
        self.assertIn("was restarted", texts(events, "tool_result")[0])

    def test_a_run_waits_out_a_full_store_and_ends_in_a_full_conversation(self):
        self.serve_planner("--max-data-bytes", "64K")
        gate = self.gate()
        self.model.script(Say("Lost", pause=gate.wait))
        self.model.otherwise = "Kept."
        sent = self.send("Go")
        self.follow(sent, "text_delta")
        self.broker.redis("config", "set", "maxmemory", "1")
        gate.set()
        eventually(lambda: self.broker.health() != 200)
        self.broker.redis("config", "set", "maxmemory", "0")
        eventually(lambda: self.broker.health() == 200)
        events = self.follow(sent)
        self.assertEqual((events[-1]["text"], bool(of_type(events, "resumed"))), ("Kept.", True))
        self.model.script("x" * 70000)
        self.assertEqual(self.converse("Go", sent, "failed")[-1]["reason"], "limit_reached")

    def test_policy_covers_the_planners_own_tools(self):
        rules = [{"tool": "execute_shell_command"}, {"tool": "web_search"}]
        allowed = ["execute_shell_command", "web_search"]
        self.serve_planner(tools={"policy": {"allowedTools": allowed, "requireApproval": rules}})
        self.model.script([Call("ask_developer", question="Well?"), shell("echo approved")], "Done.")
        sent = self.send("Go")
        (question,) = eventually(lambda: [each for each in self.so_far(sent) if "questionId" in each])
        self.ask("question.reply", sessionId=question["sessionId"], id=question["questionId"], payload="yes")
        refused, approved = of_type(self.follow(sent), "tool_result")
        self.assertEqual((refused["isError"], approved["text"]), (True, "approved"))
        self.assertEqual(list(self.model.requests[0].tools), ["execute_shell_command"])

    def test_deltas_are_gathered_and_a_message_ends_a_question(self):
        self.serve_planner()
        self.model.script(Say("word " * 200, [Call("ask_developer", question="Well?")]), "Done.")
        sent = self.send("Go")
        deltas = texts(self.follow(sent, "question"), "text_delta")
        self.assertEqual("".join(deltas), "word " * 200)
        self.assertLess(len(deltas), 200)
        self.send("Never mind", sent)
        self.assertEqual(texts(self.follow(sent), "tool_result"), ["A new message came in place of an answer."])
        self.assertEqual(self.model.requests[-1].messages, ["Go", "Never mind"])

    def test_a_silent_service_times_out(self):
        self.serve_planner(silence_timeout="300ms", retries=0)
        self.model.script(Say("Stuck", pause=self.gate().wait))
        self.assertIn("did not answer in time", self.converse("Go", status="failed")[-1]["error"])

    def test_bad_requests_are_refused_by_name(self):
        token = self.serve_planner().team("a").tokens["a"]
        for reason, words, params in [
            ("not_found", "no conversation", {"conversationId": "nobody"}),
            ("invalid_params", "conversationId must be", {"conversationId": "../x"}),
            ("invalid_params", "no parameter", {"mesage": "x"}),
            ("invalid_params", "history is a list", {"history": [{"role": "system", "content": "x"}]}),
            ("invalid_params", "unknown key 'base-url'", {"settings": {"base-url": self.model.url}}),
            ("invalid_params", "agent", {"agent": "a\nb"}),
            ("not_found", "nowhere", {"workspace": "nowhere"}),
            ("not_found", "nothing", {"skills": ["nothing"]}),
        ]:
            self.assertIn(words, str(self.refusal(reason, self.send, "Go", **params)))
        self.assertEqual(self.ask("harness.list")["total"], 0)
        self.model.script("Hello.")
        self.converse("Go")
        which = {"conversationId": self.sent["conversationId"]}
        for method in ("send", "events", "get", "interrupt"):
            call = f"harness.{method}", {**which, "message": "x"}
            self.refusal("forbidden", self.broker.call, *call, name="a", token=token, protocol=2)
        self.ask("harness.delete", **which)
        self.refusal("not_found", self.ask, "harness.events", **which)
        self.assertNotIn(MODEL_KEY, self.broker.log.read_text())

    def test_a_key_goes_only_to_its_own_service(self):
        foreign = {"OPENAI_BASE_URL": f"{self.model.url}/openrouter", "OPENAI_API_KEY": "sk-of-another-service"}
        self.serve(environment={**foreign, "DEEPSEEK_BASE_URL": self.model.url})
        self.assertFalse(self.ask("harness.describe")["hasKey"])
        self.broker.stop()
        section = {"base-url": self.model.url, "api-key": "${OTHER_KEY}"}
        self.broker.options += ["--config", str(self.write("shoal.json", json.dumps({"harness": section})))]
        self.broker.environment["OTHER_KEY"] = MODEL_KEY
        self.broker.start()
        self.model.script("Hello.")
        self.converse("Go")

    def test_a_bad_setting_names_its_line(self):
        for text, words in [
            ("modle: x", ":3: unknown key 'modle'"),
            ("api: soap", ":3: api must be"),
            ("instructions: missing.md", ":3: cannot read"),
            ("max-cost: 2", "needs token-prices"),
        ]:
            path = self.write("bad.yaml", f"harness:\n  retries: 1\n  {text}\n")
            self.assertIn(words, self.execute(SHOAL, "serve", "--config", path, code=2).stderr)
