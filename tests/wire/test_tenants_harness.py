"""Tenants that were granted the harness, whose actor serves them all from one process."""

from model_server import Say
from planner_case import PlannerCase
from tenant_case import add_tenant, operator_of


class Harness(PlannerCase):
    def setUp(self):
        super().setUp()
        self.operator = self.who = operator_of(self.serve_planner())
        self.acme = add_tenant(self.broker, "acme", grants=["harness"])

    def ask(self, method, **params):
        return self.who.call(method, **params)

    def test_conversations_of_one_name_run_apart_and_a_tenants_is_resumed_after_a_crash(self):
        self.model.script(Say("Lost", pause=self.gate().wait), "For the operator.", "For acme.")
        self.who = self.acme
        sent = self.send("Go", conversationId="same", create=True)
        self.follow(sent, "text_delta")
        self.who = self.operator
        self.assertEqual(self.ask("harness.list")["conversations"], [])
        self.assertEqual(self.converse("Go", conversationId="same", create=True)[-1]["text"], "For the operator.")
        self.broker.crash()
        self.who = self.acme
        self.assertEqual(self.follow(sent)[-1]["text"], "For acme.")
        for who, own in [(self.acme, sent), (self.operator, self.sent)]:
            self.assertEqual(
                {entry["metadata"]["runId"] for entry in who.call("audit.read")["entries"]}, {own["runId"]}
            )

    def test_memory_and_hosts_of_tools_are_a_tenants_own(self):
        both = [(self.operator, "one"), (self.acme, "two")]
        for who, word in both:
            who.call("memory.add", content=word)
            self.broker.join(session=None, token=who.key).call("tool.attach", name="host", tools=[{"name": word}])
        for (who, word), (_, other) in zip(both, reversed(both), strict=True):
            self.assertEqual([memory["content"] for memory in who.call("memory.list")["memories"]], [word])
            self.refusal("unsupported", who.call, "tool.use", tool=other)
            self.assertIn(word, [tool["name"] for tool in who.call("tool.list")["tools"]])
        spawn = add_tenant(self.broker, "plain").team().call
        self.assertIn(
            "grant harness", self.refusal("forbidden", spawn, "session.spawn", name="p", agent="planner").message
        )
