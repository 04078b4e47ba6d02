"""The broker's /mcp under bad input and faults, and the invitations that lead to it."""

import http.client
import json
import os
import signal
import tomllib

from clients import PATIENCE, connect, request
from harness import AGENT, Case, eventually
from mcp_messages import META, NEWER, text_of, tool_request

MIRRORED = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "who"}


class HttpCase(Case):
    def begin(self, message, headers=None, path=None, verb="POST"):
        connection = http.client.HTTPConnection(*self.broker.address, timeout=PATIENCE)
        self.addCleanup(connection.close)
        headers = {"Authorization": self.bearer, "Content-Type": "application/json", **(headers or {})}
        body = json.dumps(message) if isinstance(message, dict | list) else message
        connection.request(verb, path or self.path, body, {key: value for key, value in headers.items() if value})
        return connection

    def post(self, *words, **options):
        self.response = self.begin(*words, **options).getresponse()
        return self.response.status, json.loads(self.response.read() or "null")

    def use(self, name, **arguments):
        return text_of(self.post(tool_request(name, **arguments))[1])


class Http(HttpCase):
    def setUp(self):
        super().setUp()
        self.lead = self.serve("--ack-timeout", "1s", "--store-timeout", "1s").team("ann", push=False)
        self.bearer, self.path = "Bearer " + self.lead.tokens["ann"], "/mcp?sessionId=s"

    def is_connected(self):
        return self.lead.call("session.get")["agents"][0]["connected"]

    def begin_waiting(self, message):
        connection = self.begin(message)
        eventually(self.is_connected)
        return connection

    def test_credentials_and_origins(self):
        for status, headers, path in [
            (200, {"X-Session-Id": "s"}, "/mcp"),
            (400, {}, "/mcp"),
            (401, {}, "/mcp?sessionId=other"),
            (401, {"Authorization": "Bearer wrong"}, None),
            (200, {"Origin": "http://localhost:6274"}, None),
            (200, {"Origin": "http://[::1]"}, None),
            (403, {"Origin": "http://localhost.example.com"}, None),
            (403, {"Origin": "http://rebound.example", "Host": "rebound.example"}, None),
            (403, {"Origin": "null"}, None),
            (401, {"Authorization": None}, None),
        ]:
            self.assertEqual(self.post(request("ping"), headers, path)[0], status, (headers, path))
        self.assertIn("Bearer", self.response.headers["WWW-Authenticate"])
        for verb in ("GET", "DELETE"):
            self.assertEqual(self.post(None, verb=verb)[0], 405)
            self.assertEqual(self.response.headers["Allow"], "POST")

    def test_statuses_follow_the_generation(self):
        who, future = tool_request("who", meta=NEWER), {**NEWER, META + "protocolVersion": "2031-01-01"}
        for message, headers, expected in [
            ("{", {}, (400, -32700)),
            ("", {}, (400, -32700)),
            ([request("ping")], {}, (400, -32600)),
            (request("prompts/list"), {}, (200, -32601)),
            (tool_request("spawn"), {}, (200, -32602)),
            (request("ping"), {"MCP-Protocol-Version": "1999-01-01"}, (400, -32022)),
            (request("prompts/list", {"_meta": NEWER}), {**MIRRORED, "Mcp-Method": "prompts/list"}, (404, -32601)),
            (tool_request("who"), MIRRORED, (400, -32602)),
            (tool_request("who", meta={META + "protocolVersion": "2026-07-28"}), MIRRORED, (400, -32602)),
            (tool_request("who", meta=future), {**MIRRORED, "MCP-Protocol-Version": "2031-01-01"}, (400, -32022)),
            *((who, {**MIRRORED, name: value}, (400, -32020)) for name in MIRRORED for value in (None, "other")),
            (who, {**MIRRORED, "Mcp-Name": "=?base64?d2hv?="}, (200, None)),
        ]:
            status, reply = self.post(message, headers)
            self.assertEqual((status, reply.get("error", {}).get("code")), expected, (message, headers))
        self.assertEqual(self.post(request("notifications/initialized", id=None)), (202, None))

    def test_mail_is_acknowledged_once_it_is_written(self):
        self.lead.send("ann", "first")
        self.assertEqual(self.use("receive"), '#1 "note" from "orchestrator": "first"')
        self.assertEqual(self.lead.call("message.receipt", id=1, until="done", wait=30_000)["state"], "done")

    def test_mail_whose_response_was_cut_off_comes_again(self):
        # More than a unix socket holds, so that the response cannot have been written.
        self.lead.send("ann", "x" * 1_000_000)
        body = json.dumps(tool_request("receive"))
        head = f"POST {self.path} HTTP/1.1\r\nAuthorization: {self.bearer}\r\nContent-Length: {len(body)}\r\n\r\n"
        with connect(str(self.broker.data / "run/broker.sock")) as connection:
            connection.sendall((head + body).encode())
            self.assertEqual(connection.recv(12), b"HTTP/1.1 200")
        self.assertIn("(may be a repeat)", self.use("receive", wait=30)[:80])

    def test_a_backlog_comes_in_order_and_in_parts(self):
        for _ in range(5):
            self.lead.send("ann", "x" * 3000)
        for expected in (["#1", "#2", "#3", "More"], ["#4", "#5"]):
            self.assertEqual([line.split()[0] for line in self.use("receive", wait=30).split("\n")], expected)

    def test_a_caller_that_has_gone_or_cancelled_takes_nothing(self):
        self.begin_waiting(tool_request("receive", wait=50)).close()
        eventually(lambda: not self.is_connected())
        cancelled = self.begin_waiting(tool_request("receive", request_id="c", wait=50))
        self.assertEqual(self.post(request("notifications/cancelled", {"requestId": "c"}, None))[0], 202)
        response = cancelled.getresponse()
        self.assertEqual((response.headers["Content-Type"], response.read()), ("text/event-stream", b""))
        self.lead.send("ann", "kept")
        self.assertEqual(self.use("receive"), '#1 "note" from "orchestrator": "kept"')

    def test_a_wait_ends_when_its_agent_is_sent_away(self):
        waiting = self.begin_waiting(tool_request("receive", wait=50))
        self.lead.call("session.unregister", name="ann")
        self.assertEqual(text_of(json.load(waiting.getresponse()), is_error=True), "Invalid token")

    def test_a_send_that_the_store_did_not_confirm_is_an_error(self):
        redis = self.broker.redis_pid()
        os.kill(redis, signal.SIGSTOP)
        try:
            reply = self.post(tool_request("send", to="human", text="hello"))[1]
        finally:
            os.kill(redis, signal.SIGCONT)
        self.assertIn("may or may not have been done", text_of(reply, is_error=True))


class Invitations(HttpCase):
    def invite(self, *words):
        server = self.shoal_json("session invite", *words)["mcpServers"]["shoal"]
        self.bearer, self.path = server["headers"]["Authorization"], server["url"].removeprefix(self.broker.url)

    def test_every_form_works_whatever_the_names(self):
        session, name = "a&b=c %41+é/", "it's $HOME"
        self.serve().join(session=session)
        claude, codex, variables = self.shoal("session", "invite", name, "--session", session).stdout.split("\n\n")
        server = tomllib.loads(codex)["mcp_servers"]["shoal"]
        self.bearer, self.path = server["http_headers"]["Authorization"], server["url"].removeprefix(self.broker.url)
        self.assertIn(f'"{name}" (you)', self.use("who"))
        words = self.execute("sh", "-c", 'claude() { printf "%s\\n" "$@"; }\n' + claude).stdout.splitlines()
        self.assertEqual(words[-3:], [server["url"], "--header", f"Authorization: {self.bearer}"])
        served = self.execute("sh", "-c", variables + '"$0" mcp', AGENT, input=json.dumps(tool_request("who")))
        self.assertIn(f'"{name}" (you)', text_of(json.loads(served.stdout)))

    def test_a_name_can_be_invited_again_without_losing_mail(self):
        lead = self.serve().join()
        self.invite("guest")
        earlier = self.bearer
        self.invite("guest")
        self.assertEqual(self.post(request("ping"), {"Authorization": earlier})[0], 401)
        lead.send("guest", "unread")
        self.assertIn("unread mail", self.shoal("session", "invite", "guest", code=1).stderr)
        self.assertIn("1 unread", self.use("who"))
        self.invite("guest", "--replace")
        self.assertEqual(self.use("receive"), "No messages.")
        self.assertIn("reserved", self.shoal("session", "invite", "orchestrator", code=1).stderr)
