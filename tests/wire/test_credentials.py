"""The three credentials, what each may do, and the life of a session."""

import json

from clients import http_request, payloads, request
from harness import KEY, Case, eventually


class Credentials(Case):
    def test_an_agent_token_fixes_the_name_and_role_and_dies_with_the_agent(self):
        lead = self.serve().team("a", "b")
        token = lead.tokens["a"]
        for claimed in ["b", None]:
            agent = self.broker.join(claimed, token=token, protocol=1)
            self.assertEqual(agent.auth, {"ok": True, "sessionId": "s", "sandboxName": "a", "token": token})
        self.broker.call("message.send", {"to": "orchestrator", "type": "t"}, token=token, name="b")
        self.assertEqual(lead.notification()["from"], "a")
        self.refusal("forbidden", agent.call, "session.unregister", name="b")
        self.refusal(-32600, self.broker.join, token=token.replace("_1_", "_2_"))
        lead.call("session.unregister", name="a")
        lead.call("session.register", name="a", sandboxId="another")
        self.assertEqual(self.refusal(-32600, self.broker.join, "a", token=token).message, "Invalid token")

    def test_a_token_is_good_for_its_own_session_alone(self):
        lead = self.serve().team("a")
        self.broker.team("a", session="other")
        for token in [lead.auth["token"], lead.tokens["a"]]:
            self.refusal(-32600, self.broker.join, "a", session="other", token=token)
            self.refusal(-32600, self.broker.join, session="new", token=token)
            self.refusal("forbidden", self.broker.join("a", token=token).call, "context.keys", sessionId="other")

    def test_no_credential_or_environment_is_stored_or_logged_in_clear(self):
        lead = self.serve("--open-sessions").team("a")
        self.broker.join(session="open", token="a-chosen-token")
        lead.call("session.spawn", name="b", command=["sh", "-c", "sleep 60"], env={"PASSWORD": "hunter2-value"})
        lead.call("context.set", key="k", value="plainly-stored")
        secret = lead.call("webhook.add", url="http://127.0.0.1:9/", types="none")["secret"]
        stored = b"".join(path.read_bytes() for path in self.directory.rglob("*") if path.is_file())
        self.assertIn(b"plainly-stored", stored)
        for hidden in [
            KEY,
            lead.auth["token"],
            lead.tokens["a"],
            "a-chosen-token",
            "hunter2-value",
            "shoal_agent_",
            secret,
        ]:
            self.assertNotIn(hidden.encode(), stored)

    def test_the_key_is_made_at_first_start_and_the_command_finds_it(self):
        self.serve(environment={"SHOAL_API_KEY": ""})
        path = self.broker.data / "api-key"
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.shoal("session", "new", "mine").stdout, "mine\n")
        self.broker.crash()
        self.assertTrue(self.broker.join(session="mine", token=path.read_text().strip()).auth["ok"])


class Sessions(Case):
    def test_sessions_are_made_listed_and_closed_with_a_bearer_key(self):
        self.serve()

        def call(method, **params):
            headers = {"Authorization": f"Bearer {KEY}", "X-Shoal-Protocol": "2"}
            return json.loads(
                http_request(self.broker.address, "POST", "/rpc", json.dumps(request(method, params)), headers)[1]
            )

        made = call("session.create")["result"]
        call("session.create", sessionId="s {odd} * id")
        self.assertEqual(call("session.create", sessionId=made["sessionId"])["error"]["data"]["reason"], "name_in_use")
        self.assertTrue(self.broker.join(session=made["sessionId"], token=made["token"]).auth["ok"])
        call("session.close", sessionId="s {odd} * id")
        self.broker.crash()
        first = call("session.list", limit=1)["result"]
        listed = first["sessions"] + call("session.list", after=first["next"])["result"]["sessions"]
        self.assertEqual(
            {s["sessionId"]: s["state"] for s in listed}, {made["sessionId"]: "open", "s {odd} * id": "closed"}
        )

    def test_a_closed_session_is_readable_until_its_retention_ends(self):
        lead = self.serve().team("a")
        lead.call("context.set", key="k", value=1)
        lead.send("a", "unread")
        lead.call("session.spawn", name="b", command=["sleep", "60"])
        lead.call("session.close")
        self.refusal("session_closed", lead.send, "a")
        ends = lead.call("session.wait", timeoutMs=30000)["completions"]
        self.assertEqual([(end["status"], end["reason"]) for end in ends], [("cancelled", "cancelled")] * 2)
        self.assertEqual(lead.call("context.get", key="k")["value"], 1)
        self.assertEqual(payloads(self.broker.call("message.recv", name="a")["messages"]), ["unread"])
        self.broker.options += ["--retention", "1ms"]
        self.broker.crash()
        eventually(lambda: not self.broker.redis("keys", "*{s}*") and not list(self.broker.data.glob("sandboxes/*")))
        self.refusal(-32600, self.broker.join, token=lead.auth["token"])

    def test_only_a_session_with_nothing_in_hand_idles_out(self):
        self.serve("--session-idle", "300ms")
        for session in ["mail", "sandbox", "socket", "empty"]:
            lead = self.broker.team("a", session=session)
            if session == "mail":
                lead.send("a")
            if session == "sandbox":
                lead.call("session.spawn", name="b", command=["sleep", "60"])
            if session != "socket":
                lead.close()
        closed = eventually(lambda: [s["sessionId"] for s in self.shoal_json("session ls") if s["state"] == "closed"])
        self.assertEqual(closed, ["empty"])

    def test_sessions_and_agents_have_limits(self):
        lead = self.serve("--max-sessions", 1, "--max-agents", 2).team("a", "b")
        self.refusal("limit_reached", lead.call, "session.register", name="c", sandboxId="x")
        self.refusal("limit_reached", self.broker.join, session="second")
