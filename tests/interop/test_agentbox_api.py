"""AgentBox's API with the real Claude Code and a scripted model, and against its own OpenAPI document."""

import json
import shutil
import threading
import uuid
from pathlib import Path

from agentbox_case import AgentBoxCase, form, next_event, skill_archive, texts
from harness import CLEAN_ENVIRONMENT, ROOT
from model import Model, Shell
from origin import Origin
from standins.e2b import E2B
from standins.fly import Fly

HERE = Path(__file__).resolve().parent
MODEL_KEY = "sk-the-real-key-0123456789"


class ClaudeCase(AgentBoxCase):
    def script(self, *steps):
        self.model = Model(*steps)
        self.addCleanup(self.model.close)
        path = f"{HERE}/node_modules/.bin:{CLEAN_ENVIRONMENT['PATH']}"
        self.serve(PATH=path, ANTHROPIC_API_KEY=MODEL_KEY, ANTHROPIC_BASE_URL=self.model.url)

    def last_request(self):
        return json.loads(self.model.inputs[-1])


class Queries(ClaudeCase):
    def test_options_reach_the_model_and_conversations_go_on(self):
        self.script(Shell("pwd"), "Done.", "Resumed.", "Continued.")
        skill = self.api("POST", "/api/skills", *form(file=skill_archive("origami")), status=201).json
        box, conversation = self.create(skill_ids=[skill["id"]]), str(uuid.uuid4())
        options = {"model": "claude-sonnet-4-5", "system_prompt": "Be brief.", "append_system_prompt": "And kind."}
        options |= {"allowed_tools": ["Bash"], "disallowed_tools": ["WebFetch", "Write"], "session_id": conversation}
        options |= {
            "max_output_tokens": 5000,
            "max_thinking_tokens": 2000,
            "fallback_model": "claude-haiku-4-5",
            "cwd": "/tmp",
        }
        messages = self.query(box, "--the first prompt", include_partial_messages=True, **options)
        request, by_type = self.last_request(), {message["type"]: message for message in messages}
        self.assertEqual((request["model"], request["max_tokens"]), ("claude-sonnet-4-5", 5000))
        self.assertEqual(request["thinking"]["budget_tokens"], 2000)
        self.assertRegex(json.dumps(request["system"]), r"Be brief\..*And kind\.")
        self.assertEqual({tool["name"] for tool in request["tools"]} & {"Bash", "WebFetch", "Write"}, {"Bash"})
        self.assertIn("About origami", self.model.inputs[0])
        self.assertEqual(by_type["tool_result"]["message"]["content"][0]["content"], "/tmp")
        deltas = [message["event"].get("delta", {}).get("text") for message in messages if "event" in message]
        self.assertEqual((texts(messages), list(filter(None, deltas))), (["Done."], ["Done."]))
        self.assertEqual([messages[-1][key] for key in ["result", "session_id"]], ["Done.", conversation])
        self.assertEqual(texts(self.query(box, "second", resume=conversation, cwd="/tmp")), ["Resumed."])
        self.assertIn("--the first prompt", self.model.inputs[-1])
        self.assertEqual(texts(self.query(box, "third", continue_conversation=True, cwd="/tmp")), ["Continued."])
        self.assertIn("Resumed.", self.model.inputs[-1])

    def test_limits_end_a_query_and_a_refusal_says_why(self):
        self.script(*[Shell("true")] * 9)
        box = self.create()
        for limit, subtype in ({"max_turns": 1}, "error_max_turns"), ({"max_budget_usd": 1e-4}, "error_max_budget_usd"):
            self.assertEqual(self.query(box, "work", allowed_tools=["Bash"], **limit)[-1]["subtype"], subtype)
        self.assertEqual(len(self.model.inputs), 2)
        self.assertIn("UUID", self.query(box, "work", session_id="not-one")[-1]["message"])

    def test_a_message_arrives_while_the_model_is_still_at_work(self):
        has_arrived = threading.Event()
        self.script(Shell("true"), lambda: "In time." if has_arrived.wait(20) else "Too late.")
        stream = self.stream(self.create(), "work", {"allowed_tools": ["Bash"]})
        while next_event(stream)["type"] != "tool_result":
            pass
        has_arrived.set()
        self.assertEqual(texts(iter(lambda: next_event(stream), None)), ["In time."])


class Hosted(AgentBoxCase):
    def try_provider(self, name, standin):
        model = Origin(answer=lambda request: request.reply(request.headers["x-api-key"][:6].encode()))
        self.addCleanup(model.close)
        service = self.enterContext(standin())
        self.serve(
            AGENT_PROVIDER=name, ANTHROPIC_API_KEY=MODEL_KEY, ANTHROPIC_BASE_URL=model.url, **service.environment
        )
        skill = self.api("POST", "/api/skills", *form(file=skill_archive("pdf")), status=201).json
        box = self.create(skill_ids=[skill["id"]], env={"PATH": "/tmp:/usr/bin:/bin"})
        self.shoal("cp", self.directory / "bin/claude", self.api("GET", box).json["docker_id"] + ":/tmp/claude")
        script = 'say $(curl -sH "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1) $(ls skills); result'
        self.assertEqual(texts(self.query(box, script)), [f"{MODEL_KEY[:6]} pdf"])
        self.assertIn(b"the sidecar is listening", self.log(box).read_frame()[1])
        self.api("DELETE", box, status=204)

    def test_on_e2b(self):
        self.try_provider("e2b", E2B)

    def test_on_fly(self):
        self.try_provider("fly", Fly)


class Document(ClaudeCase):
    def api(self, verb, path, body=None, headers=None, **more):
        reply = super().api(verb, path, body, headers, **more)
        request = json.dumps(body) if isinstance(body, dict) else None
        self.note(verb, path, reply.status, request=request, type=reply.headers.get_content_type(), body=reply.text)
        return reply

    def note(self, verb, path, status, **more):
        self.exchanges.append({"verb": verb, "path": path.split("?")[0], "status": status, **more})

    def problems(self, document):
        given = json.dumps({"document": document, "exchanges": self.exchanges})
        return json.loads(self.execute(shutil.which("node"), HERE / "openapi_check.js", input=given).stdout)

    def use_skills(self):
        skill = self.api("POST", "/api/skills", *form(file=skill_archive("pdf")), status=201).json
        self.api("POST", "/api/skills", *form(file=skill_archive("pdf")), status=400)
        self.api("GET", "/api/skills?search=pdf")
        for status in 200, 404:
            self.api("GET", f"/api/skills/{skill['id']}", status=status)
            self.api("PUT", f"/api/skills/{skill['id']}", {"description": "Forms"}, status=status)
            self.api("DELETE", f"/api/skills/{skill['id']}", status=204 if status == 200 else status)

    def use_containers(self):
        box = self.create(env={"A": "b"}, idle_timeout=60)
        options = {"include_partial_messages": True, "allowed_tools": ["Bash"]}
        self.api("POST", f"{box}/query", {"prompt": "work", "options": options})
        self.api("POST", f"{box}/query", {"prompt": "work", "options": {"session_id": "not-one"}})
        self.api("POST", f"{box}/status", {"status": "running", "progress": 0.5, "current_step": "tests"})
        self.log(box)
        self.note("GET", f"{box}/logs", 101)
        self.api("GET", f"{box}/logs", status=426)
        for body, status in (b"{", 400), ({}, 422), (b" " * (3 << 20), 413):
            self.api("POST", f"{box}/query", body, status=status)
        self.api("POST", "/api/containers", {}, {"Content-Type": "text/plain"}, status=415)
        self.broker.call("sandbox.kill", {"name": self.api("GET", box).json["docker_id"]}, session=None, protocol=2)
        self.api("GET", "/api/containers?per_page=5")
        self.api("GET", "/api/stats")
        self.api("DELETE", box, status=204)
        self.api("GET", box, status=404)

    def test_every_operation_answers_as_the_document_says(self):
        self.exchanges = []
        self.script(Shell("true"), "Done.")
        self.use_skills()
        self.use_containers()
        self.api("GET", "/health", key=None)
        self.api("GET", "/api/setup/status", key=None, status=401)
        self.assertTrue(self.api("GET", "/api/setup/status").json["all_ready"])
        for body in {}, {"api_key": "another-key"}:
            self.api("POST", "/api/setup/config", body)
        document = self.api("GET", "/api/openapi.json").json
        self.assertEqual(document, json.loads((ROOT / "docs/openapi.json").read_text()))
        self.assertEqual(self.problems(document), [])
        del document["components"]["schemas"]["Stats"]["properties"]["total"]
        self.assertEqual(self.problems(document), ["GET /api/stats 200: data must NOT have additional properties"])
