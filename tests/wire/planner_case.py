"""A broker whose harness talks to a scripted model."""

import json
import threading

from agent_case import AgentCase
from clients import PATIENCE
from model_server import MODEL_KEY, ModelServer


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def texts(events, kind):
    return [event["text"] for event in of_type(events, kind)]


class PlannerCase(AgentCase):
    def setUp(self):
        super().setUp()
        self.model = ModelServer()
        self.addCleanup(lambda: self.assertEqual(self.model.violations, []))
        self.addCleanup(self.model.close)

    def serve_planner(self, *options, key=MODEL_KEY, environment=None, **settings):
        section = {name.replace("_", "-"): value for name, value in settings.items()}
        environment = {"DEEPSEEK_BASE_URL": self.model.url, "DEEPSEEK_API_KEY": key, **(environment or {})}
        config = self.write("shoal.json", json.dumps({"harness": section}))
        return self.serve("--config", config, *options, environment=environment)

    def gate(self):
        """An event for a scripted step to wait at; it opens at the end of the test if not before."""
        gate = threading.Event()
        self.addCleanup(gate.set)
        return gate

    def ask(self, method, **params):
        return self.broker.call(method, params, session=None, protocol=2)

    def send(self, message, to=None, **params):
        which = {"conversationId": to["conversationId"]} if to else {}
        return self.ask("harness.send", message=message, **which, **params)

    def so_far(self, conversation):
        return self.ask("harness.events", conversationId=conversation["conversationId"])["events"]

    def follow(self, sent, until="ended"):
        """The run's events from its message on, as far as the first of a type."""
        events, cursor = [], sent["cursor"]
        while not of_type(events, until):
            which = {"conversationId": sent["conversationId"], "runId": sent["runId"]}
            self.assertFalse(of_type(events, "ended"), events)
            page = self.ask("harness.events", **which, after=cursor, wait=PATIENCE * 900)
            self.assertTrue(page["events"], f"no {until} after {events}")
            events, cursor = events + page["events"], page["cursor"]
        return events

    def converse(self, message, to=None, status="completed", **params):
        self.sent = self.send(message, to, **params)
        events = self.follow(self.sent)
        self.assertEqual(events[-1]["status"], status, events[-1])
        return events
