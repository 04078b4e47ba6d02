"""A planner that is published over A2A."""

from model_server import Call, shell
from planner_case import PlannerCase
from test_a2a import Published, message, state_of, words_of


class PublishedPlanner(PlannerCase, Published):
    def test_it_takes_a_task_asks_the_caller_and_answers_with_its_last_words(self):
        self.serve_planner().join(push=False)
        self.shoal("spawn", "bob", "--agent", "planner")
        self.token = self.shoal_json("a2a publish", "bob")["token"]
        self.model.script(
            lambda _: Call("ask", to=self.shoal_json("a2a tasks", "bob")[0]["id"], text="Times what?"),
            lambda sent: shell("echo $((6 * 7))" if "Seven" in sent.outputs[0] else "false"),
            lambda sent: f"It is {sent.outputs[1].strip()}.",
        )
        task = self.rest("POST", "/message:send", {"message": message("Multiply six")})["task"]
        self.assertEqual((state_of(task), words_of(task)), ("INPUT_REQUIRED", "Times what?"))
        self.assertIn("Multiply six", self.model.requests[0].messages[-1])
        task = self.rest("POST", "/message:send", {"message": message("Seven", taskId=task["id"])})["task"]
        self.assertEqual((state_of(task), task["artifacts"][0]["parts"]), ("COMPLETED", [{"text": "It is 42."}]))
