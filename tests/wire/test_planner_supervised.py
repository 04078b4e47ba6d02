"""The planner's loop together with the supervisor: policy, approvals, MCP servers and code mode."""

import json
import shutil
import sys
import unittest
from pathlib import Path

from harness import SHOAL, eventually
from model_server import Call, Say, shell
from planner_case import PlannerCase, of_type, texts

CODE_MODE = [
    {"kind": "dynamic_worker.execution"},
    {"kind": "runtime.javascript"},
    {"kind": "workspace.path", "id": "harness", "scope": "/runs"},
]
needs_node = unittest.skipUnless(shutil.which("node"), "code mode needs Node.js")


def code(body):
    return Call("search_code_run", code=body)


class Supervised(PlannerCase):
    def serve_with_server(self, *options, **tools):
        arguments = [str(Path(__file__).with_name("rude_mcp_server.py")), str(self.directory / "diary")]
        servers = {"rude": {"command": sys.executable, "args": arguments, "env": {"FISH": "cod"}}}
        return self.serve_planner(*options, tools={"mcpServers": servers, **tools})

    def decide(self, tool, answer):
        (question,) = eventually(lambda: self.ask("question.inbox", sessionId="harness", wait=1000)["questions"])
        self.assertEqual(question["payload"]["tool"], tool)
        self.ask("question.reply", sessionId="harness", id=question["id"], payload=answer)

    @needs_node
    def test_a_harness_in_a_process_of_its_own_holds_a_server_and_code_to_one_policy(self):
        allowed = ["rude.environment", "search.code.run"]
        policy = {"allowedTools": allowed, "resources": CODE_MODE, "requireApproval": "rude.*"}
        self.serve_with_server("--actors", "provider,workspace", policy=policy)
        self.launch(SHOAL, "actor", "harness")
        eventually(lambda: "harness" in self.shoal_json("status")["actors"])
        nested = """const use = (tool, input) => ctx.tools.use({ tool, input }).catch((error) => error.code);
            return [await use("execute_shell_command", { command: "true" }), await use("rude_crash"),
                    (await use("rude.environment")).structuredContent.FISH];"""
        self.model.script([Call("rude_environment"), code(nested)], "Done.")
        sent = self.send("Go")
        self.follow(sent, "tool_call")
        self.decide("rude.environment", "not now")
        self.decide("rude.environment", "yes")
        denied, returned = texts(self.follow(sent), "tool_result")
        self.assertIn("not now", denied)
        self.assertEqual(json.loads(returned)["result"], ["forbidden", "forbidden", "cod"])
        self.assertEqual(set(self.model.requests[0].tools), {"rude_environment", "search_code_run"})
        self.assertEqual((self.directory / "diary").read_text().count("tools/call"), 1)
        trail = [entry["action"] for entry in self.ask("audit.read", runId=sent["runId"])["entries"]]
        self.assertEqual([trail.count(each) for each in ("op.refused", "approval.approved", "op.tool.use")], [3, 1, 2])
        self.assertEqual(self.ask("sandbox.list", state="running")["sandboxes"], [])

    def test_an_agent_without_tools_gets_none_by_starting_a_planner(self):
        lead = self.serve_with_server(policy={"readablePaths": "/"}).join(push=False)
        self.model.script([Call("rude_environment"), shell("echo mine"), Call("complete", summary="Tried")], "")
        command = "shoal-agent spawn proxy --agent planner --prompt Go && sleep 60"
        lead.call("session.spawn", name="outsider", command=["sh", "-c", command], grants=["spawn"])
        eventually(lambda: len(self.model.requests) == 2)
        first, second = self.model.requests
        self.assertFalse({"rude_environment", "workspace_read"} & set(first.tools))
        self.assertEqual(second.outputs[1], "mine")
        self.assertFalse((self.directory / "diary").exists())

    def test_a_schema_that_says_too_little_is_completed_for_the_model(self):
        host = self.serve_planner().join(push=False)
        host.call("tool.attach", name="host", tools=[{"name": "bare"}, {"name": "empty", "inputSchema": {}}])
        self.model.script("Done.")
        self.converse("Go")
        for name in ("bare", "empty"):
            self.assertEqual(self.model.requests[0].tools[name]["parameters"], {"type": "object", "properties": {}})

    def test_a_question_goes_on_waiting_long_after_a_crash(self):
        self.serve_planner()
        self.model.script(Call("ask_developer", question="Well?"), "Done.")
        sent = self.send("Go")
        self.follow(sent, "question")
        self.broker.crash()
        events = self.follow(sent, "resumed")
        which = {"conversationId": sent["conversationId"], "after": events[-1]["seq"]}
        while page := self.ask("harness.events", **which, wait=1000)["events"]:
            self.assertFalse(of_type(page, "tool_result"))
            which["after"] = page[-1]["seq"]
        self.send("Never mind", sent)
        self.assertEqual(texts(self.follow(sent), "tool_result"), ["A new message came in place of an answer."])

    @needs_node
    def test_code_searches_through_the_models_service(self):
        policy = {"resources": [*CODE_MODE, {"kind": "external.search"}]}
        self.serve_planner(tools={"policy": policy}, token_prices="2,1,10")
        search = "const ask = (query) => ctx.search.search(query).catch((error) => error.code);"
        self.model.script(code(f"{search} return [await ask('cod'), await ask('eel')];"))
        self.model.script(Say("Cod are fish.", searches=True), "I guess that eels are too.", "Done.")
        events = self.converse("Go")
        found, guessed = json.loads(texts(events, "tool_result")[0])["result"]
        self.assertEqual((found, guessed), ({"text": "Cod are fish.", "sources": []}, "unsupported"))
        aside = self.model.requests[1]
        self.assertEqual((aside.messages, list(aside.tools)), (["cod"], ["web_search"]))
        self.assertEqual([event["cost"] for event in of_type(events, "usage")], [0.0028] * 4)
        self.assertEqual(self.model.requests[-1].messages, ["Go"])

    def test_old_runs_are_removed_and_one_that_goes_on_is_not(self):
        self.serve_planner(run_retention="1ms")
        gate = self.gate()
        self.model.script("Old.", Say("Slow.", pause=gate.wait), "New.")
        self.converse("Go", agent="early", public=True)
        slow = self.send("Go")
        self.follow(slow, "text_delta")
        self.converse("Go")
        found = self.ask("workspace.list", workspace="harness", recursive=True)["entries"]
        names = {entry["name"] for entry in found if entry["name"].startswith(("run_", "index"))}
        self.assertEqual(names, {slow["runId"], self.sent["runId"], "index.old.jsonl"})
