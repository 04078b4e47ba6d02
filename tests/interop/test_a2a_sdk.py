"""The official A2A SDK as a published agent's client, and as a remote member."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from harness import ROOT, SHOAL, Case, end_process, eventually, own_address

HERE = Path(__file__).parent
NODE = shutil.which("node")
TOKEN = "a-token-for-the-travel-agent"


class Binding:
    def test_the_client_uses_the_agent_of_the_manual(self):
        self.serve().team("weather", push=False)
        source = re.search(r"```python\n(.*?)```", (ROOT / "docs/a2a.md").read_text(), re.DOTALL)[1]
        environment = {**self.broker.agent_environment("weather"), "PYTHONPATH": str(ROOT / "agent-client/python")}
        self.launch(sys.executable, "-B", "-c", source, env=environment)
        published = self.shoal_json("a2a publish", "weather", "--description", "Tells the weather")
        self.execute(NODE, HERE / "a2a_client.js", self.binding, published["url"], env={"TOKEN": published["token"]})

    def start_server(self):
        command = [NODE, HERE / "a2a_server.js", self.binding, *self.address]
        self.server = self.launch(*command, env={"TOKEN": TOKEN}, stdin=subprocess.PIPE)
        self.expect("listening")

    def expect(self, line):
        self.assertEqual(self.server.stdout.readline(), line + "\n")

    def add_server(self):
        self.address = own_address()
        self.url = "http://{}:{}".format(*self.address)
        self.start_server()
        self.serve().join(push=False)
        self.environment["TRAVEL"] = TOKEN
        self.assertIn("Books flights", self.shoal("a2a", "add", "travel", self.url, "--secret", "TRAVEL").stdout)

    def test_a_server_answers_as_a_member(self):
        self.add_server()
        for question, answer in (("Hello", "Hi"), ("Fly", "Where to?"), ("Tromsø", "Booked: Tromsø")):
            self.assertEqual(self.shoal("ask", "travel", question).stdout, answer + "\n")
        self.assertIn("No such journey", self.shoal("ask", "travel", "Swim", code=1).stderr)

    def test_a_task_outlives_the_broker_and_is_canceled_with_its_session(self):
        self.add_server()
        self.shoal("send", "travel", "note", "Hold", "--until", "seen")
        self.expect("asked Hold by orchestrator")
        self.broker.crash()
        print(file=self.server.stdin, flush=True)
        self.assertEqual([mail["payload"] for mail in self.shoal_json("recv", "--wait", "30")], ["Booked: at last"])
        self.shoal("send", "travel", "note", "Hold", "--until", "seen")
        self.expect("asked Hold by orchestrator")
        self.shoal("session", "close")
        self.expect("canceled")

    def test_mail_waits_for_a_server_that_is_down_and_has_forgotten_its_task(self):
        self.add_server()
        self.shoal("ask", "travel", "Fly")
        end_process(self.server)
        asking = self.launch(SHOAL, "ask", "travel", "Hello")
        eventually(lambda: "lastError" in self.shoal_json("a2a ls")[0])
        self.start_server()
        self.assertEqual(self.conclude(asking).stdout, "Hi\n")


class JsonRpc(Binding, Case):
    binding = "JSONRPC"


class HttpJson(Binding, Case):
    binding = "HTTP+JSON"
