"""What tests of driven agents ask of a broker, whatever the agents' programs are."""

import json

from harness import Case, eventually


class AgentCase(Case):
    def events(self, pattern, name=None):
        events = self.broker.call("events.read", {"types": pattern, "limit": 10000}, protocol=2)["events"]
        return [event for event in events if name in (None, event.get("name"))]

    def data(self, pattern, name=None):
        return [event["data"] for event in self.events(pattern, name)]

    def logged(self, name):
        return [json.loads(line) for line in self.shoal("logs", name).stdout.splitlines()]

    def row(self, name):
        return next(row for row in self.broker.call("session.get", protocol=2)["agents"] if row["name"] == name)

    def await_state(self, name, state):
        eventually(lambda: self.row(name)["state"] == state, f"{name} to be {state}")

    def tell(self, name, text, *options, until="done"):
        return self.shoal("send", name, "note", text, "--until", until, "--timeout", "40s", *options)

    def await_idle_team(self):
        self.assertIn("Everyone is idle", self.shoal("wait", "--timeout", "40s", code=1).stdout)

    def result(self, name):
        waited = self.broker.call("session.wait", {"names": [name], "timeoutMs": 10000}, protocol=2)
        (completion,) = waited["completions"]
        return completion["status"], completion["reason"], completion["summary"]
