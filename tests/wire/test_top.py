"""shoal top."""

from harness import SHOAL, Case
from tmux import Terminal


class Top(Case):
    def test_in_a_pipe_it_prints_the_overview_once(self):
        lead = self.serve().team("writer")
        lead.call("queue.push", queue="files")
        self.broker.join("writer").call("question.ask", to="human", payload="Ship it?\x1b[2J")
        text = self.shoal("top").stdout
        self.assertIn("sessions: 1 open", text)
        self.assertRegex(text, r"\? #\d+ from writer: Ship it\?\?\[2J\n")
        self.assertRegex(text, r"\nfiles +0 +1 +0 +0 +0\n")
        self.assertRegex(text, r"\nwriter +registered")
        self.assertEqual(self.shoal_json("top")["session"]["agents"][0]["name"], "writer")
        self.assertIn("no session 'other'", self.shoal("top", "--session", "other", code=1).stderr)

    def test_in_a_terminal_it_follows_keys_and_outlasts_the_broker(self):
        self.serve("--max-events", 20).team(*(f"agent-{number}" for number in range(1, 41)))
        self.broker.team("solo", session="t")
        terminal = Terminal(self, SHOAL, "top")
        screen = terminal.expect("agents 1 to 12 of 40")
        self.assertTrue(screen.startswith("shoal "), screen)
        self.assertRegex(screen, r"agent-40 +registered\n q quit")
        terminal.press("PgDn", "Down")
        terminal.expect("agents 12 to 23 of 40")
        terminal.press("Right")
        terminal.expect("session t (2 of 2)")
        self.broker.kill()
        terminal.expect("no broker is running")
        self.broker.start().team("later", session="t")
        terminal.press("k")
        terminal.expect("later")
        terminal.press("q")
        self.assertNotIn("solo", terminal.expect("exit 0"))
