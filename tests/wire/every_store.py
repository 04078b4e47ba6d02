"""A broker with something in each of its stores, and the readings that show whether all of it is still there."""

import json

from agentbox_case import SCRIPTED_CLAUDE
from clients import http_request
from harness import CLEAN_ENVIRONMENT, KEY, ROOT, Broker, eventually
from model_server import MODEL_KEY
from planner_case import PlannerCase
from skill_case import named

RELEASES = ROOT / "tests/releases"
# Nothing may expire, however old the data is.
KEEP_FOREVER = ("--retention", "36500d", "--session-idle", "36500d")
# These tell of the moment or the place of a reading, not of what is stored.
PASSING = {"connected", "connections", "oldestUnseenMs", "url", "ageMs"}


def read(broker, method, params, who):
    """Calls a method, or a route that is given with its verb."""
    if " " not in method:
        return broker.call(method, params, protocol=2, **who)
    headers = {"Authorization": f"Bearer {who['token']}", "A2A-Version": "1.0"}
    status, body = http_request(broker.address, *method.split(), json.dumps(params) if params else None, headers)
    assert status == 200, body
    return json.loads(body)


def lasting(value):
    if isinstance(value, dict):
        return {key: lasting(member) for key, member in value.items() if key not in PASSING}
    return [lasting(element) for element in value] if isinstance(value, list) else value


def cut_to(actual, recorded):
    """Without the members that a later release has added."""
    if isinstance(actual, dict) and isinstance(recorded, dict):
        return {key: cut_to(actual[key], recorded[key]) for key in recorded if key in actual}
    if isinstance(actual, list) and isinstance(recorded, list) and len(actual) == len(recorded):
        return [cut_to(*pair) for pair in zip(actual, recorded, strict=True)]
    return actual


class EveryStore(PlannerCase):
    """To cover a new store, add a method whose name starts with `fill_`, and have it `expect` what it stored."""

    def serve_full(self, *options, **environment):
        self.write_program("bin/claude", SCRIPTED_CLAUDE)
        environment |= {
            "PATH": f"{self.directory}/bin:{CLEAN_ENVIRONMENT['PATH']}",
            "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
            "DEEPSEEK_BASE_URL": self.model.url,
            "DEEPSEEK_API_KEY": MODEL_KEY,
        }
        self.lead = self.serve(*KEEP_FOREVER, *options, environment=environment).team("ann", "bob")
        self.readings = []
        for name in dir(self):
            if name.startswith("fill_"):
                getattr(self, name)()
        self.expect("question", "events.read", limit=10000)
        self.expect("ann", "session.get")
        # This one changes what it reads, so it is last.
        self.expect("18446744073709551617", "message.recv", who={"name": "ann", "token": self.lead.tokens["ann"]})

    def expect(self, words, method, who=None, **params):
        self.readings.append({"method": method, "params": params, "who": who or {}, "holds": words})

    def take_readings(self, broker):
        for reading in self.readings:
            result = read(broker, reading["method"], reading["params"], reading["who"])
            self.assertIn(reading["holds"], json.dumps(result, ensure_ascii=False), reading)
            reading["result"] = lasting(result)

    def check_readings(self, broker, readings):
        for reading in readings:
            with self.subTest(reading["method"], **reading["params"]):
                result = read(broker, reading["method"], reading["params"], reading["who"])
                self.assertEqual(cut_to(result, reading["result"]), reading["result"])

    def another_broker(self, name, *options, **more):
        """It has not been started, and has no data directory yet."""
        (self.directory / name).mkdir()
        broker = Broker(self.directory / name, *KEEP_FOREVER, *options, **more)
        self.addCleanup(broker.dispose)
        return broker

    def back_up(self, *options, name="saved", **more):
        self.shoal("backup", name, *options, **more)
        return self.directory / name

    def restored(self, archive, *options, name="copy", **more):
        broker = self.another_broker(name, *options, **more)
        self.shoal("restore", archive, *options, env=broker.environment)
        return broker.start()

    def fill_mail(self):
        self.lead.call("message.send", to="ann", type="note", payload={"big": 2**64 + 1, "text": "é 魚"}, key="once")
        self.lead.call("message.broadcast", type="halt", priority="steer")
        self.lead.call("topic.publish", topic="build.done", payload="green")
        self.expect("green", "topic.read", pattern="build.done")
        self.expect("id", "message.send", to="ann", type="note", key="once")

    def fill_context(self):
        for value in ("draft", {"final": [1, 2.5, None]}):
            self.lead.call("context.set", key="plan", value=value)
        self.expect("final", "context.get", key="plan", who={"token": self.lead.auth["token"]})

    def fill_queues(self):
        self.lead.call("queue.push", queue="jobs", payload="first", key="one")
        self.lead.call("queue.push", queue="jobs", payload="second", key="two")
        self.lead.call("queue.push", queue="jobs", payload="third", after=["two"])
        self.lead.call("queue.finish", lease=self.lead.call("queue.claim", queue="jobs")["task"]["lease"], result="won")
        self.expect("won", "queue.tasks", queue="jobs")

    def fill_questions(self):
        ann = {"name": "ann", "token": KEY}
        ids = [
            self.broker.call("question.ask", {"to": "human", "payload": text}, protocol=2, **ann)["id"]
            for text in ("a?", "b?")
        ]
        self.lead.call("question.reply", id=ids[0], payload="certainly")
        self.expect("certainly", "question.wait", id=ids[0], who=ann)
        self.expect("b?", "question.inbox")

    def fill_closed_session(self):
        other = self.broker.team(session="closed")
        other.call("context.set", key="outcome", value="shipped")
        other.call("session.close")
        self.expect("shipped", "context.get", key="outcome", who={"session": "closed"})
        self.expect("closedAt", "session.get", who={"session": "closed"})

    def fill_webhooks(self):
        self.lead.call("webhook.add", url="http://127.0.0.1:9/hook", types="never.happens")
        self.expect("never.happens", "webhook.list")

    def fill_workspaces_skills_and_logs(self):
        self.shoal("skill", "add", self.write("pdf/SKILL.md", named("pdf", "Fills forms")).parent)
        self.lead.call("workspace.write", workspace="w", path="/notes/é.txt", text="first\n")
        ref = self.lead.call("workspace.checkpoint", workspace="w", label="start")["ref"]
        script = "echo second >>notes/é.txt; echo to-output; echo to-error >&2"
        self.shoal("spawn", "writer", "--workspace", "w", "--", "sh", "-c", script)
        self.shoal("wait", "writer")
        self.expect("Fills forms", "skill.list")
        self.expect("second", "workspace.read", workspace="w", path="/notes/é.txt")
        self.expect("first", "workspace.read", workspace="w", path="/notes/é.txt", ref=ref)
        self.expect("+second", "workspace.diff", workspace="w", patch=True, **{"from": ref})
        for kind, words in {"log": "write", "checkpoints": "start", "branches": "merged"}.items():
            self.expect(words, "workspace.query", workspace="w", kind=kind)
        self.expect("stderr", "sandbox.logs", name="writer")
        self.expect("exited", "session.wait", names=["writer"])

    def check_skill_files(self, broker):
        command = ("run", "--skill", "pdf", "--", "cat", "/workspace/skills/pdf/SKILL.md")
        self.assertEqual(self.shoal(*command, env=broker.environment).stdout, named("pdf", "Fills forms"))

    def fill_a2a(self):
        token = self.lead.call("a2a.publish", name="bob", card={"description": "Reviews"})["token"]
        message = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "Review this"}]}
        asked = {"message": message, "configuration": {"returnImmediately": True}}
        task = read(self.broker, "POST /a2a/s/bob/message:send", asked, {"token": token})["task"]
        bob = self.broker.join("bob", push=False)
        bob.call("question.reply", id=bob.fetch()[-1]["id"], payload="Approved")
        bob.close()
        self.expect("Approved", f"GET /a2a/s/bob/tasks/{task['id']}", who={"token": token})
        self.expect("Reviews", "GET /a2a/s/bob/.well-known/agent-card.json", who={"token": token})

    def fill_containers(self):
        box = self.ask("container.create", task="a stored task")
        self.ask("sandbox.kill", sessionId="@sandboxes", name="agent-" + box["id"])
        self.expect("a stored task", "container.get", id=box["id"], who={"session": None})

    def fill_keys(self):
        own = {"token": self.ask("key.add", tenant="acme", label="night shift")["key"], "session": None}
        read(self.broker, "session.create", {"sessionId": "s"}, own)
        read(self.broker, "context.set", {"sessionId": "s", "key": "plan", "value": "acme's own"}, own)
        read(self.broker, "workspace.write", {"workspace": "w", "path": "/file", "text": "acme's file"}, own)
        self.expect("night shift", "key.list", who={"session": None})
        self.expect("acme's own", "context.get", sessionId="s", key="plan", who=own)
        self.expect("acme's file", "workspace.read", workspace="w", path="/file", who=own)

    def fill_memories(self):
        self.ask("memory.add", content="Tabs in Makefiles", tags=["style"])
        self.expect("Tabs in Makefiles", "memory.list", who={"session": None})

    def fill_conversations(self):
        self.model.script("Forty-two.")
        self.converse("What is the answer?")
        self.expect("Forty-two.", "harness.get", conversationId=self.sent["conversationId"], who={"session": None})
        eventually(lambda: not self.ask("broker.status")["sandboxes"])
