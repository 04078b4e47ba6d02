"""The planner starts and directs the real Claude Code and Codex. Every model is scripted."""

import json

from model import Model, Shell, Tool
from model_server import Call, shell
from planner_case import PlannerCase
from test_agents import PROGRAMS, REAL_KEY


class Directing(PlannerCase):
    def direct(self, adapter, service, path):
        self.serve_planner().join(push=False)
        theirs = Model("Ready.", Shell("echo by $SHOAL_AGENT > made"), Tool("complete", {"summary": "Made it"}), "Bye.")
        self.addCleanup(theirs.close)
        self.environment.update(PATH=f"{PROGRAMS}:{self.environment['PATH']}", HOME=str(self.directory / "home"))
        self.environment.update({f"{service}_API_KEY": REAL_KEY, f"{service}_BASE_URL": theirs.url + path})
        wait = Call("wait_for_agents", names=["dev"])
        self.model.script(
            [Call("spawn_agent", name="dev", agent=adapter, prompt="Stand by"), wait],
            [Call("send", to="dev", text="Make the file"), wait, shell("shoal-agent ws pull >/dev/null; cat made")],
            Call("complete", summary="Checked"),
            "Done.",
        )
        self.write("app/README", "Hello\n")
        flags = "--grant", "spawn", "--workspace", "./app", "--secret", f"{service}_API_KEY"
        self.shoal("spawn", "boss", "--agent", "planner", "--prompt", "Lead", *flags)
        self.assertIn("Checked", self.shoal("wait", "boss", "--timeout", "90s").stdout)
        _, idle, _, finished, made, _ = self.model.requests[-1].outputs
        self.assertEqual(
            (json.loads(idle)["idle"], json.loads(finished)["completions"][0]["summary"]), (True, "Made it")
        )
        self.assertEqual(made, "by dev")
        self.assertIn("Make the file", theirs.inputs[1])

    def test_claude_code(self):
        self.direct("claude", "ANTHROPIC", "")

    def test_codex(self):
        self.direct("codex", "OPENAI", "/v1")
