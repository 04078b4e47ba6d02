"""The planner's commands in a container whose image has no bash."""

from engine import IMAGE, Engine
from model_server import Call, shell
from planner_case import PlannerCase, texts


class PlannerOnDocker(PlannerCase):
    def test_a_conversation_and_a_member_work_on_a_workspace(self):
        engine = Engine(self)
        self.serve_planner(environment={"DOCKER_HOST": engine.host}, provider="docker", image=IMAGE).join(push=False)
        self.shoal("ws", "write", "app", "given", "text")
        self.model.script([shell("cat given > made"), shell("cat made; exit 3")], "Done.")
        self.assertEqual(texts(self.converse("Go", workspace="app"), "tool_result"), ["", "text\n[exit code 3]"])
        self.assertEqual(self.ask("sandbox.list", state="running")["sandboxes"], [])

        self.model.script([shell("cat made made > twice"), Call("complete", summary="Doubled")], "")
        where = "--provider", "docker", "--image", IMAGE, "--workspace", "app"
        self.shoal("spawn", "dev", "--agent", "planner", "--prompt", "Go", *where)
        self.assertEqual(self.result("dev"), ("success", "reported", "Doubled"))
        self.assertEqual(self.ask("workspace.read", workspace="app", path="/twice")["text"], "texttext")
