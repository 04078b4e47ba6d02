"""The WebSocket door as RFC 6455 has it, and sockets that take only part of a write."""

import json
import os
import signal
import struct

from clients import BINARY, CLOSE, HANDSHAKE, PING, PONG, TEXT, connect, frame, payloads, read_to_end, request
from harness import KEY, Case, eventually

MASK = b"\x37\xfa\x21\x3d"
AUTH = request("session.auth", {"sessionId": "s", "token": KEY, "sandboxName": "a"})
GOODBYE = struct.pack("!H", 4321) + b"bye"
ECHO = b"\x88\x05" + GOODBYE
LARGE = "x" * 900000


def post(body, *headers):
    text = json.dumps(body).encode()
    head = ["POST /rpc HTTP/1.1", "X-Session-Id: s", f"X-Auth-Token: {KEY}", f"Content-Length: {len(text)}", *headers]
    return "\r\n".join(head).encode() + b"\r\n\r\n" + text


def notes(count):
    """Messages to the orchestrator that count up, and ask for no reply."""
    sends = ({"to": "orchestrator", "type": "t", "payload": number} for number in range(count))
    return b"".join(frame(request("message.send", send, id=None)) for send in sends)


def with_header(line):
    return HANDSHAKE[:-2] + line + b"\r\n\r\n"


class WebSocket(Case):
    def setUp(self):
        super().setUp()
        self.lead = self.serve().team("a")
        self.local = str(self.broker.data / "run/broker.sock")

    def converse(self, data):
        connection = connect(self.broker.address)
        connection.sendall(data)
        return read_to_end(connection)

    def test_the_key_is_answered_as_in_the_specification(self):
        handshake = HANDSHAKE.replace(b"MDEyMzQ1Njc4OWFiY2RlZg==", b"dGhlIHNhbXBsZSBub25jZQ==")
        for connection in [b"Connection: Upgrade", b"connection: keep-alive, Upgrade\r\nContent-Length: 0"]:
            heard = self.converse(handshake.replace(b"Connection: Upgrade", connection) + frame(GOODBYE, CLOSE))
            self.assertTrue(heard.endswith(b"Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n" + ECHO), heard)

    def test_only_the_subprotocol_shoal_is_agreed_to(self):
        for offer, is_agreed in [(b"chat, shoal", True), (b"shoals", False)]:
            heard = self.converse(with_header(b"Sec-WebSocket-Protocol: " + offer) + frame(b"", CLOSE))
            self.assertEqual(b"Sec-WebSocket-Protocol: shoal\r\n" in heard, is_agreed)

    def test_a_handshake_without_a_key_is_refused(self):
        self.assertRegex(self.converse(HANDSHAKE.replace(b"-Key", b"-Lock")), b"(?s) 400 .*Sec-WebSocket-Key")

    def test_an_offer_of_http2_is_declined_and_the_request_served(self):
        offer = ["Upgrade: h2c", "HTTP2-Settings: AAMAAABk", "Connection: close"]
        self.assertRegex(self.converse(post(request("context.keys"), *offer)), b'(?s)^HTTP/1.1 200 .*"keys"')

    def test_frames_may_come_with_the_handshake(self):
        # More than one read's worth, and more than may be sent before session.auth.
        value = "".join(map(str, range(100000)))
        frames = frame(AUTH, mask=MASK) + frame(request("context.set", {"key": "k", "value": value}), mask=MASK)
        self.assertTrue(self.converse(HANDSHAKE + frames + frame(GOODBYE, CLOSE)).endswith(ECHO))
        self.assertEqual(self.lead.call("context.get", key="k")["value"], value)

    def test_the_first_frame_may_be_binary_or_a_fragment(self):
        text = json.dumps(AUTH).encode()
        for data in [frame(text, BINARY), *(frame(text, kind, False) + frame(b"", 0) for kind in [TEXT, BINARY])]:
            socket = self.broker.socket()
            for byte in data:
                socket.write(bytes([byte]))
            self.assertTrue(socket.read()["result"]["ok"])

    def test_a_connection_that_has_served_http_can_be_upgraded(self):
        connection = connect(self.broker.address)
        connection.sendall(post(request("context.keys")))
        self.assertIn(b'"keys"', connection.recv(4096))
        connection.sendall(HANDSHAKE + frame(GOODBYE, CLOSE))
        self.assertRegex(read_to_end(connection), b"(?s)^HTTP/1.1 101 .*" + ECHO)

    def test_http_after_the_upgrade_is_not_served(self):
        for data in [post(request("context.keys")), HANDSHAKE]:
            self.assertEqual(self.converse(HANDSHAKE + data).count(b"HTTP/1.1"), 1)

    def test_every_ping_is_answered_even_before_session_auth(self):
        socket = self.broker.socket()
        pings = [b"", b"one", b"x" * 125]
        socket.write(frame(b"unasked", PONG) + b"".join(frame(ping, PING, mask=MASK) for ping in pings))
        self.assertEqual([socket.read_frame() for _ in pings], [(PONG, ping) for ping in pings])

    def test_a_flood_of_pings_ends_with_the_answer_to_the_last(self):
        socket = self.broker.socket()
        socket.write(frame(b"x" * 125, PING) * 100000 + frame(b"last", PING))
        while (heard := socket.read_frame()) != (PONG, b"last"):
            self.assertEqual(heard, (PONG, b"x" * 125))

    def test_broken_framing_closes_with_1002_as_the_first_frame_or_later(self):
        for data in [
            b"\x81\x02{}",
            frame(b"x", 0, final=False) + frame(b"x", 0),
            frame(b"x", PING, final=False),
            frame(b"[", final=False) + frame(b"]"),
            frame(b"x" * 126, PING),
            frame(b"\x03", CLOSE),
            frame(struct.pack("!H", 1005), CLOSE),
        ]:
            for socket in [self.broker.socket(), self.broker.join("a")]:
                socket.write(data)
                self.assertEqual((socket.close_code(), socket.reader.read()), (1002, b""), data)

    def test_a_stranger_may_send_64_kib(self):
        text = json.dumps(AUTH).encode()
        self.assertIn("result", self.broker.socket().exchange(text.ljust(65536)))
        socket = self.broker.socket()
        socket.write(frame(text.ljust(65537)))
        self.assertEqual(socket.close_code(), 1009)

    def test_the_echo_of_the_brokers_close_frame_ends_the_connection(self):
        socket = self.broker.join("a")
        self.lead.call("session.unregister", name="a")
        self.assertEqual(socket.close_code(), 1000)
        socket.write(frame(struct.pack("!H", 1000), CLOSE))
        self.assertEqual(socket.reader.read(), b"")

    def test_a_client_that_does_not_read_is_still_heard_and_can_close_cleanly(self):
        connection = connect(self.local)
        self.lead.call("context.set", key="large", value=LARGE)
        connection.sendall(HANDSHAKE + frame(AUTH) + frame(request("context.get", {"key": "large"})))
        eventually(lambda: b"xxx" in connection.recv(4096), "the start of the reply")
        connection.sendall(frame(request("message.send", {"to": "orchestrator", "type": "t", "payload": 1})))
        self.assertEqual(payloads([self.lead.notification()]), [1])
        connection.sendall(frame(GOODBYE, CLOSE))
        self.assertTrue(read_to_end(connection).endswith(b'xxx"}}' + ECHO))

    def test_requests_wait_in_order_while_replies_are_unread(self):
        socket = self.broker.join("a")
        self.lead.call("context.set", key="large", value=LARGE)
        socket.notification("context.changed")
        socket.write(b"".join(frame(request("context.get", {"key": "large"}, id), mask=MASK) for id in range(40)))
        replies = [socket.read() for _ in range(40)]
        self.assertEqual(
            [(reply["id"], reply["result"]["value"] == LARGE) for reply in replies], [(id, True) for id in range(40)]
        )

    def while_the_broker_is_stopped(self, act):
        self.broker.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.broker.process.pid, os.WSTOPPED)
            return act()
        finally:
            self.broker.process.send_signal(signal.SIGCONT)

    def test_a_small_request_goes_ahead_of_bulk_which_stays_in_order(self):
        senders, quiet = [self.broker.join("a") for _ in range(8)], self.broker.join("a")

        def flood_then_ask():
            for sender in senders:
                sender.write(notes(200))
            return quiet.start("session.get")

        sent_before = quiet.finish(self.while_the_broker_is_stopped(flood_then_ask))["mailCount"]
        self.assertLess(sent_before, 1600)
        self.assertEqual(self.hear(1600), list(range(200)) * 8)

    def test_bulk_that_waits_for_its_turn_is_run_though_its_socket_closes(self):
        connection = connect(self.local)
        connection.sendall(HANDSHAKE + frame(AUTH))
        eventually(lambda: b'"ok"' in connection.recv(4096), "the reply to session.auth")

        def send_and_close():
            connection.sendall(frame(b"", PONG) * 2000 + notes(100))
            connection.close()

        self.while_the_broker_is_stopped(send_and_close)
        self.assertEqual(self.hear(100), list(range(100)))

    def hear(self, count):
        heard = []
        for _ in range(count):
            heard.append(self.lead.notification())
            self.lead.write(frame(request("message.ack", {"ids": [heard[-1]["id"]]}, id=None)))
        return payloads(heard)

    def test_an_http_response_larger_than_the_socket_arrives_whole(self):
        self.lead.call("context.set", key="large", value=LARGE)
        connection, get = connect(self.local), request("context.get", {"key": "large"})
        with connection, connection.makefile("rb") as reader:
            for _ in range(2):
                connection.sendall(post(get))
                length = list(iter(reader.readline, b"\r\n"))[-1].split()[1]
                self.assertTrue(json.loads(reader.read(int(length)))["result"]["value"] == LARGE)
