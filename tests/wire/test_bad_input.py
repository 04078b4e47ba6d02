"""Whatever one client sends, it gets a clear answer and the others notice nothing."""

import json
import struct

from clients import BINARY, PING, PONG, connect, frame, payloads, read_to_end, request
from harness import KEY, Case

HEAD = f"POST /rpc HTTP/1.1\r\nHost: x\r\nX-Session-Id: s\r\nX-Auth-Token: {KEY}\r\n".encode()


class BadInput(Case):
    def setUp(self):
        super().setUp()
        self.bystander = self.serve("--auth-timeout", "1500ms").team("a")
        self.socket = self.broker.join("a")

    def tearDown(self):
        self.assertEqual(self.bystander.call("context.get", key="unset"), {"value": None, "version": 0})

    def raw_http(self, data):
        connection = connect(self.broker.address)
        connection.sendall(data)
        return read_to_end(connection)

    def test_malformed_json_is_a_parse_error_and_the_socket_lives_on(self):
        for text in [b"", b"{", b'{"id":1}x', b"[1,]", b'{"a":01}', b'{"a":"\n"}', b'{"a":"\\x"}', b"\0"]:
            reply = self.socket.exchange(text)
            self.assertEqual((reply["id"], reply["error"]["code"]), (None, -32700), text)

    def test_what_is_not_a_request_is_an_invalid_request(self):
        for value in [
            1,
            None,
            "x",
            [],
            {"id": 1},
            {"method": 1},
            {"id": {}, "method": "context.keys"},
            {"jsonrpc": "1.0", "id": 1, "method": "context.keys"},
            {"id": 1, "method": "context.keys", "params": 3},
        ]:
            self.assertEqual(self.socket.exchange(value)["error"]["code"], -32600, value)

    def test_a_wrong_type_names_the_parameter(self):
        for method, params, name in [
            ("message.send", {"to": 1, "type": "t"}, "to"),
            ("message.recv", {"limit": "3"}, "limit"),
            ("message.recv", {"wait": -1}, "wait"),
            ("message.ack", {"ids": ["x"]}, "ids"),
            ("context.get", {"key": []}, "key"),
            ("context.set", {"key": "k" * 5000}, "key"),
            ("sandbox.complete", {"status": "great"}, "status"),
            ("session.register", {"name": "a\nb", "sandboxId": "x"}, "name"),
            ("session.spawn", {"name": "n", "command": 3}, "command"),
        ]:
            self.assertIn(name, self.refusal(-32602, self.socket.call, method, **params).message)

    def test_escaped_and_repeated_keys_mean_what_they_do_in_javascript(self):
        text = rb'{"method":"no","\u006dethod":"message\u002esend","id":1,'
        text += rb'"params":{"to":"x","t\u006f":"orchestrator","type":"t"}}'
        self.assertTrue(self.socket.exchange(text)["result"]["ok"])
        self.assertEqual(self.bystander.notification()["from"], "a")

    def test_nesting_has_a_limit(self):
        def nested(depth):
            return b'{"id":7,"method":"context.set","params":{"key":"k","value":%s}}' % (b"[" * depth + b"]" * depth)

        self.assertIn("result", self.socket.exchange(nested(254)))
        for depth in [255, 400000]:
            reply = self.socket.exchange(nested(depth))
            self.assertEqual((reply["id"], reply["error"]["data"]["reason"]), (7, "too_large"))

    def test_invalid_utf8_closes_with_1007(self):
        self.assertEqual(self.socket.exchange(b'{"id":1,"method":"\xc0\xaf"}')["error"]["code"], -32700)
        self.assertEqual(self.socket.close_code(), 1007)
        self.assertEqual(self.broker.post(b'{"id":1,"method":"\xed\xa0\x80"}')[0], 400)

    def test_fragments_are_joined_even_a_byte_at_a_time_around_a_ping(self):
        text = json.dumps(
            request("message.send", {"to": "orchestrator", "type": "t", "payload": "é🐟"}), ensure_ascii=False
        ).encode()
        cut, mask = text.index("🐟".encode()) + 2, b"\x01\x82\x43\xf4"
        data = (
            frame(text[:cut], final=False, mask=mask)
            + frame(b"hi", PING)
            + frame(b"", 0, False)
            + frame(text[cut:], 0, mask=mask)
        )
        for byte in data:
            self.socket.write(bytes([byte]))
        self.assertIn((PONG, b"hi"), [self.socket.read_frame(), self.socket.read_frame()])
        self.assertEqual(self.bystander.notification()["payload"], "é🐟")
        self.socket.write(frame(request("context.keys"), BINARY))
        self.assertIn("result", self.socket.read())

    def test_broken_framing_closes_with_1002(self):
        for data in [frame(b"x", opcode=0), frame(b"x", opcode=3), frame(b"x", PING, final=False), b"\xc1\x80\0\0\0\0"]:
            socket = self.broker.socket()
            socket.write(data)
            self.assertEqual(socket.close_code(), 1002, data)

    def test_an_oversized_message_is_refused_from_its_first_bytes(self):
        self.socket.write(b"\x81\xff" + struct.pack("!Q", 1 << 40) + b"\0\0\0\0{")
        self.assertEqual(self.socket.read()["error"]["data"]["reason"], "too_large")
        self.assertEqual(self.socket.close_code(), 1009)
        endless = self.broker.join("a")
        endless.write(frame(b" " * 600000, final=False) + frame(b" " * 600000, 0, final=False))
        self.assertEqual(endless.close_code(), 1009)

    def test_a_request_of_exactly_the_limit_is_served(self):
        text = json.dumps(request("context.keys")).encode().ljust(1 << 20)
        self.assertIn("result", self.socket.exchange(text))
        self.assertEqual([self.broker.post(body)[0] for body in [text, text + b" "]], [200, 413])

    def test_those_who_never_finish_or_never_authenticate_are_closed(self):
        stranger, silent, half_head, half_body = self.broker.socket(), *(connect(self.broker.address) for _ in range(3))
        half_head.sendall(b"POST /rp")
        half_body.sendall(HEAD + b"Content-Length: 100\r\n\r\n{")
        self.assertEqual(stranger.close_code(), 1008)
        self.assertEqual(read_to_end(silent) + read_to_end(half_head), b"")
        self.assertIn(b" 408 ", read_to_end(half_body))
        self.assertEqual(self.socket.fetch(), [])

    def test_odd_http_gets_an_answer_and_never_spins(self):
        body = json.dumps(request("context.keys")).encode()
        whole = HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
        self.assertIn(b'"keys"', self.raw_http(whole * 3))
        self.assertIn(b" 200 ", self.raw_http(b"GET /health HTTP/1.1\r\n\r\n" + whole * 2))
        self.assertIn(b" 400 ", self.raw_http(HEAD + b"\r\n"))
        self.assertIn(b"chunked", self.raw_http(HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"))
        self.assertIn(b" 413 ", self.raw_http(HEAD + b"Content-Length: -1\r\n\r\n"))
        self.assertIn(
            b" 100 ", self.raw_http(HEAD + b"Expect: 100-continue\r\nConnection: close\r\n" + whole[len(HEAD) :])
        )
        self.assertNotIn(b" 200 ", self.raw_http(b"\x16\x03\x01 not http at all\r\n\r\n"))

    def test_batches_and_notifications_follow_the_specification(self):
        note = request("context.set", {"key": "k", "value": 1}, id=None)
        self.socket.write(frame(note) + frame([note, request("no.such", id=None)]))
        replies = self.socket.exchange([request("context.get", {"key": "k"}, "a"), note, 5, request("no.such", id="b")])
        self.assertEqual([reply["id"] for reply in replies], ["a", None, "b"])
        self.assertEqual(replies[0]["result"], {"value": 1, "version": 2})
        self.assertEqual([reply["error"]["code"] for reply in replies[1:]], [-32600, -32601])
        self.assertEqual([self.broker.post(body, name="a") for body in [note, [note]]], [(204, None)] * 2)
        self.assertEqual(self.socket.exchange([note] * 1001)["error"]["data"]["reason"], "too_large")

    def test_a_batch_waits_for_its_slowest_member(self):
        self.socket.close()
        send = request("message.send", {"to": "a", "type": "t", "payload": 1}, 2)
        status, replies = self.broker.post([request("message.recv", {"wait": 30000}), send], name="a")
        by_id = {reply["id"]: reply["result"] for reply in replies}
        self.assertEqual((status, payloads(by_id[1]["messages"]), by_id[2]), (200, [1], {"ok": True}))
        self.assertEqual(self.broker.call("message.recv", name="a"), {"messages": []})
