"""`shoal chat`, in a terminal and in a pipe."""

import json
import signal

from harness import SHOAL, eventually
from model_server import MODEL_KEY, Call, Refuse, Say, shell
from planner_case import PlannerCase
from tmux import Terminal

ATTACK = "\x1b]0;owned\x07\x1b[2J\x9b2J"


class InATerminal(PlannerCase):
    def chat(self, *words, **size):
        terminal = Terminal(self, SHOAL, "chat", *words, **size)
        terminal.expect("/help")
        return terminal

    def await_prompt(self, terminal, prompt=">"):
        eventually(lambda: terminal.expect("").rstrip().endswith("\n" + prompt), "the prompt")

    def test_text_streams_tools_show_and_questions_and_approvals_are_answered_in_place(self):
        self.serve_planner(tools={"policy": {"requireApproval": ["execute_shell_command"]}})
        gate = self.gate()
        self.model.script(
            Say("Looking into it", [Call("ask_developer", question="Which sea?" + ATTACK)], pause=gate.wait),
            shell("echo $((6 * 7))"),
            shell("rm -r ."),
            shell("echo later"),
            "Finished" + ATTACK,
        )
        terminal = self.chat(rows=50)
        terminal.press("Go", "Enter")
        self.assertNotIn("into it", terminal.expect("\nL"))
        terminal.press("yes", "Enter")
        gate.set()
        self.assertIn("Looking into it\n? Which sea??]0;owned", terminal.expect("answer>"))
        terminal.press("Baltic", "Enter")
        self.assertIn('"command": "echo $((6 * 7))"', terminal.expect("approve? [y/N]"))
        terminal.press("y", "Enter")
        self.assertIn("| 42\n* execute_shell_command rm -r .", terminal.expect('"rm -r ."\n}\napprove?'))
        terminal.press("Enter")
        terminal.expect('"echo later"\n}\napprove?')
        (question,) = self.ask("question.inbox", sessionId="harness")["questions"]
        self.ask("question.reply", sessionId="harness", id=question["id"], payload="not now")
        screen = terminal.expect("Finished?]0;owned??[2J?2J")
        self.assertIn("> Go", screen)
        self.assertIn("answered elsewhere", screen)
        self.assertNotIn("owned", terminal.tmux("display", "-p", "#{pane_title}"))
        answer, output, denied, _ = self.model.requests[-1].outputs
        self.assertEqual((answer, output.strip()), ("Baltic", "42"))
        self.assertIn("denied", denied)

    def test_lines_are_edited_ctrl_c_interrupts_and_a_conversation_is_resumed(self):
        self.serve_planner()
        self.model.script("First.", Say("Never ending", pause=self.gate().wait), "Third.")
        terminal = self.chat(columns=60)
        terminal.press("oops", "C-c", "鱼" * 40 + "e\u0301x wrong", "C-w", "BSpace", "Left", "BSpace", "Left", "群")
        terminal.expect("群鱼x")
        self.assertEqual(terminal.tmux("display", "-p", "#{cursor_x}"), f"{2 * (40 - 28)}\n")
        terminal.press("Home", "A", "End", "Z", "Enter")
        terminal.expect("First.")
        self.assertEqual(self.model.requests[0].messages, ["A" + "鱼" * 39 + "群鱼xZ"])
        self.await_prompt(terminal)
        terminal.press("Up", "C-a", "DC", "C-f", "C-k")
        terminal.tmux("set-buffer", "one\ntwo", ";", "paste-buffer", "-p")
        terminal.press("Enter")
        terminal.expect("\nN")
        terminal.press("C-c")
        terminal.expect("(interrupted)")
        self.assertEqual(self.model.requests[1].messages[-1], "鱼one\ntwo")
        self.await_prompt(terminal)
        terminal.press("C-d")
        (conversation,) = self.shoal_json("chat ls")
        self.assertIn(f"--resume {conversation['conversationId']}", terminal.expect("exit 0"))

        terminal.tmux("respawn-pane", "-k", f"{SHOAL} chat --resume")
        self.assertIn("First.\n\n> 鱼one\ntwo\n(interrupted)", terminal.expect("(interrupted)\n\n>\n"))
        terminal.press("Up", "Enter")
        terminal.expect("Third.")
        self.assertEqual(self.model.requests[2].messages[1:], ["鱼one\ntwo"] * 2)


class InAPipe(PlannerCase):
    def test_each_line_is_a_message_or_an_answer_and_the_output_is_the_plain_text(self):
        self.serve_planner(retries=1, tools={"policy": {"requireApproval": ["execute_shell_command"]}})
        self.model.script(
            Say("One", cut="abrupt"), "One" + ATTACK, Call("ask_developer", question="Why?"), shell("true"), "Two\n"
        )
        done = self.shoal("chat", input="\ufeffFirst\r\n\nSecond\nBecause")
        self.assertEqual(done.stdout, "One?]0;owned??[2J?2J\nTwo\n")
        self.assertNotIn("\x1b", done.stderr)
        last = self.model.requests[-1]
        self.assertEqual((last.messages, last.outputs[0]), (["First", "Second"], "Because"))
        self.assertIn("denied", last.outputs[1])
        self.model.script(Refuse(400, "No good"))
        self.assertIn("No good", self.shoal("chat", input="Fails\nNever sent\n", code=1).stderr)
        self.assertIn("no conversation", self.shoal("chat", "--resume", "nope", code=1).stderr)
        self.assertIn("512 KiB", self.shoal("chat", input="x" * 600000, code=1).stderr)

    def test_the_inbox_that_a_chat_leaves_open_is_chosen_only_for_an_answer(self):
        self.serve_planner()
        self.environment.pop("SHOAL_SESSION", None)
        for session in self.shoal_json("session ls"):
            self.shoal("session", "close", session["sessionId"])
        self.model.script(Call("ask_developer", question="Which?"), "Good.")
        sent = self.send("Hello")
        self.shoal("reply", self.follow(sent, until="question")[-1]["questionId"], "That")
        self.assertEqual(self.follow(sent)[-1]["status"], "completed")
        self.shoal("context", "set", "mine", "1")
        self.assertEqual(self.shoal_json("context keys"), ["mine"])
        self.assertEqual(self.ask("context.keys", sessionId="harness")["keys"], [])
        self.assertIn("2 sessions are open", self.shoal("reply", "1", "yes", code=2).stderr)

    def test_a_run_is_joined_again_and_a_signal_ends_it(self):
        self.serve_planner()
        self.model.script(Call("ask_developer", question="Still there?"), Say("Never ending", pause=self.gate().wait))
        sent = self.send("Hello")
        self.follow(sent, until="question")
        chat = self.launch(
            SHOAL, "chat", "--resume", sent["conversationId"], stdin=self.enterContext(self.write("in", "Yes\n").open())
        )
        self.assertEqual(chat.stdout.read(1), "N")
        chat.send_signal(signal.SIGINT)
        self.assertIn("Still there?", self.conclude(chat, 130).stderr)
        self.assertEqual(self.follow(sent)[-1]["status"], "interrupted")

    def test_with_no_broker_up_it_starts_one_and_says_what_is_missing(self):
        self.assertIn("export DEEPSEEK_API_KEY", self.shoal("chat", code=1).stderr)
        self.environment |= {"DEEPSEEK_BASE_URL": self.model.url, "DEEPSEEK_API_KEY": MODEL_KEY}
        project = self.write("project/a.txt", "old\n").parent
        for words in ["init -q", "add .", "-c user.name=A -c user.email=a@example.com commit -qm One"]:
            self.execute("git", "-C", project, *words.split())
        self.model.script(shell("echo new >a.txt"), "Seen.", shell("cat a.txt; echo newer >a.txt"), "Changed.")
        done = self.shoal("chat", "--workspace", project, "-p", "Look", "--file", "-", input="a\nb\n")
        self.assertEqual((done.stdout, self.model.requests[0].messages), ("Seen.\n", ["Look\n\na\nb"]))
        done = self.shoal("chat", "--resume", "--workspace", project, input="Change it\n")
        self.assertIn("| new", done.stderr)
        branches = self.execute("git", "-C", project, "branch", "--list", "shoal/*").stdout.split()
        contents = [self.execute("git", "-C", project, "show", f"{branch}:a.txt").stdout for branch in branches]
        self.assertEqual(contents, ["new\n", "newer\n"])
        self.assertEqual([each["title"] for each in json.loads(self.shoal("chat", "ls", "--json").stdout)], ["Look"])
        self.shoal("status", code=1)
