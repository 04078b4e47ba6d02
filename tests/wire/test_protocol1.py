"""Sandbank's protocol, result for result, and where Shoal differs on purpose."""

import asyncio
import http.client
import json

import websockets
from clients import Socket, connect, frame, http_request, payloads, request
from harness import KEY, Case, eventually

OK = {"ok": True}


class Sockets(Case):
    def setUp(self):
        super().setUp()
        self.lead = self.serve().team("a", "b", protocol=1)
        self.token = self.lead.auth["token"]

    def join(self, name):
        return self.broker.join(name, token=self.token, protocol=1)

    def test_auth_creates_the_session_and_returns_a_token_that_is_not_the_key(self):
        self.assertNotIn(KEY, self.token)
        self.assertEqual(self.lead.auth, {"ok": True, "sessionId": "s", "sandboxName": None, "token": self.token})
        self.assertEqual(self.join("a").auth, {"ok": True, "sessionId": "s", "sandboxName": "a", "token": self.token})

    def test_a_refused_socket_may_try_again(self):
        socket = self.broker.socket()
        self.assertIn("authenticate", self.refusal(-32600, socket.call, "context.keys").message)
        for code, message, params in [
            (-32602, "Missing sessionId", {"token": self.token}),
            (-32600, "Missing token for existing session", {"sessionId": "s"}),
            (-32600, "Invalid token", {"sessionId": "s", "token": "wrong"}),
            (-32600, "Sandbox not registered: c", {"sessionId": "s", "token": self.token, "sandboxName": "c"}),
        ]:
            self.assertEqual(self.refusal(code, socket.call, "session.auth", **params).message, message)
        self.assertTrue(socket.call("session.auth", sessionId="s", token=self.token)["ok"])

    def test_a_message_is_pushed_to_every_socket_of_its_name_and_then_is_gone(self):
        first, second = self.join("a"), self.join("a")
        self.assertEqual(self.lead.call("message.send", to="a", type="task"), OK)
        message = first.notification()
        self.assertEqual(second.notification(), message)
        self.assertRegex(message.pop("timestamp"), r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")
        self.assertEqual(
            message, {"from": "orchestrator", "to": "a", "type": "task", "payload": None, "priority": "normal"}
        )
        first.close()
        self.assertEqual(second.fetch(), [])

    def test_a_backlog_waits_for_recv_which_gives_steer_first(self):
        for payload, priority in [(1, "normal"), (2, "steer"), (3, 7), (4, "steer")]:
            self.lead.send("a", payload, priority=priority)
        agent = self.join("a")
        self.assertEqual(agent.pending(), [])
        self.assertEqual(payloads(agent.fetch(limit=3)), [2, 4, 1])
        self.assertEqual(payloads(agent.fetch()), [3])
        self.assertEqual(agent.fetch(wait=20), [])

    def test_a_waiting_recv_goes_before_a_socket(self):
        poller, listener = self.join("a"), self.join("a")
        poll = poller.start("message.recv", wait=30000)
        poller.pending()
        self.lead.send("a", "once")
        self.assertEqual(payloads(poller.finish(poll)["messages"]), ["once"])
        self.assertEqual(listener.pending() + poller.pending(), [])

    def test_a_broadcast_reaches_everyone_but_its_sender(self):
        sender = self.join("a")
        self.assertEqual(sender.call("message.broadcast", type="news", payload=1), OK)
        self.assertEqual([(m["from"], m["to"]) for m in self.lead.pending()], [("a", None)])
        self.assertEqual(payloads(self.join("b").fetch()), [1])
        self.assertEqual(sender.pending() + sender.fetch(), [])

    def test_context_keeps_insertion_order_and_tells_all_but_the_writer(self):
        agent = self.join("a")
        for key in ["z", "y", "z"]:
            self.assertEqual(agent.call("context.set", key=key, value=[key]), OK)
        self.assertEqual(self.lead.call("context.keys"), {"keys": ["z", "y"]})
        self.assertEqual(self.lead.call("context.get", key="y"), {"value": ["y"]})
        self.assertEqual(agent.call("context.delete", key="y"), OK)
        self.assertEqual(agent.call("context.get", key="y"), {"value": None})
        self.assertEqual(
            self.lead.pending()[2:],
            [{"key": "z", "value": ["z"], "changedBy": "a"}, {"key": "y", "value": None, "changedBy": "a"}],
        )
        self.assertEqual(agent.pending(), [])

    def test_a_completion_goes_to_orchestrators_after_the_message_before_it(self):
        agent, other = self.join("a"), self.join("b")
        last = request("message.send", {"to": "orchestrator", "type": "last"}, None)
        agent.write(frame(last) + frame(request("sandbox.complete", {}, 99)))
        self.assertEqual(agent.finish(99), OK)
        self.assertEqual(self.lead.notification()["type"], "last")
        self.assertEqual(
            self.lead.notification("sandbox.state"),
            {"name": "a", "state": "completed", "status": "success", "summary": ""},
        )
        self.assertEqual(other.pending(), [])
        self.refusal(-32602, self.lead.call, "sandbox.complete")

    def test_unregistering_ends_polls_closes_sockets_and_drops_the_mailbox(self):
        agent = self.join("a")
        poll = agent.start("message.recv", wait=30000)
        agent.pending()
        self.lead.send("b", "dropped")
        for name in ["a", "a", "b"]:
            self.assertEqual(self.lead.call("session.unregister", name=name), OK)
        self.assertEqual(agent.finish(poll), {"messages": []})
        self.assertEqual(agent.close_code(), 1000)
        self.assertEqual(self.lead.call("session.register", name="b", sandboxId="again"), OK)
        self.assertEqual(self.join("b").fetch() + self.lead.pending(), [])

    def test_errors_have_their_codes(self):
        self.refusal(-32601, self.lead.call, "no.such")
        self.refusal(-32602, self.lead.call, "message.send", to="a")
        self.refusal(-32602, self.lead.call, "session.register", name="c")
        self.refusal(-32000, self.lead.call, "session.register", name="a", sandboxId="x")
        self.refusal(-32000, self.lead.call, "session.register", name="orchestrator", sandboxId="x")

    def test_any_json_comes_back_byte_for_byte_also_after_a_restart(self):
        payload = '{ "n":18446744073709551617,"f":0.10, "e":1E+400,"s":"\\ud83d\\u0000é","\\u0000":[ ],"n":-0}'.encode()
        self.lead.exchange(b'{"id":1,"method":"message.send","params":{"to":"a","type":"t","payload":%s}}' % payload)
        self.lead.exchange(b'{"id":1,"method":"context.set","params":{"key":"\\ud800","value":%s}}' % payload)
        self.broker.crash()
        agent = self.join("a")
        for call in [request("message.recv"), request("context.get", {"key": "\ud800"})]:
            agent.write(frame(call))
            self.assertIn(b":" + payload, agent.read_frame()[1])

    def test_ids_come_back_as_they_were_sent(self):
        for id in [b'"7c9e-\\u00e9"', b"12345678901234567890123", b"1.50", b"null"]:
            self.lead.write(frame(b'{"jsonrpc":"2.0","id":%s,"method":"context.keys"}' % id))
            self.assertEqual(self.lead.read_frame()[1], b'{"jsonrpc":"2.0","id":%s,"result":{"keys":[]}}' % id)

    def test_the_unix_socket_serves_the_same(self):
        socket = Socket(str(self.broker.data / "run/broker.sock"))
        self.addCleanup(socket.close)
        socket.call("session.auth", sessionId="s", token=self.token, sandboxName="a")
        socket.send("orchestrator", "local")
        self.assertEqual(self.lead.notification()["payload"], "local")

    def test_a_real_websocket_library_gets_pongs_and_a_clean_close(self):
        async def talk():
            async with websockets.connect(self.broker.url.replace("http", "ws")) as socket:
                await socket.send(
                    json.dumps(request("session.auth", {"sessionId": "s", "token": KEY, "sandboxName": "a"}))
                )
                await socket.recv()
                await (await socket.ping(b"there?"))
                self.lead.send("a", "x" * 300000)
                self.assertEqual(len(json.loads(await socket.recv())["params"]["payload"]), 300000)
            return socket.close_code

        self.assertEqual(asyncio.run(talk()), 1000)


class Http(Case):
    def test_refusals_have_their_status_code_and_message(self):
        self.serve().team("a", protocol=1)
        keys = request("context.keys", id=5)
        for body, who, status, id, code, message in [
            (b"{nope", {}, 400, None, -32700, "Parse error"),
            (b"", {}, 400, None, -32700, "Parse error"),
            (keys, {"session": None}, 400, None, -32600, "Missing X-Session-Id header"),
            (keys, {"token": None}, 403, None, -32600, "Missing X-Auth-Token header"),
            (keys, {"token": "wrong"}, 403, 5, -32600, "Invalid token"),
            (keys, {"session": "other"}, 403, 5, -32600, "Session not found"),
            (keys, {"name": "c"}, 403, 5, -32600, "Sandbox not registered: c"),
            (b" " * (3 << 20), {}, 413, None, -32600, "Payload too large"),
            (request("nope", id=5), {}, 200, 5, -32601, "Method not found: nope"),
        ]:
            error = {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
            self.assertEqual(self.broker.post(body, **who), (status, error))
        for verb, path in [("GET", "/rpc"), ("POST", "/other"), ("DELETE", "/health")]:
            self.assertEqual(http_request(self.broker.address, verb, path), (404, b'{"error":"Not found"}'))
        self.assertEqual(self.broker.health(), 200)

    def test_only_register_creates_a_session_and_only_with_the_key(self):
        self.serve()
        register = {"name": "a", "sandboxId": "x"}
        self.assertEqual(self.broker.post(request("session.register", register), token="mine")[0], 403)
        self.assertEqual(self.broker.call("session.register", register, name="a"), OK)
        self.assertEqual(self.broker.call("message.send", {"to": "orchestrator", "type": "t"}, name="a"), OK)
        self.assertEqual(self.broker.call("message.recv", {"wait": 1000})["messages"][0]["from"], "a")

    def test_a_poll_whose_caller_has_gone_consumes_nothing(self):
        lead = self.serve().team("a", protocol=1)
        body = json.dumps(request("message.recv", {"wait": 30000}))
        poll = connect(self.broker.address)
        poll.sendall(
            f"POST /rpc HTTP/1.1\r\nX-Session-Id: s\r\nX-Auth-Token: {KEY}\r\nX-Sandbox-Name: a\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(lambda: lead.call("session.get")["agents"][0]["connected"])
        poll.close()
        eventually(lambda: not lead.call("session.get")["agents"][0]["connected"])
        lead.send("a", "kept")
        self.assertEqual(payloads(self.broker.call("message.recv", name="a")["messages"]), ["kept"])

    def test_one_connection_carries_many_callers_and_large_and_chunked_bodies(self):
        self.serve().team("a", "b", protocol=1)
        connection = http.client.HTTPConnection(*self.broker.address, timeout=30)
        self.addCleanup(connection.close)

        def call(name, body, token=KEY):
            connection.request(
                "POST", "/rpc", body, {"x-session-id": "s", "X-AUTH-TOKEN": token, "X-Sandbox-Name": name}
            )
            return json.load(connection.getresponse())

        send = json.dumps(request("message.send", {"to": "b", "type": "t", "payload": "x" * 900000})).encode()
        for _ in range(8):
            self.assertEqual(call("a", send)["result"], OK)
        first_socket = connection.sock
        self.assertIn("error", call("b", json.dumps(request("message.recv")), token="wrong"))
        self.assertEqual(len(call("b", json.dumps(request("message.recv")))["result"]["messages"]), 8)
        self.assertIs(connection.sock, first_socket)
        self.assertEqual(call("a", iter([send[:10], send[10:]]))["result"], OK)

    def test_open_sessions_take_any_token_and_only_on_loopback(self):
        lead = self.serve("--open-sessions").join(token="my-own-token", protocol=1)
        self.assertEqual(lead.auth["token"], "my-own-token")
        self.refusal(-32600, self.broker.join, token="another", protocol=1)
        self.assertEqual(self.broker.call("context.keys", token="my-own-token"), {"keys": []})
        for doors in [["--listen", "0.0.0.0:0"], ["--listen", "127.0.0.1:0", "--nng", "tcp://0.0.0.0:0"]]:
            refused = self.shoal("serve", "--open-sessions", *doors, "--data-dir", "other", code=2)
            self.assertIn("loopback", refused.stderr)
