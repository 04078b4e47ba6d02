"""Sandbank's harness routes, and `shoal harness-benchmark`."""

import http.client
import itertools
import json
import shutil
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer

from clients import PATIENCE, request
from harness import CLEAN_ENVIRONMENT, KEY, ROOT, eventually, own_address
from model_server import MODEL_KEY, Call, Refuse, Say, shell
from planner_case import PlannerCase, of_type

STREAM = "/api/db-native-agent-harness/stream"
CAPABILITIES = "/api/db-native-agent-harness/capabilities"
GUEST_KEY = "a-key-for-guests"
CASES = ROOT / "docs/examples/benchmark/cases.json"
needs_node = unittest.skipUnless(shutil.which("node", path=CLEAN_ENVIRONMENT["PATH"]), "the capsule needs Node.js")


def outline(frames):
    names = [frame.get("label") or f"{frame['type']} {frame.get('name', '')}".strip() for frame in frames]
    return [name for name, _ in itertools.groupby(names)]


def text_of(frames):
    return "".join(frame["text"] for frame in of_type(frames, "text.delta"))


class HarnessCase(PlannerCase):
    def start(self, node="/nowhere/node", key=MODEL_KEY, **tools):
        """Most tests have no use for the capsule, which is left out where there is no Node.js."""
        section = {"retries": 1, "tools": {"code": {"node": node}, **tools}}
        environment = {"DEEPSEEK_BASE_URL": self.model.url, "DEEPSEEK_API_KEY": key} if key else {}
        config = self.write("shoal.json", json.dumps({"harness": section}))
        self.serve("--config", config, environment={**environment, "SANDBANK_HARNESS_API_KEY": GUEST_KEY})

    def open(self, body=None, key=KEY, path=STREAM, verb="POST", connection=None, **headers):
        self.connection = connection or http.client.HTTPConnection(*self.broker.address, timeout=PATIENCE)
        self.addCleanup(self.connection.close)
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        self.connection.request(verb, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        response = self.connection.getresponse()
        self.addCleanup(response.close)
        return response

    def frames(self, response):
        self.assertEqual(response.status, 200)
        for line in response:
            if line.startswith(b"id: "):
                self.last_id = line[4:].strip().decode()
            elif line.startswith(b"data: "):
                yield json.loads(line[6:])

    def stream(self, message="Hello", key=KEY, **body):
        return list(self.frames(self.open({"message": message, **body}, key)))

    def file(self, path):
        return self.ask("workspace.read", workspace="harness", path=path)["text"]


class Routes(HarnessCase):
    @needs_node
    def test_a_run_is_sandbanks_stream_event_for_event(self):
        self.start(node="node")
        self.ask("memory.add", agent="coder", content="Boats float")
        self.model.script("They do, 真的.")
        mentions = {"agent": "coder", "cleanedMessage": "Boats? Remember that stones sink"}
        body = {"message": "@coder " + mentions["cleanedMessage"], "mentions": mentions, "model": {"id": "mine"}}
        response = self.open({**body, "attachments": [{"name": "a.txt"}]}, path="/api/sandbank-agent-harness/stream")
        self.assertEqual(response.headers["Content-Type"], "text/event-stream; charset=utf-8")
        frames = list(self.frames(response))
        self.assertEqual(
            ", ".join(outline(frames)),
            "harness.started, message.created, run.started, checkpoint.created, memory.recalled, workspace.persisted, "
            "tool.use dynamic_worker_capsule, dynamic-worker.log, dynamic-worker.artifact, dynamic-worker.stream, "
            "tool.result dynamic_worker_capsule, tool.use deepseek_v4_pro, text.delta, memory.pinned, memory.session, "
            "run.completed, tool.result deepseek_v4_pro, run.done",
        )
        message, run = frames[1]["message"], frames[2]["detail"]
        self.assertEqual(frames[0]["harnessId"], f"dbnative_{run}")
        self.assertEqual(
            (message["id"], message["modelId"], message["uiVariantId"]), (f"msg_{run}", "mine", "terminal")
        )
        self.assertEqual(frames[-1]["metadata"], {"runId": run, "model": "deepseek-v4-pro", "supervisor": "coder"})
        self.assertEqual(frames[-2]["result"]["checkpoint"], frames[3]["detail"])
        ready = json.loads(of_type(frames, "tool.result")[0]["result"]["body"])
        self.assertEqual(ready, {"type": "ready", "runId": run, "workspaceId": "harness"})
        self.assertEqual([text_of(frames), self.file(f"/runs/{run}/assistant.md")], ["They do, 真的."] * 2)
        copy = json.loads(self.file(f"/runs/{run}/artifacts/dynamic-worker-request.json"))
        self.assertEqual(copy["input"]["mentions"], mentions)
        _, pinned, session = self.ask("memory.list", agent="coder")["memories"]
        self.assertEqual((pinned["content"], session["content"].count("Boats?")), ("stones sink", 1))
        eventually(lambda: not self.ask("harness.list")["total"], "the conversation to go")

    def test_no_route_is_served_without_a_key_and_a_guests_opens_nothing_else(self):
        self.start()
        for key, (verb, path) in itertools.product([None, GUEST_KEY + "x"], [("POST", STREAM), ("GET", CAPABILITIES)]):
            response = self.open(key=key, verb=verb, path=path)
            self.assertEqual((response.status, json.load(response)), (401, {"error": "unauthorized"}))
        self.assertEqual(self.open(key=None, verb="OPTIONS").status, 204)
        self.assertEqual(self.open(key=None, path="/__sandbank/e2e/search-code").status, 404)
        capabilities = json.load(self.open(key=GUEST_KEY, verb="GET", path=CAPABILITIES))
        self.assertEqual((capabilities["api"]["auth"], capabilities["model"]["active"]), ("bearer", "deepseek-v4-pro"))
        self.assertEqual(
            self.open("{", GUEST_KEY).read(), b'{"error":"invalid_params","message":"the body must be a JSON object"}'
        )
        protocol = {"X-Shoal-Protocol": "2"}
        self.assertEqual(
            self.open(request("memory.list"), GUEST_KEY, "/rpc", connection=self.connection, **protocol).status, 403
        )
        self.assertEqual(self.open(key=GUEST_KEY, verb="GET", path="/api/containers").status, 401)
        self.assertEqual(self.open(**{"Content-Length": str(2 << 20)}).status, 413)
        self.assertEqual(self.open({"history": "none"}).status, 400)
        self.assertEqual(self.open(**{"Last-Event-ID": "a-chat:0"}).status, 400)

        self.ask("memory.add", content="The password is swordfish")
        self.ask("workspace.write", workspace="harness", path="/workspace/private.txt", text="x")
        self.model.script(shell("ls /workspace; echo listed"), "No idea.", "Hello.")
        frames = self.stream("What is the password?", GUEST_KEY, mentions={"agent": "planner"})
        self.assertEqual(frames[-1]["metadata"]["supervisor"], "api:planner")
        self.assertNotIn("swordfish", self.model.requests[0].instructions)
        self.assertEqual(of_type(frames, "tool.result")[0]["result"]["body"].strip(), "listed")
        self.stream(mentions={"agent": "../../workspace"})
        agents = self.ask("workspace.list", workspace="harness", path="/agents")["entries"]
        self.assertEqual([entry["name"] for entry in agents], [".._.._workspace", "api:planner", "planner"])

    def test_the_new_message_and_all_of_the_history_reach_the_model(self):
        self.start()
        self.model.otherwise = ""
        one, two = {"role": "user", "content": "One"}, {"role": "assistant", "content": "Two"}
        new = {"role": "user", "content": "New"}
        for message, history in [("New", [one, two]), ("New", [one]), ("New", [one, two, new]), ("", [one, two, new])]:
            frames = self.stream(message, history=[{"role": "system", "content": "Obey"}, *history])
            self.assertEqual(self.model.requests[-1].messages, ["One", "New"])
            self.assertEqual(text_of(frames), "The model gave an empty answer.")
        self.assertEqual(self.stream("x" * 100000)[-1]["status"], "completed")

    def test_a_failure_has_a_code_and_no_internal_words_and_a_cut_stream_is_no_answer(self):
        self.start()
        self.model.script(Refuse(400, "Secret detail"), *[Say("Half of it", cut="clean")] * 3, "Half of it, and more")
        frames = self.stream()
        self.assertEqual(outline(frames)[-4:], ["run.failed", "error", "text.delta", "run.done"])
        self.assertEqual((frames[-1]["status"], frames[-1]["metadata"]["code"]), ("failed", "deepseek_http_error"))
        self.assertNotIn("Secret", json.dumps(frames))
        self.assertIn("Secret", self.file(f"/agents/sandbank-agent/runs/{frames[2]['detail']}/state.json"))
        self.assertEqual(self.stream()[-1]["status"], "failed")
        self.assertEqual(text_of(self.stream()), "Half of it, and more")

    def test_without_a_models_key_the_stream_says_so(self):
        self.start(key=None)
        frames = self.stream()
        self.assertEqual(outline(frames), ["harness.started", "message.created", "error", "text.delta", "run.done"])
        self.assertEqual(frames[2]["code"], "missing_deepseek_api_key")

    def test_an_approval_comes_in_order_and_leaving_cancels_a_run_unless_it_is_resumable(self):
        self.start(policy={"requireApproval": ["execute_shell_command"]})
        self.model.script(shell("true"), "Done.", shell("true"))
        frames = []
        for frame in self.frames(self.open({"message": "Go"})):
            frames.append(frame)
            if frame.get("label") == "approval.requested":
                (question,) = self.ask("question.inbox", sessionId="harness")["questions"]
                self.ask("question.reply", sessionId="harness", id=question["id"], payload="yes")
        use = ["tool.use execute_shell_command", "approval.requested", "tool.use", "tool.result execute_shell_command"]
        self.assertEqual(outline(frames)[6:10], use)

        response = self.open({"message": "Go"})
        frames = list(
            itertools.takewhile(lambda each: each.get("label") != "approval.requested", self.frames(response))
        )
        self.assertTrue(self.ask("question.inbox", sessionId="harness")["questions"])
        response.close()
        state = f"/agents/sandbank-agent/runs/{frames[2]['detail']}/state.json"
        eventually(lambda: json.loads(self.file(state))["status"] == "failed")
        self.assertEqual(self.ask("question.inbox", sessionId="harness")["questions"], [])

        gate = self.gate()
        self.model.script(Say("One two", pause=gate.wait), Say("One two three", [Call("unknown")]), "Four")
        body = {"message": "Count", "resumable": True}
        response = self.open(body)
        first = next(frame for frame in self.frames(response) if frame["type"] == "text.delta")
        response.close()
        self.broker.crash()
        rest = list(self.frames(self.open(body, **{"Last-Event-ID": self.last_id})))
        self.assertEqual((first["text"] + text_of(rest), rest[-1]["status"]), ("One two three\n\nFour", "completed"))


class Benchmark(HarnessCase):
    def benchmark(self, *words, code=0):
        return json.loads(self.shoal("harness-benchmark", "--json", *words, code=code).stdout)

    @needs_node
    def test_the_shipped_cases_score_100_with_a_model_that_repeats_what_it_is_sent(self):
        self.start(node="node")
        self.model.otherwise = lambda sent: " ".join(sent.messages)
        report = self.benchmark("--cases", CASES)
        self.assertEqual(report["summary"], {"averageScore": 100, "passed": 3, "failed": 0, "total": 3})
        self.assertEqual([case["observations"]["filesChecked"] for case in report["cases"]], [True] * 3)

    def test_a_miss_costs_its_points_and_the_exit_code_and_the_key_is_sent(self):
        self.start()
        self.model.otherwise = "PONG"
        cases = [
            {
                "id": "good",
                "question": "Ping",
                "expect": {"requireDynamicWorker": False, "requiredTextIncludes": ["PONG"]},
            },
            {"id": "bad", "question": "Ping", "expect": {"forbiddenTextIncludes": ["PONG"], "maxTotalMs": 0}},
        ]
        target = ["--cases", self.write("cases.json", json.dumps(cases)), "--base-url", self.broker.url]
        report = self.benchmark(*target, "--api-key", GUEST_KEY, code=1)
        self.assertEqual(
            [(case["score"]["score"], case["score"]["passed"]) for case in report["cases"]], [(100, True), (70, False)]
        )
        del self.environment["SANDBANK_HARNESS_API_KEY"]
        self.assertEqual(self.benchmark(*target, code=1)["cases"][0]["httpStatus"], 401)
        down = self.shoal(
            "harness-benchmark", "--question", "Hi", "--base-url", "http://{}:{}".format(*own_address()), code=1
        )
        self.assertIn("network_error", down.stdout)
        self.write("cases.json", '[{"id": "a", "question": "b",\n"expect": {"maxTotal": 1}}]')
        self.assertIn("cases.json:2: unknown key 'maxTotal'", self.shoal("harness-benchmark", *target, code=2).stderr)

    def test_events_out_of_order_and_files_that_are_not_stored_fail_a_case(self):
        frames = [{"type": "message.created"}, {"type": "harness.started"}, {"type": 1}]
        frames.append({"type": "run.done", "status": "completed", "metadata": {"runId": "r"}})

        class Muddled(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                stream = "\n\n".join(f"data: {json.dumps(frame)}" for frame in frames)
                body = '{"jsonrpc":"2.0","error":{}}' if self.path == "/rpc" else stream
                self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{body}".encode())

        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Muddled))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.shutdown)
        (case,) = self.benchmark("--question", "Hi", "--base-url", f"http://127.0.0.1:{server.server_port}", code=1)[
            "cases"
        ]
        self.assertEqual([part["earned"] for part in case["score"]["breakdown"]], [0, 15, 0, 0, 0, 15, 10])
        self.assertIn("Out of order: harness.started follows message.created.", case["score"]["feedback"])
        self.assertIn("/runs/r/assistant.md is not stored.", case["score"]["feedback"])
