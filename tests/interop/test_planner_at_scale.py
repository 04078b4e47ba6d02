"""Many runs at once, and several brokers."""

import json
import threading

from cluster_case import ClusterCase, status_of
from harness import eventually
from model_server import MODEL_KEY, Say
from planner_case import PlannerCase, of_type, texts


class Crowd(PlannerCase):
    def test_a_hundred_runs_stream_at_once(self):
        self.serve_planner(max_runs=100)
        lead, gate = self.broker.team("a"), self.gate()
        everyone = threading.Barrier(101)
        self.addCleanup(everyone.abort)
        self.model.otherwise = lambda request: Say(
            request.messages[0] * 5, pause=lambda: (everyone.wait(), gate.wait())
        )
        runs = [self.send(f"Run {number}.") for number in range(100)]
        everyone.wait(60)
        self.assertIn("max-runs", str(self.refusal("limit_reached", self.send, "One more")))
        lead.call("message.send", to="a", type="note")
        self.assertEqual(len(self.broker.call("message.recv", name="a")["messages"]), 1)
        gate.set()
        for number, sent in enumerate(runs):
            self.assertEqual("".join(texts(self.follow(sent), "text_delta")), f"Run {number}." * 5)
        self.assertEqual(self.ask("harness.list", limit=1)["total"], 100)


class SeveralBrokers(ClusterCase, PlannerCase):
    def test_one_broker_runs_each_turn_and_another_takes_it_over(self):
        config = self.write("shoal.json", json.dumps({"harness": {"base-url": self.model.url, "api-key": MODEL_KEY}}))
        first, second = self.cluster(2, "--config", config, "--lease", "2s", "--content-dir", self.directory / "shared")
        self.aim_commands_at(first)
        gate = self.gate()
        self.model.script(Say("One", pause=gate.wait), Say("Lost", pause=self.gate().wait), "Two")
        sent = self.send("Go")
        self.aim_commands_at(second)
        self.follow(sent, "text_delta")
        self.assertEqual(self.send("And then", sent)["runId"], sent["runId"])
        gate.set()
        eventually(lambda: len(self.model.requests) == 2)
        first.kill()
        eventually(lambda: len(status_of(second)["brokers"]) == 1)
        events = self.follow(sent)
        self.assertEqual((texts(events, "text"), len(of_type(events, "resumed"))), (["One", "Two"], 1))
        self.assertEqual((events[-1]["type"], events[-1]["status"]), ("ended", "completed"))
