"""The scheduler's Codex kinds, with the real program and a scripted model."""

from pathlib import Path

from harness import Case
from model import Failure, Model, Script, Shell
from workspaces import lay_out

PACKAGE = next(Path(__file__).resolve().parent.glob("node_modules/@openai/codex-*/vendor/*"))
PATCH = "*** Begin Patch\n*** Update File: f\n@@\n-base\n+edited\n*** End Patch"
PROMPT = 'Write "$HOME" down; --help'


class CodexTasks(Case):
    def task(self, steps, *flags, code=0):
        self.serve()
        self.model = Model(*steps)
        self.addCleanup(self.model.close)
        self.environment["OPENAI_API_KEY"] = "sk-the-real-key-0123456789"
        self.shoal("ws", "import", "w", lay_out(self.directory / "source", {"f": "base"}))
        program = ["--mount", f"{PACKAGE}:/codex:ro", "--codex", "/codex/bin/codex"]
        key = ["--secret", f"OPENAI_API_KEY@{self.model.url}/v1"]
        return self.shoal_json("task run", "--workspace", "w", *program, *key, "--timeout", "90s", *flags, code=code)

    def test_a_prompt_reaches_the_model_and_its_edit_is_merged(self):
        result = self.task([Shell(f"echo '{PATCH}' | apply_patch"), "Done."], "--prompt", PROMPT)
        self.assertIn(PROMPT.replace('"', '\\"'), self.model.inputs[0])
        self.assertEqual((result["merge"]["applied"], self.shoal("ws", "cat", "w", "f").stdout), (1, "edited\n"))

    def test_a_goal_ends_when_the_model_has_achieved_it(self):
        steps = [Shell("echo edited >f"), Script('await tools.goals__update_goal({status: "complete"})'), "Done."]
        result = self.task(steps, "--goal", PROMPT)
        self.assertEqual((result["merge"]["applied"], self.shoal("ws", "cat", "w", "f").stdout), (1, "edited\n"))

    def test_a_goal_that_meets_a_model_error_fails_and_keeps_its_files(self):
        result = self.task([Shell("echo half >f"), Failure(400, "no such model")], "--goal", PROMPT, code=1)
        self.assertIn("no such model", result["exec"]["stdout"])
        self.assertEqual(self.shoal("ws", "cat", "w", "f", "--ref", f"branch:{result['branch']}").stdout, "half\n")
