"""The web console in real Chromium. Each scenario is a script in console/, run against a broker of its own."""

import os
import shutil
import subprocess
from pathlib import Path

from agentbox_case import AgentBoxCase, skill_archive
from cluster_case import ClusterCase
from harness import CLEAN_ENVIRONMENT
from model import Model, Shell

HERE = Path(__file__).resolve().parent


class Console(ClusterCase, AgentBoxCase):
    def run_scenario(self, name):
        """The script has the broker killed or started by printing an order, and then waits for a line."""
        chromium = shutil.which("chromium")
        self.assertTrue(chromium, "chromium is not on the PATH")
        environment = {**self.environment, "SHOAL_URL": self.broker.url, "CHROMIUM": chromium, "HOME": self.directory}
        streams = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self.launch(shutil.which("node"), HERE / "console" / name, env=environment, **streams)
        orders, lines = {"broker: kill\n": self.broker.kill, "broker: start\n": self.broker.start}, []
        for line in process.stdout:
            lines.append(line)
            if line in orders:
                orders[line]()
                print(file=process.stdin, flush=True)
        process.communicate()
        self.assertEqual(process.returncode, 0, "".join(lines))
        return lines

    def test_login_skills_sandboxes_queries_and_logs(self):
        self.serve()
        self.write("pdf.zip", skill_archive("pdf"))
        self.run_scenario("sandboxes.js")

    def test_a_conversation_with_the_real_claude_code(self):
        model = Model(Shell("pwd"), "That is where I am.", "I still am.")
        self.addCleanup(model.close)
        path = f"{HERE}/node_modules/.bin:{CLEAN_ENVIRONMENT['PATH']}"
        self.serve(PATH=path, ANTHROPIC_API_KEY="sk-scripted-0123456789", ANTHROPIC_BASE_URL=model.url)
        self.create("A talk")
        self.run_scenario("claude.js")
        self.assertIn("That is where I am.", model.inputs[-1])

    def test_sessions_questions_and_a_restart(self):
        self.serve("--max-events", "100")
        self.run_scenario("session.js")

    def test_an_agent_with_its_diff_and_its_terminal(self):
        self.serve("--config", self.write("shoal.yaml", 'adapters: {parrot: {command: [echo, "Pieces of eight"]}}'))
        self.run_scenario("agent.js")

    def test_the_supervisors_approvals_through_a_broker_that_owns_nothing(self):
        policy = "{writablePaths: [/], requireApproval: [workspace.write]}"
        config = self.write(
            "shoal.yaml", f"harness: {{tools: {{policy: {policy}}}}}\nadapters: {{claude: {{command: [absent]}}}}"
        )
        owner, other = self.cluster(2, "--config", config, "--content-dir", self.directory / "shared")
        for session in "s", "@sandboxes":
            self.reserve(session, owner)
        self.aim_commands_at(other)
        self.run_scenario("approvals.js")

    def test_a_thousand_agents_and_a_hundred_thousand_events(self):
        self.serve("--max-events", "200000", "--max-event-bytes", "64M")
        lines = self.run_scenario("scale.js")
        if os.environ.get("FIGURES"):
            print("".join(line for line in lines if line.startswith("figure:")), flush=True)

    def test_the_emulator_and_the_history(self):
        self.execute(shutil.which("node"), HERE / "console/units.js")
